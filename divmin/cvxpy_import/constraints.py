"""Constraints and bounded atoms as terms, with the way to read each constraint's multiplier."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import Equality, Inequality
from divmin.cvxpy_import.affine import difference
from divmin.cvxpy_import.cones import CONES
from divmin.cvxpy_import.graph import parameters, varies
from divmin.cvxpy_import.names import value_of
from divmin.cvxpy_import.readings import Application, ReadingPart, matrices_of, refusal_of
from divmin.cvxpy_import.walk import Walk
from divmin.cvxpy_import.weights import as_constant, is_positive
from divmin.duality import Term
from divmin.expressions import ONE, Affine, Array, Point, Variable, dense, folding
from divmin.functions import NONNEGATIVE, ORIGIN, Ball, Box
from divmin.functions.matrices import Semidefinite, Symmetric

NONPOSITIVE = Box.between(-np.inf, 0)


@dataclass(frozen=True, eq=False)
class Price:
    """Reads a constraint's multiplier from a point, in which any multiplier that is absent is 0.

    Attributes:
        affine: the multiplier, in those of the terms.
        then: what is done to its value, if anything, before it is multiplied by the ``factor``.
        transposed: set if the constraint's shape is the transpose of ``shape``.
    """

    affine: Affine
    shape: tuple[int, ...]
    then: Callable[[Array], Any] | None = None
    factor: float = 1
    transposed: bool = False

    def __call__(self, point: Point) -> Any:
        values = self.affine({y: point.get(y, np.zeros(y.size)) for y in self.affine.variables})
        values = shaped(self.factor * np.ravel(self.then(values) if self.then else values), self.shape)
        return values.T if self.transposed else values


@dataclass(frozen=True, eq=False)
class Prices:
    """Reads the parts of a cone's multiplier, as a list, or as one array of the ``stacked`` shape."""

    parts: tuple[Price, ...]
    stacked: tuple[int, ...] | None = None

    def __call__(self, point: Point) -> Any:
        values = [price(point) for price in self.parts]
        return values if self.stacked is None else np.reshape(values, self.stacked)


MultiplierReader: TypeAlias = Price | Prices


class LoweredConstraint(NamedTuple):
    """A constraint's terms, and its multiplier at a point. A ``plain`` one is affine, with φ = ∂value/∂b."""

    terms: list[Term]
    read: MultiplierReader
    plain: bool = False


def term_of(walk: Walk, use: Application) -> Term:
    """An even function of Ax alone may as well have +φ for its multiplier."""
    args = tuple(map(walk, use.args))
    is_centred = use.function.is_even and not args[0].offset.summands
    multipliers = []
    for arg, written in zip(use.args, use.multipliers, strict=True):
        y = Variable(written[1:], arg.size, arg.shape)
        multipliers.append(Affine.of(y).times(1 if written[0] == "+" or is_centred else -1))
    return Term(use.function, args, tuple(multipliers))


def terms_of(walk: Walk, parts: Sequence[ReadingPart]) -> list[Term]:
    """The terms of an atom's graph. Nobody asks for their multipliers."""
    terms = []
    for part in parts:
        terms += [term_of(walk, part)] if isinstance(part, Application) else _lower(walk, part, None).terms
    return terms


def epigraphs(walk: Walk, known: int = 0) -> list[Term]:
    """The terms that bound each pending atom after the first few, and the atoms that are found inside those."""
    terms = []
    while walk.required or len(walk.pending) > known:
        required, walk.required = walk.required, []
        terms += terms_of(walk, required)
        for level in _pending_after(walk, known):
            if atom := walk.pending.pop(level, None):
                terms += terms_of(walk, atom.parts(walk, Affine.of(level)))
    return terms


def _pending_after(walk: Walk, known: int) -> list[Variable]:
    return list(islice(reversed(walk.pending), len(walk.pending) - known))[::-1]


def lower_constraint(walk: Walk, constraint: cp.Constraint, sense: int) -> LoweredConstraint:
    """One of the user's constraints, in a problem that is minimised (sense 1) or maximised (−1)."""
    found = _lower(walk, constraint, sense)
    return found._replace(
        terms=[replace(term, reports_multiplier=True) for term in found.terms] + epigraphs(walk)
    )


def shaped(values: Array, shape: tuple[int, ...]) -> Any:
    return values.reshape(shape) + 0.0 if shape else float(values[0]) + 0.0


def _lower(walk: Walk, constraint: cp.Constraint, sense: int | None) -> LoweredConstraint:
    kind, zero = type(constraint), cp.Constant(0)
    if kind in (Equality, cp.Zero, Inequality, cp.NonPos):
        lower, upper = [*constraint.args, zero][:2]
        return _compared(walk, lower, upper, sense, equal=kind in (Equality, cp.Zero))
    if kind is cp.NonNeg:
        return _compared(walk, zero, constraint.args[0], sense)
    if kind in CONES:
        use, positions, transposed = CONES[kind](constraint, walk.names)
        term = term_of(walk, use)
        # Each part of the multiplier is signed so that the whole lies in the dual cone.
        prices = (Price(-term.multipliers[k], use.args[k].shape, transposed=k == transposed) for k in positions)
        return LoweredConstraint([term], Prices(tuple(prices)))
    if kind is cp.PSD:
        (X,) = constraint.args
        n = X.shape[-1]
        terms = [term_of(walk, Application(Semidefinite(n), (each,), ("−Z",))) for each in matrices_of(X)]
        blocks = tuple(Price(-term.multipliers[0], (n, n), Symmetric(n).to_feasible) for term in terms)
        return LoweredConstraint(terms, blocks[0] if X.ndim == 2 else Prices(blocks, X.shape))
    raise refusal_of(constraint)


