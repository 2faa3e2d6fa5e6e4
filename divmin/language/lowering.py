"""From an objective and constraints to a form, with what is needed to report in the user's terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd

from divmin.duality import Form, Term
from divmin.duality.naming import Labels, alike
from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Data, LinearMap, Point, Variable, nodes, rebuild, subscript
from divmin.functions import Function
from divmin.language.balls import DivergenceBall, lowered_ball
from divmin.language.coupling import Marginal
from divmin.language.density import AtNodes, Density, Integral
from divmin.language.parts import (
    Constraint,
    Maximize,
    Objective,
    Part,
    Residual,
    Sublevel,
    Unknown,
    united,
)
from divmin.language.transform import Transform

# What a problem minimises or maximises.
ObjectiveLike: TypeAlias = Objective | Residual | Maximize | float


@runtime_checkable
class Settling(Protocol):
    """An unknown whose terms depend on the rest of the problem, as a coupling's do on an infinite cost."""

    def without_implied_terms(self, form: Form) -> Form: ...


@dataclass(frozen=True, eq=False)
class ReportedTerm:
    """A constraint or a penalty as it is reported: its name, its residual and its multiplier."""

    key: object
    name: str
    residual: Residual
    multiplier: Variable
    root: LinearMap | None = None

    def phi(self, point: Point) -> Array:
        """φ, a number for each feature."""
        return point[self.multiplier] if self.root is None else self.root.T(point[self.multiplier])

    def read(self, point: Point) -> float | Array | pd.Series:
        return self.residual.labelled(self.phi(point))

    def feature(self, row: int) -> str:
        """What messages call one entry of the multiplier."""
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
        style: that in which the dual is shown and emitted.
        obstacle: why there is no verified solution, where the solvers are not the reason.
        linear_terms: how many of the form's first pairings were declared. A quadrature may add a constant.
        unsettled: the form as it was written, if that differs. It is the one in which to change a term.
    """

    form: Form
    unknowns: tuple[Unknown, ...] = ()
    reported_terms: tuple[ReportedTerm, ...] = ()
    readers: tuple[tuple[object, Callable[[Point], Any]], ...] = ()
    priors: dict[Variable, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    transform: Transform | None = None
    integral: Integral | None = None
    expectation: Callable[[Residual], Any] | None = None
    obstacle: str = ""
    style: str = "fenchel"
    divergences: tuple[Part, ...] = ()
    balls: tuple[DivergenceBall, ...] = ()
    linear_terms: int = 0
    unsettled: Form | None = None

    def with_form(self, form: Form) -> Declaration:
        """The declaration of these terms, once each unknown has worked in what they imply together."""
        settled = form
        for unknown in self.unknowns:
            settled = unknown.without_implied_terms(settled) if isinstance(unknown, Settling) else settled
        return replace(self, form=settled, unsettled=None if settled is form else form)


def lower_problem(goal: ObjectiveLike, constraints: Iterable[Constraint]) -> Declaration:
    """The declaration. Its terms are the divergences, bounds and totals, balls, constraints, then penalties."""
    objective, sense = _cost(goal)
    constraints = _checked(constraints)
    unknowns = united(objective, *(each.residual for each in constraints))
    if not unknowns:
        raise ModelError("The problem has no unknown. Start from a Distribution, a Measure or a Vector.")
    divergences = [part for part in objective.parts if part.key is None]
    penalties = [part for part in objective.parts if part.key is not None]
    terms = [_term(part) for part in divergences]
    terms += [term for unknown in unknowns for term in unknown.terms]

    balls, rows = [], list[tuple[object, str, Function, Constraint | Part]]()
    for k, each in enumerate(constraints, 1):
        name = each.name or f"constraint {k}"
        if isinstance(each, Sublevel):
            ball, epigraphs = lowered_ball(each, name, sense)
            balls.append(ball)
            terms += epigraphs
        else:
            rows.append((each, name, each.region, each))
    rows += [
        (part.key, part.name or f"penalty {k}", part.function, part) for k, part in enumerate(penalties, 1)
    ]
    reported_terms = []
    for k, (key, name, function, row) in enumerate(rows, 1):
        residual, root = row.residual, row.root
        label = row.symbol or ("φ" + subscript(k) if len(rows) > 1 else "φ")
        affine = residual.affine if root is None else residual.affine.through(root)
        side = -1 if isinstance(row, Part) and row.negated else 1
        terms.append(Term.of(function, affine.times(side), label, -side * sense, reports_multiplier=True))
        reported_terms.append(ReportedTerm(key, name, residual, terms[-1].name, root))
    form = _with_distinct_symbols(Form(tuple(terms), objective.pairings, sense), len(terms) - len(rows))

    readers: list[tuple[object, Callable[[Point], Any]]] = [(unknown, unknown.read) for unknown in unknowns]
    prices = {reported.key: reported.read for reported in reported_terms} | {
        ball.key: ball.price for ball in balls
    }
    readers += [(key, prices[key]) for key in (*constraints, *(part.key for part in penalties))]
    bounded = [part for ball in balls for part in ball.divergence.parts]
    measured = (divergences + bounded)[::-1]
    priors = {part.residual.affine.variables[0]: part.prior for part in measured if part.prior is not None}
    remarks = (getattr(each, "note", "") for each in (*unknowns, *objective.parts, *bounded, *constraints))
    notes = list(dict.fromkeys(filter(None, remarks)))
    if objective.transform:
        notes.append(
            f"{objective.transform.name} is an increasing function of the alpha divergence. The primal and the "
            "dual are those of the alpha divergence; the result's values and multipliers are mapped back."
        )
    for transform in filter(None, (ball.divergence.transform for ball in balls)):
        notes.append(
            f"{transform.name} is an increasing function of the alpha divergence, so its ball is one in the "
            "alpha divergence, of radius δ. The result's multiplier is mapped back to ∂value/∂ρ."
        )
    declaration = Declaration(
        form,
        unknowns,
        tuple(reported_terms),
        tuple(readers),
        priors,
        tuple(notes),
        objective.transform,
        _integral(unknowns, divergences),
        divergences=tuple(divergences),
        balls=tuple(balls),
        linear_terms=len(objective.pairings),
    )
    return declaration.with_form(form)


def _cost(objective: ObjectiveLike) -> tuple[Objective, int]:
    """What is minimised, and 1 if that is the objective or −1 if it is its negative."""
    if isinstance(objective, Maximize):
        return objective.cost, -1
    if (cost := Objective.of(objective)).sign < 0:
        raise ModelError(
            "The objective subtracts a divergence or a penalty, so it is concave and not convex. "
            "Use a positive factor, or write dm.Maximize(objective)."
        )
    return cost, 1


def _term(part: Part) -> Term:
    """The term of a divergence. Its multipliers are s and u, or a marginal's potential."""
    args = part.arguments
    if isinstance(part.residual, Marginal) and len(args) == 1:
        return Term.of(part.function, args[0], part.residual.potential)
    shapes = (next((x.shape for x in arg.variables if arg.is_just(x)), None) for arg in args)
    named = zip("su", args, shapes, strict=False)
    multipliers = (Affine.of(Variable(label, arg.size, shape)) for label, arg, shape in named)
    return Term(part.function, args, tuple(multipliers))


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


