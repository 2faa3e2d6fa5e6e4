"""Reading and editing cvxpy trees, without touching the value of any variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from divmin.errors import ModelError
from divmin.expressions import Array, dense

Values: TypeAlias = Mapping[int, Array]
Path: TypeAlias = tuple[int, ...]


def kind(node: Any) -> str:
    return type(node).__name__


def value(node: cp.Expression, values: Values) -> Any:
    """The expression, with each variable at the value that is held under its id."""
    if isinstance(node, cp.Variable):
        return values[node.id]
    return node.numeric([value(arg, values) for arg in node.args]) if node.args else node.value


def floats(x: Any) -> Array:
    return np.asarray(dense(x), float)


def excess(constraint: cp.Constraint, values: Values) -> Array:
    """By how much each entry of the constraint fails. An inequality with room to spare gives less than 0."""
    args = [floats(value(arg, values)) for arg in constraint.args]
    if isinstance(constraint, Inequality | Equality):
        return args[0] - args[1] if isinstance(constraint, Inequality) else abs(args[0] - args[1])
    if not all(np.isfinite(arg).all() for arg in args):
        return np.array(np.nan)
    return floats(constraint.copy([cp.Constant(arg) for arg in args]).residual)


def summands(node: cp.Expression, factor: float = 1.0) -> Iterator[tuple[float, cp.Expression]]:
    """A scalar expression as Σ factor · summand, with sums opened and numbers brought to the front."""
    numbers = [arg.size == 1 and arg.is_constant() for arg in node.args]
    if node.is_constant():
        yield factor, node
    elif kind(node) == "AddExpression":
        yield from (each for arg in node.args for each in summands(arg, factor))
    elif kind(node) == "NegExpression":
        yield from summands(node.args[0], -factor)
    elif kind(node) in ("multiply", "MulExpression") and any(numbers):
        number, rest = node.args if numbers[0] else node.args[::-1]
        yield from summands(rest, factor * floats(number.value).item())
    elif kind(node) == "DivExpression" and numbers[1]:
        yield from summands(node.args[0], factor / floats(node.args[1].value).item())
    elif kind(node) == "Sum" and node.args[0].size == 1:
        yield from summands(node.args[0], factor)
    else:
        yield factor, node


def subtrees(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """The path to each node below this one, the node and its parent. A constant counts as a leaf."""
    for k, arg in enumerate(node.args):
        yield (*path, k), arg, node
        if not arg.is_constant():
            yield from subtrees(arg, (*path, k))


def replaced(node: Any, path: Path, change: Callable[[Any], Any]) -> Any:
    if not path:
        return change(node)
    return node.copy(
        [replaced(arg, path[1:], change) if k == path[0] else arg for k, arg in enumerate(node.args)]
    )


def detached(problem: cp.Problem) -> tuple[cp.Problem, dict[int, cp.Variable]]:
    """A copy with its Parameters fixed and variables of its own, which are listed by the ids of the old ones.

    Attributes such as ``nonneg`` become constraints, unless cvxpy needs them to see that it is concave.
    """
    copy, twins = _copied(problem, plain=True)
    return (copy, twins) if copy.is_dcp() or not problem.is_dcp() else _copied(problem, plain=False)


def with_values(
    problem: cp.Problem, parameters: Mapping[str, cp.Parameter], data: Mapping[str, Any]
) -> cp.Problem:
    """The problem with the data in place of the Parameters of those names, which keep their own values."""
    fixed = {id(x): cp.Constant(x.project(data[name]), name=name) for name, x in parameters.items()}
    objective = type(problem.objective)(_substituted(problem.objective.expr, fixed))
    return cp.Problem(objective, [_substituted(constraint, fixed) for constraint in problem.constraints])


def _copied(problem: cp.Problem, plain: bool) -> tuple[cp.Problem, dict[int, cp.Variable]]:
    twins: dict[int, Any] = {}
    held = []
    for parameter in problem.parameters():
        if parameter.value is None:
            raise ModelError(f"The parameter {parameter.name()} has no value. Set its .value before the check.")
        twins[id(parameter)] = cp.Constant(parameter.value, name=parameter.name())
    for x in problem.variables():
        flags = x.attributes
        if x.is_complex() or flags["integer"] or flags["boolean"]:
            raise ModelError(f"The dual's variable {x.name()} is not real and continuous. Drop that attribute.")
        is_plain = plain and not flags["diag"] and not flags["sparsity"]
        twin = twins[id(x)] = cp.Variable(x.shape, name=x.name(), **({} if is_plain else flags))
        held += [_substituted(constraint, twins) for constraint in x.domain]
        if flags["symmetric"] or flags["PSD"] or flags["NSD"]:
            held.append(twin == twin.T)
    objective = type(problem.objective)(_substituted(problem.objective.expr, twins))
    constraints = [_substituted(constraint, twins) for constraint in problem.constraints]
    return cp.Problem(objective, held + constraints), {x.id: twins[id(x)] for x in problem.variables()}


def _substituted(node: Any, twins: Mapping[int, Any]) -> Any:
    if not node.args:
        return twins.get(id(node), node)
    args = [_substituted(arg, twins) for arg in node.args]
    is_same = not isinstance(node, cp.Constraint) and all(a is b for a, b in zip(args, node.args, strict=True))
    return node if is_same else node.copy(args)
