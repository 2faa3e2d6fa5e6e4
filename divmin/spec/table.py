"""Columns as numbers or as levels. A column is judged only when it is used, and nothing in it is guessed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.spec.grid import Grid, tidy
from divmin.symbols import Array

_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£¥]?\s?[-−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥)]?")
_FORMATS = {
    'If the comma is a decimal mark, set decimal = ",".': r"\d*,\d+([eE][-+]?\d+)?",
    'If commas group the thousands, set thousands = ",".': r"\d{1,3}(,\d{3})+(\.\d+)?",
    'If points group the thousands, set thousands = "." and decimal = ",".': r"\d{1,3}(\.\d{3})+(,\d+)?",
    'If spaces group the thousands, set thousands = " ".': r"\d{1,3}(\s\d{3})+([.,]\d+)?",
    'If apostrophes group the thousands, set thousands = "\'".': r"\d{1,3}(['’]\d{3})+([.,]\d+)?",
}
_MARKS = {" ": "[ \u00a0\u202f]", "'": "['’]", ",": ",", ".": "[.]"}


class Levels(NamedTuple):
    """A categorical column: row i has the level ``names[codes[i]]``, with the value ``scale[i]`` for 1."""

    codes: Array
    names: tuple[str, ...]
    scale: Array | float = 1.0


@dataclass(frozen=True, eq=False)
class Table:
    """Some records of a grid.

    Attributes:
        categorical: the fields that were declared to hold levels.
        notes: what the user should know of how the table was read. Reading a column may add to it.
    """

    grid: Grid
    records: Array
    categorical: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.records.size

    @property
    def positions(self) -> Array:
        """Which rows of the file these are, counted from 0 below the header."""
        return np.searchsorted(self.grid.body, self.records)

    def spread(self, values: Array) -> Array:
        """A value for every row of the file, which is NaN for those left out."""
        everywhere = np.full(self.grid.body.size, np.nan)
        everywhere[self.positions] = values
        return everywhere

    def place(self, row: int) -> str:
        return self.grid.place(int(self.records[row]))

    def rows(self, keep: Array, why: str) -> Table:
        if not keep.any():
            raise ModelError(f"No row of {self.grid.name} is left, as every one {why}.")
        if not keep.all():
            self.notes.append(
                f"{np.sum(~keep):,} of {self.size:,} rows of {self.grid.name} are left out, as each {why}."
            )
        return replace(self, records=self.records[keep])

    def complete(self, names: Iterable[str]) -> Table:
        """The rows that have a value in each of these columns, if the others are to be dropped."""
        if self.grid.source.missing != "drop" or not (names := list(dict.fromkeys(names))):
            return self
        lacking = " OR ".join(f"list_contains($blank, trim({self.grid.field(n)}, ' \t\u00a0'))" for n in names)
        return self.rows(
            ~self.grid.select(f"coalesce({lacking}, true)", blank=self._blank)[self.records], "lacks a value"
        )

    def column(self, name: str) -> Array | Levels:
        """Numbers if every cell is one, and levels if none is or if the column was declared categorical."""
        if self.grid.field(name) in self.categorical:
            return self.levels(name)
        if (is_number := np.isfinite(values := self._parsed(name))).all():
            return values
        codes, texts = self.texts(name)
        like = np.array([bool(_NUMBER_LIKE.fullmatch(text)) for text in texts])[codes] | is_number
        if not like.any():
            return self.levels(name)
        declare = f"If the column holds levels, set categorical = [{_quoted(name)}]."
        if 2 * like.sum() >= self.size:
            self._refuse_cell(name, int(np.argmin(is_number)), declare)
        row = int(np.argmax(like))
        raise ModelError(
            f"The column {name!r} mixes text with numbers, such as {texts[codes[row]]!r} in {self.place(row)}. "
            f"Mend the cells. {declare}"
        )

    def numbers(self, name: str, infinite: bool = False) -> Array:
        values = self._parsed(name)
        if (bad := np.isnan(values) if infinite else ~np.isfinite(values)).any():
            self._refuse_cell(name, int(np.argmax(bad)))
        return values

    def levels(self, name: str) -> Levels:
        codes, texts = self.texts(name)
        names = sorted(set(texts), key=_natural)
        if len(names) < len(texts):
            twice = pd.Index(texts)[pd.Index(texts).duplicated()][0]
            self.notes.append(
                f"In the column {name!r} of {self.grid.name}, cells that differ only by the spaces around them "
                f"or by how an accent is stored, such as {twice!r}, are one level."
            )
        levels = Levels(pd.Index(names).get_indexer(texts)[codes], tuple(names))
        self._point_out_twins(name, levels)
        return levels

    def texts(self, name: str) -> tuple[Array, list[str]]:
        """The distinct cells, tidied, and which of them each row has."""
        codes, cells = pd.factorize(self.grid.select(f"coalesce({self.grid.field(name)}, '')")[self.records])
        texts = [tidy(cell) for cell in cells]
        if (lacking := np.flatnonzero(pd.Index(texts).isin(self._blank)[codes])).size:
            more = f" and in {lacking.size - 1:,} more" if lacking.size > 1 else ""
            raise ModelError(
                f"The column {name!r} is empty or missing in {self.place(lacking[0])}{more}. "
                'Fill it in, or set missing = "drop" to leave such rows out.'
            )
        return codes, texts

    @property
    def _blank(self) -> list[str]:
        return ["", *map(tidy, self.grid.source.missing_values)]

    def _parsed(self, name: str) -> Array:
        """The cells as numbers, and NaN for those that are not."""
        source, cell = self.grid.source, self.grid.field(name)
        valid, parameters = f"NOT contains({cell}, '_')", dict[str, object]()
        if source.missing_values:
            valid += f" AND NOT list_contains($blank, trim({cell}))"
            parameters["blank"] = self._blank
        if source.thousands or source.decimal != ".":
            mark = _MARKS[source.thousands] if source.thousands else "_"
            digits = rf"(\d*|[1-9]\d?\d?({mark}\d\d\d)+)([{source.decimal}]\d*)?([eE][-+]?\d+)?"
            valid += f" AND regexp_full_match({cell}, $number)"
            parameters |= {"number": rf"\s*[-+]?({digits}|inf)\s*", "mark": mark}
            cell = f"replace(regexp_replace({cell}, $mark, '', 'g'), ',', '.')"
        number = f"coalesce(CASE WHEN {valid} THEN TRY_CAST({cell} AS DOUBLE) END, 'nan'::DOUBLE)"
        return self.grid.select(number, "", **parameters)[self.records]

    def _refuse_cell(self, name: str, row: int, otherwise: str = "") -> NoReturn:
        codes, texts = self.texts(name)
        text, source = texts[codes[row]], self.grid.source
        remedies = [say for say, form in _FORMATS.items() if re.fullmatch(f"[-+]?{form}", text)]
        if source.decimal == "," and "." in text:
            remedies.append('Its point does not go with decimal = ",".')
        if not _NUMBER_LIKE.fullmatch(text):
            remedies.append(
                f'Mend the cell, or set missing_values = [{_quoted(text)}] and missing = "drop" '
                "to leave such rows out."
            )
        said = " ".join([*(remedies or ["Write it with plain digits and no unit."]), otherwise]).strip()
        raise ModelError(
            f"The column {name!r} has {text[:60]!r} in {self.place(row)}, which is not a finite number. {said}"
        )

    def _point_out_twins(self, name: str, levels: Levels) -> None:
        """Levels that differ only by case, by spaces or by a last point or .0 are refused, unless declared."""
        seen: dict[str, int] = {}
        for j, level in enumerate(levels.names):
            plain = re.sub(r"\s|\.$|(?<=\d)\.0+$", "", unicodedata.normalize("NFKC", level)).casefold()
            if (i := seen.setdefault(plain, j)) == j:
                continue
            rarer = min(i, j, key=lambda code: np.sum(levels.codes == code))
            place = self.place(int(np.argmax(levels.codes == rarer)))
            found = (
                f"The column {name!r} has the levels {levels.names[i]!r} and {level!r}, which differ only by "
                f"case, spaces or a last point; {levels.names[rarer]!r} is in {place}."
            )
            if self.grid.field(name) not in self.categorical:
                raise ModelError(
                    f"{found} Spell them alike, or set categorical = [{_quoted(name)}] to keep both."
                )
            self.notes.append(found)
            return


def _natural(level: str) -> list[str]:
    """A key that sorts 2 before 10."""
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", level)] + [level]


def _quoted(text: str) -> str:
    return '"' + text[:60].replace("\\", "\\\\").replace('"', '\\"') + '"'
