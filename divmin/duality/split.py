"""A form read as f(x) + ⟨g, x⟩ + Σ gⱼ(Aⱼx + cⱼ), in numbers: own terms, and the rows that couple them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from divmin.duality.columns import Columns
from divmin.duality.form import Form, Term
from divmin.duality.units import Units
from divmin.functions import EVERYTHING, Function, Simplex
from divmin.symbols import Array, Point, Variable


class Block(NamedTuple):
    """A variable with its own term's function, its columns and its unit."""

    variable: Variable
    function: Function
    columns: Columns
    unit: float


class Spectrum(NamedTuple):
    """Orthonormal directions of rows in their units: those that x can move, by how much, and the rest."""

    moved: Array
    singular_values: Array
    null: Array


@dataclass(frozen=True, eq=False)
class Split:
    form: Form
    units: Units

    @cached_property
    def coupling(self) -> tuple[Term, ...]:
        own = [self.form.own(x) for x in self.form.variables]
        return tuple(term for term in self.form.terms if term not in own)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        blocks = []
        for x in self.form.variables:
            f = own.function if (own := self.form.own(x)) else EVERYTHING
            parts = (arg.matrix(x).T for term in self.coupling for arg in term.args)
            matrices = tuple(sparse.csr_array(F) if sparse.issparse(F) else F for F in parts)
            columns = Columns(matrices, x.size, f.domain.sums if isinstance(f.domain, Simplex) else None)
            blocks.append(Block(x, f, columns, self.units.variable(x)))
        return tuple(blocks)

    @property
    def size(self) -> int:
        return sum(term.size for term in self.coupling)

    def joined(self, values: Callable[[Term], Any]) -> Array:
        return np.concatenate([np.broadcast_to(values(t), t.size) for t in self.coupling] or [np.zeros(0)])

    def parts(self, rows: Array) -> Iterator[tuple[Term, Array]]:
        ends = np.cumsum([term.size for term in self.coupling], dtype=int)
        return ((term, rows[end - term.size : end]) for term, end in zip(self.coupling, ends, strict=True))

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

    def dual_point(self, y: Array) -> Point:
        return {name: value for term, part in self.parts(y) for name, value in term.point_with(part).items()}

    def gram(self, weights: Point, basis: Array) -> Array:
        """Tᵀ A W Aᵀ T. An ill-conditioned basis T is applied to the features first, which keeps digits."""
        sizes = np.linalg.norm(basis * self.unit[:, None], axis=0)
        if basis.size and sizes.max() > 1e4 * sizes.min():
            return self._gram(weights, basis)
        return basis.T @ self._gram(weights, None) @ basis

    @cached_property
    def even_weights(self) -> Point:
        """σ²n on each entry that can move, which gives A W Aᵀ entries near 1 in the rows' units."""
        return {x: unit**2 * x.size * ~f.domain.pinned(x.size) for x, f, _, unit in self.blocks}

    @cached_property
    def even_gram(self) -> Array:
        return self._gram(self.even_weights, None)

    def spectrum(self, rows: Array, weights: Point | None = None) -> Spectrum:
        """The singular values of the chosen rows. Small ones are found again from the projected features."""
        gram = self.even_gram if weights is None else self._gram(weights, None)
        unsettled, weights = np.eye(self.size)[:, rows], weights or self.even_weights
        gram = (gram / np.outer(self.unit, self.unit))[np.ix_(rows, rows)]
        moved, values = [unsettled[:, :0]], [np.zeros(0)]
        while unsettled.shape[1]:
            squares, vectors = np.linalg.eigh(gram)
            unsettled, sizes = unsettled @ vectors, np.sqrt(abs(squares))
            real = sizes > abs(unsettled.T) @ (self.rounding / self.unit)
            settled = real & (squares >= 1e-6 * (squares.max() if len(moved) > 1 else max(squares.max(), 1)))
            moved.append(unsettled[:, settled])
            values.append(sizes[settled])
            unsettled = unsettled[:, ~settled]
            if not unsettled.size or len(moved) > 2 and not settled.any():
                break
            gram = self._gram(weights, unsettled / self.unit[:, None])
        return Spectrum(np.hstack(moved), np.concatenate(values), unsettled)

    @cached_property
    def equalities(self) -> Spectrum:
        if not self.pinned.any():
            return Spectrum(np.zeros((self.size, 0)), np.zeros(0), np.zeros((self.size, 0)))
        return self.spectrum(self.pinned)

    @cached_property
    def basis(self) -> Array:
        """Directions for y: the equalities whitened, with their redundancies left out, and the other rows."""
        whitened = self.equalities.moved / self.equalities.singular_values
        return np.hstack([whitened, np.eye(self.size)[:, ~self.pinned]]) / self.unit[:, None]

    def _gram(self, weights: Point, basis: Array | None) -> Array:
        size = self.size if basis is None else basis.shape[1]
        grams = (block.columns.gram(weights[block.variable], basis) for block in self.blocks if size)
        return sum(grams, np.zeros((size, size)))
