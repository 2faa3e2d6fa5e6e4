"""Functions of the inverse of a positive definite matrix: tr X⁻¹ and the matrix fraction tr XᵀP⁻¹X."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import numpy as np
from scipy.linalg import solve_triangular

from divmin.expressions import (
    ONE,
    Array,
    Constant,
    Formula,
    LinearMap,
    Number,
    compared,
    filled,
    literal,
    matmul,
    outer,
)
from divmin.expressions.algebra import scalar_and_array
from divmin.expressions.arrays import quadratic_form
from divmin.expressions.operations import matrix_power, spectral, trace
from divmin.expressions.symbols import IdentityMatrix
from divmin.functions.base import Choice, Conic, ConvexSet, Function, Reason, Statement
from divmin.functions.cones import NUDGES, ROUNDING, Cone, nonnegative, signed
from divmin.functions.matrices import Semidefinite, Symmetric


@dataclass(frozen=True, eq=False)
class TraceInverse(Function):
    """w tr (σX)⁻¹ inside a cone of sign σ. The conjugate is −2√w tr (−σY)^½ on the polar cone."""

    cone: Semidefinite
    weight: Constant = ONE

    def __call__(self, x: Array) -> float:
        n = self.cone.order
        if self.cone(x):
            return np.inf
        return float(self.weight.value * fraction(np.eye(n), _symmetric(self.cone.sign * x, n)))

    def times(self, factor: Constant) -> TraceInverse:
        return TraceInverse(self.cone, factor * self.weight)

    @property
    def conjugate(self) -> TraceRoot:
        return TraceRoot(self.cone.conjugate, self.weight)

    @property
    def domain(self) -> Semidefinite:
        return self.cone

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        return self.times(literal(1 / sizes[0])), sizes

    def size(self, unit: Array) -> float:
        return float(self.weight.value * self.cone.order / np.mean(unit))

    def conic(self, *x: cp.Expression) -> Conic:
        X = _symmetric(signed(self.cone.sign, x[0]), self.cone.order)
        return Conic(_times(self.weight, cp.tr_inv(X)), self.cone.symmetry(x[0]))

    def notation(self, *x: Formula) -> Statement:
        X = self.cone.written(x[0])
        return Statement(self.weight.formula * trace(matrix_power(X, -1)), (compared(X, "≻", 0),))

    def gradient_notation(self, *x: Formula) -> Formula:
        return -self.cone.sign * self.weight.formula * matrix_power(self.cone.written(x[0]), -2)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return _BY_EIGENVALUES


@dataclass(frozen=True, eq=False)
class TraceRoot(Function):
    """−2√w tr (σY)^½ on a cone of sign σ."""

    cone: Semidefinite
    weight: Constant = ONE

    @property
    def _root(self) -> Constant:
        return self.weight.map(partial(pow, exp=0.5))

    def __call__(self, x: Array) -> float:
        """A root would magnify the rounding of an eigenvalue near 0, so the value errs upwards there."""
        if self.cone(x):
            return np.inf
        values = self.cone.spectrum(x)[0]
        return float(-2 * self._root.value * np.sqrt(values[values > ROUNDING * values[-1]]).sum())

    @property
    def conjugate(self) -> TraceInverse:
        return TraceInverse(self.cone.conjugate, self.weight)

    @property
    def domain(self) -> Semidefinite:
        return self.cone

    def conic(self, *x: cp.Expression) -> Conic:
        """tr W^½ is the greatest tr R with RRᵀ ⪯ W."""
        n = self.cone.order
        W, R = _matrix(signed(self.cone.sign, x[0]), n), cp.Variable((n, n), name="R")
        block = cp.bmat([[W, R], [R.T, np.eye(n)]])
        root = Choice(R, _square_root, (W,))
        return Conic(-2 * _times(self._root, cp.trace(R)), (block >> 0, *self.cone.symmetry(x[0])), (root,))

    def notation(self, *x: Formula) -> Statement:
        W = self.cone.written(x[0])
        return Statement(-2 * trace(matrix_power(self.weight.formula * W, 0.5)), (compared(W, "⪰", 0),))

    def gradient_notation(self, *x: Formula) -> Formula:
        return -self.cone.sign * matrix_power(self.cone.written(x[0]) / self.weight.formula, -0.5)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return _BY_EIGENVALUES


_BY_EIGENVALUES = Reason(
    "A sum over the eigenvalues is conjugated one at a time, and a reciprocal turns into a square root:"
)


@dataclass(frozen=True, eq=False)
class _SchurCone(Cone):
    """The arguments are a square matrix, a matrix with as many rows, and a number."""

    order: int
    columns: int

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        if min(sizes[:2]) <= 0:
            return super().balanced(sizes)
        return self, [sizes[0], sizes[1], sizes[1] ** 2 / sizes[0]]

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("By Schur's complement the bound is a semidefinite block matrix, and so is its polar:")

    def _parts(self, x: Array) -> tuple[Array, Array, float]:
        n = self.order
        return x[: n * n].reshape(n, n), x[n * n : -1].reshape(n, self.columns), float(x[-1])


@dataclass(frozen=True, eq=False)
class FractionCone(_SchurCone):
    """The closure of tr XᵀP⁻¹X ≤ t with P ≻ 0, for arguments P, X and t. Only P's symmetric part counts."""

    @property
    def conjugate(self) -> FractionPolar:
        return FractionPolar(self.order, self.columns)

    def to_feasible(self, x: Array) -> Array:
        """Raise t. Where P is nearly singular it is shorter to add a little to its diagonal first."""
        P, X, t = self._parts(x)
        P = Semidefinite(self.order).to_feasible(P.ravel()).reshape(P.shape)
        candidates = [np.r_[P.ravel(), np.zeros(X.size), max(t, 0)]]
        size = abs(x).max()
        for nudge in NUDGES:
            for lift in (P.diagonal(), np.full(self.order, size)):
                lifted = P + nudge * np.diag(lift)
                level = fraction(X, _symmetric(lifted, self.order))
                candidates.append(np.r_[lifted.ravel(), X.ravel(), max(t, level)])
                if level <= t and not nudge:
                    return candidates[-1]
        return _nearest(candidates, x)

    def centre(self, unit: Array) -> Array:
        P, X, t = self._parts(unit)
        return np.r_[np.diag(P.diagonal()).ravel(), np.zeros(X.size), t]

    def interior_radius(self, x: Array) -> Array:
        """If P and t lose a share θ and ‖P^-½ X‖ gains θ√t, the bound holds while it is below (1 − 2θ)√t."""
        P, X, t = self._parts(x)
        inner = Semidefinite(self.order).interior_radius(P.ravel())
        if t <= 0 or not np.all(inner > 0):
            return np.zeros(x.size)
        theta = (1 - ROUNDING - np.sqrt(fraction(X, _symmetric(P, self.order)) / t)) / 3
        widths = np.sqrt(inner[:: self.order + 1] * t / self.columns)
        return np.nan_to_num(theta, neginf=-1) * np.r_[inner, np.repeat(widths, self.columns), t]

    def conic(self, *x: cp.Expression) -> Conic:
        P, X = _matrix(x[0], self.order), _matrix(x[1], self.order)
        if self.columns == 1:
            return Conic(cp.Constant(0), (cp.bmat([[P, X], [X.T, _matrix(x[2], 1)]]) >> 0,))
        T = cp.Variable((self.columns, self.columns), name="T")
        block = cp.bmat([[P, X], [X.T, T]])
        return Conic(cp.Constant(0), (block >> 0, cp.trace(T) <= x[2]), (Choice(T, _least_corner, (P, X)),))

    def notation(self, *x: Formula) -> Statement:
        P = Semidefinite(self.order).written(x[0])
        scalar, X = scalar_and_array(filled(x[1], (self.order, self.columns)))
        inverse = matrix_power(P, -1)
        if isinstance(X, IdentityMatrix):
            value = trace(inverse)
        elif self.order == 1:
            value = inverse * quadratic_form(X, Number(1))
        else:
            value = quadratic_form(X, inverse) if self.columns == 1 else trace(matmul(X.T, inverse, X))
        return Statement(conditions=(compared(scalar**2 * value, "≤", x[2]), compared(P, "⪰", 0)))


