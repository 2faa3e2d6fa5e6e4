"""Solving again in better units. The data of a general problem may say little of its solution's size."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from divmin.duality import Form, Units, dualise
from divmin.expressions import Array, Variable
from divmin.pipeline.settings import Settings
from divmin.pipeline.verdict import Status, Verdict, reach_verdict
from divmin.verify.conditioning import hidden_error

MOST_PASSES = 3
FAR = 30
LEEWAY = 100


def recalibrated(form: Form, settings: Settings) -> Verdict:
    """The verdict in the units of the data, or with a unit for each entry where those cannot be trusted."""
    first = reach_verdict(form, settings)
    sizes, typical = _units(first).by_entry(), _units(first).value
    verdict = _in_solutions_units(form, settings, first)
    verdict = _looked_at_again(verdict, sizes, typical)
    if sizes and verdict.status in (Status.UNVERIFIED, Status.INFEASIBLE) and not settings.clock.expired:
        second = _in_solutions_units(form, settings, reach_verdict(form, replace(settings, sizes=sizes)))
        second = _looked_at_again(second, None, typical)
        if second.status is not Status.UNVERIFIED or second.decision.holds:
            return second
    return verdict


def _units(verdict: Verdict) -> Units:
    return verdict.decision.split.units


def _looked_at_again(
    verdict: Verdict, sizes: Mapping[Variable, Array | float] | None, typical: float
) -> Verdict:
    """A pair stays verified if it is still close once the dual point is feasible, and priced at these sizes.

    A solution whose terms cancel has a huge unit of value, so the data's ``typical`` value caps the tolerance.
    """
    if verdict.status is not Status.VERIFIED or not verdict.bracket:
        return verdict
    units = Units(_units(verdict).form, dict(sizes)) if sizes else _units(verdict)
    hidden = hidden_error(dualise(units.form), units, verdict.bracket)
    scale = min(verdict.bracket.scale, max(abs(verdict.bracket.primal.cost), 1, 1e-6 * typical))
    if hidden <= LEEWAY * verdict.settings.tol * scale:
        return verdict
    note = (
        f"The two values agree, but making the dual point exactly feasible opens a gap of {hidden:.1e}, "
        "so a far better point may exist. Some columns are nearly dependent: centre or orthogonalise them."
    )
    settings = replace(verdict.settings, note=note)
    return replace(verdict, status=Status.UNVERIFIED, bracket=None, solution=None, settings=settings)


def _in_solutions_units(form: Form, settings: Settings, first: Verdict) -> Verdict:
    """The verdict in the units of the solution, where those of the data gave none or too loose a tolerance."""
    best = latest = first
    for _ in range(MOST_PASSES - 1):
        if settings.clock.expired or not _is_wanting(latest) or not (sizes := _sizes(latest)):
            break
        latest = reach_verdict(form, replace(settings, sizes=sizes))
        if latest.status is Status.VERIFIED or _is_loose(best):
            best = latest
    return best


def _errors(verdict: Verdict) -> tuple[float, float]:
    """The size of the value, and how far it may be out."""
    assert verdict.bracket
    return abs(verdict.bracket.primal.cost), verdict.bracket.error * verdict.bracket.scale


def _is_loose(verdict: Verdict) -> bool:
    """Whether the gap counted as closed only because the units are large."""
    if verdict.status is not Status.VERIFIED:
        return False
    value, error = _errors(verdict)
    return error > verdict.settings.tol * max(value, 1)


def _is_wanting(verdict: Verdict) -> bool:
    """Whether a pair should exist but was not found, or its value is not known to its own scale."""
    if verdict.status is not Status.VERIFIED:
        return verdict.status is Status.UNVERIFIED and (
            verdict.decision.holds or not verdict.decision.directions
        )
    value, error = _errors(verdict)
    return _is_loose(verdict) or 10 * error < value < error / verdict.settings.tol


def _sizes(verdict: Verdict) -> dict[Variable, Array | float] | None:
    """Each unit times the solution's mean size in it, if one is far from 1. What is noise gets at most 1."""
    units = _units(verdict)
    before = {x: units.variable(x) for x in verdict.form.variables}
    factors = {x: 1 / float(np.min(unit)) for x, unit in before.items()}
    if verdict.bracket and verdict.decision.holds:
        found = {x: float(np.mean(abs(value) / before[x])) for x, value in verdict.bracket.primal.point.items()}
        floor = max(1e-6 * min(max(found.values(), default=0), 1), 1e-14)
        factors = {x: size if size > floor else min(factors[x], 1) for x, size in found.items()}
    if all(1 / FAR < factor < FAR for factor in factors.values()):
        return None
    return {x: factor * before[x] for x, factor in factors.items()}
