"""The outcomes for a density that has no solution, or none that could be shown."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from divmin.density import checks
from divmin.density.discretisation import Continuum
from divmin.density.solution import Law
from divmin.duality import frozen
from divmin.expressions import Array
from divmin.language.lowering import Declaration
from divmin.quadrature import Mesh, Rule
from divmin.quadrature.rules import gauss, lobatto
from divmin.solve import Options, Outcome, solve
from divmin.solve.formulation import Formulation
from divmin.verify import Certificate, Status, verify
from divmin.verify.spreading import Window, verdict_on_spreading
from divmin.verify.tolerances import RADIUS_TOL

Solved = tuple[Declaration, Outcome]

PIECES = (13, 3, 2)  # Of each panel, in one to three dimensions, for the finite problem that is reported.
MOST_EXCHANGES = 10  # Each takes a solve and a search of the whole domain.


class Confined(NamedTuple):
    """The optimum among the densities on one window, where its mass was pressed against the edge."""

    width: float
    value: float
    law: Law


def infeasible(continuum: Continuum, options: Options, mesh: Mesh, directions: list[Array]) -> Solved | None:
    """The outcome "infeasible", if one of the directions separates the targets from the whole domain."""
    bounded = (_bounded(continuum, direction) for direction in directions)
    y = next((y for y in bounded if checks.separates(continuum, mesh, y)), None)
    if y is None:
        return None
    rule = continuum.rough_rule(lobatto(3, PIECES[len(mesh.axes) - 1]))
    finite, options = continuum.on(rule), replace(options, method="newton")
    form = frozen(finite.form)
    with np.errstate(all="ignore"):
        separation = Formulation.of(form, {}).declared_multipliers(continuum.dual_point(y), of_domains=True)
    certificate = Certificate(separation=separation)
    verdict = verify(form, certificate, options.tol)
    if verdict.status is not Status.INFEASIBLE:
        return None
    least = _least_radius(continuum, options, mesh, rule)
    note = f"The witness separates on the whole domain. Ranges are quoted for t in {continuum.spanning_mesh}."
    outcome = Outcome(form, verdict, certificate, options.method, options.tol, min_eps=least)
    return replace(finite, notes=(*finite.notes, note)), outcome


def _least_radius(continuum: Continuum, options: Options, mesh: Mesh, rule: Rule) -> float | None:
    """The smallest feasible radius by an exchange method, or None if it is not enclosed from both sides.

    Masses at any nodes bound it from above. Their multipliers bound it from below if no other point beats the
    best node in that direction. The points that do are added to the nodes.
    """
    for _ in range(MOST_EXCHANGES):
        outcome = solve(continuum.on(rule).form, options)
        if not outcome.min_eps or outcome.radius_direction is None:
            return None
        y = continuum.multipliers(outcome.radius_direction)
        at_nodes = continuum.columns(rule.take(continuum.usable(rule)))[:, :-1] @ y
        level = at_nodes.min(initial=np.inf) - RADIUS_TOL * outcome.min_eps
        if checks.exceeds_throughout(continuum, mesh, y, level):
            return outcome.min_eps
        minima = Rule.at(checks.local_minima(continuum, mesh, y))
        minima = minima.take(continuum.usable(minima))
        values = continuum.columns(minima)[:, :-1] @ y
        if not np.any(values < level):
            return None
        rule = rule.with_node(minima.points[values.argmin()])
    return None


def judge_failure(
    continuum: Continuum, options: Options, stages: list[Confined], why: str, last: Outcome | None
) -> Solved:
    """Unbounded if the value fell steadily to the end of the domain, and else unverified with the reason."""
    finite = continuum.on(continuum.rough_rule(gauss(8)))
    windows = [Window(stage.width, stage.value) for stage in stages]
    is_unopposed = len(stages) > 1 and checks.is_unopposed(stages[-2].law, stages[-1].law)
    verdict = verdict_on_spreading(windows, is_unopposed)
    values = ", ".join(f"{stage.value:.8g} at width {stage.width:.3g}" for stage in stages[-3:])
    if verdict.status is Status.UNBOUNDED:
        why = (
            "No minimiser exists (for entropy, no maximiser): feasible densities spread without end, and the "
            f"value falls with the logarithm of their width: {values}. Bound a moment that grows at every "
            "infinite end, such as t², or give a prior or a finite domain."
        )
    elif len(stages) > 2 and not options.clock.expired:
        why = (
            "It seems that no minimiser exists (for entropy, no maximiser), or that its tail is too heavy to "
            f"integrate: however wide the window, mass is pressed against its edge. The value was {values}. "
            "Bound a moment that grows faster than the others, or give a finite domain."
        )
    method, attempts = (last.method, last.attempts) if last else ("newton", ())
    outcome = Outcome(frozen(finite.form), verdict, Certificate(), method, options.tol, attempts=attempts)
    return replace(finite, obstacle=why), outcome


def _bounded(continuum: Continuum, direction: Array) -> Array:
    """The nearest direction in which every set of residuals is bounded."""
    parts = (term.function.domain.conjugate.domain.to_feasible(y) for term, y in continuum.parts(direction))
    return np.nan_to_num(np.concatenate([np.zeros(0), *parts]))
