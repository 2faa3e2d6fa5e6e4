"""A function of the eigenvalues of a matrix, and of some more numbers: F(X, v) = f(eig X, v).

If f does not depend on the order of the eigenvalues, then F*(Y, w) = f*(eig Y, w), by Lewis's theorem. On one
side X is a symmetric X ⪰ 0, which f's domain must imply. On the other only the symmetric part counts.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Formula, LinearMap, Operation
from divmin.functions.base import Conic, ConvexSet, Function, Reason, Statement
from divmin.functions.cones import ROUNDING
from divmin.functions.matrices import Semidefinite, Symmetric
from divmin.functions.spectraplex import majorant, symmetrised


def of_eigenvalues(f: Function, order: int, symmetric: bool) -> Function:
    return (
        EigenvalueSet(f, order, symmetric) if isinstance(f, ConvexSet) else OfEigenvalues(f, order, symmetric)
    )


@dataclass(frozen=True, eq=False)
class OfEigenvalues(Function):
    """f(eig X, v). If ``symmetric`` it is +∞ unless X = Xᵀ."""

    f: Function
    order: int
    symmetric: bool

    def __call__(self, x: Array) -> float:
        is_skew = self.symmetric and Symmetric(self.order)(x[: self.order**2])
        return np.inf if is_skew else self.f(self._spectrum(x)[0])

    @cached_property
    def conjugate(self) -> Function:
        return of_eigenvalues(self.f.conjugate, self.order, not self.symmetric)

    @property
    def domain(self) -> ConvexSet:
        return EigenvalueSet(self.f.domain, self.order, self.symmetric)

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        f, sizes = self.f.balanced(sizes)
        return replace(self, f=f), sizes

    def conic_size(self, size: int) -> int:
        """The eigenvalues take n semidefinite cones, each a dense block of n⁴/4 entries to a solver."""
        return 10 * size + self.order**5 // 4

    def conic(self, *x: cp.Expression) -> Conic:
        values, majorised = majorant(x[0], self.order)
        value, constraints, choices = self.f.conic(values, *x[1:])
        constraints += majorised.constraints + Semidefinite(self.order, self.symmetric).symmetry(x[0])
        return Conic(value, constraints, majorised.choices + choices)

    def notation(self, *x: Formula) -> Statement:
        cone = Semidefinite(self.order, self.symmetric)
        X = cone.written(x[0])
        values = Operation("eig", (X.positives_first,), np.linalg.eigvalsh, (self.order,)) if X.shape else X
        inner = self.f.notation(values, *x[1:])
        if not self.symmetric:
            return inner
        # X ⪰ 0 says that X is symmetric, and replaces the signs of the eigenvalues.
        signs = (each for each in inner.conditions if not each.free_indices)
        return inner._replace(conditions=(*signs, *cone.notation(x[0]).conditions))

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = "By von Neumann's trace inequality, the supremum is over matrices with the eigenvectors of {y}:"
        return Reason(text, {"y": y})

    def _spectrum(self, x: Array) -> tuple[Array, Array]:
        """The arguments of f, and the eigenvectors."""
        cut = self.order**2
        values, vectors = np.linalg.eigh(symmetrised(np.nan_to_num(x[:cut]), self.order))
        return np.r_[values, x[cut:]], vectors


@dataclass(frozen=True, eq=False)
class EigenvalueSet(ConvexSet, OfEigenvalues):
    """The pairs (X, v) with (eig X, v) in a set."""

    f: ConvexSet

    @property
    def is_polyhedral(self) -> bool:
        return False

    @property
    def may_open_gap(self) -> bool:
        return True

    @property
    def hull(self) -> tuple[ConvexSet, LinearMap] | None:
        if not self.symmetric or self.order == 1:
            return None
        return replace(self, symmetric=False), Symmetric(self.order).equations

    def to_feasible(self, x: Array) -> Array:
        """Move the eigenvalues, and keep the eigenvectors."""
        n = self.order
        if self.symmetric:  # The cone's own test sees a small row beside a large one, as eigenvalues do not.
            x = np.r_[Semidefinite(n, symmetric=True).to_feasible(x[: n * n]), x[n * n :]]
        given, vectors = self._spectrum(x)
        if self.symmetric:
            given[:n] = np.maximum(given[:n], 0)
        inside = self.f.to_feasible(given)
        change = (vectors * (inside - given)[:n]) @ vectors.T
        return np.r_[x[: n * n] + symmetrised(change, n).ravel(), inside[n:]]

    def centre(self, unit: Array) -> Array:
        n = self.order
        centre = self.f.centre(np.r_[np.full(n, unit[: n * n : n + 1].mean()), unit[n * n :]])
        return np.r_[np.diag(centre[:n]).ravel(), centre[n:]]

    def interior_radius(self, x: Array) -> Array:
        """Entries that move by r move the eigenvalues by at most nr."""
        n, given = self.order, self._spectrum(x)[0]
        room = self.f.interior_radius(given)
        return np.r_[np.full(n * n, room[:n].min() / n - ROUNDING * abs(given[:n]).max()), room[n:]]

    reason = OfEigenvalues.reason
