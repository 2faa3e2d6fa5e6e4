"""Zhang's sequential greedy approximation: φ ← (1 − η)φ + ηρe, for e in a base class and the best η.

The dual cost is L(φ) = F(φ) − ⟨b, φ⟩ + Σ λⱼ‖φⱼ‖^kⱼ. The base class holds the extreme points of each
block's unit ball, so that the iterates stay in S = {Σ ‖φⱼ‖/ρⱼ ≤ 1}.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads a submodule on first use, and scipy.optimize is slow to import.

from divmin.duality import Form
from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Affine, Array, Point, literal
from divmin.functions import NormPower
from divmin.functions.norms import Lp, MahalanobisNorm, Norm, WeightedNorm
from divmin.solve.attempt import Attempt, Clock, Stop, counted
from divmin.solve.solvers.newton import obstacle
from divmin.solve.structure.rank import Spectrum
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import TINY
from divmin.verify.tolerances import LARGE_MASS

MOST_STEPS = 20_000  # The error falls as 1/K at worst, so a run that needs more is unlikely to end.
WIDEST_REACH = 1e12  # In units of the value. Multipliers that still want more room are taken to run away.
NARROWEST_BRACKET = 1e-15  # Of a step length, below which bisection has no float left.
LINE_ACCURACY = 1e-6  # Of a step length. The gain is flat there, so it errs by the square of this.
NEGLIGIBLE_SPARE = 1e-12  # A share that moves a radius by less than a root finder can tell.


def roughness(form: Form) -> str | None:
    """Why the dual is not smooth, and what to do about it. None if it is smooth."""
    if reason := obstacle(form):
        return f'{reason}. Use method="conic"'
    own = [form.separable_term(x) for x in form.variables]
    for term in form.terms:
        f = term.function.conjugate
        if term in own or f.is_zero or isinstance(f, NormPower) and f.k > 1 and _is_round(f.norm, term.size):
            continue
        written = f.notation((Affine.of(term.name) if f.is_even else term.multipliers[0]).formula)
        shown = ", ".join(part.text for part in (written.value, *written.conditions) if part)
        where = "is no smooth power of a norm"
        if isinstance(f, NormPower):
            where = "has a kink at 0" if f.k == 1 else "has kinks at the corners of its norm"
        return (
            f"the dual is not smooth in the way that it needs: the term {shown} {where}, so it can stall "
            "short of the optimum. Write an equality or a penalty such as dm.norm(moment - b) ** 2, "
            'or use method="auto"'
        )
    return None


class GreedyStep(NamedTuple):
    """An iterate: both costs, its distance from optimality, the η that led to it, and Theorem 20's terms."""

    primal: float
    dual: float
    gap: float
    length: float
    radius: float
    curvature: float
    bound: float


class Base(NamedTuple):
    """The unit ball of one block of multipliers: y = Bu with ‖u‖ ≤ 1. A basis B whitens the equalities."""

    rows: Array
    norm: Norm
    penalty: NormPower | None = None
    basis: Array | None = None
    coordinates: Array | None = None

    def length(self, y: Array) -> float:
        return self.norm(y[self.rows] if self.coordinates is None else self.coordinates @ y[self.rows])

    def steepest(self, gradient: Array) -> Array:
        """The extreme point e that has the least ⟨gradient, e⟩."""
        e, g = np.zeros_like(gradient), gradient[self.rows]
        if self.basis is None:
            e[self.rows] = _normal(self.norm.dual, -g)
        else:
            e[self.rows] = self.basis @ _normal(self.norm.dual, -self.basis.T @ g)
        return e


