"""The state of one solve: the candidates so far, repaired where they need it, and the best certificate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, product
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from divmin.duality import Form
from divmin.expressions import Point
from divmin.solve.attempt import Attempt
from divmin.solve.formulation import Formulation, Memo
from divmin.solve.options import Options
from divmin.solve.outcome import Redundancy
from divmin.solve.repair.correction import corrections, towards
from divmin.solve.repair.structured import corrected_points
from divmin.solve.repair.system import System
from divmin.solve.solvers.conic import ConicPair
from divmin.solve.structure.flat import Flat
from divmin.verify import Certificate, Checker, DualPoint, Gap, PrimalPoint, QualificationStatus
from divmin.verify.witnesses import Face, descends, exposed_face, separates

KEPT = 3  # Feasible points of each side that are kept, to be paired with later ones.
Checked = TypeVar("Checked", PrimalPoint, DualPoint)


class Found(NamedTuple, Generic[Checked]):
    """A feasible point, and the attempt that brought it."""

    checked: Checked
    route: str


class PrimalDualPair(NamedTuple):
    primal: Found[PrimalPoint]
    dual: Found[DualPoint]
    gap: Gap


@dataclass(eq=False)
class Search:
    """Strategies offer it points, and it keeps those that the checker accepts.

    Attributes:
        start: multipliers from which Newton's method may begin.
        formulation: the form in the units that have served best so far.
        candidates: the latest attempts that brought points, feasible or not.
        witnesses: the part of the certificate that is about the constraints.
        attempts_seen: how many attempts there had been at the last search for a witness.
        is_thorough: whether dear repairs are tried too, as they are once the first ones have failed.
    """

    checker: Checker
    options: Options
    formulation: Formulation
    start: Point | None = None
    attempts: list[Attempt] = field(default_factory=list)
    candidates: list[Attempt] = field(default_factory=list)
    primals: list[Found[PrimalPoint]] = field(default_factory=list)
    duals: list[Found[DualPoint]] = field(default_factory=list)
    best: PrimalDualPair | None = None
    witnesses: Certificate = field(default_factory=Certificate)
    qualification: QualificationStatus = QualificationStatus.UNDECIDED
    face: Face | None = None
    redundancy: Redundancy | None = None
    attempts_seen: int = 0
    is_thorough: bool = False
    deep_points: dict[tuple[ConicPair, bool], Point | None] = field(default_factory=dict)

    @staticmethod
    def of(checker: Checker, options: Options, memo: Memo, start: Point | None = None) -> Search:
        return Search(checker, options, Formulation.of(checker.form, memo), start)

    @property
    def form(self) -> Form:
        return self.checker.form

    @property
    def is_closed(self) -> bool:
        return self.best is not None and self.best.gap.relative <= self.checker.tol

    @property
    def is_decided(self) -> bool:
        return self.qualification is not QualificationStatus.UNDECIDED

    @property
    def is_refuted(self) -> bool:
        """Whether a witness shows that there is no solution."""
        is_feasible = bool(self.primals) or self.qualification.holds
        return self.qualification.is_infeasible or is_feasible and self.witnesses.ray is not None

    @property
    def certificate(self) -> Certificate:
        if self.best:
            return replace(
                self.witnesses, primal=self.best.primal.checked.point, dual=self.best.dual.checked.point
            )
        primal = self.primals[-1].checked.point if self.primals else None
        return replace(self.witnesses, primal=primal, dual=self.duals[-1].checked.point if self.duals else None)

    @property
    def nearest(self) -> Point | None:
        """The primal point to start a witness from."""
        if self.is_closed:
            return self.certificate.primal
        points = (point for attempt in self.candidates[::-1] for point in attempt.primal)
        finite = (point for point in points if all(np.isfinite(x).all() for x in point.values()))
        return next(map(self.formulation.form.clipped, finite), None)

    @property
    def guesses(self) -> list[Point]:
        """The latest dual points, and where the latest was heading, on the coupling rows."""
        points = [point for attempt in self.attempts[::-1] for point in attempt.dual][:2]
        headings = [attempt.heading for attempt in self.attempts if attempt.heading][-1:]
        return points + headings

    @cached_property
    def flat(self) -> Flat:
        return Flat(self.form)

    @cached_property
    def primal_system(self) -> System:
        return System.primal(self.flat)

    @cached_property
    def dual_system(self) -> System:
        return System.dual(self.flat)

    @property
    def may_write_out(self) -> bool:
        """Whether the problem is small enough to be copied into one sparse matrix."""
        return self.options.admits_conic(self.formulation.form)

    def log(self, attempt: Attempt) -> None:
        coupling = self.formulation.coupling_multipliers
        heading = attempt.heading and coupling(attempt.heading)
        self.attempts.append(
            replace(attempt, primal=(), dual=tuple(map(coupling, attempt.dual)), heading=heading)
        )

    def offer(self, *attempts: Attempt) -> None:
        """Try each attempt's points, as they stand and then repaired. The last attempt goes first."""
        for attempt in attempts:
            self.log(attempt)
        self.candidates = [*self.candidates, *(each for each in attempts if each.primal or each.dual)][-KEPT:]
        for attempt in attempts[::-1]:
            primal = map(self.formulation.form.clipped, attempt.primal)
            dual = [self.formulation.declared_multipliers(point) for point in attempt.dual]
            self.consider(attempt.route, primal, dual)
            if not self.is_closed:
                self.repair(attempt.route, attempt.primal[-1:], dual[-1:])

    def consider(self, route: str, primal: Iterable[Point] = (), dual: Iterable[Point] = ()) -> None:
        """Keep the points that are feasible, and the best pair. No more are taken once the gap is closed."""
        for checked_dual in map(self.checker.dual, self._while_open(dual)):
            if checked_dual.is_feasible:
                self.duals = [*self.duals[-KEPT:], Found(checked_dual, route)]
                self._pair(self.primals, self.duals[-1:])
        for checked_primal in map(self.checker.primal, self._while_open(primal)):
            if checked_primal.is_feasible:
                self.primals = [*self.primals[-KEPT:], Found(checked_primal, route)]
                self._pair(self.primals[-1:], self.duals)

    def repair(self, route: str, primal: Iterable[Point] = (), dual: Iterable[Point] = ()) -> None:
        """Consider the corrections of these points. The multipliers are those of the declared terms."""
        for point in dual:
            if self.may_write_out and not self.checker.dual(point).is_feasible:
                self.consider(route, dual=self._repaired_duals(point, self.dual_system))
        for point in primal:
            self.consider(route, primal=self.repaired_primals(point))

    def repaired_primals(self, point: Point) -> Iterator[Point]:
        """The corrections of a point, one by one, so that none is computed before it is needed."""
        point, clock = self.formulation.form.clipped(point), self.options.clock
        if not all(np.isfinite(x).all() for x in point.values()):
            return
        is_large = self.options.is_large(self.formulation.form)
        if is_large and self.formulation.is_smooth:
            yield from corrected_points(self.formulation.constraints, point)
        elif self.may_write_out:
            yield from map(
                self.flat.point,
                corrections(self.primal_system, self.flat.vector(point), clock, self.is_thorough),
            )

    def deep_point(self, is_dual: bool) -> Point | None:
        """A point well inside the feasible set of one side. It takes a solve, once for each set of units."""
        pair, clock = self.formulation.pair, self.options.clock
        if (pair, is_dual) not in self.deep_points:
            self.deep_points[pair, is_dual] = pair.deep_dual(clock) if is_dual else pair.deep_primal(clock)
        return self.deep_points[pair, is_dual]

    def step_inwards(self, deep_primal: Point | None, deep_dual: Point | None) -> None:
        """Consider the latest candidates, each moved a little towards a point that is well inside."""
        flat, clock, declared = self.flat, self.options.clock, self.formulation.declared_multipliers
        for attempt in self.candidates[::-1]:
            if deep_dual is not None and attempt.dual:
                y, deep = (flat.multiplier_vector(declared(each)) for each in (attempt.dual[-1], deep_dual))
                self.consider(
                    attempt.route, dual=map(flat.multipliers, towards(self.dual_system, y, deep, clock))
                )
            if deep_primal is not None and attempt.primal:
                x, deep = flat.vector(attempt.primal[-1]), flat.vector(deep_primal)
                self.consider(
                    attempt.route, primal=map(flat.point, towards(self.primal_system, x, deep, clock))
                )

    def offer_interior(self, point: Point) -> bool:
        """Keep the point, or a correction of it, if it shows that a qualification holds."""
        for candidate in chain([point], self.repaired_primals(point)):
            checked, found = self.checker.interior(candidate)
            if found.holds:
                self.witnesses, self.qualification = replace(self.witnesses, interior=candidate), found
                return True
            if checked.is_feasible:
                break
        return False

    def offer_separation(self, multipliers: Point) -> bool:
        for candidate in self._directions(multipliers):
            if separates(self.form, candidate):
                self.witnesses = replace(self.witnesses, separation=candidate)
                self.qualification = QualificationStatus.INFEASIBLE
                return True
        return False

    def offer_touching(self, multipliers: Point, feasible: PrimalPoint | None = None) -> bool:
        """Keep the direction, given on the coupling rows, if it exposes a face of the last face.

        A feasible point fixes a face that is one point to rounding, which the direction alone may not.
        """
        last = self.face or Face(self.form)
        formulation = Formulation.of(last.form, self.formulation.memo) if self.face else self.formulation
        direction = formulation.declared_multipliers(multipliers, of_domains=True)
        for candidate in [direction] if self.face else self._directions(direction):
            if face := exposed_face(last, candidate, feasible):
                self.face = face
                self.witnesses = replace(self.witnesses, touching=(*self.witnesses.touching, candidate))
                self.qualification = face.qualification or self.qualification
                return True
        return False

    def offer_ray(self, ray: Point) -> bool:
        if descends(self.form, ray):
            self.witnesses = replace(self.witnesses, ray=ray)
        return self.witnesses.ray is not None

    def _directions(self, multipliers: Point) -> Iterator[Point]:
        yield multipliers
        if self.may_write_out:
            yield from self._repaired_duals(multipliers, System.dual(self.flat, of_domains=True))

    def _repaired_duals(self, point: Point, system: System) -> Iterator[Point]:
        y = self.flat.multiplier_vector(point)
        if np.isfinite(y).all():
            yield from map(self.flat.multipliers, corrections(system, y, self.options.clock, self.is_thorough))

    def _while_open(self, points: Iterable[Point]) -> Iterator[Point]:
        points = iter(points)
        while not self.is_closed and (point := next(points, None)) is not None:
            yield point

    def _pair(self, primals: list[Found[PrimalPoint]], duals: list[Found[DualPoint]]) -> None:
        if self.best:
            primals = primals if len(primals) == 1 else [self.best.primal, *primals]
            duals = duals if len(duals) == 1 else [self.best.dual, *duals]
        for primal, dual in product(primals, duals):
            if self.is_closed:
                return
            gap = self.checker.gap(primal.checked, dual.checked)
            if self.best is None or gap.relative <= self.checker.tol or gap.width < self.best.gap.width:
                self.best = PrimalDualPair(primal, dual, gap)
