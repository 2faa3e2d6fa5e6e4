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
from divmin.quadrature import Mesh
from divmin.quadrature.rules import gauss, lobatto
from divmin.solve import Options, Outcome, solve
from divmin.solve.formulation import Formulation
from divmin.verify import Certificate, Status, verify
from divmin.verify.spreading import Window, verdict_on_spreading
from divmin.verify.tolerances import RADIUS_TOL

Solved = tuple[Declaration, Outcome]


class Confined(NamedTuple):
    """The optimum among the densities on one window, where its mass was pressed against the edge."""

    width: float
    value: float
    law: Law


def infeasible(continuum: Continuum, options: Options, mesh: Mesh, headings: list[Array]) -> Solved | None:
    """If one of the directions separates the targets from the whole domain. ε_min must agree on two rules."""
    directions = (_bounded(continuum, heading) for heading in headings)
    if (y := next((y for y in directions if checks.separates(continuum, mesh, y)), None)) is None:
        return None
    sketches = [
        continuum.sketch(lobatto(3, pieces)) for pieces in ((8, 13), (2, 3), (1, 2))[len(mesh.axes) - 1]
    ]
    rough, outcome = (solve(each.form, replace(options, method="newton")) for each in sketches)
    with np.errstate(all="ignore"):
        separation = Formulation.of(outcome.form, {}).declared_multipliers(
            continuum.dual_point(y), of_domains=True
        )
    certificate = Certificate(separation=separation)
    verdict = verify(outcome.form, certificate, options.tol)
    if verdict.status is not Status.INFEASIBLE:
        return None
    first, second = rough.min_eps, outcome.min_eps
    least = second if first and second and abs(first - second) < RADIUS_TOL * second else None
    note = f"The witness separates on the whole domain. Ranges are quoted for t in {continuum.spanning_mesh}."
    finite = replace(sketches[-1], notes=(*sketches[-1].notes, note))
    return finite, Outcome(outcome.form, verdict, certificate, outcome.method, options.tol, min_eps=least)


def unsolved(
    continuum: Continuum, options: Options, stages: list[Confined], why: str, last: Outcome | None
) -> Solved:
    """Unbounded if the value fell steadily to the end of the domain, and else unverified with the reason."""
    finite = continuum.sketch(gauss(8))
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


def _bounded(continuum: Continuum, heading: Array) -> Array:
    """The nearest direction in which every set of residuals is bounded."""
    parts = (term.function.domain.conjugate.domain.retract(y) for term, y in continuum.parts(heading))
    return np.nan_to_num(np.concatenate([np.zeros(0), *parts]))
