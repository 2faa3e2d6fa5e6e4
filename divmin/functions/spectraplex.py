"""The semidefinite matrices of a given trace, and their support function, the largest eigenvalue."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Formula, LinearMap, Operation, Relation, compared, literal
from divmin.expressions.formula import squeezed
from divmin.expressions.operations import trace
from divmin.expressions.tables import trace_map
from divmin.functions.base import Choice, Conic, ConvexSet, Function, Reason, Statement
from divmin.functions.boxes import EVERYTHING
from divmin.functions.matrices import Semidefinite

Mobility = Callable[[Array], Array]

DISTINCT = 1e-3  # Eigenvalues that differ by this share of a matrix do so by far more than rounding.


@dataclass(frozen=True, eq=False)
class SemidefiniteDomain(Semidefinite):
    """X = Xᵀ ⪰ 0 as the domain of a divergence in X. Solvers move within it, and need no rows for symmetry."""

    symmetric: bool = True

    @property
    def counts_as_separable(self) -> bool:
        return True

    def exposes_singular(self, y: Array) -> bool:
        """For a y of the polar cone: whether its symmetric part is not 0, so that ⟨y, X⟩ < 0 for all X ≻ 0."""
        return bool(np.any(y[:: self.order + 1] < 0))

    def mobility(self, x: Array) -> Mobility:
        return partial(on_matrices, partial(np.matmul, symmetrised(x, self.order)), self.order)


@dataclass(frozen=True, eq=False)
class Spectraplex(ConvexSet):
    """X = Xᵀ ⪰ 0 with tr X = τ."""

    order: int
    trace: Constant

    @cached_property
    def cone(self) -> Semidefinite:
        return Semidefinite(self.order, symmetric=True)

    @cached_property
    def conjugate(self) -> Function:
        return LargestEigenvalue(self)

    @property
    def is_polyhedral(self) -> bool:
        return False

    @property
    def unit(self) -> float:
        return float(self.trace.value) / self.order

    @cached_property
    def hull(self) -> tuple[ConvexSet, LinearMap]:
        return self.cone, trace_map(self.order)

    @property
    def hull_level(self) -> Constant:
        return self.trace

    @property
    def counts_as_separable(self) -> bool:
        return True

    def exposes_singular(self, y: Array) -> bool:
        """Whether sym y is plainly no multiple of I, along which every matrix of the set goes equally far."""
        values = np.linalg.eigvalsh(symmetrised(y, self.order))
        return bool(np.ptp(values) > DISTINCT * abs(y).max())

    def mobility(self, x: Array) -> Mobility:
        """V ↦ sym(X(V − ΛI)), with the Λ that keeps the trace."""
        X = symmetrised(x, self.order)

        def move(V: Array) -> Array:
            XV = X @ V
            return XV - np.trace(XV, axis1=1, axis2=2)[:, None, None] * (X / X.trace())

        return partial(on_matrices, move, self.order)

    def to_feasible(self, x: Array) -> Array:
        """Into the cone, and then along the ray to the right trace."""
        x = self.cone.to_feasible(x)
        found, wanted = x[:: self.order + 1].sum(), float(self.trace.value)
        if abs(found - wanted) <= 4 * np.spacing(wanted):
            return x
        return x * (wanted / found) if found > 0 else self.centre(x)

    def centre(self, unit: Array) -> Array:
        return self.unit * np.eye(self.order).ravel()

    def interior_radius(self, x: Array) -> Array:
        return self.cone.interior_radius(x)

    def dilated(self, scale: Array) -> Spectraplex | None:
        return None if np.ndim(scale) else Spectraplex(self.order, literal(self.trace.value / scale))

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        return Spectraplex(self.order, literal(self.trace.value / sizes[0])), sizes

    def conic(self, *x: cp.Expression) -> Conic:
        fixed = cp.trace(cp.reshape(x[0], (self.order, self.order), order="C")) == self.trace.expression
        return Conic(cp.Constant(0), (*self.cone.conic(*x).constraints, fixed))

    def notation(self, *x: Formula) -> Statement:
        return self.cone.notation(*x).plus(Statement(conditions=(self._fixed(x[0]),)))

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return (*self.cone.interior_notation(*x), self._fixed(x[0]))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("A linear function is greatest with the whole trace on the leading eigenvector:")

    def _fixed(self, x: Formula) -> Relation:
        return compared(trace(x.reshaped(squeezed((self.order, self.order)))), "=", self.trace.formula)


@dataclass(frozen=True, eq=False)
class LargestEigenvalue(Function):
    """τ λ_max(sym S)."""

    of: Spectraplex

    def __call__(self, x: Array) -> float:
        if not np.isfinite(x).all():
            return np.inf
        return float(self.of.trace.value * _largest(symmetrised(x, self.of.order)))

    @property
    def conjugate(self) -> Function:
        return self.of

    @property
    def domain(self) -> ConvexSet:
        return EVERYTHING

    def conic(self, *x: cp.Expression) -> Conic:
        S = cp.reshape(x[0], (self.of.order, self.of.order), order="C")
        return Conic(self.of.trace.nonnegative * cp.lambda_max((S + S.T) / 2))

    def notation(self, *x: Formula) -> Statement:
        S = Semidefinite(self.of.order).written(x[0])
        return Statement(self.of.trace.formula * (Operation("λmax", (S,), _largest) if S.shape else S))


def symmetrised(x: Array, order: int) -> Array:
    """(X + Xᵀ)/2, for a flat X."""
    X = np.reshape(x, (order, order))
    return X / 2 + X.T / 2


def on_matrices(move: Mobility, order: int, V: Array) -> Array:
    """The symmetric part of a map of stacks of symmetric matrices, for a flat V or a column for each."""
    stack = V.T.reshape(-1, order, order)
    moved = move((stack + stack.swapaxes(1, 2)) / 2)
    return ((moved + moved.swapaxes(1, 2)) / 2).reshape(V.T.shape).T


def majorant(x: cp.Expression, order: int) -> tuple[cp.Variable, Conic]:
    """Sorted numbers that majorise the eigenvalues of sym X. A symmetric convex function is least at those."""
    X = cp.reshape(x, (order, order), order="C")
    X, values = (X + X.T) / 2, cp.Variable(order, name="spectrum")
    constraints = [cp.sum(values) == cp.trace(X)] + ([values[:-1] >= values[1:]] if order > 1 else [])
    constraints += [cp.lambda_sum_largest(X, k) <= cp.sum(values[:k]) for k in range(1, order)]
    eigenvalues = Choice(values, lambda x: np.linalg.eigvalsh(symmetrised(x, order))[::-1], (x,))
    return values, Conic(cp.Constant(0), tuple(constraints), (eigenvalues,))


def _largest(S: Array) -> float:
    return float(np.linalg.eigvalsh(S)[-1])
