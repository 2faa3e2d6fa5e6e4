"""The coefficients in an objective: the weight of each atom, and the linear terms as pairings."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import mul

import cvxpy as cp
import numpy as np

from divmin.cvxpy_import.maps import Inner
from divmin.cvxpy_import.names import Names
from divmin.duality import Pairing
from divmin.expressions import (
    ONE,
    Affine,
    Constant,
    Data,
    Diagonal,
    Repeat,
    RowSums,
    Summand,
    folding,
    literal,
    nodes,
    rebuild,
)


def as_constant(affine: Affine, names: Names, letters: str) -> Constant:
    """An affine expression without variables, as a product of the user's constants if it is one."""
    if len(affine.summands) == 1 and (factors := _factors(affine.summands[0])):
        return reduce(mul, factors)
    if is_parametric(affine):
        return names.vector(affine.conic({}), letters)
    constant = names.numbers(affine({}), letters)
    if constant.is_literal and (number := _as_number(affine)) is not None:
        return literal(number)
    return replace(constant, origin=folding.Origin(affine.summands, affine.size))  # type: ignore[type-var]


def _as_number(affine: Affine) -> float | None:
    """The one value of all its entries, without rounding, if each summand is a whole multiple of a number."""
    total = 0.0
    for s in affine.summands:
        counts = Affine(affine.size, (Summand(ONE, s.maps),))({})
        if not (isinstance(s.leaf, Data) and s.leaf.is_scalar and np.all(counts == round(counts[0]))):
            return None
        total = folding.addition(total, reduce(folding.product, (s.factor, s.leaf.number, float(counts[0]))))
    return total


def is_parametric(affine: Affine) -> bool:
    return any(isinstance(node, Data) and node.is_parametric for node in nodes(affine))


def has_hidden_zeros(weights: Affine) -> bool:
    """Whether weights that depend on Parameters have an entry that is 0 whatever those are."""

    def ones(node: object) -> Data | None:
        return Data("1", np.ones(node.source.shape)) if isinstance(node, Data) and node.is_parametric else None

    return is_parametric(weights) and not rebuild(weights, ones).magnitude({}).all()


def is_positive(weights: Affine) -> bool:
    """Whether every entry is > 0. A Parameter counts only if it stands bare and is declared ``pos``."""
    sources = [node.source for node in nodes(weights) if isinstance(node, Data) and node.is_parametric]
    if not sources:
        return bool(np.all(weights({}) > 0))
    are_declared = all(isinstance(source, cp.Parameter) and source.is_pos() for source in sources)
    return are_declared and weights.conic({}).is_nonneg() and not has_hidden_zeros(weights)


def _factors(summand: Summand) -> list[Constant] | None:
    assert isinstance(summand.leaf, Constant)
    factors = [literal(summand.factor), summand.leaf]
    for A in summand.maps:
        if isinstance(A, Diagonal):
            factors.append(A.weights)
        elif isinstance(A, Inner) and A.transposed:
            factors.append(A.vector)
        elif not (isinstance(A, Repeat) and A.rows == 1):
            return None
    return factors


def pairing(summand: Summand) -> Pairing:
    """One summand of a scalar, as ⟨c, Ax⟩."""
    if isinstance(summand.leaf, Constant):
        return Pairing(Affine(1, (summand,)), Affine.of(ONE))
    maps, scalars = list(summand.maps), []
    while maps and isinstance(maps[-1], Diagonal):
        scalars.append(maps.pop())
    size = 1
    c: Constant = ONE
    if maps and isinstance(last := maps[-1], Inner | RowSums):
        size = maps.pop().shape[1]
        if isinstance(last, Inner):
            c = last.vector
        elif maps and isinstance(inner := maps[-1], Diagonal):
            c, maps = inner.weights, maps[:-1]
    c = reduce(mul, (A.weights for A in scalars if isinstance(A, Diagonal)), c)
    linear = Affine(size, (replace(summand, maps=tuple(maps), factor=1.0),))
    return Pairing(Affine.of(c, size).times(summand.factor), linear)
