"""Affine expressions: sums of chains of linear maps, applied to variables and constants."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.deadline import checkpoint
from divmin.expressions import folding
from divmin.expressions.algebra import total
from divmin.expressions.formula import Formula
from divmin.expressions.leaves import Constant, Point, Variable
from divmin.expressions.maps import Diagonal, LinearMap
from divmin.expressions.storage import Array, DenseOrSparse, entry_by_entry
from divmin.expressions.symbols import ones


@dataclass(frozen=True, eq=False)
class Summand:
    """factor · Aₖ ⋯ A₁ leaf, with the maps listed in the order in which they act."""

    leaf: Variable | Constant
    maps: tuple[LinearMap, ...] = ()
    factor: float = 1.0

    def __call__(self, point: Point) -> Array:
        x = reduce(lambda x, A: A(x), self.maps, self._leaf_at(point))
        return x if self.factor == 1 else entry_by_entry(lambda x: self.factor * x, x)

    def magnitude(self, point: Point) -> Array:
        size = reduce(lambda x, A: A.magnitude(x), self.maps, entry_by_entry(abs, self._leaf_at(point)))
        return size if abs(self.factor) == 1 else abs(self.factor) * size

    def unsigned_conic(self, variables: Mapping[Variable, cp.Expression]) -> cp.Expression:
        x = variables[self.leaf] if isinstance(self.leaf, Variable) else self.leaf.expression
        if self.maps and not x.shape:
            x = cp.promote(x, (self.maps[0].shape[1],))
        x = reduce(lambda x, A: A.conic(x), self.maps, x)
        return x if abs(self.factor) == 1 else abs(self.factor) * x

    @property
    def formula(self) -> Formula:
        x = self.leaf.formula
        if self.maps and not x.shape:
            x = x * ones(self.maps[0].shape[1:])
        return reduce(lambda x, A: A.notation(x), self.maps, x) * self.factor

    def _leaf_at(self, point: Point) -> Array:
        x = point[self.leaf] if isinstance(self.leaf, Variable) else self.leaf.value
        if not self.maps or np.shape(x) == (size := self.maps[0].shape[1],):
            return x
        return np.broadcast_to(x, size)


@dataclass(frozen=True, eq=False)
class Affine:
    """Σ Aⱼxⱼ + c, a vector of the given size."""

    size: int
    summands: tuple[Summand, ...] = ()

    @staticmethod
    def of(leaf: Variable | Constant, size: int | None = None) -> Affine:
        """A variable, or a constant that is broadcast to ``size``."""
        if isinstance(leaf, Variable):
            return Affine(leaf.size, (Summand(leaf),))
        size = size or (leaf.expression if leaf.is_parametric else leaf.value).size
        return Affine(size, () if leaf.equals(0) else (Summand(leaf),))

    def __call__(self, point: Point) -> Array:
        return self._total([summand(point) for summand in self.summands])

    def magnitude(self, point: Point) -> Array:
        """Σ |Aⱼ||xⱼ| + |c|: the size against which its rounding error is measured."""
        return self._total([summand.magnitude(point) for summand in self.summands])

    @staticmethod
    def sum(size: int, parts: Iterable[Affine]) -> Affine:
        """The sum, with like summands collected, in time that is linear in their number."""
        collected: dict[object, Summand] = {}
        for part in parts:
            for s in part.summands:
                earlier = collected.get(key := (s.leaf, s.maps))
                collected[key] = replace(s, factor=folding.addition(s.factor, earlier.factor)) if earlier else s
        return Affine(size, tuple(summand for summand in collected.values() if summand.factor))

    def __add__(self, other: Affine) -> Affine:
        return Affine.sum(self.size, (self, other))

    def __neg__(self) -> Affine:
        return self.times(-1)

    def __sub__(self, other: Affine) -> Affine:
        return self + -other

    def times(self, factor: float) -> Affine:
        if folding.is_exactly(factor, 1):
            return self
        scaled = (Summand(s.leaf, s.maps, folding.product(s.factor, factor)) for s in self.summands if factor)
        return Affine(self.size, tuple(scaled))

    def through(self, *maps: LinearMap) -> Affine:
        """The image under the maps, applied in turn."""
        if not maps:
            return self
        if isinstance(maps[0], Diagonal) and maps[0].weights.is_literal:
            return self.times(maps[0].weights.number).through(*maps[1:])
        summands = tuple(Summand(s.leaf, (*s.maps, maps[0]), s.factor) for s in self.summands)
        return Affine(maps[0].shape[0], summands).through(*maps[1:])

    def coefficient(self, variable: Variable) -> Affine:
        """The summands of one variable."""
        return Affine(self.size, tuple(self._by_variable.get(variable, ())))

    def substitute(self, values: Mapping[Variable, Affine]) -> Affine:
        parts = (
            values[s.leaf].through(*s.maps).times(s.factor)
            if isinstance(s.leaf, Variable) and s.leaf in values
            else Affine(self.size, (s,))
            for s in self.summands
        )
        return Affine.sum(self.size, parts)

    def adjoint(self, variable: Variable, y: Affine) -> Affine:
        """Aᵀy, where A is the coefficient of the variable."""
        parts = (
            y.through(*(A.T for A in reversed(s.maps))).times(s.factor)
            for s in self._by_variable.get(variable, ())
        )
        return Affine.sum(variable.size, parts)

    def matrix(self, variable: Variable) -> DenseOrSparse:
        """The coefficient of the variable as one matrix, not copied if it is stored as one."""
        checkpoint()
        parts = []
        for s in self._by_variable.get(variable, ()):
            matrices = [A.matrix for A in s.maps] or [sparse.eye_array(self.size, format="csr")]
            product = reduce(lambda inner, outer: outer @ inner, matrices)
            parts.append(product if s.factor == 1 else s.factor * product)
        return sum(parts[1:], parts[0]) if parts else sparse.csr_array((self.size, variable.size))

    def operator(self, variable: Variable) -> Any:
        """As ``matrix``, but a structured map is left as it is."""
        match self._by_variable.get(variable, ()):
            case (only,) if len(only.maps) == 1:
                return only.maps[0].operator if only.factor == 1 else only.maps[0].operator * only.factor
        return self.matrix(variable)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(self._by_variable)

    @cached_property
    def linear(self) -> Affine:
        return self._where(lambda leaf: isinstance(leaf, Variable))

    @cached_property
    def offset(self) -> Affine:
        return self._where(lambda leaf: isinstance(leaf, Constant))

    @cached_property
    def stored(self) -> int:
        """How many entries a conic solver would hold for it."""
        return sum(max([A.stored for A in s.maps], default=self.size) for s in self.linear.summands)

    def is_just(self, variable: Variable, factor: float = 1) -> bool:
        only = self.summands[0] if len(self.summands) == 1 else None
        if only is None or only.leaf is not variable or only.maps:
            return False
        return folding.is_exactly(only.factor, factor)

    def conic(self, variables: Mapping[Variable, cp.Expression]) -> cp.Expression:
        checkpoint()
        if not self.summands:
            return cp.Constant(np.zeros(self.size))
        parts = [
            s.unsigned_conic(variables) if s.factor > 0 else -s.unsigned_conic(variables) for s in self.summands
        ]
        if len(parts) > 1 and self.size > 1 and any(part.shape for part in parts):
            parts = [cp.promote(part, (self.size,)) if part.size == 1 else part for part in parts]
        total = cp.AddExpression(parts) if len(parts) > 1 else parts[0]
        return total if total.shape else cp.reshape(cp.promote(total, (self.size,)), self.size, order="C")

    @cached_property
    def formula(self) -> Formula:
        """A map that several summands end in is written once, as in A(x − y)."""
        shared: dict[object, list[Summand]] = {}
        for summand in self.summands:
            shared.setdefault(summand.maps[-1] if summand.maps else summand, []).append(summand)
        parts = [alike[0].formula if len(alike) == 1 else _factored(alike) for alike in shared.values()]
        shape = max((part.shape for part in parts), key=len, default=())
        if not shape:
            return total(parts).positives_first * ones((self.size,))
        return total(part.reshaped(shape) for part in parts).positives_first

    @cached_property
    def _by_variable(self) -> dict[Variable, list[Summand]]:
        found: dict[Variable, list[Summand]] = {}
        for summand in self.summands:
            if isinstance(summand.leaf, Variable):
                found.setdefault(summand.leaf, []).append(summand)
        return found

    def _where(self, keep: Callable[[Variable | Constant], bool]) -> Affine:
        return Affine(self.size, tuple(summand for summand in self.summands if keep(summand.leaf)))

    def _total(self, parts: list[Array]) -> Array:
        total = sum(parts[1:], parts[0]) if parts else np.zeros(self.size)
        return total if np.shape(total) == (self.size,) else np.full(self.size, total)


def _factored(summands: list[Summand]) -> Formula:
    A = summands[0].maps[-1]
    return A.notation(Affine(A.shape[1], tuple(replace(s, maps=s.maps[:-1]) for s in summands)).formula)
