"""The facts that a verdict against a candidate may rest on. Each point is evaluated again without a solver."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice, product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.compare import Comparison
from divmin.crosscheck.local import maximise_locally
from divmin.crosscheck.marginal import error_of
from divmin.crosscheck.program import INSIDE, OUTSIDE, DualPart, DualProgram
from divmin.crosscheck.reference import Reference
from divmin.crosscheck.side import MARGIN, DualSide
from divmin.crosscheck.trees import Array

# A pull towards a point that is too weak to leave the set of optimal points.
WEAK_PULL = 1e-8
# A peak is probed at this share of its distance from 0, and must be found again to this share of the gap.
PEAK_STEP = 1e-2
# A rounded point counts as feasible only if it breaches nothing by more than this.
LAST_DIGITS = 1e-14


class Witness(NamedTuple):
    """A point x of the candidate, its value there, and that of the derived dual if they were matched."""

    x: Array | None
    theirs: float
    ours: float = np.nan


class Optimum(Enum):
    """How the candidate's optimal value stands to the primal's."""

    ABOVE = auto()  # a feasible point beats it
    EQUAL = auto()
    BELOW = auto()  # two solves agree on a lower value, and it was evaluated again
    INFEASIBLE = auto()  # two solves agree on that
    UNKNOWN = auto()


def compare_optima(reference: Reference, candidate: DualSide) -> tuple[Optimum, Witness | None]:
    target, found = reference.optimum, candidate.solution
    slack = reference.slack + error_of(found)
    if found.value == target or abs(found.value - target) <= slack:
        return Optimum.EQUAL, None
    if witness := _beating(reference, candidate):
        return Optimum.ABOVE, witness
    # With a duality gap, the derived dual stops short too.
    if not found.value < np.fmin(target, _own_optimum(reference)) - slack:
        return Optimum.UNKNOWN, None
    if np.isnan(target):
        return Optimum.UNKNOWN, None
    if not candidate.space.variables:
        return Optimum.BELOW, Witness(found.x, found.value)
    if not candidate.program.is_dcp:
        is_short = _is_peak(candidate, target - found.value) and target - found.value > 100 * slack
        return (Optimum.BELOW, Witness(found.x, found.value)) if is_short else (Optimum.UNKNOWN, None)
    again = candidate.space.compiled(candidate.program.parts).rescaled(candidate.space.unit).solve()
    if found.value == again.value == -np.inf and not any(
        np.isfinite(candidate.program(x)) for x in candidate.edge
    ):
        return Optimum.INFEASIBLE, Witness(None, -np.inf)
    if abs(again.value - found.value) <= 0.1 * min(target - found.value, reference.scale + found.size):
        for x in _drawn_in(candidate, candidate.best):
            value = candidate.program(x)
            if abs(value - found.value) <= 0.1 * (target - found.value):
                return Optimum.BELOW, Witness(x, value)
    return Optimum.UNKNOWN, None


def above(comparison: Comparison, bound: float) -> Witness | None:
    """A simple point at which the candidate exceeds the bound or, failing that, the derived dual."""
    higher = [u for u in _points(comparison) if _lead(comparison, u) > 0]
    beyond = [u for u in higher if comparison.theirs(u) > bound]
    for u in (beyond or higher)[:4]:
        for rounded in _roundings(u):
            is_kept = _lead(comparison, rounded) > 0 and (not beyond or comparison.theirs(rounded) > bound)
            if is_kept and (witness := _witness(comparison, rounded)):
                return witness
    return None


def below(comparison: Comparison) -> Witness | None:
    """A simple point at which the candidate falls short of the derived dual."""
    for u in islice((u for u in _points(comparison) if _lead(comparison, u) < 0), 4):
        for rounded in _roundings(u):
            if _lead(comparison, rounded) < 0 and (witness := _witness(comparison, rounded)):
                return witness
    return None


def only_chooses(comparison: Comparison, slack: float) -> bool:
    """Whether the candidate only chooses among multipliers that are not unique, as by pinning a potential.

    Where it falls short, a target is moved so as to make that point optimal. It must still reach the optimum.
    """
    ours, theirs, sample = comparison.ours, comparison.theirs, comparison.sample
    if comparison.map.affine is None or not theirs.program.is_dcp or comparison.only_in_candidate:
        return False
    scale, shift = comparison.map.affine
    short = [v for v in comparison.points() if _lead(comparison, comparison.map.theirs(v)) < 0]
    short, is_shown = short or comparison.only_in_reference, False
    for v, reach in product(short[:: max(len(short) // 6, 1)], (1, 30)):
        # The proximal point of the aim maximises G(v) − ⟨t, v⟩ for this t, a supergradient.
        aim = sample.centre + reach * (v - sample.centre)
        weights = 30 * (sample.scale + abs(sample.value(v))) / (ours.unit + abs(v).max()) ** 2
        x = ours.tilted(weights * (aim - ours.fibre.m), np.sqrt(weights)).x
        if x is None:
            continue
        peak = ours.image(x)
        t, height = weights * (peak - aim), ours.program(x)
        reached = theirs.tilted(-t * scale).value - t @ (scale * theirs.fibre.m + shift)
        shortfall = height - t @ peak - reached
        if shortfall > slack + accuracy.VALUE * (abs(t) @ abs(peak) + abs(height)):
            return False
        is_shown |= bool(np.isfinite(shortfall) and comparison.their_value(peak) < height - slack)
    return is_shown


def is_flat_along_a_line(comparison: Comparison) -> bool:
    """Whether the derived dual has a whole line of optimal points, as it has if a constraint is redundant."""
    ours, sample = comparison.ours, comparison.sample
    step = 100 * ours.unit * np.random.default_rng(0).standard_normal(ours.unit.size)
    weights = WEAK_PULL * sample.scale / ours.unit**2
    moves = []
    for aim in sample.best + step, sample.best - step:
        x = ours.tilted(weights * (aim - ours.fibre.m), np.sqrt(weights)).x
        moves.append(0 * step if x is None else (ours.image(x) - sample.best) / ours.unit)
    return bool(moves[0] @ moves[1] < -1)


def is_concave_towards(candidate: DualSide, x: Array) -> bool:
    """Whether the candidate is concave from its optimum to x, as one that folds u into |u| is not."""
    if candidate.program.is_dcp:
        return True
    values = np.array(
        [candidate.program(candidate.best + t * (x - candidate.best)) for t in np.linspace(0, 1, 12)]
    )
    return bool(np.all(np.diff(values, 2) <= INSIDE * abs(values).max()))


def _is_peak(candidate: DualSide, gap: float) -> bool:
    """Whether a local search has found the maximum of a candidate that is not DCP, to a small share of the gap.

    The candidate must rise towards that point from every sample, fall or level out all around it, and lead
    there again from two other starts. A search that stalls on a slope fails one of these.
    """
    program, best, top, hull = (
        candidate.program,
        candidate.best,
        candidate.solution.value,
        candidate.affine_hull,
    )
    gap = min(gap, program.size(best) + abs(top))
    starts = [x for x in candidate.inside if np.isfinite(program(x))]
    for x in starts[:16]:
        values = np.array([program(x + t * (best - x)) for t in (0, 0.5, 0.9, 0.99, 0.999)] + [top])
        if not np.all(np.diff(values) >= -accuracy.CLEAR * gap):
            return False
    rng = np.random.default_rng(0)
    for _ in range(8):
        step = hull.N @ rng.standard_normal(hull.N.shape[1])
        step *= PEAK_STEP * np.linalg.norm(best) / (np.linalg.norm(step) or 1)
        values = np.array([program(best + step), program(best - step)])
        # Where one side overflows, concavity bounds what it hides by the slope on the other.
        is_level = np.any(100 * abs(values - top) < gap / 4)
        if np.any(values > top + accuracy.CLEAR * gap) or np.isnan(values).any() and not is_level:
            return False
    again = (maximise_locally(program.parts, program.space, hull.k, hull.N, [x]).value for x in starts[1:3])
    return len(starts) >= 3 and all(abs(value - top) <= PEAK_STEP * gap for value in again)


def _own_optimum(reference: Reference) -> float:
    value = reference.side.solution.value
    return value if np.isfinite(value) else np.nan


def _beating(reference: Reference, candidate: DualSide) -> Witness | None:
    """A feasible point of the candidate that beats the primal optimum."""
    target, program, found = reference.optimum, candidate.program, candidate.solution
    if found.value <= target or not target < np.inf:
        return None
    starts = [] if found.x is None else [found.x]
    if not starts and program.is_dcp:
        # An unbounded candidate has no optimal point, so its objective is capped.
        cap = (target if np.isfinite(target) else 0) + reference.scale
        objective = sum(part.factor * cp.sum(part.tree) for part in program.terms)
        capped = DualProgram((DualPart(cp.minimum(objective, cap)), *program.constraints), candidate.space)
        x = candidate.space.compiled(capped.parts).solve().x
        starts = [] if x is None else [x]
    for start in (*starts, *candidate.inside[:12]):
        for x in _drawn_in(candidate, start):
            breach = max((part.breach(x, candidate.space) for part in program.parts), default=0.0)
            # Without an interior, a breach of δ can be worth √δ.
            margin = reference.slack + (accuracy.VALUE + np.sqrt(breach)) * program.size(x)
            if program(x) > target + margin:
                simpler = (
                    y for y in _roundings(x) if _is_clear(program, y, (target + margin + program(x)) / 2)
                )
                y = next(simpler, x)
                return Witness(y, program(y))
    return None


def _is_clear(program: DualProgram, x: Array, bound: float) -> bool:
    return program(x) > bound and all(part.breach(x, program.space) <= LAST_DIGITS for part in program.parts)


def _drawn_in(candidate: DualSide, x: Array) -> Iterator[Array]:
    """The point, and then others a little towards the centre, in case it lies just outside the domain."""
    yield x
    yield from (x + share * (candidate.centre - x) for share in (INSIDE, OUTSIDE, MARGIN))


def _lead(comparison: Comparison, u: Array) -> int:
    """1 where their function is clearly above ours, −1 where it is clearly below, and else 0."""
    v = comparison.map.ours(u)
    theirs, ours = comparison.theirs(u), comparison.sample.value(v)
    finite = [value for value in (theirs, ours) if np.isfinite(value)]
    is_fragile = comparison.theirs.is_fragile or comparison.ours.is_fragile
    if not np.isfinite(v).all() or is_fragile and not all(map(comparison.sample.is_moderate, finite)):
        return 0
    error = 10 * comparison.difference(v)[1] if len(finite) == 2 else 0
    if theirs > ours + error:
        return 1
    is_short = theirs < ours - error and (theirs == -np.inf or not comparison.theirs.is_lower_bound)
    return -1 if is_short else 0


def _points(comparison: Comparison) -> Iterator[Array]:
    """0, a few points on the axes, their optimum, and then the points at which the two were compared."""
    theirs, size = comparison.theirs, comparison.theirs.unit.size
    yield np.zeros(size)
    for j in range(min(size, 2)):
        length = 10 ** np.round(np.log10(theirs.unit[j]))
        yield from (sign * length * (np.arange(size) == j) + 0.0 for sign in (1, -1))
    yield theirs.image(theirs.hint)
    yield from map(comparison.map.theirs, comparison.points())
    yield from map(comparison.map.theirs, (*comparison.only_in_candidate, *comparison.only_in_reference))


def _roundings(u: Array) -> Iterator[Array]:
    top = int(np.floor(np.log10(abs(u).max()))) if u.any() else 0
    yield from (np.round(u, digits - top) + 0.0 for digits in range(4))
    yield u


def _witness(comparison: Comparison, u: Array) -> Witness | None:
    """The point with its hidden variables filled in, if the higher value is borne out without a solver."""
    v, theirs = comparison.map.ours(u), comparison.theirs
    values = theirs(u), comparison.sample.value(v)
    higher, point = (theirs, u) if values[0] > values[1] else (comparison.ours, v)
    x = higher.completion(point).x
    if x is None or not abs(higher.program(x) - max(values)) <= 0.1 * min(
        abs(np.diff(values)[0]), 1 + abs(max(values))
    ):
        return None
    full = theirs.completion(u).x if np.isfinite(values[0]) else None
    x = theirs.preimage(u) if full is None else full
    return Witness(np.where(abs(x) > accuracy.ROUNDING * abs(x).max(), x, 0), *values)
