"""A form read as f(x) + ⟨g, x⟩ + Σ gⱼ(Aⱼx + cⱼ), in numbers: own terms, and the rows that couple them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from divmin.duality.form import Form, Term
from divmin.expressions import Affine, Array, Point, Variable, dense
from divmin.functions import EVERYTHING, Function, Simplex
from divmin.solve.structure.cells import columns_of
from divmin.solve.structure.columns import Columns, HessianWeights
from divmin.solve.structure.hessian import HessianOperator
from divmin.solve.structure.parts import StoredFeatures
from divmin.solve.structure.rank import IterativeRank, Spectrum
from divmin.solve.structure.units import TINY, Units

WIDE_IF_SPARSE = 300  # From so many mostly sparse rows, products beat a Gram matrix and its factor,
WIDE_IF_DENSE = 1200  # and from so many rows of any kind.
MOSTLY_SPARSE = 0.25  # Rows count as mostly sparse if a smaller share than this is dense.
MOST_EXAMINED = 100  # In a wide split, the rank of up to so many rows is found from their Gram matrix.
SPARSE_BASIS_ABOVE = 100  # Rows from which a basis may be stored as sparse,
SPARSE_BASIS_SHARE = 0.05  # if fewer than this share of its entries are not 0.
ILL_CONDITIONED = 1e4  # A basis whose vectors differ by this in length would cost A W Aᵀ half its digits.
LEAST_DIAGONAL = 1e-14  # Of the mean, so that a preconditioner does not magnify an empty row's rounding.
PLAINLY_INDEPENDENT = 1e-4  # The least eigenvalue, over the largest, at which a sample settles the rank.


class VariableBlock(NamedTuple):
    """A variable with its own term's function, its columns and its unit."""

    variable: Variable
    function: Function
    columns: Columns
    unit: Array | float


