"""The emitted cvxpy problems at the solution, for the checker to compare with its own values."""

from divmin.duality import Form
from divmin.duality.evaluation import evaluation
from divmin.duality.presentation import presented
from divmin.expressions import Point
from divmin.verify import EmittedValue


def emitted_values(form: Form, solution: Point, style: str) -> tuple[EmittedValue, EmittedValue]:
    """For the primal and the dual. The solution has every variable and every declared term's multiplier."""
    shown = presented(form, style)
    point = shown.carried(solution)
    primal, dual = (EmittedValue(*evaluation(side, point)) for side in (shown.primal, shown.dual))
    return primal, dual
