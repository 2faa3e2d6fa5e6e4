"""Convex quadratics in one variable, in the objective or bounded, which add up before they are conjugated.

These are only shown and emitted. The solvers and the checker keep the quadratics apart.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Affine,
    Array,
    Constant,
    Data,
    Formula,
    Matrix,
    Number,
    Relation,
    Symbol,
    Variable,
    compared,
    dense,
    literal,
    matmul,
    nodes,
    squared_length,
    total,
)
from divmin.expressions.algebra import scalar_and_array
from divmin.expressions.arrays import quadratic_form
from divmin.expressions.formula import squeezed
from divmin.expressions.maps import Root
from divmin.expressions.operations import matrix_power, pseudo_inverse
from divmin.expressions.phrases import Alias, Sign, call
from divmin.expressions.rearranging import collected_by_array
from divmin.expressions.symbols import UNIT, IdentityMatrix
from divmin.functions.base import Choice, Conic, ConvexSet, CostAndBounds, Function, Reason, Statement
from divmin.functions.boxes import EVERYTHING
from divmin.functions.cones import ROUNDING, nonnegative

Given = TypeVar("Given")
Default = TypeVar("Default")


@dataclass(frozen=True, eq=False)
class Square:
    """w (Ax + c)ᵀW(Ax + c), for A a multiple of I or of one matrix. With no ``root`` R, W = RᵀR is I."""

    weight: Constant
    inner: Affine
    root: Root | None
    is_bounded: bool

    @property
    def rooted(self) -> Affine:
        """R(Ax + c)."""
        return self.inner.through(self.root) if self.root else self.inner

    def weighted(self, z: Formula) -> Formula:
        """Wz."""
        return matmul(self.root.square.formula, z) if self.root else z

    @property
    def gram(self) -> Formula:
        """AᵀWA."""
        (summand,) = self.inner.linear.summands
        size = self.inner.variables[0].size
        if not summand.maps:
            plain = IdentityMatrix("I", (size, size)) if size > 1 else UNIT
            return summand.factor**2 * (self.root.square.formula if self.root else plain)
        (A,) = summand.maps
        assert isinstance(A, Matrix)
        return summand.factor**2 * matmul(A.formula.T, self.weighted(A.formula))

    @property
    def half_slope(self) -> Formula:
        """AᵀWc."""
        (summand,) = self.inner.linear.summands
        image = self.weighted(self.inner.offset.formula)
        return summand.factor * (summand.maps[0].T.notation(image) if summand.maps else image)

    @property
    def constant(self) -> Formula:
        """cᵀWc."""
        c = self.inner.offset.formula
        return quadratic_form(c, self.root.square.formula) if self.root else squared_length(c)

    @cached_property
    def is_definite(self) -> bool:
        """Whether AᵀWA is invertible, whatever the Parameters are."""
        linear, (x,) = self.rooted.linear, self.inner.variables
        if any(isinstance(node, Data) and node.is_parametric for node in nodes((linear, self.weight))):
            return False
        return bool(np.linalg.matrix_rank(dense(linear.matrix(x))) == x.size)


@dataclass(frozen=True, eq=False)
class Quadratics(Function):
    """The sum of the squares of the objective, where Qₖ(x) + vₖ ≤ 0 for each square Qₖ that is bounded."""

    variable: Variable
    squares: tuple[Square, ...]

    def __call__(self, x: Array) -> float:
        point, levels = {self.variable: x[: self.variable.size]}, x[self.variable.size :]
        values = np.array([each.weight.value * np.sum(each.rooted(point) ** 2) for each in self.squares])
        bounded = np.array([each.is_bounded for each in self.squares])
        return float(values[~bounded].sum()) if np.all(values[bounded] + levels <= 0) else np.inf

    @cached_property
    def conjugate(self) -> Function:
        return QuadraticsConjugate(self)

    @property
    def domain(self) -> ConvexSet:
        """The whole space, which the bounds cut further."""
        return EVERYTHING

    def conic(self, *x: cp.Expression) -> Conic:
        values = [
            q.weight.nonnegative * cp.sum_squares(q.rooted.conic({self.variable: x[0]})) for q in self.squares
        ]
        pairs = list(zip(values, self.prices(x[1:], None), strict=True))
        cost = sum((value for value, level in pairs if level is None), cp.Constant(0))
        return Conic(cost, tuple(value + level <= 0 for value, level in pairs if level is not None))

    def notation(self, *x: Formula) -> Statement:
        pairs = list(zip(self._values(x[0]), self.prices(x[1:], None), strict=True))
        conditions = tuple(compared(value, "≤", -level) for value, level in pairs if level is not None)
        return Statement(total(value for value, level in pairs if level is None), conditions)

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return tuple(each.strict for each in self.notation(*x).conditions)

    def relaxation(self, x: Formula) -> CostAndBounds:
        pairs = list(zip(self._values(x), self.squares, strict=True))
        cost = total(value for value, square in pairs if not square.is_bounded)
        return CostAndBounds(Statement(cost), tuple(value for value, square in pairs if square.is_bounded))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason(
            "Each bound is priced by its multiplier. The quadratics then add up to one, whose conjugate is "
            "found by completing the square:"
        )

    def prices(self, given: Iterable[Given], default: Default) -> list[Given | Default]:
        """For each square the next of those given if it is bounded, and else the default."""
        remaining = iter(given)
        return [next(remaining) if each.is_bounded else default for each in self.squares]

    def _values(self, x: Formula) -> list[Formula]:
        placed = {self.variable.formula: x}
        return [
            q.weight.formula * squared_length(q.rooted.formula.substituted(placed.get)) for q in self.squares
        ]


@dataclass(frozen=True, eq=False)
class QuadraticsConjugate(Function):
    """¼ uᵀP†u − Σ ωₖcₖᵀWₖcₖ for λ ≥ 0 and u in the range of P.

    Here ωₖ = wₖλₖ, P = Σ ωₖAₖᵀWₖAₖ and u = y − 2 Σ ωₖAₖᵀWₖcₖ.
    """

    of: Quadratics

    def __call__(self, x: Array) -> float:
        size = self.of.variable.size
        statement = self.notation(Symbol("y", squeezed((size,))), *(Number(price) for price in x[size:]))
        point = {Symbol("y", squeezed((size,))): x[:size]}
        is_inside = all(each.violation(point) <= ROUNDING * abs(x).max() for each in statement.conditions)
        return float(statement.value.evaluate(point)) if is_inside else np.inf

    @property
    def conjugate(self) -> Function:
        return self.of

    @property
    def domain(self) -> ConvexSet:
        """The whole space, which λ ≥ 0 and the range of P cut further."""
        return EVERYTHING

    def conic(self, *x: cp.Expression) -> Conic:
        """uᵀP†u is not DCP. It is the least Σ ‖zₖ‖²/ωₖ over the ways to share y out as Σ (RₖAₖ)ᵀzₖ."""
        squares, variable = self.of.squares, self.of.variable
        ends = np.cumsum([0, *(each.rooted.size for each in squares)])
        shares = cp.Variable(int(ends[-1]), name="shares")
        costs, images = [], []
        for each, price, start, end in zip(squares, self.of.prices(x[1:], None), ends, ends[1:], strict=False):
            z, share = shares[int(start) : int(end)], Variable("z", each.rooted.size)
            square = cp.sum_squares(z) if price is None else cp.quad_over_lin(z, price[0])
            costs.append(square / (literal(4) * each.weight).nonnegative)
            if each.rooted.offset.summands:
                costs.append(-each.rooted.offset.conic({}) @ z)
            images.append(each.rooted.adjoint(variable, Affine.of(share)).conic({share: z}))
        constraints = (sum(images[1:], images[0]) == x[0], *(price >= 0 for price in x[1:]))
        return Conic(sum(costs[1:], costs[0]), constraints, (Choice(shares, self._shares, x),))

    def notation(self, *x: Formula) -> Statement:
        u, P, inverse, scale = self._completed(*x)
        pairs = zip(self._weights(x[1:]), self.of.squares, strict=True)
        value = scale / 4 * quadratic_form(u, inverse) - total(w * each.constant for w, each in pairs)
        conditions = [condition for price in x[1:] for condition in nonnegative(price)]
        if P.shape and not self._is_invertible:
            span = Alias(call(Sign("range"), P), matmul(P, inverse, u.unsigned))
            conditions.append(compared(u.unsigned, "∈", span))
        return Statement(value, tuple(conditions))

    def gradient_notation(self, *x: Formula) -> Formula | None:
        u, P, inverse, scale = self._completed(*x)
        if not P.shape:
            return scale / 2 * inverse * u
        return scale / 2 * matmul(inverse, u) if self._is_invertible else None

    def orientation(self, position: int = 0) -> int:
        return 1 if position else 0

    def _completed(self, y: Formula, *prices: Formula) -> tuple[Formula, Formula, Formula, float]:
        """u, kP, its inverse and k, where k is 2 if that clears halves from P."""
        pairs = list(zip(self._weights(prices), self.of.squares, strict=True))
        u = y - total(2 * w * each.half_slope for w, each in pairs)
        scale = 2.0 if any(w.coefficient == 0.5 for w, _ in pairs) else 1.0
        P = total(scale * w * each.gram for w, each in pairs)
        if not P.shape:
            return u, P, 1 / P, scale
        P = collected_by_array(P)
        number, matrix = scalar_and_array(P)
        inverse = matrix_power(matrix, -1) if self._is_invertible else pseudo_inverse(matrix)
        return u, P, inverse / number, scale

    def _weights(self, prices: Iterable[Formula]) -> list[Formula]:
        pairs = zip(self.of.squares, self.of.prices(prices, UNIT), strict=True)
        return [each.weight.formula * price for each, price in pairs]

    @property
    def _is_invertible(self) -> bool:
        """A single bounded square is divided by its multiplier, as any perspective is."""
        squares = self.of.squares
        return any(each.is_definite for each in squares if not each.is_bounded or len(squares) == 1)

    def _shares(self, y: Array, *prices: Array) -> Array:
        """zₖ = 2ωₖRₖ(Aₖx + cₖ) at the best x, as the solution of least weighted length."""
        squares, x = self.of.squares, self.of.variable
        pairs = zip(squares, self.of.prices(prices, 1.0), strict=True)
        weights = np.concatenate([np.full(q.rooted.size, q.weight.value * np.maximum(p, 0)) for q, p in pairs])
        A = np.vstack([dense(each.rooted.matrix(x)) for each in squares])
        free = 2 * weights * np.concatenate([each.rooted.offset({}) for each in squares])
        roots = np.sqrt(weights)
        return free + roots * np.linalg.lstsq(A.T * roots, y - A.T @ free)[0]
