"""The least negative entropy of a density with mean μ and second moment S, and its conjugate.

The least is that of the Gaussian, so the conjugate is the logarithm of ∫ exp(ay + cy²) dy.
"""

from __future__ import annotations

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from divmin.expressions import ONE, Array, Constant, Formula, Number, Symbol, compared, log, over, relation
from divmin.expressions.phrases import Alias
from divmin.functions.base import Choice, Conic, ConvexSet, Function, Reason, Statement
from divmin.functions.bounds import Edge
from divmin.functions.boxes import EVERYTHING, Box

_PI, _E = Alias(Symbol("π"), Number(np.pi)), Alias(Symbol("e"), Number(np.e))


@dataclass(frozen=True)
class GaussianEntropy(Function):
    """−½ Σ wᵢ log(2πe(Sᵢ − μᵢ²)), a function of μ and S, for weights w > 0."""

    weights: Constant = ONE

    def __call__(self, x: Array) -> float:
        mu, S = np.split(x, 2)
        if not np.all(mu**2 < S):
            return np.inf
        return -float(np.sum(self.weights.value * np.log(2 * np.pi * np.e * (S - mu**2)))) / 2

    @property
    def conjugate(self) -> Function:
        return GaussianPartition(weights=self.weights)

    @property
    def domain(self) -> ConvexSet:
        return Paraboloid()

    def size(self, unit: Array) -> float:
        return unit.size / 4 * float(np.mean(self.weights.value))

    def conic(self, *x: cp.Expression) -> Conic:
        mu, S = x
        logs = cp.log(S - cp.square(mu)) + np.log(2 * np.pi * np.e)
        return Conic(-cp.sum(cp.multiply(self.weights.value, logs)) / 2)

    def notation(self, *x: Formula) -> Statement:
        at = x[0].indices()
        mu, S = (z.entry(at) for z in x)
        entry = -self.weights.at(at) * log(2 * _PI * _E * (S - mu**2)) / 2
        return Statement(over(at, entry), (compared(S, ">", mu**2),))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("The conjugate of a Gaussian's entropy is its log-partition function:")


@dataclass(frozen=True)
class Paraboloid(ConvexSet):
    """S ≥ μ², entry by entry: the first two moments that a distribution can have."""

    @property
    def conjugate(self) -> Function:
        return GaussianPartition(entropic=False)

    @property
    def is_polyhedral(self) -> bool:
        return False

    def to_feasible(self, x: Array) -> Array:
        mu, S = np.split(x, 2)
        return np.concatenate([mu, np.maximum(S, mu**2)])

    def centre(self, unit: Array) -> Array:
        return unit * (np.arange(unit.size) >= unit.size // 2)

    def interior_radius(self, x: Array) -> Array:
        mu, S = np.split(x, 2)
        half = (S - mu**2) / 2
        return np.concatenate([np.sqrt(mu**2 + half.clip(0)) - abs(mu), half])

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), (cp.square(x[0]) <= x[1],))

    def notation(self, *x: Formula) -> Statement:
        return Statement(conditions=(compared(x[1], "≥", x[0] ** 2).by_entry,))


@dataclass(frozen=True)
class GaussianPartition(Function):
    """Σ aᵢ²/(−4cᵢ) + ½ wᵢ log(πwᵢ/(−cᵢ)) on c < 0. Without the logarithm it is the paraboloid's support."""

    entropic: bool = True
    weights: Constant = ONE

    def __call__(self, x: Array) -> float:
        a, c = np.split(x, 2)
        inside = c < 0
        if not np.all(inside | (c == 0) & (a == 0) & (not self.entropic)):
            return np.inf
        a, c, w = a[inside], c[inside], np.broadcast_to(self.weights.value, c.shape)[inside]
        return float(np.sum(a**2 / (-4 * c) + self.entropic * w * np.log(np.pi * w / -c) / 2))

    @property
    def conjugate(self) -> Function:
        return GaussianEntropy(self.weights) if self.entropic else Paraboloid()

    @property
    def domain(self) -> ConvexSet:
        return Cones(EVERYTHING, Box.between(-np.inf, 0, upper_edge=Edge.OPEN))

    def conic(self, *x: cp.Expression) -> Conic:
        """The cone says that t ≥ a²/(−4c)."""
        a, c = x
        t = cp.Variable(a.shape, name="t")
        cone = cp.norm(cp.vstack([a, t + c]), 2, axis=0) <= t - c
        least = Choice(t, lambda a, c: np.where(c < 0, a**2 / (-4 * c), 0), x)
        w = self.weights.value
        logs = cp.multiply(w, np.log(np.pi * w) - cp.log(-c))
        return Conic(cp.sum(t + logs / 2 if self.entropic else t), (cone,), (least,))

    def notation(self, *x: Formula) -> Statement:
        at = x[0].indices()
        a, c, w = x[0].entry(at), x[1].entry(at), self.weights.at(at)
        entry = a**2 / (-4 * c) + (w * log(_PI * w / -c) / 2 if self.entropic else 0)
        return Statement(over(at, entry), (relation(c, "<"),))


@dataclass(frozen=True, eq=False)
class Cones(ConvexSet):
    """Two arguments of one length, each in a box whose ends are 0 or infinite."""

    first: Box
    second: Box

    @property
    def conjugate(self) -> Function:
        return Cones(self.first.barrier_cone, self.second.barrier_cone)

    @property
    def is_polyhedral(self) -> bool:
        return True

    def dilated(self, scale: Array) -> Cones:
        return self

    def to_feasible(self, x: Array) -> Array:
        return self._box(x.size).to_feasible(x)

    def centre(self, unit: Array) -> Array:
        return self._box(unit.size).centre(unit)

    def interior_radius(self, x: Array) -> Array:
        return self._box(x.size).interior_radius(x)

    def fixed_entries(self, size: int) -> Array:
        return self._box(size).fixed_entries(size)

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), self.first.constraints(x[0]) + self.second.constraints(x[1]))

    def notation(self, *x: Formula) -> Statement:
        return self.first.notation(x[0]).plus(self.second.notation(x[1]))

    def _box(self, size: int) -> Box:
        ends = zip(self.first.ends, self.second.ends, strict=True)
        return Box.between(*(np.repeat(pair, size // 2) for pair in ends))
