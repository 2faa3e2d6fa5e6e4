"""Walking and rewriting the immutable trees that forms, functions and maps are made of."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

TreeType = TypeVar("TreeType")


def nodes(tree: Any) -> Iterator[Any]:
    """Every dataclass in the tree once, parents first."""
    stack, seen = [tree], set()
    while stack:
        node = stack.pop()
        if isinstance(node, tuple):
            stack += node[::-1]
        elif (names := _field_names(node.__class__)) is not None and id(node) not in seen:
            seen.add(id(node))
            yield node
            stack += [getattr(node, name) for name in reversed(names)]


@cache
def _field_names(kind: Any) -> tuple[str, ...] | None:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else None


def rebuild(tree: TreeType, change: Callable[[Any], Any]) -> TreeType:
    """The tree with each node replaced by ``change(node)``, unless that is None. Sharing is kept."""
    done: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if type(node) is tuple:
            children = tuple(visit(child) for child in node)
            return node if all(new is old for new, old in zip(children, node, strict=True)) else children
        if (names := _field_names(node.__class__)) is None:
            return node
        if id(node) not in done:
            changed = change(node)
            if changed is None:
                parts = {name: visit(getattr(node, name)) for name in names}
                same = all(part is getattr(node, key) for key, part in parts.items())
                changed = node if same else replace(node, **parts)
            done[id(node)] = changed
        return done[id(node)]

    return visit(tree)
