"""Points and Gram matrices, checked."""

from collections.abc import Callable
from inspect import isfunction
from math import ceil
from typing import TypeAlias

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array, dense
from divmin.tables.aliases import TableLike

# k(X, Y), the matrix of all k(xᵢ, yⱼ).
Kernel: TypeAlias = Callable[[Array, Array], TableLike]

# The diagonal is taken from square blocks of this size, which balances wasted entries against calls.
DIAGONAL_BLOCK = 128
# A Gram matrix may be asymmetric or indefinite by this share, since a user's kernel may lose some digits.
KERNEL_ERROR = 1e-10


def points(X: TableLike, what: str = "The points") -> Array:
    """A row for each point. A flat sequence holds points of the line."""
    try:
        array = np.asarray(dense(X), float)
    except (TypeError, ValueError) as failure:
        raise ModelError(f"{what} must be numbers, in rows of equal length ({failure}).") from None
    if array.ndim > 2 or not array.size:
        raise ModelError(f"{what} have shape {array.shape}. Give at least one point, and a row for each.")
    array = array.reshape(-1, 1) if array.ndim < 2 else array
    if (bad := np.argwhere(~np.isfinite(array))).size:
        i, j = bad[0]
        raise ModelError(f"{what}: column {j} is {array[i, j]} in row {i}. Drop that row or fill in the value.")
    return array


def require_same_dimension(first: int, second: int) -> None:
    if first != second:
        raise ModelError(f"Points of {first} and {second} coordinates cannot be compared.")


def gram(kernel: Kernel, X: Array, Y: Array) -> Array:
    """The matrix of all k(xᵢ, yⱼ)."""
    if isfunction(kernel) and kernel.__module__.startswith(__package__):
        raise ModelError(f"{kernel.__name__} makes a kernel. Call it first: dm.kernels.{kernel.__name__}().")
    if not callable(kernel):
        raise ModelError(
            f"The kernel is a {type(kernel).__name__}. Give a callable k(X, Y), such as dm.kernels.rbf(gamma)."
        )
    K = np.asarray(dense(kernel(X, Y)))
    if K.shape != (len(X), len(Y)) or K.dtype.kind not in "biuf":
        raise ModelError(
            f"For {len(X):,} and {len(Y):,} points the kernel gave {K.dtype} of shape {K.shape}. "
            "It must give real numbers, with a row for each row of X and a column for each row of Y."
        )
    if not np.isfinite(K).all():
        raise ModelError("The kernel gave a value that is not finite. Rescale the points, or mend the kernel.")
    return K


def diagonal(kernel: Kernel, X: Array) -> Array:
    """Each k(xᵢ, xᵢ), without the rest of the Gram matrix."""
    blocks = np.array_split(X, ceil(len(X) / DIAGONAL_BLOCK))
    return np.concatenate([np.diag(gram(kernel, block, block)) for block in blocks]).astype(float)


def indefiniteness(K: Array, scale: Array) -> float:
    """max(−λ_min, 0) of Kᵢⱼ/√(scaleᵢ scaleⱼ). Raises if that is more than rounding explains."""
    precision = max(KERNEL_ERROR, 10 * float(np.finfo(K.dtype if K.dtype.kind == "f" else float).eps))
    K = K / np.outer(np.sqrt(scale), np.sqrt(scale))
    if abs(K - K.T).max() > precision * abs(K).max():
        raise ModelError("The Gram matrix is not symmetric. A kernel needs k(x, y) = k(y, x).")
    least, most = np.linalg.eigvalsh(K)[[0, -1]]
    if least < -precision * most:
        raise ModelError(
            f"The Gram matrix is indefinite: rescaled, its eigenvalues run from {least:.3g} to {most:.3g}. "
            "It gives no norm and no convex problem. Use a positive semidefinite kernel."
        )
    return float(max(-least, 0))
