"""The atoms that take a matrix, or its spectrum."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.cvxpy_compat import Atom, Wrap, given_name
from divmin.cvxpy_import.graph import varies
from divmin.cvxpy_import.names import Names, value_of
from divmin.cvxpy_import.readings import (
    Application,
    Lifted,
    Reading,
    ReadingPart,
    entrywise,
    matrices_of,
    norm_power,
    priced_as,
    refusal_of,
)
from divmin.errors import ModelError
from divmin.expressions import Array, Constant, RowSums, dense
from divmin.expressions.roots import INDEFINITE_BEYOND, rounding, semidefinite_root
from divmin.functions.eigenvalues import of_eigenvalues
from divmin.functions.epigraphs import Epigraph
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.generators.entropies import NEG_ENTROPY
from divmin.functions.inverses import FractionCone, TraceInverse
from divmin.functions.matrices import LogDet, Semidefinite, Symmetric
from divmin.functions.norms import MahalanobisNorm, Norm, Schatten
from divmin.functions.spectral import MatrixEntropy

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
        raise refusal_of(atom, " of anything but one matrix")
    return Schatten(X.shape, nuclear=isinstance(atom, cp.normNuc)), X


def quad_form(atom: Atom, names: Names) -> Reading | cp.Expression:
    """xᵀPx is ‖Rx‖₂² with RᵀR = P. Only a P that is safely invertible is kept, to be inverted in the dual."""
    x, P = cp.vec(atom.args[0], order="C"), atom.args[1]
    sign = 1 if atom.is_atom_convex() else -1
    P = P.args[0] if isinstance(P, Wrap) else P
    if names.is_parametric(P):
        root = cp.CallbackParam(partial(_square_root, P, sign), (x.size, x.size))
        square = names.matrix(P if P.ndim == 2 else cp.reshape(P, (1, 1), order="C")).entries
        return sign * cp.sum_squares(names.root(root, square if sign > 0 else -square) @ x)
    values = _symmetric(P, sign)
    if (R := semidefinite_root(values)) is None:
        R = _nearest_root(values)
        names.remarks.append("a row of a quadratic form that only rounding made indefinite is taken as 0")
    if not values.count_nonzero():
        return 0 * cp.sum(x)
    R = R if R.shape[0] else sparse.csr_array((1, x.size))
    sizes = np.sqrt(R.power(2).sum(axis=1))
    is_dense = x.size <= SMALL or R.nnz > R.shape[0] * x.size / 4

    P = cp.Constant(values.toarray() if is_dense else values, name=given_name(P) if sign > 0 else None)

    def factor() -> cp.Expression:
        return names.root(cp.Constant(R.toarray() if is_dense else R), names.matrix(P, "PQ").entries)

    if x.size == 1 and R.nnz:
        return sign * cp.Constant(values[0, 0], name=given_name(P)) * cp.sum_squares(x)
    if not (is_dense and x.size == R.shape[0] and sizes.min() > INVERTIBLE * sizes.max()):
        return sign * cp.sum_squares(factor() @ x)

    def priced(weight: Constant) -> list[Application] | None:
        return norm_power(MahalanobisNorm(names.matrix(P, "PQ").entries), x, 2)(weight)

    return replace(entrywise(SQUARE, factor() @ x, summed=True), as_objective=priced, sign=sign)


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


def log_det(atom: Atom, names: Names) -> Reading:
    """Under a bound, log det X is the greatest Σ log Zᵢᵢ over triangular Z with [[Diag Z, Z], [Zᵀ, X]] ⪰ 0."""
    (X,) = atom.args
    n = _order(atom, X)

    def bounded(t: cp.Expression) -> list[ReadingPart]:
        Z = cp.vec_to_upper_tri(cp.Variable(n * (n + 1) // 2, name="u"))
        diagonal = Z[np.arange(n), np.arange(n)]
        return [cp.sum(cp.log(diagonal)) >= -t, cp.bmat([[cp.diag(diagonal), Z], [Z.T, X]]) >> 0]

    f = LogDet(Semidefinite(n))
    return Reading(bounded, priced_as(lambda w: Application(f.times(w), (X,), ("−Z",))), sign=-1)


def lambda_max(atom: Atom, names: Names) -> Reading | cp.Expression:
    """X ⪯ tI."""
    (X,) = atom.args
    if X.ndim > 2:
        return _of_each_matrix(atom)
    return Reading(lambda t: [cp.sum(t) * np.eye(X.shape[0]) - X >> 0, *_symmetry(X)])


def lambda_sum_largest(atom: Atom, names: Names) -> Lifted | cp.Expression:
    """The least ku + tr U with X ⪯ uI + U and U ⪰ 0. Its dual is Ky Fan's: 0 ⪯ Z ⪯ I with tr Z = k."""
    (X,) = atom.args
    if X.ndim > 2:
        return _of_each_matrix(atom)
    n = X.shape[0]
    if atom.k >= n:
        return Lifted(cp.trace(X), _symmetry(X))
    u, U = cp.Variable(name="u"), cp.Variable((n, n), symmetric=True, name="U")
    parts = [
        u * np.eye(n) + U - X >> 0,
        Application(Semidefinite(n, symmetric=True), (U,), ("−Z",)),
        *_symmetry(X),
    ]
    return Lifted(atom.k * u + cp.trace(U), parts)


