"""The leaves of every expression: variables and named constants."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from divmin.errors import ModelError
from divmin.expressions import folding
from divmin.expressions.formula import Formula, Indices, Shape, squeezed
from divmin.expressions.letters import spelt
from divmin.expressions.storage import Array
from divmin.expressions.symbols import IdentityMatrix, Number, Symbol
from divmin.expressions.trees import nodes


@dataclass(frozen=True, eq=False)
class Variable:
    """An unknown. Its values are held flat, row by row, with any ``shape`` of its own beside them.

    It ``is_symmetric`` if the terms require that, or if nothing is lost by it. That only shortens formulas.
    """

    label: str
    size: int
    shape: Shape | None = None
    is_symmetric: bool = False

    @property
    def formula(self) -> Formula:
        shape = (self.size,) if self.shape is None else self.shape
        return Symbol(self.label, squeezed(shape), self, pliable=self.shape is None)

    @property
    def identifier(self) -> str:
        """The name in cvxpy, where φ₁ is ``phi1``."""
        return spelt(self.label)


Point: TypeAlias = dict[Variable, Array]


class Constant(ABC):
    """A number, vector or matrix that keeps its name in print and in cvxpy."""

    @property
    @abstractmethod
    def value(self) -> Any:
        """The present value, as an array or a sparse matrix."""

    @property
    @abstractmethod
    def expression(self) -> cp.Expression: ...

    @property
    @abstractmethod
    def formula(self) -> Formula: ...

    def at(self, indices: Indices) -> Formula:
        """The formula of one entry."""
        return self.formula.entry(indices)

    @property
    @abstractmethod
    def is_parametric(self) -> bool:
        """Whether it depends on a cvxpy Parameter."""

    @property
    def is_literal(self) -> bool:
        return False

    @property
    def number(self) -> float:
        """The value of a scalar. It is ``Folded`` if it was rounded as the problem was built."""
        return float(self.value)

    @property
    def is_scalar(self) -> bool:
        return not (self.expression if self.is_parametric else self.value).shape

    @property
    def nonnegative(self) -> cp.Expression:
        """The expression of a constant known to be ≥ 0, in a form where cvxpy knows it too."""
        return self.expression if self.expression.is_nonneg() else cp.abs(self.expression)

    def equals(self, value: float) -> bool:
        """Whether every entry has this value, whatever the parameters are."""
        if self.is_parametric:
            return False
        entries = self.value
        return bool(np.all(entries == value)) if entries.shape else float(entries) == value

    def map(self, function: Callable[[Any], Any]) -> Constant:
        """A function of this constant, which must take arrays, cvxpy expressions and formulas alike."""
        return literal(function(self.value)) if self.is_literal else Derived(function, (self,))

    def __neg__(self) -> Constant:
        return literal(-self.number) if self.is_literal else self.map(operator.neg)

    def __mul__(self, other: Constant) -> Constant:
        if self.is_literal and other.is_literal:
            return literal(folding.product(self.number, other.number))
        if self.is_literal and self.equals(1) or other.is_literal and other.equals(1):
            return other if self.is_literal else self
        first, rest = (other, self) if other.is_literal else (self, other)
        factors = rest.operands if isinstance(rest, Derived) and rest.function is _product else ()
        if first.is_literal and factors and factors[0].is_literal:
            return (first * factors[0]) * factors[1]
        if first.is_literal and first.value and isinstance(rest, Derived) and rest.function is _reciprocal:
            return (first.reciprocal * rest.reciprocal).reciprocal
        return Derived(_product, (first, rest))

    @property
    def reciprocal(self) -> Constant:
        if isinstance(self, Derived) and self.function is _reciprocal:
            return self.operands[0]
        if self.is_literal and self.number:
            return literal(folding.quotient(1, self.number))
        return self.map(_reciprocal)


@dataclass(frozen=True, eq=False)
class Data(Constant):
    """A constant given by the user, or a cvxpy expression in Parameters. Numbers may go without a label.

    Attributes:
        shape: how a flat source is laid out in print, if it stands for a matrix.
        meaning: what to tell of a constant to which the user gave no name.
        origin: what it was multiplied out from, in floats, if the user did not give it.
    """

    label: str
    source: Any
    shape: Shape | None = field(default=None, kw_only=True)
    meaning: str = field(default="", kw_only=True)
    origin: folding.Origin | None = field(default=None, kw_only=True)

    @cached_property
    def is_parametric(self) -> bool:
        return isinstance(self.source, cp.Expression)

    @property
    def is_literal(self) -> bool:
        return not self.label

    @property
    def number(self) -> float:
        if isinstance(self.source, folding.Folded):
            return self.source
        return folding.Folded(float(self.value)) if self.origin else float(self.value)

    def equals(self, value: float) -> bool:
        return not isinstance(self.source, folding.Folded) and super().equals(value)

    def take(self, kept: Array) -> Data:
        """The entries of a vector that the mask keeps."""
        source, origin = self.source, self.origin and self.origin.take(kept)
        if isinstance(source, np.ndarray) and source.strides == (0,) and np.asarray(kept).dtype == bool:
            return Data(self.label, source[: np.count_nonzero(kept)], origin=origin)  # One number, repeated.
        return Data(self.label, source[kept], origin=origin)

    @property
    def value(self) -> Any:
        if not self.is_parametric:
            return self._fixed_value
        if (value := self.source.value) is None:
            raise ModelError(f"The parameter {self.label} has no value. Set its .value before solving.")
        return value if hasattr(value, "tocsr") else np.asarray(value, float)

    @cached_property
    def _fixed_value(self) -> Any:
        return self.source if hasattr(self.source, "shape") else np.asarray(self.source, float)

    @cached_property
    def expression(self) -> cp.Expression:
        return self.source if self.is_parametric else cp.Constant(self.value, name=spelt(self.label) or None)

    @property
    def formula(self) -> Formula:
        if not self.label:
            return Number(float(self.value))
        shape = np.shape(self.source) if self.shape is None else self.shape
        return Symbol(self.label, squeezed(shape), self, pliable=self.shape is None and len(shape) == 1)

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether it is a matrix that equals its transpose, or a stack of them, whatever the Parameters are."""
        shape = np.shape(self.source) if self.shape is None else self.shape
        if len(shape) < 2 or shape[-1] != shape[-2]:
            return False
        if self.is_parametric:
            return bool(
                (self.source.args[0] if isinstance(self.source, cp.reshape) else self.source).is_symmetric()
            )
        matrix = self.value.reshape(shape)
        return not (matrix != (matrix.T if len(shape) == 2 else matrix.swapaxes(-1, -2))).sum()


