"""The sum of a statement about one entry, where groups of entries may have different formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from divmin.expressions import (
    Formula,
    Indices,
    Relation,
    over,
)
from divmin.functions.base import Statement

Case = TypeVar("Case")


def summed_over(at: Indices, entry: Statement, where: Formula | None = None) -> Statement:
    """The sum of a statement about one entry."""
    return entry._replace(value=over(at, entry.value, where))


def summed_by_cases(
    cases: Iterable[tuple[Case, Relation | None]], within: Indices, entry: Callable[[Case], Statement]
) -> Statement:
    """The sum along some of the indices of a statement about one entry, made for each of the cases."""
    parts = [(summed_over(within, entry(f), place), place) for f, place in cases]
    if len(parts) == 1:
        return parts[0][0]
    common = [each for each in parts[0][0].conditions if all(each in part.conditions for part, _ in parts)]
    whole = Statement(conditions=tuple(common))
    for part, place in parts:
        own = (each if place is None else each.where(place) for each in part.conditions if each not in common)
        whole = whole.plus(part._replace(conditions=tuple(own)))
    return whole
