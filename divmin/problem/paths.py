"""One problem at many radii."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from divmin.errors import ModelError
from divmin.expressions import Constant, Point
from divmin.functions import Ball, Box
from divmin.language.lowering import Declaration
from divmin.language.moments import as_radius
from divmin.language.parts import as_bound
from divmin.problem.result import Result
from divmin.problem.solving import solve_declaration
from divmin.solve import Options
from divmin.solve.formulation import Memo
from divmin.verify import Status


def path(
    declaration: Declaration, constraint: object, radii: Iterable[ArrayLike], options: Options
) -> list[Result]:
    """A result for each radius, in the order given.

    They are solved in rising order, so that one witness of the qualification serves all that follow.
    """
    ball = next((ball for ball in declaration.balls if ball.key is constraint), None)
    values = [as_bound(rho, ball.key.sign) for rho in radii] if ball else [as_radius(eps) for eps in radii]
    names = [reported.multiplier for reported in declaration.reported_terms]
    names += [each.multiplier for each in declaration.balls]
    declarations = [with_radius(declaration, constraint, radius) for radius in values]
    results: dict[int, Result] = {}
    recent: list[tuple[float, Point]] = []
    memo: Memo = {}
    for k, place in enumerate(np.argsort([float(radius.value) for radius in values])):
        eps, count = float(values[place].value), len(values)
        clock = options.clock.part(k / count, (k + 1) / count, f"{'ρ' if ball else 'ε'} {k + 1} of {count}: ")
        result = results[place] = solve_declaration(
            declarations[place], replace(options, clock=clock), _extrapolated(recent, eps), memo
        )
        solution = result.outcome.solution
        if result.status is Status.VERIFIED and solution and (not recent or eps > recent[-1][0]):
            multipliers = {y: solution[y] for y in names}
            recent = [*recent[-3:], (eps, multipliers)]
    return [results[place] for place in range(len(values))]


def _extrapolated(recent: list[tuple[float, Point]], eps: float) -> Point | None:
    """The multipliers at ε, on the cubic through the last four. One that has come to 0 stays there."""
    if not recent:
        return None
    last = recent[-1][1]
    recent = [(at, point) for at, point in recent if point.keys() == last.keys()]
    radii = [at for at, _ in recent]
    if eps - radii[-1] > 2 * (radii[-1] - radii[0]):  # A cubic strays further out.
        return last
    # Lagrange's weights. Importing scipy.interpolate for them would slow the start of every program.
    shares = [np.prod([(eps - b) / (a - b) for b in radii if b != a]) for a in radii]
    ahead = {y: sum(share * point[y] for share, (_, point) in zip(shares, recent, strict=True)) for y in last}
    return {y: np.where(ahead[y] * last[y] > 0, ahead[y], 0) for y in last}


def with_radius(declaration: Declaration, constraint: object, radius: Constant) -> Declaration:
    """The declaration with this radius for a ball, for a box, or around an equality."""
    form = declaration.unsettled or declaration.form
    if ball := next((ball for ball in declaration.balls if ball.key is constraint), None):
        wider = replace(ball, radius=radius)
        terms = tuple(
            replace(term, args=(*term.args[:-1], wider.level)) if ball.is_term(term) else term
            for term in form.terms
        )
        balls = tuple(wider if each is ball else each for each in declaration.balls)
        return replace(declaration, balls=balls).with_form(replace(form, terms=terms))
    reported = next((reported for reported in declaration.reported_terms if reported.key is constraint), None)
    if reported is None:
        raise ModelError(f"{constraint!r} is not a constraint of this problem. Pass the very object.")
    term = next(term for term in form.terms if term.name is reported.multiplier)
    region = term.function
    if not (isinstance(region, Ball) or (isinstance(region, Box) and region.is_even)):
        raise ModelError("This constraint has no radius. Write it as dm.norm(moment - b) <= eps.")
    resized = replace(region, radius=radius) if isinstance(region, Ball) else Box(-radius, radius)
    terms = tuple(replace(term, function=resized) if each is term else each for each in form.terms)
    return declaration.with_form(replace(form, terms=terms))
