"""One problem at many radii."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from divmin.errors import ModelError
from divmin.expressions import Array, Constant, Point
from divmin.expressions.products import products_remembered
from divmin.functions import Ball, Box
from divmin.language.inputs import require_unchanged
from divmin.language.lowering import Declaration
from divmin.language.moments import as_radius
from divmin.language.parts import as_bound
from divmin.problem.result import Result
from divmin.problem.solving import solve_unchanged
from divmin.solve import Options
from divmin.solve.formulation import Memo
from divmin.verify import Status

MOST_NODES = 10  # Solutions from which the next is predicted. More would only magnify their rounding.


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
    require_unchanged(declaration.form)
    with products_remembered():
        for k, place in enumerate(np.argsort([float(radius.value) for radius in values])):
            eps, count = float(values[place].value), len(values)
            prefix = f"{'ρ' if ball else 'ε'} {k + 1} of {count}: "
            clock = options.clock.part(k / count, (k + 1) / count, prefix)
            result = results[place] = solve_unchanged(
                declarations[place], replace(options, clock=clock), _extrapolated(recent, eps), memo
            )
            solution = result.outcome.solution
            if result.status is Status.VERIFIED and solution and (not recent or eps > recent[-1][0]):
                recent = [*recent[1 - MOST_NODES :], (eps, {y: solution[y] for y in names})]
    require_unchanged(declaration.form)
    return [results[place] for place in range(len(values))]


def _extrapolated(recent: list[tuple[float, Point]], eps: float) -> Point | None:
    """The multipliers at ε, on a polynomial through the last few. One that has come to 0 stays there."""
    if not recent:
        return None
    radii, last = np.array([at for at, _ in recent[::-1]]), recent[-1][1]
    if eps - radii[0] > 2 * (radii[0] - radii[:4].min()):  # A polynomial strays further out.
        return last
    ahead = {y: _newton_series(radii, np.array([point[y] for _, point in recent[::-1]]), eps) for y in last}
    return {y: np.where(ahead[y] * last[y] > 0, ahead[y], 0) for y in last}


def _newton_series(nodes: Array, values: Array, at: float) -> Array:
    """The interpolant in Newton's form, cut where its terms stop falling, as past a kink or in noise."""
    total, differences, last_size = values[0], values, np.inf
    for k in range(1, len(nodes)):
        # The divided differences of order k, each times Π (at − nodeⱼ) over j < k, which keeps them in range.
        differences = np.diff(differences, axis=0) * ((at - nodes[k - 1]) / (nodes[k:] - nodes[:-k]))[:, None]
        if not (size := abs(differences[0]).max(initial=0)) < last_size:
            break
        total, last_size = total + differences[0], size
    return total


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