@dataclass(frozen=True, eq=False)
class Greedy:
    split: Split
    clock: Clock
    tol: float
    max_steps: int = MOST_STEPS
    radius: float | None = None

    @staticmethod
    def of(split: Split, clock: Clock, tol: float, options: Mapping[str, Any]) -> Greedy:
        known = ("max_steps", "radius")
        for name, value in options.items():
            if name not in known:
                raise ModelError(f'method="greedy" has no option {name!r}. {did_you_mean(name, known)}')
            if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
                raise ModelError(f"{name} is {value!r}. Give a positive number.")
        return Greedy(split, clock, tol, int(options.get("max_steps", MOST_STEPS)), options.get("radius"))

    def solve(self) -> Attempt:
        """Steps from 0 until the duality gap is closed. The attempt's trace has a ``GreedyStep`` for each."""
        with np.errstate(all="ignore"):
            y, steps, stop = self._descend()
            points = self._links(self._scores(y))[1]
        holds_optimum = stop is Stop.CONVERGED or self.radius is None and not self.split.is_equality.any()
        steps = steps if holds_optimum else [step._replace(bound=np.inf) for step in steps]
        detail = counted(max(len(steps) - 1, 0), "step")
        value = self.split.form.sense * steps[-1].dual if steps else None
        return Attempt(
            "Greedy", stop, value, (points,), (self.split.dual_point(y),), tuple(steps), None, detail
        )

    def _descend(self) -> tuple[Array, list[GreedyStep], Stop]:
        """With G = ⟨∇L, φ − ρe⟩, step K lowers L by at least ηG − Mη²/2 at η = 2/(K + 2): that measures M."""
        y, reach = np.zeros(self.split.size), self.split.units.value
        steps: list[GreedyStep] = []
        cost, z = self._cost(y)
        if not np.isfinite(cost):
            return y, steps, Stop.NO_START
        slopes = [base.norm.dual(z[base.rows]) for base in self._bases]
        radii, length, M, K = self._radii(slopes, reach), 0.0, 0.0, 0
        while True:
            gap, closed = self._gap(y, z, cost)
            dual, bound = self._constant - cost, 2 * M / (K + 2) if K else np.inf
            steps.append(GreedyStep(dual + gap, dual, abs(gap), length, max(radii, default=0.0), M, bound))
            count = len(steps) - 1
            if closed or not self._bases:
                return y, steps, Stop.CONVERGED if closed else Stop.STALLED
            if self.clock.expired:
                return y, steps, Stop.OUT_OF_TIME
            if count >= self.max_steps or count > 5 and not any(step.length for step in steps[-3:]):
                return y, steps, Stop.STEP_LIMIT if count >= self.max_steps else Stop.STALLED
            if count % 100 == 0:
                self.clock.report(f"Greedy step {count:,}, gap {abs(gap):.1e}")
            if self.radius is None and any(not b.penalty and b.length(y) > reach / 2 for b in self._bases):
                if (reach := 4 * reach) > WIDEST_REACH * self.split.units.value:
                    return y, steps, Stop.DUAL_UNBOUNDED
                radii, M, K = self._radii(slopes, reach), 0.0, 0
                steps = [step._replace(bound=np.inf) for step in steps]
            gradient = self._penalty_gradient(y) - z
            corners = (rho * base.steepest(gradient) for rho, base in zip(radii, self._bases, strict=True))
            chord = min(corners, key=lambda corner: gradient @ corner) - y
            length, eta, before = self._best_length(y, chord), 2 / (K + 2), cost
            y = y + length * chord
            cost, z = self._cost(y)
            M, K = max(M, 2 * (cost - before - eta * gradient @ chord) / eta**2), K + 1

    def _radii(self, slopes: list[float], reach: float) -> list[float]:
        """Lemma 6: kλ‖φ‖^(k−1) balances a slope, which by convexity is at most ‖Ap − b‖ at φ = 0.

        Several blocks share Σ kλ‖φ‖ᵏ − slope·‖φ‖ ≤ 0. Equalities have no penalty, and are given ``reach``.
        """
        if self.radius is not None:
            return [self.radius] * len(self._bases)
        spare = [_spare(base.penalty, slope, reach) for base, slope in zip(self._bases, slopes, strict=True)]
        radii = [
            _balance(base.penalty, slope, sum(spare) - own) if base.penalty else reach
            for base, slope, own in zip(self._bases, slopes, spare, strict=True)
        ]
        return [len(radii) * radius for radius in radii]

    def _best_length(self, y: Array, chord: Array) -> float:
        """The η in [0, 1] at which L is least along the chord."""
        scores = self._scores(y)
        shifts = {x: -A.scores(chord) for x, _, A, _ in self.split.blocks}

        @cache
        def slope(eta: float) -> float:
            value, points = self._links({x: s + eta * shifts[x] for x, s in scores.items()})
            rest = (self._penalty_gradient(y + eta * chord) - self.split.offset) @ chord
            total = sum(points[x] @ shifts[x] for x in points) + rest
            return float(total) if np.isfinite(value + total) else np.inf

        if slope(0) >= 0:
            return 0.0
        low, high = 0.0, 1.0
        while (at_high := slope(high)) == np.inf and high - low > NARROWEST_BRACKET * high:
            middle = (low + high) / 2
            low, high = (middle, high) if slope(middle) < 0 else (low, middle)
        if at_high == np.inf:
            return low
        if at_high <= 0:
            return high
        return scipy.optimize.brentq(slope, low, high, xtol=TINY, rtol=LINE_ACCURACY, disp=False)

    def _gap(self, y: Array, z: Array, cost: float) -> tuple[float, bool]:
        """The primal cost at p = ∇f*(A*φ) less the dual value, and whether it is small enough to stop."""
        split, value = self.split, self.split.units.value
        gap = self._penalty(y) - y @ z
        gap += sum(base.penalty.conjugate(z[base.rows]) for base in self._bases if base.penalty)
        miss = np.maximum(abs(z) - split.rounding, 0) * split.is_equality
        scale = max(abs(self._constant - cost), min(1.0, value), LARGE_MASS * value)
        error = max(abs(gap) / scale, abs(y) @ miss / scale, np.max(miss / split.unit, initial=0))
        return float(gap), bool(error <= self.tol / 10)

    def _cost(self, y: Array) -> tuple[float, Array]:
        """L(y), and the residual Ap − b, which is minus the gradient of all but the penalties."""
        value, points = self._links(self._scores(y))
        return float(value - self.split.offset @ y + self._penalty(y)), self.split.arguments(points)

    def _scores(self, y: Array) -> Point:
        return {x: -A.scores(y) - self._tilts[x] for x, _, A, _ in self.split.blocks}

    def _links(self, scores: Point) -> tuple[float, Point]:
        links = {x: f.conjugate.link(scores[x]) for x, f, *_ in self.split.blocks}
        return sum(link.value for link in links.values()), {x: link.point for x, link in links.items()}

    def _penalty(self, y: Array) -> float:
        return sum(base.penalty(y[base.rows]) for base in self._bases if base.penalty)

    def _penalty_gradient(self, y: Array) -> Array:
        gradient = np.zeros_like(y)
        for rows, norm, f, *_ in self._bases:
            if f:
                gradient[rows] = f.factor.value * f.k * norm(y[rows]) ** (f.k - 1) * _normal(norm, y[rows])
        return gradient

    @cached_property
    def _bases(self) -> list[Base]:
        split = self.split
        parts = ((term.function.conjugate, rows) for term, rows in split.parts(np.arange(split.size)))
        bases = [Base(rows, f.norm, f) for f, rows in parts if isinstance(f, NormPower)]
        rows, spectrum = np.flatnonzero(split.is_equality), split.equalities
        if not isinstance(spectrum, Spectrum):
            bases.append(Base(rows, WeightedNorm(Lp(2), literal(split.unit[rows]))))
        elif (sizes := spectrum.singular_values).size:
            moved, unit = spectrum.moved[rows], split.unit[rows, None]
            bases.append(Base(rows, Lp(2), None, moved / sizes / unit, (moved * sizes * unit).T))
        return bases

    @cached_property
    def _tilts(self) -> Point:
        return {x: self.split.form.gradient(x)({}) for x in self.split.form.variables}

    @cached_property
    def _constant(self) -> float:
        return float(sum(each.constant({}) @ each.affine.offset({}) for each in self.split.form.pairings))


