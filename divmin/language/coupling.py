"""Weights on the pairs of two supports: a transport plan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.duality import Form
from divmin.errors import ModelError
from divmin.expressions import ONE, Array, Constant, Data, Point, Shape, dense
from divmin.expressions.tables import InfiniteCosts, InnerProducts, MarginalSums
from divmin.language import inputs
from divmin.language.implied import with_forbidden_pairs, without_implied_bounds, without_implied_total
from divmin.language.moments import Moment, TargetLike
from divmin.language.support import Support
from divmin.language.unknowns import Weights
from divmin.tables.aliases import Label, PerEntry, TableLike
from divmin.tables.frames import as_pandas

# A cost with this many pairs is shared and hashed, not copied: a solve holds only about five such tables.
COST_COPIED_BELOW = 500_000


class PairGrid(Support):
    """Every pair of a row and a column, with the column varying fastest."""

    def __init__(self, rows: Support, columns: Support) -> None:
        self.sides = rows, columns
        super().__init__(rows.size * columns.size)

    @property
    def shape(self) -> tuple[int, int]:
        return self.sides[0].size, self.sides[1].size

    def others(self, points: TableLike | Support) -> Support:
        raise ModelError("A Coupling has weights on its own pairs only. Read them from result[P].")

    def per_point(self, value: PerEntry, what: str, infinite: bool = False) -> Array:
        """One number, or a table of rows by columns, which is copied and made flat."""
        if isinstance(value, np.ndarray) and value.shape == (self.size,):
            table = inputs.numbers(value, what).reshape(self.shape)
        else:
            table = self.table(value, what)
            table = np.array(table, order="C") if table.size >= COST_COPIED_BELOW else table
        self.require(~np.isnan(table) if infinite else np.isfinite(table), table, what, "Give a finite number.")
        return table.ravel() if table.ndim else table

    def table(self, value: TableLike | PerEntry, what: str) -> Array:
        """One number, or a table in the order of the rows and columns. A large array is not copied."""
        if callable(value) or isinstance(value, str | Mapping | pd.Series):
            raise ModelError(f"{what} is a {type(value).__name__}. {self._remedy}")
        table = dense(inputs.numbers(value, what, COST_COPIED_BELOW))
        if table.shape not in ((), self.shape):
            hint = "Transpose it." if table.shape == self.shape[::-1] else self._remedy
            raise ModelError(f"{what} has shape {table.shape}, but the coupling has shape {self.shape}. {hint}")
        if isinstance(value, pd.DataFrame):
            rows, columns = (
                side.per_point(pd.Series(np.arange(side.size), labels), f"{what}, in its {name},").astype(int)
                for side, labels, name in zip(self.sides, value.axes, ("rows", "columns"), strict=True)
            )
            table = table[np.ix_(rows, columns)]
        return table

    def require(self, ok: Array, table: Array, what: str, remedy: str) -> None:
        """Refuse the first entry that is not ``ok``."""
        if not ok.all():
            first = np.array([ok.argmin()])
            place = f" at the pair {self.pairs(first)[0]}" if table.ndim else ""
            raise ModelError(f"{what} is {table.flat[first[0]]:g}{place}. {remedy}")

    def pairs(self, entries: Array) -> list[Label]:
        """The labels of the row and the column of each entry, or their positions."""
        rows, columns = (
            (places if side.index is None else side.index[places]).tolist()
            for side, places in zip(self.sides, np.divmod(entries, self.shape[1]), strict=True)
        )
        return list(zip(rows, columns, strict=True))

    def labelled(self, values: Array, name: str) -> Array | pd.DataFrame:
        table = values.reshape(self.shape)
        rows, columns = self.sides
        if rows.index is None and columns.index is None:
            return table.copy()
        return pd.DataFrame(table, rows.index, columns.index, copy=True)

    @property
    def _remedy(self) -> str:
        return f"Give a {self.shape[0]:,} × {self.shape[1]:,} table of rows by columns."


@dataclass(frozen=True, eq=False, repr=False)
class Marginal(Moment):
    """The sum of each row or of each column. Values for it are matched to that side's points.

    In print its target or prior has the ``letter``, and the multiplier of its divergence is the ``potential``.
    """

    side: Support = field(kw_only=True)
    letter: str = field(kw_only=True)
    potential: str = field(kw_only=True)

    def target(self, value: TargetLike, label: str = "") -> Constant:
        return super().target(value, label or self.letter)

    def as_prior(self, values: Array) -> Data:
        return Data(self.letter, values)

    def per_entry(self, value: PerEntry, what: str, infinite: bool = False) -> Array:
        return self.side.per_point(value, what, infinite)


class Coupling(Weights):
    """Weights Pᵢⱼ ≥ 0 on the pairs of two supports, with Σ Pᵢⱼ = mass, or with any total if the mass is None.

    Rows and columns are each given as a support is. A divergence sums over all pairs, and takes a table as
    its prior. ``result[P]`` is an array, or a DataFrame if either support has labels.
    """

    support: PairGrid

    def __init__(
        self, rows: int | TableLike, columns: int | TableLike, mass: float | None = 1, *, name: str = "P"
    ) -> None:
        if mass is not None and (mass := inputs.scalar(mass, "The mass")) <= 0:
            raise ModelError(f"The mass is {mass:g}. Give a positive total, or None to leave it free.")
        total = None if mass is None else inputs.named_unless_one("M", mass)
        super().__init__(PairGrid(Support.of(rows), Support.of(columns)), total, 0, None, name)

    def __repr__(self) -> str:
        return f"<Coupling {self.variable.label} of {self.shape[0]:,} × {self.shape[1]:,} pairs>"

    @property
    def shape(self) -> Shape:
        return self.support.shape

    def as_prior(self, values: Array) -> Data:
        return Data("q", values, shape=self.shape)

    def marginal(self, axis: int) -> Moment:
        """Σⱼ Pᵢⱼ for each row if ``axis`` is 0, and Σᵢ Pᵢⱼ for each column if it is 1."""
        if not isinstance(axis, int | np.integer) or axis not in (0, 1):
            raise ModelError(f"The axis is {axis!r}. Give 0 for an entry for each row, or 1 for each column.")
        side = self.support.sides[axis]
        sums = self.affine.through(MarginalSums(self.support.shape, int(axis)))
        return Marginal(sums, side.index, False, (self,), side=side, letter="ab"[axis], potential="uv"[axis])

    def total(self, cost: TableLike) -> Moment:
        """Σ CᵢⱼPᵢⱼ, for a table C. In a cost that is minimised or bounded above, ``inf`` forbids a pair."""
        grid = self.support
        if sparse.issparse(cost):
            raise ModelError(
                "The cost is sparse, which leaves open whether a missing pair is free or forbidden. "
                "Give a dense table, with 0 or inf there."
            )
        table = np.broadcast_to(grid.table(as_pandas(cost), "The cost"), grid.shape)
        C, shape = table.reshape(1, -1), grid.shape
        if np.isfinite(C).all():
            entries = inputs.Borrowed("C", C, shape=shape, digest=inputs.digest(C, COST_COPIED_BELOW))
            costs = InnerProducts(entries, table=shape)
            return Moment(self.affine.through(costs), None, True, (self,))
        grid.require(~np.isnan(table), table, "The cost", "Give a number, or inf to forbid the pair.")
        sign = 1 if C.max() == np.inf else -1
        forbidden = np.isinf(C[0])
        grid.require(table != -sign * np.inf, table, "The cost", "A table cannot hold both inf and -inf.")
        if forbidden.all():
            raise ModelError("The cost is infinite for every pair. Give some pair a finite cost.")
        meaning = "has 0 in place of each infinite cost"
        finite = Data("C", np.where(forbidden, 0, C), shape=shape, meaning=meaning)
        costs = InfiniteCosts(finite, table=shape, forbidden=forbidden, sign=sign)
        return Moment(self.affine.through(costs), None, True, (self,))

    def expect(self, cost: TableLike) -> Moment:
        """Σ CᵢⱼPᵢⱼ, for a coupling of mass 1."""
        if self.mass is not ONE:
            raise ModelError("Only a Coupling of mass 1 has expectations. Write P.total(C) for Σ CᵢⱼPᵢⱼ.")
        return self.total(cost)

    def read(self, point: Point) -> Array | pd.DataFrame:
        return self.labelled(point[self.variable])

    def labelled(self, values: Array) -> Array | pd.DataFrame:
        return self.support.labelled(values, self.variable.label)

    def describe(self, entries: Array) -> list[Label]:
        return self.support.pairs(entries)

    def without_implied_terms(self, form: Form) -> Form:
        """With forbidden pairs held at 0, and without a total or bounds that other terms imply."""
        bounds, *total = self.terms
        if self.mass is not None:
            form = without_implied_total(form, total[0], float(self.mass.value))
        return without_implied_bounds(with_forbidden_pairs(form, bounds), bounds)

    def has_implied_total(self, form: Form) -> bool:
        """Whether the settled form has the mass only through a marginal."""
        return self.mass is not None and all(term.name is not self.terms[1].name for term in form.terms)

    def _shape_on(self, points: Support) -> Shape:
        assert isinstance(points, PairGrid)
        return points.shape

    def positions(self, key: Any) -> Array:
        """P[row, column], by labels or positions, or P[mask] for a table of booleans."""
        if not isinstance(key, tuple):
            if np.shape(key) == self.shape and np.asarray(key).dtype == bool:
                return super().positions(self.support.table(key, "The mask").ravel() > 0)
            key = key, slice(None)
        if len(key) != 2:
            raise ModelError(f"There is no entry {key!r}. Write P[row, column].")
        rows, columns = (self.marginal(axis).positions(part) for axis, part in enumerate(key))
        if any(isinstance(part, slice) for part in key) and rows.ndim:
            rows = rows[:, None]
        elif rows.ndim and columns.ndim and rows.size != columns.size:
            raise ModelError(
                f"{rows.size} rows and {columns.size} columns make no list of pairs. Give as many."
            )
        places = rows * self.shape[1] + columns
        return places.ravel() if places.ndim else places