@dataclass(frozen=True, eq=False)
class FractionPolar(_SchurCone):
    """The closure of W ⪰ YYᵀ/(4λ) with λ > 0, for arguments −W, Y and −λ. W is ``symmetric`` in the polar."""

    symmetric: bool = True

    @property
    def conjugate(self) -> FractionCone:
        return FractionCone(self.order, self.columns)

    @property
    def hull(self) -> tuple[ConvexSet, LinearMap] | None:
        if not self.symmetric or self.order == 1:
            return None
        return FractionPolar(self.order, self.columns, symmetric=False), Symmetric(self.order).equations

    def to_feasible(self, x: Array) -> Array:
        """Raise W. Where λ is nearly 0 it is shorter to nudge λ first, or to set Y to 0."""
        W, Y, price = self._parts(-x)
        W, price = (W + W.T) / 2 if self.symmetric else W, max(price, 0)
        apex = Semidefinite(self.order, self.symmetric).to_feasible(W.ravel())
        candidates = [np.r_[apex, np.zeros(Y.size), price]]
        for nudged in price + np.array(NUDGES) * abs(x).max():
            if nudged > 0:
                shortfall = _shortfall(W, Y @ Y.T / (4 * nudged))
                candidates.append(np.r_[(W + shortfall).ravel(), Y.ravel(), nudged])
                if not shortfall.any():
                    break
        return -_nearest(candidates, -x)

    def centre(self, unit: Array) -> Array:
        W, Y, price = self._parts(unit)
        return -np.r_[np.diag(W.diagonal()).ravel(), np.zeros(Y.size), price]

    def interior_radius(self, x: Array) -> Array:
        """That of the block matrix [[W, Y/2], [Yᵀ/2, λI]] in the semidefinite cone."""
        (W, Y, price), n = self._parts(-x), self.order
        block = np.block([[W, Y / 2], [Y.T / 2, price * np.eye(self.columns)]])
        room = Semidefinite(len(block)).interior_radius(block.ravel()).reshape(block.shape)
        return np.r_[room[:n, :n].ravel(), 2 * room[:n, n:].ravel(), room[-1, -1]]

    def conic(self, *x: cp.Expression) -> Conic:
        W, Y = _matrix(signed(-1, x[0]), self.order), _matrix(x[1], self.order)
        block = cp.bmat([[W, Y / 2], [Y.T / 2, cp.sum(signed(-1, x[2])) * np.eye(self.columns)]])
        return Conic(cp.Constant(0), (block >> 0, *Semidefinite(self.order, self.symmetric).symmetry(x[0])))

    def notation(self, *x: Formula) -> Statement:
        W, price = Semidefinite(self.order, self.symmetric, -1).written(x[0]), -x[2]
        scalar, Y = scalar_and_array(filled(x[1], (self.order, self.columns)).unsigned)
        gram = outer(Y, Y) if self.columns == 1 else matmul(Y, Y.T)
        return Statement(conditions=(compared(W, "⪰", scalar**2 * gram / (4 * price)), *nonnegative(price)))


