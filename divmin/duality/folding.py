"""Rewrites that give the dual fewer variables, for display. They may absorb the user's own constraints.

Where terms become one, its multiplier is the sum of theirs, each taken back to its argument by the adjoint.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from divmin.duality.form import Form, Term
from divmin.duality.restating import Restated, with_terms
from divmin.expressions import (
    ONE,
    Affine,
    Constant,
    Data,
    Matrix,
    Repeat,
    RowSums,
    Summand,
    Variable,
    literal,
    nodes,
)
from divmin.expressions.maps import Root
from divmin.functions import Box, Normalised, NormPower, Separable
from divmin.functions.cones import ROUNDING
from divmin.functions.entropy_balls import EntropyBall
from divmin.functions.epigraphs import Epigraph, JointPerspective
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.joint import JointEpigraph
from divmin.functions.norms import Lp, MahalanobisNorm
from divmin.functions.quadratics import Quadratics, Square
from divmin.functions.shifted import OnHalfLine

# Quadratics are added only in a variable of at most this size, as their sum is a dense matrix.
LARGEST_ORDER = 500


class _Host(NamedTuple):
    """A term that is Σ hᵢ(zᵢ) of its first argument z, or that bounds such a sum."""

    term: Term
    h: Separable


def without_implied_signs(form: Form) -> Restated:
    """Without x ≥ 0 where the domain of a function of x says so already."""
    signs = _signs(form)
    replacements: dict[Term, Term | None] = {}
    definitions: dict[Variable, tuple[Affine, ...]] = {}
    for term in form.terms if signs else ():
        multipliers = list(term.multipliers)
        for k in _nonnegative_arguments(term):
            arg, y = term.args[k], multipliers[k].summands[0]
            if arg.variables and arg.is_just(arg.variables[0]) and (bound := signs.pop(arg.variables[0], None)):
                new = replace(multipliers[k].variables[0])
                definitions[new] = ((multipliers[k] + bound.multipliers[0]).times(1 / y.factor),)
                multipliers[k] = Affine.of(new).times(y.factor)
                replacements |= {term: replace(term, multipliers=tuple(multipliers)), bound: None}
    return Restated(with_terms(form, replacements), definitions)


def with_signs_folded(form: Form) -> Restated:
    """h(x + c) with x ≥ 0 is one separable function, whose conjugate clips the point at 0."""
    replacements: dict[Term, Term | None] = {}
    definitions = {}
    for x, ((term, h), bound) in _hosts_with_signs(form).items():
        (summand,), offsets = term.args[0].linear.summands, term.args[0].offset.summands
        if form.separable_term(x) is term and not bound.reports_multiplier:
            continue  # The dualiser merges these itself.
        if (
            len(offsets) > 1
            or any(s.maps for s in offsets)
            or summand.factor not in ((1, -1) if h.is_even else (1,))
        ):
            continue
        shift: Constant = literal(0)
        if offsets and isinstance(constant := offsets[0].leaf, Constant):
            shift = literal(offsets[0].factor * summand.factor) * constant
        if h.domain.is_parametric or (both := OnHalfLine.of(h, shift)) is None:
            continue
        new = Variable("s", x.size, x.shape)
        definitions[new] = (term.multipliers[0].times(summand.factor) + bound.multipliers[0],)
        args, multipliers = (Affine.of(x), *term.args[1:]), (Affine.of(new), *term.multipliers[1:])
        f = replace(term.function, h=both) if isinstance(term.function, Epigraph) else both
        replacements |= {term: Term(f, args, multipliers), bound: None}
    return Restated(with_terms(form, replacements), definitions)


def with_totals_priced(form: Form) -> Restated:
    """A total that cannot be maximised out in closed form keeps the multiplier that the Lagrangian gave it."""
    replacements = {}
    for term in form.terms:
        own = form.separable_term(found[0]) if (found := _total(term)) else None
        if own and isinstance(own.function, Separable) and not own.function.gibbs:
            replacements[term] = replace(term, reports_multiplier=True)
    return Restated(with_terms(form, replacements), {})


def with_totals_folded(form: Form) -> Restated:
    """Σ x = M fixes the total of z = Ax if Aᵀ𝟙 = 𝟙. In an entropy of z its multiplier is then a normaliser."""
    totals = {found[0]: (term, found[1]) for term in form.terms[::-1] if (found := _total(term))}
    replacements: dict[Term, Term | None] = {}
    definitions = {}
    for term, h in filter(None, map(_host, form.terms)) if totals else ():
        z = term.args[0]
        if len(z.variables) != 1 or (x := z.variables[0]) not in totals or not h.gibbs or not _keeps_total(z):
            continue
        constraint, mass = totals.pop(x)
        if form.separable_term(x) is term and not constraint.reports_multiplier:
            continue  # The dualiser merges these itself.
        new, sign = replace(term.name), term.multipliers[0].summands[0].factor
        normaliser = constraint.multipliers[0].times(constraint.args[0].linear.summands[0].factor)
        definitions[new] = ((term.multipliers[0] + normaliser.through(Repeat(1, z.size))).times(1 / sign),)
        f = term.function
        f = EntropyBall(f, mass) if isinstance(f, Epigraph) else Normalised(h, RowSums(1, z.size), mass)
        multipliers = (Affine.of(new).times(sign), *term.multipliers[1:])
        replacements |= {term: Term(f, term.args, multipliers), constraint: None}
    return Restated(with_terms(form, replacements), definitions)


def with_quadratics_added(form: Form) -> Restated:
    """The squares in one variable become one function, if one is bounded or has a matrix that needs a root."""
    groups: dict[Variable, list[tuple[Term, Square]]] = defaultdict(list)
    for term in form.terms:
        if square := _square(term):
            groups[square.inner.variables[0]].append((term, square))
    replacements: dict[Term, Term | None] = {}
    definitions = {}
    for x, group in groups.items():
        terms, squares = zip(*group, strict=True)
        has_root = any(isinstance(node, Root) for term in terms for node in nodes(term.args))
        if not has_root and not (len(group) > 1 and any(each.is_bounded for each in squares)):
            continue
        new = Variable("s", x.size, x.shape)
        definitions[new] = (Affine.sum(x.size, (t.args[0].adjoint(x, t.multipliers[0]) for t in terms)),)
        args = (Affine.of(x), *(level for term in terms for level in term.args[1:]))
        multipliers = (Affine.of(new), *(price for term in terms for price in term.multipliers[1:]))
        replacements |= dict.fromkeys(terms) | {terms[0]: Term(Quadratics(x, squares), args, multipliers)}
    return Restated(with_terms(form, replacements), definitions)


def _host(term: Term) -> _Host | None:
    f = term.function
    if isinstance(f, Epigraph):
        return _Host(term, f.h) if f.sums.rows == 1 else None
    if term.reports_multiplier:
        return None
    if isinstance(f, NormPower) and _is_euclidean_square(f, term.size):
        return _Host(term, SQUARE.times(f.factor))
    return _Host(term, f) if isinstance(f, Separable) and not isinstance(f, Box) else None


def _nonnegative_arguments(term: Term) -> list[int]:
    """The positions of those that the domain keeps at or above 0, as it does the scale of a perspective."""
    match term.function:
        case JointPerspective(h=h) | JointEpigraph(h=h, polar=False):
            scale = [1]
        case _ if host := _host(term):
            h, scale = host.h, []
        case _:
            return []
    lower = h.domain.lower
    is_nonnegative = lower.equals(0) or not lower.is_parametric and np.all(lower.value >= 0)
    return [0, *scale] if is_nonnegative else scale


def _signs(form: Form) -> dict[Variable, Term]:
    """The term x ≥ 0 of each x that has one."""
    signs = {}
    for term in form.terms:
        box, variables = term.function, term.args[0].variables
        is_sign = isinstance(box, Box) and box.lower.equals(0) and box.upper.equals(np.inf)
        if is_sign and len(variables) == 1 and term.acts_on(variables[0]):
            signs[variables[0]] = term
    return signs


def _hosts_with_signs(form: Form) -> dict[Variable, tuple[_Host, Term]]:
    """For each x that has both: a host whose argument is affine in x alone, with no map, and the term x ≥ 0."""
    signs, found = _signs(form), {}
    for host in filter(None, map(_host, form.terms)) if signs else ():
        match host.term.args[0].linear.summands:
            case (Summand(leaf=Variable() as x, maps=()),) if x in signs and x not in found:
                found[x] = host, signs[x]
    return found


def _total(term: Term) -> tuple[Variable, Constant] | None:
    """x and M, if the term says that Σ x = M for a number M > 0."""
    box = term.function
    if not (isinstance(box, Box) and term.size == 1 and box.is_point and box.lower.equals(0)):
        return None
    match term.args[0].linear.summands, term.args[0].offset.summands:
        case (Summand(leaf=Variable() as x, maps=(RowSums(),)) as s,), (
            Summand(leaf=Constant() as M, maps=()) as c,
        ):
            mass = literal(-c.factor / s.factor) * M
            return (x, mass) if not mass.is_parametric and mass.value > 0 else None
    return None


def _keeps_total(z: Affine) -> bool:
    """Whether z = Ax with Aᵀ𝟙 = 𝟙, to the rounding of those sums."""
    if z.offset.summands or any(isinstance(node, Data) and node.is_parametric for node in nodes(z)):
        return False
    sums = z.adjoint(z.variables[0], Affine.of(ONE, z.size))
    return bool(np.all(abs(sums({}) - 1) <= ROUNDING * sums.magnitude({})))


def _is_euclidean_square(f: NormPower, size: int) -> bool:
    return f.k == 2 and isinstance(f.norm, Lp) and (f.norm.p == 2 or size == 1)


def _square(term: Term) -> Square | None:
    """The term as w‖R(Ax + c)‖² or a bound on that, if it is one."""
    f, z, root, weight = term.function, term.args[0], None, None
    if isinstance(f, NormPower) and f.k == 2 and isinstance(f.norm, MahalanobisNorm) and not f.norm.inverted:
        weight, root = (None if term.reports_multiplier else f.factor), Root(f.norm.root, square=f.norm.W)
    elif host := _host(term):
        weight = host.h.square_weight
    if weight is None or not weight.is_scalar or len(z.linear.summands) != 1:
        return None
    last = {summand.maps[-1] if summand.maps else None for summand in z.summands}
    if root is None and len(last) == 1 and isinstance(R := last.pop(), Root) and not R.transposed:
        root, z = R, Affine(R.shape[1], tuple(replace(s, maps=s.maps[:-1]) for s in z.summands))
    (x,), maps = z.variables, z.linear.summands[0].maps
    is_plain = not maps or len(maps) == 1 and type(maps[0]) is Matrix and min(maps[0].shape) > 1
    if not is_plain or x.size > LARGEST_ORDER or len(x.formula.shape) > 1:
        return None
    return Square(weight, z, root, is_bounded=isinstance(f, Epigraph))
