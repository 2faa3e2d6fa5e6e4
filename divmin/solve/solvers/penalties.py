"""The kinked conjugates R that an active-set method can follow: each is smooth on each of its faces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from divmin.expressions import Array
from divmin.functions import Ball, Box, Function, NormPower, Separable
from divmin.functions.norms import GroupNorm, Lp, Norm, WeightedNorm

TIED = 1e-13  # Entries that have moved as one differ by less than this share, which is their rounding.


class SmoothFace(NamedTuple):
    """R near a point, where it is smooth.

    Attributes:
        leader, pace: entry j moves by paceⱼ times the move of its leader, and is held if that is 0.
        gradient: that of R.
        diagonal, normal, group: its Hessian, which is diag(diagonal) less nnᵀ within each group.
    """

    leader: Array
    pace: Array
    gradient: Array
    diagonal: Array
    normal: Array
    group: Array

    def is_same_as(self, other: SmoothFace) -> bool:
        pairs = (self.leader, other.leader), (self.pace, other.pace), (self.gradient, other.gradient)
        return all(np.array_equal(mine, theirs) for mine, theirs in pairs)

    @staticmethod
    def flat(leader: Array, pace: Array, gradient: Array) -> SmoothFace:
        zeros = np.zeros(pace.size)
        return SmoothFace(leader, pace, gradient, zeros, zeros, np.zeros(pace.size, int))


@dataclass(frozen=True, eq=False)
class Kinked:
    """Σ max(leftⱼ vⱼ, rightⱼ vⱼ) on low ≤ v ≤ high: the conjugate of intervals, or of an ℓ1 penalty."""

    left: Array
    right: Array
    low: Array
    high: Array

    def __call__(self, v: Array) -> float:
        return float(v @ np.where(v > 0, self.right, self.left))

    @property
    def is_linear(self) -> bool:
        """Whether it has neither a kink nor a bound, so that all space is one face."""
        return bool(np.all((self.left == self.right) & np.isinf(self.low) & np.isinf(self.high)))

    def taken(self, entries: Array) -> Kinked:
        return Kinked(self.left[entries], self.right[entries], self.low[entries], self.high[entries])

    def metric(self, D: Array) -> Array:
        return D

    def prox(self, a: Array, D: Array) -> Array:
        """The minimiser of R(v) + ½ Σ Dⱼ(vⱼ − aⱼ)²."""
        return np.clip(np.clip(0, a - self.right / D, a - self.left / D), self.low, self.high)

    def face(self, v: Array) -> SmoothFace:
        held = (v == 0) & (self.left < self.right) | (v <= self.low) | (v >= self.high)
        return SmoothFace.flat(np.arange(v.size), (~held).astype(float), np.where(v > 0, self.right, self.left))

    def confined(self, v: Array, target: Array) -> Array:
        """The target, brought back to the closure of the face of v."""
        return np.clip(target, *self._ends(v))

    def longest_step(self, v: Array, move: Array) -> float:
        """How much of the move keeps v on its face."""
        low, high = self._ends(v)
        return _first(np.where(move > 0, high - v, v - low), abs(move))

    def _ends(self, v: Array) -> tuple[Array, Array]:
        kinked = self.left < self.right
        return np.where(kinked & (v > 0), 0, self.low), np.where(kinked & (v < 0), 0, self.high)


@dataclass(frozen=True, eq=False)
class Lengths:
    """The sum over groups of ‖w ∘ v‖₂: the conjugate of an ℓ2 ball for each group."""

    w: Array
    group: Array

    def __call__(self, v: Array) -> float:
        return float(np.sqrt(np.bincount(self.group, (self.w * v) ** 2)).sum())

    def metric(self, D: Array) -> Array:
        """The least metric above D in which the groups are round."""
        largest = np.zeros(D.size)
        np.maximum.at(largest, self.group, D / self.w**2)
        return largest[self.group] * self.w**2

    def prox(self, a: Array, D: Array) -> Array:
        return a * np.maximum(1 - self.w**2 / (D * np.sqrt(self._products(a, a))), 0)

    def face(self, v: Array) -> SmoothFace:
        length = np.sqrt(self._products(v, v))
        inverse = np.where(length > 0, 1 / length, 0)
        gradient = self.w**2 * v * inverse
        pace = (length > 0).astype(float)
        return SmoothFace(
            np.arange(v.size), pace, gradient, self.w**2 * inverse, gradient * inverse**0.5, self.group
        )

    def confined(self, v: Array, target: Array) -> Array:
        return np.where(self._products(v, target) > 0, target, 0)

    def longest_step(self, v: Array, move: Array) -> float:
        return _first(self._products(v, v), -self._products(v, move))

    def _products(self, a: Array, b: Array) -> Array:
        return np.bincount(self.group, self.w**2 * a * b)[self.group]


@dataclass(frozen=True, eq=False)
class Largest:
    """‖w ∘ v‖∞, the conjugate of an ℓ1 ball. On a face the largest entries move as one."""

    w: Array

    def __call__(self, v: Array) -> float:
        return float(abs(self.w * v).max())

    def metric(self, D: Array) -> Array:
        return D

    def prox(self, a: Array, D: Array) -> Array:
        """Entries are cut at the level t where Σ Dⱼ(|wⱼaⱼ| − t)₊/wⱼ² = 1."""
        order = np.argsort(-abs(self.w * a))
        sizes, masses = abs(self.w * a)[order], (D / self.w**2)[order]
        level = max(((np.cumsum(masses * sizes) - 1) / np.cumsum(masses)).max(), 0)
        return np.clip(a, -level / self.w, level / self.w)

    def face(self, v: Array) -> SmoothFace:
        top, ties = self._top(v)
        entries = np.arange(v.size)
        pace = np.where(ties, np.sign(v) / self.w, 1.0)
        gradient = np.where(entries == top, np.sign(v) * self.w, 0.0)
        return SmoothFace.flat(np.where(ties, top, entries), pace, gradient)

    def confined(self, v: Array, target: Array) -> Array:
        top = self._top(v)[0]
        level = max(np.sign(v[top]) * self.w[top] * target[top], 0)
        return np.clip(target, -level / self.w, level / self.w)

    def longest_step(self, v: Array, move: Array) -> float:
        top, ties = self._top(v)
        level, rise = self(v), np.sign(v[top]) * self.w[top] * move[top]
        sizes, growth = (np.append((self.w * z)[~ties], 0) for z in (v, move))
        return min(_first(level - sign * sizes, sign * growth - rise) for sign in (1, -1))

    def _top(self, v: Array) -> tuple[int, Array]:
        ties = abs(self.w * v) >= (1 - TIED) * self(v)
        return int(ties.argmax()), ties


Piece: TypeAlias = Kinked | Lengths | Largest


class LocalModel(NamedTuple):
    """R(y + Δ) as a piece, plus ⟨gradient, Δ⟩ + ½ Σ diagonalⱼΔⱼ² for what is smooth."""

    piece: Piece
    gradient: Array | float = 0.0
    diagonal: Array | float = 0.0


def free(size: int) -> Kinked:
    return Kinked(np.zeros(size), np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))


def local_model(g: Function, y: Array) -> LocalModel | None:
    """The conjugate of g near y, if it is of a kind that is known here."""
    R, size = g.conjugate, y.size
    if ends := _ends(g, size):
        lower, upper = ends
        below, above = np.isfinite(ends)
        left = np.where(below, lower, np.where(above, upper, 0))
        low, high = np.where(below, -np.inf, 0), np.where(above, np.inf, 0)
        return LocalModel(Kinked(left, np.where(above, upper, left), low, high))
    if ends := _ends(R, size):
        return LocalModel(Kinked(np.zeros(size), np.zeros(size), *ends))
    if isinstance(R, Separable) and R.is_differentiable_at(y):
        return LocalModel(free(size), R.derivative(y), R.second_derivative(y))
    if not isinstance(R, NormPower):
        return None
    norm, w = _unweighted(R.norm, np.full(size, float(R.factor.value) ** (1 / R.k)))
    order = None
    if isinstance(norm, Lp):
        order = 2 if size == 1 else norm.p  # On one entry all these norms are the same.
    if (R.k, order) == (2, 2):
        return LocalModel(free(size), 2 * w**2 * y, 2 * w**2)
    if R.k != 1:
        return None
    if isinstance(norm, GroupNorm) and (norm.inner.p, norm.outer.p) == (2, 1):
        group = np.zeros(size, int)
        for k, members in enumerate(norm.groups):
            group[members] = k
        return LocalModel(Lengths(w, group))
    if order == 2:
        return LocalModel(Lengths(w, np.zeros(size, int)))
    return LocalModel(Largest(w)) if order == np.inf else None


def _ends(f: Function, size: int) -> tuple[Array, Array] | None:
    """The ends of f, if it is the indicator of a box."""
    if isinstance(f, Ball) and (f.norm.is_maximum or size == 1 or f.radius.equals(0)):
        return -f.extent(size), f.extent(size)
    if isinstance(f, Box):
        return np.broadcast_to(f.lower.value, size), np.broadcast_to(f.upper.value, size)
    return None


def _unweighted(norm: Norm, w: Array) -> tuple[Norm, Array]:
    return _unweighted(norm.norm, w * norm.weights.value) if isinstance(norm, WeightedNorm) else (norm, w)


def _first(distances: Array, speeds: Array) -> float:
    """The time at which the first distance is covered."""
    return float(np.min(distances[speeds > 0] / speeds[speeds > 0], initial=np.inf))
