"""What no finite problem can show: whether a witness or a tail still holds between and beyond the nodes.

The answers go to the checker, and the thresholds are the checker's.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy.linalg import null_space

from divmin.density.discretisation import Continuum
from divmin.density.solution import Law
from divmin.expressions import Array
from divmin.functions import ConvexSet
from divmin.quadrature import Mesh, Rule, local_maxima
from divmin.solve import Outcome
from divmin.verify.tolerances import (
    CONSTANT_FEATURE,
    DEPENDENT_FEATURES,
    FAINT_PRIOR,
    FEATURE_ROUNDINGS,
    HIDDEN_PEAK,
    NEGLIGIBLE_MASS,
    STEADY_MOMENT,
    TAIL_SHARE,
    UNIT_ROUNDOFF,
)

HUGE = 1e200  # Beyond every finite bound, and still far from overflow.
PER_OCTAVE = 16  # A prior's tail is sampled at distances that double every so many steps.
DISTANCES = 2.0 ** np.arange(-60, 200, 1 / PER_OCTAVE)
STRIDE = 4  # The power of the tail is read from four samples, so many steps apart.
DEEP_TAIL = 200  # A prior that vanishes before it has fallen by e⁻²⁰⁰ has ended, and has not underflowed.
POWER_ERROR = 2e-3  # Times k⁴, the error of the power k that is read in that way.


def separates(continuum: Continuum, mesh: Mesh, y: Array) -> bool:
    """Whether ⟨y, c(t)⟩ exceeds ⟨y, z⟩ at every t and every allowed z, so that no density is feasible."""
    support = sum(term.function.domain.conjugate(part) for term, part in continuum.parts(y))
    return exceeds_throughout(continuum, mesh, y, support)


def exceeds_throughout(continuum: Continuum, mesh: Mesh, y: Array, level: float) -> bool:
    """Whether ⟨y, c(t)⟩ > level on the whole domain.

    The margin must exceed rounding in the window. Beyond it, features that cancel to rounding count as equal.
    """
    rows = np.flatnonzero(y)

    def shortfall(rule: Rule, in_window: bool = False) -> Array:
        columns = continuum.columns(rule)[:, rows]
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(abs(columns), posinf=HUGE)
            sizes = abs(continuum.columns.offset[rows]) + (sizes if in_window else -sizes)
            rounding = FEATURE_ROUNDINGS * UNIT_ROUNDOFF * sizes @ abs(y[rows])
            return np.nan_to_num(level - columns @ y[rows] + rounding, nan=-np.inf)

    if not (rows.size and np.isfinite(level)) or mesh.probe().tabulated(shortfall).max() >= 0:
        return False
    if unseen_rows(continuum, mesh)[rows].any():
        return False
    corners = np.array(list(product(*((lo, np.clip(0, lo, hi), hi) for lo, hi in continuum.density.box))))
    corners = corners[np.isfinite(corners).all(axis=1)]
    shortfalls = (
        shortfall(mesh.grid.rule, in_window=True),
        mesh.probe(thorough=True).tabulated(shortfall),
        shortfall(Rule.at(np.vstack([corners, local_minima(continuum, mesh, y)]))),
    )
    return all(each.max() < 0 for each in shortfalls)


def local_minima(continuum: Continuum, mesh: Mesh, y: Array) -> Array:
    """The local minima of ⟨y, c(t)⟩ on the whole domain, between the nodes too."""
    rows = np.flatnonzero(y)

    def depth(rule: Rule) -> Array:
        with np.errstate(all="ignore"):
            return -continuum.columns(rule)[:, rows] @ y[rows]

    return np.vstack([local_maxima(grid, depth).points for grid in (mesh.probe(thorough=True), mesh.finer)])


def hidden_peaks(law: Law, mesh: Mesh, accuracy: float) -> Array:
    """Local maxima of the density that carry mass, and are much higher than the nodes beside them."""
    nodes, peaks, volumes = local_maxima(mesh.probe(thorough=True), law.scores)
    if not len(peaks):
        return peaks
    seen, heights = (law.terms(Rule.at(points))[:, 0] for points in (nodes, peaks))
    spans = np.array([axis.span for axis in mesh.axes])
    is_outside = np.any((peaks < spans[:, 0]) | (peaks > spans[:, 1]), axis=1)
    with np.errstate(all="ignore"):
        is_hidden = (heights > HIDDEN_PEAK * seen) & (heights * volumes > accuracy)
    # In the window of a box the probe is coarser than the rule, so what it misses there means nothing.
    return peaks[is_hidden & (is_outside | (len(spans) == 1))]


def outruns_prior(law: Law, rule: Rule) -> bool:
    """Whether the tilt matters where the prior underflows, at the nodes or along rays from the prior's mode."""
    integral = law.continuum.integral
    if not integral.is_ratio:
        return False
    prior, masses = integral.reference(rule), law.terms(rule)[:, 0]
    if masses[prior < FAINT_PRIOR * rule.weights].sum() > NEGLIGIBLE_MASS:
        return True
    mode = rule.points[prior.argmax()]
    return any(_outruns_along(law, mode, np.array(way)) for way in product((-1, 0, 1), repeat=mode.size))


