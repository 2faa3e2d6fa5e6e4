"""The leaves of every expression: variables and named constants."""

from __future__ import annotations

import operator
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from divmin.errors import ModelError
from divmin.expressions.formula import Math, formula, name, number
from divmin.expressions.latex import GREEK

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Variable:
    """An unknown vector. Matrices are held flat."""

    label: str
    size: int

    @property
    def symbol(self) -> Math:
        return name(self.label)

    @property
    def entry(self) -> Math:
        return self.symbol if self.size == 1 else self.symbol.at()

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
    def symbol(self) -> Math: ...

    @property
    @abstractmethod
    def entry(self) -> Math:
        """The notation of entry i."""

    @property
    @abstractmethod
    def is_parametric(self) -> bool:
        """Whether it depends on a cvxpy Parameter."""

    @property
    def is_literal(self) -> bool:
        return False

    @property
    def is_scalar(self) -> bool:
        return not (self.expression if self.is_parametric else self.value).shape

    @property
    def nonnegative(self) -> cp.Expression:
        """The expression of a constant known to be ≥ 0, in a form where cvxpy knows it too."""
        return self.expression if self.expression.is_nonneg() else cp.abs(self.expression)

    def equals(self, value: float) -> bool:
        """Whether every entry has this value, whatever the parameters are."""
        return not self.is_parametric and bool(np.all(self.value == value))

    def map(self, template: str, function: Callable[[Any], Any]) -> Constant:
        """``function`` of this constant, written as the template of ``{a}`` says."""
        return literal(function(self.value)) if self.is_literal else Derived(template, function, (self,))

    def __neg__(self) -> Constant:
        return self.map("−{a}", operator.neg)

    def __mul__(self, other: Constant) -> Constant:
        if self.is_literal and other.is_literal:
            return literal(self.value * other.value)
        if self.is_literal and self.equals(1) or other.is_literal and other.equals(1):
            return other if self.is_literal else self
        first, rest = (other, self) if other.is_literal else (self, other)
        factors = rest.operands if isinstance(rest, Derived) and rest.function is _product else ()
        if first.is_literal and factors and factors[0].is_literal:
            return (first * factors[0]) * factors[1]
        if first.is_literal and first.value and isinstance(rest, Derived) and rest.function is _reciprocal:
            return (first.reciprocal * rest.reciprocal).reciprocal
        return Derived("{a:f} {b:f}", _product, (first, rest))

    @property
    def reciprocal(self) -> Constant:
        if isinstance(self, Derived) and self.function is _reciprocal:
            return self.operands[0]
        return self.map("1/{a:a}", _reciprocal)


@dataclass(frozen=True, eq=False)
class Data(Constant):
    """A constant given by the user, or a cvxpy expression in Parameters. Numbers may go without a label."""

    label: str
    source: Any

    @cached_property
    def is_parametric(self) -> bool:
        return isinstance(self.source, cp.Expression)

    @property
    def is_literal(self) -> bool:
        return not self.label

    @property
    def value(self) -> Any:
        if not self.is_parametric:
            return self.source if hasattr(self.source, "shape") else np.asarray(self.source, float)
        if (value := self.source.value) is None:
            raise ModelError(f"The parameter {self.label} has no value. Set its .value before solving.")
        return value if hasattr(value, "tocsr") else np.asarray(value, float)

    @cached_property
    def expression(self) -> cp.Expression:
        return self.source if self.is_parametric else cp.Constant(self.value, name=spelt(self.label) or None)

    @property
    def symbol(self) -> Math:
        return name(self.label) if self.label else number(float(self.value))

    @property
    def entry(self) -> Math:
        return self.symbol if np.shape(self.source) in ((), (1,)) else self.symbol.at()


@dataclass(frozen=True, eq=False)
class Derived(Constant):
    """A function of other constants, such as log q. The template names them ``{a}`` and ``{b}``."""

    template: str
    function: Callable[..., Any]
    operands: tuple[Constant, ...]
    numbers: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def is_parametric(self) -> bool:
        return any(operand.is_parametric for operand in self.operands)

    @property
    def value(self) -> Any:
        return self._evaluate() if self.is_parametric else self._fixed_value

    @cached_property
    def expression(self) -> cp.Expression:
        is_arithmetic = self.function in (operator.neg, _product, _reciprocal)
        if self.is_parametric or is_arithmetic and self.is_scalar and np.isfinite(self.value):
            return self.function(*(operand.expression for operand in self.operands))
        return cp.Constant(self.value, name=spelt(self.symbol.text))

    @property
    def symbol(self) -> Math:
        return self._written([operand.symbol for operand in self.operands])

    @property
    def entry(self) -> Math:
        return self._written([operand.entry for operand in self.operands])

    def _written(self, operands: list[Math]) -> Math:
        return formula(self.template, **dict(zip("ab", operands, strict=False)), **self.numbers)

    @cached_property
    def _fixed_value(self) -> Array:
        return self._evaluate()

    def _evaluate(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*(operand.value for operand in self.operands)), float)


def literal(value: Any) -> Data:
    """A number that is printed as itself. An array is printed as c."""
    value = np.asarray(value, float)
    return Data("c" if value.shape else "", value)


ONE = literal(1)


def _product(a: Any, b: Any) -> Any:
    return cp.multiply(a, b) if isinstance(a, cp.Expression) else a * b


def _reciprocal(a: Any) -> Any:
    return 1 / a


@lru_cache(maxsize=65_536)
def spelt(label: str) -> str:
    """Greek letters, subscripts and signs in ASCII."""
    words = GREEK | {"ε": "eps", "′": "_", "−": "minus_", "/": "_over_", "Σ": "sum_"}
    spelt = "".join(words.get(character, character) for character in label)
    return re.sub(r"[^\w]+", "_", unicodedata.normalize("NFKC", spelt))
