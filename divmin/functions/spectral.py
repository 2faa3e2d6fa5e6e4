"""Divergences of a symmetric matrix that depend on its eigenvalues alone: the entropy, and −log det.

The conjugate of h(λ(X)) is h*(λ(S)), and its gradient has the eigenvectors of S. So each conjugate has the
derivatives that Newton's method needs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack
from scipy.special import exprel, logsumexp, softmax, xlogy

from divmin.expressions import Array, Constant, Formula, Operation, Relation, literal, total
from divmin.expressions.formula import squeezed
from divmin.expressions.leaves import Identity
from divmin.expressions.operations import spectral, trace
from divmin.expressions.pen import Pen
from divmin.functions.base import Conic, ConvexSet, Function, Link, Reason, Scaled, Statement
from divmin.functions.bounds import Edge
from divmin.functions.boxes import EVERYTHING
from divmin.functions.generators.entropies import FREE_BURG, FREE_ENTROPY, NEG_ENTROPY
from divmin.functions.matrices import LogDet, Semidefinite
from divmin.functions.separable import Separable
from divmin.functions.spectraplex import (
    Mobility,
    SemidefiniteDomain,
    Spectraplex,
    majorant,
    on_matrices,
    symmetrised,
)

# A Gibbs state's diagonal is raised by this share of itself, times √n. Where its least eigenvalues underflow,
# rounding would otherwise leave it indefinite.
LIFT = 2 * float(np.finfo(float).eps)


class Spectral(Function):
    """A function of the eigenvalues, which keeps its derivatives when it is multiplied by a number."""

    def times(self, factor: Constant) -> Function:
        return self if factor.equals(1) else ScaledSpectral(self, factor)

    @property
    def generator(self) -> Separable | None:
        """h, if this is Σ h(λᵢ) over the eigenvalues of X, wherever X has the trace that is asked of it."""
        return None

    def edge_along(self, y: Array) -> Edge:
        """How f behaves on the face of its domain that y exposes. Every proper face is of singular matrices."""
        h, domain = self.generator, self.domain
        if (
            h is None
            or not isinstance(domain, SemidefiniteDomain | Spectraplex)
            or not domain.exposes_singular(y)
        ):
            return Edge.SOFT
        return Edge(int(h.domain.lower_edge))

    def hessian_at(self, s: Array) -> Mobility:
        """V ↦ ∇²f(S)V, for a flat matrix V or a column for each of several."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class ScaledSpectral(Scaled):
    """λ f(X), or λ f(S/λ), which is its conjugate."""

    f: Spectral

    @cached_property
    def conjugate(self) -> Function:
        assert isinstance(self.f.conjugate, Spectral)
        return ScaledSpectral(self.f.conjugate, self.factor, not self.inside)

    def times(self, factor: Constant) -> Function:
        return Scaled(self, factor) if self.inside else self.f.times(factor * self.factor)

    @property
    def counts_as_separable(self) -> bool:
        return self.f.counts_as_separable and not self.inside

    @property
    def is_smooth(self) -> bool:
        return self.f.is_smooth and self.inside

    @property
    def unit(self) -> float | None:
        return self.f.unit

    @property
    def generator(self) -> Separable | None:
        inner = None if self.inside else self.f.generator
        return inner and inner.times(self.factor)

    def edge_along(self, y: Array) -> Edge:
        return Edge.SOFT if self.inside else self.f.edge_along(y)

    def conic_size(self, size: int) -> int:
        return self.f.conic_size(size)

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return self.f.interior_notation(*self._arguments(x))

    def link(self, s: Array) -> Link:
        factor = float(self.factor.value)
        value, point, weights = self.f.link(s / factor)
        return Link(factor * value, point, weights / factor)

    def hessian_at(self, s: Array) -> Mobility:
        product = self.f.hessian_at(s / self.factor.value)
        return lambda V: product(V) / self.factor.value


