"""A quadratic form zᵀPz from its own matrix, since a factor of P is rounded."""

import numpy as np
from flint import fmpq_mat
from scipy import sparse

from divmin.expressions import Point
from divmin.proof.intervals import Array, Interval
from divmin.proof.matrices import rational
from divmin.proof.norms import Ellipsoid
from divmin.proof.products import MatrixEntries
from divmin.proof.prover.coefficients import multiplied
from divmin.proof.prover.tableau import PendingRows
from divmin.proof.refusal import Refusal, require
from divmin.proof.validation import LARGEST_FORM

# The rank of a singular form is found in rationals, which takes seconds at this order.
LARGEST_SINGULAR = 300


def as_squares(z: PendingRows, P: sparse.csr_array) -> tuple[PendingRows, Interval] | None:
    """The entries that are squared and their weights, if P is diagonal."""
    used = np.flatnonzero(P.diagonal() > 0)
    if P.count_nonzero() != used.size:
        return None
    return _selected(z, used), Interval.of(P.diagonal()[used])


def as_ellipsoid(z: PendingRows, P: sparse.csr_array) -> tuple[PendingRows, Ellipsoid]:
    """A norm whose square is zᵀPz, and its argument.

    For a singular P and rows I that span it, P = P[I]ᵀ P[I, I]⁻¹ P[I], so the argument is P[I]z.
    """
    used = np.flatnonzero(abs(P).sum(axis=1))
    require(used.size <= LARGEST_FORM, f"a quadratic form has more than {LARGEST_FORM:,} rows")
    z, W = _selected(z, used), P[used][:, used].toarray()
    if _is_definite(norm := Ellipsoid(W, is_inverted=False)):
        return z, norm
    require(used.size <= LARGEST_SINGULAR, f"a singular quadratic form has more than {LARGEST_SINGULAR} rows")
    echelon, rank = fmpq_mat([[rational(entry) for entry in row] for row in W]).rref()
    spanning = [next(j for j in range(used.size) if echelon[i, j]) for i in range(rank)]
    norm = Ellipsoid(W[np.ix_(spanning, spanning)], is_inverted=True)
    require(_is_definite(norm), "a quadratic form is indefinite, or is definite only by rounding")

    def multiplier(point: Point) -> Array:
        return np.linalg.solve(norm.W, z.multiplier(point)[spanning])

    return PendingRows(z.name, rank, lambda: multiplied([W[spanning]], z.coefficients()), multiplier), norm


def _is_definite(norm: Ellipsoid) -> bool:
    try:
        return norm.least_eigenvalue > 0
    except Refusal:
        return False


def _selected(z: PendingRows, used: Array) -> PendingRows:
    if used.size == z.size:
        return z
    choice: MatrixEntries = sparse.eye_array(z.size, format="csr")[used]
    return PendingRows(
        z.name,
        used.size,
        lambda: multiplied([choice], z.coefficients()),
        lambda point: z.multiplier(point)[used],
    )
