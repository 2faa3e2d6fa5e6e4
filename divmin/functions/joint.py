"""The epigraph of a divergence between two unknowns. It is a cone, whose polar is one of the same kind."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cvxpy as cp
import numpy as np

from divmin.expressions import ZERO, Array, Formula, RowSums, compared, over
from divmin.functions.base import Conic, Statement
from divmin.functions.cones import ROUNDING, Cone
from divmin.functions.epigraphs import JointPerspective, perspective_values
from divmin.functions.separable import Separable

MOST_SHRINKS = 40  # Each divides a radius by 3, so that the last is below rounding.


@dataclass(frozen=True, eq=False)
class JointEpigraph(Cone):
    """Σ rᵢ hᵢ(xᵢ/rᵢ) + v ≤ 0, in (x, r, v). The ``polar`` is λ hᵢ(sᵢ/λ) + uᵢ ≤ 0 for each i, in (s, u, λ)."""

    h: Separable
    length: int
    polar: bool = False

    @cached_property
    def conjugate(self) -> JointEpigraph:
        return JointEpigraph(self.h.conjugate, self.length, not self.polar)

    def to_feasible(self, x: Array) -> Array:
        """Move into the domain of the perspective, and then lower the levels."""
        z, scale, level = self._parted(x)
        z, scale = np.split(self._perspective.domain.to_feasible(np.r_[z, scale]), [self.length])
        return self._joined(z, scale, np.minimum(level, -self._heights(z, scale)))

    def centre(self, unit: Array) -> Array:
        z, scale, level = self._parted(unit)
        z, scale = np.split(self._perspective.domain.centre(np.r_[z, scale]), [self.length])
        return self._joined(z, scale, -self._heights(z, scale) - level)

    def interior_radius(self, x: Array) -> Array:
        """Half the slack goes to the level. A convex function is greatest at a corner of the rest's box."""
        z, scale, level = self._parted(x)
        with np.errstate(all="ignore"):
            sizes = abs(level) + self._totals(abs(self._entries(z, scale)))
            slack = np.nan_to_num(-level - self._heights(z, scale) - ROUNDING * sizes, nan=-1, neginf=-1) / 2
            dz, dscale = np.split(self._perspective.domain.interior_radius(np.r_[z, scale]) / 2, [self.length])
            dz = np.minimum(dz, abs(z) + scale)
            for _ in range(MOST_SHRINKS if np.all(slack > 0) else 0):
                corners = [self._entries(z + a * dz, scale + b * dscale) for a, b in product((1, -1), repeat=2)]
                if np.all(self._totals(np.max(corners, axis=0)) + level <= -slack):
                    return self._joined(dz, dscale, slack)
                dz, dscale = dz / 3, dscale / 3
        return self._joined(0 * z, 0 * scale, slack)

    def conic(self, *x: cp.Expression) -> Conic:
        z, scale, level = (x[0], x[2], x[1]) if self.polar else x
        heights, constraints, choices = self._perspective.conic_entries(z, scale)
        bound = (heights if self.polar else cp.sum(heights)) + level <= 0
        return Conic(cp.Constant(0), (bound, *constraints), choices)

    def notation(self, *x: Formula) -> Statement:
        at = x[0].indices()
        z, second, number = x[0].entry(at), x[1].entry(at), x[2].entry(())
        entry = self._perspective.entry(z, number if self.polar else second, at)
        height, level = (entry.value, second) if self.polar else (over(at, entry.value), number)
        return Statement(ZERO, (compared(height, "≤", -level), *entry.conditions), entry.variables)

    def orientation(self, position: int = 0) -> int:
        scale = 2 if self.polar else 1
        if position == scale:
            return 1
        return 0 if position else self.h.orientation()

    @cached_property
    def _perspective(self) -> JointPerspective:
        return JointPerspective(self.h, RowSums(1 if self.polar else self.length, self.length))

    def _entries(self, z: Array, scale: Array) -> Array:
        return perspective_values(self.h, z, np.broadcast_to(scale, self.length))

    def _totals(self, entries: Array) -> Array:
        return entries if self.polar else entries.sum(keepdims=True)

    def _heights(self, z: Array, scale: Array) -> Array:
        return self._totals(self._entries(z, scale))

    def _parted(self, x: Array) -> tuple[Array, Array, Array]:
        """The numerators, the scales and the levels."""
        z, second, number = np.split(x, [self.length, 2 * self.length])
        return (z, number, second) if self.polar else (z, second, number)

    def _joined(self, z: Array, scale: Array, level: Array) -> Array:
        return np.r_[z, level, scale] if self.polar else np.r_[z, scale, level]
