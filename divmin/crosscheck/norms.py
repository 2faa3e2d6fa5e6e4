"""Recognising a norm however it is spelt, and naming the one that should stand in its place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from divmin.crosscheck.trees import Node
from divmin.cvxpy_compat import kind

# The p of an entrywise ℓp norm, or the name of a matrix norm.
Order: TypeAlias = float | str

_MATRIX_NORMS = {"nuclear": cp.normNuc, "spectral": cp.sigma_max}


def norm_of(node: Node) -> tuple[Order, cp.Expression] | None:
    """The order and the argument, if the node is a norm."""
    if not node.args:
        return None
    name, inner = kind(node), node.args[0]
    if name == "max" and kind(inner) == "norm1" and inner.axis is not None:
        return f"induced ℓ{'∞' if inner.axis else '1'}", inner.args[0]
    if name in ("Pnorm", "PnormApprox"):
        is_frobenius = kind(inner) == "reshape" and inner.ndim == 1 and inner.args[0].ndim == 2
        return float(node.get_data()[0]), inner.args[0] if is_frobenius else inner
    if name in ("Sum", "max") and kind(inner) == "abs":
        return 1 if name == "Sum" else np.inf, inner.args[0]
    orders: dict[str, Order] = {"norm1": 1, "norm_inf": np.inf, "normNuc": "nuclear", "sigma_max": "spectral"}
    return (orders[name], inner) if name in orders else None


def other_norms(node: cp.Expression, others: Sequence[Node]) -> Iterator[tuple[Order, cp.Expression]]:
    """The node with each other norm: those among ``others`` first, and then the usual ones."""
    found = norm_of(node)
    assert found is not None
    used, x = found
    seen = [each[0] for each in map(norm_of, others) if each and not isinstance(each[0], str)]
    dual = [] if isinstance(used, str) or used < 1 else [_dual_order(used)]
    is_matrix = x.ndim == 2 and node.size == 1
    for order in dict.fromkeys([*seen, *dual, 1, 2, np.inf, *(_MATRIX_NORMS if is_matrix else ())]):
        axis = getattr(node, "axis", None)
        if order == used or axis is not None and order not in (1, 2, np.inf):
            continue
        if isinstance(order, str):
            norm = _MATRIX_NORMS[order](x)
        elif order in (1, np.inf) and x.ndim == 2:
            norm = (cp.sum if order == 1 else cp.max)(cp.abs(x), axis=axis)
        elif order in (1, 2, np.inf):
            norm = cp.pnorm(x, order, axis=axis)
        else:
            norm = cp.pnorm(x, order, approx=False)
        yield order, norm if norm.shape == node.shape else cp.reshape(norm, node.shape, order="C")


def slip_in_norm(node: cp.Expression, right: Order, quoted: str) -> str:
    found = norm_of(node)
    assert found is not None
    used, x = found
    entrywise = "entrywise " if x.ndim == 2 and node.size == 1 else ""

    def name(order: Order) -> str:
        return f"the {order} norm" if isinstance(order, str) else f"{entrywise}{_letter(order)}"

    lesson = (
        f"{name(2)} is its own dual"
        if right == 2
        else f"the dual of {name(_dual_order(right))} is {name(right)}"
    )
    return f"You used the {used if isinstance(used, str) else name(used)} norm in {quoted}; {lesson}."


def _dual_order(order: Order) -> Order:
    if isinstance(order, str):
        return "nuclear" if order == "spectral" else "spectral"
    return np.inf if order == 1 else 1 if order == np.inf else order / (order - 1)


def _letter(order: float) -> str:
    return "ℓ∞" if order == np.inf else f"ℓ{order:.4g}"
