"""The last touch: short letters for the multipliers that the dual keeps, and distinct ones for the rest."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from divmin.cvxpy_import.maps import Operation
from divmin.cvxpy_import.names import Names, subscript
from divmin.duality import Form, dualise
from divmin.expressions import Data, Variable, nodes
from divmin.expressions.collapsing import Collapsed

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


def relabelling(form: Form, users: set[Variable], names: Names) -> tuple[dict[int, Any], list[str]]:
    """A new leaf for each one that the conversion made, by its id, and what the new matrices do."""
    duality = dualise(form)
    multipliers = [y for term in form.terms for affine in term.multipliers for y in affine.variables]
    kept = set(duality.dual.variables)
    leaves: dict[Any, str] = {x: x.label for x in form.variables if x not in users}
    leaves |= {y: y.label for y in multipliers if y in kept}
    leaves |= {y: "S" if y.label == "Z" else "s" for y in multipliers if y not in kept}
    made = [node for node in nodes(form) if isinstance(node, Operation | Collapsed)]
    operations = [node for node in made if isinstance(node, Operation)]
    gathered = {node: node.label for node in made if isinstance(node, Collapsed)}
    matrices = {A.entries: A.entries.symbol.text for A in operations if isinstance(A.entries, Data)}
    leaves.update(matrices | gathered)
    totals, counts = Counter(leaves.values()), Counter[str]()
    letters = {letter: names.fresh(_ALTERNATIVES.get(letter, letter + "MN")) for letter in totals}
    renamed = {}
    for leaf, letter in leaves.items():
        counts[letter] += 1
        renamed[id(leaf)] = replace(
            leaf, label=letters[letter] + subscript(counts[letter]) * (totals[letter] > 1)
        )
    shown = {matrices[A.entries] for A in operations if not A.forward} | {*gathered.values()}  # type: ignore[index]
    meanings = [f"{letters[letter]} {_MEANINGS[letter]}" for letter in _MEANINGS if letter in shown]
    if any(A.backward and A.backward.template.startswith("e[") for A in operations):
        meanings.append("e[i] is 1 at the index i, counted from 0, and 0 elsewhere")
    return renamed, meanings
