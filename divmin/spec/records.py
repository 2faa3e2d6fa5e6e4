"""Delimited text as rows of cells, split by Arrow's reader, and the row among them that is the header."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.tables.labels import tidied

# The header is looked for in this many lines from the top.
HEADER_LINES = 100
_DELIMITERS = ",;\t|"
# Arrow is fastest on blocks that fit the cache. Each record must lie within one, of fewer than 2³¹ bytes.
_BLOCK, _LARGEST_BLOCK = 2**20, 2**30
# What an expression holds besides the names of columns: levels, calls and keywords.
_NOT_NAMES = re.compile(r"""'[^']*'|"[^"]*"|(?<![<>=!])=(?!=).*|\w+\(|\b(?:and|or|not|true|false)\b""")


@dataclass(frozen=True, eq=False)
class Records:
    """Rows of text, with the line on which each starts. A cell that a short row lacks is null."""

    cells: pa.Table
    lines: Array

    def head(self) -> list[list[str]]:
        columns = (column.to_pylist() for column in self.cells.slice(0, HEADER_LINES).columns)
        return [[cell for cell in row if cell is not None] for row in zip(*columns, strict=True)]

    def blank(self) -> Array:
        """Which rows hold nothing but spaces."""
        rows = np.arange(len(self.lines))
        for column in self.cells.columns:
            if not rows.size:
                break
            cells = column if rows.size == len(self.lines) else column.take(rows)
            rows = rows[np.asarray(pc.fill_null(pc.equal(pc.utf8_trim_whitespace(cells), ""), True), bool)]
        return np.isin(np.arange(len(self.lines)), rows)


class Header(NamedTuple):
    """A row that may be the header. Its fields but the last, compared in order, rank ways to read a file."""

    names_in_use: int
    is_split: bool
    share_of_rows_as_long: float
    length: int
    row: int


def find_header(rows: Sequence[Sequence[str]], mentions: Iterable[str], is_first: bool) -> Header:
    """The first row that holds most of the names in the spec's ``mentions``, and is as wide as the table.

    With ``is_first`` it is the first that is not blank.
    """
    reach = {k: _reach(row) for k, row in enumerate(rows) if _reach(row)}
    if not reach:
        return Header(0, False, 0, 0, 0)
    # The feature 1 is the constant. Taken for a name, it would make a header of any row that holds a 1.
    whole = {tidied(text).casefold() for text in mentions} - {"1"}
    words = "\n".join(_NOT_NAMES.sub(" ", text) for text in whole)

    def is_named(cell: str) -> bool:
        if cell in whole or f"`{cell}`" in words:
            return True
        is_word = cell in words and re.search(r"[^\W\d]", cell)
        return bool(is_word and re.search(rf"(?<![\w.]){re.escape(cell)}(?![\w.])", words))

    named = {k: sum(map(is_named, {tidied(cell).casefold() for cell in rows[k]} - {""})) for k in reach}
    usual = mode(reversed(reach.values()))
    # A title may be the name of a column too. It then stands apart, above a blank line.
    ranks = {k: (named[k], reach[k] >= usual, named[k] and k + 1 in reach, -k) for k in reach}
    row = min(reach) if is_first else max(reach, key=ranks.__getitem__)
    below = [reach[k] <= reach[row] <= len(rows[k]) for k in reach if k >= row]
    is_split = reach[row] > 1 and 2 * sum(below) > len(reach)
    return Header(named[row], is_split, sum(below) / len(below), reach[row], row)


