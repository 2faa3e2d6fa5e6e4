"""A form as a cvxpy problem."""

from typing import NamedTuple

import cvxpy as cp

from divmin.duality.form import Form, Pairing
from divmin.functions import ConvexSet
from divmin.symbols import Variable


class Emitted(NamedTuple):
    """The problem, its variables, and for each term the constraints that name its arguments, if any."""

    problem: cp.Problem
    variables: dict[Variable, cp.Variable]
    namings: list[list[cp.Constraint]]


def emit(form: Form, name_arguments: bool = False) -> Emitted:
    """With ``name_arguments`` each term reads f(z) with Ax + c = z, so that a solver reports its multiplier."""
    variables = {x: cp.Variable(x.size, name=x.identifier) for x in form.variables}
    costs = [_paired(each, variables, form.sense) for each in form.pairings]
    constraints: list[cp.Constraint] = []
    namings = []
    for term in form.terms:
        args = [arg.conic(variables) for arg in term.args]
        if name_arguments:
            names = [cp.Variable(arg.shape) for arg in args]
            namings.append([arg - z == 0 for arg, z in zip(args, names, strict=True)])
            args = names
        conic = term.function.conic(*args)
        constraints += conic.constraints
        if not isinstance(term.function, ConvexSet):
            costs.append(conic.expression if form.sense > 0 else -conic.expression)
    total = sum(costs[1:], costs[0]) if costs else cp.Constant(0)
    objective = cp.Minimize(total) if form.sense > 0 else cp.Maximize(total)
    constraints += [constraint for naming in namings for constraint in naming]
    return Emitted(cp.Problem(objective, constraints), variables, namings)


def _paired(pairing: Pairing, variables: dict[Variable, cp.Variable], sense: int) -> cp.Expression:
    constant, affine = pairing.constant.times(sense), pairing.affine
    if all(summand.factor < 0 for summand in constant.summands + affine.summands):
        constant, affine = -constant, -affine
    return constant.conic({}) @ affine.conic(variables)
