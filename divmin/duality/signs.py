"""The signs and the letters of the multipliers that are shown."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain, count
from typing import Any

import numpy as np

from divmin.duality.form import Form, Term
from divmin.duality.restating import free_letter
from divmin.expressions import Affine, Variable, spelt, subscript
from divmin.functions import Box
from divmin.functions.boxes import BoxSupport
from divmin.functions.matrices import Semidefinite

# What a minus sign costs. One in the objective counts for a little more than one in an argument, and one that
# makes a variable negative throughout, or leaves a condition with nothing on its right, for more than both.
IN_OBJECTIVE, IN_ARGUMENT, IN_CONDITION = 3, 2, 6

# The letters of the Lagrange style for each role: for the multipliers that the dual keeps, and for the others.
_LETTERS = {
    "inequality": ("λμτκ", "μτκζ"),
    "bound": ("λμτκ", "λμτκ"),
    "equality": ("νηθξ", "νηθξ"),
    "cone of matrices": ("ZYWΛ", "YWΛΘ"),
    "matrix": ("UVYΦ", "VYΦΨ"),
    "other": ("uyvω", "ysvω"),
}
# Up to this many arrays in one role have a letter each, since ν₁ᵢ is hard to read.
MOST_LETTERED = 3
# Multipliers with these letters were named by a front end, and any others by a model or its user.
_GENERIC = set("φθηsSσzνξζΛλμτZYWΦ")


def multipliers_to_negate(terms: list[Term], dual: Form, ordinary: bool) -> set[Variable]:
    """The multipliers to negate, so that each is ≥ 0 if it has a sign, and else the dual has fewer minuses.

    Unless the style is the ``ordinary`` Lagrangian's, those of the user's constraints stay ∂value/∂b.
    """
    shown = set(dual.variables)
    signed: set[Variable] = set()
    chosen: set[Variable] = set()
    free: list[tuple[Variable, float]] = []
    for term in terms:
        if term.reports_multiplier and not ordinary:
            continue
        for position, multiplier in enumerate(term.multipliers):
            y, factor = multiplier.variables[0], multiplier.summands[0].factor
            if (sign := term.function.conjugate.orientation(position)) and (ordinary or y in shown):
                signed.add(y)
                if sign * factor < 0:
                    chosen.add(y)
            else:
                free.append((y, factor))
    cost = _cost_of_minuses(dual.substitute({y: -Affine.of(y) for y in chosen}), signed)
    # Where it costs nothing either way, the ordinary Lagrangian adds ⟨y, z⟩ with a plus sign.
    return chosen | {y for y, factor in free if cost[y] > 0 or ordinary and not cost[y] and factor < 0}


def _cost_of_minuses(dual: Form, signed: set[Variable]) -> Counter[Variable]:
    """For each variable, what its minus signs cost as it stands less what they would if it were negated."""
    cost: Counter[Any] = Counter()
    for each in dual.pairings:
        sign = dual.sense * (-1 if all(s.factor < 0 for s in each.constant.summands) else 1)
        for summand in each.affine.linear.summands:
            cost[summand.leaf] -= IN_OBJECTIVE * int(np.sign(sign * summand.factor))
    for term in dual.terms:
        f, summands = term.function, term.args[0].summands
        if isinstance(f, Box):
            is_bare = len(summands) > 1 and not term.args[0].offset.summands
            if is_bare and len({s.factor > 0 for s in summands}) == 1:
                unsigned = [s.leaf for s in summands if s.leaf not in signed]
                if unsigned:
                    cost[unsigned[-1]] += IN_CONDITION
        elif not f.is_even:
            orientation = f.orientation()
            price = IN_CONDITION * orientation if orientation else IN_ARGUMENT
            for summand in term.args[0].linear.summands:
                cost[summand.leaf] -= price * int(np.sign(summand.factor))
    return cost


def lagrange_letters(terms: list[Term], kept: set[Variable], taken: set[str]) -> dict[Variable, str]:
    """λ for inequalities, ν for equalities and Z for semidefinite cones, numbered if there are several."""
    groups: dict[tuple[bool, str], list[Variable]] = defaultdict(list)
    roles = {y.variables[0]: _role(term, k) for term in terms for k, y in enumerate(term.multipliers)}
    has_equality = any(role == "equality" and y in kept for y, role in roles.items())
    for y, role in roles.items():
        if y.label.rstrip("₀₁₂₃₄₅₆₇₈₉′") not in _GENERIC:
            taken.add(spelt(y.label))
        elif role == "other" and y in kept and not has_equality:
            groups[False, "equality"].append(y)  # It takes the letter ν, which is free.
        else:
            groups[y not in kept, role].append(y)
    labels: dict[Variable, str] = {}
    for (is_gone, role), group in sorted(groups.items()):
        stems = {spelling.rstrip("0123456789_") for spelling in taken}
        free = [letter for letter in _LETTERS[role][is_gone] if spelt(letter) not in stems]
        if len(group) <= min(len(free), MOST_LETTERED) and any(y.size > 1 for y in group):
            labels |= {y: free_letter(free, taken) for y in group}
            continue
        letter = (free or _LETTERS[role][is_gone])[0]
        numbered = (letter + subscript(k) for k in count(1))
        for y in group:
            labels[y] = free_letter(chain([letter] if free and len(group) == 1 else [], numbered), taken)
    return labels


def _role(term: Term, position: int) -> str:
    f, is_matrix = term.function, len(term.multipliers[position].formula.shape) > 1
    is_signed = f.conjugate.orientation(position)
    if position and is_signed:
        return "bound"
    if isinstance(f.domain, Semidefinite):
        return "cone of matrices"
    if is_signed and isinstance(f, Box | BoxSupport):
        return "inequality"
    if is_matrix:
        return "matrix"
    return "equality" if isinstance(f, Box) and f.is_point else "other"
