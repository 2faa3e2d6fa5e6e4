"""A box whose rows have a given total, and the conjugate of any function restricted to such totals."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Array,
    Constant,
    Formula,
    RowSums,
    Symbol,
    compared,
    family,
    literal,
    summed,
)
from divmin.expressions.formula import squeezed
from divmin.functions.base import Choice, Conic, ConvexSet, Function, Reason, Statement
from divmin.functions.boxes import EVERYTHING, Box
from divmin.functions.separable import Separable

# A mass within this share of the least or the most that a row can hold leaves a solver no interior to work in.
LEAST_ROOM = 1e-9
# A few roundings: no change of the entries would bring a computed sum reliably nearer to the mass.
SUM_ROUNDING = 1e-15
# What subtracting a normaliser and adding it back may change, relatively, without a step outside the domain.
SHIFT_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Simplex(ConvexSet):
    """l ≤ x ≤ u, with every row summing to the mass M."""

    box: Box
    sums: RowSums
    mass: Constant

    @cached_property
    def conjugate(self) -> Function:
        return SimplexSupport(self)

    @property
    def is_polyhedral(self) -> bool:
        return True

    @property
    def unit(self) -> float | None:
        return float(abs(self.mass.value)) * self.sums.rows / self.sums.size or None

    @property
    def has_interior(self) -> bool:
        """Whether the mass lies strictly between the least and the most that each row can hold."""
        least, most = (self.sums(end) for end in self.box.ends)
        margin = LEAST_ROOM * abs(self.mass.value)
        return bool(np.all(least < self.mass.value - margin) and np.all(self.mass.value + margin < most))

    def to_feasible(self, x: Array) -> Array:
        """Clip, then spread each row's shortfall over its entries in proportion to their room."""
        if self._holds(x):
            return x
        x = self.sums.table(self.box.to_feasible(x))
        lower, upper = (self.sums.table(end) for end in self.box.ends)
        shortfall = self.mass.value - x.sum(axis=1, keepdims=True)
        shares = np.minimum(x - lower, upper - x)
        if not np.all(np.isfinite(total := shares.sum(axis=1, keepdims=True)) & (total > 2 * abs(shortfall))):
            shares = np.where(shortfall > 0, upper - x, x - lower)
            endless = np.isinf(shares)
            shares = np.where(endless.any(axis=1, keepdims=True), endless, shares)
            total = np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return self.box.to_feasible((x + shares * (shortfall / total)).ravel())

    def _holds(self, x: Array) -> bool:
        """Whether x is in the box, and has the mass as nearly as a sum can tell."""
        (lower, upper), mass = self.box.ends, self.mass.value
        is_level = np.all(abs(self.sums(x) - mass) <= SUM_ROUNDING * abs(mass))
        return bool(is_level and np.all(lower <= x) and np.all(x <= upper))

    def centre(self, unit: Array) -> Array:
        return self.to_feasible(self.box.centre(unit))

    def interior_radius(self, x: Array) -> Array:
        return self.box.interior_radius(x)

    def fixed_entries(self, size: int) -> Array:
        return self.box.fixed_entries(size)

    def threshold(self, s: Array) -> Array:
        """For each row, the Λ such that ⟨s, x⟩ is greatest with x at u where s > Λ and at l where s < Λ."""
        scores, (lower, upper) = self.sums.table(s), (self.sums.table(end) for end in self.box.ends)
        if self.box.has_lower.all() and np.all(np.isinf(upper) | (lower == upper)):
            return np.where(lower < upper, scores, -np.inf).max(axis=1)
        order = np.argsort(-scores, axis=1)
        scores, lower, upper = (np.take_along_axis(table, order, axis=1) for table in (scores, lower, upper))
        later = np.pad(lower[:, :0:-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        with np.errstate(invalid="ignore"):
            filled = ~(upper.cumsum(axis=1) + later < self.mass.value)
        filled[:, -1] = True
        return scores[np.arange(len(scores)), filled.argmax(axis=1)]

    def dilated(self, scale: Array) -> Simplex | None:
        if np.ndim(scale):
            return None
        return Simplex(self.box.dilated(scale), self.sums, literal(self.mass.value / scale))

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), (*self.box.constraints(*x), self.total_constraint(*x)))

    def total_constraint(self, x: cp.Expression) -> cp.Constraint:
        return (cp.sum(x) if self.sums.rows == 1 else self.sums.conic(x)) == self.mass.expression

    def notation(self, *x: Formula) -> Statement:
        return self.box.notation(*x).plus(self.total_statement(*x))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("A linear function is greatest on a simplex with the mass put on the best entries:")

    def total_statement(self, x: Formula) -> Statement:
        return Statement(conditions=(compared(self.sums.notation(x), "=", self.mass.formula),))


