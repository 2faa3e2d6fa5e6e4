"""The search for a pair of points that closes the gap: which solvers are tried, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from divmin.duality import Duality, Form, Split, Units, dualise
from divmin.duality.hardening import hardened
from divmin.expressions import Data, Point, Variable, rebuild
from divmin.functions import Perspective
from divmin.pipeline.settings import Settings
from divmin.solvers import Attempt, ConicPair, Engine, Greedy, Newton, needs_matrix, obstacle
from divmin.verify import Ledger

MOST_ROWS_FOR_CONES = 300
STEPS_BEFORE_A_LOOK = 60


@dataclass(frozen=True, eq=False)
class Search:
    """Runs solvers on one form and offers what they find to a ledger."""

    form: Form
    units: Units
    settings: Settings
    attempts: list[Attempt] = field(default_factory=list)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.duality, self.units)

    @cached_property
    def duality(self) -> Duality:
        return dualise(self.form)

    @property
    def is_closed(self) -> bool:
        return self.ledger.error <= self.settings.tol

    @property
    def guesses(self) -> list[Point]:
        """The latest dual points, and where the latest was heading, with the multipliers of all rows."""
        points = [point for attempt in self.attempts[::-1] for point in attempt.dual][:2]
        headings = [attempt.heading for attempt in self.attempts if attempt.heading][-1:]
        return [self._kept(point) for point in points + headings]

    def begin(self, start: Point | None = None) -> None:
        """Each side by the conic solver and a polish by Newton's method, or else Newton's method alone."""
        if self.settings.method == "greedy":
            split, settings = replace(self._split, explicit=True), self.settings
            self.record(Greedy.of(split, settings.clock, settings.tol, settings.engine.options).solve())
            return
        if self.settings.method == "newton":
            start = start if start and all(y in start for y in self._names) else None
            is_large = self.settings.is_large(self.form)
            newton = replace(self._newton, thrifty=is_large)
            self.record(
                newton.solve(start, most_steps=STEPS_BEFORE_A_LOOK) if is_large else newton.solve(start)
            )
            return
        self._solve_both(self.settings.engine)
        self.polish()

    def persist(self) -> None:
        """Try harder, until the gap is closed or nothing is left."""
        for retry in self._retries():
            if self.is_closed or self.settings.clock.expired:
                return
            retry()

    def record(self, attempt: Attempt) -> None:
        self.attempts.append(replace(attempt, primal=()))
        self.ledger.offer(attempt.route, attempt.primal, attempt.dual)

    def _kept(self, point: Point) -> Point:
        """A dual point with the multipliers of all coupling rows. Those of own terms would cost a pass."""
        return point if all(y in point for y in self._names) else self.duality.completed(point)

    @cached_property
    def _names(self) -> list[Variable]:
        return [y for term in self._split.coupling for each in term.multipliers for y in each.variables]

    def _retries(self) -> Iterator[Callable[[], Any]]:
        settings, conic = self.settings, self.settings.method == "conic"
        if self._is_smooth and settings.method != "greedy":
            yield (lambda: self.record(self._newton.solve(route="Newton from 0"))) if conic else self.polish
            if self._split.is_wide and settings.admits_matrix(self.form):
                explicit = replace(self._newton, split=replace(self._split, explicit=True))
                yield lambda: self.polish(explicit, "Newton with its matrix written out")
            if not self._split.pinned.all() and self._split.size <= MOST_ROWS_FOR_CONES:
                yield lambda: self.polish(replace(self._newton, by_cones=True), "Newton with conic steps")
            yield self._walk_down
        if not conic and settings.is_chosen and settings.admits_conic(self.form):
            yield lambda: self._solve_both(settings.engine)
            yield self.polish
        if conic:
            yield self._harden
        for engine in settings.fallbacks(self.form) if conic else ():
            if engine.solver == "HIGHS" != settings.engine.solver and not self._pair.is_quadratic:
                continue
            yield lambda engine=engine: self._solve_both(engine, crosswise=True)  # type: ignore[misc]
            yield self.polish

    def _solve_both(self, engine: Engine, crosswise: bool = False) -> None:
        self.record(self._pair.primal(engine, self.settings.clock, crosswise))
        self.record(self._pair.dual(engine, self.settings.clock, crosswise))

    def polish(self, newton: Newton | None = None, route: str = "Newton polish") -> None:
        """Newton's method from the best dual point so far, sparing nothing."""
        if self._is_smooth and not self.settings.clock.expired:
            best = self.ledger.best
            start = self._kept(best.dual.point) if best else next(iter(self.guesses), None)
            self.record((newton or self._newton).solve(start, route))

    def _harden(self) -> None:
        """Both sides with each hinge as the constraint that it prices."""
        if hard := hardened(self.duality.primal, self.units):
            pair = ConicPair(hard, Units(hard))
            for side in (pair.primal, pair.dual):
                attempt = side(replace(self.settings.engine, tight=True), self.settings.clock)
                self.record(replace(attempt, route=f"{attempt.route}, with no hinge"))

    def _walk_down(self) -> None:
        """Newton's method along priors whose floor is lowered step by step to the true one."""
        start = None
        for floor in 10.0 ** -np.arange(1, 24, 1.5):
            easier = rebuild(self.duality.primal, lambda node, floor=floor: _floored(node, floor))  # type: ignore[misc]
            if easier is self.duality.primal:
                break
            attempt = replace(self._newton, split=replace(self._split, form=easier)).solve(start)
            start = attempt.dual[0] if attempt.dual else None
            if floor < 1e-3:
                self.ledger.offer("Newton from a floored prior", attempt.primal, attempt.dual)
        if start:
            self.record(self._newton.solve(start, "Newton from a floored prior"))

    @cached_property
    def _newton(self) -> Newton:
        return Newton(self._split, self.settings.clock)

    @cached_property
    def _split(self) -> Split:
        split = Split(self.duality.primal, self.units, self.settings.memo)
        return replace(split, explicit=True) if split.is_wide and needs_matrix(split.form) else split

    @cached_property
    def _is_smooth(self) -> bool:
        return obstacle(self.duality.primal) is None and self.settings.admits_newton(self.duality.primal)

    @cached_property
    def _pair(self) -> ConicPair:
        return ConicPair(self.duality.primal, self.units)


def _floored(node: Any, floor: float) -> Perspective | None:
    if isinstance(node, Perspective) and np.min(node.scale.value) < (least := floor * node.unit):
        return Perspective(node.h, Data("q", np.maximum(node.scale.value, least)))
    return None
