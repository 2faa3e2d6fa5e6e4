"""Entropy normalised along chains, in the marginals of neighbouring labels. Its conjugate is log Z."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import rel_entr, softmax, xlogy

from divmin.expressions import Array, Math, Written, formula
from divmin.expressions.trellis import Trellis, at_pair, over_pairs
from divmin.functions.base import Choice, Conic, ConvexSet, Function, Link, Statement
from divmin.functions.boxes import EVERYTHING


@dataclass(frozen=True, eq=False)
class Marginals(ConvexSet):
    """μ ≥ 0, with Σ μ₁ = 1 and Σ_y′ μᵢ(y′, y) = Σ_y″ μᵢ₊₁(y, y″): the marginals of distributions on paths."""

    trellis: Trellis

    @property
    def conjugate(self) -> Function:
        return PathPartition(self.trellis, entropic=False)

    @property
    def is_own(self) -> bool:
        return True

    @property
    def is_polyhedral(self) -> bool:
        return True

    def retract(self, x: Array) -> Array:
        """The marginals of the Markov chains with the same chances of each step."""
        return self.trellis.forward(*map(_normalised, self.trellis.parts(x.clip(0))))

    def centre(self, unit: Array) -> Array:
        return self.retract(np.ones_like(unit))

    def room(self, x: Array) -> Array:
        return x

    def conic(self, *x: cp.Expression) -> Conic:
        T, (mu,) = self.trellis, x
        cut = T.chains * T.k
        constraints = [mu >= 0, cp.sum(_rows(mu[:cut], T.k), axis=1) == 1]
        if cut < T.size:
            inflow = cp.Constant(T.leaving[:: T.k] @ T.arriving, name="inflow")
            constraints.append(cp.sum(_rows(mu[cut:], T.k), axis=1) == inflow @ mu)
        return Conic(cp.Constant(0), tuple(constraints))

    def notation(self, *x: Written) -> Statement:
        mu, y, before = x[0].symbol, formula("y"), formula("y′")
        flow = formula(
            "Σ{a:_} {here} = Σ{b:_} {after}(y, y′)", a=before, b=before, here=at_pair(mu), after=mu.at("i + 1")
        )
        start = formula("Σ{y:_} {mu}(“start”, y) = 1", y=y, mu=mu.at("1"))
        return Statement(conditions=(formula("{mu} ≥ 0", mu=mu), start, flow))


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
    def is_own(self) -> bool:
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

    def notation(self, *x: Written) -> Statement:
        mu = at_pair(x[0].symbol)
        entry = formula("{mu} log({mu}/Σ{y:_} {mu})", mu=mu, y=formula("y"))
        return Statement(over_pairs(entry)).plus(self.domain.notation(*x))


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

    def notation(self, *x: Written) -> Statement:
        alpha, template = formula("α"), "log Σ{y:_} exp({a})" if self.entropic else "max{y:_} ({a})"

        def total(y: str, a: Math) -> Math:
            return formula(template, y=formula(y), a=a)

        step = total("y′", formula("{a}(y′)", a=alpha.at("i − 1")) + x[0].entry)
        value = formula("Σ{c:_} {a}", c=formula("chains"), a=total("y", formula("{a}(y)", a=alpha.at("T"))))
        return Statement(value, (formula("α₀(“start”) = 0"), formula("αᵢ(y) ≥ {a}", a=step)), (alpha,))

    def _total(self, scores: Array) -> Array:
        top = scores.max(axis=-1)
        return top + np.log(np.exp(scores - top[..., None]).sum(axis=-1)) if self.entropic else top


def _normalised(weights: Array) -> Array:
    totals = weights.sum(axis=-1, keepdims=True)
    return np.divide(weights, totals, out=np.full(weights.shape, 1 / weights.shape[-1]), where=totals > 0)


def _rows(x: cp.Expression, k: int) -> cp.Expression:
    return cp.reshape(x, (x.size // k, k), order="C")
