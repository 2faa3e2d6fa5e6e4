"""Single edits of a candidate, each of which would undo one common slip."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from divmin.crosscheck.comparison import Comparison, secant
from divmin.crosscheck.conventions import nice
from divmin.crosscheck.expressions import Path, excess, floats, kind, replaced, subtrees, value
from divmin.crosscheck.programs import Part

MOST_SITES = 40
_MATRIX_NORMS = {"nuclear": cp.normNuc, "spectral": cp.sigma_max}


class Repair(NamedTuple):
    """``old`` replaced by ``new``: the kind of slip, the node concerned, and a factor or a pair of norms."""

    old: Part | None
    new: Part | None
    kind: str
    node: Any
    detail: Any = None


def norm_of(node: Any) -> tuple[float | str, cp.Expression] | None:
    """The order and the argument, if the node is a norm, however it is spelt."""
    name = kind(node)
    if name in ("norm1", "norm_inf", "Pnorm", "PnormApprox"):
        return {"norm1": 1, "norm_inf": np.inf}.get(name) or float(node.get_data()[0]), node.args[0]
    if name in ("Sum", "max") and kind(node.args[0]) == "abs":
        return 1 if name == "Sum" else np.inf, node.args[0].args[0]
    return {"normNuc": ("nuclear", *node.args), "sigma_max": ("spectral", *node.args)}.get(name)


def norm_swaps(comparison: Comparison, parts: list[Part]) -> Iterator[Repair]:
    ours = (node for part in comparison.survey.program.parts for _, node in _nodes(part))
    orders = dict.fromkeys([*(found[0] for node in ours if (found := norm_of(node))), 1, 2, np.inf])
    for part in parts:
        for path, node in _nodes(spelt := _with_norm(part)):
            if not (found := norm_of(node)):
                continue
            used, x = found
            for order in orders:
                if order != used and (x.ndim == 2 or order not in _MATRIX_NORMS):
                    swapped = _norm(x, order, node)
                    tree = replaced(spelt.tree, path, lambda _, swapped=swapped: swapped)  # type: ignore[misc]
                    yield Repair(part, replace(part, tree=tree), "dual_norm", node, (used, order))


def negations(parts: list[Part]) -> Iterator[Repair]:
    for part in parts:
        if isinstance(part.tree, Inequality):
            yield Repair(part, Part(part.tree.args[0] >= part.tree.args[1]), "sign", part.tree)
        for path, node in _sites(part):
            yield Repair(part, _scaled(part, path, -1), "sign", node)


def removals(parts: list[Part]) -> Iterator[Repair]:
    for part in parts:
        if part.is_constraint:
            yield Repair(part, None, "extra_constraint", part.tree)


def sign_constraints(comparison: Comparison) -> Iterator[Repair]:
    """A sign for one of the candidate's variables. For one that is our multiplier, our own words are better."""
    shown = {x.id for x in comparison.theirs.shown if not comparison.convention.cost}
    for x in comparison.theirs.variables:
        for constraint in (x >= 0, x <= 0) if x.id not in shown else ():
            yield Repair(None, Part(constraint), "missing_constraint", constraint)


def rescalings(comparison: Comparison, parts: list[Part]) -> Iterator[Repair]:
    """The factor at each site is the root of a misfit that is cheap to evaluate."""
    for part in parts:
        misfit = _overshoot if part in comparison.theirs.conditions else _drift
        for path, node in _sites(part):

            def at(factor: float, part: Part = part, path: Path = path, misfit: Any = misfit) -> float:
                return float(misfit(comparison, part, _scaled(part, path, factor)))

            for start in 1, 0.1:
                if (root := secant(at, start, 1.2 * start)) and abs(root - 1) > 1e-4:
                    yield Repair(part, _scaled(part, path, nice(root)), "factor", node, nice(root))


def _drift(comparison: Comparison, old: Part, new: Part) -> float:
    return comparison.edited(old, new).drift(comparison.pair)


def _overshoot(comparison: Comparison, _: Part, new: Part) -> float:
    """How far the edge of our domain reaches beyond their constraint."""
    points = [
        comparison.theirs.values(comparison.convention.theirs(phi)) for phi in comparison.survey.edge[:-1]
    ]
    if isinstance(new.tree, Equality):
        return float(np.sum([floats(value(new.tree.expr, values)) for values in points[:1]]))
    return max((float(excess(new.tree, values).max()) for values in points), default=np.nan)


def _nodes(part: Part) -> list[tuple[Path, Any]]:
    return [((), part.tree), *((path, node) for path, node, _ in subtrees(part.tree))]


def _sites(part: Part) -> list[tuple[Path, Any]]:
    """Where a factor could stand: on a summand, an atom's argument or a side. Constants come first."""
    sites: list[tuple[Path, Any]] = [] if part.is_constraint else [((), part.tree)]
    for path, node, parent in subtrees(part.tree):
        is_linear = isinstance(parent, cp.Expression) and parent.is_atom_affine()
        if (not is_linear or kind(parent) in ("AddExpression", "Hstack", "Vstack")) and not node.is_zero():
            sites.append((path, node))
    return sorted(sites, key=lambda site: bool(site[0]) and not site[1].is_constant())[:MOST_SITES]


def _scaled(part: Part, path: Path, factor: float) -> Part:
    if not path:
        return replace(part, factor=factor * part.factor)
    return replace(part, tree=replaced(part.tree, path, lambda node: factor * node))


def _with_norm(part: Part) -> Part:
    """With |x| ≤ c for one number c written as ‖x‖∞ ≤ c."""
    if not isinstance(part.tree, Inequality):
        return part
    left, bound = part.tree.args
    if kind(left) == "abs" and bound.is_constant() and not np.ptp(floats(bound.value)):
        return Part(cp.norm_inf(left.args[0]) <= floats(bound.value).flat[0])
    return part


def _norm(x: cp.Expression, order: float | str, like: Any) -> cp.Expression:
    if isinstance(order, str):
        return _MATRIX_NORMS[order](x) * np.ones(like.shape)
    axis = getattr(like, "axis", None)
    if order in (1, np.inf):
        norm = (cp.sum if order == 1 else cp.max)(cp.abs(x), axis=axis)
    else:
        norm = cp.pnorm(x, 2, axis=axis) if order == 2 or axis is not None else cp.pnorm(x, order, approx=False)
    return norm if norm.shape == like.shape else cp.reshape(norm, like.shape, order="C")
