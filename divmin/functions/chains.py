"""Entropy normalised along chains, in the marginals of neighbouring labels. Its conjugate is log Z."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import rel_entr, softmax, xlogy

from divmin.expressions import ZERO, Array, Formula, Symbol, compared, exp, log, relation
from divmin.expressions.phrases import Ranging, Sign, call
from divmin.expressions.symbols import UNIT
from divmin.expressions.trellis import EARLIER_LABEL, LABEL, POSITION, Trellis, at_pair, over_pairs
from divmin.functions.base import GIBBS_PRINCIPLE, Choice, Conic, ConvexSet, Function, Link, Reason, Statement
from divmin.functions.boxes import EVERYTHING

_START = Sign("start")


@dataclass(frozen=True, eq=False)
class Marginals(ConvexSet):
    """μ ≥ 0, with Σ μ₁ = 1 and Σ_y′ μᵢ(y′, y) = Σ_y″ μᵢ₊₁(y, y″): the marginals of distributions on paths."""

    trellis: Trellis

    @property
    def conjugate(self) -> Function:
        return PathPartition(self.trellis, entropic=False)

    @property
    def counts_as_separable(self) -> bool:
        return True

    @property
    def is_polyhedral(self) -> bool:
        return True

    def to_feasible(self, x: Array) -> Array:
        """The marginals of the Markov chains with the same chances of each step."""
        return self.trellis.forward(*map(_normalised, self.trellis.parts(x.clip(0))))

    def centre(self, unit: Array) -> Array:
        return self.to_feasible(np.ones_like(unit))

    def interior_radius(self, x: Array) -> Array:
        return x

    def conic(self, *x: cp.Expression) -> Conic:
        T, (mu,) = self.trellis, x
        cut = T.chains * T.k
        constraints = [mu >= 0, cp.sum(_rows(mu[:cut], T.k), axis=1) == 1]
        if cut < T.size:
            inflow = cp.Constant(T.leaving[:: T.k] @ T.arriving, name="inflow")
            constraints.append(cp.sum(_rows(mu[cut:], T.k), axis=1) == inflow @ mu)
        return Conic(cp.Constant(0), tuple(constraints))

    def notation(self, *x: Formula) -> Statement:
        (mu,) = x
        arriving = Ranging("Σ", EARLIER_LABEL, at_pair(mu))
        leaving = Ranging("Σ", EARLIER_LABEL, call(mu.at(POSITION + 1), LABEL, EARLIER_LABEL))
        first = Ranging("Σ", LABEL, call(mu.at(UNIT), _START, LABEL))
        return Statement(
            conditions=(relation(mu, "≥"), compared(first, "=", 1), compared(arriving, "=", leaving))
        )


@dataclass(frozen=True, eq=False)
class PathEntropy(Function):
    """Σ μᵢ(y′, y) log(μᵢ(y′, y)/Σ_y μᵢ(y′, y)): the least Σ p log p over paths, given the marginals μ."""

    trellis: Trellis

    def __call__(self, x: Array) -> float:
        if np.any(x < 0) or self.domain(x):
            return np.inf
        first, later = self.trellis.parts(x)
        return float(xlogy(first, first).sum() + rel_entr(later, later.sum(axis=2, keepdims=True)).sum())

    @property
    def conjugate(self) -> Function:
        return PathPartition(self.trellis)

    @property
    def domain(self) -> ConvexSet:
        return Marginals(self.trellis)

    @property
    def counts_as_separable(self) -> bool:
        return True

    @property
    def unit(self) -> float:
        return self.trellis.positions / self.trellis.size

    def size(self, unit: Array) -> float:
        return float(self.trellis.positions)

    def conic(self, *x: cp.Expression) -> Conic:
        T, (mu,) = self.trellis, x
        cut = T.chains * T.k
        value = -cp.sum(cp.entr(mu[:cut]))
        if cut < T.size:
            totals = sparse.kron(sparse.eye_array(len(T.previous) * T.k), np.ones((T.k, T.k)), format="csr")
            value += cp.sum(cp.rel_entr(mu[cut:], cp.Constant(totals, name="row_totals") @ mu[cut:]))
        return Conic(value, self.domain.conic(mu).constraints[1:])

    def notation(self, *x: Formula) -> Statement:
        mu = at_pair(x[0])
        return Statement(over_pairs(mu * log(mu / Ranging("Σ", LABEL, mu)))).plus(self.domain.notation(*x))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason(
            "By Gibbs' variational principle, the conjugate of an entropy is a log-partition function:"
        )


@dataclass(frozen=True, eq=False)
class PathPartition(Function):
    """Σ over the chains of log Σ_paths exp Σᵢ sᵢ(yᵢ₋₁, yᵢ). If not ``entropic``, the best path's score."""

    trellis: Trellis
    entropic: bool = True

    def __call__(self, x: Array) -> float:
        return float(self._total(self.outlook(x)[0]).sum())

    @property
    def conjugate(self) -> Function:
        return PathEntropy(self.trellis) if self.entropic else Marginals(self.trellis)

    @property
    def domain(self) -> ConvexSet:
        return EVERYTHING

    @property
    def is_smooth(self) -> bool:
        return self.entropic

    def outlook(self, s: Array) -> tuple[Array, Array]:
        """The score of each first label and each later step, with all that may follow it."""
        T, (first, later) = self.trellis, self.trellis.parts(s)
        beta = T.backward(later, lambda scores, _: self._total(scores))
        return first + beta[: T.chains], later + beta[T.chains :, None]

    def link(self, s: Array) -> Link:
        first, later = self.outlook(s)
        mu = self.trellis.forward(softmax(first, axis=-1), softmax(later, axis=-1))
        return Link(float(self._total(first).sum()), mu, mu * (1 - mu).clip(0))

    def hessian_at(self, s: Array) -> Callable[[Array], Array]:
        """V ↦ the covariance of each step's indicator with the sum of V along the path."""
        T, (start, chances) = self.trellis, (softmax(part, axis=-1) for part in self.outlook(s))
        mu = T.parts(T.forward(start, chances))[1]

        def product(V: Array) -> Array:
            first, later = T.parts(V.reshape(T.size, -1))
            ahead = T.backward(later, lambda values, pairs: (chances[pairs, :, None] @ values)[:, :, 0])
            first = first + ahead[: T.chains]
            first = start[..., None] * (first - start[:, None] @ first)
            surprise = later + ahead[T.chains :, None] - ahead[T.previous, :, None]
            return T.forward(first, chances[..., None], mu[..., None] * surprise).reshape(V.shape)

        return product

    def conic(self, *x: cp.Expression) -> Conic:
        """The forward recursion, as inequalities that the least value makes tight."""
        T, (s,), total = self.trellis, x, cp.log_sum_exp if self.entropic else cp.max
        cut, alpha = T.chains * T.k, cp.Variable(T.positions * T.k, name="alpha")
        constraints = [alpha[:cut] >= s[:cut]]
        if cut < T.size:
            by_arrival = np.arange(T.size - cut).reshape(-1, T.k, T.k).swapaxes(1, 2).ravel()
            scores = s[cut + by_arrival] + cp.Constant(T.leaving[by_arrival], name="previous") @ alpha
            constraints.append(alpha[cut:] >= total(_rows(scores, T.k), axis=1))
        value = cp.sum(total(_rows(alpha, T.k)[T.last], axis=1))
        return Conic(value, tuple(constraints), (Choice(alpha, self.forward_scores, x),))

    def forward_scores(self, s: Array) -> Array:
        """αᵢ(y), the total over y′ of αᵢ₋₁(y′) + sᵢ(y′, y)."""
        T, (first, later) = self.trellis, self.trellis.parts(s)
        alpha = np.empty((T.positions, T.k))
        alpha[: T.chains] = first
        for before, here, pairs in T.steps:
            alpha[here] = self._total((alpha[before, :, None] + later[pairs]).swapaxes(1, 2))
        return alpha.ravel()

    def notation(self, *x: Formula) -> Statement:
        alpha = Symbol("α", (self.trellis.positions * self.trellis.k,), self)

        def best(label: Formula, score: Formula) -> Formula:
            return log(Ranging("Σ", label, exp(score))) if self.entropic else Ranging("max", label, score)

        step = best(EARLIER_LABEL, call(alpha.at(POSITION - 1), EARLIER_LABEL) + x[0].at(POSITION))
        value = Ranging("Σ", Sign("chains"), best(LABEL, call(alpha.at(Symbol("T")), LABEL)))
        start = compared(call(alpha.at(ZERO), _START), "=", 0)
        return Statement(value, (start, compared(call(alpha.at(POSITION), LABEL), "≥", step)), (alpha,))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return GIBBS_PRINCIPLE

    def _total(self, scores: Array) -> Array:
        top = scores.max(axis=-1)
        return top + np.log(np.exp(scores - top[..., None]).sum(axis=-1)) if self.entropic else top


def _normalised(weights: Array) -> Array:
    totals = weights.sum(axis=-1, keepdims=True)
    return np.divide(weights, totals, out=np.full(weights.shape, 1 / weights.shape[-1]), where=totals > 0)


def _rows(x: cp.Expression, k: int) -> cp.Expression:
    return cp.reshape(x, (x.size // k, k), order="C")
