"""A table as it was saved: its header, its columns, and where each row is in the file."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from divmin.errors import ModelError, did_you_mean, listing
from divmin.expressions import Array
from divmin.spec.document import require_file, text_of
from divmin.spec.records import Records, read_delimited
from divmin.spec.schema import TableSection
from divmin.spec.workbooks import read_sheet
from divmin.tables.aliases import TableLike
from divmin.tables.columns import NO_VALUE
from divmin.tables.frames import as_pandas, is_numbered
from divmin.tables.labels import tidied
from divmin.tables.numerals import FIRST_CELLS, NUMBER_LIKE, NumberStyle, Texts, matches, proves_decimal

_ENCODINGS = 'Save it as CSV UTF-8, or name its code page: encoding = "cp1252" for a CSV from Western Windows.'
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt):?", re.IGNORECASE)
_SUMMARY = re.compile(r"(?i).*\b(totals?|sum|mean|average|all|overall|insgesamt)\b.*")
# A total is often shown to three or four digits.
_SHOWN_DIGITS = 1e-3
_SAVE_AS = {
    ".xls": ".xlsx",
    ".ods": ".xlsx",
    ".xlsb": ".xlsx",
    ".sav": ".dta",
    ".rds": ".csv",
    ".zip": ".csv.gz",
}


@dataclass(frozen=True, eq=False)
class CellGrid:
    """Columns under their names. Those of a text file or a workbook hold the text that was typed.

    Attributes:
        names: the header's cells, as they were typed.
        lines: the line on which each row starts, where the file has lines.
        delimiter: that of a text file.
        stored: the cells with their types, where the file has types.
        index: the labels of the rows, if they came in a frame that has some.
    """

    source: TableSection
    name: str
    names: list[str]
    columns: list[pd.Series]
    path: Path | None = None
    lines: Array | None = None
    delimiter: str | None = None
    stored: pd.DataFrame | None = None
    index: pd.Index | None = None

    @staticmethod
    def of(source: TableSection, folder: Path, mentions: Sequence[str] = ()) -> CellGrid:
        """The source's table. ``mentions`` are the spec's expressions, whose names show where the header is."""
        if source.data is not None:
            return CellGrid.of_file(folder / source.data, source, mentions)
        values = source.values if isinstance(source.values, dict) else {"t": source.values or []}
        if len({len(cells) for cells in values.values()}) != 1:
            raise ModelError("The lists in values differ in length. Give each one entry for every point.")
        texts = {str(j): [name, *map(str, cells)] for j, (name, cells) in enumerate(values.items())}
        cells = pa.table(texts)
        return _below_header(Records(cells, np.arange(len(cells))), source, None)

    @staticmethod
    def of_file(path: Path, source: TableSection, mentions: Sequence[str]) -> CellGrid:
        """The file, read as its suffix says. Any suffix that is not known is taken for delimited text."""
        require_file(path)
        suffix = path.suffix.lower()
        if suffix in _SAVE_AS:
            raise ModelError(f"{path.name} is in a format that is not read. Save it as {_SAVE_AS[suffix]}.")
        if suffix not in (".xlsx", ".xlsm", ".parquet", ".dta"):
            text = text_of(path, source.encoding, _ENCODINGS)
            records, delimiter = read_delimited(text, path.name, mentions, source.delimiter, source.skip)
            return _below_header(records, source, path, delimiter=delimiter)
        try:
            if suffix in (".parquet", ".dta"):
                return CellGrid.of_frame(_typed_file(path), source, path)
            records, stored = read_sheet(path, source, mentions)
        except (ModelError, MemoryError):
            raise
        except Exception as failure:  # Each reader has errors of its own for a damaged file.
            raise ModelError(f"{path.name} cannot be read as {suffix} ({failure}). Save it again.") from None
        return _below_header(records, source, path, stored=stored)

    @staticmethod
    def of_frame(data: TableLike, source: TableSection, path: Path | None = None) -> CellGrid:
        if not isinstance(frame := as_pandas(data), pd.DataFrame):
            raise ModelError(f"The data are a {type(data).__name__}. Give a DataFrame or the path of a file.")
        name = path.name if path else "the data"
        if frame.empty:
            raise ModelError(f"There are no rows of data in {name}.")
        index = None if path or is_numbered(frame.index) else frame.index
        is_named = any(frame.index.names) and not frame.columns.isin(frame.index.names).any()
        frame = frame.reset_index(drop=not is_named).copy(deep=not path)
        columns = [values for _, values in frame.items()]
        return CellGrid(source, name, list(map(str, frame.columns)), columns, path, stored=frame, index=index)

    @property
    def size(self) -> int:
        return len(self.columns[0])

    @cached_property
    def header(self) -> list[str]:
        return [tidied(name) for name in self.names]

    def find(self, name: str) -> int | None:
        """The column with this name, or else with this name in another case."""
        alike = self._by_name.get((name := tidied(name)).casefold(), []) if name.strip() else []
        found = [j for j in alike if self.header[j] == name] or alike
        if len(found) > 1:
            raise ModelError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None

    def field(self, name: str) -> int:
        """As ``find``, for a column that must be there."""
        if (j := self.find(name)) is not None:
            return j
        nearest = did_you_mean(name, filter(None, self.header))
        raise ModelError(f"{self.name} has no column {name!r}. {self._misplaced(name) or nearest}")

    def place(self, row: int) -> str:
        if self.lines is None:
            return f"row {row + 1:,} of {self.name}"
        in_file = "line" if self.delimiter else "row"
        unit = in_file if self.path else "entry"
        return f"{unit} {self.lines[row]:,} of {self.name}"

    @cached_property
    def usual_decimal(self) -> str | None:
        """The decimal mark of a column such as 1.200 or 1,200, which does not show its own.

        None leaves the column in doubt: a point may group thousands wherever commas may be decimal marks.
        """
        texts = [pa.array(each) for each in self.columns if isinstance(each.dtype, pd.StringDtype)]
        texts = [pc.utf8_trim_whitespace(pc.fill_null(each, "")) for each in texts]
        shown = {mark for mark in ".," if any(_shows_decimal(each, mark) for each in texts)}
        if "," in shown:
            return None if "." in shown else ","
        return "." if shown or self.delimiter != ";" else None

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for j, name in enumerate(self.header):
            columns.setdefault(name.casefold(), []).append(j)
        return columns

    def _misplaced(self, name: str) -> str | None:
        """Why a name that stands near the top of the file is not a column."""
        if self.lines is None or self.path is None:
            return None
        if len(self.names) == 1 and re.search(rf"\W{re.escape(name)}|{re.escape(name)}\W", self.names[0]):
            return f"Its header is the one cell {reprlib.repr(self.names[0])}. Set delimiter to the mark in it."
        for column in self.columns:
            for line, cell in zip(self.lines, column[:FIRST_CELLS], strict=False):
                if tidied(cell).casefold() == tidied(name).casefold():
                    return f"That name is on line {line}. If that line is the header, set skip = {line - 1}."
        return None


def _shows_decimal(texts: Texts, mark: str) -> bool:
    """Whether the column is mostly numbers, and some of them have this decimal mark beyond doubt."""
    top = texts[:FIRST_CELLS]
    if 2 * matches(top, NUMBER_LIKE).sum() < len(top):
        return False
    is_marked = pc.any(pc.match_substring(texts, mark)).as_py()
    return bool(is_marked and (proves_decimal(top, mark).any() or proves_decimal(texts, mark).any()))


def _typed_file(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(file)
        frame = pd.read_stata(file)
    # Stata also labels a few values of an amount, as 99 for "refused". Those are judged as any cells are.
    for name, values in frame.select_dtypes("category").items():
        if not all(isinstance(level, str) for level in values.cat.categories):
            frame[name] = values.astype(object)
    return frame


def _below_header(
    records: Records,
    source: TableSection,
    path: Path | None,
    delimiter: str | None = None,
    stored: pd.DataFrame | None = None,
) -> CellGrid:
    """The table whose header is the first record that is not blank."""
    name = path.name if path else "values"
    filled = np.flatnonzero(~records.blank())
    body = filled[source.header_rows or 1 : max(0, filled.size - (source.skip_footer or 0))]
    if not body.size:
        raise ModelError(f"{name} has no rows of data. It needs a header and a row for each point.")
    names = [column[int(filled[0])].as_py() or "" for column in records.cells.columns]
    width = max(j for j, cell in enumerate(names, 1) if cell.strip())
    is_run = body[-1] - body[0] + 1 == body.size
    cells = records.cells.slice(body[0], body.size) if is_run else records.cells.take(body)
    rows = Records(cells, records.lines[body])
    beyond = ~Records(cells.select(range(width, cells.num_columns)), rows.lines).blank()
    if (ragged := np.flatnonzero(np.asarray(cells[width - 1].is_null(), bool) | beyond)).size:
        _refuse_ragged(rows, ragged, names[:width], source, name)
    columns = [
        pd.Series(pd.arrays.ArrowStringArray(each.cast(pa.large_string()))) for each in cells.columns[:width]
    ]
    stored = None if stored is None else stored.iloc[body, :width].reset_index(drop=True)
    grid = CellGrid(source, name, names[:width], columns, path, rows.lines, delimiter, stored)
    if path and source.skip_footer is None:
        _require_no_totals(grid)
    if path and source.header_rows is None:
        _require_one_header_row(grid)
    return grid


def _refuse_ragged(rows: Records, ragged: Array, names: list[str], source: TableSection, name: str) -> NoReturn:
    line, width, count = rows.lines[ragged[0]], len(names), len(rows.lines)
    cells = sum(column[int(ragged[0])].is_valid for column in rows.cells.columns)
    remedy = "Mend that line; a cell that holds the delimiter needs quotes."
    if cells > width:
        remedy += " If the last column has no name, give it one."
    if 2 * ragged.size > count and source.skip is not None:
        remedy = f"If the header is on line {line} below a title, set skip = {line - 1}."
    elif ragged[0] == count - ragged.size:
        remedy += f" If the table ends above it, set skip_footer = {ragged.size + (source.skip_footer or 0)}."
    raise ModelError(
        f"Line {line:,} of {name} has {cells} {'cell' if cells == 1 else 'cells'}, but the header "
        f"names {width}: {listing(map(reprlib.repr, names), 4)}. {remedy}"
    )


def _require_no_totals(grid: CellGrid) -> None:
    for cell in (column.iloc[-1] for column in grid.columns):
        may_be_summary = _SUMMARY.fullmatch(cell) and any(map(_ends_in_summary, grid.columns))
        if _TOTAL.fullmatch(tidied(cell)) or may_be_summary:
            raise ModelError(
                f"The last row, {grid.place(grid.size - 1)}, says {cell!r} and may hold totals. "
                "Set skip_footer = 1 to leave it out, or skip_footer = 0 if it is a point."
            )


def _ends_in_summary(column: pd.Series) -> bool:
    """Whether the last cell is the sum or the mean of those above it, which vary."""
    values = NumberStyle().read(pa.array(column))
    above, last = values[:-1], values[-1]
    if above.size < 2 or not np.isfinite(values).all() or not np.ptp(above):
        return False
    return bool(np.isclose(last, [above.sum(), above.mean()], rtol=_SHOWN_DIGITS, atol=0).any())


def _require_one_header_row(grid: CellGrid) -> None:
    """A first row with no number, and with words where all the rows below have numbers, is likely a header."""
    tops = [pc.utf8_trim_whitespace(pa.array(column[:FIRST_CELLS])) for column in grid.columns]
    is_number = np.column_stack([matches(top, NUMBER_LIKE) for top in tops])
    is_empty = np.column_stack([matches(top, f"|{NO_VALUE}") for top in tops])
    is_numeric = (is_number | is_empty)[1:].all(axis=0) & (is_number[1:].sum(axis=0) > 1)
    words = [tops[j][0].as_py() for j in np.flatnonzero(is_numeric & ~is_empty[0])]
    words = [word for word in words if word not in (grid.source.missing_values or ())]
    if words and not is_number[0].any():
        assert grid.lines is not None
        raise ModelError(
            f"The header may have more than one row: {grid.place(0)} has {words[0]!r} above numbers. If that "
            f"row holds units or notes, set header_rows = 2. If it holds the names, set skip = "
            f"{grid.lines[0] - 1}. If it is a point, set header_rows = 1."
        )