def fraction(X: Array, P: Array) -> float:
    """tr XᵀP⁻¹X by Cholesky's method, which rows of different sizes do not upset. It is +∞ unless P ≻ 0.

    A row of P that is 0 is left out if that row of X is 0 too.
    """
    kept = P.any(axis=1) | X.any(axis=1)
    if not kept.any():
        return 0.0
    try:
        root = np.linalg.cholesky(P[np.ix_(kept, kept)])
    except np.linalg.LinAlgError:
        return np.inf
    value = np.sum(solve_triangular(root, X[kept], lower=True, check_finite=False) ** 2)
    return float(np.inf if np.isnan(value) else value)


def _shortfall(W: Array, floor: Array) -> Array:
    """The positive part of floor − W. It is taken at unit diagonal, where a large entry hides no small one."""
    roots = np.sqrt(np.maximum(abs(W.diagonal()), floor.diagonal()))
    scales = np.where(roots > 0, roots, 1)
    sizes = np.outer(scales, scales)
    scaled = np.nan_to_num((floor - W / 2 - W.T / 2) / sizes)
    part = sizes * spectral(lambda values: np.maximum(values, 0), scaled)
    return (part + part.T) / 2


def _nearest(candidates: list[Array], x: Array) -> Array:
    return min(candidates, key=lambda each: float(np.nan_to_num(abs(each - x).sum(), nan=np.inf)))


def _least_corner(P: Array, X: Array) -> Array:
    """XᵀP⁺X, with P taken at unit diagonal."""
    roots = np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1))[:, None]
    inverse = np.linalg.pinv((P + P.T) / (2 * roots * roots.T), hermitian=True)
    return (X / roots).T @ inverse @ (X / roots)


def _square_root(W: Array) -> Array:
    return spectral(lambda values: np.sqrt(np.maximum(values, 0)), (W + W.T) / 2)


def _times(weight: Constant, x: cp.Expression) -> cp.Expression:
    return x if weight.equals(1) else weight.nonnegative * x


def _matrix(x: cp.Expression, rows: int) -> cp.Expression:
    return cp.reshape(x, (rows, x.size // rows), order="C")


def _symmetric(x: Array | cp.Expression, order: int) -> Array:
    X = x.reshape((order, order), order="C")
    return (X + X.T) / 2
