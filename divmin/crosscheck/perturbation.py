"""Other data of the same kind. Whatever structure a derivation may have relied on is kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from divmin.expressions import Array


def perturbed(
    data: Mapping[str, Any], rng: np.random.Generator, strength: float, whole: bool
) -> dict[str, Any]:
    """Every number and array moved at random. Whole numbers stay unless ``whole``, and sizes always do."""
    sizes = {n for x in data.values() for n in getattr(x, "shape", ()) if n > 1}
    return {
        key: x if isinstance(x, int | np.integer) and x in sizes else _moved(x, rng, strength, whole)
        for key, x in data.items()
    }


def _moved(x: Any, rng: np.random.Generator, strength: float, whole: bool) -> Any:
    if sparse.issparse(x):
        return type(x)(_moved(x.toarray(), rng, strength, whole)) if np.prod(x.shape) < 1e7 else x
    if not isinstance(x, int | float | np.number | np.ndarray | list | tuple | pd.Series | pd.DataFrame):
        return x
    try:
        array = np.asarray(x)
    except ValueError:
        return [_moved(each, rng, strength, whole) for each in x] if isinstance(x, list | tuple) else x
    if array.dtype.kind not in ("fiu" if whole else "f") or not array.size or not np.isfinite(array).all():
        return x
    if not array.shape:
        return _number(float(array), strength * rng.standard_normal())
    moved = _array(array.astype(float), rng, strength)
    if isinstance(x, pd.Series | pd.DataFrame):
        return type(x)(moved, *x.axes)
    return moved if isinstance(x, np.ndarray) else moved.tolist()


def _number(x: float, step: float) -> float:
    """A number keeps its sign and its side of 1, as it may be a share or an order."""
    if 0 < x < 1:
        return float(expit(logit(x) + step))
    return float(1 + (x - 1) * np.exp(step) if x > 1 else x * np.exp(abs(step) + 0.1))


def _array(A: Array, rng: np.random.Generator, strength: float) -> Array:
    """Signs, zeros, symmetry, definiteness, and sums or lengths of 0 or 1 are kept, and so are labels."""
    tall = A if A.ndim < 2 or len(A) >= len(A.T) else A.T
    is_orthonormal = A.ndim == 2 and np.allclose(tall.T @ tall, np.eye(min(A.shape)))
    if np.isin(A, (-1, 0, 1)).all() or is_orthonormal:
        return A
    if A.ndim == 2 and A.shape == A.T.shape and np.allclose(A, A.T):
        d = np.exp(strength / 2 * rng.standard_normal(len(A)))
        is_normalised = any(np.allclose(sums, end) for sums in (A.sum(axis=0), np.diag(A)) for end in (0, 1))
        return A if is_normalised else A * np.outer(d, d)
    moved = A * np.exp(strength * rng.standard_normal(A.shape))
    for along in range(A.ndim):
        moved = np.where(np.all(A == 1, axis=along, keepdims=True), A, moved)
    for axis in (*range(A.ndim), None):
        if np.allclose(A.sum(axis), 0, atol=1e-9 * abs(A).max()):
            moved = moved - moved.mean(axis, keepdims=True)
        for measure in (
            np.sum,
            np.std,
            lambda B, axis, keepdims: np.sqrt(np.sum(B**2, axis, keepdims=keepdims)),
        ):
            if np.allclose(measure(A, axis, keepdims=True), 1):
                moved = moved / measure(moved, axis, keepdims=True)
    return moved
