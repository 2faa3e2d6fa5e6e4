"""Numbers and dates that are written as text. A cell with two readings is given neither."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from divmin.expressions import Array

Texts: TypeAlias = pa.Array | pa.ChunkedArray

# What a reader would take for a number, even with a unit or in a format that is not read.
NUMBER_LIKE = r"[-+−(]?[$€£¥]?[\s\pZ]?[-−]?[.,]?\p{Nd}[\p{Nd}.,．'’\s\pZ]*([eE][-+]?\d+)?[\s\pZ]?[%$€£¥)]?"
# How many cells from the top show a column's style, before all of it is searched.
FIRST_CELLS = 200

_MARKS = {" ": "[ \u00a0\u202f]", "'": "['’]", ",": ",", ".": "[.]"}
_OTHER = {".": ",", ",": "."}
# The digits and marks that East Asian keyboards type.
_FULL_WIDTH = "[-－０-９．，]*[０-９][-－０-９．，]*"
# The digits before the first mark that groups thousands.
_LEAD = r"[1-9]\d?\d?"
_TIME = r"(?:[ T](\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:Z|UTC|[-+]\d\d:?\d\d)?)?"
_DATES = {
    r"\d{4}-\d\d-\d\d": ["%Y-%m-%d"],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d? [A-Za-z]{3} \d{4}": ["%d %b %Y"],
    r"\d\d?-[A-Za-z]{3}-\d{4}": ["%d-%b-%Y"],
}
DATE_LIKE = f"(?:{'|'.join(_DATES)}){_TIME}"


def matches(texts: Texts, pattern: str) -> Array:
    """Which cells match the pattern from end to end."""
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), bool)


def proves_decimal(texts: Texts, mark: str) -> Array:
    """Which cells are numbers only if ``mark`` is the decimal mark, as 2,5 and 1.200.000 are for the comma."""
    decimal, other = _MARKS[mark], _MARKS[_OTHER[mark]]
    space, apostrophe = _MARKS[" "], _MARKS["'"]
    whole = rf"\d*|{_LEAD}(({other}|{space}|{apostrophe})\d\d\d)+"
    proof = rf"[-+−]?(({whole}){decimal}\d+([eE][-+]?\d+)?|{_LEAD}({other}\d\d\d){{2,}})"
    return matches(texts, proof) & ~matches(texts, _doubtful(mark))


def _doubtful(mark: str) -> str:
    """The pattern of 1.200 or 1,200, whose mark may be a decimal one or group the thousands."""
    return rf"[-+−]?{_LEAD}{_MARKS[mark]}\d\d\d"


@dataclass(frozen=True)
class NumberStyle:
    """How numbers are written. A mark that is None is found from each column's own cells.

    Attributes:
        usual: gives the decimal mark of a column whose cells do not show theirs, or None if that is in doubt.
    """

    decimal: str | None = None
    thousands: str | None = None
    usual: Callable[[], str | None] | None = None

    def read(self, texts: Texts) -> Array:
        """The number in each cell, and NaN where there is none or it has two readings."""
        decimal = self.decimal or _OTHER.get(self.thousands or "")
        if decimal is None and proves_decimal(texts[:FIRST_CELLS], ".").any():
            decimal = "."
        if self.thousands != "." and (decimal == "." or not _has(texts, ".")):
            try:  # Most columns are written as Arrow reads them, which is much the fastest way.
                return np.asarray(pc.cast(texts, pa.float64()))
            except pa.ArrowInvalid:
                pass
        texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
        is_wide = matches(texts, _FULL_WIDTH)
        if is_wide.any():
            texts = pc.if_else(is_wide, pc.utf8_normalize(texts, "NFKC"), texts)
        return self._read_with(texts, decimal or self._decimal(texts))

    def _decimal(self, texts: Texts) -> str | None:
        """The decimal mark that most cells prove, or else the usual one."""
        if not _has(texts, ".") and not _has(texts, ","):
            return "."
        proofs = {mark: proves_decimal(texts, mark).sum() for mark in ".,"}
        if any(proofs.values()):
            return max(proofs, key=proofs.__getitem__)
        return self.usual() if self.usual else "."

    def _read_with(self, texts: Texts, decimal: str | None) -> Array:
        groups = [self.thousands] if self.thousands else [" ", "'"]
        if decimal and not self.thousands and _has(texts, other := _OTHER[decimal]):
            # A point or a comma groups the thousands only if some cell cannot be read otherwise.
            grouped = np.asarray(pc.match_substring(texts, other), bool)
            groups += [other] if (grouped & proves_decimal(texts, decimal)).any() else []
        group = "|".join(_MARKS[mark] for mark in groups)
        whole = rf"(\d+|{_LEAD}(({group})\d\d\d)+)"
        digits = rf"{whole}({_MARKS[decimal]}\d*)?|{_MARKS[decimal]}\d+" if decimal else whole
        valid = matches(texts, rf"[-+]?(({digits})([eE][-+]?\d+)?|(?i:inf|infinity))")
        plain = pc.replace_substring_regex(pc.if_else(valid, texts, "nan"), group, "")
        return np.asarray(pc.cast(pc.replace_substring(plain, ",", "."), pa.float64()))


def _has(texts: Texts, mark: str) -> bool:
    """Whether any cell has the mark. The first cells usually settle it."""
    return any(pc.any(pc.match_substring(part, mark)).as_py() for part in (texts[:FIRST_CELLS], texts))


def date_readings(texts: pd.Series, form: str | None = None) -> dict[str, pd.Series]:
    """The times that the texts stand for, under each format that fits them all. Clock times stay local."""
    if form:
        times = pd.to_datetime(texts, format=form, errors="coerce")
        return {} if times.hasnans else {form: times.dt.tz_localize(None)}
    for pattern, forms in _DATES.items():
        if re.fullmatch(pattern + _TIME, texts.iloc[0]):
            parts = texts.str.extract(f"^({pattern}){_TIME}$")
            clock = parts[1].fillna("0:00").str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
            days = {each: pd.to_datetime(parts[0], format=each, errors="coerce") for each in forms}
            return {each: day + pd.to_timedelta(clock) for each, day in days.items() if not day.hasnans}
    return {}
