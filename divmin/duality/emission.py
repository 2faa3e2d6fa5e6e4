"""A form as a cvxpy problem."""

from itertools import count
from typing import NamedTuple

import cvxpy as cp

from divmin.duality.form import Form, Pairing
from divmin.functions import Conic, ConvexSet
from divmin.linear import Summand
from divmin.symbols import Constant, Variable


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
    namings, names = [], {x.identifier for x in form.variables}
    for term in form.terms:
        args = [arg.conic(variables) for arg in term.args]
        if name_arguments:
            named = [cp.Variable(arg.shape) for arg in args]
            namings.append([arg - z == 0 for arg, z in zip(args, named, strict=True)])
            args = named
        conic = term.function.conic(*args)
        conic = _apart(conic, {z.id for arg in args for z in arg.variables()}, names)
        constraints += conic.constraints
        if not isinstance(term.function, ConvexSet):
            costs.append(conic.expression if form.sense > 0 else -conic.expression)
    total = sum(costs[1:], costs[0]) if costs else cp.Constant(0)
    objective = cp.Minimize(total) if form.sense > 0 else cp.Maximize(total)
    constraints += [constraint for naming in namings for constraint in naming]
    return Emitted(cp.Problem(objective, constraints), variables, namings)


def _apart(conic: Conic, known: set[int], names: set[str]) -> Conic:
    """With the variables that a function brings, such as a normaliser, named apart from all earlier ones."""
    parts = (conic.expression, *conic.constraints)
    renamed = {}
    for z in {z.id: z for part in parts for z in part.variables() if z.id not in known}.values():
        name = next(name for k in count(1) if (name := z.name() + f"_{k}" * (k > 1)) not in names)
        names.add(name)
        if name != z.name():
            renamed[id(z)] = cp.Variable(z.shape, name=name, **z.attributes)
    if not renamed:
        return conic
    expression, *constraints = (part.tree_copy(renamed) for part in parts)
    return Conic(expression, tuple(constraints))


def _paired(pairing: Pairing, variables: dict[Variable, cp.Variable], sense: int) -> cp.Expression:
    constant, affine = pairing.constant.times(sense), pairing.affine
    if all(summand.factor < 0 for summand in constant.summands + affine.summands):
        constant, affine = -constant, -affine
    match constant.summands:
        case (Summand(leaf=Constant(is_scalar=True) as number, maps=()) as only,):
            total = cp.sum(affine.conic(variables))
            if not (number.is_literal and number.equals(1) and abs(only.factor) == 1):
                total = only.unsigned_conic({}) * total
            return total if only.factor > 0 else -total
    return constant.conic({}) @ affine.conic(variables)
