"""The smallest feasible radius. It is the value of a problem like any other, and is checked like one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scipy import sparse

from divmin.duality import Form, Pairing, Term
from divmin.expressions import Affine, Array, Data, Matrix, Point, Variable, literal
from divmin.functions import Ball, Box, NormPower
from divmin.functions.norms import Lp
from divmin.solve.attempt import Clock
from divmin.solve.formulation import Memo
from divmin.solve.options import Options
from divmin.solve.rewrites.penalising import Penalised
from divmin.solve.search import Search
from divmin.solve.strategies import RADIUS, linear, run
from divmin.solve.structure.flat import box_ends, consecutive, joined
from divmin.solve.witnesses.smoothed_radius import Smoothing
from divmin.verify import Certificate, Checker, QualificationStatus, Verdict
from divmin.verify.tolerances import RADIUS_TOL
from divmin.verify.witnesses import constraints_of

MOST_TERMS = 24  # Of so many equalities, each a term of its own, one tolerance on all says little.


class Radius(NamedTuple):
    """The least radius, and multipliers of the constraints which show that no smaller one is feasible."""

    value: float | None = None
    direction: Point | None = None


def smallest_radius(
    form: Form, certificate: Certificate, verdict: Verdict, options: Options, memo: Memo
) -> Radius:
    """The least feasible ε, as the radius of the one ball or as a bound on every equality."""
    is_infeasible = verdict.qualification is QualificationStatus.INFEASIBLE
    directions = [certificate.separation or {}] if is_infeasible else certificate.touching[: verdict.faces]
    if verdict.qualification.holds or not directions or not options.seeks_radius:
        return Radius()
    if Penalised.each(form) and options.method == "newton":
        return Radius()  # Neither way to the least norm takes a divergence ball at that size.
    form = constraints_of(form)
    relaxed = [term for term in form.terms if term.reports_multiplier and radius_of(term) is not None]
    # Beside a ball that has room, one of radius 0 is an equality like any other.
    relaxed = [term for term in relaxed if radius_of(term)] or relaxed
    if relaxed:
        if len(relaxed) > 1 or not any(relaxed[0].multiplier(y).any() for y in directions):
            return Radius()
        if not is_infeasible:
            return Radius(radius_of(relaxed[0]), directions[0])
    elif is_infeasible:
        relaxed = [
            term
            for term in form.terms
            if term.reports_multiplier and term.function.domain.fixed_entries(term.size).all()
        ]
    if not 0 < len(relaxed) <= MOST_TERMS or options.clock.expired:
        return Radius()
    options.clock.report("finding the smallest feasible ε", 0.9)
    return _least_norm(form, relaxed, directions[0], options, memo)


def radius_of(term: Term) -> float | None:
    """The ε of a ball, or of a box with one radius for all its rows."""
    f = term.function
    if isinstance(f, Ball):
        return float(f.radius.value)
    if isinstance(f, Box) and f.is_even and f.upper.is_scalar and not f.upper.is_literal:
        return float(f.upper.value)
    return None


def _least_norm(form: Form, relaxed: list[Term], separation: Point, options: Options, memo: Memo) -> Radius:
    """min ‖r‖ over the other constraints, where r holds the arguments of the relaxed terms."""
    ball = relaxed[0].function
    norm = ball.norm if isinstance(ball, Ball) else Lp(float("inf"))
    distance = Term.of(
        NormPower(norm), _stacked([term.args[0] for term in relaxed]), "y", sign=1, reports_multiplier=True
    )
    others = tuple(term for term in form.terms if term not in relaxed)
    quiet = replace(options, clock=replace(options.clock, listener=Clock().listener))
    is_large = options.is_large(form) or not options.admits_conic(form)
    search = Search.of(Checker(Form((*others, distance)), RADIUS_TOL), replace(quiet, method="conic"), memo)
    if is_large:
        start = separation | distance.point_with(joined(term.multiplier(separation) for term in relaxed))
        search.options = quiet
        for x, y in Smoothing(search.formulation, norm, quiet.clock).candidates(start):
            search.consider("", x, [search.formulation.declared_multipliers(y)])
            if search.is_closed:
                break
    else:
        if norm.is_maximum and all(box_ends(term.function.domain, term.size) for term in others):
            return _by_linear_program(others, relaxed, distance, quiet)
        run(search, RADIUS)
    return _radius(search, relaxed, distance.multiplier)


def _by_linear_program(
    others: tuple[Term, ...], relaxed: list[Term], distance: Term, options: Options
) -> Radius:
    """min t with −t ≤ w∘r ≤ t, which the simplex method solves exactly however unlike the rows are."""
    f, t = distance.function, Variable("t", 1)
    assert isinstance(f, NormPower)
    reach = Affine.of(t).through(Matrix(Data("w", 1 / f.norm.axis_lengths(distance.size)[:, None])))
    above, below = (
        Term.of(Box.between(0, float("inf")), reach + distance.args[0].times(sign), "ν") for sign in (1, -1)
    )
    form = Form((*others, above, below), (Pairing(Affine.of(literal(1)), Affine.of(t)),))
    search = Search.of(Checker(form, RADIUS_TOL), options, {})
    linear.exactly(search)
    return _radius(search, relaxed, lambda y: above.multiplier(y) - below.multiplier(y))


def _radius(search: Search, relaxed: list[Term], multiplier_of_r: Callable[[Point], Array]) -> Radius:
    """The value if the checker has closed the gap, with the multiplier of r shared out among its terms."""
    if not (search.best and search.is_closed):
        return Radius()
    direction = search.best.dual.checked.inside
    y = multiplier_of_r(direction)
    for term, rows in zip(relaxed, consecutive(term.size for term in relaxed), strict=True):
        direction |= term.point_with(y[rows])
    return Radius(search.best.gap.primal, direction)


def _stacked(args: list[Affine]) -> Affine:
    if len(args) == 1:
        return args[0]
    size = sum(arg.size for arg in args)
    total = Affine(size)
    for arg, rows in zip(args, consecutive(arg.size for arg in args), strict=True):
        total += arg.through(Matrix(Data("E", sparse.eye_array(size, arg.size, k=-rows.start, format="csr"))))
    return total
