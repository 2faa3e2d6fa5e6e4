"""Block coordinate descent on the dual, for relative entropy under given margins.

The levels of one margin share no point, so the best multipliers of that margin have a closed form:
yⱼ falls by κ log(bⱼ/mⱼ), where mⱼ is the level's present total. That is iterative proportional fitting.
"""

from typing import NamedTuple

import numpy as np

from divmin.expressions import Array, Point
from divmin.functions import Normalised, Separable
from divmin.solve.attempt import Clock
from divmin.solve.structure.cells import MergedColumns
from divmin.solve.structure.parts import Grouping
from divmin.solve.structure.split import Split

FITTED = 1e-14  # The relative miss of a total that its rounding explains.
ROUGH_ABOVE = 1e-9  # While some total misses by more, the error of a running sum does not matter.
SLOWEST_RATE = 0.5  # Where a sweep does not halve the miss, Newton's method is quicker.
FIRST_SWEEPS = 2  # These may be slower, as they start far off.


class MarginFit(NamedTuple):
    """What to add to the multipliers, and whether the margins then hold to rounding."""

    step: Array
    is_exact: bool


def fitted_margins(split: Split, point: Point, clock: Clock) -> MarginFit | None:
    """Sweeps from the primal point of some multipliers. None if the problem is not of this kind."""
    if len(split.blocks) != 1 or not split.size or not split.is_equality.all():
        return None
    x, f, A, _ = split.blocks[0]
    entropy = f.f if isinstance(f, Normalised) and f.sums.rows == 1 else f
    if not (isinstance(entropy, Separable) and entropy.gibbs and all(part.margins for part in A.parts)):
        return None
    if isinstance(A, MergedColumns):
        weights, A = A.cells.totals(point[x]), A.distinct
    else:
        weights = point[x].copy()
    margins = [margin for part in A.parts for margin in part.margins]
    targets = split.to_feasible(np.zeros(split.size)) - split.offset
    ends = np.cumsum([margin.count for margin in margins])[:-1]

    log_factors, miss = np.zeros(split.size), np.inf
    sweeps = 0
    while miss > FITTED and not clock.expired:
        factors = _sweep(weights, margins, np.split(targets, ends), roughly=miss > ROUGH_ABOVE)
        if not np.all((factors > 0) & np.isfinite(factors)):
            return None  # A target of 0, or an empty level with a target, has no finite multiplier.
        log_factors += np.log(factors)
        before, miss, sweeps = miss, float(abs(factors - 1).max()), sweeps + 1
        is_first_exact_sweep = miss <= ROUGH_ABOVE < before
        if sweeps > FIRST_SWEEPS and miss > SLOWEST_RATE * before and not is_first_exact_sweep:
            break
    return MarginFit(-float(entropy.gibbs.temperature.value) * log_factors, miss <= FITTED)


def _sweep(weights: Array, margins: list[Grouping], targets: list[Array], roughly: bool) -> Array:
    """Scales the weights, in place, to each margin in turn. Returns the factor of each level."""
    factors = []
    for margin, target in zip(margins, targets, strict=True):
        totals = margin.totals(weights, roughly)
        factors.append(np.where(totals == target, 1, target / totals))
        weights *= margin.spread(factors[-1])
    return np.concatenate(factors)
