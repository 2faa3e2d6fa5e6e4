"""Which summands of a candidate are at fault, read from a table of their values at many points."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.compare import FEWEST_POINTS, Comparison
from divmin.crosscheck.program import DualPart
from divmin.crosscheck.repairs import simplified
from divmin.crosscheck.trees import Array

# Groups are formed among this many summands only, since their number grows as a power.
MOST_TERMS = 10


def fitted_factors(comparison: Comparison) -> Iterator[dict[DualPart | None, float]]:
    """Factors on one or two summands, or on all (None), that leave a constant difference: by least squares."""
    ours, theirs, errors = _tables(comparison)
    usable = np.isfinite(theirs).all(axis=1)
    gap, theirs, errors = (ours.sum(axis=1) - theirs.sum(axis=1))[usable], theirs[usable], errors[usable]
    columns: dict[DualPart | None, Array] = {
        part: theirs[:, k] for k, part in enumerate(comparison.theirs.terms) if part.variables
    }
    groups = [*combinations(columns, 1), (None,), *combinations(list(columns)[:MOST_TERMS], 2)]
    columns[None] = theirs.sum(axis=1)
    options = sorted(((g, c) for g in groups for c in (0, 1)), key=lambda each: len(each[0]) + each[1])
    for group, constants in options:
        if len(gap) < FEWEST_POINTS + len(group):
            continue
        design = np.column_stack([*(columns[part] for part in group), *[np.ones_like(gap)] * constants])
        weights = np.linalg.lstsq(design / errors[:, None], gap / errors)[0]
        factors = 1 + weights[: len(group)]
        is_all_dropped = group == (None,) and abs(factors[0]) <= accuracy.VALUE
        if np.all(abs(design @ weights - gap) <= errors) and not is_all_dropped:
            yield {
                p: simplified(f) if abs(f) > accuracy.VALUE else 0.0
                for p, f in zip(group, factors, strict=True)
            }


def odd_summands(comparison: Comparison) -> Iterator[tuple[list[DualPart], list[DualPart]]]:
    """Summands of ours and of theirs without which the rest differ by a constant, the fewest first."""
    ours, theirs, errors = _tables(comparison)
    sides = []
    for marginal, table in (comparison.ours, ours), (comparison.theirs, theirs):
        members = [[term] if term.variables else [] for term in marginal.terms]
        members.append([part for part in marginal.inner if not part.is_constraint])
        varying = [k for k, parts in enumerate(members) if parts][:MOST_TERMS]
        groups = [list(group) for count in range(4) for group in combinations(varying, count)]
        sides.append(
            [([p for k in g for p in members[k]], np.delete(table, g, axis=1).sum(axis=1)) for g in groups]
        )
    pairs = [(a, b) for a in sides[0] for b in sides[1] if a[0] or b[0]]
    for (mine, rest), (yours, other) in sorted(pairs, key=lambda pair: (len(pair[1][0]), len(pair[0][0]))):
        gap, usable = rest - other, np.isfinite(other)
        if usable.sum() >= FEWEST_POINTS and (gap - errors)[usable].max() <= (gap + errors)[usable].min():
            yield mine, yours


def _tables(comparison: Comparison) -> tuple[Array, Array, Array]:
    """Our summands and theirs, with a row for each point, and the error allowed in each row."""
    points = [v for v in comparison.points() if np.isfinite(comparison.map.theirs(v)).all()]
    widths = len(comparison.ours.terms) + 1, len(comparison.theirs.terms) + 1
    ours = np.reshape([comparison.ours.heights(v) for v in points], (-1, widths[0]))
    theirs = np.reshape([comparison.theirs.heights(comparison.map.theirs(v)) for v in points], (-1, widths[1]))
    return ours, theirs, np.array([comparison.difference(v)[1] for v in points])
