"""Evaluating, copying and editing cvxpy trees, without touching the value of any variable."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from divmin.cvxpy_compat import kind
from divmin.errors import ModelError

Array: TypeAlias = NDArray[np.float64]
Node: TypeAlias = cp.Expression | cp.Constraint
Path: TypeAlias = tuple[int, ...]
Values: TypeAlias = Mapping[int, Array]
Evaluator: TypeAlias = Callable[[Values], Array]

# Atoms that are finite at 0 and undefined below it. A solver's −1e-12 is read as 0; domains are tested apart.
_FINITE_AT_ZERO = {"entr", "rel_entr", "kl_div", "GeoMean", "GeoMeanApprox"}
# The commonest nodes, without cvxpy's checks on their arguments.
_PLAIN_NUMPY: dict[str, Callable[[list[Array]], object]] = {
    "AddExpression": lambda args: sum(args[1:], args[0]),
    "NegExpression": lambda args: -args[0],
    "multiply": lambda args: args[0] * args[1],
    "DivExpression": lambda args: args[0] / args[1],
}


def floats(x: object) -> Array:
    if type(x) is np.ndarray and x.dtype == float:
        return x
    return np.asarray(x.toarray() if sparse.issparse(x) else x, float)  # type: ignore[attr-defined]


def evaluator(node: cp.Expression) -> Evaluator:
    """The expression as a function of the variables' values, which are held under their ids."""
    if isinstance(node, cp.Variable):
        key = node.id
        return lambda values: values[key]
    if not node.variables():
        constant = floats(node.value)
        return lambda _: constant
    args, shape = [evaluator(arg) for arg in node.args], node.shape
    numeric = _PLAIN_NUMPY.get(kind(node), node.numeric)
    is_root = kind(node).startswith("Power") and float(node.p.value) % 1 != 0
    is_clipped = is_root or kind(node) in _FINITE_AT_ZERO

    def evaluate(values: Values) -> Array:
        inputs = [np.maximum(arg(values), 0) if is_clipped else arg(values) for arg in args]
        try:
            return floats(numeric(inputs)).reshape(shape)
        except (np.linalg.LinAlgError, ValueError):
            return np.full(shape, np.nan)

    return evaluate


def violation(constraint: cp.Constraint, args: list[Array]) -> Array:
    """By how much each entry fails, given the values of the arguments. Room to spare counts below 0."""
    if kind(constraint) not in ("Inequality", "Equality") and not all(np.isfinite(arg).all() for arg in args):
        return np.array([np.nan])
    match kind(constraint):
        case "Inequality":
            excess = args[0] - args[1]
        case "Equality":
            excess = abs(args[0] - args[1])
        case "NonNeg":
            excess = -args[0]
        case "PSD":
            excess = -floats(np.linalg.eigvalsh((args[0] + np.swapaxes(args[0], -1, -2)) / 2))
        case "SOC":
            excess = np.linalg.norm(args[1], axis=constraint.axis if args[1].ndim == 2 else None) - args[0]
        case "ExpCone":
            # y exp(x/y) ≤ z, in whichever of its two forms is better conditioned at the point.
            x, y, z = args[0], np.maximum(args[1], 0), np.maximum(args[2], 0)
            curved = np.fmin(x + special.rel_entr(y, z), np.where(y > 0, y * np.exp(x / y) - z, np.nan))
            excess = np.maximum(curved, -np.minimum(args[1], args[2]))
        case "PowCone3D":
            alpha = floats(constraint.alpha.value)
            mean = np.maximum(args[0], 0) ** alpha * np.maximum(args[1], 0) ** (1 - alpha)
            excess = np.maximum(abs(args[2]) - mean, -np.minimum(args[0], args[1]))
        case "PowConeND":
            bases, axis = np.maximum(args[0], 0), constraint.axis
            mean = np.prod(bases ** floats(constraint.alpha.value), axis=axis)
            excess = np.maximum(abs(args[1]) - mean, -args[0].min(axis=axis))
        case _:
            excess = floats(constraint.copy([cp.Constant(arg) for arg in args]).residual)
    return np.ravel(excess)


def summands(node: cp.Expression, factor: float = 1.0) -> Iterator[tuple[float, cp.Expression]]:
    """An expression as Σ factor · summand, with sums opened and numbers brought to the front."""
    is_number = [_is_number(arg) for arg in node.args]
    if not node.variables():
        yield factor, node
    elif kind(node) == "AddExpression":
        for arg in node.args:
            yield from summands(arg, factor)
    elif kind(node) == "NegExpression":
        yield from summands(node.args[0], -factor)
    elif (kind(node) == "multiply" or kind(node) == "MulExpression" and node.args[0].size == 1) and any(
        is_number
    ):
        number, rest = node.args if is_number[0] else node.args[::-1]
        yield from summands(rest, factor * floats(number.value).flat[0])
    elif kind(node) == "DivExpression" and is_number[1]:
        yield from summands(node.args[0], factor / floats(node.args[1].value).flat[0])
    elif kind(node) == "Sum" and node.args[0].size == 1:
        yield from summands(node.args[0], factor)
    else:
        yield factor, node


def subtrees(node: Node, path: Path = ()) -> Iterator[tuple[Path, cp.Expression, Node]]:
    """The path to each node below this one, the node and its parent. A constant counts as a leaf."""
    for k, arg in enumerate(node.args):
        yield (*path, k), arg, node
        if arg.variables():
            yield from subtrees(arg, (*path, k))


