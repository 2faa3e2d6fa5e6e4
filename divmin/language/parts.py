"""What a problem is declared from: an objective, and constraints."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import cvxpy as cp
import numpy as np
import pandas as pd

from divmin.duality import Pairing, Term
from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Formula, LinearMap, Point, Variable, literal
from divmin.expressions.collapsing import collapsed
from divmin.functions import ConvexSet, Function
from divmin.language import inputs


class Unknown(Protocol):
    """What lowering needs of a distribution, a measure or a vector."""

    @property
    def variable(self) -> Variable: ...

    @property
    def terms(self) -> tuple[Term, ...]:
        """Its bounds and its total."""

    def read(self, point: Point) -> Any:
        """The solution as the user gets it."""

    def describe(self, entries: Array) -> list[Any]:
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
    labels: Any
    scalar: bool
    unknowns: tuple[Unknown, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "affine", collapsed(self.affine))

    def written(self, root: LinearMap | None) -> Formula:
        """The formula of the residual, or of its image under a root."""
        return (self.affine if root is None else self.affine.through(root)).formula

    def labelled(self, values: Array) -> Any:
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
    root: Any = None
    symbol: str = ""
    note: str = ""

    def __bool__(self) -> bool:
        raise ModelError("A constraint is not true or false. Write lo <= m <= hi as two: m >= lo and m <= hi.")

    def __repr__(self) -> str:
        conditions = self.region.notation(self.residual.written(self.root)).conditions
        return f"<constraint {', '.join(condition.text for condition in conditions)}>"


@dataclass(frozen=True)
class Transform:
    """The increasing map T with which the objective is T(D), for the alpha divergence D that is minimised.

    T = c (exp((r − 1)R) − 1)/(r − 1) with R = log(1 + a(a − 1)D)/(a − 1), for the order a, the degree r and
    the factor c. At a = 1 and r = 1 it takes the limits. Where the logarithm has no value, it is NaN.
    """

    order: float
    degree: float
    name: str
    factor: float = 1.0

    def value(self, D: float) -> float:
        R, r = self._renyi(D), self.degree
        with np.errstate(all="ignore"):
            return float(self.factor * (R if r == 1 else np.expm1((r - 1) * R) / (r - 1)))

    def slope(self, D: float) -> float:
        """T′(D)."""
        with np.errstate(all="ignore"):
            return float(self.factor * self.order * np.exp((self.degree - self.order) * self._renyi(D)))

    def _renyi(self, D: float) -> float:
        if (a := self.order) == 1:
            return float(D)
        excess = a * (a - 1) * float(D)
        return math.log1p(excess) / (a - 1) if excess > -1 else math.nan


@dataclass(frozen=True, eq=False)
class Part:
    """One convex summand, f(residual). A divergence has its prior, and a penalty the key of its multiplier.

    If it is ``negated``, the function is of −residual.
    """

    function: Function
    residual: Residual
    prior: Array | None = None
    key: object = None
    root: Any = None
    note: str = ""
    symbol: str = ""
    name: str = ""
    negated: bool = False

    def times(self, factor: float) -> Part:
        return replace(self, function=self.function.times(literal(factor)))


@dataclass(frozen=True, eq=False)
class Objective(Operand):
    """A sum, with positive factors, of divergences, penalties and linear terms."""

    parts: tuple[Part, ...] = ()
    pairings: tuple[Pairing, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    transform: Transform | None = None

    @staticmethod
    def of(value: Any) -> Objective:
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
        if not isinstance(value, int | float | np.number):
            raise ModelError(
                f"A {type(value).__name__} is not an objective. Add up divergences, penalties and linear terms."
            )
        constant = Affine.of(literal(inputs.scalar(value, "The constant term")))
        return Objective((), (Pairing(constant, Affine.of(literal(1))),) if value else ())

    def __add__(self, other: Any) -> Objective:
        other = Objective.of(other)
        if not other.parts and not other.pairings:
            return self
        if transform := self.transform or other.transform:
            raise ModelError(
                f"{transform.name} is minimised through the alpha divergence, which works only when it stands "
                "alone. Use constraints for the other terms, or dm.alpha or dm.tsallis."
            )
        unknowns = tuple({id(unknown): unknown for unknown in self.unknowns + other.unknowns}.values())
        return Objective(self.parts + other.parts, self.pairings + other.pairings, unknowns)

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Objective:
        c = positive_factor(factor, self)
        if not c:
            return Objective(unknowns=self.unknowns)
        if T := self.transform:
            return replace(self, transform=replace(T, factor=c * T.factor))
        parts = tuple(part.times(c) for part in self.parts)
        pairings = tuple(Pairing(each.constant.times(c), each.affine) for each in self.pairings)
        return Objective(parts, pairings, self.unknowns)

    def __rmul__(self, factor: Any) -> Objective:
        return self * factor

    def __truediv__(self, divisor: Any) -> Objective:
        if not (value := positive_factor(divisor, self)):
            raise ModelError("The objective is divided by 0. Divide by a positive number.")
        return self * (1 / value)

    def __neg__(self) -> Objective:
        return self * -1

    def __sub__(self, other: Any) -> Objective:
        return self + -other

    def __rsub__(self, other: Any) -> Objective:
        return -self + other

    def __pow__(self, k: Any) -> Objective:
        raise ModelError("Only a norm can be raised to a power: write dm.norm(r) ** k.")

    def __le__(self, bound: Any) -> Constraint:
        raise ModelError(
            "Only a moment or one norm can be bounded. Put this in the objective with a factor, "
            "or write the problem in cvxpy and use dm.from_cvxpy."
        )

    __ge__ = __lt__ = __gt__ = __le__

    def __repr__(self) -> str:
        values = (part.function.notation(part.residual.written(part.root)).value.text for part in self.parts)
        return f"<objective {' + '.join([*values, *('a linear term' for _ in self.pairings)]) or 0}>"


def positive_factor(factor: Any, objective: Objective) -> float:
    if isinstance(factor, Objective | Residual):
        raise ModelError("A product of two unknown quantities is not convex. Multiply by numbers only.")
    if isinstance(factor, cp.Expression):
        raise ModelError("A Parameter can only multiply one penalty, as in dm.norm(r) ** 2 * weight.")
    if (value := inputs.scalar(factor, "The factor")) < 0:
        raise ModelError(f"{objective!r} is convex, so {value:g} times it is not. Use a positive factor.")
    return value
