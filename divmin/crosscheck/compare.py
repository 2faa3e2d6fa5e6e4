"""Step 2, compare: two dual functions side by side under one change of variables, in value and in domain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.conic import Solution
from divmin.crosscheck.links import Substitution
from divmin.crosscheck.marginal import HalfSpace, MarginalDual, error_of
from divmin.crosscheck.match import Map, Matching
from divmin.crosscheck.program import EVALUATION_WORK, DualPart
from divmin.crosscheck.reference import Reference, SampledDual
from divmin.crosscheck.side import MARGIN, NEGLIGIBLE, DualSide
from divmin.crosscheck.trees import Array

# Agreement at fewer points than this shows nothing.
FEWEST_POINTS = 6
# Two objectives have parted where they differ by this many times their error.
PARTED = 1e3
# Beyond this, or below its inverse, a substitution such as u = exp(v) has lost its digits.
HUGE = 1e12
# The most facets behind which a solver seeks a point.
MOST_FACETS, MOST_FACETS_IF_LARGE = 100, 8
# A map whose numbers were read from two solvers' answers is allowed this many times the usual error.
ESTIMATED_ERROR = 100
# The radius of a neighbourhood of the optimum, in units.
NEARBY = 0.03
# Entries of u = exp(v) that lie further apart than this, in v, are beyond a solver.
WIDEST_LOG_RANGE = 7


class Orbit(NamedTuple):
    """A way to move the shared features: by a positive factor, or by one number on each of ``spans``."""

    is_scaling: bool
    spans: tuple[slice, ...] = ()


@dataclass(frozen=True, eq=False)
class Comparison:
    """Points v are given in the features of the derived dual."""

    sample: SampledDual
    theirs: MarginalDual
    matching: Matching
    map: Map

    @property
    def ours(self) -> MarginalDual:
        return self.sample.marginal

    @property
    def is_whole(self) -> bool:
        """Whether this compares the whole dual function, and not one with some multipliers maximised out."""
        return self.matching.is_given or self.sample.is_whole

    def edited(self, old: Sequence[DualPart], new: Sequence[DualPart]) -> Comparison:
        return replace(self, theirs=self.theirs.of(self.theirs.program.edited(old, new)))

    def points(self) -> Iterator[Array]:
        points = self.sample.inside(only_moderate=self.theirs.is_fragile or self.map.affine is None)
        if not self.theirs.is_lower_bound:
            return points
        # A local search loses its way far out, and is slow in several variables.
        near = (v for v in points if self.sample.is_near(v))
        return islice(near, 0, None, 2 if self.theirs.fibre.N.shape[1] > 1 else 1)

    def their_value(self, v: Array) -> float:
        return self.theirs(self.map.theirs(v))

    def admitted(self, v: Array) -> bool | None:
        u = self.map.theirs(v)
        is_lost = self.map.affine is None and not np.all(np.isfinite(u) & (abs(u) > 1 / HUGE) & (abs(u) < HUGE))
        return None if is_lost else self.theirs.admits(u)

    def difference(self, v: Array) -> tuple[float, float]:
        """Their objective less ours, whatever their explicit constraints say, and its possible error."""
        u = self.map.theirs(v)
        if not np.isfinite(u).all():
            return np.nan, np.inf
        self.theirs.program.space.work += 2 * EVALUATION_WORK
        error = self.ours.error(v) + self.theirs.error(u) + accuracy.VALUE * self.sample.scale
        gap = float(self.theirs.heights(u).sum()) - self.sample.value(v)
        return gap, error * (ESTIMATED_ERROR if self.map.is_estimated else 1)

    @cached_property
    def constant(self) -> float | None:
        """c, if their objective is ours plus c wherever both are finite. It is exactly 0 if they agree."""
        return _common_value(map(self.difference, self.points()))

    @cached_property
    def only_in_reference(self) -> list[Array]:
        """Points of the derived domain that the candidate's lacks."""
        return list(islice(self._only_in_reference(), 24))

    @cached_property
    def only_in_candidate(self) -> list[Array]:
        """Points of the candidate's domain that the derived one lacks."""
        return list(islice(self._only_in_candidate(), 24))

    @cached_property
    def has_same_domain(self) -> bool:
        # The points that need no projection come first.
        if any(map(self._is_only_ours, self.points())) or any(map(self._is_only_theirs, self.sample.outside)):
            return False
        if next(chain(self._only_in_reference(), self._only_in_candidate()), None) is not None:
            return False
        verdicts = [bool(self.admitted(v)) for v in self.points()]
        return sum(verdicts) >= max(FEWEST_POINTS, len(verdicts) / 2)

    @property
    def agrees_but_for_constant(self) -> bool:
        if any(map(self._is_only_ours, islice(self.points(), 1))):
            return False
        return self.constant is not None and self.has_same_domain

    def agrees_near_optimum(self) -> bool:
        """Whether the two are one function around the optimum. Then the map is the right one."""
        best, unit = self.sample.best, self.ours.unit

        def drawn_in(v: Array) -> Array:
            return best + NEARBY * (v - best) / max(1, abs((v - best) / unit).max())

        near = [v for v in map(drawn_in, islice(self.points(), 16)) if np.isfinite(self.sample.value(v))]
        if not near or self.admitted(near[0]) is False or _common_value(map(self.difference, near)) != 0:
            return False
        if any(self.admitted(v) is False for v in near):
            return False
        middle = np.mean(near, axis=0)
        theirs = self._projected((drawn_in(v), None) for v in self.sample.scattered[:12])
        return not any(self._is_only_theirs(v + 0.1 * (middle - v)) for v in theirs)

    def parts_abruptly(self) -> bool:
        """Whether the objectives part at a kink. Two smooth functions that only touch at the optimum do not."""
        best = self.sample.best

        def excess(v: Array, share: float) -> float:
            gap, error = self.difference(best + share * (v - best))
            return abs(gap) / error

        for v in islice((v for v in self.points() if excess(v, 1) > PARTED), 3):
            share = next((2.0**-k for k in range(1, 40) if not excess(v, 2.0**-k) > PARTED), 0.0)
            # A power as high as the sixth would still show here.
            if not excess(v, share / 2) < 0.1:
                return False
        return any(excess(v, 1) > PARTED for v in self.points())

    def orbits(self) -> Iterator[Orbit]:
        """The moves along which a variable could have been maximised out."""
        if self.sample.dimension < 2:
            return  # Nothing would be left to compare.
        spans = [span for span in self.map.spans if span.stop - span.start > 1]
        is_log = all(link.substitution is Substitution.LOG for link in self.map.links)
        if self.map.affine is not None and not self.map.affine[1].any():
            yield Orbit(True)
        if self.map.affine is not None or is_log and len(self.map.spans) == 1:
            yield from (Orbit(False, (span,)) for span in spans)
            yield from [Orbit(False, tuple(self.map.spans))] if len(self.map.spans) > 1 else []

    def constant_along(self, orbit: Orbit, their_points: Sequence[Array]) -> float | None:
        """c, if on every orbit their greatest value is ours plus c. The orbits go through both domains."""
        seen = []

        def difference(v: Array) -> tuple[float, float]:
            ours, theirs = self._best_on_orbit(v, orbit)
            if not self.sample.is_moderate(ours.value) and not self.sample.is_moderate(theirs.value):
                return np.nan, np.inf
            seen.append(ours.value)
            error = error_of(ours) + error_of(theirs) + accuracy.VALUE * self.sample.scale
            # An orbit that only one side meets counts as a disagreement.
            gap = np.inf if np.isinf(ours.value - theirs.value) else theirs.value - ours.value
            return gap, error * (ESTIMATED_ERROR if self.map.is_estimated else 10)

        theirs = (self.map.ours(self.theirs.image(x)) for x in their_points)
        points = chain(self.sample.inside(only_moderate=True), (v for v in theirs if np.isfinite(v).all()))
        # Far out, a point near the edge is so near it in direction that a solver loses its digits.
        near = (v for v in points if v.any() and self.sample.is_near(v))
        constant = _common_value(map(difference, islice(near, 36)))
        finite = [value for value in seen if np.isfinite(value)]
        return constant if finite and np.ptp(finite) > accuracy.CLEAR * self.sample.scale else None

    def _best_on_orbit(self, v: Array, orbit: Orbit) -> tuple[Solution, Solution]:
        """The greatest value on our side, and on theirs."""
        u, directions = self.map.theirs(v), np.zeros((v.size, len(orbit.spans)))
        is_in_range = self.map.affine is not None or np.ptp(np.log(u)) < WIDEST_LOG_RANGE
        if not (is_in_range and np.isfinite(u).all() and u.any()):
            return Solution(np.nan), Solution(np.nan)
        for k, span in enumerate(orbit.spans):
            directions[span, k] = 1
        ours = self.ours.best_on_ray(v) if orbit.is_scaling else self.ours.best_along(v, directions)
        if not self.theirs.program.is_dcp:
            # No solver can move along the orbit, so the candidate must be constant on it, or have an equation
            # that fixes the scale. A ray whose best point is 0 is left out: a quotient is undefined there.
            if orbit.is_scaling:
                if ours.x is not None and abs(self.ours.image(ours.x) / self.ours.unit).max() < NEGLIGIBLE:
                    return Solution(np.nan), Solution(np.nan)
                u = self.theirs.normalised(u)
            return ours, Solution(self.theirs(u), error=self.theirs.error(u) / 10)
        if orbit.is_scaling or self.map.affine is None:  # A shift of log u is a scaling of u.
            return ours, self.theirs.best_on_ray(u)
        return ours, self.theirs.best_along(u, directions / self.map.affine[0][:, None])

    def _only_in_reference(self) -> Iterator[Array]:
        """Among the usual points or, failing those, behind each of the candidate's facets."""
        sample = self.sample
        usual = filter(self._is_only_ours, self.points())
        if (first := next(usual, None)) is not None:
            yield from chain([first], usual)
            return
        halves = self._beyond(*self._facets[::-1])
        nearest = (self.ours.projected(sample.centre, half) for half in halves[: self._most_projected])
        behind = (v + MARGIN * (sample.centre - v) for v in nearest if v is not None)
        yield from filter(self._is_only_ours, chain(sample.near_edge, map(self._foot, halves), behind))

    def _only_in_candidate(self) -> Iterator[Array]:
        """Just outside the derived domain, on the edge of the candidate's, and behind each derived facet."""
        sample, halves = self.sample, self._beyond(*self._facets)
        if not halves and (self.ours.has_only_facets or not sample.outside) and self.map.affine is not None:
            return
        found = list(filter(self._is_only_theirs, chain(sample.outside, map(self._foot, halves))))
        yield from found
        if self.ours.program.space.is_large and (found or any(map(self._is_only_ours, self.points()))):
            return
        edge = list(self._projected((v, None) for v in sample.scattered))
        middle = np.mean(edge[:12], axis=0) if edge else sample.centre
        behind = self._projected((sample.centre, half) for half in halves[: self._most_projected])
        yield from filter(self._is_only_theirs, (v + MARGIN * (middle - v) for v in chain(edge, behind)))

    @property
    def _most_projected(self) -> int:
        return MOST_FACETS_IF_LARGE if self.ours.program.space.is_large else MOST_FACETS

    def _foot(self, half: HalfSpace) -> Array:
        """The point of the half-space that is nearest to the centre, whatever the other constraints say."""
        direction = half.normal * self.ours.unit**2
        return self.sample.centre + direction * (half.level - half.normal @ self.sample.centre) / (
            half.normal @ direction
        )

    def _is_only_theirs(self, v: Array) -> bool:
        if self.sample.value(v) != -np.inf or not self.admitted(v):
            return False
        return self.theirs.surely_admits(self.map.theirs(v)) and self._counts(self.their_value(v), self.ours)

    def _is_only_ours(self, v: Array) -> bool:
        if self.admitted(v) is not False:
            return False
        return self.ours.surely_admits(v) and self._counts(self.sample.value(v), self.theirs)

    def _counts(self, value: float, other: MarginalDual) -> bool:
        """Whether a finite value on one side is clear of the range in which the other's solver gives up."""
        return bool(np.isfinite(value)) and (self.sample.is_moderate(value) or not other.is_fragile)

    def _projected(self, tasks: Iterable[tuple[Array, HalfSpace | None]]) -> Iterator[Array]:
        for v, half in tasks:
            if half and self.map.affine:
                scale, shift = self.map.affine
                half = HalfSpace(half.normal * scale, float(half.level - half.normal @ shift))
            u = self.map.theirs(v)
            nearest = self.theirs.projected(u, half) if np.isfinite(u).all() else None
            if nearest is not None and np.isfinite(self.map.ours(nearest)).all():
                yield self.map.ours(nearest)

    @cached_property
    def _facets(self) -> tuple[Array, Array]:
        """Ours and theirs, as rows (n, d) with ‖n‖ = 1 and ⟨n, (v − centre)/unit⟩ ≤ d on the domain."""
        if self.map.affine is None:
            return self.ours.facets[:0], self.ours.facets[:0]
        scale, shift = self.map.affine
        normals = self.theirs.facets[:, :-1] / scale
        found = []
        for rows in self.ours.facets, np.column_stack([normals, self.theirs.facets[:, -1] + normals @ shift]):
            n, d = rows[:, :-1] * self.ours.unit, rows[:, -1] - rows[:, :-1] @ self.sample.centre
            rows = np.column_stack([n, d]) / np.linalg.norm(n, axis=1, keepdims=True)
            found.append(rows[np.isfinite(rows).all(axis=1) & (abs(rows[:, -1]) < 1 / accuracy.ALGEBRA)])
        return found[0], found[1]

    def _beyond(self, facets: Array, others: Array) -> list[HalfSpace]:
        """The half-space clearly behind each facet that the other side lacks. Random points miss small ones."""
        halves = []
        for facet in facets:
            if not np.all(abs(others - facet) <= accuracy.FITTED * (1 + abs(facet)), axis=1).any():
                normal, distance = facet[:-1] / self.ours.unit, facet[-1]
                depth = 5 * MARGIN * (abs(distance) + 0.2)
                halves.append(HalfSpace(normal, normal @ self.sample.centre + distance + depth))
        return halves


def comparisons(reference: Reference, candidate: DualSide, matching: Matching) -> list[Comparison]:
    """One for each map of the matching, the likeliest first."""
    sample = reference.sample(tuple(pair.ours for pair in matching.pairs))
    theirs = candidate.marginal(tuple(pair.theirs for pair in matching.pairs))
    return [Comparison(sample, theirs, matching, each) for each in matching.maps]


def _common_value(readings: Iterable[tuple[float, float]]) -> float | None:
    """The number within the error of every reading, which is 0 if it can be. NaN and −∞ are no readings."""
    low, high, seen = -np.inf, np.inf, []
    for k, (value, error) in enumerate(readings):
        if value > -np.inf:
            low, high = max(low, value - error), min(high, value + error)
            seen.append((error, value))
        if low > high or low == np.inf or k == 2 * FEWEST_POINTS and not seen:
            return None
    if len(seen) < FEWEST_POINTS:
        return None
    return 0.0 if low <= 0 <= high else min(seen)[1]
