"""The last touch: short letters for the multipliers that the dual keeps, and distinct ones for the rest."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from divmin.cvxpy_import.maps import AtomMatrix
from divmin.cvxpy_import.names import Names
from divmin.duality import Form, Term, dualise
from divmin.expressions import Data, Variable, nodes, subscript
from divmin.expressions.collapsing import Collapsed
from divmin.functions.matrices import Semidefinite

_ALTERNATIVES = {
    "φ": "φθη",
    "λ": "λμτ",
    "ν": "νξζ",
    "Z": "ZYΦ",
    "t": "tτρ",
    "u": "uvω",
    "s": "szσ",
    "z": "zyω",
    "b": "bdhg",
}
_MEANINGS = {
    "E": "selects entries",
    "D": "adds or subtracts selected entries",
    "S": "is the matrix of an affine atom",
    "M": "is a sum of products of the problem's matrices",
    "b": "gathers constant terms",
}


def relabelling(form: Form, users: set[Variable], names: Names) -> dict[int, Any]:
    """A new leaf for each one that the conversion made, by its id."""
    duality = dualise(form)
    multipliers = [y for term in form.terms for affine in term.multipliers for y in affine.variables]
    kept = set(duality.dual.variables)
    leaves: dict[Any, str] = {x: x.label for x in form.variables if x not in users}
    leaves |= {y: y.label for y in multipliers if y in kept}
    leaves |= {y: "S" if y.label == "Z" else "s" for y in multipliers if y not in kept}
    made = [node for node in nodes(form) if isinstance(node, AtomMatrix | Collapsed)]
    operations = [node for node in made if isinstance(node, AtomMatrix)]
    gathered = {node: node.label for node in made if isinstance(node, Collapsed)}
    matrices = {A.entries: A.entries.label for A in operations if isinstance(A.entries, Data)}
    leaves.update(matrices | gathered)
    totals, counts = Counter(leaves.values()), Counter[str]()
    letters = {letter: names.fresh(_ALTERNATIVES.get(letter, letter + "MN")) for letter in totals}
    symmetric = {term.name for term in form.terms if _sees_symmetric_part(term)}
    renamed: dict[int, Any] = {}
    for leaf, letter in leaves.items():
        counts[letter] += 1
        label = letters[letter] + subscript(counts[letter]) * (totals[letter] > 1)
        if isinstance(leaf, Data):
            renamed[id(leaf)] = replace(leaf, label=label, meaning=_MEANINGS[letter])
        else:
            renamed[id(leaf)] = replace(leaf, label=label, is_symmetric=leaf.is_symmetric or leaf in symmetric)
    return renamed


def _sees_symmetric_part(term: Term) -> bool:
    """If a function ignores the skew part of its argument, then all its subgradients are symmetric."""
    cone = term.function.domain
    return isinstance(cone, Semidefinite) and not cone.symmetric and len(term.name.formula.shape) == 2
