"""Text for a terminal, on which a user's labels can neither be markup nor move the cursor."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

_COLOURS = {"verified": "bold green", "degenerate": "bold yellow"}


def harmless(text: object) -> str:
    return re.sub("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", str(text))


def complain(kind: str, message: object) -> None:
    for line in harmless(message).split("\n"):
        print(f"divmin: {kind}: {line}", file=sys.stderr)


def show_account(account: str, status: str) -> None:
    """With the status in its colour, on a terminal."""
    text, start = Text(harmless(account)), account.index(status)
    text.stylize(_COLOURS.get(status, "bold red"), start, start + len(status))
    Console(highlight=False, soft_wrap=True).print(text)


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