@dataclass(frozen=True, eq=False)
class MatrixEntropy(Spectral):
    """tr(X log X − cX) for a symmetric X ⪰ 0, whose trace is τ if that is given.

    ``typical`` is the size of a diagonal entry, if something suggests one.
    """

    order: int
    shift: float = 0.0
    trace: Constant | None = None
    typical: float | None = None

    def __call__(self, x: Array) -> float:
        if self.domain(x):
            return np.inf
        values = np.maximum(np.linalg.eigvalsh(symmetrised(x, self.order)), 0)
        return float(np.sum(xlogy(values, values) - self.shift * values))

    @cached_property
    def conjugate(self) -> Function:
        return TraceExp(self)

    @cached_property
    def domain(self) -> ConvexSet:
        return Spectraplex(self.order, self.trace) if self.trace else SemidefiniteDomain(self.order)

    @property
    def counts_as_separable(self) -> bool:
        return True

    @property
    def unit(self) -> float | None:
        return self.domain.unit or self.typical

    @property
    def generator(self) -> Separable | None:
        return {0.0: NEG_ENTROPY, 1.0: FREE_ENTROPY}.get(self.shift)

    def size(self, unit: Array) -> float:
        return float(self.order * unit.mean())

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        (size,) = sizes
        trace = self.trace and literal(self.trace.value / size)
        return MatrixEntropy(self.order, self.shift - np.log(size), trace).times(literal(size)), sizes

    def conic_size(self, size: int) -> int:
        """There are 2n semidefinite cones, each with a dense block of n⁴/4 entries in a solver's matrix."""
        return 10 * size + self.order**5 // 4

    def conic(self, *x: cp.Expression) -> Conic:
        values, majorised = majorant(x[0], self.order)
        entropy = -cp.sum(cp.entr(values))
        cost = entropy - self.shift * cp.sum(values) if self.shift else entropy
        return Conic(cost, self.domain.conic(*x).constraints + majorised.constraints, majorised.choices)

    def notation(self, *x: Formula) -> Statement:
        X = x[0].reshaped(squeezed((self.order, self.order)))
        entropy = Operation("tr", (_Juxtaposed("log", (X,), _x_log_x, X.shape, True),), np.trace)
        value = (entropy if X.shape else X * np.log(X)) - self.shift * trace(X)
        return Statement(value).plus(self.domain.notation(X))

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = (
            "The supremum is at a matrix with the eigenvectors of {y}, so it is that of an entropy of numbers"
        )
        if self.trace:
            text += ". With the trace fixed, Gibbs' variational principle makes it a log-partition function"
        return Reason(text + ":", {"y": y})


@dataclass(frozen=True, eq=False)
class TraceExp(Spectral):
    """tr exp(S + (c − 1)I), or τ log tr exp S + τ(c − log τ) if the trace is fixed. Only sym S counts."""

    of: MatrixEntropy

    def __call__(self, x: Array) -> float:
        return self._spectrum(x)[0]

    @property
    def conjugate(self) -> Function:
        return self.of

    @property
    def domain(self) -> ConvexSet:
        return EVERYTHING

    @property
    def is_smooth(self) -> bool:
        return True

    def link(self, s: Array) -> Link:
        value, _, weights, vectors = self._spectrum(s)
        X = (vectors * weights) @ vectors.T
        X = (X + X.T) / 2 + np.diag(LIFT * np.sqrt(len(X)) * X.diagonal())
        if self.of.trace:
            X *= self.of.trace.value / X.trace()
        roots = np.sqrt(X.diagonal())
        return Link(value, X.ravel(), np.outer(roots, roots).ravel())

    def hessian_at(self, s: Array) -> Mobility:
        """Daleckii and Krein: in the eigenvectors of S, each entry takes a divided difference of exp."""
        _, scores, weights, U = self._spectrum(s)
        differences = np.maximum.outer(weights, weights) * exprel(-abs(np.subtract.outer(scores, scores)))

        def move(V: Array) -> Array:
            rotated = U.T @ V @ U
            if self.of.trace:  # The normaliser takes the mean score away.
                mean = rotated.diagonal(axis1=1, axis2=2) @ weights / weights.sum()
                rotated = rotated - mean[:, None, None] * np.eye(len(U))
            return U @ (differences * rotated) @ U.T

        return partial(on_matrices, move, self.of.order)

    def conic_size(self, size: int) -> int:
        return self.of.conic_size(size)

    def conic(self, *x: cp.Expression) -> Conic:
        (values, majorised), c, tau = majorant(x[0], self.of.order), self.of.shift, self.of.trace
        if tau is None:
            return majorised._replace(expression=cp.sum(cp.exp(values if c == 1 else values + (c - 1))))
        cost = cp.log_sum_exp(values)
        cost = cost + constant if (constant := c - float(np.log(tau.value))) else cost
        return majorised._replace(expression=cost if tau.equals(1) else tau.nonnegative * cost)

    def notation(self, *x: Formula) -> Statement:
        partition, c = trace(self._exponential(x[0])), self.of.shift
        if self.of.trace is None:
            return Statement(partition)
        tau = self.of.trace.formula
        level = () if self.of.trace.equals(1) else (-tau * np.log(tau),)
        return Statement(total((tau * np.log(partition), c * tau, *level)))

    def gradient_notation(self, *x: Formula) -> Formula:
        E = self._exponential(x[0])
        if self.of.trace is None:
            return E
        return self.of.trace.formula * E / trace(E)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("The supremum is at a matrix logarithm, and leaves von Neumann's entropy:")

    def _exponential(self, x: Formula) -> Formula:
        n = self.of.order
        S = Semidefinite(n).written(x)
        if self.of.trace is None:
            identity = Identity("I", np.eye(n).ravel(), shape=(n, n)).formula if n > 1 else 1
            S = S + (self.of.shift - 1) * identity
        return matrix_function("exp", S)

    def _spectrum(self, s: Array) -> tuple[float, Array, Array, Array]:
        """The value, the eigenvalues of S and of the gradient, and the eigenvectors of both."""
        n, c = self.of.order, self.of.shift
        if not np.isfinite(s).all():
            return np.inf, np.zeros(n), np.ones(n), np.eye(n)
        scores, vectors = np.linalg.eigh(symmetrised(s, n))
        if self.of.trace is None:
            weights = np.exp(scores + (c - 1))
            return float(weights.sum()), scores, weights, vectors
        tau = float(self.of.trace.value)
        return float(tau * (logsumexp(scores) + c - np.log(tau))), scores, tau * softmax(scores), vectors


