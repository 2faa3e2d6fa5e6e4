"""The atoms that take a matrix, or its spectrum."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap

from divmin.conversion.names import Names, given_name, value_of
from divmin.conversion.readings import Part, Reading, Use, entrywise, norm_power, priced_as, refused
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.matrices import LogDet, Semidefinite, Symmetric
from divmin.functions.norms import MahalanobisNorm, Norm, Schatten
from divmin.linear import dense
from divmin.symbols import Array, Constant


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
        label = f"root_{given_name(P) or 'P'}"
        root = cp.CallbackParam(lambda: _root(atom, sign * dense(value_of(P))), P.shape, name=label)
        return sign * cp.sum_squares(root @ x)
    values = sign * dense(value_of(P))
    R = _root(atom, values)
    sizes = np.linalg.norm(R, axis=1)

    def factor() -> cp.Expression:
        label = names.fresh("R")
        names.remarks.append(f"{label}ᵀ{label} is the matrix of a quadratic form")
        return cp.Constant(R[sizes > 0], name=label)

    if x.size == 1 or sizes.min() <= 1e-3 * sizes.max():
        return sign * cp.sum_squares(factor() @ x) if R.any() else 0 * cp.sum(x)
    P = cp.Constant(values, name=given_name(P) if sign > 0 else None)

    def priced(weight: Constant) -> list[Use] | None:
        return norm_power(MahalanobisNorm(names.matrix(P, "PQ").entries), x, 2)(weight)

    return Reading(lambda t: entrywise(SQUARE, factor() @ x, summed=True).bounded(t), priced, sign)


def _root(atom: cp.Expression, P: Array) -> Array:
    """R with RᵀR = P. It is found for a unit diagonal, so that only rounding is taken for 0."""
    scale = np.sqrt(abs(np.diag(P)))
    scale = np.where(scale > 0, scale, scale.max() or 1)
    values, vectors = np.linalg.eigh((P + P.T) / 2 / np.outer(scale, scale))
    if values[0] < -1e-8 * max(values[-1], 1):
        raise refused(atom, " with a matrix that is not semidefinite")
    noise = 4 * len(P) * np.finfo(float).eps * values[-1]
    return (vectors * np.sqrt(np.where(values > noise, values, 0))).T * scale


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
