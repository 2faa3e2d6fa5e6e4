"""All that the check takes from the dualiser and from the printers, handed on as plain cvxpy and text."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import cvxpy as cp

from divmin.crosscheck.trees import Array, Node, floats
from divmin.duality import emit, frozen
from divmin.duality.presentation import Presentation, build_presentation
from divmin.expressions import Affine, Data, Variable, nodes, spelt
from divmin.language.from_cvxpy import declare_from_cvxpy
from divmin.language.lowering import Declaration
from divmin.language.parts import Constraint
from divmin.printing import display, html_division
from divmin.printing.source import Printer

__all__ = ["Declaration", "DerivedDual", "Slot", "declaration_of", "derive", "html_division", "source"]


class Slot(NamedTuple):
    """A multiplier that a candidate may take as an argument, written in the derived dual's variables.

    ``expression`` is None if the derived dual does without it.
    """

    name: str
    shape: tuple[int, ...]
    expression: cp.Expression | None


@dataclass(frozen=True, eq=False)
class DerivedDual:
    """The derived dual of a primal that is minimised (``sense`` 1) or maximised (−1).

    Attributes:
        multipliers: the variables of ``dual`` that are no mere device of a conic form.
        labels: their printed names, by id.
        signatures: the lists of arguments that a candidate may take, the usual one first.
        constants: the arrays that the printed dual names.
    """

    dual: cp.Problem
    sense: int
    text: str
    multipliers: tuple[cp.Variable, ...]
    labels: Mapping[int, str]
    signatures: tuple[tuple[Slot, ...], ...]
    constants: Mapping[str, Array]


def declaration_of(problem: cp.Problem) -> Declaration:
    return declare_from_cvxpy(problem, frozen=True)


def has_parameters(declaration: Declaration) -> bool:
    return any(isinstance(x, Data) and x.is_parametric for x in nodes(declaration.form))


def emitted_primal(declaration: Declaration) -> cp.Problem:
    return emit(frozen(declaration.form)).problem


def derive(declaration: Declaration) -> DerivedDual:
    """The dual that the problem prints, with the signs and letters of its style."""
    shown = build_presentation(frozen(declaration.form), declaration.style)
    dual, variables, _ = emit(shown.dual)
    present = {x.id for x in dual.variables()}
    variables = {y: x for y, x in variables.items() if x.id in present}
    slots = {}
    for reported in declaration.reported_terms:
        label, expression = _as_shown(reported.multiplier, shown, variables)
        if expression is not None and reported.root is not None:
            expression = reported.root.T.conic(expression)
        shape = () if reported.residual.scalar else (reported.residual.affine.size,)
        shape = reported.key.shape if isinstance(reported.key, cp.Constraint) else shape
        slots[id(reported.key)] = Slot(label, shape, expression)
    for ball in declaration.balls:
        label, expression = _as_shown(ball.multiplier, shown, variables)
        slots[id(ball.key)] = Slot(label, (), expression)
    keys = [key for key, _ in declaration.readers if isinstance(key, Constraint | cp.Constraint)]
    for_constraints = [
        slots.get(id(key)) or Slot(f"y{k}", getattr(key, "shape", ()), None) for k, key in enumerate(keys, 1)
    ]
    for_variables = [Slot(y.label, x.shape, x) for y, x in variables.items()]
    arrays = (x for x in nodes(shown.folded) if isinstance(x, Data) and x.label)
    return DerivedDual(
        dual,
        declaration.form.sense,
        display(shown.dual).text,
        tuple(variables.values()),
        {x.id: y.label for y, x in variables.items()},
        (tuple(for_constraints), tuple(slots.values()), tuple(for_variables)),
        {spelt(x.label): floats(x.value) for x in arrays if x.value.dtype.kind in "fiub"},
    )


def _as_shown(
    y: Variable, shown: Presentation, variables: Mapping[Variable, cp.Variable]
) -> tuple[str, cp.Expression | None]:
    """A declared multiplier's printed name, and the multiplier in the printed dual's variables, if it is there.

    On the way it may have been renamed, given the style's sign, gathered into a family or solved for.
    """
    size, start = y.size, 0
    for new, definition in shown.definitions.items():
        parts = [part for part in definition if isinstance(part, Affine)]  # A norm's price stands alone.
        for part, offset in zip(parts, accumulate((part.size for part in parts), initial=0), strict=False):
            if [(each.leaf, each.maps) for each in part.summands] == [(y, ())]:
                y, start = new, start + offset
    affine = shown.duality.eliminated.get(y) or Affine.of(y)
    if not affine.variables or any(each not in variables for each in affine.variables):
        return y.label, None
    expression = affine.conic(variables)
    return y.label, expression if y.size == size else expression[start : start + size]


def source(node: Node, name_of_leaf: Callable[[cp.Expression | Array], str | None]) -> str:
    """The tree as cvxpy source, without the prefix ``cp.``."""
    return Printer(name_of_leaf)(node).replace("cp.", "")
