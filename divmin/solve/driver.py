"""The one way from a form to an outcome: run the strategies, and put the certificate before the checker."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from divmin.deadline import deadline
from divmin.duality import Form, frozen
from divmin.expressions import Point
from divmin.expressions.threads import threads_for_passes
from divmin.solve.emitted import Evaluator, emitted_values
from divmin.solve.formulation import Memo, last_merging
from divmin.solve.min_radius import smallest_radius
from divmin.solve.options import Options
from divmin.solve.outcome import Outcome
from divmin.solve.rewrites.penalising import for_newton
from divmin.solve.rewrites.substitution import Rewritten, gathered
from divmin.solve.search import Search
from divmin.solve.strategies import FIRST, RETRIES, run
from divmin.verify import Certificate, Checker, DualPoint, QualificationStatus, Status

GRACE = 1.5  # Strategies stop at the time limit. What they found may be checked until this multiple of it.
FEW_ROWS = 100  # Up to so many, BLAS has no matrix that is worth its threads.
LONGEST_PUSH = 2.0**40  # Further along a witness, rounding would swamp the multipliers.


def solve(
    form: Form,
    options: Options,
    start: Point | None = None,
    memo: Memo | None = None,
    reported: Callable[[float], float] | None = None,
    style: str = "fenchel",
) -> Outcome:
    """Solve and verify.

    Args:
        start: multipliers from which Newton's method may begin.
        memo: a dictionary in which problems with the same features share what is worked out from them.
        reported: an increasing function of the cost, if the value that users read is that.
        style: that of the emitted problems, which a conic solve evaluates at its solution.
    """
    emitted = partial(emitted_values, form, style)
    form, memo = frozen(form), {} if memo is None else memo
    options = options.resolved(
        last_merging(form if options.method == "greedy" else for_newton(form), memo).form
    )
    checker, clock = Checker(form, options.tol, reported), options.clock
    nothing = Certificate()
    outcome = Outcome(form, checker.verdict(nothing), nothing, options.method, options.tol, note=options.note)
    try:
        with np.errstate(all="ignore"), deadline(clock.start + GRACE * clock.limit), _threads(form, options):
            outcome = _run_strategies(outcome, checker, options, start, memo, emitted)
            radius = smallest_radius(form, outcome.certificate, outcome.verdict, options, memo)
            outcome = replace(outcome, min_eps=radius.value, radius_direction=radius.direction)
        clock.report(str(outcome.status), 1)
    finally:
        options.progress.clear()
    return replace(outcome, is_out_of_time=clock.expired)


def _threads(form: Form, options: Options) -> AbstractContextManager[int]:
    """Where Newton's method has few rows, nearly all work is in passes, so they take over BLAS's threads."""
    rows = sum(term.size for term in form.terms if any(s.maps for arg in term.args for s in arg.summands))
    entries = max((affine.stored for affine in form.affines), default=0)
    return threads_for_passes(entries if options.method == "newton" and rows <= FEW_ROWS else 0)


def _run_strategies(
    blank: Outcome, checker: Checker, options: Options, start: Point | None, memo: Memo, emitted: Evaluator
) -> Outcome:
    """The outcome of running the strategies."""
    form = checker.form
    rewritten = gathered(form)
    inner = checker if rewritten.form is form else Checker(rewritten.form, options.tol)
    search = Search.of(inner, options, memo, start)
    run(search, FIRST)
    on_face = _on_face(search)
    if on_face is None:
        was_decided = search.is_decided
        run(search, RETRIES)
        on_face = None if was_decided else _on_face(search)

    certificate, best = search.certificate, (on_face or search).best
    if on_face:
        certificate = replace(certificate, primal=on_face.certificate.primal, dual=on_face.certificate.dual)
    redundancy = search.redundancy
    if rewritten.form is not form:
        certificate = _restored(certificate, rewritten)
        if redundancy:
            rows = search.formulation.declared_multipliers({}) | redundancy.rows
            redundancy = redundancy._replace(rows=rewritten.multipliers(rows))

    solution = (certificate.primal or {}) | (certificate.dual or {})
    if search.is_closed and not on_face:
        solution |= checker.dual(certificate.dual or {}).inside
        if options.method == "conic" and search.may_write_out:
            certificate = replace(certificate, emitted=emitted(solution))
    verdict = checker.verdict(certificate)
    if verdict.status is Status.DEGENERATE and on_face:
        solution |= _pushed(form, certificate, options.tol * (verdict.gap and verdict.gap.scale or 1))
    return replace(
        blank,
        verdict=verdict,
        certificate=certificate,
        solution=solution if verdict.status.has_solution else None,
        attempts=tuple(replace(attempt, dual=(), heading=None) for attempt in search.attempts),
        routes=(best.primal.route, best.dual.route) if best else ("", ""),
        redundancy=redundancy,
    )


def _on_face(search: Search) -> Search | None:
    """A search on the face to which the constraints confine the problem, if it closes the gap.

    There the dual optimum is attained again.
    """
    if not search.face or search.qualification not in (
        QualificationStatus.BOUNDARY,
        QualificationStatus.TANGENT,
    ):
        return None
    if search.face.form.terms == search.form.terms:
        return None
    reduced = Search.of(Checker(search.face.form, search.checker.tol), search.options, search.formulation.memo)
    reduced.qualification = search.qualification
    run(reduced, FIRST + RETRIES)
    search.attempts += [replace(each, route=f"{each.route}, on the face") for each in reduced.attempts]
    return reduced if reduced.is_closed else None


def _restored(certificate: Certificate, rewritten: Rewritten) -> Certificate:
    point, multipliers = rewritten.point, rewritten.multipliers
    primal, interior, ray = (
        x and point(x) for x in (certificate.primal, certificate.interior, certificate.ray)
    )
    dual, separation = (y and multipliers(y) for y in (certificate.dual, certificate.separation))
    touching = tuple(map(multipliers, certificate.touching))
    return Certificate(primal, dual, interior, separation, touching, ray, None, certificate.is_redundant)


def _pushed(form: Form, certificate: Certificate, enough: float) -> Point:
    """The face's multipliers, moved along the first witness for as long as the whole dual gains by it."""
    start, direction = certificate.dual or {}, certificate.touching[0]
    best, greatest, length = start, -np.inf, 0.0
    while length <= LONGEST_PUSH:
        trial = {y: value + length * direction[y] for y, value in start.items()}
        point = DualPoint(form, trial)
        if point.is_feasible:
            if point.value < greatest + enough / 100:
                break
            best, greatest = trial, point.value
        length = max(2 * length, 1.0)
    return best
