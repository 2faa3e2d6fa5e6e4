"""Cells that dwarf the rest of their row, such as a code for a missing value."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from divmin.duality import Form
from divmin.expressions import Affine, Array, Data, Matrix, Point, Variable

OUTLYING = 1e3  # A cell is an outlier if it exceeds its row's median size by this factor.
VISIBLE = (1e8, 1e5)  # Ratios of two cells in a row that a conic solver resolves, barely and well.


@dataclass(frozen=True, eq=False)
class ClippedForm:
    """A form with its outliers cut down. Its multipliers are a start for the true form's.

    Attributes:
        factor: the multiple of a row's median size to which they were cut.
        excess: for each entry of each variable, the largest ratio of an outlier to its median, or 1.
    """

    form: Form
    factor: float
    excess: dict[Variable, Array]

    def restored(self, point: Point) -> Point:
        """Each entry shrunk as far as its column was cut, so that its outlier adds what the cut cell did."""
        return point | {x: point[x] * np.minimum(self.factor / each, 1) for x, each in self.excess.items()}


def clipped(form: Form, factor: float = OUTLYING) -> ClippedForm | None:
    """Each cell cut to this multiple of its row's median size. None if the coupling rows have no larger one."""
    excess: dict[Variable, Array] = {}
    changed = {
        term: replace(term, args=tuple(_clipped(arg, factor, excess) for arg in term.args))
        for term in form.coupling
    }
    terms = tuple(changed.get(term, term) for term in form.terms)
    return ClippedForm(replace(form, terms=terms), factor, excess) if excess else None


def _clipped(arg: Affine, factor: float, excess: dict[Variable, Array]) -> Affine:
    for x in arg.variables:
        A = sparse.csr_array(arg.matrix(x), copy=True)
        A.eliminate_zeros()
        sizes, counts = abs(A.data), np.diff(A.indptr)
        if not sizes.size or sizes.max() <= factor * sizes.min():
            continue
        rows = np.split(sizes, A.indptr[1:-1])
        medians = np.repeat([np.quantile(row, 0.5, method="lower") if row.size else 0 for row in rows], counts)
        is_outlier = sizes > factor * medians
        if is_outlier.any():
            largest = excess.setdefault(x, np.ones(x.size))
            np.maximum.at(largest, A.indices[is_outlier], (sizes / medians)[is_outlier])
            A.data = np.clip(A.data, -factor * medians, factor * medians)
            arg = arg.substitute({x: Affine(x.size)}) + Affine.of(x).through(Matrix(Data("A", A)))
    return arg
