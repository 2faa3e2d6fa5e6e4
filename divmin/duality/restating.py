"""What the rewrites for display share: each gives a new form, and its new multipliers in terms of the old."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

from divmin.duality.form import Form, Term
from divmin.expressions import Affine, Data, Variable, nodes, spelt, subscript


class Restated(NamedTuple):
    """An equivalent form. At a solution each new multiplier is its parts, in earlier ones, end to end."""

    form: Form
    definitions: Mapping[Variable, tuple[Affine, ...]]


def with_terms(form: Form, replacements: Mapping[Term, Term | None]) -> Form:
    """With each of these terms replaced in its place, or dropped."""
    terms = (replacements.get(term, term) for term in form.terms)
    return replace(form, terms=tuple(term for term in terms if term is not None))


def free_letter(choices: Iterable[str], taken: set[str]) -> str:
    """Take the first of the letters whose spelling is free, or else the first with a number."""
    first = next(letters := iter(choices))
    candidates = chain([first], letters, (f"{first}{subscript(k)}′" for k in count(len(taken))))
    letter = next(each for each in candidates if spelt(each) not in taken)
    taken.add(spelt(letter))
    return letter


def spellings(tree: object) -> set[str]:
    """Those of all the variables and constants in a form or a term."""
    return {spelt(node.label) for node in nodes(tree) if isinstance(node, Data | Variable)}
