"""A bound on a relative entropy of a given mass. Its support function is the perspective of log-sum-exp.

These two are only shown and emitted. The solvers and the checker keep the bound and the total apart.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy.special import logsumexp

from divmin.expressions import ONE, Array, Constant, Formula, Relation, total
from divmin.functions.base import Choice, Conic, ConvexSet, CostAndBounds, Function, Reason, Statement
from divmin.functions.cones import nonnegative
from divmin.functions.epigraphs import Epigraph
from divmin.functions.normalised import Normalised
from divmin.functions.separable import Gibbs


@dataclass(frozen=True, eq=False)
class EntropyBall(Function):
    """The indicator of h(p) + v ≤ 0 with Σ pᵢ = M, where h is κ Σ p log(p/q), with or without κ Σ (q − p)."""

    epigraph: Epigraph
    mass: Constant

    def __call__(self, x: Array) -> float:
        return 0.0 if self.normalised(x[:-1]) + x[-1] <= 0 else np.inf

    @cached_property
    def normalised(self) -> Normalised:
        return Normalised(self.epigraph.h, self.epigraph.sums, self.mass)

    @cached_property
    def conjugate(self) -> Function:
        return TemperedLogSumExp(self)

    @property
    def domain(self) -> ConvexSet:
        """The bound alone, which the total cuts further."""
        return self.epigraph

    def conic(self, *x: cp.Expression) -> Conic:
        bound = self.epigraph.conic(*x)
        return bound._replace(constraints=(*bound.constraints, self.normalised.domain.total_constraint(x[0])))

    def notation(self, *x: Formula) -> Statement:
        return self.epigraph.notation(*x).plus(self.normalised.domain.total_statement(x[0]))

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return self.epigraph.interior_notation(*x) + self.normalised.domain.total_statement(x[0]).conditions

    def relaxation(self, x: Formula) -> CostAndBounds:
        cost, heights = self.epigraph.relaxation(x)
        return CostAndBounds(cost.plus(self.normalised.domain.total_statement(x)), heights)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return self.epigraph.reason(x, y)._replace(premises=(self.normalised,))


@dataclass(frozen=True, eq=False)
class TemperedLogSumExp(Function):
    """λ F*(y/λ) for λ ≥ 0, where F* is log-sum-exp. At λ = 0 it is M times the largest yᵢ with qᵢ > 0."""

    of: EntropyBall

    def __call__(self, x: Array) -> float:
        y, scale = x[:-1], x[-1]
        if scale <= 0:
            return np.inf if scale < 0 else float(self.of.mass.value * y[self._support].max())
        return float(scale * self.of.normalised.conjugate(y / scale))

    @property
    def conjugate(self) -> Function:
        return self.of

    @property
    def domain(self) -> ConvexSet:
        return self.of.epigraph.conjugate.domain

    def conic(self, *x: cp.Expression) -> Conic:
        """t ≥ λ log Σ qᵢ exp(yᵢ/(κλ)) says Σ qᵢwᵢ ≤ λ, with wᵢ ≥ λ exp((yᵢ/κ − t)/λ)."""
        (y, scale), (kappa, prior, generalised), mass = x, self._gibbs, self.of.mass
        kept = self._support
        y = y if kept.all() else y[np.flatnonzero(kept)]
        y = y if kappa.equals(1) else y / kappa.expression
        q = (prior or ONE).expression
        q = q if kept.all() else cp.Constant(q.value[kept], name=q.name())
        t, w = cp.Variable(name="t"), cp.Variable(y.shape, name="w")
        constraints = cp.ExpCone(y - t, cp.promote(scale[0], y.shape), w), cp.sum(cp.multiply(q, w)) <= scale
        M = float(mass.value)
        constant = -M * np.log(M) + (M - y.size * cp.mean(q) if generalised else 0)
        value = t if M == 1 and not generalised else M * t + constant * scale[0]
        choices = Choice(t, _level, (y, q, scale)), Choice(w, _terms, (y - t, scale))
        return Conic(value if kappa.equals(1) else kappa.expression * value, constraints, choices)

    def notation(self, *x: Formula) -> Statement:
        y, scale = x
        inner = self.of.normalised.conjugate.notation(y / scale).value
        return Statement(total(scale * term for term in inner.terms), nonnegative(scale))

    def gradient_notation(self, *x: Formula) -> Formula | None:
        return self.of.normalised.conjugate.gradient_notation(x[0] / x[1])

    @property
    def _gibbs(self) -> Gibbs:
        assert self.of.epigraph.h.gibbs
        return self.of.epigraph.h.gibbs

    @property
    def _support(self) -> Array:
        prior, size = self._gibbs.prior, self.of.epigraph.sums.size
        return np.broadcast_to(prior is None or prior.is_parametric or prior.value > 0, size)


def _level(y: Array, q: Array, scale: Array) -> Array:
    top = y.max()
    return top + (scale * logsumexp((y - top) / scale, b=q) if scale > 0 else 0)


def _terms(reduced: Array, scale: Array) -> Array:
    return scale * np.exp(reduced / scale) if scale > 0 else np.zeros_like(reduced)
