"""Norms. Each knows its dual, ‖y‖_* = sup of ⟨y, x⟩ over ‖x‖ ≤ 1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import cvxpy as cp
import numpy as np
from scipy.linalg import solve_triangular

from divmin.expressions import (
    Array,
    Constant,
    Derived,
    Diagonal,
    Formula,
    Index,
    Indices,
    Operation,
    lp_norm,
    matmul,
    maximum,
    over,
    squared_length,
)
from divmin.expressions.arrays import quadratic_form
from divmin.expressions.operations import matrix_power, norm
from divmin.expressions.phrases import Alias, Scripted, Sign
from divmin.functions.base import Reason


class Norm(ABC):
    @abstractmethod
    def __call__(self, x: Array) -> float: ...

    @property
    @abstractmethod
    def dual(self) -> Norm: ...

    @abstractmethod
    def conic(self, x: cp.Expression) -> cp.Expression: ...

    @abstractmethod
    def notation(self, x: Formula) -> Formula: ...

    def squared_notation(self, x: Formula) -> Formula:
        return self.notation(x) ** 2

    def metric_notation(self, x: Formula) -> Formula | None:
        """Wx, if the square of the norm is xᵀWx."""
        return None

    def reason(self, x: Formula, y: Formula) -> Reason:
        """What the dual norm is."""
        return Reason(
            "The dual of {norm} is {dual}.", {"norm": self.notation(x), "dual": self.dual.notation(y)}
        )

    @property
    def is_polyhedral(self) -> bool:
        return False

    def axis_lengths(self, size: int) -> Array:
        """The norm of each unit vector."""
        return np.ones(size)

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        """The gradient and Hessian at x, where they exist and are known."""
        return None

    @property
    def is_maximum(self) -> bool:
        """Whether the ball is a box."""
        return False


@dataclass(frozen=True)
class Lp(Norm):
    """(Σ |xⱼ|ᵖ)^(1/p), whose dual has 1/p + 1/p′ = 1."""

    p: float

    def __call__(self, x: Array) -> float:
        largest = abs(x).max()
        return float(largest * np.linalg.norm(x / largest, self.p) if 0 < largest < np.inf else largest)

    @property
    def dual(self) -> Lp:
        if self.p == 1:
            return Lp(np.inf)
        return Lp(1 if self.p == np.inf else self.p / (self.p - 1))

    @property
    def is_polyhedral(self) -> bool:
        return self.p in (1, np.inf)

    @property
    def is_maximum(self) -> bool:
        return self.p == np.inf

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        length, p = self(x), self.p
        if not length or p == np.inf or p < 2 and not x.all():
            return None
        u = abs(x) / length
        gradient = np.sign(x) * u ** (p - 1)
        if p == 1:
            return gradient, np.zeros((x.size, x.size))
        return gradient, (p - 1) / length * (np.diag(u ** (p - 2)) - np.outer(gradient, gradient))

    def conic(self, x: cp.Expression) -> cp.Expression:
        if self.p in (1, 2, np.inf):
            return cp.norm(x, self.p)
        return cp.pnorm(x, self.p, approx=False)

    def notation(self, x: Formula) -> Formula:
        return lp_norm(x, self.p)

    def squared_notation(self, x: Formula) -> Formula:
        return squared_length(x) if self.p == 2 or not x.shape else super().squared_notation(x)

    def metric_notation(self, x: Formula) -> Formula | None:
        return x if self.p == 2 or not x.shape else None

    def reason(self, x: Formula, y: Formula) -> Reason:
        if not x.shape:
            return Reason("The absolute value is its own dual.")
        if self.p == 2:
            return Reason("The Euclidean norm is its own dual.")
        return Reason("By Hölder's inequality the dual of {norm} is {dual}.", super().reason(x, y).slots)


@dataclass(frozen=True)
class Absolute(Lp):
    """|x|, which is every ℓp norm of a single number."""

    p: float = 1

    @property
    def dual(self) -> Absolute:
        return self

    @property
    def is_maximum(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class WeightedNorm(Norm):
    """‖w ∘ x‖, whose dual is ‖y / w‖_*."""

    norm: Norm
    weights: Constant

    def __call__(self, x: Array) -> float:
        return self.norm(self.weights.value * x)

    @cached_property
    def dual(self) -> Norm:
        return WeightedNorm(self.norm.dual, self.weights.reciprocal)

    @property
    def is_polyhedral(self) -> bool:
        return self.norm.is_polyhedral

    @property
    def is_maximum(self) -> bool:
        return self.norm.is_maximum

    def axis_lengths(self, size: int) -> Array:
        return self.weights.value * self.norm.axis_lengths(size)

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        w = np.broadcast_to(self.weights.value, x.shape)
        inner = self.norm.derivatives(w * x)
        return inner and (w * inner[0], np.outer(w, w) * inner[1])

    def conic(self, x: cp.Expression) -> cp.Expression:
        return self.norm.conic(cp.multiply(self.weights.expression, x))

    def notation(self, x: Formula) -> Formula:
        return self.norm.notation(Diagonal(self.weights, prod(x.shape)).notation(x))


@dataclass(frozen=True, eq=False)
class GroupNorm(Norm):
    """The outer norm of the inner norms of disjoint groups. The dual takes the dual of each."""

    groups: tuple[Array, ...]
    inner: Lp
    outer: Lp

    def __call__(self, x: Array) -> float:
        return self.outer(np.array([self.inner(x[group]) for group in self.groups]))

    @cached_property
    def dual(self) -> Norm:
        return GroupNorm(self.groups, self.inner.dual, self.outer.dual)

    @property
    def is_polyhedral(self) -> bool:
        inner = self.inner.is_polyhedral or all(group.size == 1 for group in self.groups)
        return inner and (self.outer.is_polyhedral or len(self.groups) == 1)

    def conic(self, x: cp.Expression) -> cp.Expression:
        return self.outer.conic(cp.hstack([self.inner.conic(x[group]) for group in self.groups]))

    def notation(self, x: Formula) -> Formula:
        """The groups differ in size, so x_g stands for x with 0 outside the group g."""
        g, x = Index("g", len(self.groups)), x.reshaped((prod(x.shape),)).unsigned
        masked = Operation("group", (x, g), self._masked, x.shape)
        return norm_of_entries((g,), self.inner.notation(Alias(Scripted(x, g, False), masked)), self.outer.p)

    def _masked(self, x: Array, g: int) -> Array:
        return np.where(np.isin(np.arange(np.size(x)), self.groups[g]), x, 0)


@dataclass(frozen=True, eq=False)
class MahalanobisNorm(Norm):
    """√(xᵀWx) for W ≻ 0, whose dual is √(yᵀW⁻¹y). With W = LLᵀ they are ‖Lᵀx‖₂ and ‖L⁻¹y‖₂."""

    W: Constant
    inverted: bool = False

    @cached_property
    def root(self) -> Constant:
        if self.inverted:
            return Derived(_inverse_root, (self.W,), partial(_named, "inverse root", _inverse_root))
        return Derived(_root, (self.W,), partial(_named, "root", _root))

    def __call__(self, x: Array) -> float:
        return Lp(2)(self.root.value @ x)

    @cached_property
    def dual(self) -> Norm:
        return replace(self, inverted=not self.inverted)

    def axis_lengths(self, size: int) -> Array:
        return np.linalg.norm(self.root.value, axis=0)

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        root = self.root.value
        inner = Lp(2).derivatives(root @ x)
        return inner and (root.T @ inner[0], root.T @ inner[1] @ root)

    def conic(self, x: cp.Expression) -> cp.Expression:
        return cp.norm(self.root.expression @ x, 2)

    def notation(self, x: Formula) -> Formula:
        return self.squared_notation(x) ** 0.5

    def squared_notation(self, x: Formula) -> Formula:
        return quadratic_form(x.reshaped(self._matrix.shape[:1]), self._matrix)

    def metric_notation(self, x: Formula) -> Formula:
        return matmul(self._matrix, x.reshaped(self._matrix.shape[:1])) if x.shape else self._matrix * x

    @property
    def _matrix(self) -> Formula:
        return matrix_power(self.W.formula, -1) if self.inverted else self.W.formula


def _root(W: Array) -> Array:
    return np.linalg.cholesky(W).T


def _inverse_root(W: Array) -> Array:
    return solve_triangular(np.linalg.cholesky(W), np.eye(len(W)), lower=True)


def _named(name: str, function: Callable[[Array], Array], W: Formula) -> Formula:
    return Operation(name, (W,), function, W.shape)


def norm_of_entries(at: Indices, entry: Formula, p: float) -> Formula:
    """The ℓp norm of entries that are ≥ 0."""
    return over(at, entry, sign="max") if p == np.inf else over(at, entry**p) ** (1 / p)


@dataclass(frozen=True)
class TopK(Norm):
    """The sum of the k largest |xⱼ|. Its dual, max(‖y‖∞, ‖y‖₁/k), is marked ``is_dual``."""

    k: int
    is_dual: bool = False

    def __call__(self, x: Array) -> float:
        if self.is_dual:
            return float(max(abs(x).max(), abs(x).sum() / self.k))
        return float(np.sort(abs(x))[-self.k :].sum())

    @property
    def dual(self) -> Norm:
        return TopK(self.k, not self.is_dual)

    @property
    def is_polyhedral(self) -> bool:
        return True

    def conic(self, x: cp.Expression) -> cp.Expression:
        if self.is_dual:
            return cp.maximum(cp.norm(x, np.inf), cp.norm(x, 1) / self.k)
        return cp.sum_largest(cp.abs(x), self.k)

    def notation(self, x: Formula) -> Formula:
        if self.is_dual:
            return maximum(lp_norm(x, np.inf), lp_norm(x, 1) / self.k)
        return norm(x, Sign(f"top {self.k}"), lambda values: self(np.ravel(values)))


@dataclass(frozen=True)
class Schatten(Norm):
    """The sum (nuclear) or the largest (spectral) of the singular values of x, read row by row."""

    shape: tuple[int, int]
    nuclear: bool

    def __call__(self, x: Array) -> float:
        if not np.isfinite(x).all():
            return np.inf
        return float(np.linalg.norm(x.reshape(self.shape), "nuc" if self.nuclear else 2))

    @property
    def dual(self) -> Norm:
        return Schatten(self.shape, not self.nuclear)

    def conic(self, x: cp.Expression) -> cp.Expression:
        matrix = cp.reshape(x, self.shape, order="C")
        return cp.normNuc(matrix) if self.nuclear else cp.sigma_max(matrix)

    def notation(self, x: Formula) -> Formula:
        return norm(x.reshaped(self.shape), Sign("nuc" if self.nuclear else "op"), self)