def _compared(
    walk: Walk, lower: cp.Expression, upper: cp.Expression, sense: int | None, equal: bool = False
) -> LoweredConstraint:
    """lower ≤ upper, or lower = upper."""
    shape, known = np.broadcast_shapes(lower.shape, upper.shape), len(walk.pending)
    lower, upper, binding = (lower, upper, np.ones((), bool)) if equal else _finite(walk, lower, upper, shape)
    excess = difference(walk, lower, upper)
    side = _side(lower, upper, excess, equal)
    if len(walk.pending) > known and binding.all():
        return _nonlinear(walk, excess, known, shape, side * (sense or 1))
    region = ORIGIN if equal else NONPOSITIVE if side > 0 else NONNEGATIVE
    if not binding.all():
        region = Box.between(
            *(np.where(binding.ravel(), *ends) for ends in zip(region.ends, (-np.inf, np.inf), strict=True))
        )
    if sense is None:
        term = Term.of(region, excess.times(side), "λ", side, shape=shape)
    else:
        term = Term.of(region, excess.times(side), "φ", -sense, shape=shape)
    return LoweredConstraint(
        [term], Price(Affine.of(term.name), shape), plain=lower.is_affine() and upper.is_affine()
    )


def _side(lower: cp.Expression, upper: cp.Expression, excess: Affine, equal: bool) -> int:
    """1 if the target b stands in the upper side, and −1 if in the lower."""
    if varies(lower) and varies(upper):
        return 1 if equal else -1
    side, constant = (-1, lower) if varies(upper) else (1, upper)
    factors = [(isinstance(s.leaf, Variable), side * s.factor > 0) for s in excess.summands]
    is_b_minus_ax = set(factors) == {(True, False), (False, True)}
    return -side if is_b_minus_ax and not parameters(constant) and constant.is_zero() else side


def _finite(
    walk: Walk, lower: cp.Expression, upper: cp.Expression, shape: tuple[int, ...]
) -> tuple[cp.Expression, cp.Expression, Array]:
    """The sides with 0 in place of every idle, infinite bound, and a mask of the rows that are left."""
    sides, binding = [], np.ones(shape, bool)
    for side, idle in (lower, -np.inf), (upper, np.inf):
        if not varies(side) and not walk.names.is_parametric(side):
            values = dense(value_of(side, infinite=True))
            if np.any(values == idle):
                side, binding = cp.Constant(np.where(values == idle, 0, values)), binding & (values != idle)
        sides.append(side)
    return sides[0], sides[1], binding


def _nonlinear(walk: Walk, excess: Affine, known: int, shape: tuple[int, ...], sign: int) -> LoweredConstraint:
    """excess ≤ β at β = 0, with the multiplier ∂cost/∂β. An atom that stands alone is bounded by the rest."""
    beta, defined = Variable("β", excess.size), len(walk.definitions)
    uses = (
        excess.coefficient(level).summands for level in _pending_after(walk, known) if walk.can_spend(level)
    )
    summand = next((use[0] for use in uses if len(use) == 1 and not use[0].maps), None)
    is_alone = summand is not None and (abs(summand.factor) == 1 or excess.size > 1)
    if not is_alone and (parts := _weighted(walk, excess - Affine.of(beta), known)):
        terms = terms_of(walk, parts)
    elif summand is None:
        terms = [Term.of(NONPOSITIVE, excess - Affine.of(beta), "λ", 1, shape=shape)]
    else:
        assert isinstance(summand.leaf, Variable)
        atom = walk.spend(summand.leaf)
        rest = Affine(excess.size, tuple(s for s in excess.summands if s is not summand))
        level = rest.times(folding.quotient(-1, summand.factor))
        radius = None if level.variables or not atom.reading.ball else as_constant(level, walk.names, "r")
        if atom.reading.ball and radius and radius.expression.is_nonneg():
            region, x = atom.reading.ball(radius)
            term = Term.of(region, walk(x), "φ", -1, shape=x.shape)
            length = region.norm.dual if isinstance(region, Ball) else np.abs
            return LoweredConstraint([term], Price(Affine.of(term.name), shape, length, -sign / summand.factor))
        level += Affine.of(beta).times(1 / summand.factor)
        terms = terms_of(walk, atom.parts(walk, level))
    terms += epigraphs(walk, known)
    # A long expression may have taken β with it into the definition of a variable.
    terms += walk.definitions[defined:]
    del walk.definitions[defined:]
    pairs = (pair for term in terms for pair in zip(term.args, term.multipliers, strict=True))
    price = Affine.sum(beta.size, (arg.adjoint(beta, y) for arg, y in pairs))
    terms = [term.substitute({beta: Affine(beta.size)}) for term in terms]
    return LoweredConstraint(terms, Price(price, shape, factor=sign))


def _weighted(walk: Walk, excess: Affine, known: int) -> Sequence[ReadingPart]:
    """One number that is a weighted sum of an atom's entries, plus a rest, is at most 0: a single bound."""
    for level in _pending_after(walk, known) if excess.size == 1 else ():
        reading = walk.pending[level].reading
        weights = excess.adjoint(level, Affine.of(ONE)).times(reading.sign)
        if not (reading.weighted and walk.can_spend(level) and is_positive(weights)):
            continue
        walk.spend(level)
        rest = excess - excess.coefficient(level)
        return reading.weighted(as_constant(weights, walk.names, "wav"), walk.alias(-rest, ()))
    return ()
