"""Solving again in better units. The data of a general problem may say little of its solution's size."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from divmin.duality import Form, Units
from divmin.pipeline.settings import Settings
from divmin.pipeline.verdict import Status, Verdict, reach_verdict
from divmin.symbols import Variable

MOST_PASSES = 3
FAR = 30


def recalibrated(form: Form, settings: Settings) -> Verdict:
    """The verdict in the units of the solution, where those of the data gave none or too loose a tolerance."""
    best = latest = reach_verdict(form, settings)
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


def _sizes(verdict: Verdict) -> dict[Variable, float] | None:
    """The mean size of each variable, if one is far from its unit. What is lost in noise gets at most 1."""
    units = Units(verdict.form, dict(verdict.settings.sizes))
    before = {x: units.variable(x) for x in verdict.form.variables}
    sizes = dict.fromkeys(before, 1.0)
    if verdict.bracket and verdict.decision.holds:
        found = {x: float(np.mean(abs(value))) for x, value in verdict.bracket.primal.point.items()}
        floor = max(1e-6 * min(max((found[x] / before[x] for x in found), default=0), 1), 1e-14)
        sizes = {x: size if size > floor * before[x] else min(before[x], 1) for x, size in found.items()}
    return None if all(1 / FAR < sizes[x] / before[x] < FAR for x in sizes) else sizes
