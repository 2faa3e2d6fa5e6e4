"""The rows of a table that are in use, and its columns as a spec reads them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.language.support import Support
from divmin.spec.grid import CellGrid
from divmin.tables.aliases import Label, TableLike
from divmin.tables.columns import Column, ColumnKind, Levels
from divmin.tables.frames import as_pandas
from divmin.tables.labels import tidied
from divmin.tables.numerals import NumberStyle

_FORMATS = {
    'If the comma is a decimal mark, set decimal = ",".': r"\d*,\d+([eE][-+]?\d+)?",
    'If the point is a decimal mark, set decimal = ".".': r"\d*\.\d+([eE][-+]?\d+)?",
    'If commas group the thousands, set thousands = ",".': r"\d{1,3}(,\d{3})+(\.\d+)?",
    'If points group the thousands, set thousands = ".".': r"\d{1,3}(\.\d{3})+(,\d+)?",
    'If spaces group the thousands, set thousands = " ".': r"\d{1,3}(\s\d{3})+([.,]\d+)?",
    'If apostrophes group the thousands, set thousands = "\'".': r"\d{1,3}(['’]\d{3})+([.,]\d+)?",
}


@dataclass(frozen=True, eq=False)
class ReadingRules:
    """What the tables of one spec share.

    Attributes:
        categorical: the columns that were declared to hold levels.
        codes_as_written: whether 1 and 1.0 are two levels, as they are in version 1 of the format.
        notes: what the user should know of how the tables were read. Reading a column may add to it.
    """

    categorical: tuple[str, ...] = ()
    codes_as_written: bool = False
    notes: list[str] = field(default_factory=list)


class Table(Support):
    """The rows of a grid at some ``positions``, counted from 0 below the header."""

    def __init__(
        self,
        grid: CellGrid,
        reading: ReadingRules,
        positions: Array | None = None,
        index: pd.Index | None = None,
    ) -> None:
        self.grid, self.reading = grid, reading
        self.positions = np.arange(grid.size) if positions is None else positions
        self._columns: dict[int, SpecColumn] = {}
        super().__init__(self.positions.size, None, index)

    @cached_property
    def points(self) -> pd.DataFrame:
        """All the columns, as numbers, flags or dates where they plainly are such."""
        named = {name: j for j, name in enumerate(self.grid.header) if name}
        frame = pd.DataFrame({name: self.column_at(j).typed() for name, j in named.items()})
        return frame if self.index is None else frame.set_axis(self.index)

    @property
    def has_points(self) -> bool:
        return True

    def take(self, rows: Array) -> Table:
        index = None if self.index is None else self.index[rows]
        return Table(self.grid, self.reading, self.positions[rows], index)

    def others(self, points: TableLike | Support) -> Support:
        if isinstance(points, Support):
            return points
        if not isinstance(frame := as_pandas(points), pd.DataFrame) and len(self.grid.header) == 1:
            frame = pd.DataFrame({self.grid.header[0]: np.ravel(frame)})
        if not isinstance(frame, pd.DataFrame):
            raise ModelError(
                f"The new points are a {type(points).__name__}. Give a DataFrame with the columns in use."
            )
        return Table(
            CellGrid.of_frame(frame, self.grid.source),
            ReadingRules(self.reading.categorical, self.reading.codes_as_written),
        )

    def has_column(self, name: Label) -> bool:
        return isinstance(name, str) and self.grid.find(name) is not None

    def column(self, name: Label) -> SpecColumn:
        return self.column_at(self.grid.field(str(name)))

    def column_at(self, j: int) -> SpecColumn:
        if j not in self._columns:
            values = self.grid.columns[j]
            if self.size < self.grid.size:
                values = values.iloc[self.positions].reset_index(drop=True)
            if blanks := self.grid.source.missing_values:
                values = values.mask(_are_among(values, blanks))
            is_declared = j in map(self.grid.find, self.reading.categorical)
            self._columns[j] = SpecColumn(self.grid.header[j], values, self, is_declared)
        return self._columns[j]

    def place(self, row: int) -> str:
        return self.grid.place(int(self.positions[row]))

    def spread(self, values: Array) -> Array:
        """A value for every row of the file, which is NaN for those left out."""
        everywhere = np.full(self.grid.size, np.nan)
        everywhere[self.positions] = values
        return everywhere

    def rows(self, keep: Array, why: str) -> Table:
        """The rows to ``keep``. A note says how many are left out, and ``why``."""
        if not keep.any():
            raise ModelError(f"No row of {self.grid.name} is left, as every one {why}.")
        if keep.all():
            return self
        self.reading.notes.append(
            f"{np.sum(~keep):,} of {self.size:,} rows of {self.grid.name} are left out, as each {why}."
        )
        return self.take(np.flatnonzero(keep))

    def complete(self, names: Iterable[str]) -> Table:
        """The rows that have a value in each of these columns, if the others are to be dropped."""
        if self.grid.source.missing != "drop" or not (names := list(dict.fromkeys(names))):
            return self
        return self.rows(~np.any([self.column(name).lacking for name in names], axis=0), "lacks a value")


@dataclass(frozen=True, eq=False)
class SpecColumn(Column):
    """A column of a spec's table. Its refusals name a line, and the key that settles the matter."""

    name: str
    table: Table
    is_listed: bool

    def numbers(self, infinite: bool = False) -> Array:
        values = super().numbers()
        if (bad := np.isnan(values) if infinite else ~np.isfinite(values)).any():
            self._refuse_cell(int(np.argmax(bad)))
        return values

    def texts(self) -> tuple[Array, list[str]]:
        """The code of each row's cell, and the distinct cells, tidied, that the codes stand for."""
        self._require_values(self.values.isna().to_numpy() if self._texts is None else self._blank)
        codes, cells = pd.factorize(self.values)
        spelt = (str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in cells)
        return codes, [tidied(text) for text in spelt]

    @cached_property
    def levels(self) -> Levels:
        codes, texts = self.texts()
        if len(set(texts)) < len(texts):
            twice = pd.Index(texts)[pd.Index(texts).duplicated()][0]
            self.table.reading.notes.append(
                f"In the column {self.name!r} of {self.table.grid.name}, cells that differ only by the spaces "
                f"around them or by how an accent is stored, such as {twice!r}, are one level."
            )
        if not self.table.reading.codes_as_written:
            known = set(texts)
            wholes = (re.sub(r"^(-?\d+)[.,]0+$", r"\1", text) for text in texts)
            texts = [whole if whole in known else text for whole, text in zip(wholes, texts, strict=True)]
        names = sorted(set(texts), key=_natural)
        levels = Levels(pd.Index(names).get_indexer(texts)[codes], tuple(names))
        self._check_similar_levels(levels)
        return levels

    def typed(self) -> Array | pd.api.extensions.ExtensionArray:
        """The values as what they plainly are, with NaN for those that are lacking, or else as they came."""
        kind = None if self._is_declared or self._texts is None else self._apparent_kind
        if kind is ColumnKind.NUMBER and not np.isnan(self._parsed[~self.lacking]).any():
            return self._parsed
        if kind is ColumnKind.FLAG:
            return self._flags if self.lacking.any() else self._flags == 1
        if kind is ColumnKind.DATE:
            try:
                return self.dates().array
            except ModelError:
                pass
        return (self.values.astype("category") if self.is_listed else self.values).array

    def place(self, row: int) -> str:
        return self.table.place(row)

    @property
    def _is_declared(self) -> bool:
        return self.is_listed or super()._is_declared

    @property
    def _style(self) -> NumberStyle:
        grid = self.table.grid
        return NumberStyle(grid.source.decimal, grid.source.thousands, lambda: grid.usual_decimal)

    @property
    def _date_format(self) -> str | None:
        return self.table.grid.source.date_format

    @property
    def _remedy_for_levels(self) -> str:
        return f"If the column holds levels, set categorical = [{_quoted(self.name)}]."

    @property
    def _remedy_for_dates(self) -> str:
        return f"Compare it with a date, or count days from one: {self.name} - '2024-01-01'."

    @cached_property
    def _says_no_value(self) -> Array:
        """The spec's own list of the cells that mean no value takes the place of the usual ones."""
        marked = super()._says_no_value
        return marked if self.table.grid.source.missing_values is None else np.zeros_like(marked)

    def _require_values(self, lacking: Array) -> None:
        if (rows := np.flatnonzero(lacking)).size:
            more = f" and in {rows.size - 1:,} more" if rows.size > 1 else ""
            cell = self.values.iloc[rows[0]]
            state = f"has {cell.strip()!r}" if isinstance(cell, str) and cell.strip() else "is empty or missing"
            raise ModelError(
                f"The column {self.name!r} {state} in {self.place(rows[0])}{more}. "
                'Fill it in, or set missing = "drop" to leave such rows out.'
            )

    def _refuse_cell(self, row: int) -> NoReturn:
        if self.lacking[row]:
            self._require_values(self.lacking)
        text, source = tidied(str(self.values.iloc[row])), self.table.grid.source
        remedies = [say for say, form in _FORMATS.items() if re.fullmatch(f"[-+]?{form}", text)]
        fault = "has no one reading as a number in this file" if remedies else "is not a finite number"
        if source.decimal and remedies:
            fault = f'does not go with decimal = "{source.decimal}"'
        if self._apparent_kind is ColumnKind.LEVEL:
            remedies.append(f"It holds levels, which are compared in quotes: {self.name} == {text[:60]!r}.")
        elif self._texts is None or not self._number_like[row]:
            listed = ", ".join(map(_quoted, [*(source.missing_values or ()), text]))
            remedies.append(f'Mend the cell, or set missing_values = [{listed}] and missing = "drop".')
        said = " ".join(remedies or ["Write it with plain digits and no unit."])
        declare = (
            ""
            if self._is_declared or self._apparent_kind is ColumnKind.LEVEL
            else f" {self._remedy_for_levels}"
        )
        raise ModelError(
            f"The column {self.name!r} has {text[:60]!r} in {self.place(row)}, which {fault}. {said}{declare}"
        )

    def _refuse_dates(self, forms: list[str]) -> NoReturn:
        found = f"The column {self.name!r} has dates such as {self.values.iloc[0]!r} in {self.place(0)}"
        if not forms:
            raise ModelError(f"{found}, but no one format fits them all. Write each as 2024-01-31.")
        choices = " or ".join(f'date_format = "{form}"' for form in forms)
        raise ModelError(f"{found}, whose day may come before or after the month. Set {choices}.")

    def _check_similar_levels(self, levels: Levels) -> None:
        """Levels that differ only by case, by spaces or by a last point or .0 are refused, unless declared."""
        seen: dict[str, int] = {}
        for j, level in enumerate(levels.names):
            plain = re.sub(r"\s|\.$|(?<=\d)\.0+$", "", unicodedata.normalize("NFKC", level)).casefold()
            if (i := seen.setdefault(plain, j)) == j:
                continue
            rarer = min(i, j, key=lambda code: np.sum(levels.codes == code))
            place = self.place(int(np.argmax(levels.codes == rarer)))
            found = (
                f"The column {self.name!r} has the levels {levels.names[i]!r} and {level!r}, which differ only "
                f"by case, spaces or a last point; {levels.names[rarer]!r} is in {place}."
            )
            if not self._is_declared:
                keep = f"categorical = [{_quoted(self.name)}]"
                raise ModelError(f"{found} Spell them alike, or set {keep} to keep both.")
            self.table.reading.notes.append(found)
            return


def _are_among(values: pd.Series, cells: list[str]) -> Array:
    """Which values are one of these cells: by number if they are stored as numbers, and else by text."""
    if values.dtype.kind in "iuf":
        return values.isin(pd.to_numeric(pd.Series(cells), errors="coerce").dropna()).to_numpy(bool)
    codes, distinct = pd.factorize(values)
    blanks = set(map(tidied, cells))
    return np.array([*(tidied(str(each)) in blanks for each in distinct), False])[codes]


def _natural(level: str) -> list[str]:
    """A key that sorts 2 before 10."""
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", level)] + [level]


def _quoted(text: str) -> str:
    return '"' + text[:60].replace("\\", "\\\\").replace('"', '\\"') + '"'
