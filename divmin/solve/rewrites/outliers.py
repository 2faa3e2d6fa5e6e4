"""Cells that dwarf the rest of their row, such as a code for a missing value."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from divmin.duality import Form
from divmin.expressions import Affine, Array, Data, Matrix, Variable

OUTLYING = 1e3  # A cell is an outlier if it exceeds its row's median size by this factor.


@dataclass(frozen=True, eq=False)
class Clipped:
    """A form with its outliers cut down. Its multipliers are a start for the true form's.

    Attributes:
        excess: for each entry of each variable, the largest factor by which its column was cut, or 1.
    """

    form: Form
    excess: dict[Variable, Array]


def clipped(form: Form) -> Clipped | None:
    """None if the coupling rows have no outlier."""
    excess: dict[Variable, Array] = {}
    changed = {
        term: replace(term, args=tuple(_clipped(arg, excess) for arg in term.args)) for term in form.coupling
    }
    terms = tuple(changed.get(term, term) for term in form.terms)
    return Clipped(replace(form, terms=terms), excess) if excess else None


def _clipped(arg: Affine, excess: dict[Variable, Array]) -> Affine:
    for x in arg.variables:
        A = sparse.csr_array(arg.matrix(x), copy=True)
        A.eliminate_zeros()
        sizes, counts = abs(A.data), np.diff(A.indptr)
        if not sizes.size or sizes.max() <= OUTLYING * sizes.min():
            continue
        rows = np.split(sizes, A.indptr[1:-1])
        medians = np.repeat([np.quantile(row, 0.5, method="lower") if row.size else 0 for row in rows], counts)
        is_outlier = sizes > OUTLYING * medians
        if is_outlier.any():
            largest = excess.setdefault(x, np.ones(x.size))
            np.maximum.at(largest, A.indices[is_outlier], (sizes / medians)[is_outlier])
            A.data = np.clip(A.data, -OUTLYING * medians, OUTLYING * medians)
            arg = arg.substitute({x: Affine(x.size)}) + Affine.of(x).through(Matrix(Data("A", A)))
    return arg
