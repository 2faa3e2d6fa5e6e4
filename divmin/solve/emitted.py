"""The emitted cvxpy problems at the solution, for the checker to compare with its own values."""

from collections.abc import Callable
from typing import TypeAlias

from divmin.duality import Form
from divmin.duality.evaluation import evaluation
from divmin.duality.presentation import presented
from divmin.expressions import Point
from divmin.verify import EmittedValue

Evaluator: TypeAlias = Callable[[Point], tuple[EmittedValue, EmittedValue]]


def emitted_values(form: Form, style: str, solution: Point) -> tuple[EmittedValue, EmittedValue]:
    """For the primal and the dual. The solution has every variable and every declared term's multiplier.

    The form still has its Parameters, on which the rewrites depend, so these are ``.primal`` and ``.dual``.
    """
    shown = presented(form, style)
    point = shown.carried(solution)
    primal, dual = (EmittedValue(*evaluation(side, point)) for side in (shown.primal, shown.dual))
    return primal, dual
