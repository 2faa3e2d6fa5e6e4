"""The named kernels. Their parameters mean what they do in scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np
import scipy  # It loads a submodule on first use, and scipy.spatial is slow to import.

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.kernels.gram import points, require_same_dimension
from divmin.tables.aliases import TableLike


@dataclass(frozen=True, repr=False)
class NamedKernel:
    """A kernel that prints as it was made, and takes points in any form."""

    name: str
    formula: Callable[[Array, Array], Array]

    def __call__(self, X: TableLike, Y: TableLike | None = None) -> Array:
        left, right = points(X), points(X if Y is None else Y)
        require_same_dimension(left.shape[1], right.shape[1])
        return self.formula(left, right)

    def __repr__(self) -> str:
        return self.name


def linear() -> NamedKernel:
    """k(x, y) = ⟨x, y⟩."""
    return NamedKernel("linear()", inner_products)


def polynomial(degree: int = 3, gamma: float = 1.0, coef0: float = 1.0) -> NamedKernel:
    """k(x, y) = (γ⟨x, y⟩ + c)ᵈ, for a whole degree d ≥ 1 and c = coef0 ≥ 0."""
    if not isinstance(degree, Integral) or degree < 1:
        raise ModelError(f"The degree is {degree!r}. Give a whole number ≥ 1.")
    if not isinstance(coef0, Real) or not 0 <= float(coef0) < np.inf:
        raise ModelError(
            f"coef0 is {coef0!r}. Give a number ≥ 0, as a negative one makes the kernel indefinite."
        )
    name = f"polynomial(degree={degree}, gamma={_checked_gamma(gamma):g}, coef0={coef0:g})"
    return NamedKernel(name, partial(_polynomial, degree=degree, gamma=gamma, coef0=coef0))


def rbf(gamma: float = 1.0) -> NamedKernel:
    """k(x, y) = exp(−γ‖x − y‖₂²). A bandwidth σ is γ = 1/(2σ²)."""
    return NamedKernel(
        f"rbf(gamma={_checked_gamma(gamma):g})", partial(_decaying, gamma=gamma, metric="sqeuclidean")
    )


def laplacian(gamma: float = 1.0) -> NamedKernel:
    """k(x, y) = exp(−γ‖x − y‖₁)."""
    return NamedKernel(
        f"laplacian(gamma={_checked_gamma(gamma):g})", partial(_decaying, gamma=gamma, metric="cityblock")
    )


def spline() -> NamedKernel:
    """The cubic smoothing spline's kernel, with ‖f‖² = f(0)² + f′(0)² + ∫ f″², multiplied over the coordinates.

    On the line k(x, y) = 1 + xy + m²(3M − m)/6, with m and M the smaller and larger of |x| and |y|.
    The last term is absent where x and y differ in sign.
    """
    return NamedKernel("spline()", _spline)


def inner_products(X: Array, Y: Array) -> Array:
    return X @ Y.T


def _polynomial(X: Array, Y: Array, degree: int, gamma: float, coef0: float) -> Array:
    return (gamma * X @ Y.T + coef0) ** degree


def _decaying(X: Array, Y: Array, gamma: float, metric: str) -> Array:
    return np.exp(-gamma * scipy.spatial.distance.cdist(X, Y, metric))


def _spline(X: Array, Y: Array) -> Array:
    K = np.ones((len(X), len(Y)))
    for x, y in zip(X.T, Y.T, strict=True):
        xy = np.outer(x, y)
        m, M = np.minimum.outer(abs(x), abs(y)), np.maximum.outer(abs(x), abs(y))
        K *= 1 + xy + (xy > 0) * m**2 * (3 * M - m) / 6
    return K


def _checked_gamma(gamma: float) -> float:
    if not isinstance(gamma, Real) or not 0 < float(gamma) < np.inf:
        raise ModelError(f"gamma is {gamma!r}. Give a positive number.")
    return float(gamma)
