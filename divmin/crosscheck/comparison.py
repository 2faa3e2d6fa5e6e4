"""Two dual functions side by side, under one convention: their values, and their domains."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from divmin.crosscheck.conventions import Convention, nice
from divmin.crosscheck.programs import HalfSpace, Part, Program
from divmin.crosscheck.reference import MARGIN, Survey
from divmin.crosscheck.walls import beyond, walls
from divmin.expressions import Array

TOLERANCE = 1e-6
FEWEST_POINTS = 6


class Fit(NamedTuple):
    """Theirs less ``constant`` is ours, once these summands, or all (None), take these factors."""

    factors: dict[Part | None, float]
    constant: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Points are given in our multipliers."""

    survey: Survey
    theirs: Program
    convention: Convention

    def edited(self, old: Part | None, new: Part | None) -> Comparison:
        return replace(self, theirs=self.theirs.edited(old, new))

    def relaxed(self, constraints: Sequence[Part]) -> Comparison:
        """With these constraints of ours dropped."""
        program = self.survey.program
        for part in constraints:
            program = program.edited(part, None)
        return replace(self, survey=replace(self.survey, program=program))

    @property
    def unit(self) -> Array:
        return self.survey.unit / abs(self.convention.scale)

    def our_value(self, phi: Array) -> float:
        return self.survey.program(phi, self.survey.unit)

    def their_value(self, phi: Array) -> float:
        return self.theirs(self.convention.theirs(phi), self.unit)

    def admitted(self, phi: Array) -> bool | None:
        return self.theirs.admits(self.convention.theirs(phi), self.unit)

    def difference(self, phi: Array) -> tuple[float, float]:
        """Their objective less ours, whatever their constraints say, and the error that this may have."""
        ours, theirs = self.survey.program.heights(phi), self.theirs.heights(self.convention.theirs(phi))
        error = _error(self.survey.program, ours) + _error(self.theirs, theirs)
        scale, is_solved = self.survey.scale, self.survey.program.inner or self.theirs.inner
        floor = scale if is_solved else min(scale, 1) + TOLERANCE * scale
        return float(theirs.sum() - ours.sum()), error + TOLERANCE * floor

    @cached_property
    def constant(self) -> float | None:
        """c, if their objective is ours plus c wherever both are finite. It is exactly 0 if they agree."""
        low, high, seen = -np.inf, np.inf, []
        for k, phi in enumerate(self.survey.inside):
            difference, error = self.difference(phi)
            if difference > -np.inf:
                low, high = max(low, difference - error), min(high, difference + error)
                seen.append((error, difference))
            if low > high or low == np.inf or k == 2 * FEWEST_POINTS and not seen:
                return None
        return None if len(seen) < FEWEST_POINTS else 0.0 if low <= 0 <= high else min(seen)[1]

    def drift(self, points: Sequence[Array]) -> float:
        """How the difference of the objectives changes between two points."""
        return self.difference(points[0])[0] - self.difference(points[1])[0]

    @cached_property
    def pair(self) -> list[Array]:
        """Two points at which both objectives are finite, if there are such."""
        usable = (phi for phi in self.survey.inside if np.isfinite(self.difference(phi)[0]))
        return [next(usable, self.survey.centre) for _ in range(2)]

    def tuned(self) -> Comparison | None:
        """With the error taken out of a scale that was read from two solvers' answers."""

        def scaled(factor: float) -> Comparison:
            return replace(self, convention=replace(self.convention, scale=factor * self.convention.scale))

        factor = secant(lambda factor: scaled(factor).drift(self.pair), 1, 1.001)
        return scaled(factor) if factor and abs(factor - 1) < 0.01 else None

    def fit(self) -> Fit | None:
        """The fewest factors on their summands, with or without a constant, that make the objectives agree."""
        if self.constant is not None:
            return Fit({}, self.constant)
        ours, theirs, errors = self._tables
        usable = np.isfinite(theirs).all(axis=1)
        gap, theirs, errors = (ours.sum(axis=1) - theirs.sum(axis=1))[usable], theirs[usable], errors[usable]
        columns: dict[Part | None, Array] = {
            t: theirs[:, k] for k, t in enumerate(self.theirs.terms) if not t.is_constant
        }
        groups = [*combinations(columns, 1), (None,), *combinations(list(columns)[:12], 2)]
        columns[None] = theirs.sum(axis=1)
        for group, has_constant in sorted(
            ((g, c) for g in groups for c in (0, 1)), key=lambda each: len(each[0]) + each[1]
        ):
            if len(gap) >= FEWEST_POINTS + len(group):
                design = np.column_stack([*(columns[t] for t in group), *[np.ones_like(gap)] * has_constant])
                weights = np.linalg.lstsq(design / errors[:, None], gap / errors)[0]
                if np.all(abs(design @ weights - gap) <= errors):
                    factors = {
                        t: nice(1 + w) if abs(1 + w) > 1e-6 else 0.0
                        for t, w in zip(group, weights, strict=False)
                    }
                    return Fit(factors, -float(weights[-1]) * has_constant)
        return None

    def odd_summands(self) -> tuple[list[Part], list[Part], bool] | None:
        """The fewest summands of ours and of theirs without which the rest agree, and whether it varies."""
        ours, theirs, errors = self._tables
        sides = [
            _groups(program, table) for program, table in ((self.survey.program, ours), (self.theirs, theirs))
        ]
        pairs = [(a, b) for a in sides[0] for b in sides[1] if a[0] or b[0]]
        for (mine, rest), (yours, other) in sorted(
            pairs, key=lambda pair: (pair[0][1].ndim, len(pair[0][0]), len(pair[1][0]))
        ):
            gap, usable = rest - other, np.isfinite(other)
            if usable.sum() >= FEWEST_POINTS and (gap - errors)[usable].max() <= (gap + errors)[usable].min():
                return mine, yours, bool((rest - errors).max() > (rest + errors).min())
        return None

    @cached_property
    def excluded(self) -> list[Array]:
        """Points of our domain that theirs lacks."""
        return list(self._outcasts())

    @cached_property
    def trespassing(self) -> list[Array]:
        """Points of their domain that ours lacks."""
        return list(self._trespassers())

    @property
    def has_our_domain(self) -> bool:
        if any(self.admitted(phi) is False for phi in self.survey.inside):
            return False
        admitted = sum(bool(self.admitted(phi)) for phi in self.survey.inside)
        return admitted >= FEWEST_POINTS and next(chain(self._trespassers(), self._outcasts()), None) is None

    @property
    def agrees(self) -> bool:
        return self.constant == 0 and self.has_our_domain

    def _outcasts(self) -> Iterator[Array]:
        """Among our usual points or, failing those, behind each of their walls."""
        survey = self.survey
        if usual := [phi for phi in survey.inside if self.admitted(phi) is False]:
            yield from usual
            return
        for half in beyond(self._walls, survey.walls, survey.chart):
            if (phi := survey.program.projected(survey.centre, survey.unit, half)) is not None:
                phi = phi + MARGIN * (survey.centre - phi)
                if self.admitted(phi) is False and survey.program.admits(phi, survey.unit):
                    yield phi

    def _trespassers(self) -> Iterator[Array]:
        """Just outside our domain, on the edge of theirs or, failing those, behind each of our walls."""
        survey, convention = self.survey, self.convention
        if usual := [phi for phi in survey.outside if self.admitted(phi)]:
            yield from usual
        if not survey.outside and not len(survey.walls):
            return
        edge = list(self._projected((phi, None) for phi in survey.scattered + survey.remote))
        halves = () if usual else beyond(survey.walls, self._walls, survey.chart)
        behind = self._projected((survey.centre, convention.their_side(half)) for half in halves)
        for phi in chain(edge, behind) if edge else ():
            phi = phi + MARGIN * (np.mean(edge[:10], axis=0) - phi)
            if survey.program.admits(phi, survey.unit) is False and self.admitted(phi):
                yield phi

    def _projected(self, tasks: Iterable[tuple[Array, HalfSpace | None]]) -> Iterator[Array]:
        for phi, within in tasks:
            if (u := self.theirs.projected(self.convention.theirs(phi), self.unit, within)) is not None:
                yield self.convention.ours(u)

    @cached_property
    def _walls(self) -> Array:
        return walls(self.theirs, self.convention.theirs, self.survey.chart, self.survey.edge)

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """Our summands and theirs, with a row for each point, and the error allowed in each row."""
        points, widths = self.survey.inside, (len(self.survey.program.terms) + 1, len(self.theirs.terms) + 1)
        ours = np.reshape([self.survey.program.heights(phi) for phi in points], (-1, widths[0]))
        theirs = np.reshape(
            [self.theirs.heights(self.convention.theirs(phi)) for phi in points], (-1, widths[1])
        )
        return ours, theirs, np.array([self.difference(phi)[1] for phi in points])


