"""What a problem is declared from: an objective, and constraints."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from divmin.duality import Pairing, Term
from divmin.errors import ModelError
from divmin.expressions import (
    Affine,
    Array,
    Constant,
    Data,
    Diagonal,
    Formula,
    LinearMap,
    Matrix,
    Point,
    Variable,
    folding,
    literal,
)
from divmin.expressions.collapsing import collapsed
from divmin.functions import Box, ConvexSet, Function
from divmin.language import inputs
from divmin.language.transform import Transform
from divmin.tables.aliases import Label, RadiusLike

# A solution may lie outside a divergence's domain by this share of the terms of its argument: rounding.
OUTSIDE = 1e-11
NONPOSITIVE = Box.between(-np.inf, 0)

# The names of a residual's entries: a tuple for features, and an index for points.
EntryLabels: TypeAlias = tuple[Label, ...] | pd.Index | None


class Unknown(Protocol):
    """What lowering needs of a distribution, a measure or a vector."""

    @property
    def variable(self) -> Variable: ...

    @property
    def terms(self) -> tuple[Term, ...]:
        """Its bounds and its total."""

    def read(self, point: Point) -> float | Array | pd.Series | pd.DataFrame:
        """The solution as the user gets it."""

    def describe(self, entries: Array) -> list[Label]:
        """What the user calls these points."""


class Operand:
    """Makes NumPy, SciPy and pandas hand their operators over to divmin. cvxpy's never do."""

    __array_ufunc__ = None
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    def __float__(self) -> float:
        raise ModelError(
            "This depends on an unknown, so it is no number, and cvxpy's functions and operators cannot take "
            "it. Write a Parameter on the right, as in dm.norm(r) ** 2 * weight or dm.norm(r) <= eps."
        )


@dataclass(frozen=True, eq=False)
class Residual:
    """An affine expression, the names of its entries, and the unknowns in it."""

    affine: Affine
    labels: EntryLabels
    scalar: bool
    unknowns: tuple[Unknown, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "affine", collapsed(self.affine))

    def written(self, root: LinearMap | None) -> Formula:
        """The formula of the residual, or of its image under a root."""
        return (self.affine if root is None else self.affine.through(root)).formula

    def labelled(self, values: Array) -> float | Array | pd.Series:
        """The values as the user gets them: one number, or a Series if the entries have names."""
        if self.scalar:
            return float(values[0])
        return values.copy() if self.labels is None else pd.Series(values, pd.Index(self.labels), copy=True)


@dataclass(frozen=True, eq=False)
class Constraint:
    """A residual held in a convex set. ``result[constraint]`` is its multiplier φ = ∂value/∂b.

    If a ``root`` R is given it is R·residual that is held, and φ is Rᵀ times that one's multiplier.
    A ``symbol`` is printed in place of φ.
    """

    residual: Residual
    region: ConvexSet
    name: str = ""
    root: LinearMap | None = None
    symbol: str = ""
    note: str = ""

    def __bool__(self) -> bool:
        raise ModelError("A constraint is not true or false. Write lo <= m <= hi as two: m >= lo and m <= hi.")

    def __repr__(self) -> str:
        conditions = self.region.notation(self.residual.written(self.root)).conditions
        return f"<constraint {', '.join(condition.text for condition in conditions)}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sublevel(Constraint):
    """A convex ``divergence`` that is at most the ``radius`` ρ. ``result[ball]`` is ∂value/∂ρ.

    The residual holds the linear terms. The ``sign`` is −1 if it was written as −divergence ≥ −ρ.
    """

    divergence: Objective
    radius: Constant
    sign: int = 1

    def __repr__(self) -> str:
        return f"<constraint {self.divergence.text} ≤ ρ>"