class Partition(Function):
    """min over Λ of M ΣΛ + f*(s − Λ): the conjugate of f on rows of mass M, with normaliser Λ."""

    @property
    @abstractmethod
    def simplex(self) -> Simplex: ...

    @property
    @abstractmethod
    def free(self) -> Separable:
        """f*, the conjugate without the totals."""

    @abstractmethod
    def normaliser(self, s: Array) -> Array:
        """The best Λ. Any other would only raise the value, and so keep the dual a lower bound."""

    def __call__(self, x: Array) -> float:
        normaliser = self.normaliser(x)
        reduced = self.free.domain.to_feasible(x - self.simplex.sums.T(normaliser))
        if np.any(
            abs(reduced + self.simplex.sums.T(normaliser) - x) > SHIFT_ROUNDING * (abs(x) + abs(reduced))
        ):
            return np.inf
        return float(self.simplex.mass.value * normaliser.sum() + self.free(reduced))

    @property
    def domain(self) -> ConvexSet:
        return EVERYTHING

    def conic(self, *x: cp.Expression) -> Conic:
        sums, mass = self.simplex.sums, self.simplex.mass
        normaliser = cp.Variable(() if sums.rows == 1 else sums.rows, name="Lambda")
        inner = self.free.conic(x[0] - (normaliser if sums.rows == 1 else sums.T.conic(normaliser)))
        total = normaliser if sums.rows == 1 else cp.sum(normaliser)
        value = (total if mass.equals(1) else mass.expression * total) + inner.expression
        return Conic(value, inner.constraints, (Choice(normaliser, self.normaliser, x), *inner.choices))

    def notation(self, *x: Formula) -> Statement:
        level = self._level
        shifted = self.free.notation(self._less_level(x[0]))
        return Statement(self.simplex.mass.formula * summed(level), variables=(level,)).plus(shifted)

    def gradient_notation(self, *x: Formula) -> Formula | None:
        return self.free.gradient_notation(self._less_level(x[0]))

    @property
    def _level(self) -> Formula:
        return Symbol("Λ", squeezed((self.simplex.sums.rows,)), self)

    def _less_level(self, x: Formula) -> Formula:
        row, within = self.simplex.sums.indices_of(x)
        return family(row + within, x.entry(row + within) - self._level.entry(row)) if row else x - self._level


@dataclass(frozen=True, eq=False)
class SimplexSupport(Partition):
    """The greatest ⟨s, x⟩ on a simplex, which is M max sᵢ if the only bounds are x ≥ 0."""

    of: Simplex

    @property
    def conjugate(self) -> Function:
        return self.of

    @property
    def simplex(self) -> Simplex:
        return self.of

    @property
    def free(self) -> Separable:
        return self.of.box.conjugate

    def normaliser(self, s: Array) -> Array:
        return self.of.threshold(s)

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(self.of.mass.nonnegative * cp.max(*x)) if self._is_maximum else super().conic(*x)

    def notation(self, *x: Formula) -> Statement:
        if not self._is_maximum:
            return super().notation(*x)
        return Statement(self.of.mass.formula * summed(x[0], "max"))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("A maximum is the support function of the simplex, so its conjugate is the indicator:")

    @property
    def _is_maximum(self) -> bool:
        return self.of.sums.rows == 1 and self.of.box.lower.equals(0) and self.of.box.upper.equals(np.inf)


def without_total(domain: Function) -> Function:
    """The box of a simplex, and any other set as it is."""
    return domain.box if isinstance(domain, Simplex) else domain
