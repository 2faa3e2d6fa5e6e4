"""A convex function of one number, known through its jets: its domain, and its Legendre transform in NumPy."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from divmin.cvxpy_import.chain_rule import Curve, Jet
from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.functions import Box, Edge
from divmin.functions.cones import ROUNDING

# Where h′(t) misses s by more than this share, which is far above the root's error, t is at a kink or an end.
ON_SLOPE = 1e-6
# Stands for 1/h″ where h is straight, so that Newton's matrix stays finite.
MOST_CURVATURE = 1e12
# A bracket around 0 has no relative width. It is closed at this one, just above underflow.
NARROWEST = 1e-300

_SIZES = 10.0 ** np.r_[np.arange(-300, -4, 0.25), np.arange(-800, 800) / 200, np.arange(4, 150, 0.25)]
_GRID = np.r_[-_SIZES[::-1], 0, _SIZES]


@dataclass(frozen=True, eq=False)
class Legendre:
    """h*(s) = st − h(t), at the t where h′(t) reaches s. If ``nonnegative``, h is +∞ for t < 0."""

    curve: Curve
    nonnegative: bool
    _last: list[tuple[Array, Array]] = field(default_factory=list)

    def jet(self, t: Array | float) -> Jet:
        t = np.asarray(t, float)
        z = np.maximum(t, 0) if self.nonnegative else t
        with np.errstate(all="ignore"):
            return Jet(*np.broadcast_arrays(*self.curve.jet(Jet(z, np.ones_like(z), 0.0, z != t)), t)[:4])

    @cached_property
    def interval(self) -> Box:
        """dom h."""
        found = self.jet(_GRID)
        inside = np.flatnonzero(~found.outside)
        if np.isfinite(found.value[inside]).sum() < 2:
            raise ModelError("The generator h is finite on no interval. Check the domains of its atoms.")
        (lower, below), (upper, above) = self._end(inside[0], -1), self._end(inside[-1], 1)
        return Box.between(lower, upper, below, above)

    @cached_property
    def derivative(self) -> Box:
        """The closure of dom h*, which runs from −h∞(−1) to h∞(1)."""
        with np.errstate(all="ignore"):
            lower = -np.inf if self.interval.has_lower else -self.curve.recession(-1)
            upper = np.inf if self.interval.has_upper else self.curve.recession(1)
        edge = Edge.STEEP if self.is_strictly_convex else Edge.SOFT
        return Box.between(lower, upper, edge, edge)

    @cached_property
    def is_strictly_convex(self) -> bool:
        """As far as moderate arguments show."""
        t = _GRID[(abs(_GRID) >= 1e-2) & (abs(_GRID) <= 20)]
        return bool(np.all(np.diff(self.jet(t[self.interval.interior_radius(t) > 0]).slope) > 0))

    def value(self, s: Array) -> Array:
        """Its rounding is added, so that a dual value stays a lower bound."""
        t = self.point(s)
        with np.errstate(all="ignore"):
            h = self.jet(t).value
            value = s * t - h + ROUNDING / 4 * (abs(s * t) + abs(h))
        return np.where(np.isnan(value), np.inf, value)

    def curvature(self, s: Array) -> Array:
        """1/h″(t), and 0 where t rests at a kink or at an end."""
        at = self.jet(self.point(s))
        with np.errstate(all="ignore"):
            is_on_slope = abs(at.slope - s) <= ON_SLOPE * (1 + abs(s))
            return np.nan_to_num(np.where(is_on_slope, 1 / at.curvature, 0), posinf=MOST_CURVATURE)

    def point(self, s: Array) -> Array:
        """(h*)′(s). A Newton step asks for the same s three times, so the last answer is kept."""
        for known, answer in self._last[:]:
            if np.array_equal(known, s):
                return answer.copy()
        answer = self._root(np.ravel(s)).reshape(np.shape(s))
        self._last[:] = [(np.array(s), answer.copy())]
        return answer

    def _root(self, s: Array) -> Array:
        """Newton's method on h′(t) = s, within a bracket from the table, which is halved if that is slow."""
        grid, slopes = self._table
        k = np.searchsorted(slopes, s)
        low, high = grid[np.maximum(k - 1, 0)], grid[np.minimum(k, grid.size - 1)]
        t, active = high.copy(), np.flatnonzero(low < high)
        for count in range(120):
            if not active.size:
                break
            z, at = t[active], self.jet(t[active])
            excess = at.slope - s[active]
            a, b = np.where(excess < 0, z, low[active]), np.where(excess < 0, high[active], z)
            with np.errstate(all="ignore"):
                guess = z - excess / at.curvature
            is_near = (abs(guess - z) <= ROUNDING * abs(z)) & np.isfinite(at.curvature)
            done = (excess == 0) | is_near | (b - a <= ROUNDING / 8 * abs(z) + NARROWEST)
            trusted = (a < guess) & (guess < b) & (count < 8 or count % 2 == 0)
            low[active], high[active] = a, b
            t[active] = np.where(done, z, np.where(trusted, guess, a + (b - a) / 2))
            active = active[~done]
        lower, upper = self.interval.ends
        return np.where(s > slopes[-1], upper, np.where(s < slopes[0], lower, t))

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """h′ on a grid that is fine near 0 and near each end."""
        lower, upper = self.interval.ends
        grid = np.unique(np.r_[_GRID, lower, lower + _SIZES, upper - _SIZES, upper])
        grid = grid[np.isfinite(grid) & (self.interval.interior_radius(np.nan_to_num(grid)) >= 0)]
        slopes = self.jet(grid).slope
        return grid[~np.isnan(slopes)], np.maximum.accumulate(slopes[~np.isnan(slopes)])

    def _end(self, k: int, step: int) -> tuple[float, Edge]:
        """The end of the domain next to a point of the grid. Just beyond it, the jet shows the kind of edge."""
        if not 0 <= k + step < _GRID.size:
            return step * np.inf, Edge.SOFT
        inner, outer = _GRID[k], _GRID[k + step]
        for _ in range(9):
            points = np.linspace(inner, outer, 129)
            first = np.argmax(self.jet(points).outside)
            inner, outer = points[first - 1], points[first]
        beyond = self.jet(outer)
        edge = Edge.SOFT if np.isfinite(beyond.slope) else Edge.STEEP
        edge = edge if np.isfinite(beyond.value) else Edge.OPEN
        neat = round(float(inner), 13) + 0.0
        is_neat = abs(neat - inner) <= ROUNDING * max(abs(inner), 1) and not self.jet(neat).outside
        return neat if is_neat else float(inner), edge
