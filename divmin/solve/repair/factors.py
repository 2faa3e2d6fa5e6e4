"""Corrections of semidefinite unknowns through their factors X = RRᵀ, which keep them in the cone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from divmin.expressions import Array
from divmin.functions.matrices import Semidefinite
from divmin.solve.attempt import Clock
from divmin.solve.repair.system import System
from divmin.verify.tolerances import UNIT_ROUNDOFF

AIM = 4 * UNIT_ROUNDOFF  # Well inside the checker's allowance.
MOST_STEPS = 40  # Where the equalities only touch the cone, each step gains a factor of 4 and no more.
MOST_WORK = 1e9  # Flops for one step.
SINGULAR = 1e-13  # The Jacobian is singular, as RQ gives the same X for each orthogonal Q.


class MatrixBlock(NamedTuple):
    """The entries of v that are a matrix in the cone, once they are multiplied by their coefficients."""

    columns: Array
    coefficients: Array
    order: int


def through_factors(system: System, v: Array, noise: float, clock: Clock) -> Array | None:
    """Gauss–Newton steps on the equalities, in R and in the other entries. None if that does not apply.

    Eigenvalues and diagonal entries below ``noise`` times the largest are held at 0.
    """
    blocks = _blocks(system)
    if not blocks or not np.isfinite(v).all():
        return None
    equalities = (system.lower == system.upper) & ~_keeps_symmetry(system, blocks)
    if not 0 < int(equalities.sum()) ** 2 * v.size <= MOST_WORK:
        return None
    A, target = system.A[equalities].toarray(), (system.lower - system.c)[equalities]
    is_other = np.ones(v.size, bool)
    for block in blocks:
        is_other[block.columns] = False
    factors, v = [_factor(block, v, noise) for block in blocks], system.clipped(v)
    floor, ceiling = system.bounds.floor[is_other], system.bounds.ceiling[is_other]
    for _ in range(MOST_STEPS):
        # However small an entry of RRᵀ is, it is rounded as the product of two rows' lengths is.
        sizes = abs(v)
        for block, R in zip(blocks, factors, strict=True):
            lengths = np.linalg.norm(R, axis=1)
            v[block.columns] = (R @ R.T).ravel() / block.coefficients
            sizes[block.columns] = np.outer(lengths, lengths).ravel() / abs(block.coefficients)
        residual, scale = target - A @ v, abs(A) @ sizes + abs(target) + np.finfo(float).tiny
        if clock.expired or not np.isfinite(scale).all() or np.all(abs(residual) <= AIM * scale):
            break
        rest = v[is_other]
        weights = np.minimum(abs(rest), np.minimum(rest - floor, ceiling - rest))
        parts = [_jacobian(A, block, R) for block, R in zip(blocks, factors, strict=True)]
        J = np.hstack([A[:, is_other] * weights, *parts])
        scale += abs(J).max(axis=1, initial=0)
        step = linalg.lstsq(J / scale[:, None], residual / scale, cond=SINGULAR, lapack_driver="gelsy")[0]
        move, *moves = np.split(step, np.cumsum([weights.size, *(R.size for R in factors)])[:-1])
        v[is_other] = np.clip(rest + weights * move, floor, ceiling)
        factors = [R + _size(R) * dR.reshape(R.shape) for R, dR in zip(factors, moves, strict=True)]
    # A row that says an entry is 0 has no terms to round, so that entry must be 0 exactly.
    is_zero = (target == 0) & (abs(A) @ abs(v) <= 4 * AIM * abs(A) @ sizes)
    return system.clipped(np.where(A[is_zero].any(axis=0), 0, v))


def _blocks(system: System) -> list[MatrixBlock]:
    blocks = []
    for rows, cone in system.curved:
        part = system.A[rows]
        is_selection = np.all(np.diff(part.indptr) == 1) and np.unique(part.indices).size == part.shape[0]
        if isinstance(cone, Semidefinite) and is_selection and not system.c[rows].any():
            blocks.append(MatrixBlock(part.indices, cone.sign * part.data, cone.order))
    return blocks


def _keeps_symmetry(system: System, blocks: list[MatrixBlock]) -> Array:
    """The rows that every symmetric matrix meets."""
    generic = np.random.default_rng(0).uniform(1, 2, system.A.shape[1])
    for block in blocks:
        X = generic[block.columns].reshape(block.order, block.order)
        generic[block.columns] = (X + X.T).ravel() / block.coefficients
    return (system.A @ generic == 0) & (system.c == 0)


def _factor(block: MatrixBlock, v: Array, noise: float) -> Array:
    X = (v[block.columns] * block.coefficients).reshape(block.order, block.order)
    values, vectors = np.linalg.eigh((X + X.T) / 2)
    is_real = X.diagonal() > noise * X.diagonal().max()
    return (vectors * np.sqrt(abs(values)) * is_real[:, None])[:, values > max(noise * values[-1], 0)]


def _jacobian(A: Array, block: MatrixBlock, R: Array) -> Array:
    """∂⟨Aₖ, RRᵀ⟩/∂R = (Aₖ + Aₖᵀ)R, for steps that are measured by the size of R."""
    matrices = (A[:, block.columns] / block.coefficients).reshape(-1, block.order, block.order)
    return ((matrices + matrices.swapaxes(1, 2)) @ R * _size(R)).reshape(len(A), -1)


def _size(R: Array) -> Array:
    """The largest entry of R on each row, but 0 on a row that is held at 0."""
    return abs(R).max(initial=0) * R.any(axis=1, keepdims=True)