@dataclass(frozen=True, eq=False)
class MatrixBurg(Spectral, LogDet):
    """−log det as the divergence of an unknown. Cholesky's factor keeps it accurate in any units."""

    typical: float | None = None

    def __call__(self, x: Array) -> float:
        root = self._root(x)
        if root is None or self.cone.symmetric and self.cone(x):
            return np.inf
        return float(-2 * np.log(root.diagonal()).sum() - self.offset)

    @cached_property
    def conjugate(self) -> MatrixBurg:
        return MatrixBurg(self.cone.conjugate, self.cone.order - self.offset)

    @property
    def counts_as_separable(self) -> bool:
        return self.cone.symmetric

    @property
    def is_smooth(self) -> bool:
        return not self.cone.symmetric

    @property
    def unit(self) -> float | None:
        return self.typical

    @property
    def generator(self) -> Separable | None:
        return FREE_BURG if self.cone.symmetric and self.offset == self.cone.order else None

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        return replace(self, offset=self.offset + self.cone.order * np.log(sizes[0]), typical=None), sizes

    def conic_size(self, size: int) -> int:
        """A solver's matrix has a dense block for a semidefinite cone of order 2n."""
        return 10 * size + size**2 // 3

    def link(self, s: Array) -> Link:
        if (X := self._inverse(s)) is None:
            return Link(np.inf, np.full(s.size, np.nan), np.ones(s.size))
        return Link(self(s), -self.cone.sign * X.ravel(), np.outer(X.diagonal(), X.diagonal()).ravel())

    def hessian_at(self, s: Array) -> Mobility:
        X = self._inverse(s)
        return partial(on_matrices, lambda V: X @ V @ X, self.cone.order)

    def _root(self, x: Array) -> Array | None:
        """The triangular R with RᵀR = σ sym X, if that is positive definite."""
        root, failed = lapack.dpotrf(self.cone.sign * symmetrised(x, self.cone.order))
        return None if failed or not np.isfinite(root).all() else root

    def _inverse(self, x: Array) -> Array | None:
        if (root := self._root(x)) is None:
            return None
        upper = np.triu(lapack.dpotri(root)[0])
        return upper + np.triu(upper, 1).T


def matrix_function(name: str, X: Formula) -> Formula:
    """exp(X) or log(X) of a symmetric matrix: NumPy's function of that name, applied to the eigenvalues."""
    function = getattr(np, name)
    if not X.shape:
        return function(X)
    return Operation(name, (X.positives_first,), partial(spectral, function), X.shape, is_symmetric=True)


@dataclass(frozen=True, eq=False)
class _Juxtaposed(Operation):
    """X f(X) as one function of X, which has a value at a singular X although f has none."""

    def written(self, pen: Pen) -> str:
        return pen.style.row(pen(self.args[0], self.binding), pen.style.prose(" "), super().written(pen))


def _x_log_x(X: Array) -> Array:
    return spectral(lambda values: xlogy(values.clip(0), values.clip(0)), X)
