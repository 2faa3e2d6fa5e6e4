"""Linear algebra in formulas: matrix and inner products, norms, and named functions of whole arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import sparse

from divmin.expressions.algebra import Sum, factors_of, log, split, total
from divmin.expressions.formula import (
    UNIT,
    ZERO,
    Array,
    Entry,
    Filled,
    Formula,
    Number,
    Scope,
    Shape,
    Symbol,
    Transposed,
    Zeros,
    ones,
    squeezed,
)
from divmin.expressions.letters import parsed_name
from divmin.expressions.pen import Binding, Pen
from divmin.expressions.phrases import Alias, Sign
from divmin.expressions.series import summed

# A vector of more entries than this is not written out one by one.
MOST_ENTRIES_APART = 8


@dataclass(frozen=True, eq=False)
class IdentityMatrix(Symbol):
    """The matrix I, with which an inner product is a trace."""

    def value(self, scope: Scope) -> Any:
        return np.eye(self.shape[0])

    def _transposed(self) -> Formula:
        return self


@dataclass(frozen=True, eq=False)
class Chain(Formula):
    """A product of matrices. It may end in a vector, and then also begin with one, as xᵀAy does."""

    factors: tuple[Formula, ...]
    binding = Binding.CHAIN

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.factors[0].shape[:-1] + self.factors[-1].shape[1:]

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.factors

    def rebuilt(self, *children: Formula) -> Formula:
        return matmul(*children)

    def written(self, pen: Pen) -> str:
        first, style = self.factors[0], pen.style
        parts = [pen(first, Binding.CHAIN) if len(first.shape) == 2 else _row(pen, first)]
        for before, factor in zip(self.factors, self.factors[1:], strict=False):
            is_wordy = _is_long_name(before) and not (style.stacks_fractions and _is_letter(before))
            if is_wordy and len(before.shape) == 2 or _is_short_name(before) and _is_word(factor):
                parts.append(style.gap() if not style.stacks_fractions else style.prose(" "))
            parts.append(pen(factor, Binding.CHAIN))
        return style.row(*parts)

    def value(self, scope: Scope) -> Any:
        *earlier, last = self.factors
        image = scope.spread(last, 0)
        image = image if len(last.shape) == 2 else image[..., None]
        for factor in earlier[::-1]:
            matrix = factor.value(scope)
            matrix = matrix.toarray() if sparse.issparse(matrix) and image.ndim > 2 else matrix
            image = (matrix if len(factor.shape) == 2 else matrix[..., None, :]) @ image
        return image.reshape(image.shape[:-2] + self.shape)

    def _transposed(self) -> Formula:
        return Chain(tuple(factor.T for factor in self.factors[::-1]))


@dataclass(frozen=True, eq=False)
class Outer(Formula):
    """abᵀ."""

    left: Formula
    right: Formula
    binding = Binding.CHAIN

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.left.shape + self.right.shape

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.left, self.right

    def rebuilt(self, *children: Formula) -> Formula:
        return outer(*children)

    @property
    def reads_by_entry(self) -> bool:
        return isinstance(self.left, Filled) or isinstance(self.right, Filled)

    def written(self, pen: Pen) -> str:
        gap = [pen.style.prose(" ")] if _is_long_name(self.left) else []
        return pen.style.row(pen(self.left, Binding.CHAIN), *gap, _row(pen, self.right))

    def value(self, scope: Scope) -> Any:
        return scope.spread(self.left, 0)[..., :, None] * scope.spread(self.right, 0)[..., None, :]

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        return self.left.at(indices[0]) * self.right.at(*indices[1:])

    def _transposed(self) -> Formula:
        return Outer(self.right, self.left)


@dataclass(frozen=True, eq=False)
class InnerProduct(Formula):
    """⟨a, b⟩, the sum of the products of the entries of two arrays of one shape."""

    left: Formula
    right: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.left, self.right

    def rebuilt(self, *children: Formula) -> Formula:
        return inner(*children)

    def written(self, pen: Pen) -> str:
        return pen.fenced("⟨⟩", self.left, self.right)

    def value(self, scope: Scope) -> Any:
        products = scope.spread(self.left, 0) * scope.spread(self.right, 0)
        return products.sum(axis=tuple(range(-len(self.left.shape), 0)))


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

    def value(self, scope: Scope) -> Any:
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

    def walk(self) -> Any:
        yield from super().walk()
        yield from self.mark.walk()

    def written(self, pen: Pen) -> str:
        if self.name == "norm":
            return pen.style.lowered(pen.fenced("‖‖", self.args[0]), pen.small(self.mark))
        return pen.style.raised(pen(self.args[0], Binding.ATOM), pen.small(self.mark))


@dataclass(frozen=True, eq=False)
class Selected(Operation):
    """An entry, a row or a column by its position, counted from 0 as in Python: x[2] or X[:, 1]."""

    binding = Binding.ATOM

    def written(self, pen: Pen) -> str:
        style = pen.style
        runs = (filter(None, place.partition(":")) for place in self.name.split(","))
        places = [style.row(*(style.sign(k) if k == ":" else style.digits(k) for k in run)) for run in runs]
        base = pen(self.args[0], Binding.ATOM) if self.args else style.name(parsed_name("e"), [])
        return style.row(base, style.fenced("[]", style.listed(places)))


def matmul(*factors: Formula) -> Formula:
    """The matrix product, with numbers taken to the front."""
    if not all(factors):
        return ZERO
    number: Formula = Number(1.0)
    chain: list[Formula] = []
    for factor in factors:
        scalar, array = scalar_and_array(filled(factor, factor.shape) if isinstance(factor, Sum) else factor)
        number = number * scalar
        is_inner = isinstance(array, Chain) and (len(array.shape) == 2 or bool(chain))
        chain += array.children if is_inner else [array]
    for k in range(len(chain) - 2):
        if _is_inverse(chain[k], chain[k + 1]):
            return number * matmul(*chain[:k], *chain[k + 2 :])
    kept = [factor for factor in chain if not isinstance(factor, IdentityMatrix)] or chain[:1]
    if len(kept) == 2 and len(kept[0].shape) == 1:
        return number * inner(*kept)
    return number * (Chain(tuple(kept)) if len(kept) > 1 else kept[0])


def _is_inverse(left: Formula, right: Formula) -> bool:
    """Whether they are P⁻¹ and P. Only a symmetric matrix is raised to a power, so Pᵀ will do as well."""
    is_inverse = isinstance(left, Marked) and left.name == "power" and left.mark == Number(-1)
    return is_inverse and left.children[0] in (right, right.T)


def outer(left: Formula, right: Formula) -> Formula:
    """abᵀ, or a multiple if either is a number."""
    if not left.shape or not right.shape:
        return left * right
    (a, left), (b, right) = scalar_and_array(left), scalar_and_array(right)
    return a * b * Outer(left, right)


def inner(left: Formula, right: Formula) -> Formula:
    """⟨a, b⟩. With 𝟙 it is a sum, and with I a trace. A number stands for an array that is filled with it."""
    if not left or not right:
        return ZERO
    shape = max(left.shape, right.shape, key=len)
    if not shape:
        return left * right
    (a, left), (b, right) = (scalar_and_array(x.reshaped(shape)) for x in (left, right))
    for one, other in (left, right), (right, left):
        if isinstance(one, IdentityMatrix):
            return a * b * trace(other)
        if not one.shape or isinstance(one, Filled) or one.reads_by_entry:
            return a * b * summed(other * one)
    return a * b * (squared_length(left) if left == right else InnerProduct(left, right))


def scalar_and_array(x: Formula) -> tuple[Formula, Formula]:
    """x as a number times the rest."""
    scalar, array = split(x, lambda base, k: not base.shape)
    return scalar, array.positives_first


def filled(x: Formula, shape: Shape) -> Formula:
    """x in this shape, with each number in it written as a multiple of 𝟙."""
    return total(term.reshaped(shape) if term.shape else term * ones(shape) for term in x.terms)


def norm(x: Formula, mark: Formula, numeric: Callable[[Any], Any]) -> Formula:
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


def squared_length(x: Formula) -> Formula:
    """‖x‖₂². For the image of a root of a matrix, such as a kernel's factor, it is the quadratic form."""
    scalar, array = scalar_and_array(x)
    if isinstance(array, Alias) and array.square is not None:
        return scalar**2 * array.square
    if has_unit_vectors(x):
        return total(selected((k,), x.shape, x).unsigned ** 2 for k in range(x.shape[0]))
    return scalar**2 * lp_norm(array, 2) ** 2 if x.shape else x**2