@dataclass(frozen=True, eq=False)
class Part:
    """One convex summand, f(residual). A divergence has its prior, and a penalty the key of its multiplier.

    If it is ``negated``, the function is of −residual. A divergence between unknowns has a ``second`` argument.
    A prior in Parameters is a ``parametric_prior``, since it has values only in a solve.
    """

    function: Function
    residual: Residual
    prior: Array | None = None
    key: object = None
    root: LinearMap | None = None
    note: str = ""
    symbol: str = ""
    name: str = ""
    negated: bool = False
    second: Residual | None = None
    parametric_prior: Data | None = None

    @property
    def arguments(self) -> tuple[Affine, ...]:
        first = self.residual.affine if self.root is None else self.residual.affine.through(self.root)
        first = -first if self.negated else first
        return (first,) if self.second is None else (first, self.second.affine)

    def value(self, point: Point) -> float:
        """f at a solution, whose rounding may have left the argument just outside the domain."""
        z = np.concatenate([arg(point) for arg in self.arguments])
        size = max(arg.magnitude(point).max() for arg in self.arguments)
        inside = self.function.domain.to_feasible(z)
        return float(self.function(inside if abs(inside - z).max() <= OUTSIDE * size else z))

    def times(self, factor: float) -> Part:
        return replace(self, function=self.function.times(literal(factor)))


