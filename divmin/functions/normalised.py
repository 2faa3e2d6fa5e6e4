"""A separable function on rows of a given mass. For relative entropy its conjugate is log-sum-exp."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Array,
    Constant,
    Formula,
    Indices,
    Relation,
    RowSums,
    exp,
    family,
    literal,
    log,
    over,
    total,
)
from divmin.expressions.symbols import UNIT
from divmin.functions.base import (
    GIBBS_PRINCIPLE,
    MEMBERSHIP,
    Conic,
    ConvexSet,
    Function,
    Link,
    Reason,
    Statement,
)
from divmin.functions.boxes import EVERYTHING, Box, indicator
from divmin.functions.separable import Gibbs, Separable
from divmin.functions.simplex import Partition, Simplex
from divmin.functions.strips import Strips

# The search for a normaliser ends if the total is right to the rounding of a long sum,
EXACT_TOTAL = 1e-14
# or with a last Newton step of this relative length, whose error is about its square.
LAST_STEP = 1e-7
# In a row of this many entries each pass is costly, so the step may be longer. The link repairs the total.
LONG_ROW, LAST_STEP_IN_LONG_ROW = 50_000, 1e-4
# Bisection alone exhausts the floats in about 64 steps, and a rejected Newton step costs one more each time.
MOST_STEPS = 200
# Near 0 the bracket is cut no finer than this share of its first width, nor than a number near underflow.
FINEST_GRAIN, TINY = 1e-17, 1e-300
# An infinite slope is clipped to this, whose square is still finite.
STEEPEST = 1e150


@dataclass(frozen=True, eq=False)
class Normalised(Function):
    """f(p), where every row of p sums to the mass M."""

    f: Separable
    sums: RowSums
    mass: Constant

    def __call__(self, x: Array) -> float:
        off = abs(self.sums(x) - self.mass.value)
        if np.any(off > MEMBERSHIP * abs(self.mass.value)) and np.any(off > MEMBERSHIP * self.sums(abs(x))):
            return np.inf
        return self._strips(x)

    @cached_property
    def _strips(self) -> Strips:
        return Strips.of(self.f, self.sums.size)

    @cached_property
    def conjugate(self) -> Function:
        gibbs = self.f.gibbs
        return LogSumExp(self, gibbs) if gibbs else SeparablePartition(self)

    @cached_property
    def domain(self) -> Simplex:
        return Simplex(indicator(self.f.domain), self.sums, self.mass)

    @property
    def unit(self) -> float | None:
        return self.domain.unit or self.f.unit

    def size(self, unit: Array) -> float:
        """Relative entropy curves as 1/p, so on a given mass the size of its prior has no say."""
        gibbs = self.f.gibbs
        return float(gibbs.temperature.value * unit.sum()) if gibbs and gibbs.prior else self.f.size(unit)

    def times(self, factor: Constant) -> Function:
        return Normalised(self.f.times(factor), self.sums, self.mass)

    def dilated(self, scale: Array) -> Function | None:
        inner = None if np.ndim(scale) else self.f.dilated(scale)
        return inner and Normalised(inner, self.sums, literal(self.mass.value / scale))

    def conic(self, *x: cp.Expression) -> Conic:
        inner = self.f.conic(*x)
        return inner._replace(constraints=(*inner.constraints, self.domain.total_constraint(*x)))

    def notation(self, *x: Formula) -> Statement:
        row, within = self.sums.indices_of(x[0])
        z = family(row + within, x[0].entry(row + within)) if row else x[0]
        return self.f.notation(z).plus(self.domain.total_statement(*x))

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return self.f.interior_notation(*x) + self.domain.total_statement(*x).conditions

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = "The fixed total takes a multiplier of its own, the normaliser, which shifts the argument"
        if self.f.gibbs:
            text += ". Solving for the value that gives the right total, and substituting it, leaves a "
            text += "log-partition function"
        return Reason(text + ":", {}, (self.f,))


def normalised(f: Separable, sums: RowSums, mass: Constant) -> Function:
    return Simplex(f, sums, mass) if isinstance(f, Box) else Normalised(f, sums, mass)


@dataclass(frozen=True, eq=False)
class SeparablePartition(Partition):
    """The conjugate of a normalised function, with Λ found as the root of Σ ∇f*(s − Λ) = M."""

    of: Normalised

    @property
    def conjugate(self) -> Function:
        return self.of

    @property
    def simplex(self) -> Simplex:
        return self.of.domain

    @property
    def free(self) -> Separable:
        return self.of.f.conjugate

    @property
    def is_smooth(self) -> bool:
        return self.free.is_smooth

    def __call__(self, x: Array) -> float:
        return self.link(x).value

    def link(self, s: Array) -> Link:
        return self.link_from(s, np.zeros(self.of.sums.rows))[0]

    def link_from(self, s: Array, guess: Array) -> tuple[Link, Array]:
        """The link and its Λ, from a guess at that.

        Near a pole of ∇f* no float Λ gives the mass exactly, so the point takes one more, linear, step.
        """
        sums, mass, ceiling = self.of.sums, self.of.mass.value, self.free.domain.upper.value
        top = np.zeros(sums.rows)
        if np.isfinite(ceiling).any():
            top = sums.table(s)[np.arange(sums.rows), sums.table(s - ceiling if ceiling.shape else s).argmax(1)]
            s = (sums.table(s) - top[:, None]).ravel()
        normaliser = self._root(s, guess - top)
        if sums.rows == 1:
            value, point, weights = self._strips.link(s, normaliser)
        else:
            value, point, weights = self.free.link(s - sums.T(normaliser))
        with np.errstate(all="ignore"):
            step = (mass - sums(point)) / sums(weights)
            if np.any(usable := np.isfinite(step) & (step != 0)):
                repair = (sums.table(weights) * np.where(usable, step, 0)[:, None]).ravel()
                point = np.add(point, repair if usable.all() else np.nan_to_num(repair), out=repair)
        return Link(float(mass * (top + normaliser).sum() + value), point, weights), top + normaliser

    def normaliser(self, s: Array) -> Array:
        return self._root(s, np.zeros(self.of.sums.rows))

    def _root(self, s: Array, guess: Array) -> Array:
        """Newton's method, kept in a bracket and never left beyond the edge of dom f*.

        Where there is an edge, the total is modelled as c + a/(Λ − edge), as for a secular equation.
        """
        sums, mass, ceiling = self.of.sums, self.of.mass.value, self.free.domain.upper.value
        with np.errstate(all="ignore"):
            at_centre = sums.table(s - self._slopes_at_centre)
            low, high = np.fmin.reduce(at_centre, axis=1), np.fmax.reduce(at_centre, axis=1)
            del at_centre
            edge = sums.table(s - ceiling).max(axis=1) if ceiling.shape else sums.table(s).max(axis=1) - ceiling
            low = np.maximum(low, edge)
            base = np.where(np.isfinite(edge), edge, 0)
            grain = np.maximum(np.spacing(abs(base)), FINEST_GRAIN * np.minimum(high - low, 1) + TINY)
            high = np.maximum(high, low) + 4 * np.spacing(abs(high)) + 4 * grain
            guess = np.where((low < guess) & (guess < high), guess, high)
            stride = np.full_like(guess, np.inf)
            reach = LAST_STEP if sums.size < LONG_ROW * sums.rows else LAST_STEP_IN_LONG_ROW
            for _ in range(MOST_STEPS):
                total, size, rate = self._totals(s, guess)
                low, high = np.where(total > mass, guess, low), np.where(total > mass, high, guess)
                step, distance = (total - mass) / rate, guess - edge
                exact = np.isfinite(total) & (abs(total - mass) <= EXACT_TOTAL * size)
                near = abs(step) <= reach * np.minimum(distance, size / rate / 100)
                solved = exact | near & np.isfinite(rate) & (rate > 0)
                if np.all(done := solved | (high - low <= np.maximum(2 * np.spacing(abs(high)), grain))):
                    break
                step = step / (1 - step / distance)
                middle = base + grain * np.sinh(
                    (np.arcsinh((low - base) / grain) + np.arcsinh((high - base) / grain)) / 2
                )
                middle = np.where((low < middle) & (middle < high), middle, (low + high) / 2)
                trusted = (low < guess + step) & (guess + step < high) & (abs(step) < 0.7 * stride)
                stride = np.where(trusted, abs(step), np.inf)
                guess = np.where(done, guess, np.where(trusted, guess + step, middle))
            return np.where(exact, guess, np.where(solved, guess + step, high))

    def _totals(self, s: Array, normaliser: Array) -> Array:
        """The sum of the point, of its sizes and of the curvatures, in each row."""
        sums, free = self.of.sums, self.free
        if sums.rows == 1:
            return self._strips.totals(s, normaliser)
        point = free.gradient(reduced := s - sums.T(normaliser))
        return np.array([sums(point), sums(abs(point)), sums(free.second_derivative(reduced))])

    @cached_property
    def _strips(self) -> Strips:
        return Strips.of(self.free, self.of.sums.size)

    @cached_property
    def _slopes_at_centre(self) -> Array:
        """f′ at a point of mass M, which brackets Λ. Entries that cannot move are left out as NaN."""
        size = self.of.sums.size
        centre = self.simplex.centre(np.full(size, self.of.unit or 1.0))
        return np.where(
            self.simplex.fixed_entries(size), np.nan, self.of.f.gradient(centre).clip(-STEEPEST, STEEPEST)
        )


@dataclass(frozen=True, eq=False)
class LogSumExp(Function):
    """κM log Σ qᵢ exp(sᵢ/κ) on each row, plus a constant: the normaliser of KL, maximised out."""

    of: Normalised
    gibbs: Gibbs

    def __call__(self, x: Array) -> float:
        return self.link(x).value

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
        kappa, mass = float(self.gibbs.temperature.value), float(self.of.mass.value)
        table = ((s if kappa == 1 else s / kappa) + self._log_prior).reshape(self.of.sums.rows, -1)
        short = table.shape[1] <= 16 < table.shape[0]
        top = reduce(np.maximum, table.T) if short else table.max(axis=1)
        table -= top[:, None]
        total = self.of.sums(point := np.exp(table, out=table).ravel())
        table *= (mass / total)[:, None]
        value = kappa * (mass * float(np.sum(top + np.log(total))) + self._constant)
        return Link(value, point, point if kappa == 1 else point / kappa)

    def normaliser(self, s: Array) -> Array:
        """The Λ of each row for which ∇f*(s − Λ) has the mass M."""
        kappa, mass = float(self.gibbs.temperature.value), float(self.of.mass.value)
        table = (s / kappa + self._log_prior).reshape(self.of.sums.rows, -1)
        top = table.max(axis=1)
        table -= top[:, None]
        total = self.of.sums(np.exp(table, out=table).ravel())
        return kappa * (top + np.log(total / mass) - (0 if self.gibbs.generalised else 1))

    def conic(self, *x: cp.Expression) -> Conic:
        sums, kappa, prior = self.of.sums, self.gibbs.temperature, self.gibbs.prior
        exponents = x[0] if kappa.equals(1) else x[0] / kappa.expression
        if prior and not prior.is_parametric and not np.all(prior.value):
            rows = np.split(np.arange(sums.size), sums.rows)
            kept = [row[prior.value[row] > 0] for row in rows]
            total = sum(cp.log_sum_exp(exponents[row] + self._log_prior[row]) for row in kept)
        else:
            exponents = exponents + cp.log(prior.expression) if prior else exponents
            table = exponents if sums.rows == 1 else sums.conic_table(exponents)
            total = cp.log_sum_exp(table) if sums.rows == 1 else cp.sum(cp.log_sum_exp(table, axis=1))
        factor = kappa * self.of.mass
        total = total if factor.equals(1) else factor.nonnegative * total
        if prior and prior.is_parametric:
            mass = float(self.of.mass.value)
            excess = sums.rows * mass - sums.size * cp.mean(prior.expression) if self.gibbs.generalised else 0
            return Conic(total + kappa.expression * (excess - sums.rows * mass * np.log(mass)))
        return Conic(total + kappa.expression * self._constant if self._constant else total)

    def notation(self, *x: Formula) -> Statement:
        (row, within, weight, tilted), M = self._tilted(x[0]), self.of.mass.formula
        value = M * over(row, log(over(within, tilted)))
        if not self.of.mass.equals(1):
            value -= self.of.sums.rows * M * log(M)
        if self.gibbs.generalised and (self._is_parametric or self._constant):
            value += self.of.sums.rows * M - over(row + within, weight)
        return Statement(total(self.gibbs.temperature.formula * term for term in value.terms))

    def gradient_notation(self, *x: Formula) -> Formula:
        row, within, _, tilted = self._tilted(x[0])
        return family(row + within, self.of.mass.formula * tilted / over(within, tilted))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return GIBBS_PRINCIPLE

    def _tilted(self, s: Formula) -> tuple[Indices, Indices, Formula, Formula]:
        """The indices of a row and within it, the prior qᵢ, and qᵢ exp(sᵢ/κ)."""
        row, within = self.of.sums.indices_of(s)
        weight = self.gibbs.prior.at(row + within) if self.gibbs.prior else UNIT
        return row, within, weight, weight * exp(s.entry(row + within) / self.gibbs.temperature.formula)

    @property
    def _is_parametric(self) -> bool:
        return self.gibbs.prior is not None and self.gibbs.prior.is_parametric

    @cached_property
    def _log_prior(self) -> Array:
        """log q. That of a uniform prior is stored as one number."""
        prior = self.gibbs.prior.value if self.gibbs.prior else np.ones(())
        with np.errstate(divide="ignore"):
            return np.broadcast_to(np.log(prior if np.ptp(prior) else prior.flat[0]), prior.shape)

    @cached_property
    def _constant(self) -> float:
        """−M log M per row, and Σ (p − q) for the generalised divergence."""
        sums, mass, prior = self.of.sums, float(self.of.mass.value), self.gibbs.prior
        excess = sums.rows * mass - sums(prior.value if prior else np.ones(())).sum()
        return float(-sums.rows * mass * np.log(mass) + (excess if self.gibbs.generalised else 0))