def _outruns_along(law: Law, mode: Array, direction: Array) -> bool:
    """Beyond the underflow, −log q is continued as the power of the distance that it had before."""
    integral, (lo, hi) = law.continuum.integral, law.continuum.density.box.T
    points = mode + DISTANCES[:, None] * direction
    ray = Rule.at(points[np.all((lo < points) & (points < hi), axis=1)])
    if ray.size < 2:
        return False
    q = integral.reference(ray)
    if q[-1] > FAINT_PRIOR or q.max() <= FAINT_PRIOR:
        return False
    last = np.flatnonzero(q > FAINT_PRIOR)[-1]
    drops = np.log(q.max()) - np.log(np.maximum(q[: last + 1], FAINT_PRIOR))
    if not drops[last] > DEEP_TAIL or last < 3 * STRIDE:
        return False
    with np.errstate(all="ignore"):
        continued = drops[last] * (DISTANCES[last : ray.size] / DISTANCES[last]) ** _tail_power(drops)
        return bool(np.any(law.scores(ray)[last:] > TAIL_SHARE * integral.factor * continued))


def _tail_power(drops: Array) -> float:
    """The power k in −log q = a rᵏ + b log r + c, from the last values at the ``DISTANCES``.

    Second differences in log r remove b and c. Within their error of a whole number, k is that number.
    """
    second = np.diff(drops[-1 - 3 * STRIDE :: STRIDE], 2)
    if not (second > 0).all():
        return 0.0
    power = float(np.log2(second[1] / second[0]) * PER_OCTAVE / STRIDE)
    return float(np.ceil(power)) if np.ceil(power) - power < POWER_ERROR * power**4 else power


def holds_throughout(continuum: Continuum, mesh: Mesh, rule: Rule, outcome: Outcome) -> bool:
    """Whether each combination of features that is constant at the nodes is so on the whole domain."""
    is_redundant = outcome.redundancy is not None
    if not (is_redundant or outcome.verdict.faces) or not continuum.integral.is_steep:
        return True
    at_nodes = continuum.columns(rule)[:, :-1]
    spreads = abs(at_nodes).mean(axis=0) + abs(continuum.columns.offset[:-1])
    spreads = np.where(spreads > 0, spreads, 1)
    combinations = [continuum.multipliers(y) for y in outcome.certificate.touching[: outcome.verdict.faces]]
    if is_redundant:
        R = np.linalg.qr((at_nodes - at_nodes[0]) / spreads, mode="r")
        combinations += list(null_space(R, rcond=DEPENDENT_FEATURES).T / spreads)
    probe = mesh.probe().rule
    columns = continuum.columns(probe.take(continuum.usable(probe)))[:, :-1]
    allowed = CONSTANT_FEATURE * (abs(columns) + spreads)
    return all(np.all(abs((columns - at_nodes[0]) @ y) <= allowed @ abs(y)) for y in combinations)


def unseen_rows(continuum: Continuum, mesh: Mesh) -> Array:
    """The rows whose feature is 0 wherever it was evaluated, as the indicator of a bin between the nodes is."""
    seen = np.zeros(continuum.size, bool)
    for grid in (mesh.grid, mesh.probe(), mesh.finer):
        if seen.all():
            break
        for chunk in grid.chunks():
            seen |= np.any(continuum.columns(chunk.rule) != continuum.columns.offset, axis=0)[:-1]
    return ~seen


def is_unopposed(before: Law, after: Law) -> bool:
    """Whether, as the window widened, no row moved towards a bound and no penalised row moved at all."""
    continuum = after.continuum
    drift = (after.residuals - before.residuals)[:-1]
    drift = np.where(abs(drift) > STEADY_MOMENT * after.spreads[:-1], drift, 0)
    penalised = (part for term, part in continuum.parts(drift) if not isinstance(term.function, ConvexSet))
    return not any(part.any() for part in penalised) and not continuum.excess(HUGE * np.sign(drift)).any()
