"""Rewrites of the primal that move bounds, totals and an ℓ₁ penalty into the function that is conjugated.

The multiplier S of a merged term is the sum of what its parts would have had. Each merge knows how to share
it out again, so that no multiplier of the declared problem is lost.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from divmin.duality.form import Form, Term
from divmin.expressions import Array, Constant, Point, RowSums, Variable
from divmin.functions import Box, Function, NormPower, Separable, Simplex, normalised, restricted
from divmin.functions.boxes import indicator
from divmin.functions.elastic import ElasticNet


class Merge(NamedTuple):
    """Two terms in one variable, and the term that stands for both, which keeps the first one's multiplier.

    ``share`` takes the three functions and S, and gives the multipliers of the two parts.
    """

    first: Term
    second: Term
    both: Term
    share: Callable[..., tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Merged:
    """A merged form, with the way back to the multipliers of the declared one."""

    declared: Form
    form: Form
    merges: tuple[Merge, ...]

    def multipliers(self, point: Point, of_domains: bool = False) -> Point:
        """Every declared term's multiplier, from those of the merged terms.

        With ``of_domains`` they belong to the constraints alone, in which each function is its domain.
        """
        point, shares = dict(point), dict[Term, Array]()
        for first, second, both, share in reversed(self.merges):
            functions = (
                term.function.domain if of_domains else term.function for term in (first, second, both)
            )
            S = shares.pop(both) if both in shares else both.multiplier(point)
            shares[first], shares[second] = share(*functions, S)
        while shares:
            term, values = shares.popitem()
            point |= term.point_with(values)
        names = (y for term in self.declared.terms for each in term.multipliers for y in each.variables)
        return {y: point[y] if y in point else np.zeros(y.size) for y in names}


def merged(form: Form) -> Form:
    """The same problem, in which each variable's own term holds its bounds and its total."""
    return merging(form).form


def merging(form: Form) -> Merged:
    """As ``merged``, with the way back."""
    terms = [term for term in form.terms if term.reports_multiplier or not term.function.is_zero]
    alone: dict[Variable, list[Term]] = {}
    for term in terms:
        if (
            not term.reports_multiplier
            and len(term.args) == 1
            and len(variables := term.args[0].variables) == 1
        ):
            alone.setdefault(variables[0], []).append(term)
    merges = [merge for variable, group in alone.items() for merge in _merges(variable, group)]
    successors: dict[Term, Term | None] = {merge.first: merge.both for merge in merges}
    successors |= {merge.second: None for merge in merges}

    def last(term: Term | None) -> Term | None:
        while term is not None and term in successors:
            term = successors[term]
        return term

    return Merged(form, replace(form, terms=tuple(filter(None, map(last, terms)))), tuple(merges))


def _merges(variable: Variable, terms: list[Term]) -> list[Merge]:
    """The merges among the terms in this variable alone, in turn."""
    merges: list[Merge] = []

    def record(merge: Merge) -> None:
        merges.append(merge)
        terms[:] = [merge.both if term is merge.first else term for term in terms if term is not merge.second]

    if merge := _with_elastic_net(terms, variable):
        record(merge)
    own = Form(tuple(terms)).separable_term(variable)
    for rule in (_with_bounds, _with_total):
        for term in terms[:]:
            if own and term is not own and (merge := rule(own, term, variable)):
                record(merge)
                own = merge.both
    return merges


def _with_elastic_net(terms: list[Term], variable: Variable) -> Merge | None:
    """λ‖x‖₁ + μ‖x‖₂² is one separable function, whose conjugate needs no further variable."""
    alone = [(t, t.function) for t in terms if t.acts_on(variable)]
    powers = {
        f.k: (t, f.factor) for t, f in alone if isinstance(f, NormPower) and getattr(f.norm, "p", 0) == f.k
    }
    if not powers.keys() >= {1, 2}:
        return None
    (first, threshold), (second, stiffness) = powers[1], powers[2]
    return Merge(first, second, replace(first, function=ElasticNet(threshold, stiffness)), _soft_threshold)


def _soft_threshold(first: Function, second: Function, both: Function, S: Array) -> tuple[Array, Array]:
    """The ℓ₁ term takes S up to ±λ, and the square takes the rest."""
    s = np.clip(S, -both.threshold.value, both.threshold.value) if isinstance(both, ElasticNet) else S
    return s, S - s


def _with_bounds(own: Term, term: Term, variable: Variable) -> Merge | None:
    """f + ι_box is separable again. Bounds that close up on the edge of dom f stay a constraint."""
    f, box = own.function, term.function
    if not (isinstance(f, Separable) and isinstance(box, Box) and term.acts_on(variable)):
        return None
    if box.is_parametric or f.domain.is_parametric:
        return None
    both = f.domain.meet(box)
    lower, upper = both.ends
    closes_up = (lower == upper) & (f.domain.lower.value < f.domain.upper.value)
    if np.any(lower > upper) or np.any(closes_up & (both.lower_edge + both.upper_edge > 0)):
        return None
    return Merge(own, term, replace(own, function=restricted(f, box)), _slopes_within)


def _slopes_within(f: Separable, box: Box, both: Function, S: Array) -> tuple[Array, Array]:
    """f takes S between its slopes at the two bounds, and the box takes the rest."""
    (lower, upper), (least, most) = box.ends, f.domain.ends
    s = S
    if np.any(binds := lower > least):
        s = np.maximum(s, np.where(binds, f.gradient(np.broadcast_to(lower, S.shape)), -np.inf))
    if np.any(binds := upper < most):
        s = np.minimum(s, np.where(binds, f.gradient(np.broadcast_to(upper, S.shape)), np.inf))
    return s, np.broadcast_to(0.0, S.size) if s is S else S - s


def _with_total(own: Term, term: Term, variable: Variable) -> Merge | None:
    """f + ι(Σx = M), whose conjugate has the normaliser maximised out."""
    f, point = own.function, term.function
    if not (isinstance(f, Separable) and isinstance(point, Box) and point.is_point and point.lower.equals(0)):
        return None
    match term.args[0].linear.summands, term.args[0].offset.summands:
        case (total,), (mass,) if total.leaf is variable and total.factor == 1 == -mass.factor:
            sums, M = total.maps[0] if len(total.maps) == 1 else None, mass.leaf
        case _:
            return None
    if not (isinstance(sums, RowSums) and isinstance(M, Constant)) or mass.maps or not M.is_scalar:
        return None
    if M.is_parametric or f.domain.is_parametric or not Simplex(indicator(f.domain), sums, M).has_interior:
        return None
    if not (f.domain.has_lower.all() or f.domain.has_upper.all() or f.conjugate.domain.is_zero):
        return None
    return Merge(own, term, replace(own, function=normalised(f, sums, M)), _less_normaliser)


def _less_normaliser(f: Function, total: Function, both: Function, S: Array) -> tuple[Array, Array]:
    """The total takes the best normaliser Λ, and f takes S − Λ."""
    simplex = both.domain
    assert isinstance(simplex, Simplex)
    level = both.conjugate.normaliser(S)  # type: ignore[attr-defined]
    return (simplex.sums.table(S) - level[:, None]).ravel(), level
