"""Powers and named functions of each entry, and what NumPy's ufuncs give on formulas."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from divmin.expressions.algebra import (
    CANCELLED,
    Entrywise,
    is_leaf,
    product,
)
from divmin.expressions.formula import RULES, Formula, Scope
from divmin.expressions.pen import (
    Binding,
    Pen,
)
from divmin.expressions.storage import Array
from divmin.expressions.symbols import Number, as_formula


@dataclass(frozen=True, eq=False)
class Power(Entrywise):
    """A power whose exponent is no whole number."""

    base: Formula
    exponent: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.base, self.exponent

    def rebuilt(self, *children: Formula) -> Formula:
        return power(*children)

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        return Binding.CHAIN if self.exponent == Number(0.5) else Binding.POWER

    def written(self, pen: Pen) -> str:
        if self.exponent == Number(0.5):
            is_bare = pen.style.stacks_fractions or is_leaf(self.base)
            return pen.style.root(pen(self.base) if is_bare else pen.fenced("()", self.base))
        return pen.style.raised(pen(self.base, Binding.ATOM), pen.small(self.exponent))

    def value(self, scope: Scope) -> Array:
        return np.power(*self.child_values(scope))


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "logit": special.logit,
    "sign": np.sign,
    "max": np.maximum,
    "min": np.minimum,
}


@dataclass(frozen=True, eq=False)
class Applied(Entrywise):
    """A named function of each entry."""

    name: str
    args: tuple[Formula, ...]
    numeric: Callable[..., Array]

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.args

    def rebuilt(self, *children: Formula) -> Formula:
        return entrywise(self.name, *children, numeric=self.numeric)

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        if self._is_bare:
            return Binding.OPEN
        return Binding.CHAIN if self.name in ("exp", "log") else Binding.ATOM

    def written(self, pen: Pen) -> str:
        style = pen.style
        if self.name == "abs":
            return pen.fenced("||", *self.args)
        if self._is_bare:
            return style.row(style.word(self.name), style.gap(), pen(self.args[0]))
        return style.row(style.word(self.name), pen.fenced("()", *self.args))

    def value(self, scope: Scope) -> Array:
        return self.numeric(*self.child_values(scope))

    @property
    def _is_bare(self) -> bool:
        """Whether the argument needs no brackets, as in log x and log Σᵢ xᵢ."""
        x = self.args[0]
        is_series = x.binding == Binding.OPEN and not x.is_entrywise
        return self.name in ("log", "logit") and (is_leaf(x) or is_series)


def power(base: Formula, exponent: Formula | float) -> Formula:
    exponent = as_formula(exponent)
    if isinstance(exponent, Number):
        k = exponent.number
        if isinstance(base, Number):
            return Number(float(np.power(base.number, k)))
        if abs(k - round(k)) <= CANCELLED * abs(k):
            return product(((base, round(k)),))
        if k == -0.5:
            return 1 / power(base, 0.5)
    return Power(base.positives_first, exponent)


def entrywise(name: str, *args: Formula | float, numeric: Callable[..., Array] | None = None) -> Formula:
    """A function of each entry. One that is not among ``FUNCTIONS`` brings its ``numeric`` form."""
    numeric = numeric or FUNCTIONS[name]
    formulas = tuple(
        as_formula(arg).unsigned if name == "abs" else as_formula(arg).positives_first for arg in args
    )
    if all(isinstance(arg, Number) for arg in formulas):
        with np.errstate(all="ignore"):
            value = float(numeric(*(arg.coefficient for arg in formulas)))
        if name not in ("exp", "log") or value in (0, 1):
            return Number(value)
    return Applied(name, formulas, numeric)


exp, log, sign = (partial(entrywise, name) for name in ("exp", "log", "sign"))
maximum, minimum = partial(entrywise, "max"), partial(entrywise, "min")


def _by_name(ufunc: np.ufunc, *args: Formula | float) -> Formula:
    """A ufunc with no rule of its own prints by its name."""
    name = next((name for name, known in FUNCTIONS.items() if known is ufunc), ufunc.__name__)
    return entrywise(name, *args, numeric=ufunc)


RULES[np.power] = lambda x, k: power(as_formula(x), k)
RULES[np.abs] = partial(entrywise, "abs")
RULES[np.square] = lambda x: x**2
RULES[np.sqrt] = lambda x: x**0.5
RULES[np.log1p] = lambda x: log(1 + x)
RULES[np.expm1] = lambda x: exp(x) - 1
RULES[special.xlogy] = lambda x, y: as_formula(x) * log(y)
RULES[special.xlog1py] = lambda x, y: as_formula(x) * log(1 + y)
RULES[special.rel_entr] = lambda x, y: as_formula(x) * log(as_formula(x) / y)
RULES[None] = _by_name
