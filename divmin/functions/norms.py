"""Norms. Each knows its dual, ‖y‖_* = sup of ⟨y, x⟩ over ‖x‖ ≤ 1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy.linalg import solve_triangular

from divmin.expressions import Array, Constant, Derived, Diagonal, Math, Written, formula


class Norm(ABC):
    @abstractmethod
    def __call__(self, x: Array) -> float: ...

    @property
    @abstractmethod
    def dual(self) -> Norm: ...

    @abstractmethod
    def conic(self, x: cp.Expression) -> cp.Expression: ...

    @abstractmethod
    def notation(self, x: Written) -> Math: ...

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
        return Lp(np.inf if self.p == 1 else 1 if self.p == np.inf else self.p / (self.p - 1))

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

    def notation(self, x: Written) -> Math:
        return formula("‖{x}‖{p:_}", x=x.symbol, p=self.p)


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

    def notation(self, x: Written) -> Math:
        return formula("|{x}|", x=x.symbol)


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

    def notation(self, x: Written) -> Math:
        return self.norm.notation(Diagonal(self.weights, 0).notation(x))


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

    def notation(self, x: Written) -> Math:
        part = formula("{x:a}{g:_}", x=x.symbol, g=formula("g"))
        inner = self.inner.notation(Written(part, part))
        templates = {1: "Σ{g:_} {a}", np.inf: "max{g:_} {a}"}
        return formula(
            templates.get(self.outer.p, "‖({a}){g:_}‖{p:_}"), a=inner, g=formula("g"), p=self.outer.p
        )


@dataclass(frozen=True, eq=False)
class MahalanobisNorm(Norm):
    """√(xᵀWx) for W ≻ 0, whose dual is √(yᵀW⁻¹y). With W = LLᵀ they are ‖Lᵀx‖₂ and ‖L⁻¹y‖₂."""

    W: Constant
    inverted: bool = False

    @cached_property
    def root(self) -> Constant:
        if self.inverted:
            return Derived("inverse·root·{a}", _inverse_root, (self.W,))
        return Derived("root·{a}", _root, (self.W,))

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

    def notation(self, x: Written) -> Math:
        return formula("‖{x}‖{W:_}", x=x.symbol, W=self._symbol)

    def squared_notation(self, x: Written) -> Math:
        return formula("{x:a}ᵀ{W}{x:a}", x=x.symbol, W=self._symbol)

    @property
    def _symbol(self) -> Math:
        return formula("{W:a}⁻¹", W=self.W.symbol) if self.inverted else self.W.symbol


def _root(W: Array) -> Array:
    return np.linalg.cholesky(W).T


def _inverse_root(W: Array) -> Array:
    return solve_triangular(np.linalg.cholesky(W), np.eye(len(W)), lower=True)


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

    def notation(self, x: Written) -> Math:
        if self.is_dual:
            return formula("max({a}, {b}/{k})", a=Lp(np.inf).notation(x), b=Lp(1).notation(x), k=self.k)
        return formula("‖{x}‖{k:_}", x=x.symbol, k=formula("“top” {k}", k=self.k))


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

    def notation(self, x: Written) -> Math:
        return formula("‖{x}‖{kind:_}", x=x.symbol, kind=formula("nuc" if self.nuclear else "op"))