def secant(misfit: Callable[[float], float], first: float, second: float) -> float | None:
    """A positive root, sought from two guesses."""
    (a, at_a), (b, at_b) = (first, misfit(first)), (second, misfit(second))
    for _ in range(12):
        if not np.isfinite(at_a - at_b) or abs(at_a - at_b) <= 1e-9 * abs(at_a):
            return None
        a, at_a, b = b, at_b, float(np.clip(b - at_b * (b - a) / (at_b - at_a), b / 8, b * 8))
        if abs(b - a) < 1e-7 * b or not 1e-4 < b < 1e4:
            return b if 1e-4 < b < 1e4 else None
        at_b = misfit(b)
    return None


def _error(program: Program, heights: Array) -> float:
    """What a sum of these heights may be out by. A large constant must not hide the terms that vary."""
    shares = [TOLERANCE**2 if term.is_constant else TOLERANCE for term in program.terms]
    return float(np.dot([*shares, TOLERANCE], np.where(np.isfinite(heights), abs(heights), 0)))


def _groups(program: Program, table: Array) -> list[tuple[list[Part], Array]]:
    """Small groups of summands, each with the sum of the rest. Those with hidden variables count as one."""
    members = [[] if term.is_constant else [term] for term in program.terms]
    members.append([part for part in program.inner if not part.is_constraint])
    varying = [k for k, parts in enumerate(members) if parts][:12]
    groups = [group for count in range(4) for group in combinations(varying, count)]
    return [
        ([part for k in group for part in members[k]], np.delete(table, group, axis=1).sum(axis=1))
        for group in groups
    ]