def quadratic_form(x: Formula, matrix: Formula) -> Formula:
    return matmul(x.unsigned, matrix, x.unsigned) if x.shape else matrix * x**2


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


def selected(key: tuple[int | slice, ...], shape: Shape, x: Formula) -> Formula:
    """x[key] for an x of this shape, where each part of the key is a position or a run of them."""
    x = x.reshaped(shape)
    if not x.shape:
        return x
    if has_unit_vectors(x) and isinstance(x, Sum):
        return total(selected(key, shape, term) for term in x.terms)
    rest = tuple(len(range(n)[k]) for n, k in zip(x.shape, key, strict=True) if isinstance(k, slice))
    scalar, x = scalar_and_array(x)
    if isinstance(x, Filled):
        return scalar * ones(rest)
    if _is_unit_vector(x) and not rest:
        return scalar * float(x.evaluate()[key])
    return scalar * Selected(",".join(map(_subscripted, key)), (x,), itemgetter(key), rest)


def has_unit_vectors(*vectors: Formula) -> bool:
    """Whether they are short, and are sums of multiples of names and of at least one unit vector e[i]."""
    arrays = [base for x in vectors for term in x.terms for base, _ in factors_of(term) if base.shape]
    is_plain = all(isinstance(x, Symbol | Filled) or _is_unit_vector(x) for x in arrays)
    return is_plain and any(_is_unit_vector(x) and x.shape[0] <= MOST_ENTRIES_APART for x in arrays)


