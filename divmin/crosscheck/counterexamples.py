"""The simplest point that shows a candidate up."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck.comparison import Comparison
from divmin.crosscheck.programs import Program
from divmin.expressions import Array


class Witness(NamedTuple):
    """The candidate's variables by name, and the values of their dual function and ours."""

    point: dict[str, Array]
    theirs: float
    ours: float = np.nan


def above(comparison: Comparison, best: Array | None, bound: float) -> Witness | None:
    """A point at which the candidate exceeds the bound, or failing that the derived dual."""
    higher = [u for u in _points(comparison, best) if _lead(comparison, u) > 0]
    beyond = (u for u in higher if comparison.theirs(u, comparison.unit) > bound)
    u = next(beyond, higher[0] if higher else None)
    if u is None:
        return None
    least = bound if comparison.theirs(u, comparison.unit) > bound else -np.inf
    shows = (
        v for v in _roundings(u) if _lead(comparison, v) > 0 and comparison.theirs(v, comparison.unit) > least
    )
    return _witness(comparison, next(shows))


def below(comparison: Comparison) -> Witness | None:
    """A point at which the candidate falls short of the derived dual."""
    u = next((u for u in _points(comparison, None) if _lead(comparison, u) < 0), None)
    return (
        None if u is None else _witness(comparison, next(v for v in _roundings(u) if _lead(comparison, v) < 0))
    )


def is_gauge(comparison: Comparison, slack: float) -> bool:
    """Whether the candidate only chooses among multipliers that are not unique.

    Where it falls short, a target is moved to make that point optimal. It must still reach the optimum.
    """
    survey, theirs, convention = comparison.survey, comparison.theirs, comparison.convention
    short = [phi for phi in survey.inside if _lead(comparison, convention.theirs(phi)) < 0]
    short = short or comparison.excluded
    matched = False
    for phi, reach in product(short[:: max(len(short) // 6, 1)], (1, 30)):
        aim = survey.centre + reach * (phi - survey.centre)
        weights = 30 * (survey.scale + abs(comparison.our_value(phi))) / (survey.unit + abs(phi).max()) ** 2
        peak = survey.program.optimum(-weights @ cp.square(survey.program.stacked - aim) / 2)
        if peak.values is None:
            continue
        point = survey.program.vector(peak.values)
        slope = weights * (point - aim)
        ours = peak.value + slope @ (point - aim) / 2 - slope @ point
        tilt = (slope * convention.scale) @ theirs.stacked + np.sum(slope * convention.shift)
        shortfall = ours - theirs.optimum(-tilt).value
        if shortfall > slack + 1e-6 * (abs(slope) @ abs(point) + abs(peak.value)):
            return False
        matched |= (
            np.isfinite(shortfall) and not comparison.their_value(point) >= comparison.our_value(point) - slack
        )
    return bool(matched)


def named(program: Program, values: dict[int, Array]) -> dict[str, Array]:
    point: dict[str, Array] = {}
    for x in {x.id: x for x in (*program.shown, *program.variables)}.values():
        name = x.name()
        while name in point:
            name += "′"
        point |= {name: values[x.id]} if x.id in values else {}
    return point


def _lead(comparison: Comparison, u: Array) -> int:
    """1 where their function is clearly above ours, −1 where it is clearly below, and else 0."""
    phi = comparison.convention.ours(u)
    theirs, ours = comparison.theirs(u, comparison.unit), comparison.our_value(phi)
    error = comparison.difference(phi)[1] if np.isfinite(ours) else 0
    return int(theirs > ours + error) - int(theirs < ours - error)


def _points(comparison: Comparison, best: Array | None) -> Iterator[Array]:
    """0, a few points on the axes, their optimum, and then the points at which the two were compared."""
    size = comparison.unit.size
    yield np.zeros(size)
    for j in range(min(size, 2)):
        length = 10 ** np.round(np.log10(comparison.unit[j]))
        yield from (sign * length * (np.arange(size) == j) + 0.0 for sign in (1, -1))
    yield from () if best is None else (best,)
    points = (*comparison.survey.inside, *comparison.trespassing, *comparison.excluded)
    yield from map(comparison.convention.theirs, points)


def _roundings(u: Array) -> Iterator[Array]:
    top = int(np.floor(np.log10(abs(u).max()))) if u.any() else 0
    yield from (np.round(u, digits - top) + 0.0 for digits in range(4))
    yield u


def _witness(comparison: Comparison, u: Array) -> Witness:
    theirs = comparison.theirs
    values = dict(theirs.completion(u).values or {}) | theirs.values(u)
    ours = comparison.our_value(comparison.convention.ours(u))
    return Witness(named(theirs, values), theirs(u, comparison.unit), ours)
