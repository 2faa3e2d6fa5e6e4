"""The constants and affine expressions of a form as arrays, with nothing rounded that the form has not."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from divmin.expressions import (
    Affine,
    Constant,
    Data,
    Derived,
    KernelFeatures,
    LinearKernelFeatures,
    LinearMap,
    Summand,
    Variable,
)
from divmin.expressions.maps import Root
from divmin.proof.intervals import ULP, Array, Interval
from divmin.proof.products import Entries
from divmin.proof.prover.expansions import as_entries, product
from divmin.proof.refusal import require

# A weight such as 1/3 or 0.1·0.3 was rounded as the problem was built. It is known to within this share.
FOLDING = 4 * ULP
# A number with no more bits than this, such as 0.75, is taken not to have been rounded.
SHORT_BITS = 26


class Coefficient(NamedTuple):
    """The exact sum of the ``pieces``, or its negative, times a variable, or times 1 if there is none."""

    variable: Variable | None
    pieces: list[Entries]
    is_negated: bool = False


def coefficients(affine: Affine) -> list[Coefficient]:
    return [_coefficient(summand, affine.size) for summand in affine.summands]


def multiplied(outer: list[Entries], inner: list[Coefficient]) -> list[Coefficient]:
    return [each._replace(pieces=product(outer, each.pieces)) for each in inner]


def pairing(constant: Affine, affine: Affine) -> list[Coefficient]:
    """⟨g, Bx + e⟩ as one row."""
    inner, row = coefficients(affine), []
    for g in coefficients(constant):
        parts = multiplied([piece.T for piece in g.pieces], inner)
        row += [each._replace(is_negated=each.is_negated != g.is_negated) for each in parts]
    return row


def weight(constant: Constant) -> Interval:
    """An enclosure of a positive factor of a function."""
    first, *rest = (Interval.of(piece) for piece in _Expansion.of(constant).pieces)
    if not rest and isinstance(constant, Data) and not constant.is_literal:
        return first
    is_short = not rest and not (np.ldexp(np.frexp(first.lo)[0], SHORT_BITS) % 1).any()
    return first if is_short else blurred(sum(rest, first))


def blurred(factor: Interval) -> Interval:
    return factor * Interval(np.array(1 - FOLDING), np.array(1 + FOLDING))


def _coefficient(summand: Summand, size: int) -> Coefficient:
    leaf, maps = summand.leaf, summand.maps
    width = maps[0].shape[1] if maps else size
    chain = [_matrices(A) for A in maps]
    if not isinstance(leaf, Variable):
        chain.insert(0, [np.broadcast_to(c, width)[:, None].copy() for c in _Expansion.of(leaf).pieces])
    elif leaf.size != width:
        chain.insert(0, [np.ones((width, 1))])
    elif not maps:
        chain.append([_identity(width)])
    height = chain[-1][0].shape[0]
    if height != size:
        chain.append([np.ones((size, 1))])
    if abs(summand.factor) != 1:
        chain.append([abs(summand.factor) * _identity(size)])
    pieces = chain[0]
    for outer in chain[1:]:
        pieces = product(outer, pieces)
    return Coefficient(leaf if isinstance(leaf, Variable) else None, pieces, bool(summand.factor < 0))


def _identity(size: int) -> Entries:
    return sparse.eye_array(size, format="csr")


def _matrices(A: Any) -> list[Entries]:
    """The matrix of a map. It is linear in the map's constant, which may be a product of others."""
    assert isinstance(A, LinearMap)
    is_factor = isinstance(A, KernelFeatures) and not isinstance(A, LinearKernelFeatures)
    require(not is_factor, "a kernel enters through a rounded factor of its Gram matrix")
    require(not isinstance(A, Root), "a quadratic form enters through a rounded factor of its matrix")
    node: Any = A
    for field in fields(node):
        constant = getattr(A, field.name)
        if isinstance(constant, Derived) and np.ndim(constant.value) < 2:
            maps = (replace(node, **{field.name: Data("c", c)}) for c in _Expansion.of(constant).pieces)
            return [as_entries(each.matrix) for each in maps]
    return [as_entries(A.matrix)]


@dataclass(frozen=True)
class _Expansion:
    """A number or a vector as an exact sum of floats. A constant that multiplies others is evaluated on it."""

    pieces: tuple[Array, ...]

    __array_ufunc__ = None

    @staticmethod
    def of(constant: Constant) -> _Expansion:
        if isinstance(constant, Derived) and np.isfinite(constant.value).all():
            try:
                value = constant.function(*map(_Expansion.of, constant.operands))
            except (TypeError, AttributeError):
                value = None  # A reciprocal or a power is no sum of floats, and stands as it was rounded.
            if isinstance(value, _Expansion):
                return value
        return _Expansion((np.asarray(constant.value, float),))

    def __neg__(self) -> _Expansion:
        return _Expansion(tuple(-piece for piece in self.pieces))

    def __mul__(self, other: _Expansion) -> _Expansion:
        shape = np.broadcast_shapes(self.pieces[0].shape, other.pieces[0].shape)
        diagonals = [sparse.diags_array(np.broadcast_to(a, shape).ravel(), format="csr") for a in self.pieces]
        columns = [np.broadcast_to(b, shape).reshape(-1, 1) for b in other.pieces]
        dense = (c.toarray() if sparse.issparse(c) else c for c in product(diagonals, columns))
        return _Expansion(tuple(c.reshape(shape) for c in dense))
