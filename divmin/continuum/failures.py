"""The verdicts on a density that has no solution, or none that could be shown."""

from dataclasses import replace

import numpy as np

from divmin.continuum import checks
from divmin.continuum.discretisation import Continuum
from divmin.duality import Split, Units, frozen
from divmin.expressions import Array
from divmin.language.lowering import Declaration
from divmin.pipeline.settings import Settings
from divmin.pipeline.verdict import Status, Verdict, reach_verdict
from divmin.quadrature import Mesh
from divmin.quadrature.rules import gauss, lobatto
from divmin.verify import Decision, Standing
from divmin.verify.separation import Direction

Outcome = tuple[Declaration, Verdict]


def infeasible(continuum: Continuum, settings: Settings, mesh: Mesh, headings: list[Array]) -> Outcome | None:
    """If one of the directions separates the targets from the whole domain. ε_min must agree on two rules."""
    directions = (_bounded(continuum, heading) for heading in headings)
    if (y := next((y for y in directions if checks.separates(continuum, mesh, y)), None)) is None:
        return None
    sketches = [
        continuum.sketch(lobatto(3, pieces)) for pieces in ((8, 13), (2, 3), (1, 2))[len(mesh.axes) - 1]
    ]
    rough, verdict = (reach_verdict(each.form, replace(settings, method="newton")) for each in sketches)
    split, first, second = verdict.decision.split, rough.decision.min_eps, verdict.decision.min_eps
    direction = Direction.along(split, split.joined(lambda term: term.multiplier(continuum.dual_point(y))))
    least = second if first and second and abs(first - second) < 1e-7 * second else None
    decision = Decision(Standing.INFEASIBLE, split, directions=[direction], min_eps=least)
    note = f"The witness separates on the whole domain. Ranges are quoted for t in {continuum.spanning_mesh}."
    finite = replace(sketches[-1], notes=(*sketches[-1].notes, note))
    return finite, Verdict(Status.INFEASIBLE, verdict.form, verdict.settings, decision, ())


def unsolved(
    continuum: Continuum, settings: Settings, stages: list[checks.Stage], why: str, last: Verdict | None
) -> Outcome:
    """Unbounded if the value fell steadily to the end of the domain, and else unverified with the reason."""
    status, finite = Status.UNVERIFIED, continuum.sketch(gauss(8))
    values = ", ".join(f"{stage.value:.8g} at width {stage.width:.3g}" for stage in stages[-3:])
    if checks.falls_for_ever(continuum, stages):
        status = Status.UNBOUNDED
        why = (
            "No minimiser exists (for entropy, no maximiser): feasible densities spread without end, and the "
            f"value falls with the logarithm of their width: {values}. Bound a moment that grows at every "
            "infinite end, such as t², or give a prior or a finite domain."
        )
    elif len(stages) > 2 and not settings.clock.expired:
        why = (
            "It seems that no minimiser exists (for entropy, no maximiser), or that its tail is too heavy to "
            f"integrate: however wide the window, mass is pressed against its edge. The value was {values}. "
            "Bound a moment that grows faster than the others, or give a finite domain."
        )
    form = frozen(finite.form)
    decision = Decision(Standing.UNDECIDED, Split(form, Units(form)))
    settings = last.settings if last else replace(settings, method="newton")
    return replace(finite, obstacle=why), Verdict(
        status, form, settings, decision, last.attempts if last else ()
    )


def _bounded(continuum: Continuum, heading: Array) -> Array:
    """The nearest direction in which every set of residuals is bounded."""
    parts = (term.function.domain.conjugate.domain.retract(y) for term, y in continuum.parts(heading))
    return np.nan_to_num(np.concatenate([np.zeros(0), *parts]))
