"""The rows and bounds of a problem in words, with constants on the right and divisions written as such."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from divmin.proof.intervals import Array
from divmin.proof.statement import StatedProblem

# So many numbers of a list, and rows of a group, are written out.
MOST_NUMBERS, MOST_LINES = 8, 24


def number(x: float) -> str:
    return ("−" if x < 0 else "") + repr(abs(float(x))).removesuffix(".0")


def numbers(values: Array) -> str:
    if values.min() == values.max():
        return number(values.flat[0])
    if values.size <= MOST_NUMBERS:
        return f"({', '.join(map(number, values.flat))})"
    return f"{values.size:,} numbers from {number(values.min())} to {number(values.max())}"


def entries_named(statement: StatedProblem, entries: Array) -> str:
    first, last = (statement.name(int(entries[k])) for k in (0, -1))
    if entries.size <= 2:
        return first if entries.size == 1 else f"{first}, {last}"
    return f"{first}, …, {last} ({entries.size:,} entries)"


class RowText(NamedTuple):
    """The summands of a row that have unknowns, its constants, and what its letters stand for."""

    summands: list[str]
    constants: list[float]
    notes: list[str]


class RowWriter:
    """An unknown w that only stands for a quotient, by a row N − dw = 0, is written as N/d.

    Names suggest which unknowns those are, but the arrays decide, since a name may be forged.
    """

    def __init__(self, statement: StatedProblem) -> None:
        self._statement, self._width = statement, statement.A.width
        sizes = [group.size for group in statement.groups]
        self._starts = np.cumsum([0, *sizes])
        self._quotients: dict[int, RowText] = {}
        self._hidden: set[int] = set()
        places = {group.name: k for k, group in enumerate(statement.groups)}
        for name, k in places.items():
            if (j := places.get(f"definition of {name}")) is not None and sizes[j] == sizes[k] <= MOST_LINES:
                self._hide(k, j)

    def lines(self, k: int) -> Iterator[str]:
        """Those of the k-th group: the bounds of unknowns, or the definitions and bounds of rows."""
        if k in self._hidden:
            return
        statement, entries = self._statement, self._entries(k)
        unknowns, rows = entries[entries < self._width - 1], entries[entries >= self._width]
        if unknowns.size:
            subject = entries_named(statement, unknowns)
            bounds = statement.lower[unknowns], statement.upper[unknowns]
            lower, upper = (numbers(end) if np.isfinite(end).any() else "" for end in bounds)
            yield _between(subject, lower, upper, np.array_equal(*bounds)) or f"{subject} free"
        yield from (self._line(int(row)) for row in rows[:MOST_LINES])
        if rows.size > MOST_LINES:
            yield f"and {rows.size - MOST_LINES:,} more rows, up to {statement.name(int(rows[-1]))}"

    def _line(self, row: int) -> str:
        statement, text = self._statement, self._text(*self._coefficients(row))
        bounds = statement.lower[row], statement.upper[row]
        moved = [-c for c in text.constants]
        lower, upper = (_sum([end, *moved]) if np.isfinite(end) else "" for end in bounds)
        bounded = _between(_joined(text.summands), lower, upper, bounds[0] == bounds[1])
        line = f": {bounded}" if bounded else f" = {_whole(text)}"
        return statement.name(row) + line + "".join(f", {note}" for note in text.notes)

    def _entries(self, k: int) -> Array:
        return np.arange(self._starts[k], self._starts[k + 1])

    def _coefficients(self, row: int) -> tuple[Array, Array]:
        return self._statement.A.take_rows(np.array([row - self._width])).triplets()[1:]

    def _hide(self, k: int, j: int) -> None:
        """Group k of unknowns, if the rows of group j define them and nothing else singles them out."""
        statement, unknowns, rows = self._statement, self._entries(k), self._entries(j)
        own = np.concatenate([unknowns, rows])
        if (
            not unknowns[-1] < self._width - 1 < rows[0]
            or np.isfinite([statement.lower[unknowns], statement.upper[unknowns]]).any()
            or np.any([statement.lower[rows], statement.upper[rows]])
            or any(np.isin(own, at).any() for term in statement.terms for at in (term.entries, term.levels))
        ):
            return
        found = {}
        for w, row in zip(unknowns.tolist(), rows.tolist(), strict=True):
            columns, values = self._coefficients(row)
            divisor, is_rest = -values[columns == w], columns != w
            others = columns[is_rest]
            # Any unknown that is yet to be hidden would be left in view, without its definition.
            is_plain = np.all((others < unknowns[0]) | (others == self._width - 1))
            if divisor.size != 1 or not divisor[0] or not is_plain or any(w < each for each in self._quotients):
                return
            text = self._text(others, values[is_rest])
            found[w] = RowText([f"({_whole(text)})/{number(divisor[0])}"], [], text.notes)
        self._quotients |= found
        self._hidden |= {k, j}

    def _text(self, columns: Array, values: Array) -> RowText:
        is_constant = columns == self._width - 1
        text = RowText([], values[is_constant].tolist(), [])
        groups = np.where(is_constant, -1, np.searchsorted(self._starts, columns, side="right") - 1)
        present = np.unique(groups[~is_constant])
        for k in present[:MOST_LINES]:
            at, a = columns[groups == k], values[groups == k]
            if at.size > MOST_NUMBERS and k not in self._hidden:
                self._add_sum(text, int(k), at, a)
                continue
            for j, factor in sorted(zip(at.tolist(), a.tolist(), strict=True)):
                unknown = self._quotients.get(j) or RowText([self._statement.name(j)], [], [])
                text.summands.append(_times(factor, unknown.summands[0]))
                text.notes.extend(unknown.notes)
        text.summands.extend([f"{present.size - MOST_LINES:,} more terms"] * (present.size > MOST_LINES))
        return text

    def _add_sum(self, text: RowText, k: int, columns: Array, values: Array) -> None:
        size, x = self._statement.groups[k].size, self._statement.group_name(k)
        a = np.bincount(columns - self._starts[k], values, size)
        used = a[a != 0]
        if a.min() == a.max():
            text.summands.append(_times(a[0], f"Σ {x}ᵢ"))
            return
        text.summands.append(f"Σ aᵢ{x}ᵢ" if len(x) == 1 else f"Σ aᵢ·({x})ᵢ")
        if used.min() == used.max():
            text.notes.append(f"where a is {number(used[0])} at {used.size:,} of {size:,} places, and else 0")
        else:
            text.notes.append(f"where a is {numbers(a)}")


def _times(factor: float, unknown: str) -> str:
    return number(factor).removesuffix("1") + unknown if abs(factor) == 1 else f"{number(factor)}·{unknown}"


def _joined(summands: list[str]) -> str:
    first, *rest = summands or ["0"]
    return first + "".join(f" − {each[1:]}" if each.startswith("−") else f" + {each}" for each in rest)


def _whole(text: RowText) -> str:
    return _joined([*text.summands, *map(number, text.constants)])


def _sum(values: list[float]) -> str:
    """One number if the sum is a float, and else the terms, so that nothing printed is rounded."""
    total = sum(values)
    if np.isfinite(total) and total == sum(map(Fraction, values)):
        return number(total)
    return _joined([number(each) for each in sorted(values, key=abs, reverse=True) if each])


def _between(subject: str, lower: str, upper: str, is_fixed: bool) -> str:
    """Nothing if there is no bound."""
    if is_fixed:
        return f"{subject} = {lower}"
    if not upper:
        return lower and f"{subject} ≥ {lower}"
    return f"{lower} ≤ {subject} ≤ {upper}" if lower else f"{subject} ≤ {upper}"
