"""From an objective and constraints to a form, with what is needed to report in the user's terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from divmin.duality import Form, Term
from divmin.duality.naming import Labels, alike
from divmin.errors import ModelError
from divmin.expressions import Array, Data, Point, Variable, nodes, rebuild, subscript
from divmin.functions import Function
from divmin.language.density import Density, Integral, Sampled
from divmin.language.parts import Constraint, Objective, Part, Residual, Transform, Unknown


@dataclass(frozen=True, eq=False)
class Sheet:
    """A constraint or a penalty as it is reported: its name, its residual and its multiplier."""

    key: object
    name: str
    residual: Residual
    multiplier: Variable
    root: Any = None

    def prices(self, point: Point) -> Array:
        """φ, a number for each feature."""
        return point[self.multiplier] if self.root is None else self.root.T(point[self.multiplier])

    def read(self, point: Point) -> Any:
        return self.residual.labelled(self.prices(point))

    def feature(self, row: int) -> str:
        labels = self.residual.labels
        if self.root is not None or labels is None:
            return self.name if self.multiplier.size == 1 else f"{self.name}[{row}]"
        return str(labels[row])


@dataclass(frozen=True, eq=False)
class Declaration:
    """A form, and how to read a solution of it. Every front end produces one.

    Attributes:
        readers: pairs of a key and the function that gives ``result[key]`` from all variables and multipliers.
        priors: the prior of each variable that has one.
        integral: the divergence of a density, for which the form is only a first discretisation.
        expectation: gives any moment of a density that has been solved for.
        obstacle: why there is no verified solution, where the solvers are not the reason.
    """

    form: Form
    unknowns: tuple[Unknown, ...] = ()
    sheets: tuple[Sheet, ...] = ()
    readers: tuple[tuple[object, Callable[[Point], Any]], ...] = ()
    priors: dict[Variable, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    transform: Transform | None = None
    integral: Integral | None = None
    expectation: Callable[[Residual], Any] | None = None
    obstacle: str = ""
    divergences: tuple[Part, ...] = ()


def lowered(objective: Any, constraints: Iterable[Constraint]) -> Declaration:
    objective, constraints = Objective.of(objective), _checked(constraints)
    found = objective.unknowns + tuple(unknown for each in constraints for unknown in each.residual.unknowns)
    unknowns = tuple({id(unknown): unknown for unknown in found}.values())
    if not unknowns:
        raise ModelError("The problem has no unknown. Start from a Distribution, a Measure or a Vector.")
    divergences = [part for part in objective.parts if part.key is None]
    penalties = [part for part in objective.parts if part.key is not None]
    rows: list[tuple[object, str, Function, Constraint | Part]] = [
        (each, each.name or f"constraint {k}", each.region, each) for k, each in enumerate(constraints, 1)
    ]
    rows += [
        (part.key, part.name or f"penalty {k}", part.function, part) for k, part in enumerate(penalties, 1)
    ]
    terms = [Term.of(part.function, part.residual.affine, "s", sign=1) for part in divergences]
    terms += [term for unknown in unknowns for term in unknown.terms]
    sheets = []
    for k, (key, name, function, row) in enumerate(rows, 1):
        residual, root = row.residual, row.root
        label = row.symbol or ("φ" + subscript(k) if len(rows) > 1 else "φ")
        affine = residual.affine if root is None else residual.affine.through(root)
        negated = isinstance(row, Part) and row.negated
        terms.append(Term.of(function, -affine if negated else affine, label, 1 if negated else -1, kept=True))
        sheets.append(Sheet(key, name, residual, terms[-1].name, root))
    form = _with_distinct_symbols(Form(tuple(terms), objective.pairings), len(terms) - len(rows))
    readers = [(unknown, unknown.read) for unknown in unknowns] + [(sheet.key, sheet.read) for sheet in sheets]
    priors = {p.residual.affine.variables[0]: p.prior for p in divergences[::-1] if p.prior is not None}
    remarks = (getattr(each, "note", "") for each in (*unknowns, *objective.parts, *constraints))
    notes = list(dict.fromkeys(filter(None, remarks)))
    if objective.transform:
        notes.append(
            f"{objective.transform.name} is an increasing function of the alpha divergence. The primal and the "
            "dual are those of the alpha divergence; the result's values and multipliers are mapped back."
        )
    declaration = Declaration(
        form, unknowns, tuple(sheets), tuple(readers), priors, tuple(notes), divergences=tuple(divergences)
    )
    return replace(declaration, transform=objective.transform, integral=_integral(unknowns, divergences))


def _integral(unknowns: tuple[Unknown, ...], divergences: list[Part]) -> Integral | None:
    if not any(isinstance(unknown, Density) for unknown in unknowns):
        return None
    if len(unknowns) > 1:
        raise ModelError("A Density must be the only unknown of its problem. Use Distributions on a grid.")
    match divergences:
        case [Integral() as integral]:
            return integral
    raise ModelError(
        f"The objective has {len(divergences)} divergences, but a Density needs exactly one, such as "
        "dm.neg_entropy(p), for the multipliers to determine it. Penalties and linear terms may be added."
    )


def _checked(constraints: Any) -> tuple[Constraint, ...]:
    if isinstance(constraints, Constraint):
        return (constraints,)
    if not isinstance(constraints, Iterable):
        raise ModelError(f"The constraints are a {type(constraints).__name__}. Give a list of them.")
    listed = list(constraints)
    for k, each in enumerate(listed, 1):
        if not isinstance(each, Constraint):
            raise ModelError(
                f"Constraint {k} is a {type(each).__name__}, not a divmin constraint. Compare a moment with "
                "==, <= or >=, or bound a norm. A problem written in cvxpy goes to dm.from_cvxpy."
            )
    return tuple(dict.fromkeys(listed))


def _with_distinct_symbols(form: Form, first_row: int) -> Form:
    """Constants that share a symbol each take the number of their constraint, and primes if need be."""
    form = _with_shared_matrices(form)
    places: dict[str, dict[int, tuple[Data, int]]] = defaultdict(dict)
    for k, tree in enumerate((*form.terms, form.pairings)):
        row = k - first_row + 1 if first_row <= k < len(form.terms) else 0
        for node in nodes(tree):
            if isinstance(node, Data) and node.label:
                places[node.label].setdefault(id(node), (node, row))
    renamed: dict[int, Data] = {}
    taken = Labels()
    for label, constants in places.items():
        for key, (node, row) in constants.items() if len(constants) > 1 else ():
            name = label + subscript(row) if row > 0 and len(form.terms) - first_row > 1 else label
            renamed[key] = replace(node, label=taken.primed(name))
    return rebuild(form, lambda node: renamed.get(id(node))) if renamed else form


def _with_shared_matrices(form: Form) -> Form:
    """Equal matrices of one name become one constant, as when two moments have the same features."""
    given = (node for node in nodes(form) if isinstance(node, Data) and not isinstance(node, Sampled))
    groups = alike(node for node in given if isinstance(node.source, np.ndarray) and node.source.ndim == 2)
    first = {id(node): group[0] for group in groups for node in group[1:]}
    return rebuild(form, lambda node: first.get(id(node))) if first else form
