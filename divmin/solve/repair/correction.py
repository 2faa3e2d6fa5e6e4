"""Least-squares corrections that take a nearly feasible point of a system to feasibility within rounding."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from divmin.expressions import Array
from divmin.solve.attempt import Clock
from divmin.solve.repair.factors import through_factors
from divmin.solve.repair.least_norm import least_norm
from divmin.solve.repair.system import System
from divmin.verify.tolerances import UNIT_ROUNDOFF

AIM = 6 * UNIT_ROUNDOFF  # Well inside the checker's allowance, as its sums are taken in another order.
MOST_STEPS = 8
FEW_STEPS = 3  # Large curved sets are reached in these, or else by a step towards a deep point.
WAKING_STEP = 4  # From this step on, entries may leave their bounds.
NOISE_LEVELS = (1e-9, 1e-6, 1e-3, 1)  # Shares of the largest entry below which an entry may be noise.
FACTOR_NOISE = (1e-6, 0)  # The same for the eigenvalues of a semidefinite unknown.
CANCELLED = 1e-7  # An entry that one step shrinks by this factor was meant to be 0.
SHARES_OF_DEEP = 10.0 ** np.arange(-14, -2, 0.5)  # A larger share of the deep point would open the gap.
LEAST_GIVE = (
    1e-3  # Each entry and curved row may move by this share of its size, or the step would be singular.
)
WAKING_ROOM = 1e-4  # The room of an entry at its bound. It is less still, so that the others move first.


def corrections(system: System, v: Array, clock: Clock, thorough: bool = False) -> Iterator[Array]:
    """The point corrected as it stands, and then with ever more of its smallest entries held at 0.

    In a system that is not small, the second kind is tried only if ``thorough``.
    """
    for noise in FACTOR_NOISE:
        if (factored := through_factors(system, v, noise, clock)) is not None:
            yield factored
    for zeros in islice(_noise(v), None if thorough or system.is_small else 1):
        yield correct_point(system, v, zeros, clock)


def towards(system: System, v: Array, deep: Array, clock: Clock) -> Iterator[Array]:
    """Points (1 − θ)v + θ·deep, with θ just large enough to bring the curved rows inside.

    An entry that is small even in the deep point may be one that the constraints force to 0.
    """
    for zeros in islice(_noise(deep), 3):
        start = correct_point(system, v, zeros, clock, inwards=False)
        step = correct_point(system, deep, zeros, clock) - start
        for theta in SHARES_OF_DEEP:
            z = system.A @ (start + theta * step) + system.c
            if all(np.array_equal(domain.to_feasible(z[rows]), z[rows]) for rows, domain in system.curved):
                yield correct_point(system, start + theta * step, zeros, clock, inwards=False)
                yield correct_point(system, start + 4 * theta * step, zeros, clock)
                break


def _noise(v: Array) -> Iterator[Array]:
    """No entries, and then ever more of the smallest."""
    yield np.zeros(v.size, bool)
    count = 0
    for level in NOISE_LEVELS:
        small = abs(v) <= level * abs(v).max(initial=0)
        if small.sum() > count:
            count = int(small.sum())
            yield small


def correct_point(system: System, v: Array, zeros: Array, clock: Clock, inwards: bool = True) -> Array:
    """Steps of least relative size that put the equalities, and each row that has been violated, on target.

    A curved set that is violated is aimed at from further inside at each step, if ``inwards``.
    The entries ``zeros`` are held at 0.
    """
    v, held = system.clipped(np.where(zeros, 0, v)), system.lower == system.upper
    for step in range(MOST_STEPS if system.is_small or not system.curved else FEW_STEPS):
        z, size = system.operator @ v + system.c, system.absolute @ abs(v) + abs(system.c)
        if clock.expired or not np.isfinite(size).all():
            break
        target = np.clip(z, system.lower, system.upper)
        is_done = bool(np.all(abs(target - z) <= AIM * size))
        held |= target != z
        used, give = held & ~system.is_bound, np.zeros(z.size)
        for rows, domain in system.curved:
            inside = domain.to_feasible(z[rows])
            unit = size[rows] + 1e-2 * size[rows].max()
            excess = abs(inside - z[rows])
            if inwards and np.any(excess > AIM * size[rows]):
                unit += excess.max()
                is_done, depth = False, min(2 * 3**step * np.max(excess / unit), 0.5)
                inside = inside + depth * (domain.centre(unit) - inside)
            target[rows], used[rows] = inside if inwards else z[rows], True
            give[rows] = np.clip(np.nan_to_num(domain.interior_radius(inside)), LEAST_GIVE * unit, unit)
        if is_done or not used.any():
            break
        weights = _weights(system, v, size, used, may_wake=step >= WAKING_STEP) * ~zeros
        if not weights.any():
            break
        A, residual = system.operator[used], (target - z)[used]
        change = _least_change(A, residual, size[used], weights, give[used], step, clock)
        moved = v + np.nan_to_num(change)
        v = system.clipped(np.where(abs(moved) > CANCELLED * abs(v), moved, 0))
    return v


def _weights(system: System, v: Array, size: Array, used: Array, may_wake: bool) -> Array:
    """How far each entry may move: its own size, or its distance from a bound if that is less."""
    sharpness = system.absolute.T @ np.where(used & (size > 0), 1 / size, 0)
    visible = np.where(sharpness > 0, 1 / sharpness, 0)  # The size at which an entry shows in some row.
    floor, ceiling = system.bounds[:2]
    room = np.minimum(v - floor, ceiling - v)
    if may_wake:
        room = np.where(floor < ceiling, room + WAKING_ROOM * visible, 0)
    return np.minimum(np.maximum(abs(v), LEAST_GIVE * visible), np.maximum(room, 0))


def _least_change(
    A: Any, residual: Array, size: Array, weights: Array, give: Array, step: int, clock: Clock
) -> Array:
    """The Δ with least ‖Δ/weights‖² + ‖e/give‖² such that AΔ + e = residual."""
    moving, yielding = np.flatnonzero(weights), np.flatnonzero(give)
    if sparse.issparse(A):
        M = sparse.hstack(
            [A[:, moving].multiply(weights[moving]), sparse.diags_array(give).tocsc()[:, yielding]]
        )
    else:
        M = np.hstack([A[:, moving] * weights[moving], np.diag(give)[:, yielding]])
    # Rows that contradict each other within rounding then share the miss in proportion to their terms.
    scale = size + abs(M).sum(axis=1)
    change = np.zeros(weights.size)
    if np.isfinite(scale).all() and np.isfinite(residual).all():
        scale = np.where(scale > 0, scale, 1)
        solution = least_norm(M * (1 / scale)[:, None], residual / scale, step >= FEW_STEPS, clock)
        change[moving] = solution[: moving.size] * weights[moving]
    return change
