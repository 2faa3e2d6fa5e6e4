"""Text for a terminal, on which a user's labels can neither be markup nor move the cursor."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

_COLOURS = {"verified": "bold green", "degenerate": "bold yellow"}


def harmless(text: object) -> str:
    return re.sub("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", str(text))


def complain(kind: str, message: object) -> None:
    for line in harmless(message).split("\n"):
        print(f"divmin: {kind}: {line}", file=sys.stderr)


def show_rows(rows: Iterable[tuple[str, str]], status: str) -> None:
    grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, words in rows:
        text = Text(harmless(words))
        if label == "Status":
            text.stylize(_COLOURS.get(status, "bold red"), 0, len(status))
        grid.add_row(label, text)
    _show(grid, 100)


def show_table(header: list[str], rows: list[list[str]], text_columns: int) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for k, name in enumerate(header):
        table.add_column(Text(harmless(name)), justify="left" if k < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    print()
    _show(table, 1000)


@contextmanager
def progress_bar() -> Iterator[Callable[[str], None]]:
    """A bar on standard error if that is a terminal, which is wiped when the work ends."""
    if not sys.stderr.isatty():
        yield lambda event: None
        return
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("reading the spec", total=None)

        def report(event: str) -> None:
            done = getattr(event, "fraction", 1)
            bar.update(task, description=harmless(event), completed=min(done, 0.99), total=1)

        yield report


def _show(table: Table, width: int) -> None:
    """Away from a terminal a table takes the width that it needs, up to the given one."""
    console = Console(width=None if sys.stdout.isatty() else width, highlight=False)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