def replaced(node: Node, path: Path, new: cp.Expression) -> Node:
    if not path:
        return new
    args = [replaced(arg, path[1:], new) if k == path[0] else arg for k, arg in enumerate(node.args)]
    return node.copy(args)


def substituted(node: Node, leaves: Mapping[int, cp.Expression]) -> Node:
    """With each variable or Parameter whose id is listed replaced."""
    if isinstance(node, cp.Variable | cp.Parameter):
        return leaves.get(node.id, node)
    args = [substituted(arg, leaves) for arg in node.args]
    is_same = all(new is old for new, old in zip(args, node.args, strict=True))
    return node if is_same else node.copy(args)


def with_leaves(problem: cp.Problem, leaves: Mapping[int, cp.Expression]) -> cp.Problem:
    objective = type(problem.objective)(substituted(problem.objective.expr, leaves))
    return cp.Problem(objective, [substituted(constraint, leaves) for constraint in problem.constraints])


def frozen(problem: cp.Problem) -> cp.Problem:
    """The problem with each Parameter fixed at its present value."""
    constants = {}
    for parameter in problem.parameters():
        if parameter.value is None:
            raise ModelError(f"The parameter {parameter.name()} has no value. Set its .value before the check.")
        is_named = parameter.name() != f"param{parameter.id}"
        constants[parameter.id] = cp.Constant(parameter.value, name=parameter.name() if is_named else None)
    return with_leaves(problem, constants) if constants else problem


def detached(problem: cp.Problem) -> tuple[cp.Problem, dict[int, cp.Variable]]:
    """A frozen copy with variables of its own, which are listed by the ids of the old ones.

    Attributes such as ``nonneg`` become constraints. A sign stays too if the DCP rules need it.
    """
    problem = frozen(problem)
    for x in problem.variables():
        if x.is_complex() or x.attributes["integer"] or x.attributes["boolean"]:
            raise ModelError(f"The dual's variable {x.name()} is not real and continuous. Drop that attribute.")
    copy, twins = _with_twins(problem, keep_signs=False)
    return (copy, twins) if copy.is_dcp() or not problem.is_dcp() else _with_twins(problem, keep_signs=True)


def fingerprint(problem: cp.Problem, with_constants: bool = True) -> str:
    """A digest that two problems share if they were written alike, with the same constants if so asked."""
    digest, numbers = hashlib.sha256(), {x.id: k for k, x in enumerate(problem.variables())}

    def feed(item: object) -> None:
        if isinstance(item, cp.Expression):
            item = item.value
        if isinstance(item, list | tuple):
            for each in item:
                feed(each)
        elif sparse.issparse(item):
            feed(sparse.find(item))
        else:
            digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
        digest.update(b";")

    def visit(node: Node) -> None:
        feed((kind(node), node.shape, len(node.args)))
        if isinstance(node, cp.Variable):
            feed((numbers[node.id], given_name(node), list(node.attributes.items())))
        elif not node.args:
            feed((node.value, given_name(node)) if with_constants else None)
        else:
            data = node.get_data() or []
            feed(data[:-1] if isinstance(node, cp.Constraint) else data)  # A constraint's last is its id.
        for arg in node.args:
            visit(arg)

    feed(kind(problem.objective))
    for root in problem.objective.expr, *problem.constraints:
        visit(root)
    return digest.hexdigest()


def given_name(leaf: cp.Expression) -> str | None:
    """The name that its author gave to a variable or a constant."""
    if isinstance(leaf, cp.Variable):
        return None if leaf.name().removeprefix("var").isdigit() else leaf.name()
    name = leaf.name() if isinstance(leaf, cp.Constant) and leaf.size <= 10_000 else ""
    return name if name.isidentifier() and name not in ("inf", "nan") else None


def is_symmetry(constraint: Node) -> bool:
    """Whether the constraint is X = Xᵀ."""
    if kind(constraint) != "Equality":
        return False
    left, right = constraint.args
    return any(kind(a) == "transpose" and a.args[0] is b for a, b in ((left, right), (right, left)))


def _is_number(node: cp.Expression) -> bool:
    """Whether the node is one number, perhaps spread over a vector."""
    return not node.variables() and (node.size == 1 or kind(node) == "Promote")


def _with_twins(problem: cp.Problem, keep_signs: bool) -> tuple[cp.Problem, dict[int, cp.Variable]]:
    twins, implied = {}, []
    for x in sorted(problem.variables(), key=lambda x: x.id):
        flags = x.attributes
        sign = {"nonneg": x.is_nonneg(), "nonpos": x.is_nonpos()} if keep_signs else {}
        twin = twins[x.id] = cp.Variable(x.shape, name=x.name(), **sign)
        implied += [substituted(constraint, twins) for constraint in x.domain]
        if flags["symmetric"] or flags["PSD"] or flags["NSD"]:
            implied.append(twin == twin.T)
        if flags["diag"] or flags["sparsity"]:
            absent = np.ones(x.shape)
            absent[np.diag_indices(x.shape[0]) if flags["diag"] else tuple(x.sparse_idx)] = 0
            implied.append(cp.multiply(absent, twin) == 0)
    copy = with_leaves(problem, twins)
    return cp.Problem(copy.objective, implied + copy.constraints), twins
