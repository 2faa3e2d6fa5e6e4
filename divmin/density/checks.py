"""What no finite problem can show: whether a witness or a tail still holds between and beyond the nodes."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from divmin.density.discretisation import Continuum
from divmin.density.solution import Law
from divmin.expressions import Array
from divmin.functions import ConvexSet
from divmin.quadrature import Mesh, Rule, summits
from divmin.solve import Outcome
from divmin.solve.structure.units import EPSILON

FAINT = 1e-290
RUNGS = 4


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
    if unseen_rows(continuum, mesh)[rows].any():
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
        if drops[last] > 200 and last >= 3 * RUNGS:
            power = _growth(drops)
            with np.errstate(all="ignore"):
                room = continuum.integral.factor * drops[last] * (r[last : ray.size] / r[last]) ** power
                if np.any(law.scores(ray)[last:] > 0.98 * room):
                    return True
    return False


def holds_throughout(continuum: Continuum, mesh: Mesh, rule: Rule, outcome: Outcome) -> bool:
    """Whether what is constant at the nodes is so on the whole domain, and not only where the mass is."""
    is_redundant = outcome.redundancy is not None
    if not (is_redundant or outcome.verdict.faces) or not continuum.integral.is_steep:
        return True
    at_nodes = continuum.columns(rule)[:, :-1]
    spreads = abs(at_nodes).mean(axis=0) + abs(continuum.columns.offset[:-1])
    spreads = np.where(spreads > 0, spreads, 1)
    ties = (
        list(null_space(np.linalg.qr((at_nodes - at_nodes[0]) / spreads, mode="r"), rcond=1e-13).T / spreads)
        if is_redundant
        else []
    )
    ties += [continuum.multipliers(y) for y in outcome.certificate.touching[: outcome.verdict.faces]]
    probe = mesh.probe().rule
    columns = continuum.columns(probe.take(continuum.usable(probe)))[:, :-1]
    sizes = abs(columns) + spreads
    return all(np.all(abs((columns - at_nodes[0]) @ y) <= 1e-9 * sizes @ abs(y)) for y in ties)


def unseen_rows(continuum: Continuum, mesh: Mesh) -> Array:
    """The rows whose feature is 0 wherever it was evaluated, as the indicator of a bin between the nodes is."""
    seen = np.zeros(continuum.size, bool)
    for grid in (mesh.grid, mesh.probe(), mesh.finer):
        for chunk in () if seen.all() else grid.chunks():
            seen |= np.any(continuum.columns(chunk.rule) != continuum.columns.offset, axis=0)[:-1]
    return ~seen


def is_unopposed(continuum: Continuum, stages: list[Stage]) -> bool:
    """Whether, between the last two windows, no row moved towards a bound and no penalised row moved at all."""
    if len(stages) < 2:
        return False
    before, after = stages[-2].law, stages[-1].law
    drift = (after.residuals - before.residuals)[:-1]
    drift = np.where(abs(drift) > 1e-6 * after.spreads[:-1], drift, 0)
    penalised = (part for term, part in continuum.parts(drift) if not isinstance(term.function, ConvexSet))
    return not any(part.any() for part in penalised) and not continuum.excess(1e200 * np.sign(drift)).any()


def _growth(drops: Array) -> float:
    """The power k in −log q = a rᵏ + b log r + c, from the last values on a ladder of 16 rungs to an octave.

    Second differences in log r remove b and c. Within their error of a whole number, k is that number.
    """
    second = np.diff(drops[-1 - 3 * RUNGS :: RUNGS], 2)
    if not (second > 0).all():
        return 0.0
    power = float(np.log2(second[1] / second[0]) * 16 / RUNGS)
    return float(np.ceil(power)) if np.ceil(power) - power < 2e-3 * power**4 else power
