"""The atoms that take a matrix, or its spectrum."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.cvxpy_compat import Wrap, given_name
from divmin.cvxpy_import.names import Names, value_of
from divmin.cvxpy_import.readings import Part, Reading, Use, entrywise, norm_power, priced_as, refused
from divmin.errors import ModelError
from divmin.expressions import Array, Constant
from divmin.expressions.roots import INDEFINITE_BEYOND, rounding, semidefinite_root
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.matrices import LogDet, Semidefinite, Symmetric
from divmin.functions.norms import MahalanobisNorm, Norm, Schatten

# These two only choose between equal ways to write a quadratic form.
# P is inverted if the rows of its factor are within this ratio of each other,
INVERTIBLE = 1e-3
# and, since the inverse is dense, if P is dense too or has at most this order.
SMALL = 100


def schatten(atom: cp.Expression) -> tuple[Norm, cp.Expression] | None:
    if type(atom) not in (cp.normNuc, cp.sigma_max):
        return None
    (X,) = atom.args
    if X.ndim != 2:
        raise refused(atom, " of anything but one matrix")
    return Schatten(X.shape, nuclear=isinstance(atom, cp.normNuc)), X


def quad_form(atom: Any, names: Names) -> Reading | cp.Expression:
    """xᵀPx is ‖Rx‖₂² with RᵀR = P. Only a P that is safely invertible is kept, to be inverted in the dual."""
    x, P = cp.vec(atom.args[0], order="C"), atom.args[1]
    sign = 1 if atom.is_atom_convex() else -1
    P = P.args[0] if isinstance(P, Wrap) else P
    if names.is_parametric(P):
        root = cp.CallbackParam(partial(_square_root, P, sign), P.shape)
        square = names.matrix(P if P.ndim == 2 else cp.reshape(P, (1, 1), order="C")).entries
        return sign * cp.sum_squares(names.root(root, square if sign > 0 else -square) @ x)
    values = _symmetric(P, sign)
    if (R := semidefinite_root(values)) is None:
        R = _nearest_root(values)
        names.remarks.append("a row of a quadratic form that only rounding made indefinite is taken as 0")
    if not R.shape[0]:
        return 0 * cp.sum(x)
    sizes = np.sqrt(R.power(2).sum(axis=1))
    is_dense = x.size <= SMALL or R.nnz > R.shape[0] * x.size / 4

    P = cp.Constant(values.toarray() if is_dense else values, name=given_name(P) if sign > 0 else None)

    def factor() -> cp.Expression:
        return names.root(cp.Constant(R.toarray() if is_dense else R), names.matrix(P, "PQ").entries)

    if x.size == 1:
        return sign * cp.Constant(values[0, 0], name=given_name(P)) * cp.sum_squares(x)
    if not (is_dense and x.size == R.shape[0] and sizes.min() > INVERTIBLE * sizes.max()):
        return sign * cp.sum_squares(factor() @ x)

    def priced(weight: Constant) -> list[Use] | None:
        return norm_power(MahalanobisNorm(names.matrix(P, "PQ").entries), x, 2)(weight)

    return replace(entrywise(SQUARE, factor() @ x, summed=True), priced=priced, sign=sign)


def _symmetric(P: cp.Expression, sign: int) -> sparse.csr_array:
    values = sparse.csr_array(value_of(P).reshape(P.shape if P.ndim == 2 else (1, 1)))
    return sparse.csr_array(sign * (values / 2 + values.T / 2))


def _square_root(P: cp.Expression, sign: int) -> Array:
    """A factor of the present value of P, in the shape of P."""
    R = _nearest_root(_symmetric(P, sign)).toarray()
    return np.pad(R, ((0, R.shape[1] - R.shape[0]), (0, 0)))


def _nearest_root(P: sparse.csr_array) -> sparse.csr_array:
    """A factor of P without the rows that make it indefinite, if those are within rounding of 0."""
    diagonal, entries = P.diagonal(), P.tocoo()
    (i, j), roots = entries.coords, np.sqrt(np.maximum(diagonal, 0))
    too_large = abs(entries.data) > (1 + INDEFINITE_BEYOND) * roots[i] * roots[j]
    faulty = np.isin(np.arange(diagonal.size), np.where(diagonal[i] < diagonal[j], i, j)[too_large])
    kept = sparse.diags_array(1.0 * ~faulty)
    is_noise = np.all(abs(entries.data[faulty[i]]) <= rounding(diagonal.size) * diagonal.max())
    if is_noise and (R := semidefinite_root(kept @ P @ kept)) is not None:
        return R
    raise ModelError(
        "The matrix of a quad_form is not semidefinite, by more than rounding. Set its negative eigenvalues "
        "to 0, or write the form as cp.sum_squares(R @ x)."
    )


def log_det(atom: Any, names: Names) -> Reading:
    """Under a bound, log det X is the greatest Σ log Zᵢᵢ over triangular Z with [[Diag Z, Z], [Zᵀ, X]] ⪰ 0."""
    (X,) = atom.args
    n = _order(atom, X)

    def bounded(t: cp.Expression) -> list[Part]:
        Z = cp.vec_to_upper_tri(cp.Variable(n * (n + 1) // 2, name="u"))
        diagonal = Z[np.arange(n), np.arange(n)]
        return [cp.sum(cp.log(diagonal)) >= -t, cp.bmat([[cp.diag(diagonal), Z], [Z.T, X]]) >> 0]

    f = LogDet(Semidefinite(n))
    return Reading(bounded, priced_as(lambda w: Use(f.times(w), (X,), ("−Z",))), sign=-1)


def lambda_max(atom: Any, names: Names) -> Reading:
    """X ⪯ tI. As in cvxpy, an argument that could be asymmetric is required to be symmetric."""
    (X,) = atom.args
    n = _order(atom, X)
    symmetry = [Use(Symmetric(n), (X,), ("−W",))] if n > 1 and not X.is_symmetric() else []
    return Reading(lambda t: [cp.sum(t) * np.eye(n) - X >> 0, *symmetry])


def _order(atom: cp.Expression, X: cp.Expression) -> int:
    if X.ndim != 2:
        raise refused(atom, " of anything but one matrix")
    return X.shape[0]
