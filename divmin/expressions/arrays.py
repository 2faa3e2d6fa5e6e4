"""Products of arrays in formulas: matrix, outer and inner products, and quadratic forms."""

from __future__ import annotations

from dataclasses import dataclass

from divmin.expressions.algebra import Sum, filled, scalar_and_array, total
from divmin.expressions.formula import Formula, Scope, Shape
from divmin.expressions.indexing import Transposed
from divmin.expressions.letters import parsed_name
from divmin.expressions.operations import (
    Marked,
    Operation,
    lp_norm,
    trace,
)
from divmin.expressions.pen import Binding, Pen
from divmin.expressions.phrases import Alias
from divmin.expressions.selection import (
    has_unit_vectors,
    selected,
)
from divmin.expressions.series import summed
from divmin.expressions.storage import Array, dense
from divmin.expressions.symbols import ZERO, Filled, IdentityMatrix, Number, Symbol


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

    def value(self, scope: Scope) -> Array:
        *earlier, last = self.factors
        image = scope.spread(last, 0)
        image = image if len(last.shape) == 2 else image[..., None]
        for factor in earlier[::-1]:
            matrix = factor.value(scope)
            matrix = dense(matrix) if image.ndim > 2 else matrix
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

    def value(self, scope: Scope) -> Array:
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

    def value(self, scope: Scope) -> Array:
        products = scope.spread(self.left, 0) * scope.spread(self.right, 0)
        return products.sum(axis=tuple(range(-len(self.left.shape), 0)))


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
