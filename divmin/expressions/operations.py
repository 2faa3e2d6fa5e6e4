"""Named functions of whole arrays: norms, the trace, powers of a matrix and its symmetric part."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from divmin.expressions.algebra import scalar_and_array, total
from divmin.expressions.elementary import log
from divmin.expressions.formula import Formula, Scope, Shape
from divmin.expressions.indexing import Entry, Transposed
from divmin.expressions.pen import Binding, Pen
from divmin.expressions.phrases import Sign
from divmin.expressions.series import summed
from divmin.expressions.storage import Array
from divmin.expressions.symbols import ZERO, IdentityMatrix, Number, Symbol, Zeros


@dataclass(frozen=True, eq=False)
class Operation(Formula):
    """A function of whole arrays, written name(a, b). Its ``numeric`` form takes and gives dense arrays."""

    name: str
    args: tuple[Formula, ...]
    numeric: Callable[..., Any] = field(compare=False)
    shape: Shape = ()
    is_symmetric: bool = False
    binding = Binding.CHAIN

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.args

    def rebuilt(self, *children: Formula) -> Formula:
        return replace(self, args=children)

    def written(self, pen: Pen) -> str:
        return pen.style.row(pen.style.word(self.name), pen.fenced("()", *self.args))

    def value(self, scope: Scope) -> Array:
        values = [scope.spread(arg, 0) for arg in self.args]
        outers = [x.shape[: x.ndim - len(arg.shape)] for x, arg in zip(values, self.args, strict=True)]
        rows = np.broadcast_shapes(*outers)
        values = [np.broadcast_to(x, rows + arg.shape) for x, arg in zip(values, self.args, strict=True)]
        results = [self.numeric(*(x[row] for x in values)) for row in np.ndindex(*rows)]
        return np.reshape(results, rows + self.shape)

    def _transposed(self) -> Formula:
        return self if self.is_symmetric else Transposed(self)


@dataclass(frozen=True, eq=False)
class Marked(Operation):
    """An operation that is written as a mark on its first argument: a power of a matrix, or a norm."""

    mark: Formula = ZERO

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        return Binding.ATOM if self.name == "norm" else Binding.POWER

    def walk(self) -> Iterator[Formula]:
        yield from super().walk()
        yield from self.mark.walk()

    def written(self, pen: Pen) -> str:
        if self.name == "norm":
            return pen.style.lowered(pen.fenced("‖‖", self.args[0]), pen.small(self.mark))
        return pen.style.raised(pen(self.args[0], Binding.ATOM), pen.small(self.mark))


def norm(x: Formula, mark: Formula, numeric: Callable[[Array], Array | np.floating | float]) -> Formula:
    """‖x‖ with a subscript."""
    return Marked("norm", (x.unsigned,), numeric, mark=mark) if x and not isinstance(x, Zeros) else ZERO


def lp_norm(x: Formula, p: float) -> Formula:
    """The ℓp norm of the entries. For a matrix it is written out, as ‖X‖₁ would mean an operator norm."""
    if not x.shape:
        return abs(x)
    if len(x.shape) == 1:
        return norm(x, Number(p), partial(np.linalg.norm, ord=p))
    if p == 2:
        return norm(x, Symbol("F"), np.linalg.norm)
    return summed(abs(x), "max") if p == np.inf else summed(abs(x) ** p) ** (1 / p)


def trace(X: Formula) -> Formula:
    return Operation("tr", (X,), np.trace) if X.shape else X


def diagonal(x: Formula) -> Formula:
    """Diag(x), the matrix with this diagonal; or diag(X), the diagonal of this matrix."""
    if not x.shape:
        return x
    scalar, x = scalar_and_array(x)
    if len(x.shape) == 1:
        return scalar * Operation("Diag", (x,), np.diag, x.shape * 2, is_symmetric=True)
    return scalar * Operation("diag", (x,), np.diag, (min(x.shape),))


def log_det(X: Formula) -> Formula:
    return Operation("log det", (X.positives_first,), _log_det) if X.shape else log(X)


def matrix_power(X: Formula, exponent: float) -> Formula:
    """A power of a positive definite matrix, such as its inverse."""
    if not X.shape:
        return X**exponent
    if isinstance(X, IdentityMatrix):
        return X
    numeric = partial(spectral, partial(_power, exponent))
    return Marked("power", (X.positives_first,), numeric, X.shape, is_symmetric=True, mark=Number(exponent))


def pseudo_inverse(X: Formula) -> Formula:
    if not X.shape:
        return 1 / X
    if isinstance(X, IdentityMatrix):
        return X
    return Marked("power", (X.positives_first,), np.linalg.pinv, X.shape, is_symmetric=True, mark=Sign("†"))


def spectral(function: Callable[[Array], Array], X: Array) -> Array:
    """The function of the eigenvalues of a symmetric matrix, as the numeric form of an ``Operation``."""
    values, vectors = np.linalg.eigh(X)
    return (vectors * function(values)) @ vectors.T


def is_symmetric(X: Formula) -> bool:
    """Whether X = Xᵀ follows from its structure, and from the symmetry of its variables and constants."""

    def untransposed(node: Formula) -> Formula | None:
        base = node.base if isinstance(node, Transposed) else None
        symbol = base.base if isinstance(base, Entry) else base
        return base if isinstance(symbol, Symbol) and getattr(symbol.source, "is_symmetric", False) else None

    return X.substituted(untransposed) == X.T.substituted(untransposed)


def symmetric_part(X: Formula) -> Formula:
    """(X + Xᵀ)/2, with sym(·) around only those summands that may not be symmetric."""
    if is_symmetric(X):
        return X
    known = [term for term in X.terms if is_symmetric(term)]
    scalar, rest = scalar_and_array(total(term for term in X.terms if term not in known))
    return total((*known, scalar * Operation("sym", (rest,), _symmetric_part, X.shape, True)))


def _power(exponent: float, x: Array) -> Array:
    return x**exponent


def _symmetric_part(X: Array) -> Array:
    return (X + X.T) / 2


def _log_det(X: Array) -> float:
    sign, value = np.linalg.slogdet(X)
    return float(value) if sign > 0 else -np.inf
