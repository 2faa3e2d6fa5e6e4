"""The one rule for types: a column is what its cells look like, however they are stored."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.tables.aliases import Label
from divmin.tables.numerals import (
    DATE_LIKE,
    FIRST_CELLS,
    NUMBER_LIKE,
    NumberStyle,
    Texts,
    date_readings,
    matches,
)

# What R, pandas, Excel, SQL and Stata write for no value. Among words these are words: NA is also Namibia.
NO_VALUE = r"(?i:NA|N/A|#N/A|NaN|NULL|<NA>|\.)"
_STORED_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


class ColumnKind(Enum):
    NUMBER = "numbers"
    FLAG = "true and false"
    DATE = "dates"
    LEVEL = "levels"


class Levels(NamedTuple):
    """A categorical column: row i has the level ``names[codes[i]]``, with the value ``scale[i]`` for 1."""

    codes: Array
    names: tuple[str, ...]
    scale: Array | float = 1.0

    def crossed(self, other: Levels) -> Levels:
        """A level a:b for each pair that occurs."""
        width = len(other.names)
        cells, codes = np.unique(self.codes.astype(np.int64) * width + other.codes, return_inverse=True)
        names = (f"{self.names[cell // width]}:{other.names[cell % width]}" for cell in cells)
        return Levels(codes, tuple(names), self.scale * other.scale)


@dataclass(frozen=True, eq=False)
class Column:
    """A named column, whose cells are read when they are first used. A subclass may reword the errors."""

    name: Label
    values: pd.Series

    @cached_property
    def kind(self) -> ColumnKind:
        """Text is numbers, flags or dates if all its values are, and is refused if it is half numbers."""
        if self._is_declared:
            return ColumnKind.LEVEL
        return self._apparent_kind or self._refuse_mixture()

    @property
    def holds_dates(self) -> bool:
        """Whether the cells are dates, even if the column is declared to hold levels."""
        return self._apparent_kind is ColumnKind.DATE

    @property
    def holds_levels(self) -> bool:
        """Whether it has no one number for each row."""
        return self.kind in (ColumnKind.LEVEL, ColumnKind.DATE)

    @property
    def may_be_codes(self) -> bool:
        """Whether it holds whole numbers as text, which is how codes are often kept apart from amounts."""
        is_text = self._texts is not None and self.kind is ColumnKind.NUMBER
        return is_text and bool(matches(self._trimmed, r"\d+").all())

    @cached_property
    def lacking(self) -> Array:
        """Which rows have no value."""
        if self._texts is None:
            return self.values.isna().to_numpy()
        if np.isfinite(self._parsed).all():
            return np.zeros(len(self.values), bool)
        is_words = self._apparent_kind is ColumnKind.LEVEL and not np.all(self._blank | self._says_no_value)
        return self._blank if is_words else self._blank | self._says_no_value

    def numbers(self) -> Array:
        """The values, with true as 1 and false as 0. A stored NaN or ∞ is left for the caller to judge."""
        if self._apparent_kind is ColumnKind.DATE:
            raise ModelError(f"The column {self.name!r} holds dates, not numbers. {self._remedy_for_dates}")
        if self._texts is None and self._apparent_kind is not ColumnKind.LEVEL:
            return self._stored.to_numpy(dtype=float, na_value=np.nan)
        if self._texts is None:
            self._refuse_cell(0)
        values = self._flags if self._apparent_kind is ColumnKind.FLAG else self._parsed
        if (bad := np.isnan(values)).any():
            self._refuse_cell(int(np.argmax(bad)))
        return values

    @cached_property
    def levels(self) -> Levels:
        self._require_values(self.values.isna().to_numpy())
        found = pd.Categorical(self.values)
        return Levels(found.codes, tuple(f"{level}" for level in found.categories))

    def dates(self) -> pd.Series:
        """The dates, with their clock times."""
        self._require_values(self.lacking)
        if self._texts is None:
            return pd.to_datetime(self._stored).dt.tz_localize(None)
        readings = date_readings(pd.Series(self._trimmed.to_pylist()), self._date_format)
        found = list(readings.values())
        if not found or not found[0].equals(found[-1]):
            self._refuse_dates(list(readings))
        return found[0]

    def place(self, row: int) -> str:
        return f"row {row}"

    @property
    def _is_declared(self) -> bool:
        dtype = self.values.dtype
        return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")

    @property
    def _style(self) -> NumberStyle:
        return NumberStyle()

    @property
    def _date_format(self) -> str | None:
        return None

    @property
    def _remedy_for_levels(self) -> str:
        return 'If the column holds levels, convert it with .astype("category").'

    @property
    def _remedy_for_dates(self) -> str:
        return "Subtract a date from it, and take .dt.days."

    @cached_property
    def _stored(self) -> pd.Series:
        """The values, in a dtype that says what they are if there is one."""
        dtype = self.values.dtype
        if dtype.kind in "cm":
            what = "complex numbers" if dtype.kind == "c" else "spans of time"
            raise ModelError(f"The column {self.name!r} holds {what}. Turn them into real numbers.")
        is_plain = dtype.kind in "biufM" or isinstance(dtype, pd.StringDtype)
        return self.values if is_plain else self.values.astype(object)

    @cached_property
    def _inferred(self) -> str:
        return "date" if self._stored.dtype.kind == "M" else pd.api.types.infer_dtype(self._stored)

    @cached_property
    def _texts(self) -> Texts | None:
        """The cells as text, with "" for no value, if any cell is text or their types are mixed."""
        if self._inferred == "string":
            return pc.fill_null(pa.array(self._stored, pa.large_string(), from_pandas=True), "")
        if not self._inferred.startswith("mixed") or self._inferred in _STORED_NUMBERS:
            return None
        cells = self._stored.where(self._stored.notna(), "")
        is_scalar = all(map(pd.api.types.is_scalar, cells))
        return pa.array(map(str, cells), pa.large_string()) if is_scalar else None

    @cached_property
    def _trimmed(self) -> Texts:
        return pc.utf8_trim_whitespace(self._texts)

    @cached_property
    def _blank(self) -> Array:
        return np.asarray(pc.equal(self._trimmed, ""), bool)

    @cached_property
    def _says_no_value(self) -> Array:
        return matches(self._trimmed, NO_VALUE)

    @cached_property
    def _parsed(self) -> Array:
        return self._style.read(self._texts)

    @cached_property
    def _flags(self) -> Array:
        true, false = (matches(self._trimmed, f"(?i:{word})") for word in ("true", "false"))
        return np.where(true | false, true, np.nan)

    @cached_property
    def _apparent_kind(self) -> ColumnKind | None:
        """What the cells look like, whatever is declared. It is None for a mixture of numbers and words."""
        if self._texts is None:
            if self._inferred in ("date", "datetime", "datetime64"):
                return ColumnKind.DATE
            if self._inferred == "boolean":
                return ColumnKind.FLAG
            return ColumnKind.NUMBER if self._inferred in _STORED_NUMBERS else ColumnKind.LEVEL
        form = self._date_format
        starts_with_numbers = form is None and matches(self._texts[:FIRST_CELLS], NUMBER_LIKE).all()
        if starts_with_numbers and np.isfinite(self._parsed).all():
            return ColumnKind.NUMBER
        filled = ~(self._blank | self._says_no_value)
        distinct = pc.unique(pc.filter(self._trimmed, filled))
        if not len(distinct):
            return ColumnKind.LEVEL
        if matches(distinct, "(?i:true|false)").all():
            return ColumnKind.FLAG
        if matches(distinct, DATE_LIKE).all() or form and date_readings(pd.Series(distinct.to_pylist()), form):
            return ColumnKind.DATE
        like = matches(distinct, NUMBER_LIKE)
        if like.all():
            return ColumnKind.NUMBER
        # Numbers in half of the distinct cells, or in half of the rows, make a mixture.
        if 2 * like.sum() >= like.size or (like.any() and 2 * self._number_like.sum() >= filled.sum()):
            return None
        return ColumnKind.LEVEL

    @property
    def _number_like(self) -> Array:
        return matches(self._trimmed, NUMBER_LIKE)

    def _refuse_mixture(self) -> NoReturn:
        words = ~(self._number_like | self._blank | self._says_no_value)
        self._refuse_cell(int(np.argmax(words)))

    def _refuse_cell(self, row: int) -> NoReturn:
        self._require_values(self.values.isna().to_numpy())
        faults: dict[ColumnKind | None, str] = {
            ColumnKind.LEVEL: "holds text",
            ColumnKind.NUMBER: "has cells that are no plain numbers",
        }
        fault = faults.get(self._apparent_kind, "mixes numbers with text")
        raise ModelError(
            f"The column {self.name!r} {fault}, such as {self.values.iloc[row]!r} in {self.place(row)}. "
            f"Mend the cells, or convert them with pandas.to_numeric. {self._remedy_for_levels}"
        )

    def _refuse_dates(self, forms: list[str]) -> NoReturn:
        raise ModelError(
            f"The dates of {self.name!r} have no one reading. Convert them with pandas.to_datetime."
        )

    def _require_values(self, lacking: Array) -> None:
        if lacking.any():
            raise ModelError(
                f"The column {self.name!r} is missing in {self.place(int(np.argmax(lacking)))}. "
                "Drop that row or fill in the value."
            )