def _spare(f: NormPower | None, slope: float, reach: float) -> float:
    """The most that slope·r − kλrᵏ can be."""
    if f is None:
        return slope * reach
    return slope * (1 - 1 / f.k) * float(slope / (f.k**2 * f.factor.value)) ** (1 / (f.k - 1))


def _balance(f: NormPower, slope: float, spare: float) -> float:
    """The largest r with kλrᵏ ≤ slope·r + spare."""
    weight = f.k * float(f.factor.value)
    alone = (slope / weight) ** (1 / (f.k - 1))
    if spare <= NEGLIGIBLE_SPARE * slope * alone:
        return alone
    most = 2 * max((2 * slope / weight) ** (1 / (f.k - 1)), (2 * spare / weight) ** (1 / f.k))
    return float(scipy.optimize.brentq(lambda r: weight * r**f.k - slope * r - spare, alone, most))


def _is_round(norm: Norm, size: int) -> bool:
    """Whether the norm is differentiable away from 0."""
    if isinstance(norm, WeightedNorm):
        return _is_round(norm.norm, size)
    return isinstance(norm, MahalanobisNorm) or isinstance(norm, Lp) and (size == 1 or 1 < norm.p < np.inf)


def _normal(norm: Norm, x: Array) -> Array:
    """∇‖x‖, which is the point of the dual unit ball that goes furthest along x. It is 0 at 0."""
    if not (length := norm(x)):
        return np.zeros_like(x)
    if isinstance(norm, WeightedNorm):
        return norm.weights.value * _normal(norm.norm, norm.weights.value * x)
    if isinstance(norm, MahalanobisNorm):
        return norm.root.value.T @ (norm.root.value @ x) / length
    assert isinstance(norm, Lp)
    return np.sign(x) * (abs(x) / length) ** (norm.p - 1)
