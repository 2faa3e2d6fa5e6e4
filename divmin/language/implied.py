"""What a coupling's terms imply together: forbidden pairs, and a total or bounds that need not be stated."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from divmin.duality import Form, Pairing, Term
from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Data, Summand, Variable, literal, nodes, rebuild
from divmin.expressions.tables import InfiniteCosts, MarginalSums
from divmin.functions import Box, Separable
from divmin.functions.epigraphs import Epigraph
from divmin.functions.forbidden import without

# A marginal has the mass if it misses by no more than dividing its entries by their sum can leave.
NORMALISED_WITHIN = 8 * float(np.finfo(float).eps)


def without_implied_total(form: Form, total: Term, mass: float) -> Form:
    """Without the total, if a marginal is fixed at targets of that mass.

    The total's multiplier would take a share of the potentials, and uᵢ + vⱼ ≤ Cᵢⱼ would not hold as it stands.
    """
    x = total.args[0].variables[0]
    for term in form.terms:
        if (target := _fixed_marginal(term, x)) is not None:
            is_implied = abs(math.fsum(target) - mass) <= NORMALISED_WITHIN * mass
            if is_implied:
                return replace(form, terms=tuple(each for each in form.terms if each.name is not total.name))
    return form


def without_implied_bounds(form: Form, bounds: Term) -> Form:
    """Without P ≥ 0, if a divergence is infinite elsewhere. That spares a multiplier for each pair."""
    x = bounds.args[0].variables[0]
    others = replace(form, terms=tuple(term for term in form.terms if term is not bounds))
    own = others.separable_term(x)
    if own and isinstance(own.function, Separable) and np.all(own.function.domain.lower.value >= 0):
        return others
    return form


def with_forbidden_pairs(form: Form, bounds: Term) -> Form:
    """With the finite part of each cost, and with P = 0 wherever one is infinite."""
    x = bounds.args[0].variables[0]
    found = _infinite_costs(form, x)
    if not found:
        return form
    forbidden = np.logical_or.reduce([costs.forbidden for costs in found])
    form = rebuild(form, lambda node: node.finite if any(node is costs for costs in found) else None)
    terms, constant, is_held = [], 0.0, False
    for term in form.terms:
        f = term.function
        h = f.h if isinstance(f, Epigraph) else f
        is_divergence = term.args[0].is_just(x) and not isinstance(h, Box)
        if is_divergence and isinstance(h, Separable) and (rest := without(h, forbidden)):
            is_held = True
            if isinstance(f, Epigraph):
                level = term.args[1] + Affine.of(literal(rest[1]), 1)
                term = replace(term, function=replace(f, h=rest[0]), args=(term.args[0], level))
            else:
                term, constant = replace(term, function=rest[0]), constant + rest[1]
        terms.append(term)
    if not is_held:
        box = Box(literal(0), Data("u", np.where(forbidden, 0, np.inf)))
        terms = [replace(term, function=box) if term.name is bounds.name else term for term in terms]
    at_zero = (Pairing(Affine.of(literal(constant)), Affine.of(literal(1))),) if constant else ()
    return replace(form, terms=tuple(terms), pairings=form.pairings + at_zero)


def _fixed_marginal(term: Term, x: Variable) -> Array | None:
    """The targets, if the term fixes a marginal of x at numbers that will not change."""
    f, arg = term.function, term.args[0]
    match arg.linear.summands:
        case (Summand(maps=(MarginalSums(),)) as only,) if only.leaf is x and isinstance(f, Box) and f.is_point:
            if not any(isinstance(node, Data) and node.is_parametric for node in nodes(arg)):
                return (f.lower.value - arg.offset({})) / only.factor
    return None


def _infinite_costs(form: Form, x: Variable) -> list[InfiniteCosts]:
    """Each cost of x with infinite entries, once it is seen that mass on them would be infinitely bad."""
    uses: list[tuple[Affine, Affine | None]] = [(each.affine, each.constant) for each in form.pairings]
    uses += [(arg, _bad_direction(term)) for term in form.terms for arg in term.args]
    found = []
    for affine, weights in uses:
        for summand in affine.coefficient(x).summands:
            costs = summand.maps[0] if summand.maps else None
            if not isinstance(costs, InfiniteCosts):
                continue
            if weights is None or not np.all(costs.sign * _coefficient(summand, weights) > 0):
                value = "inf" if costs.sign > 0 else "-inf"
                raise ModelError(
                    f"A cost of {value} forbids a pair only where mass on it would make the objective "
                    "infinitely bad, or would break an inequality. Give a finite number here."
                )
            found.append(costs)
    return found


def _bad_direction(term: Term) -> Affine | None:
    """1 if the term bounds its argument from above, and −1 if from below."""
    f = term.function
    if not isinstance(f, Box) or term.size > 1 or f.has_lower.all() == f.has_upper.all():
        return None
    return Affine.of(literal(1 if f.has_upper.all() else -1))


def _coefficient(summand: Summand, weights: Affine) -> Array:
    """The factor of the summand's first image in ⟨weights, summand⟩."""
    later = (A.T for A in summand.maps[:0:-1])
    return summand.factor * weights.through(*later)({})