def _reach(row: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((j for j in range(len(row), 0, -1) if row[j - 1].strip()), 0)


def read_delimited(
    text: str, name: str, mentions: Sequence[str], delimiter: str | None, skip: int | None
) -> tuple[Records, str]:
    """The records from the header on, and the delimiter. What is None is found from the top of the file."""
    above = skip or 0
    text = text[_end_of_line(text, above) :]
    if stated := re.match(r'"?sep=(.)"?[,;\t ]*\n', text, re.IGNORECASE):  # Excel's way to state it
        text, above, delimiter = text[stated.end() :], above + 1, delimiter or stated[1]
    top = text[: _end_of_line(text, HEADER_LINES)]
    readings = []
    for mark in delimiter or _DELIMITERS:
        records = _split(top, mark, width=1)
        readings.append((find_header(records.head(), mentions, skip is not None), mark, records))
    header, mark, records = max(readings, key=lambda reading: reading[0][:-1])
    titles = int(records.lines[header.row]) - 1
    text = text[_end_of_line(text, titles) :]
    width = mode(len(row) for row in records.head()[header.row :][::-1])
    records = _split(text, mark, width, name, above + titles)
    return records, mark


def _end_of_line(text: str, count: int) -> int:
    """Where the text is after this many lines."""
    end = 0
    for _ in range(count):
        if not (end := text.find("\n", end) + 1):
            return len(text)
    return end


def _split(text: str, mark: str, width: int, name: str | None = None, above: int = 0) -> Records:
    """The records, most of which have this ``width``. Given the file's ``name``, it checks the quotes."""
    text = text if text.endswith("\n") else text + "\n"
    if '"' in text and f'{mark} "' in text:  # Arrow takes a quote only at the very start of a cell.
        text = re.sub(rf'(?<![^\n{re.escape(mark)}]) *("(?:[^"]|"")*+")', r"\1", text)
    others: dict[int, list[csv.InvalidRow]] = defaultdict(list)
    cells = _parsed(text, mark, width, others)
    if others:
        numbers = [row.number - 1 for rows in others.values() for row in rows]
        regular = np.delete(np.arange(len(cells) + len(numbers)), numbers)
        parts = [_parsed("".join(f"{row.text}\n" for row in rows), mark, k, {}) for k, rows in others.items()]
        cells = pa.concat_tables([cells, *parts], promote_options="default")
        cells = cells.take(np.argsort(np.concatenate([regular, numbers])))
    breaks: Array = np.zeros(len(cells), int)
    if '"' in text and (name is None or text.count("\n") != len(cells) or _ends_open(cells)):
        for column in cells.columns:
            breaks += np.asarray(pc.fill_null(pc.count_substring(column, "\n"), 0))
    records = Records(cells, above + np.arange(1, len(cells) + 1) + np.cumsum(breaks) - breaks)
    if name is not None:
        _require_closed_quotes(text, records, np.flatnonzero(breaks), name)
    return records


def _parsed(text: str, mark: str, width: int, others: dict[int, list[csv.InvalidRow]]) -> pa.Table:
    """The records of this width. The rest are put among the ``others``, by their width."""

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns].append(row)
        return "skip"

    names, data = [str(j) for j in range(width)], text.encode(errors="replace")
    parsing = csv.ParseOptions(
        delimiter=mark, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False)

    def read(block: int) -> pa.Table:
        others.clear()
        reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=block)
        return csv.read_csv(pa.BufferReader(data), reading, parsing, as_text)

    try:
        return read(_BLOCK)
    except pa.ArrowInvalid:
        return read(min(len(data) + 1, _LARGEST_BLOCK))


def _ends_open(cells: pa.Table) -> bool:
    return any("\n" in (column[-1].as_py() or "") for column in cells.columns)


def _require_closed_quotes(text: str, records: Records, rows: Array, name: str) -> None:
    """A stray quote swallows the lines below it. A cell that rightly spans lines is in the text in quotes."""
    start = 0
    for row, cells in zip(rows, records.cells.take(rows).to_pylist(), strict=True):
        for cell in cells.values():
            if cell and "\n" in cell and (start := text.find('"' + cell.replace('"', '""') + '"', start)) < 0:
                raise ModelError(
                    f"Line {records.lines[row]:,} of {name} opens a quote that does not end with its cell. "
                    "Close it, or put the cell in quotes and double the quote within it."
                )
