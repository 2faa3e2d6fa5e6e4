"""A cvxpy expression as a graph. cvxpy's own methods recurse, and visit a shared part once for each use."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import cvxpy as cp

from divmin.cvxpy_compat import PartialProblem, PerspectiveAtom, SuppFuncAtom, supported_set

GraphNode: TypeAlias = cp.Expression | cp.Constraint

# cvxpy recurses through a few frames for each level, so this many levels are far from Python's limit.
SHALLOW = 24


def postorder(
    roots: Iterable[GraphNode], is_wanted: Callable[[GraphNode], bool] | None = None
) -> Iterator[GraphNode]:
    """Each node once, after its arguments. One that is not wanted is left out, with all that is under it."""
    seen: set[int] = set()
    stack: list[tuple[GraphNode, Iterator[GraphNode]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if id(node) not in seen:
                seen.add(id(node))
                if is_wanted is None or is_wanted(node):
                    stack.append((node, iter(_children(node))))
                    break
        else:
            if (node := stack.pop()[0]) is not None:
                yield node


def parts(problem: cp.Problem) -> list[GraphNode]:
    return [problem.objective, *problem.constraints]


def with_inner_parts(roots: Iterable[GraphNode]) -> list[GraphNode]:
    """The roots, and what atoms hold beside their arguments: a perspective's function and a support's set."""
    found = list(roots)
    inner: list[GraphNode] = []
    for node in postorder(found):
        if isinstance(node, PerspectiveAtom):
            inner.append(node.f)
        elif isinstance(node, SuppFuncAtom):
            inner += supported_set(node)[1]
    return found + with_inner_parts(inner) if inner else found


def leaves(roots: Iterable[GraphNode]) -> list[cp.Expression]:
    """The variables, Parameters and constants, in the order met."""
    found: dict[int, cp.Expression] = {}
    for node in postorder(roots):
        if isinstance(node, cp.Expression) and not node.args:
            found[id(node)] = node
        found |= {id(parameter): parameter for parameter in _held_parameters(node)}
    return list(found.values())


def parameters(*roots: GraphNode) -> list[cp.Parameter]:
    return [leaf for leaf in leaves(roots) if isinstance(leaf, cp.Parameter)]


def varies(expression: cp.Expression) -> bool:
    """Whether its value depends on a variable. cvxpy remembers the answer."""
    return not expression.is_constant()


def heights(nodes: Iterable[GraphNode]) -> Iterator[tuple[GraphNode, int]]:
    """Each of the nodes, which are in postorder, with the length of the longest way from it down to a leaf."""
    known: dict[int, int] = {}
    for node in nodes:
        known[id(node)] = max((known[id(arg)] + 1 for arg in _children(node)), default=0)
        yield node, known[id(node)]


def settle(expression: cp.Expression) -> None:
    """Have cvxpy find and remember the sign and curvature. Done from the leaves up, it never recurses."""
    expression.is_constant(), expression.is_nonneg(), expression.is_nonpos(), expression.is_zero()
    expression.is_convex(), expression.is_concave(), expression.is_affine()


def _children(node: GraphNode) -> list[GraphNode]:
    """The arguments. Those of a partial minimisation are its objective and its constraints."""
    return parts(node.args[0]) if type(node) is PartialProblem else node.args


def _held_parameters(node: GraphNode) -> list[cp.Parameter]:
    """Those that are not among the arguments: in a variable's bounds, an exponent or a threshold."""
    if isinstance(node, cp.Variable):
        return node.parameters()
    if not (node.args and isinstance(node, cp.Expression | cp.Constraint)):
        return []
    return [p for held in node.get_data() or () if isinstance(held, cp.Expression) for p in held.parameters()]