def _is_unit_vector(x: Formula) -> bool:
    return isinstance(x, Selected) and not x.args and len(x.shape) == 1


def _subscripted(k: int | slice) -> str:
    return f"{k.start or ''}:{k.stop or ''}" if isinstance(k, slice) else str(k)


def unit_columns(run: slice, size: int) -> Formula:
    """e[i:j], the matrix whose columns are e[i] to e[j − 1]."""
    shape = size, len(range(size)[run])
    return Selected(_subscripted(run), (), partial(np.eye, *shape, -(run.start or 0)), shape)


def unit_array(place: tuple[int, ...], shape: Shape) -> Formula:
    """e[place], which is 1 at that position and 0 elsewhere."""
    if not (shape := squeezed(shape)):
        return UNIT
    is_symmetric = place == place[::-1] and shape == shape[::-1]
    return Selected(",".join(map(str, place)), (), partial(_unit_array, place, shape), shape, is_symmetric)


def _unit_array(place: tuple[int, ...], shape: Shape) -> Array:
    array = np.zeros(shape)
    array[place] = 1
    return array


def log_det(X: Formula) -> Formula:
    return Operation("log det", (X.positives_first,), _log_det) if X.shape else log(X)


def matrix_power(X: Formula, exponent: float) -> Formula:
    """A power of a positive definite matrix, such as its inverse."""
    if not X.shape:
        return X**exponent
    numeric = partial(spectral, partial(pow, exp=exponent))
    return Marked("power", (X.positives_first,), numeric, X.shape, is_symmetric=True, mark=Number(exponent))


def pseudo_inverse(X: Formula) -> Formula:
    if not X.shape:
        return 1 / X
    return Marked("power", (X.positives_first,), np.linalg.pinv, X.shape, is_symmetric=True, mark=Sign("†"))


def spectral(function: Callable[[Any], Any], X: Any) -> Any:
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


def _symmetric_part(X: Any) -> Any:
    return (X + X.T) / 2


def _log_det(X: Any) -> float:
    sign, value = np.linalg.slogdet(X)
    return float(value) if sign > 0 else -np.inf


def _row(pen: Pen, vector: Formula) -> str:
    return pen.style.raised(pen(vector, Binding.ATOM), pen.style.sign("ᵀ"))


def _is_long_name(x: Formula) -> bool:
    return isinstance(x, Symbol) and not parsed_name(x.label).is_short


def _is_letter(x: Formula) -> bool:
    """Whether it is typeset as one letter, as P0 and beta are."""
    return isinstance(x, Symbol) and bool(parsed_name(x.label).letter)


def _is_short_name(x: Formula) -> bool:
    return isinstance(x, Symbol) and len(x.shape) == 2


def _is_word(x: Formula) -> bool:
    """Whether it begins with several letters, which a letter in front would seem to join."""
    return type(x) is Operation or _is_long_name(x.base if isinstance(x, Transposed) else x)
