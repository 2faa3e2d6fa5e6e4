"""The table of cvxpy's cone constraints, each as a cone of some expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import RSOC
from divmin.cvxpy_import.names import Names, value_of
from divmin.cvxpy_import.readings import Application, refusal_of
from divmin.expressions import RowSums
from divmin.functions.cones import ROUNDING, ExponentialCone, NormCone
from divmin.functions.norms import Lp
from divmin.functions.power_cones import PowerCone, ProductCone, RotatedCone


class Membership(NamedTuple):
    """A cone constraint as a use of a cone, and the way from its multipliers to cvxpy's layout.

    Attributes:
        positions: for each of the constraint's arguments, its place among those of the use.
        transposed: the place of an argument that the use takes transposed, so that each cone has a row.
    """

    use: Application
    positions: tuple[int, ...]
    transposed: int | None = None


def _second_order(constraint: cp.Constraint, names: Names) -> Membership:
    t, X = constraint.args
    rows, is_transposed = _by_rows(X, constraint.axis)
    use = Application(NormCone(Lp(2), RowSums(t.size, X.size)), (rows, t), ("−φ", "−λ"))
    return Membership(use, (1, 0), 0 if is_transposed else None)


def _rotated(constraint: cp.Constraint, names: Names) -> Membership:
    t, u, X = constraint.args
    rows, is_transposed = _by_rows(X, constraint.axis) if t.size > 1 else (X, False)
    use = Application(RotatedCone(RowSums(t.size, X.size)), (t, u, rows), ("−λ", "−λ", "−φ"))
    return Membership(use, (0, 1, 2), 2 if is_transposed else None)


def _exponential(constraint: cp.Constraint, names: Names) -> Membership:
    return Membership(Application(ExponentialCone(), tuple(constraint.args), ("−φ",) * 3), (0, 1, 2))


def _power(constraint: cp.Constraint, names: Names) -> Membership:
    if not names.is_parametric(constraint.alpha):
        _check_shares(constraint, value_of(constraint.alpha))
    cone = PowerCone(names.vector(constraint.alpha, "αa"))
    return Membership(Application(cone, tuple(constraint.args), ("−λ", "−λ", "−φ")), (0, 1, 2))


def _product(constraint: cp.Constraint, names: Names) -> Membership:
    """cvxpy lets the exponents miss a sum of 1 by 10⁻⁶, and then the set would be no cone."""
    W, z = constraint.args
    rows, is_transposed = _by_rows(W, constraint.axis)
    shares = _by_rows(constraint.alpha, constraint.axis)[0]
    if not names.is_parametric(shares):
        values = value_of(shares)
        totals = values.sum(axis=-1, keepdims=True)
        _check_shares(constraint, values / (totals + ROUNDING))
        if np.any(abs(totals - 1) > ROUNDING):
            shares = cp.Constant(values / totals)
            names.remarks.append("the exponents of a PowConeND are divided by their sum")
    cone = ProductCone(names.vector(shares, "αa"), RowSums(z.size, W.size))
    return Membership(Application(cone, (rows, z), ("−λ", "−φ")), (0, 1), 0 if is_transposed else None)


def _check_shares(constraint: cp.Constraint, shares: np.ndarray) -> None:
    """cvxpy checks them once, but a Parameter may have been given another value since."""
    if np.any((shares <= 0) | (shares >= 1)):
        raise refusal_of(constraint, " with an exponent that is not between 0 and 1")


def _by_rows(X: cp.Expression, axis: int) -> tuple[cp.Expression, bool]:
    is_transposed = X.ndim == 2 and axis == 0
    return X.T if is_transposed else X, is_transposed


CONES: dict[type, Callable[[cp.Constraint, Names], Membership]] = {
    cp.SOC: _second_order,
    RSOC: _rotated,
    cp.ExpCone: _exponential,
    cp.PowCone3D: _power,
    cp.PowCone3DApprox: _power,
    cp.PowConeND: _product,
}