@dataclass(frozen=True, eq=False)
class Split:
    """The numbers of a form.

    Attributes:
        memo: what has been worked out from the features alone, shared by all splits of the same rows.
        explicit: set to have A W Aᵀ written out, however many rows there are.
    """

    form: Form
    units: Units
    memo: dict[Any, Any] = field(default_factory=dict)
    explicit: bool = False

    @property
    def coupling(self) -> tuple[Term, ...]:
        return self.form.coupling

    @cached_property
    def blocks(self) -> tuple[VariableBlock, ...]:
        blocks = []
        for x in self.form.variables:
            f = own.function if (own := self.form.separable_term(x)) else EVERYTHING
            sums = f.domain.sums if isinstance(f.domain, Simplex) else None
            if (key := ("columns", x, self._args, sums and sums.rows)) not in self.memo:
                self.memo[key] = columns_of(
                    tuple(StoredFeatures.of(arg, x) for arg in self._args), x.size, sums
                )
            columns = self.memo[key]
            blocks.append(VariableBlock(x, f, columns, self.units.variable(x)))
        return tuple(blocks)

    @cached_property
    def size(self) -> int:
        return sum(term.size for term in self.coupling)

    @cached_property
    def is_wide(self) -> bool:
        """Whether there are so many rows that A W Aᵀ is only ever multiplied by."""
        if self.explicit or self.size <= WIDE_IF_SPARSE:
            return False
        parts = [part for block in self.blocks for part in block.columns.parts if not part.is_sparse]
        return self.size > WIDE_IF_DENSE or sum(part.width for part in parts) < MOSTLY_SPARSE * self.size

    def joined(self, values: Callable[[Term], Any]) -> Array:
        return np.concatenate([np.broadcast_to(values(t), t.size) for t in self.coupling] or [np.zeros(0)])

    def parts(self, rows: Array) -> Iterator[tuple[Term, Array]]:
        return ((term, rows[place]) for term, place in self._places)

    def mapped(self, change: Callable[[Term, Array], Array], rows: Array) -> Array:
        return np.concatenate([change(term, part) for term, part in self.parts(rows)] or [np.zeros(0)])

    @cached_property
    def offset(self) -> Array:
        return self.joined(lambda term: np.concatenate([arg.offset({}) for arg in term.args]))

    @cached_property
    def unit(self) -> Array:
        return self.joined(lambda term: self.units.rows(term.args))

    @cached_property
    def rounding(self) -> Array:
        return self.joined(self.units.rounding)

    @cached_property
    def is_equality(self) -> Array:
        """Which rows are equalities."""
        return self.joined(lambda term: term.function.domain.fixed_entries(term.size)).astype(bool)

    def arguments(self, point: Point) -> Array:
        return sum((block.columns(point[block.variable]) for block in self.blocks), self.offset)

    def to_feasible(self, z: Array) -> Array:
        """The rows, each term's moved into its domain."""
        return self.mapped(lambda term, part: term.function.domain.to_feasible(part), z)

    def dual_point(self, y: Array) -> Point:
        return {name: value for term, part in self.parts(y) for name, value in term.point_with(part).items()}

    def gram(self, weights: Mapping[Variable, HessianWeights]) -> Array:
        """Tᵀ A W Aᵀ T, in the basis T. If that is ill-conditioned it is applied first, which keeps digits."""
        if self._is_ill_conditioned:
            return self._gram(weights, dense(self.basis))
        return self.basis.T @ self._gram(weights, None) @ self.basis

    def operator(
        self, weights: Mapping[Variable, HessianWeights], extra: Array, accuracy: float
    ) -> HessianOperator:
        """A W Aᵀ + diag(extra), in the rows' units."""

        def product(v: Array) -> Array:
            y = v / self.unit
            moves = (A(A.move(weights[x], A.scores(y)), roughly=True) for x, _, A, _ in self.blocks)
            return sum(moves, extra * y) / self.unit

        diagonal = (self._diagonal(weights) + extra) / self.unit**2
        return HessianOperator(product, np.maximum(diagonal, LEAST_DIAGONAL * diagonal.mean()), accuracy)

    @cached_property
    def even_weights(self) -> Point:
        """σ²n on each entry that can move, which gives A W Aᵀ entries near 1 in the rows' units."""
        weights = {}
        for x, f, _, unit in self.blocks:
            pinned, weight = f.domain.fixed_entries(x.size), np.broadcast_to(unit**2 * x.size, x.size)
            weights[x] = weight * ~pinned if pinned.any() else weight
        return weights

    @cached_property
    def even_diagonal(self) -> Array:
        """No less than the diagonal of A W Aᵀ, for the even weights."""
        return self.variances(self.even_weights)

    def variances(self, weights: Point) -> Array:
        """The diagonal of A W Aᵀ, or a bound on it if the split is wide."""
        return self._diagonal(weights) if self.is_wide else abs(np.diag(self._gram(weights, None)))

    def spectrum(self, rows: Array, weights: Point | None = None) -> Spectrum | IterativeRank:
        """What x can do to the chosen rows, by the entries that have weight."""
        if weights is not None:
            return self._spectrum(rows, weights)
        # Weights that are one number are the same in every split. Others are known to be so only in this one.
        evenness = (self if w.strides[0] else w[0] for w in self.even_weights.values())
        key = ("spectrum", *(block.columns for block in self.blocks), *evenness, self.is_wide, rows.tobytes())
        if key not in self.memo:
            self.memo[key] = self._sampled_spectrum(rows) or self._spectrum(rows, self.even_weights)
        return self.memo[key]

    @cached_property
    def equalities(self) -> Spectrum | IterativeRank:
        return self.spectrum(self.is_equality)

    @cached_property
    def basis(self) -> Any:
        """Directions for y: the equalities whitened, with their redundancies left out, and then the other rows.

        A wide split has its rows as they are. Either way they are in their units.
        """
        is_large = self.size > SPARSE_BASIS_ABOVE
        axes = sparse.diags_array(1 / self.unit, format="csc") if is_large else np.diag(1 / self.unit)
        if self.is_wide:
            return axes
        assert isinstance(self.equalities, Spectrum)
        whitened = self.equalities.moved / self.equalities.singular_values / self.unit[:, None]
        if not sparse.issparse(axes):
            return np.hstack([whitened, axes[:, ~self.is_equality]])
        basis = sparse.hstack([sparse.csc_array(whitened), axes[:, ~self.is_equality]], format="csc")
        return basis if basis.nnz < SPARSE_BASIS_SHARE * self.size**2 else basis.toarray()

    def _sampled_spectrum(self, rows: Array) -> Spectrum | None:
        """An estimate, if the rows are plainly independent on a sample. Then they are so on all the points."""
        if self.is_wide or not rows.any() or not any(block.columns.can_sample for block in self.blocks):
            return None
        grams = [A.sampled_gram(self.even_weights[x]) for x, _, A, _ in self.blocks]
        gram = np.sum(grams, axis=0) / np.outer(self.unit, self.unit)
        if not np.isfinite(gram).all():
            return None
        squares, vectors = np.linalg.eigh(gram[np.ix_(rows, rows)])
        if squares.min() < PLAINLY_INDEPENDENT * max(squares.max(), 1):
            return None
        return Spectrum(self._axes(rows) @ vectors, np.sqrt(squares), np.zeros((self.size, 0)))

    def _axes(self, rows: Array) -> Array:
        """The columns of the identity that belong to the chosen rows."""
        return np.equal.outer(np.arange(self.size), np.flatnonzero(rows)).astype(float)

    def _spectrum(self, rows: Array, weights: Point) -> Spectrum | IterativeRank:
        if self.is_wide and rows.sum() > MOST_EXAMINED:
            return self._iterative_rank(rows, weights)
        directions = self._axes(rows)

        def gram_along(directions: Array) -> Array:
            return self._gram(weights, directions / self.unit[:, None])

        if self.is_wide or not rows.any():
            gram = gram_along(directions)
        else:
            gram = (self._gram(weights, None) / np.outer(self.unit, self.unit))[np.ix_(rows, rows)]
        return Spectrum.of(gram, directions, self.rounding / self.unit, gram_along)

    def _iterative_rank(self, rows: Array, weights: Point) -> IterativeRank:
        lengths = (np.sqrt(self._diagonal(weights)) / self.unit)[rows]
        scale, roots = 1 / np.where(lengths > 0, lengths, 1), {x: np.sqrt(w) for x, w in weights.items()}
        ends = np.cumsum([block.variable.size for block in self.blocks])

        def forward(v: Array) -> Array:
            y = np.zeros(self.size)
            y[rows] = v * scale / self.unit[rows]
            return np.concatenate(
                [roots[x] * A.levelled(weights[x], A.scores(y)) for x, _, A, _ in self.blocks]
            )

        def backward(t: Array) -> Array:
            moves = []
            for (x, _, A, _), part in zip(self.blocks, np.split(t, ends[:-1]), strict=True):
                moves.append(A(A.move(weights[x], part / np.maximum(roots[x], TINY)), roughly=True))
            return (np.sum(moves, axis=0) / self.unit)[rows] * scale

        return IterativeRank(
            LinearOperator((ends[-1], scale.size), forward, backward, dtype=float), scale, rows
        )

    def _gram(self, weights: Mapping[Variable, HessianWeights], basis: Array | None) -> Array:
        size = self.size if basis is None else basis.shape[1]
        grams = (block.columns.gram(weights[block.variable], basis) for block in self.blocks if size)
        return sum(grams, np.zeros((size, size)))

    @cached_property
    def _is_ill_conditioned(self) -> bool:
        lengths = np.sqrt((self.basis**2).T @ self.unit**2)
        return bool(lengths.size and lengths.max() > ILL_CONDITIONED * lengths.min())

    def _diagonal(self, weights: Mapping[Variable, HessianWeights]) -> Array:
        return sum((A.diagonal(weights[x]) for x, _, A, _ in self.blocks), np.zeros(self.size))

    @cached_property
    def _args(self) -> tuple[Affine, ...]:
        return tuple(arg for term in self.coupling for arg in term.args)

    @cached_property
    def _places(self) -> list[tuple[Term, slice]]:
        ends = np.cumsum([term.size for term in self.coupling], dtype=int)
        return [(term, slice(end - term.size, end)) for term, end in zip(self.coupling, ends, strict=True)]
