"""What no finite problem can show: whether a witness or a tail still holds between and beyond the nodes."""

from __future__ import annotations

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from divmin.continuum.discretisation import Continuum
from divmin.continuum.law import Law
from divmin.duality import EPSILON
from divmin.expressions import Array
from divmin.quadrature import Mesh, Rule, summits
from divmin.verify import Decision

FAINT = 1e-290


class Stage(NamedTuple):
    """The optimum among the densities on one window, where it was pressed against the edge."""

    width: float
    value: float
    law: Law


def separates(continuum: Continuum, mesh: Mesh, y: Array) -> bool:
    """Whether ⟨y, c(t)⟩ exceeds ⟨y, z⟩ at every t and every allowed z, so that no density is feasible.

    The margin must exceed rounding in the window. Beyond it, features that cancel to rounding count as equal.
    """
    support = sum(term.function.domain.conjugate(part) for term, part in continuum.parts(y))
    rows = np.flatnonzero(y)

    def overlap(rule: Rule, caution: float = -1) -> Array:
        columns = continuum.columns(rule)[:, rows]
        with np.errstate(all="ignore"):
            sizes = abs(continuum.columns.offset[rows]) + caution * np.nan_to_num(abs(columns), posinf=1e290)
            return np.nan_to_num(
                support - columns @ y[rows] + 256 * EPSILON * sizes @ abs(y[rows]), nan=-np.inf
            )

    if not (rows.size and np.isfinite(support)) or mesh.probe().tabulated(overlap).max() >= 0:
        return False
    corners = np.array(list(product(*((lo, np.clip(0, lo, hi), hi) for lo, hi in continuum.density.box))))
    probe = mesh.probe(thorough=True)
    peaks = [summits(grid, overlap)[1] for grid in (probe, mesh.finer)]
    points = np.vstack([corners[np.isfinite(corners).all(axis=1)], *peaks])
    overlaps = overlap(mesh.grid.rule, caution=1), probe.tabulated(overlap), overlap(Rule.at(points))
    return all(each.max() < 0 for each in overlaps)


def hidden_peaks(law: Law, mesh: Mesh, accuracy: float) -> Array:
    """Summits of the density that carry mass, and are much higher than the nodes beside them."""
    nodes, tops, cells = summits(mesh.probe(thorough=True), law.scores)
    if not len(tops):
        return tops
    seen, heights = (law.terms(Rule.at(points))[:, 0] for points in (nodes, tops))
    spans = np.array([axis.span for axis in mesh.axes])
    outside = np.any((tops < spans[:, 0]) | (tops > spans[:, 1]), axis=1)
    with np.errstate(all="ignore"):
        return tops[(heights > 100 * seen) & (heights * cells > accuracy) & (outside | (len(spans) == 1))]


def outruns_prior(law: Law, rule: Rule) -> bool:
    """Whether the tilt matters where the prior underflows.

    Along rays from the mode, −log q is continued as the power of the distance that it had before.
    """
    continuum = law.continuum
    if not continuum.integral.is_ratio:
        return False
    masses = law.terms(rule)[:, 0]
    if masses[continuum.integral.reference(rule) < FAINT * rule.weights].sum() > 1e-20:
        return True
    centre = rule.points[continuum.integral.reference(rule).argmax()]
    (lo, hi), r = continuum.density.box.T, 2.0 ** np.arange(-60, 200, 1 / 16)
    for direction in product((-1, 0, 1), repeat=centre.size):
        points = centre + r[:, None] * direction
        ray = Rule.at(points[np.all((lo < points) & (points < hi), axis=1)])
        if ray.size < 2 or (q := continuum.integral.reference(ray))[-1] > FAINT or q.max() <= FAINT:
            continue
        last = np.flatnonzero(q > FAINT)[-1]
        drops = np.log(q.max()) - np.log(np.maximum(q[: last + 1], FAINT))
        if drops[last] > 200 and (before := np.flatnonzero((drops < drops[last] / 2) & (drops > 0))).size:
            power = 1.1 * np.log(drops[last] / drops[before[-1]]) / np.log(r[last] / r[before[-1]])
            with np.errstate(all="ignore"):
                room = continuum.integral.factor * drops[last] * (r[last : ray.size] / r[last]) ** power
                if np.any(law.scores(ray)[last:] > 0.98 * room):
                    return True
    return False


def holds_throughout(continuum: Continuum, mesh: Mesh, rule: Rule, decision: Decision) -> bool:
    """Whether what is constant at the nodes is so on the whole domain, and not only where the mass is."""
    null = np.zeros((continuum.size, 0)) if decision.null is None else decision.null
    ties = [*(null / decision.split.unit[:, None]).T, *(direction.y for direction in decision.directions)]
    if not ties or not continuum.integral.is_steep:
        return True
    probe = mesh.probe().rule
    columns = continuum.columns(probe.take(continuum.usable(probe)))[:, :-1]
    anchor, sizes = continuum.columns(rule)[0, :-1], abs(columns) + decision.split.unit
    return all(np.all(abs((columns - anchor) @ y) <= 1e-9 * sizes @ abs(y)) for y in ties)


def falls_for_ever(continuum: Continuum, stages: list[Stage]) -> bool:
    """Whether the value fell in step with log(width) to the last, while no row drew nearer to its bound."""
    if len(stages) < 4 or stages[-1].width < 1e76:
        return False
    rates = [(a.value - b.value) / np.log(b.width / a.width) for a, b in pairwise(stages[-4:])]
    before, after = stages[-2].law, stages[-1].law
    drift = (after.residuals - before.residuals)[:-1]
    drift = np.where(abs(drift) > 1e-6 * after.spreads[:-1], drift, 0)
    free = np.all(continuum.excess(1e200 * np.sign(drift)) == 0)
    return bool(free and rates[0] > 1e-6 * abs(stages[-1].value) and min(rates[1:]) > 0.99 * rates[0])
