"""Functions of a square matrix, held flat. If one requires symmetry, its conjugate ignores the skew part."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions import (
    Array,
    Data,
    Formula,
    LinearMap,
    Matrix,
    compared,
    filled,
    relation,
    symmetric_part,
)
from divmin.expressions.operations import log_det, matrix_power
from divmin.functions.base import Conic, ConvexSet, Function, Reason, Statement
from divmin.functions.boxes import EVERYTHING
from divmin.functions.cones import ROUNDING, Cone, signed


@dataclass(frozen=True, eq=False)
class Symmetric(Cone):
    """X = σXᵀ, for a sign σ. The symmetric and the skew matrices are each other's polar."""

    order: int
    sign: int = 1

    @property
    def conjugate(self) -> Symmetric:
        return Symmetric(self.order, -self.sign)

    @property
    def is_polyhedral(self) -> bool:
        return True

    @property
    def hull(self) -> tuple[ConvexSet, LinearMap]:
        return EVERYTHING, self.equations

    @property
    def equations(self) -> LinearMap:
        """X ↦ Xᵢⱼ − σXⱼᵢ, on the upper triangle."""
        i, j = np.triu_indices(self.order, int(self.sign > 0))
        identity = sparse.eye_array(self.order**2, format="csr")
        differences = identity[i * self.order + j] - self.sign * identity[j * self.order + i]
        return Matrix(Data("skew" if self.sign > 0 else "sym", differences))

    def to_feasible(self, x: Array) -> Array:
        X = x.reshape(self.order, self.order)
        return (X + self.sign * X.T).ravel() / 2

    def centre(self, unit: Array) -> Array:
        return np.zeros_like(unit)

    def interior_radius(self, x: Array) -> Array:
        return np.full(x.size, np.inf)

    def conic(self, *x: cp.Expression) -> Conic:
        X = _square(x[0], self.order)
        above, below = cp.upper_tri(X), cp.upper_tri(X.T)
        equations = [above == signed(self.sign, below)] if self.order > 1 else []
        return Conic(cp.Constant(0), (*equations, cp.diag(X) == 0) if self.sign < 0 else tuple(equations))

    def notation(self, *x: Formula) -> Statement:
        X = filled(x[0], (self.order, self.order))
        return Statement(
            conditions=(compared(X, "=", X.T) if self.sign > 0 else relation(symmetric_part(X), "="),)
        )


@dataclass(frozen=True, eq=False)
class Semidefinite(Cone):
    """σ(X + Xᵀ) ⪰ 0 for a sign σ, and X = Xᵀ if ``symmetric``."""

    order: int
    symmetric: bool = False
    sign: int = 1

    @property
    def conjugate(self) -> Semidefinite:
        return Semidefinite(self.order, not self.symmetric, -self.sign)

    @property
    def hull(self) -> tuple[ConvexSet, LinearMap] | None:
        if not self.symmetric or self.order == 1:
            return None
        return replace(self, symmetric=False), Symmetric(self.order).equations

    def orientation(self, position: int = 0) -> int:
        return self.sign

    def spectrum(self, x: Array) -> tuple[Array, Array]:
        """The eigenvalues and eigenvectors of σ(X + Xᵀ)/2."""
        X = np.nan_to_num(x).reshape(self.order, self.order)
        return np.linalg.eigh(self.sign * (X / 2 + X.T / 2))

    def to_feasible(self, x: Array) -> Array:
        """Membership is judged at unit diagonal, where a large entry hides no negative eigenvalue."""
        X = np.nan_to_num(x).reshape(self.order, self.order)
        S, rounding = self.sign * (X / 2 + X.T / 2), ROUNDING * self.order
        roots = np.sqrt(np.maximum(S.diagonal(), 0))
        sizes = np.outer(roots, roots)
        is_near = np.all(abs(S) <= 2 * sizes)
        least = np.linalg.eigvalsh(S / np.where(sizes > 0, sizes, 1))[0] if is_near else -np.inf
        if least > -rounding:  # The diagonal can take a change of rounding size, as an exact 0 could not.
            change = np.diag(max(-least, 0) * S.diagonal())
        else:
            values, vectors = np.linalg.eigh(S)
            change = (vectors * np.maximum(rounding * abs(values).max() - values, 0)) @ vectors.T
        x = x + self.sign * change.ravel()
        return Symmetric(self.order).to_feasible(x) if self.symmetric else x

    def centre(self, unit: Array) -> Array:
        return self.sign * np.eye(self.order).ravel() * unit

    def interior_radius(self, x: Array) -> Array:
        """With X scaled to a unit diagonal, entries that move by r move the eigenvalues by at most nr."""
        roots = np.sqrt(abs(x[:: self.order + 1]))
        sizes = np.outer(roots, roots).ravel()
        if not sizes.all():
            return np.zeros(x.size)
        return sizes * (self.spectrum(x / sizes)[0][0] / self.order - ROUNDING)

    def conic(self, *x: cp.Expression) -> Conic:
        z = signed(self.sign, x[0])
        return Conic(cp.Constant(0), (_square(z, self.order) >> 0, *self.symmetry(z)))

    def symmetry(self, x: cp.Expression) -> tuple[cp.Constraint, ...]:
        return Symmetric(self.order).conic(x).constraints if self.symmetric else ()

    def notation(self, *x: Formula) -> Statement:
        X = self.written(x[0])
        return Statement(conditions=(relation(X, "⪰") if X.is_negative else compared(X, "⪰", 0),))

    def written(self, x: Formula) -> Formula:
        """σX, or its symmetric part if that is all that counts. A number in it fills the matrix."""
        X = filled(self.sign * x, (self.order, self.order))
        return X if self.symmetric else symmetric_part(X)


@dataclass(frozen=True, eq=False)
class LogDet(Function):
    """−log det(σX) − c inside a cone of sign σ. The conjugate has the polar cone and n − c."""

    cone: Semidefinite
    offset: float = 0

    def __call__(self, x: Array) -> float:
        values = self.cone.spectrum(x)[0]
        return float(-np.log(values).sum() - self.offset) if values[0] > 0 and not self.cone(x) else np.inf

    @property
    def conjugate(self) -> LogDet:
        return LogDet(self.cone.conjugate, self.cone.order - self.offset)

    @property
    def domain(self) -> Semidefinite:
        return self.cone

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        return LogDet(self.cone, self.offset + self.cone.order * np.log(sizes[0])), sizes

    def size(self, unit: Array) -> float:
        return float(self.cone.order)

    def conic(self, *x: cp.Expression) -> Conic:
        X = _square(signed(self.cone.sign, x[0]), self.cone.order)
        value = -cp.log_det((X + X.T) / 2)
        return Conic(value - self.offset if self.offset else value, self.cone.symmetry(x[0]))

    def notation(self, *x: Formula) -> Statement:
        X = self.cone.written(x[0])
        return Statement(-log_det(X) - self.offset, (compared(X, "≻", 0),))

    def gradient_notation(self, *x: Formula) -> Formula:
        return -self.cone.sign * matrix_power(self.cone.written(x[0]), -1)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("The gradient of log det is the inverse, so the supremum is found at an inverse:")


def _square(x: cp.Expression, order: int) -> cp.Expression:
    return cp.reshape(x, (order, order), order="C")
