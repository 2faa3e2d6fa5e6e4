"""The emitted cvxpy problems at the solution, for the checker to compare with its own values."""

from collections.abc import Callable
from typing import TypeAlias

from divmin.duality import Form
from divmin.duality.evaluation import evaluation
from divmin.duality.presentation import build_presentation
from divmin.expressions import Point
from divmin.verify import EmittedValue

Evaluator: TypeAlias = Callable[[Point], tuple[EmittedValue, EmittedValue]]


def emitted_values(form: Form, style: str, solution: Point) -> tuple[EmittedValue, EmittedValue]:
    """For the primal and the dual. The solution has every variable and every declared term's multiplier.

    The form still has any Parameters that its front end kept, since the rewrites depend on them.
    So these are the problems that users get as ``.primal`` and ``.dual``.
    """
    shown = build_presentation(form, style)
    point = shown.carried(solution)
    primal, dual = (EmittedValue(*evaluation(side, point)) for side in (shown.primal, shown.dual))
    return primal, dual
