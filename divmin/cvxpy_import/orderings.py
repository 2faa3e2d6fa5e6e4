"""The atoms that compare the entries of an array: maxima, and sums in sorted order."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import Atom, given_name
from divmin.cvxpy_import.graph import varies
from divmin.cvxpy_import.names import Names, has_infinity, value_of
from divmin.cvxpy_import.readings import Lifted, Reading
from divmin.expressions import dense


def maximum(atom: Atom, names: Names) -> Reading | cp.Expression:
    """An entry of −∞ in a constant is an idle bound on the level."""
    if len(atom.args) == 2 and not any(has_infinity(x, names) for x in atom.args):
        for x, floor in (atom.args, atom.args[::-1]):
            if not varies(floor) and not floor.is_zero():
                return cp.pos(x - floor) + floor
        if all(x.is_affine() and x.shape == atom.shape for x in atom.args):
            return cp.pos(atom.args[0] - atom.args[1]) + atom.args[1]
    return Reading(lambda t: [row for x in atom.args for row in binding_rows(x <= t, names)])


def binding_rows(inequality: cp.Constraint, names: Names) -> list[cp.Constraint]:
    """The inequality without the rows in which an infinite constant makes it idle."""
    shape, binding = inequality.shape, np.ones(inequality.shape, bool)
    for side, idle in zip(inequality.args, (-np.inf, np.inf), strict=True):
        if has_infinity(side, names):
            binding &= dense(value_of(side, infinite=True)) != idle
    if binding.all() or not binding.any():
        return [inequality] if binding.any() else []
    whole = (side if side.shape == shape else cp.broadcast_to(side, shape) for side in inequality.args)
    lower, upper = (side[binding] for side in whole)
    return [lower <= upper]


def sum_largest(atom: Atom, names: Names) -> cp.Expression:
    """The least ku + Σ max(x − u, 0) over u."""
    (x,), u = atom.args, cp.Variable(atom.shape, name="u")
    if atom.k >= x.size // atom.size:
        return cp.sum(x, atom.axis, atom.keepdims)
    return atom.k * u + cp.sum(cp.pos(x - with_axes_kept(u, atom)), atom.axis, atom.keepdims)


def dotsort(atom: Atom, names: Names) -> Lifted:
    """The best assignment of weights to entries: the least Σ tᵢ + Σ nⱼuⱼ with xᵢwⱼ ≤ tᵢ + uⱼ.

    The weight wⱼ occurs nⱼ times, and zeros make up the number. The dual has the doubly stochastic matrix.
    """
    x, w = (arg if arg.ndim == 1 else cp.vec(arg, order="C") for arg in atom.args)
    counts, missing = np.ones(w.size), x.size - w.size
    if not names.is_parametric(w):
        values, repeats = np.unique(np.pad(dense(value_of(w)), (0, missing)), return_counts=True)
        if missing or values.size < w.size:
            w, counts = cp.Constant(values), repeats
    elif missing:
        w, counts = cp.hstack([w, np.zeros(1)]), np.append(counts, missing)
    t, u = cp.Variable(x.size, name="t"), cp.Variable(w.size, name="u")
    shape = x.size, w.size
    levels = cp.broadcast_to(_column(t), shape) + cp.broadcast_to(u, shape)
    if not names.is_parametric(w):
        w = cp.Constant(dense(value_of(w))[:, None], name=given_name(w))
    return Lifted(cp.sum(t) + counts @ u, [_column(x) @ _column(w).T <= levels])


def cummax(atom: Atom, names: Names) -> Lifted:
    """The least t ≥ x that does not fall along the axis."""
    (x,), t = atom.args, cp.Variable(atom.shape, name="t")
    axis = atom.axis or 0
    can_fall = x.ndim and x.shape[axis] > 1
    return Lifted(t, [x <= t, cp.diff(t, axis=axis % x.ndim) >= 0] if can_fall else [x <= t])


def with_axes_kept(t: cp.Expression, atom: Atom) -> cp.Expression:
    """The result of a reduction, with the reduced axes put back so that it broadcasts."""
    if atom.size == 1:
        return cp.sum(t)
    axes = np.atleast_1d(atom.axis) % atom.args[0].ndim
    return cp.reshape(t, tuple(1 if k in axes else n for k, n in enumerate(atom.args[0].shape)), order="C")


def _column(x: cp.Expression) -> cp.Expression:
    return x if x.ndim == 2 else cp.reshape(x, (x.size, 1), order="C")
