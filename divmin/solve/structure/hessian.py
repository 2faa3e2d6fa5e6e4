"""A positive semidefinite matrix such as A W Aᵀ, either written out or known only by its products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from divmin.deadline import checkpoint
from divmin.expressions import Array
from divmin.solve.structure.units import EPSILON

MOST_PRODUCTS = 300
FEW = 60


@dataclass(frozen=True, eq=False)
class Implicit:
    """H, by its product with a vector and an estimate of its diagonal. Systems are solved to ``accuracy``."""

    product: Callable[[Array], Array]
    estimate: Array
    accuracy: float

    def __matmul__(self, v: Array) -> Array:
        checkpoint()
        return self.product(v)

    def diagonal(self) -> Array:
        return self.estimate


def inverse_times(H: Array | Implicit, g: Array, ridge: float = 0.0) -> Array:
    """H⁻¹g, with a ridge added to the equilibrated H, whose eigenvalues are kept above what can be resolved."""
    size = np.sqrt(np.maximum(H.diagonal(), 1e-300))
    if not g.any():
        return np.zeros_like(g)
    if isinstance(H, Implicit):
        ridge = max(ridge, H.accuracy**2 / 10, 1e-12)
        scaled = LinearOperator(2 * g.shape, lambda v: H @ (v / size) / size + ridge * v, dtype=float)
        return cg(scaled, g / size, rtol=H.accuracy, maxiter=MOST_PRODUCTS)[0] / size
    scaled = H / np.outer(size, size)
    scaled.flat[:: g.size + 1] += max(ridge, EPSILON * g.size * (g.size > FEW))
    root, failed = lapack.dpotrf(scaled)
    if not failed and (g.size > FEW or root.diagonal().min() ** 2 > 1e-12):
        return lapack.dpotrs(root, g / size)[0] / size
    values, vectors = np.linalg.eigh(scaled)
    return vectors @ (vectors.T @ (g / size) / np.maximum(values, 4 * EPSILON)) / size
