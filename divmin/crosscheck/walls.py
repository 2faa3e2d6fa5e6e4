"""The half-spaces that bound a domain. Random points miss a small facet, so each one is tried in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from divmin.crosscheck.expressions import floats, kind, value
from divmin.crosscheck.programs import HalfSpace, Program
from divmin.expressions import Array

MOST_VARIABLES = 300
MOST_WALLS = 200
DEPTH = 5e-3


class Chart(NamedTuple):
    """Coordinates ξ = (φ − centre)/unit, in which lengths mean something."""

    centre: Array
    unit: Array


def walls(program: Program, own: Callable[[Array], Array], chart: Chart, points: Sequence[Array]) -> Array:
    """Rows (n, d) with ‖n‖ = 1, where ⟨n, ξ⟩ ≤ d on the domain. ``own`` maps φ to the program's variables.

    A curved constraint gives its tangents at the point where it is nearest to failing.
    """
    rows = [np.empty((0, chart.unit.size + 1))]
    for part in program.conditions if chart.unit.size <= MOST_VARIABLES else ():
        for side in _sides(part.tree):

            def at(phi: Array, side: cp.Expression = side) -> Array:
                return floats(value(side, program.values(own(phi)))).ravel()

            is_flat = side.is_affine()
            base = chart.centre if is_flat else max(points, key=lambda phi: np.nan_to_num(at(phi).max()))
            here, start = at(base), (base - chart.centre) / chart.unit
            step = 1.0 if is_flat else 1e-6 * (1 + abs(start).max())
            slopes = np.column_stack([(at(base + move) - here) / step for move in np.diag(step * chart.unit)])
            lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
            rows.append(np.column_stack([slopes, slopes @ start - here]) / lengths)
    found = np.vstack(rows)
    return found[np.isfinite(found).all(axis=1)]


def beyond(own: Array, others: Array, chart: Chart) -> Iterator[HalfSpace]:
    """The φ that lie clearly behind each wall, unless the other domain has that wall too."""
    for wall in own[:MOST_WALLS]:
        if not np.isclose(others, wall, rtol=1e-5, atol=1e-5).all(axis=1).any():
            normal, distance = wall[:-1] / chart.unit, wall[-1]
            yield HalfSpace(normal, normal @ chart.centre + distance + DEPTH * (abs(distance) + 0.2))


def _sides(constraint: cp.Constraint) -> list[cp.Expression]:
    """Expressions that the constraint holds below 0, with |x| ≤ c taken apart into x ≤ c and −x ≤ c."""
    if isinstance(constraint, Equality):
        return [constraint.expr, -constraint.expr]
    if not isinstance(constraint, Inequality):
        return []
    left, right = constraint.args
    if kind(left) == "abs" or kind(left) == "norm_inf" and left.size == right.size == 1:
        return [left.args[0] - right, -left.args[0] - right]
    return [constraint.expr]