@dataclass(frozen=True, eq=False)
class Objective(Operand):
    """A sum, with positive factors, of divergences, penalties and linear terms. That is convex.

    With the ``sign`` −1 it stands for the negative of the sum, which is concave. Linear terms have sign 1.
    """

    parts: tuple[Part, ...] = ()
    pairings: tuple[Pairing, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    transform: Transform | None = None
    sign: int = 1

    @staticmethod
    def of(value: Objective | Residual | float) -> Objective:
        """An objective from a scalar moment or a number."""
        if isinstance(value, Objective):
            return value
        if isinstance(value, Residual):
            if value.affine.size != 1:
                raise ModelError(
                    f"A linear term must be one number, but this one has {value.affine.size:,} entries. "
                    "Write c @ moment, or dm.norm(moment - b) for a penalty."
                )
            return Objective((), (Pairing(Affine.of(literal(1)), value.affine),), value.unknowns)
        if isinstance(value, Maximize):
            raise ModelError("dm.Maximize must enclose the whole objective. Put every term inside it.")
        if not isinstance(value, int | float | np.number):
            raise ModelError(
                f"A {type(value).__name__} is not an objective. Add up divergences, penalties and linear terms."
            )
        constant = Affine.of(literal(inputs.scalar(value, "The constant term")))
        return Objective((), (Pairing(constant, Affine.of(literal(1))),) if value else ())

    def cost(self, point: Point) -> float:
        """The convex sum at a solution, before any transform and sign."""
        return sum(part.value(point) for part in self.parts) + sum(each(point) for each in self.pairings)

    def value(self, point: Point) -> float:
        cost = self.cost(point)
        return 0.0 + self.sign * (self.transform.value(cost) if self.transform else cost)

    def __add__(self, other: Objective | Residual | float) -> Objective:
        other = Objective.of(other)
        if not other.parts and not other.pairings:
            return self
        if transform := self.transform or other.transform:
            raise ModelError(
                f"{transform.name} is minimised through the alpha divergence, which works only when it stands "
                "alone. Use constraints for the other terms, or dm.alpha or dm.tsallis."
            )
        if self.parts and other.parts and self.sign != other.sign:
            raise ModelError(
                "A difference of divergences or penalties is not convex, nor concave. Add them all in an "
                "objective that is minimised, or subtract them all inside dm.Maximize."
            )
        sign = self.sign if self.parts else other.sign
        pairings = _times(self.pairings, sign * self.sign) + _times(other.pairings, sign * other.sign)
        return Objective(self.parts + other.parts, pairings, united(self, other), sign=sign)

    __radd__ = __add__

    def __mul__(self, factor: float | Constant | cp.Expression) -> Objective:
        c = numeric_factor(factor)
        if not c:
            return Objective(unknowns=self.unknowns)
        if not self.parts:
            return Objective((), _times(self.pairings, c), self.unknowns)
        sign = self.sign if c > 0 else -self.sign
        if T := self.transform:
            return replace(self, transform=replace(T, factor=folding.product(abs(c), T.factor)), sign=sign)
        parts = tuple(part.times(abs(c)) for part in self.parts)
        return Objective(parts, _times(self.pairings, abs(c)), self.unknowns, sign=sign)

    def __rmul__(self, factor: float | Constant | cp.Expression) -> Objective:
        return self * factor

    def __truediv__(self, divisor: float) -> Objective:
        if not (value := numeric_factor(divisor)):
            raise ModelError("The objective is divided by 0. Divide by a positive number.")
        return self * folding.quotient(1, value)

    def __neg__(self) -> Objective:
        return self * -1

    def __sub__(self, other: Objective | Residual | float) -> Objective:
        return self + -Objective.of(other)

    def __rsub__(self, other: Objective | Residual | float) -> Objective:
        return -self + other

    def __pow__(self, k: float) -> Objective:
        raise ModelError("Only a norm can be raised to a power: write dm.norm(r) ** k.")

    def __le__(self, bound: Objective | Residual | RadiusLike) -> Constraint:
        return self._bounded(bound, 1)

    def __ge__(self, bound: Objective | Residual | RadiusLike) -> Constraint:
        return self._bounded(bound, -1)

    def __lt__(self, bound: Objective | Residual | RadiusLike) -> Constraint:
        raise ModelError("A strict inequality has no minimiser on its edge. Write <= or >=.")

    __gt__ = __lt__

    def _bounded(self, bound: Objective | Residual | RadiusLike, sign: int) -> Sublevel:
        """self ≤ bound for the sign 1, and self ≥ bound for −1."""
        if isinstance(bound, Objective | Residual):
            return (self - bound)._bounded(0, sign)
        if not self.parts or any(part.key is not None for part in self.parts):
            raise ModelError(
                "Only a moment, one norm, or divergences and linear terms can be bounded. Put this in the "
                "objective with a factor, or write the problem in cvxpy and use dm.from_cvxpy."
            )
        if sign != self.sign:
            raise ModelError("A divergence can only be bounded from above: anything else is not convex.")
        level = Affine.sum(1, map(_as_affine, self.pairings))
        residual = Residual(level, None, True, self.unknowns)
        convex = replace(self, sign=1)
        return Sublevel(residual, NONPOSITIVE, divergence=convex, radius=as_bound(bound, sign), sign=sign)

    @property
    def text(self) -> str:
        values = (
            part.function.notation(*(z.formula for z in part.arguments)).value.text for part in self.parts
        )
        text = " + ".join([*values, *("a linear term" for _ in self.pairings)]) or "0"
        return text if self.sign > 0 else f"−({text})"

    def __repr__(self) -> str:
        return f"<objective {self.text}>"


class Maximize:
    """A concave objective: linear terms, less divergences and penalties.

    The result's value is the maximum, and each multiplier is the rate at which that changes.
    """

    def __init__(self, objective: Objective | Residual) -> None:
        self.cost = -Objective.of(objective)
        if self.cost.sign < 0:
            raise ModelError(
                "A divergence or a penalty is convex, so maximising it is not a convex problem. Subtract it, "
                "as in dm.Maximize(p.expect(gain) - dm.kl(p)), or leave dm.Maximize out."
            )

    def __repr__(self) -> str:
        return f"<maximise {(-self.cost).text}>"


def united(*holders: Objective | Residual) -> tuple[Unknown, ...]:
    """The unknowns of them all, once each."""
    return tuple({id(unknown): unknown for each in holders for unknown in each.unknowns}.values())


def as_bound(rho: RadiusLike | ArrayLike, sign: int = 1) -> Constant:
    """A number or a Parameter, times the sign. It may be negative, as a bound on Σ p log p is."""
    what = "The bound ρ"
    bound = inputs.parameter(rho, "ρ", 1, what) or Data("ρ", np.array(inputs.scalar(rho, what)))
    bound = replace(bound, meaning="is the bound on a divergence")
    return bound if sign > 0 else -bound


def numeric_factor(factor: object) -> float:
    """The factor of an objective, which must be one number."""
    if isinstance(factor, Objective | Residual):
        raise ModelError("A product of two unknown quantities is not convex. Multiply by numbers only.")
    if isinstance(factor, cp.Expression):
        raise ModelError("A Parameter can only multiply one penalty, as in dm.norm(r) ** 2 * weight.")
    return factor if isinstance(factor, folding.Folded) else inputs.scalar(factor, "The factor")


def _as_affine(pairing: Pairing) -> Affine:
    constant = pairing.constant({})
    if constant.size == 1:
        factors = ((s.leaf, s.factor) for s in pairing.constant.summands if isinstance(s.leaf, Constant))
        parts = (pairing.affine.through(Diagonal(leaf, 1)).times(factor) for leaf, factor in factors)
        return Affine.sum(1, parts)
    return pairing.affine.through(Matrix(Data("c", constant[None, :])))


def _times(pairings: tuple[Pairing, ...], factor: float) -> tuple[Pairing, ...]:
    return tuple(Pairing(each.constant.times(factor), each.affine) for each in pairings)
