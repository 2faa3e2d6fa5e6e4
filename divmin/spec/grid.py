"""The cells of a table, as the text that was typed. DuckDB parses and holds them."""

from __future__ import annotations

import csv
import re
import reprlib
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import duckdb
import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean, listing
from divmin.spec.document import text_of
from divmin.spec.schema import Source
from divmin.symbols import Array

_READ = """CREATE TABLE cells AS FROM read_csv(
    $file, header = false, all_varchar = true, skip = 0, comment = '\x1e', quote = '"', escape = '"',
    null_padding = true, nullstr = '\x1f', parallel = false, hive_partitioning = false{})"""
# DuckDB drops all that follows a quote that is never closed. With this comment last, it raises an error.
_LAST = '\n\x1e"end\n'
_ENCODINGS = (
    'Save it as CSV UTF-8, or set encoding = "cp1252" (a CSV from Windows), encoding = "utf-16" or another.'
)
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt):?", re.IGNORECASE)


def tidy(text: str) -> str:
    """The text without padding, with accents composed."""
    return unicodedata.normalize("NFC", text.strip())


def connect() -> duckdb.DuckDBPyConnection:
    """A database in memory that prints nothing, downloads nothing and leaves no file behind."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    return database.execute("SET enable_progress_bar = false")


@dataclass(frozen=True, eq=False)
class Grid:
    """Records of cells. A cell that a short record lacks is NULL, and an empty one is ''."""

    source: Source
    path: Path | None
    database: duckdb.DuckDBPyConnection

    @staticmethod
    def of(source: Source, folder: Path) -> Grid:
        grid = Grid(source, None if source.data is None else folder / source.data, connect())
        if grid.path is None:
            grid._hold_values()
        else:
            grid._read()
        grid._check_shape()
        return grid

    @property
    def name(self) -> str:
        return self.path.name if self.path else "values"

    @cached_property
    def fields(self) -> list[str]:
        return self.database.table("cells").columns

    @cached_property
    def filled(self) -> Array:
        """The records that are not blank. The first is the header."""
        blank = self.select("rowid", "WHERE coalesce(trim(COLUMNS(*), ' \t\u00a0'), '') = ''")
        return np.delete(self.select("rowid"), blank)

    @cached_property
    def header(self) -> list[str]:
        return [tidy(cell or "") for cell in self.record(self.filled[0])]

    @property
    def width(self) -> int:
        """The number of columns, up to the last that has a name."""
        return max((j for j, name in enumerate(self.header, 1) if name), default=1)

    @cached_property
    def body(self) -> Array:
        return self.filled[1 : max(1, self.filled.size - self.source.skip_footer)]

    def select(self, expression: str, condition: str = "", **parameters: Any) -> Any:
        query = f"SELECT {expression} AS x FROM cells {condition}"
        return self.database.execute(query, parameters).fetchnumpy()["x"]

    def record(self, record: int) -> tuple[str | None, ...]:
        return self.database.execute("FROM cells WHERE rowid = ?", [int(record)]).fetchall()[0]

    def find(self, name: str) -> str | None:
        """The field of the column with this name, or else with this name in another case."""
        alike = self._by_name.get((name := tidy(name)).casefold(), [])
        found = [j for j in alike if self.header[j] == name] or alike
        if not name:
            return None
        if len(found) > 1:
            raise ModelError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
        return self.fields[found[0]] if found else None

    def field(self, name: str) -> str:
        if field := self.find(name):
            return field
        nearest = did_you_mean(name, filter(None, self.header))
        raise ModelError(self._misplaced(name) or f"{self.name} has no column {name!r}. {nearest}")

    def line(self, record: int) -> int:
        """The line of the file on which a record starts."""
        text = "concat(*COLUMNS(*))"
        breaks = self.select(f"len(regexp_extract_all({text}, '\n[^\n]'))", f"WHERE rowid < {record}").sum()
        lines = (number for number, line in self._lines() if re.search(r'[^\s,;|"]', line))
        return next(islice(lines, int(np.searchsorted(self.filled, record) + breaks), None), record + 1)

    def place(self, record: int) -> str:
        return f"line {self.line(record):,} of {self.name}" if self.path else f"entry {record:,} of values"

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for j, name in enumerate(self.header):
            columns.setdefault(name.casefold(), []).append(j)
        return columns

    def _text(self) -> str:
        assert self.path
        text = text_of(self.path, self.source.encoding, _ENCODINGS)
        return "".join(text.split("\n", self.source.skip)[self.source.skip :])

    def _lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self._text().split("\n") if self.path else (), self.source.skip + 1)

    def _read(self) -> None:
        """DuckDB is given a UTF-8 copy: it would take the user's path for a pattern or an address."""
        given = {"delim": self.source.delimiter} if self.source.delimiter else {}
        with TemporaryDirectory() as folder:
            copy = Path(folder, "table.csv")
            copy.write_bytes((self._text() + _LAST).encode(errors="replace"))
            try:
                self.database.execute(
                    _READ.format(", delim = $delim" if given else ""), {"file": str(copy)} | given
                )
            except duckdb.OutOfMemoryException:
                raise MemoryError from None
            except duckdb.Error:
                raise ModelError(
                    f"{self.name} cannot be split into columns. {self._fault() or 'Check its quotes.'} "
                    "If there are lines above the header, set skip to their number."
                ) from None

    def _hold_values(self) -> None:
        values = self.source.values
        columns = values if isinstance(values, dict) else {"t": values or []}
        if len({len(cells) for cells in columns.values()}) != 1:
            raise ModelError("The lists in values differ in length. Give each one entry for every point.")
        texts = {f"column{j}": [name, *map(str, cells)] for j, (name, cells) in enumerate(columns.items())}
        self.database.from_df(pd.DataFrame(texts, dtype=object)).create("cells")

    def _check_shape(self) -> None:
        if self.filled.size < 2 + self.source.skip_footer:
            raise ModelError(f"{self.name} has no rows of data. It needs a header and a row for each point.")
        width = self.width
        extra = "".join(f" OR trim({field}) <> ''" for field in self.fields[width:])
        ragged = self.select("rowid", f"WHERE {self.fields[width - 1]} IS NULL{extra}")
        if (ragged := ragged[np.isin(ragged, self.body)]).size:
            self._refuse_ragged(ragged)
        totals = [cell for cell in self.record(self.body[-1]) if _TOTAL.fullmatch(tidy(cell or ""))]
        if totals and self.path and not self.source.given("skip_footer"):
            raise ModelError(
                f"The last row, {self.place(self.body[-1])}, says {totals[0]!r} and may hold totals. "
                "Set skip_footer = 1 to leave it out, or skip_footer = 0 if it is a point."
            )

    def _refuse_ragged(self, ragged: Array) -> NoReturn:
        line, width = self.line(ragged[0]), self.width
        cells, named = (sum(cell is not None for cell in self.record(k)) for k in (ragged[0], self.filled[0]))
        remedy = "Mend that line; a cell that holds the delimiter needs quotes."
        if width < cells <= named:
            remedy += " If the last column has no name, give it one."
        if 2 * ragged.size > self.body.size:
            remedy = f"If the header is on line {line} below a title, set skip = {line - 1}."
        elif ragged[0] == self.body[-ragged.size]:
            remedy += f" If the table ends above it, set skip_footer = {ragged.size + self.source.skip_footer}."
        raise ModelError(
            f"Line {line:,} of {self.name} has {cells} {'cell' if cells == 1 else 'cells'}, but the header "
            f"names {width}: {listing(map(reprlib.repr, self.header[:width]), 4)}. {remedy}"
        )

    def _misplaced(self, name: str) -> str | None:
        """Why a name that stands near the top of the file is not a column."""
        for number, line in islice(self._lines(), 50):
            if tidy(name).casefold() not in (tidy(c).strip('"').casefold() for c in re.split("[,;\t|]", line)):
                continue
            if number > self.line(self.filled[0]):
                return (
                    f"{self.name} has {name!r} on line {number}, but not in its header. "
                    f"If that line is the header, set skip = {number - 1}."
                )
            remedy = self._fault() or "Set delimiter to the mark between them."
            return f"{self.name} cannot be split into columns. {remedy}"
        return None

    def _fault(self) -> str | None:
        """Where a table that is already refused breaks. DuckDB names no line if no dialect fits."""
        lines = [(number, line) for number, line in self._lines() if line.strip()]
        start = 0
        try:
            mark = self.source.delimiter or csv.Sniffer().sniff(lines[0][1], ",;\t|").delimiter
            reader = csv.reader((line for _, line in lines), delimiter=mark, strict=True)
            width, start = len(next(reader)), reader.line_num
            for cells in reader:
                if len(cells) > width:
                    number = lines[start][0]
                    return f"Line {number:,} has more cells than the header. Quote a cell that holds {mark!r}."
                start = reader.line_num
        except csv.Error:
            if start:
                return f"Line {lines[start][0]:,} opens a quote that does not end with its cell. Mend it."
        return None