def tr_inv(atom: Atom, names: Names) -> Reading:
    """Under a bound it is the matrix fraction of I."""
    (X,) = atom.args
    n = X.shape[0]
    f = TraceInverse(Semidefinite(n))
    return Reading(
        lambda t: [_fraction(cp.Constant(np.eye(n)), X, t)],
        priced_as(lambda w: Application(f.times(w), (X,), ("−W",))),
    )


def von_neumann_entr(atom: Atom, names: Names) -> Reading:
    """The entropy of the eigenvalues. It is exact, whatever quadrature cvxpy was asked to use."""
    (X,) = atom.args
    n = _order(atom, X)
    epigraph = of_eigenvalues(Epigraph(NEG_ENTROPY, RowSums(1, n)), n, symmetric=True)
    return Reading(
        lambda t: [Application(epigraph, (X, -t), ("+Z", "+λ"))],
        priced_as(lambda w: Application(MatrixEntropy(n).times(w), (X,), ("+Z",))),
        sign=-1,
    )


def matrix_frac(atom: Atom, names: Names) -> Reading:
    """With a constant P that is safely invertible, xᵀP⁻¹x is the square of a norm, and its dual has P."""
    X, P = atom.args

    def priced(weight: Constant) -> list[Application] | None:
        if X.size > P.shape[0] or X.size == 1 or varies(P) or names.is_parametric(P) or not _is_definite(P):
            return None
        matrix = names.matrix(cp.Constant(dense(value_of(P)), name=given_name(P)), "PQ")
        return norm_power(MahalanobisNorm(matrix.entries, inverted=True), X, 2)(weight)

    return Reading(lambda t: [_fraction(X, P, t), *_symmetry(P)], priced)


def _fraction(X: cp.Expression, P: cp.Expression, t: cp.Expression) -> Application:
    n = P.shape[0]
    return Application(FractionCone(n, X.size // n), (P, X, t), ("−W", "−φ" if X.size == n else "−Z", "−λ"))


def _is_definite(P: cp.Expression) -> bool:
    values = dense(value_of(P))
    spectrum = np.linalg.eigvalsh(values)
    return bool(np.array_equal(values, values.T) and spectrum[0] > INVERTIBLE**2 * spectrum[-1])


def _symmetry(X: cp.Expression) -> list[ReadingPart]:
    """As in cvxpy, an argument that could be asymmetric is required to be symmetric."""
    return [Application(Symmetric(X.shape[0]), (X,), ("−W",))] if X.size > 1 and not X.is_symmetric() else []


def _of_each_matrix(atom: Atom) -> cp.Expression:
    return cp.hstack([atom.copy([X]) for X in matrices_of(atom.args[0])])


def _order(atom: cp.Expression, X: cp.Expression) -> int:
    if X.ndim != 2:
        raise refusal_of(atom, " of anything but one matrix")
    return X.shape[0]
