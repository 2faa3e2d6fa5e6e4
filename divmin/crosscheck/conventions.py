"""The change of variables between two duals, put into words."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.compare import Comparison, Orbit
from divmin.crosscheck.links import PairMap, Substitution
from divmin.crosscheck.report import numbers
from divmin.crosscheck.translation import Translation
from divmin.crosscheck.wording import Wording

# An expression with more characters than this is described, and not quoted.
LONGEST_SUBJECT = 30


def conventions(
    wording: Wording, comparison: Comparison | None = None, orbit: Orbit | None = None
) -> list[str]:
    """The harmless ways in which the candidate differs from the derived dual, each as a clause."""
    opposite = "minimisation" if wording.sense > 0 else "maximisation"
    found = [f"your dual is negated into a {opposite}"] if wording.is_negated else []
    if comparison is None:
        return found
    found += _map(wording, comparison)
    if not comparison.is_whole:
        free, space = comparison.ours.is_free, comparison.ours.program.space
        hidden = [x for x in comparison.sample.side.multipliers if free[space.slices[x.id]].any()]
        found.append(f"you have optimised out the rest of the derived {', '.join(map(wording.quoted, hidden))}")
    if orbit:
        shown = ", ".join(wording.quoted(pair.theirs.tree) for pair in comparison.map.pairs)
        is_factor = orbit.is_scaling or comparison.map.affine is None
        move = f"the scale of {shown}" if is_factor else f"a constant added to every entry of {shown}"
        found.append(f"{move} is fixed or optimised out in one of the two duals")
    return found


def _map(wording: Wording, comparison: Comparison) -> list[str]:
    """A map through other expressions is solved for the derived multipliers, where it determines them."""
    pairs = list(zip(comparison.map.pairs, comparison.map.links, strict=True))
    is_indirect = not comparison.matching.is_given and any(pair.cost for pair, _ in pairs)
    if is_indirect and comparison.sample.is_whole and comparison.map.affine is not None:
        translation = Translation(comparison, wording)
        return [
            f"the derived {wording.quoted(x)} is your {wording.quoted(translation.tree(x))}"
            for x in comparison.sample.side.multipliers
        ]
    return [
        f"{_subject(wording, pair.ours.tree)} is your {_formula(link, wording.quoted(pair.theirs.tree))}"
        for pair, link in pairs
        if not link.is_identity or is_indirect
    ]


def _subject(wording: Wording, tree: cp.Expression) -> str:
    text = wording.quoted(tree)
    if len(text) <= LONGEST_SUBJECT:
        return f"the derived {text}"
    return f"an affine function of the derived {', '.join(map(wording.quoted, tree.variables()))}"


def _formula(link: PairMap, u: str) -> str:
    """scale · T(u) + shift."""
    is_bare = " " not in u and u[0] != "-" or link.substitution is Substitution.NONE and np.all(link.scale == 1)
    text, first = link.substitution.value.format(u if is_bare else f"({u})"), link.scale[0]
    if np.ptp(link.scale) > accuracy.ALGEBRA * abs(first):
        text = f"multiply({numbers(link.scale)}, {text})"
    elif first != 1:
        text = f"-{text}" if first == -1 else f"{first:.6g} * {text}"
    if np.ptp(link.shift):
        return f"{text} + {numbers(link.shift)}"
    return f"{text} {'+' if link.shift[0] > 0 else '-'} {abs(link.shift[0]):.6g}" if link.shift[0] else text
