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
from divmin.solve.structure.columns import Columns, Weights
from divmin.solve.structure.hessian import Implicit
from divmin.solve.structure.parts import Part
from divmin.solve.structure.rank import Probe, Spectrum
from divmin.solve.structure.units import Units

WIDE_IF_SPARSE = 300
WIDE_IF_DENSE = 1200


class Block(NamedTuple):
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
    def blocks(self) -> tuple[Block, ...]:
        blocks = []
        for x in self.form.variables:
            f = own.function if (own := self.form.own(x)) else EVERYTHING
            sums = f.domain.sums if isinstance(f.domain, Simplex) else None
            if (key := ("columns", x, self._args, sums and sums.rows)) not in self.memo:
                self.memo[key] = Columns(tuple(Part.of(arg, x) for arg in self._args), x.size, sums)
            columns = self.memo[key]
            blocks.append(Block(x, f, columns, self.units.variable(x)))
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
        return self.size > WIDE_IF_DENSE or sum(part.width for part in parts) < self.size / 4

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
    def pinned(self) -> Array:
        """Which rows are equalities."""
        return self.joined(lambda term: term.function.domain.pinned(term.size)).astype(bool)

    def arguments(self, point: Point) -> Array:
        return sum((block.columns(point[block.variable]) for block in self.blocks), self.offset)

    def retract(self, z: Array) -> Array:
        """The rows, each term's moved into its domain."""
        return self.mapped(lambda term, part: term.function.domain.retract(part), z)

    def dual_point(self, y: Array) -> Point:
        return {name: value for term, part in self.parts(y) for name, value in term.point_with(part).items()}

    def gram(self, weights: Mapping[Variable, Weights], roughly: bool = False) -> Array:
        """Tᵀ A W Aᵀ T, in the basis T. If that is ill-conditioned it is applied first, which keeps digits."""
        basis = self.basis
        sizes = np.sqrt((basis**2).T @ self.unit**2)
        if sizes.size and sizes.max() > 1e4 * sizes.min():
            return self._gram(weights, dense(basis))
        if roughly:
            return basis.T @ sum(A.sketch(weights[x]) for x, _, A, _ in self.blocks) @ basis
        return basis.T @ self._gram(weights, None) @ basis

    def implicit(self, weights: Mapping[Variable, Weights], extra: Array, accuracy: float) -> Implicit:
        """A W Aᵀ + diag(extra), in the rows' units."""

        def product(v: Array) -> Array:
            y = v / self.unit
            moves = (A(A.move(weights[x], A.scores(y)), roughly=True) for x, _, A, _ in self.blocks)
            return sum(moves, extra * y) / self.unit

        diagonal = (self._diagonal(weights) + extra) / self.unit**2
        return Implicit(product, np.maximum(diagonal, 1e-14 * diagonal.mean()), accuracy)

    @cached_property
    def even_weights(self) -> Point:
        """σ²n on each entry that can move, which gives A W Aᵀ entries near 1 in the rows' units."""
        weights = {}
        for x, f, _, unit in self.blocks:
            pinned, weight = f.domain.pinned(x.size), np.broadcast_to(unit**2 * x.size, x.size)
            weights[x] = weight * ~pinned if pinned.any() else weight
        return weights

    @cached_property
    def even_diagonal(self) -> Array:
        """No less than the diagonal of A W Aᵀ, for the even weights."""
        return self.variances(self.even_weights)

    def variances(self, weights: Point) -> Array:
        """The diagonal of A W Aᵀ, or a bound on it if the split is wide."""
        return self._diagonal(weights) if self.is_wide else abs(np.diag(self._gram(weights, None)))

    def spectrum(self, rows: Array, weights: Point | None = None) -> Spectrum | Probe:
        """What x can do to the chosen rows, by the entries that have weight."""
        if weights is not None:
            return self._spectrum(rows, weights)
        evenness = (self if w.strides[0] else w[0] for w in self.even_weights.values())
        key = ("spectrum", *(block.columns for block in self.blocks), *evenness, self.is_wide, rows.tobytes())
        if key not in self.memo:
            self.memo[key] = self._spectrum(rows, self.even_weights)
        return self.memo[key]

    @cached_property
    def equalities(self) -> Spectrum | Probe:
        return self.spectrum(self.pinned)

    @cached_property
    def basis(self) -> Any:
        """Directions for y: the equalities whitened, with their redundancies left out, and then the other rows.

        A wide split has its rows as they are. Either way they are in their units.
        """
        axes = sparse.diags_array(1 / self.unit, format="csc") if self.size > 100 else np.diag(1 / self.unit)
        if self.is_wide:
            return axes
        assert isinstance(self.equalities, Spectrum)
        whitened = self.equalities.moved / self.equalities.singular_values / self.unit[:, None]
        if not sparse.issparse(axes):
            return np.hstack([whitened, axes[:, ~self.pinned]])
        basis = sparse.hstack([sparse.csc_array(whitened), axes[:, ~self.pinned]], format="csc")
        return basis if basis.nnz < self.size**2 / 20 else basis.toarray()

    def _spectrum(self, rows: Array, weights: Point) -> Spectrum | Probe:
        if self.is_wide and rows.sum() > WIDE_IF_SPARSE // 3:
            return self._probe(rows, weights)
        directions = 1.0 * (np.arange(self.size)[:, None] == np.flatnonzero(rows))

        def gram_along(directions: Array) -> Array:
            return self._gram(weights, directions / self.unit[:, None])

        if self.is_wide or not rows.any():
            gram = gram_along(directions)
        else:
            gram = (self._gram(weights, None) / np.outer(self.unit, self.unit))[np.ix_(rows, rows)]
        return Spectrum.of(gram, directions, self.rounding / self.unit, gram_along)

    def _probe(self, rows: Array, weights: Point) -> Probe:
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
                moves.append(A(A.move(weights[x], part / np.maximum(roots[x], 1e-300)), roughly=True))
            return (np.sum(moves, axis=0) / self.unit)[rows] * scale

        return Probe(LinearOperator((ends[-1], scale.size), forward, backward, dtype=float), scale, rows)

    def _gram(self, weights: Mapping[Variable, Weights], basis: Array | None) -> Array:
        size = self.size if basis is None else basis.shape[1]
        grams = (block.columns.gram(weights[block.variable], basis) for block in self.blocks if size)
        return sum(grams, np.zeros((size, size)))

    def _diagonal(self, weights: Mapping[Variable, Weights]) -> Array:
        return sum((A.diagonal(weights[x]) for x, _, A, _ in self.blocks), np.zeros(self.size))

    @cached_property
    def _args(self) -> tuple[Affine, ...]:
        return tuple(arg for term in self.coupling for arg in term.args)

    @cached_property
    def _places(self) -> list[tuple[Term, slice]]:
        ends = np.cumsum([term.size for term in self.coupling], dtype=int)
        return [(term, slice(end - term.size, end)) for term, end in zip(self.coupling, ends, strict=True)]
