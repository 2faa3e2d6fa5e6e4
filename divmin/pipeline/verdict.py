"""From a form to a verdict: search, decide the qualification, and search again where that can help."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from divmin.duality import Form, Units, centred, frozen, merged
from divmin.expressions import Point
from divmin.pipeline.search import Search
from divmin.pipeline.settings import Settings
from divmin.solvers import Attempt
from divmin.verify import Bracket, Decision, Qualifier, Standing, on_faces, ray
from divmin.verify.gap import evaluate
from divmin.verify.true_gaps import doubted


class Status(StrEnum):
    VERIFIED = "verified"
    DEGENERATE = "degenerate"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    UNVERIFIED = "unverified"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class Verdict:
    """A status with all the evidence for it.

    Attributes:
        form: the problem as declared, with its parameters at the values that they had.
        solution: every variable and multiplier of the best pair.
        routes: the attempts that brought its primal and its dual point.
        on_face: set if the gap was closed on the face to which the constraints confine the problem.
    """

    status: Status
    form: Form
    settings: Settings
    decision: Decision
    attempts: tuple[Attempt, ...]
    bracket: Bracket | None = None
    solution: Point | None = None
    routes: tuple[str, str] = ("", "")
    on_face: bool = False
    ray: Point | None = None


def reach_verdict(declared: Form, settings: Settings, start: Point | None = None) -> Verdict:
    """Solve and verify. ``start`` holds multipliers from which Newton's method may begin."""
    try:
        verdict = _verdict(declared, settings, start)
        settings.clock.report(str(verdict.status), 1)
    finally:
        settings.progress.clear()
    return verdict


def _verdict(declared: Form, settings: Settings, start: Point | None) -> Verdict:
    declared = frozen(declared)
    form = merged(declared)
    settings = settings.resolved(form)
    form = centred(form, settings.memo)
    search = Search(form, _units(form, settings), settings)
    may_solve = settings.admits_conic(form)
    qualifier = Qualifier(
        form, search.units, settings.clock, may_solve and not settings.is_large(form), settings.memo
    )
    search.begin(start)
    decision = qualifier.decide(search.ledger.nearest, search.guesses, search.is_closed)
    if decision.standing is Standing.UNDECIDED and settings.is_large(form) and not search.is_closed:
        search.polish()
        decision = qualifier.decide(search.ledger.nearest, search.guesses, search.is_closed)

    def verdict(status: Status) -> Verdict:
        return Verdict(status, declared, settings, decision, tuple(search.attempts))

    if decision.is_infeasible:
        return verdict(Status.INFEASIBLE)
    if found := _on_face(verdict(Status.DEGENERATE), search):
        return _without_false_closure(found, search)
    was_decided = decision.standing is not Standing.UNDECIDED
    if not search.is_closed and decision.holds and (direction := _ray(search)):
        return replace(verdict(Status.UNBOUNDED), ray=direction)
    if not search.is_closed:
        search.persist()
        if decision.standing is Standing.UNDECIDED:
            decision = qualifier.decide(search.ledger.nearest, search.guesses, search.is_closed)
    keener = replace(qualifier, may_solve=may_solve, explicit=settings.admits_matrix(form))
    gains = keener.may_solve > qualifier.may_solve or keener.explicit and decision.split.is_wide
    if decision.standing is Standing.UNDECIDED and gains and not settings.clock.expired:
        decision = keener.decide(search.ledger.nearest, search.guesses, search.is_closed)
    if decision.is_infeasible:
        return verdict(Status.INFEASIBLE)
    if not was_decided and (found := _on_face(verdict(Status.DEGENERATE), search)):
        return _without_false_closure(found, search)
    closed = Status.VERIFIED if decision.holds else Status.DEGENERATE
    found = _with_solution(verdict(closed if search.is_closed else Status.UNVERIFIED), search)
    return _without_false_closure(found, search)


def _without_false_closure(verdict: Verdict, search: Search) -> Verdict:
    """Without a qualification, a gap counts as closed only where there can be no true one."""
    settings = verdict.settings
    if verdict.decision.holds:
        return verdict
    if not (doubt := doubted(search.duality, search.units, verdict.bracket, settings.tol, settings.clock)):
        return verdict
    settings = replace(settings, note=doubt.note)
    return replace(verdict, status=Status.UNVERIFIED, bracket=doubt.bracket, solution=None, settings=settings)


def _with_solution(verdict: Verdict, search: Search) -> Verdict:
    if (best := search.ledger.best) is None:
        return verdict
    solution = best.primal.point | search.duality.completed(best.dual.point)
    return replace(verdict, bracket=best, solution=solution, routes=search.ledger.routes)


def _units(form: Form, settings: Settings) -> Units:
    """The units. What takes a pass over the features is kept for forms with the same arguments."""
    if settings.sizes:
        return Units(form, dict(settings.sizes))
    return replace(settings.memo.setdefault(("units", form.affines), Units(form)), form=form)


def _on_face(verdict: Verdict, search: Search) -> Verdict | None:
    """The verdict from a search on the face, where the dual is attained again, if that closes the gap."""
    decision = verdict.decision
    if decision.holds or not decision.is_feasible:
        return None
    form = on_faces(search.form, [face for face in decision.faces if face.exact])
    reduced = Search(form, search.units, search.settings)
    reduced.begin()
    reduced.persist()
    search.attempts.extend(replace(each, route=f"{each.route}, on the face") for each in reduced.attempts)
    if not reduced.is_closed:
        return None
    found = _with_solution(replace(verdict, attempts=tuple(search.attempts), on_face=True), reduced)
    assert found.solution
    return replace(found, solution=_pushed(found.solution, search, decision))


def _pushed(solution: Point, search: Search, decision: Decision) -> Point:
    """The face's multipliers, moved along the witness for as long as the whole dual gains by it."""
    first = decision.directions[0]
    step = first.split.dual_point(first.y * search.units.value)
    best, least = solution, np.inf
    for length in (0, *2.0 ** np.arange(40)):
        trial = solution | {name: solution[name] + length * value for name, value in step.items()}
        if found := evaluate(search.duality.dual, trial):
            if found.cost > least - search.settings.tol * search.units.value / 100:
                break
            best, least = trial | search.duality.completed(trial), found.cost
    return best


def _ray(search: Search) -> Point | None:
    """Only an objective whose conjugates restrict the dual can be unbounded."""
    restricted = any(not term.function.domain.is_zero for term in search.duality.dual.terms)
    may_solve = restricted and search.settings.admits_conic(search.form)
    return ray(search.duality.primal, search.units, search.settings.clock) if may_solve else None
