"""The affine expressions of a form as arrays, and its other constants as intervals, with nothing rounded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpq
from scipy import sparse

from divmin.cvxpy_import.maps import Inner
from divmin.duality import Pairing
from divmin.expressions import (
    Affine,
    Constant,
    Data,
    Derived,
    Diagonal,
    KernelFeatures,
    LinearKernelFeatures,
    LinearMap,
    Matrix,
    RowSums,
    Summand,
    Variable,
    folding,
    nodes,
)
from divmin.expressions.maps import Root
from divmin.language.inputs import require_unchanged
from divmin.language.norms import Raising
from divmin.proof.intervals import Array, Interval, power, where
from divmin.proof.products import MatrixEntries
from divmin.proof.prover.constants import TOO_LONG, Monomial, as_floats, divisor_of, fraction
from divmin.proof.prover.expansions import as_entries, product
from divmin.proof.rationals import enclosed
from divmin.proof.refusal import Refusal, require

# Each step of a loop may double the summands of an expression. So many take some seconds.
MOST_SUMMANDS = 20_000


class Coefficient(NamedTuple):
    """The exact sum of the ``pieces``, or its negative, times an unknown, or times 1 if there is none."""

    unknown: Variable | Quotient | None
    pieces: list[MatrixEntries]
    is_negated: bool = False


@dataclass(frozen=True, eq=False)
class Quotient:
    """A further unknown w with d ∘ w = the numerator, as 1/3 is no sum of floats. The divisors add up to d."""

    size: int
    numerator: list[Coefficient]
    divisors: list[Array]


def coefficients(affine: Affine) -> list[Coefficient]:
    """Summands that are divided by the same number share one quotient."""
    by_divisor: dict[Fraction, list[Coefficient]] = defaultdict(list)
    for scalar, each in _unscaled(affine):
        divisor = divisor_of(scalar)
        by_divisor[divisor].append(_scaled(each, scalar * divisor))
    found = by_divisor.pop(Fraction(1), [])
    for divisor, numerator in by_divisor.items():
        divisors = [np.full(affine.size, part) for part in as_floats(divisor)]
        found.append(Coefficient(Quotient(affine.size, numerator, divisors), [identity(affine.size)]))
    return found


def multiplied_out(affine: Affine) -> tuple[list[Coefficient], float]:
    """The coefficients of a positive multiple, and roughly that multiple. It clears a lone divisor."""
    parts = _unscaled(affine)
    multiple, *others = {divisor_of(scalar) for scalar, _ in parts} - {1} or {Fraction(1)}
    if others:
        return coefficients(affine), 1.0
    return [_scaled(each, scalar * multiple) for scalar, each in parts], float(multiple)


def multiplied(outer: list[MatrixEntries], inner: list[Coefficient]) -> list[Coefficient]:
    return [each._replace(pieces=product(outer, each.pieces)) for each in inner]


def as_row(pairing: Pairing) -> Affine:
    """⟨g, Bx + e⟩ as an expression of size 1."""
    g, z = pairing.constant, pairing.affine
    if not z.variables and not any(s.maps for s in z.summands):
        g, z = z, g
    rows: list[Summand] = []
    for s in g.summands:
        require(not s.maps, "the cost is a product of two expressions")
        assert isinstance(s.leaf, Constant)
        maps = Diagonal(s.leaf, z.size), RowSums(1, z.size)
        rows += (Summand(t.leaf, (*t.maps, *maps), folding.product(s.factor, t.factor)) for t in z.summands)
    return Affine(1, tuple(rows))


def enclosure(constant: Constant) -> Interval:
    """It is a point wherever the constant is the float that it seems to be."""
    match constant:
        case Derived(function=Raising(k, is_root), operands=(base,)):
            x = enclosure(base)
            return where(x.hi == 0, 0.0, power(x, 1 / Interval.of(k) if is_root else k))
        case Derived():
            try:
                return constant.function(*map(enclosure, constant.operands))
            except (TypeError, AttributeError):
                raise Refusal("a factor is a rounded function of the data") from None
        case Data(origin=folding.Origin()):
            parts = coefficients(Affine(constant.value.size, (Summand(constant),)))
            require(not any(each.unknown for each in parts), "a factor is a rounded sum of quotients")
            first, *rest = (
                Interval.of((-1 if each.is_negated else 1) * (piece @ np.ones(1)).reshape(constant.value.shape))
                for each in parts
                for piece in each.pieces
            )
            return sum(rest, first)
    return enclosed_number(constant.number) if constant.is_scalar else Interval.of(constant.value)


def enclosed_number(number: float) -> Interval:
    if not isinstance(number, folding.Folded):
        return Interval.of(number)
    return enclosed([fmpq(*fraction(number).as_integer_ratio())]).reshape()


def identity(size: int) -> MatrixEntries:
    return sparse.eye_array(size, format="csr")


def _unscaled(affine: Affine) -> list[tuple[Fraction, Coefficient]]:
    """Each summand as a rational times a coefficient."""
    summands = list(affine.summands[::-1])
    found: list[tuple[Fraction, Coefficient]] = []
    while summands:
        require(len(summands) + len(found) <= MOST_SUMMANDS, TOO_LONG)
        summand = summands.pop()
        if (earlier := _before_collapsing(summand, affine.size)) is None:
            found.append(_chain(summand, affine.size))
        else:
            summands += earlier
    return found


def _before_collapsing(summand: Summand, size: int) -> list[Summand] | None:
    """The summand with one vector or matrix that was multiplied out in floats replaced by its origin."""
    leaf, maps = summand.leaf, summand.maps
    if isinstance(leaf, Data) and (origin := leaf.origin):
        width = maps[0].shape[1] if maps else size
        entries = origin.entries if leaf.value.ndim else np.zeros(width, int)
        choice = () if entries is None else (Matrix(Data("S", identity(origin.size)[entries])),)
        return [
            Summand(s.leaf, (*s.maps, *choice, *maps), folding.product(s.factor, summand.factor))
            for s in _summands_of(origin)
        ]
    for k, A in enumerate(maps):
        if isinstance(A, Matrix) and isinstance(A.entries, Data) and A.entries.origin:
            return [
                Summand(leaf, (*maps[:k], *inner, *maps[k + 1 :]), folding.product(s.factor, summand.factor))
                for s in _summands_of(A.entries.origin)
                for inner in [[B.T for B in s.maps[::-1]] if A.transposed else s.maps]
            ]
    return None


def _summands_of(origin: folding.Origin) -> tuple[Summand, ...]:
    if origin.summands is None:
        raise Refusal(TOO_LONG)
    require_unchanged(origin.summands)
    return origin.summands


def _chain(summand: Summand, size: int) -> tuple[Fraction, Coefficient]:
    scalar, steps = fraction(summand.factor), _steps(summand, size)
    unknown = summand.leaf if isinstance(summand.leaf, Variable) else None
    found = Coefficient(unknown, [])
    for step in steps:
        if not isinstance(step, Monomial):
            found = _through(step, found)
            continue
        scalar *= step.scalar
        for values in step.factors:
            found = _through(sparse.diags_array(values, format="csr"), found)
        for values in step.divisors:
            numerator = found._replace(pieces=found.pieces or [identity(values.size)])
            found = Coefficient(Quotient(values.size, [numerator], [values]), [])
    return scalar, found._replace(pieces=found.pieces or [identity(size)])


def _through(A: MatrixEntries, inner: Coefficient) -> Coefficient:
    """No pieces stand for the identity, so that a large matrix is not copied."""
    return inner._replace(pieces=product([A], inner.pieces) if inner.pieces else [as_entries(A)])


def _steps(summand: Summand, size: int) -> Iterator[MatrixEntries | Monomial]:
    """Matrices, and factors that act entry by entry, in the order in which they act."""
    leaf, maps = summand.leaf, summand.maps
    width = maps[0].shape[1] if maps else size
    if not isinstance(leaf, Variable):
        yield np.ones((width, 1))
        yield _spread(Monomial.of(leaf), width)
    elif leaf.size != width:
        yield np.ones((width, 1))
    for A in maps:
        width = A.shape[0]
        match A:
            case Diagonal():
                yield _spread(Monomial.of(A.weights), A.size)
            case Inner():
                ones, vector = np.ones(A.shape), _spread(Monomial.of(A.vector), A.size)
                yield from (ones, vector) if A.transposed else (vector, ones)
            case _:
                yield _matrix(A)
    if width != size:
        yield np.ones((size, 1))


def _spread(monomial: Monomial, size: int) -> Monomial:
    factors, divisors = (
        tuple(np.broadcast_to(values, size) for values in part)
        for part in (monomial.factors, monomial.divisors)
    )
    return replace(monomial, factors=factors, divisors=divisors)


def _matrix(A: LinearMap) -> MatrixEntries:
    for node in nodes(A):
        is_factor = isinstance(node, KernelFeatures) and not isinstance(node, LinearKernelFeatures)
        require(not is_factor, "a kernel enters through a rounded factor of its Gram matrix")
        require(not isinstance(node, Root), "a quadratic form enters through a rounded factor of its matrix")
        is_rounded = isinstance(node, Derived) or isinstance(node, Data) and node.origin
        require(not is_rounded, "a matrix was computed from the data in floats")
    return as_entries(A.matrix)


def _scaled(coefficient: Coefficient, factor: Fraction) -> Coefficient:
    """Times a rational that is a sum of floats."""
    pieces, unit = coefficient.pieces, identity(coefficient.pieces[0].shape[0])
    if abs(factor) != 1:
        pieces = product([part * unit for part in as_floats(abs(factor)) or [0.0]], pieces)
    return Coefficient(coefficient.unknown, pieces, factor < 0)
