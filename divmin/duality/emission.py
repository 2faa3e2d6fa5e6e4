"""A form as a cvxpy problem."""

from typing import NamedTuple

import cvxpy as cp

from divmin.duality.form import Form, Pairing
from divmin.duality.shaping import Shaper
from divmin.expressions import Constant, Data, Summand, Variable, nodes
from divmin.functions import Conic, ConvexSet
from divmin.functions.base import Choice
from divmin.functions.cones import signed


class Emitted(NamedTuple):
    """The problem, its variables, and for each term the constraints that name its arguments, if any."""

    problem: cp.Problem
    variables: dict[Variable, cp.Variable]
    namings: list[list[cp.Constraint]]


class Pieces(NamedTuple):
    """What an emitted problem is made of: the summands of its objective, and the cvxpy form of each term."""

    costs: list[cp.Expression]
    conics: list[Conic]
    variables: dict[Variable, cp.Variable]
    namings: list[list[cp.Constraint]]


def emit(form: Form, name_arguments: bool = False, shaped: bool = False) -> Emitted:
    """With ``name_arguments`` each term reads f(z) with Ax + c = z, so that a solver reports its multiplier.

    If it is ``shaped``, the variables have their own shapes, and else they are flat.
    """
    costs, conics, variables, namings = pieces(form, name_arguments, shaped)
    total = cp.AddExpression(costs) if len(costs) > 1 else next(iter(costs), cp.Constant(0))
    objective = cp.Minimize(total) if form.sense > 0 else cp.Maximize(total)
    constraints = [constraint for conic in conics for constraint in conic.constraints]
    constraints += [constraint for naming in namings for constraint in naming]
    return Emitted(cp.Problem(objective, constraints), variables, namings)


def pieces(form: Form, name_arguments: bool = False, shaped: bool = False) -> Pieces:
    if not shaped:
        return _pieces(
            form, {x: cp.Variable(x.size, name=x.identifier) for x in form.variables}, name_arguments
        )
    variables = {
        x: cp.Variable(x.size if x.shape is None else x.shape, name=x.identifier) for x in form.variables
    }
    flat = {x: z if z.ndim == 1 else cp.reshape(z, x.size, order="C") for x, z in variables.items()}
    costs, conics, _, namings = _pieces(form, flat, name_arguments)
    tables = [node for node in nodes(form) if isinstance(node, Data) and len(node.formula.shape) > 1]
    if tables or any(z.ndim != 1 for z in variables.values()):
        shape = Shaper(tables)
        costs = list(map(shape, costs))
        conics = [Conic(shape(value), tuple(map(shape, held)), choices) for value, held, choices in conics]
    return Pieces(costs, conics, variables, namings)


def _pieces(form: Form, variables: dict[Variable, cp.Variable], name_arguments: bool) -> Pieces:
    costs = [_paired(each, variables, form.sense) for each in form.pairings]
    conics, namings, names = [], [], {x.identifier: 1 for x in form.variables}
    for term in form.terms:
        args = [arg.conic(variables) for arg in term.args]
        known = {z.id for arg in term.args for x in arg.variables for z in variables[x].variables()}
        if name_arguments:
            named = [cp.Variable(arg.shape) for arg in args]
            namings.append([arg - z == 0 for arg, z in zip(args, named, strict=True)])
            args, known = named, {z.id for z in named}
        conics.append(conic := _apart(term.function.conic(*args), known, names))
        if not isinstance(term.function, ConvexSet):
            costs.append(conic.expression if form.sense > 0 else signed(-1, conic.expression))
    return Pieces(costs, conics, variables, namings)


def _apart(conic: Conic, known: set[int], names: dict[str, int]) -> Conic:
    """With the variables that a function brings, such as a normaliser, named apart from all earlier ones.

    ``names`` holds each name in use, with the last number that was put after it.
    """
    parts = (conic.expression, *conic.constraints)
    renamed = {}
    for z in {z.id: z for part in parts for z in part.variables() if z.id not in known}.values():
        name = stem = z.name()
        while name in names:
            names[stem] += 1
            name = f"{stem}_{names[stem]}"
        names[name] = 1
        if name != stem:
            renamed[id(z)] = cp.Variable(z.shape, name=name, **z.attributes)
    if not renamed:
        return conic
    expression, *constraints = (part.tree_copy(renamed) for part in parts)
    choices = tuple(
        Choice(renamed.get(id(z), z), rule, tuple(arg.tree_copy(renamed) for arg in args))
        for z, rule, args in conic.choices
    )
    return Conic(expression, tuple(constraints), choices)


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
