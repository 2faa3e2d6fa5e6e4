"""The least negative entropy of a density with mean μ and second moment S, and its conjugate.

The least is that of the Gaussian, so the conjugate is the logarithm of ∫ exp(ay + cy²) dy.
"""

from __future__ import annotations

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from divmin.expressions import ONE, Array, Constant, Written, formula
from divmin.functions.base import Choice, Conic, ConvexSet, Function, Statement
from divmin.functions.boxes import EVERYTHING, Box, Edge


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

    def notation(self, *x: Written) -> Statement:
        mu, S = (z.entry for z in x)
        entry = self.weights.entry * formula("log(2π e ({S} − {mu:a}²))", mu=mu, S=S)
        value = formula("−½ Σᵢ {h}", h=entry)
        return Statement(value, (formula("{S} > {mu:a}²", mu=mu, S=S),))


@dataclass(frozen=True)
class Paraboloid(ConvexSet):
    """S ≥ μ², entry by entry: the first two moments that a distribution can have."""

    @property
    def conjugate(self) -> Function:
        return GaussianPartition(entropic=False)

    @property
    def is_polyhedral(self) -> bool:
        return False

    def retract(self, x: Array) -> Array:
        mu, S = np.split(x, 2)
        return np.concatenate([mu, np.maximum(S, mu**2)])

    def centre(self, unit: Array) -> Array:
        return unit * (np.arange(unit.size) >= unit.size // 2)

    def room(self, x: Array) -> Array:
        mu, S = np.split(x, 2)
        half = (S - mu**2) / 2
        return np.concatenate([np.sqrt(mu**2 + half.clip(0)) - abs(mu), half])

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), (cp.square(x[0]) <= x[1],))

    def notation(self, *x: Written) -> Statement:
        return Statement(conditions=(formula("{S} ≥ {mu:a}²", mu=x[0].entry, S=x[1].entry),))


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

    def notation(self, *x: Written) -> Statement:
        a, c = (z.entry for z in x)
        entry = formula("{a:a}²/(−4 {c:f})", a=a, c=c)
        if self.entropic:
            w = self.weights.entry
            logarithm = formula("log({top}/(−{c:f}))", top=formula("π") * w, c=c)
            entry = entry + formula("½ {h}", h=w * logarithm)
        return Statement(formula("Σᵢ {h:f}", h=entry), (formula("{c} < 0", c=c),))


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

    def retract(self, x: Array) -> Array:
        return self._box(x.size).retract(x)

    def centre(self, unit: Array) -> Array:
        return self._box(unit.size).centre(unit)

    def room(self, x: Array) -> Array:
        return self._box(x.size).room(x)

    def pinned(self, size: int) -> Array:
        return self._box(size).pinned(size)

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), self.first.constraints(x[0]) + self.second.constraints(x[1]))

    def notation(self, *x: Written) -> Statement:
        return self.first.notation(x[0]).plus(self.second.notation(x[1]))

    def _box(self, size: int) -> Box:
        ends = zip(self.first.ends, self.second.ends, strict=True)
        return Box.between(*(np.repeat(pair, size // 2) for pair in ends))
