"""Least-squares corrections that take a nearly feasible point of a system to feasibility within rounding."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from divmin.expressions import Array
from divmin.solve.attempt import Clock
from divmin.solve.repair.system import System
from divmin.verify.tolerances import UNIT_ROUNDOFF

AIM = 6 * UNIT_ROUNDOFF  # Well inside the checker's allowance, as its sums are taken in another order.
MOST_STEPS = 8
WAKING_STEP = 4  # From this step on, entries may leave their bounds.
NOISE_LEVELS = (1e-9, 1e-6)  # Shares of the largest entry below which an entry may be a solver's noise.
CANCELLED = 1e-7  # An entry that one step shrinks by this factor was meant to be 0.
QUICK_DENSE_WORK = 2e7  # Flops up to which a dense factorisation beats a sparse one.
MOST_DENSE_WORK = 4e9


def corrections(system: System, v: Array, clock: Clock) -> Iterator[Array]:
    """The point corrected as it stands, and then with its smallest entries set to 0."""
    yield corrected(system, v, clock)
    kept = np.count_nonzero(v)
    for level in NOISE_LEVELS:
        cleaned = np.where(abs(v) > level * abs(v).max(initial=0), v, 0)
        if np.count_nonzero(cleaned) < kept:
            kept = np.count_nonzero(cleaned)
            yield corrected(system, cleaned, clock)


def towards(system: System, v: Array, deep: Array, clock: Clock) -> Iterator[Array]:
    """Points (1 − θ)v + θ·deep, with θ just large enough to bring the curved rows inside."""
    v, deep = corrected(system, v, clock, inwards=False), corrected(system, deep, clock)
    for theta in 10.0 ** np.arange(-14, -2, 0.5):
        mixed = v + theta * (deep - v)
        z = system.A @ mixed + system.c
        if all(np.array_equal(domain.retract(z[rows]), z[rows]) for rows, domain in system.curved):
            yield corrected(system, mixed, clock, inwards=False)
            yield corrected(system, v + 4 * theta * (deep - v), clock)
            return


def corrected(system: System, v: Array, clock: Clock, inwards: bool = True) -> Array:
    """Steps of least relative size that put the equalities, and each row that has been violated, on target.

    A curved set that is violated is aimed at from further inside at each step, if ``inwards``.
    """
    v, held = system.clipped(v), system.lower == system.upper
    for step in range(MOST_STEPS):
        z, size = system.A @ v + system.c, system.absolute @ abs(v) + abs(system.c)
        if clock.expired or not np.isfinite(size).all():
            break
        target = np.clip(z, system.lower, system.upper)
        is_done = bool(np.all(abs(target - z) <= AIM * size))
        held |= target != z
        used, give = held & ~system.is_bound, np.zeros(z.size)
        for rows, domain in system.curved:
            inside = domain.retract(z[rows])
            unit = size[rows] + 1e-2 * size[rows].max()
            if inwards and np.any((excess := abs(inside - z[rows])) > AIM * size[rows]):
                unit += excess.max()
                is_done, depth = False, min(2 * 3**step * np.max(excess / unit), 0.5)
                inside = inside + depth * (domain.centre(unit) - inside)
            target[rows], used[rows] = inside if inwards else z[rows], True
            give[rows] = np.clip(np.nan_to_num(domain.room(inside)), 1e-3 * unit, unit)
        if is_done or not used.any():
            break
        weights = _weights(system, v, size, used, may_wake=step >= WAKING_STEP)
        change = _least_change(system.A[used], (target - z)[used], size[used], weights, give[used], step)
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
        room = np.where(floor < ceiling, room + 1e-4 * visible, 0)
    return np.minimum(np.maximum(abs(v), 1e-3 * visible), np.maximum(room, 0))


def _least_change(A: Any, residual: Array, size: Array, weights: Array, give: Array, step: int) -> Array:
    """The Δ with least ‖Δ/weights‖² + ‖e/give‖² such that AΔ + e = residual."""
    moving, yielding = np.flatnonzero(weights), np.flatnonzero(give)
    M = A[:, moving] @ sparse.diags_array(weights[moving])
    if yielding.size:
        M = sparse.hstack([M, sparse.diags_array(give, format="csc")[:, yielding]], format="csr")
    # Rows that contradict each other within rounding then share the miss in proportion to their terms.
    scale = size + abs(M).sum(axis=1)
    scale = np.where(scale > 0, scale, 1)
    change = np.zeros(weights.size)
    if M.nnz:
        solution = least_norm(sparse.diags_array(1 / scale) @ M, residual / scale, is_hard=step >= 2)
        change[moving] = solution[: moving.size] * weights[moving]
    return change


def least_norm(M: Any, r: Array, is_hard: bool) -> Array:
    """The shortest least-squares solution of Mv = r, for rows of size about 1.

    A pivoted QR resolves nearly dependent rows. Where that is too dear, the augmented system is factorised.
    """
    m, n = M.shape
    work = m * n * min(m, n)
    if not (np.isfinite(M.data).all() and np.isfinite(r).all()):
        return np.zeros(n)
    if work <= QUICK_DENSE_WORK or work <= MOST_DENSE_WORK and (is_hard or M.nnz > 0.2 * m * n):
        return linalg.lstsq(M.toarray(), r, cond=1e-14, lapack_driver="gelsy", check_finite=False)[0]
    # The two ridges damp singular values below the root of their product, 3·10⁻¹².
    system = sparse.block_array([[1e-8 * sparse.eye_array(n), M.T], [M, -1e-15 * sparse.eye_array(m)]])
    try:
        return splu(system.tocsc()).solve(np.concatenate([np.zeros(n), r]))[:n]
    except RuntimeError:  # SuperLU found the matrix singular.
        return np.zeros(n)
