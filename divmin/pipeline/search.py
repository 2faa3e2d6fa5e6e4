"""The search for a pair of points that closes the gap: which solvers are tried, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from divmin.duality import Duality, Form, Split, Units, dualise
from divmin.functions import Perspective
from divmin.pipeline.settings import Settings
from divmin.solvers import Attempt, ConicPair, Engine, Greedy, Newton, obstacle
from divmin.symbols import Data, Point, rebuild
from divmin.verify import Ledger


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
        """The latest dual points, with every multiplier filled in."""
        return [self.duality.completed(point) for attempt in self.attempts[::-1] for point in attempt.dual][:2]

    def begin(self, start: Point | None = None) -> None:
        """Each side by the conic solver and a polish by Newton's method, or else Newton's method alone."""
        if self.settings.method == "greedy":
            split, settings = Split(self.duality.primal, self.units), self.settings
            self.record(Greedy.of(split, settings.clock, settings.tol, settings.engine.options).solve())
            return
        if self.settings.method == "newton":
            self.record(self._newton.solve(start))
            return
        self._solve_both(self.settings.engine)
        self._polish()

    def persist(self) -> None:
        """Try harder, until the gap is closed or nothing is left."""
        for retry in self._retries():
            if self.is_closed or self.settings.clock.expired:
                return
            retry()

    def record(self, attempt: Attempt) -> None:
        self.attempts.append(replace(attempt, primal=()))
        self.ledger.offer(attempt.route, attempt.primal, attempt.dual)

    def _retries(self) -> Iterator[Callable[[], Any]]:
        conic = self.settings.method == "conic"
        if self._is_smooth and self.settings.method != "greedy":
            if conic:
                yield lambda: self.record(self._newton.solve(route="Newton from 0"))
            yield self._walk_down
        for engine in self.settings.fallbacks(self.form) if conic else ():
            yield lambda engine=engine: self._solve_both(engine, crosswise=True)  # type: ignore[misc]
            yield self._polish

    def _solve_both(self, engine: Engine, crosswise: bool = False) -> None:
        self.record(self._pair.primal(engine, self.settings.clock, crosswise))
        self.record(self._pair.dual(engine, self.settings.clock, crosswise))

    def _polish(self) -> None:
        if self._is_smooth and not self.settings.clock.expired:
            best = self.ledger.best
            start = self.duality.completed(best.dual.point) if best else next(iter(self.guesses), None)
            self.record(self._newton.solve(start, "Newton polish"))

    def _walk_down(self) -> None:
        """Newton's method along priors whose floor is lowered step by step to the true one."""
        start = None
        for floor in 10.0 ** -np.arange(1, 24, 1.5):
            easier = rebuild(self.duality.primal, lambda node, floor=floor: _floored(node, floor))  # type: ignore[misc]
            if easier is self.duality.primal:
                break
            attempt = Newton(Split(easier, self.units), self.settings.clock).solve(start)
            start = attempt.dual[0] if attempt.dual else None
            if floor < 1e-3:
                self.ledger.offer("Newton from a floored prior", attempt.primal, attempt.dual)
        if start:
            self.record(self._newton.solve(start, "Newton from a floored prior"))

    @cached_property
    def _newton(self) -> Newton:
        return Newton(Split(self.duality.primal, self.units), self.settings.clock)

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
