"""The emitted cvxpy problems at the solution, for the checker to compare with its own values."""

from divmin.duality import Form, dualise
from divmin.duality.evaluation import evaluation
from divmin.expressions import Point
from divmin.verify import EmittedValue


def emitted_values(form: Form, solution: Point) -> tuple[EmittedValue, EmittedValue]:
    """For the primal and the dual. The solution has every variable and every declared term's multiplier."""
    duality = dualise(form)
    primal, dual = (EmittedValue(*evaluation(side, solution)) for side in (duality.primal, duality.dual))
    return primal, dual