def _checked(constraints: Constraint | Iterable[Constraint]) -> tuple[Constraint, ...]:
    if isinstance(constraints, Constraint):
        return (constraints,)
    if not isinstance(constraints, Iterable):
        raise ModelError(f"The constraints are a {type(constraints).__name__}. Give a list of them.")
    listed = list(constraints)
    for k, each in enumerate(listed, 1):
        if not isinstance(each, Constraint):
            raise ModelError(
                f"Constraint {k} is a {type(each).__name__}, not a divmin constraint. Compare a moment with "
                "==, <= or >=, or bound a norm or a divergence. "
                "A problem written in cvxpy goes to dm.from_cvxpy."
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
        if len(constants) == 1:
            continue
        for key, (node, row) in constants.items():
            name = label + subscript(row) if row > 0 and len(form.terms) - first_row > 1 else label
            renamed[key] = replace(node, label=taken.primed(name))
    return rebuild(form, lambda node: renamed.get(id(node))) if renamed else form


def _with_shared_matrices(form: Form) -> Form:
    """Equal matrices of one name become one constant, as when two moments have the same features."""
    given = (node for node in nodes(form) if isinstance(node, Data) and not isinstance(node, AtNodes))
    groups = alike(node for node in given if isinstance(node.source, np.ndarray) and node.source.ndim == 2)
    first = {id(node): group[0] for group in groups for node in group[1:]}
    return rebuild(form, lambda node: first.get(id(node))) if first else form
