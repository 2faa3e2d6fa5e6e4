"""Walking and rewriting the immutable trees that forms, functions and maps are made of."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

Tree = TypeVar("Tree")


def nodes(tree: Any) -> Iterator[Any]:
    """Every dataclass in the tree, parents first."""
    if isinstance(tree, tuple):
        for child in tree:
            yield from nodes(child)
    elif is_dataclass(tree):
        yield tree
        for field in fields(tree):
            yield from nodes(getattr(tree, field.name))


def rebuild(tree: Tree, change: Callable[[Any], Any]) -> Tree:
    """The tree with each node replaced by ``change(node)``, unless that is None. Sharing is kept."""
    done: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if type(node) is tuple:
            children = tuple(visit(child) for child in node)
            return node if all(new is old for new, old in zip(children, node, strict=True)) else children
        if not is_dataclass(node) or isinstance(node, type):
            return node
        if id(node) not in done:
            changed = change(node)
            if changed is None:
                parts = {field.name: visit(getattr(node, field.name)) for field in fields(node)}
                same = all(part is getattr(node, key) for key, part in parts.items())
                changed = node if same else replace(node, **parts)
            done[id(node)] = changed
        return done[id(node)]

    return visit(tree)