@dataclass(frozen=True, eq=False)
class Identity(Data):
    """The identity matrix."""

    @property
    def formula(self) -> Formula:
        return IdentityMatrix(self.label, super().formula.shape, self)


@dataclass(frozen=True, eq=False)
class Derived(Constant):
    """A function of other constants, such as log q. Unless ``written`` is given, it takes formulas too."""

    function: Callable[..., Any]
    operands: tuple[Constant, ...]
    written: Callable[..., Formula] | None = None

    @cached_property
    def is_parametric(self) -> bool:
        return any(operand.is_parametric for operand in self.operands)

    @property
    def value(self) -> Any:
        return self._evaluate() if self.is_parametric else self._fixed_value

    @cached_property
    def expression(self) -> cp.Expression:
        is_arithmetic = self.function in (operator.neg, operator.add, _product, _reciprocal)
        if self.is_parametric and self.written:  # The function takes only arrays, so cvxpy calls it back.
            shape = np.broadcast_shapes(*(operand.expression.shape for operand in self.operands))
            return cp.CallbackParam(self._value_if_any, shape, name=spelt(self.formula.text))
        if self.is_parametric or is_arithmetic and np.isfinite(self.value).all():
            return self.function(*(operand.expression for operand in self.operands))
        return cp.Constant(self.value, name=spelt(self.formula.text))

    @property
    def formula(self) -> Formula:
        operands = [operand.formula for operand in self.operands]
        shape = max((operand.shape for operand in operands), key=len)
        return (self.written or self.function)(*(operand.reshaped(shape) for operand in operands))

    def _value_if_any(self) -> Array | None:
        sources = (node.source for node in nodes(self) if isinstance(node, Data) and node.is_parametric)
        return None if any(source.value is None for source in sources) else self.value

    @cached_property
    def _fixed_value(self) -> Array:
        return self._evaluate()

    def _evaluate(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*(operand.value for operand in self.operands)), float)


def literal(value: ArrayLike) -> Data:
    """A number that is printed as itself. An array is printed as c."""
    if isinstance(value, folding.Folded):
        return Data("", value)
    value = np.asarray(value, float)
    return Data("c" if value.shape else "", value)


def varies(formula: Formula) -> bool:
    """Whether a variable, or a letter that is no constant, is printed in it."""
    symbols = (node for node in formula.walk() if isinstance(node, Symbol))
    return any(symbol.source is not None and not isinstance(symbol.source, Constant) for symbol in symbols)


ONE = literal(1)
# The meaning of a constant of the user's that was given a letter.
UNNAMED = "a constant without a name"


def _product(a: Any, b: Any) -> Any:
    return cp.multiply(a, b) if isinstance(a, cp.Expression) else a * b


def _reciprocal(a: Any) -> Any:
    return 1 / a
