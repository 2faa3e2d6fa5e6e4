"""One name for one thing: a form in which no two variables or constants are printed or spelt alike."""

from collections import Counter
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from scipy import sparse

from divmin.duality.form import Form
from divmin.duality.merging import merged
from divmin.symbols import Data, Variable, nodes, rebuild, spelt
from divmin.symbols.latex import SUBSCRIPTS


def distinctly_named(form: Form) -> tuple[Form, dict[Variable, Variable]]:
    """The form, and the variables that it replaces.

    Variables of one kind that share a name are numbered, and any other clash is settled by a prime.
    The unknowns choose first, then the constants, and the multipliers last.
    """
    terms = sorted(merged(form).terms, key=lambda term: not term.kept)
    multipliers = list(dict.fromkeys(x for term in terms for y in term.multipliers for x in y.variables))
    constants = _alike(list(dict.fromkeys(n for n in nodes(form) if isinstance(n, Data) and n.label)))
    taken: set[str] = set()
    labels = _numbered(list(form.variables), taken)
    for group in constants:
        labels |= dict.fromkeys(group, _primed(group[0].label, taken))
    labels |= _numbered(multipliers, taken)
    renamed = {leaf: replace(leaf, label=label) for leaf, label in labels.items() if label != leaf.label}
    if not renamed:
        return form, {}
    named = rebuild(form, lambda node: renamed.get(node) if isinstance(node, Variable | Data) else None)
    return named, {old: new for old, new in renamed.items() if isinstance(old, Variable)}


def _numbered(variables: list[Variable], taken: set[str]) -> dict[Any, str]:
    uses = Counter(spelt(x.label) for x in variables)
    labels = {x: _primed(x.label, taken) for x in variables if uses[spelt(x.label)] == 1}
    for x in variables:
        if x not in labels:
            numbered = (x.label + str(k).translate(str.maketrans(SUBSCRIPTS)) for k in count(1))
            labels[x] = _primed(next(label for label in numbered if spelt(label) not in taken), taken)
    return labels


def _primed(label: str, taken: set[str]) -> str:
    while spelt(label) in taken:
        label += "′"
    taken.add(spelt(label))
    return label


def _alike(constants: list[Data]) -> list[list[Data]]:
    """The constants in groups that have one label and one value."""
    groups: dict[str, list[list[Data]]] = {}
    for constant in constants:
        namesakes = groups.setdefault(constant.label, [])
        if group := next((group for group in namesakes if _same(group[0].source, constant.source)), None):
            group.append(constant)
        else:
            namesakes.append([constant])
    return [group for namesakes in groups.values() for group in namesakes]


def _same(a: Any, b: Any) -> bool:
    if sparse.issparse(a) and sparse.issparse(b):
        return a.shape == b.shape and not (a != b).nnz
    return a is b or isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b)
