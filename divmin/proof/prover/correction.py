"""From a point that is feasible to rounding to one that is feasible exactly. It serves both sides.

The residual of the equations is spread over the columns that have room. If inequalities are tight, the point
moves inwards by a few roundings, along a direction from least squares or else from a linear programme, which
also finds the inequalities that can only hold as equations. A basis takes up what is left, in rationals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy  # It loads a submodule on first use, and scipy.optimize is slow to import.
from scipy import sparse

from divmin.proof.intervals import ULP, Array, Interval
from divmin.proof.points import LinearSide, PointWithBasis, no_indices
from divmin.proof.prover import bases
from divmin.proof.prover.cuts import NEAR, Cuts
from divmin.proof.refusal import Refusal, require

# Least squares are dense, and are not tried on more rows than this.
MOST_DENSE_ROWS = 1200
# Nor is a linear programme on more coefficients than this, or for longer.
MOST_COEFFICIENTS, SECONDS = 2_000_000, 30
# The multiples of a rounding by which the point is moved inwards, in turn.
STEPS = (1.5, 12.0, 200.0, 1e4, 1e6)
# What a linear programme takes to be tight, relative to the size of the point, in turn.
TIGHTNESS = (1e-13, 1e-10)
# A column at a bound or at a kink is used only for want of another: its room counts for this share.
RELUCTANCE = 1e-6
# An entry that is 0 has no size of its own. It may move by this share of what its rows bear in least squares,
# and by the second share of the largest entry in a programme.
BORROWED, LEAST_SCALE = 1e-4, 1e-2
# A constraint within so many roundings of its bound could be crossed by the step, so it takes part.
WATCHED = 1e3
# In the programme, a slack is 1 or 0 but for the price on the step's length, which only keeps the step short.
LOOSE, PRICE_OF_LENGTH = 1e-3, 1e-6


@dataclass(frozen=True, eq=False)
class Region:
    """Where a side's point must lie. The bounds are on all of v, or of u.

    Attributes:
        cuts: linear models of the other constraints, from the entries and the sizes of their terms.
        accept: raises ``Refusal`` unless the checker takes the witness.
    """

    side: LinearSide
    lower: Array
    upper: Array
    cuts: Callable[[Interval, Array], list[Cuts]] | None
    accept: Callable[[PointWithBasis], object]


def find_witness_near(region: Region, x: Array) -> PointWithBasis:
    """A witness near x that is accepted. If there is none, the first refusal is raised."""
    own, refusals = region.side.argument, []
    start = Correction(region, np.clip(np.nan_to_num(x), region.lower[own], region.upper[own]))
    programmes = (partial(start.by_programme, each) for each in TIGHTNESS)
    plans: list[Callable[[], Iterator[PointWithBasis]]] = [start.as_it_is, start.by_least_squares, *programmes]
    for plan in *plans, start.from_the_bounds:
        try:
            for witness in plan():
                try:
                    region.accept(witness)
                    return witness
                except Refusal as refusal:
                    refusals.append(refusal)
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]


class Correction:
    """Witnesses near one point, to be tried in turn."""

    def __init__(self, region: Region, x: Array) -> None:
        self.region, self.x, self.M = region, x, region.side.matrix
        self.argument, self.image = region.side.argument, region.side.image
        self.lower, self.upper = region.lower, region.upper
        self.equations = np.flatnonzero(self.lower[self.image] == self.upper[self.image])

    def as_it_is(self) -> Iterator[PointWithBasis]:
        if not self.equations.size:
            yield PointWithBasis(self.x)

    def by_least_squares(self) -> Iterator[PointWithBasis]:
        cuts = self._cuts(self._sizes, NEAR) if self._has_inequalities else self._no_cuts
        scale = self._room.copy()
        own_kinks, row_kinks = (self._within(cuts.kinks, part) for part in (self.argument, self.image))
        scale[own_kinks] *= RELUCTANCE
        touched = self._within(np.unique(cuts.gradients.indices), self.image)
        spanned = np.union1d(self.equations, touched if touched.size <= MOST_DENSE_ROWS else no_indices())
        columns = bases.sample(self.M.take_rows(spanned), scale)
        held = HeldRows(self, self.equations, self.lower[self.image][self.equations], columns, scale[columns])
        G = self._in_columns(cuts.gradients, columns)
        excess = cuts.excess + G @ held.spread
        margin = ULP * (abs(cuts.gradients) @ self._sizes if G.size else 0)
        if not np.any(excess > -margin):
            yield held.witness(np.zeros(columns.size))
        if not (is_active := excess > -WATCHED * margin).any():
            return
        need = (np.maximum(excess, 0) + margin)[is_active]
        still = sparse.vstack([held.E, bases.as_sparse(self.M.take_rows(row_kinks).take_columns(columns))])
        require(need.size + still.shape[0] <= MOST_DENSE_ROWS, "too many constraints are tight")
        K = sparse.vstack([G[is_active], still]).toarray()
        step = _shortest(K, np.concatenate([-need, np.zeros(still.shape[0])]), scale[columns])
        require(np.all(G[is_active] @ step <= -need / 2), "no direction leads inside the tight constraints")
        yield from (held.witness(length * step) for length in STEPS)

    def from_the_bounds(self) -> Iterator[PointWithBasis]:
        """Ten weights of at most 0.1 exceed 1 by a rounding, so one that is at its bound must give way."""
        lower, upper = self.lower[self.argument], self.upper[self.argument]
        nearer = np.where(self.x - lower < upper - self.x, lower, upper)
        start = Correction(self.region, np.where(self.distance <= NEAR * abs(self.x), nearer, self.x))
        room = (lower < upper) * (self._room + RELUCTANCE * abs(self.x))
        columns = bases.sample(self.M.take_rows(self.equations), room)
        held = HeldRows(start, self.equations, self.lower[self.image][self.equations], columns, room[columns])
        yield held.witness(-held.spread)

    def by_programme(self, tightness: float) -> Iterator[PointWithBasis]:
        x, lower, upper = self.x, self.lower, self.upper
        columns = np.flatnonzero(lower[self.argument] < upper[self.argument])
        require(columns.size and self.M.count() <= MOST_COEFFICIENTS, "no exactly feasible point was found")
        scale = abs(x) + LEAST_SCALE * (abs(x[columns]).max() or 1)
        sizes = self._joined(scale, self.M.magnitude(scale))
        cuts = self._cuts(sizes, tightness, with_own_bounds=True)
        G = self._in_columns(cuts.gradients, columns)
        kinks = self._in_columns(sparse.eye_array(sizes.size, format="csr")[cuts.kinks], columns)
        E = bases.as_sparse(self.M.take_rows(self.equations).take_columns(columns))
        step, is_loose = _inward(G, sparse.vstack([E, kinks], format="csr"), scale[columns])

        # A bound that no direction loosens is held as an equation.
        bounds = cuts.gradients[np.flatnonzero(~is_loose & (np.diff(cuts.gradients.indptr) == 1))]
        ends = np.where(bounds.data > 0, upper[bounds.indices], lower[bounds.indices])
        targets = np.where(lower == upper, lower, np.nan)
        targets[bounds.indices[np.isfinite(ends)]] = ends[np.isfinite(ends)]
        is_free = np.isnan(targets[self.argument])
        start = Correction(self.region, np.where(is_free, x, targets[self.argument]))
        step, columns = step[is_free[columns]], columns[is_free[columns]]
        rows = np.flatnonzero(~np.isnan(targets[self.image]))
        room = np.minimum(start.distance, scale) + RELUCTANCE * scale
        held = HeldRows(start, rows, targets[self.image][rows], columns, room[columns])
        yield from (held.witness(length * ULP * step) for length in (0, 8, *(64 * np.array(STEPS))))

    @cached_property
    def v(self) -> Interval:
        z = self.M.enclose(self.x)
        return Interval(self._joined(self.x, z.lo), self._joined(self.x, z.hi))

    @cached_property
    def distance(self) -> Array:
        """From each entry of x to its nearer bound."""
        return np.minimum(self.x - self.lower[self.argument], self.upper[self.argument] - self.x)

    @cached_property
    def _room(self) -> Array:
        """How far each entry may move: by its own size, or if that is 0, by a little of what its rows bear."""
        size = abs(self.x)
        if np.any((size == 0) & (self.distance > 0)):
            rows = self._sizes[self.image]
            load = self.M.transposed().magnitude(1 / np.where(rows > 0, rows, np.inf))
            size = size + BORROWED * np.where(load > 0, 1 / load, size.max())
        return np.minimum(self.distance, size)

    @cached_property
    def _sizes(self) -> Array:
        return self._joined(abs(self.x), self.M.magnitude(self.x))

    @property
    def _has_inequalities(self) -> bool:
        lower, upper = self.lower[self.image], self.upper[self.image]
        return bool(self.region.cuts or np.any((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))))

    @property
    def _no_cuts(self) -> Cuts:
        return Cuts.stacked([], self.lower.size)

    def _cuts(self, sizes: Array, tightness: float, with_own_bounds: bool = False) -> Cuts:
        v, is_open = self.v, self.lower < self.upper
        is_open[self.argument] &= with_own_bounds
        cuts = self.region.cuts(v, sizes) if self.region.cuts else []
        for sign, excess in (1.0, v.hi - self.upper), (-1.0, self.lower - v.lo):
            tight = np.flatnonzero(is_open & (excess >= -tightness * sizes))
            places = (np.full(tight.size, sign), (np.arange(tight.size), tight))
            cuts.append(
                Cuts(sparse.csr_array(places, shape=(tight.size, sizes.size)), excess[tight], no_indices())
            )
        return Cuts.stacked(cuts, sizes.size)

    def _in_columns(self, gradients: sparse.csr_array, columns: Array) -> sparse.csr_array:
        """Gradients in v, as gradients in these columns of x."""
        if not gradients.shape[0]:
            return sparse.csr_array((0, columns.size))
        rows = self._within(np.unique(gradients.indices), self.image)
        part = bases.as_sparse(self.M.take_columns(columns).take_rows(rows))
        return gradients[:, self.argument.start + columns] + gradients[:, self.image.start + rows] @ part

    def _joined(self, own: Array, image: Array) -> Array:
        return np.concatenate([own, image] if self.argument.start < self.image.start else [image, own])

    @staticmethod
    def _within(entries: Array, part: slice) -> Array:
        return np.sort(entries[(part.start <= entries) & (entries < part.stop)]).astype(np.int64) - part.start


class HeldRows:
    """Rows that are to meet targets, a basis for them among some columns, and the spread of their residual."""

    def __init__(self, start: Correction, rows: Array, targets: Array, columns: Array, room: Array) -> None:
        self._start, self._columns = start, columns
        self.E = bases.as_sparse(start.M.take_columns(columns).take_rows(rows))
        require(rows.size <= bases.MOST_HELD, f"more than {bases.MOST_HELD:,} rows must hold exactly")
        independent, pivots = bases.basis(self.E.toarray() * room)
        self._basis = rows[independent], targets[independent], columns[pivots]
        self.spread = np.zeros(columns.size)
        if 0 < independent.size <= MOST_DENSE_ROWS:
            residual = targets[independent] - start.v[start.image].middle[rows[independent]]
            self.spread = _shortest(self.E[independent].toarray(), residual, room)

    def witness(self, step: Array) -> PointWithBasis:
        start, x = self._start, self._start.x.copy()
        x[self._columns] += self.spread + step
        return PointWithBasis(
            np.clip(x, start.lower[start.argument], start.upper[start.argument]), *self._basis
        )


def _shortest(K: Array, image: Array, scale: Array) -> Array:
    """The d of least ‖d/scale‖ that brings Kd nearest to the image."""
    scaled = K * scale
    lengths = bases.lengths(scaled)
    require(np.isfinite(scaled).all() and np.isfinite(image).all(), "a constraint is not finite at the point")
    return scale * np.linalg.lstsq(scaled / lengths[:, None], image / lengths, rcond=bases.DEPENDENT)[0]


def _inward(G: sparse.csr_array, E: sparse.csr_array, scale: Array) -> tuple[Array, Array]:
    """A d with Ed = 0 and Gd ≤ 0, and the rows in which Gd < 0, which are as many as can be.

    It maximises Σ t over Gd + t ≤ 0 and 0 ≤ t ≤ 1, as Freund, Roundy and Todd do, with a small price on ‖d‖₁.
    """
    cuts, n = G.shape
    if not cuts:
        return np.zeros(n), np.zeros(0, bool)
    G, E = (_equilibrated(each, scale) for each in (G, E))
    solved = scipy.optimize.linprog(
        np.concatenate([np.full(2 * n, PRICE_OF_LENGTH), -np.ones(cuts)]),
        A_ub=sparse.hstack([G, -G, sparse.eye_array(cuts)]),
        b_ub=np.zeros(cuts),
        A_eq=sparse.hstack([E, -E, sparse.csr_array((E.shape[0], cuts))]),
        b_eq=np.zeros(E.shape[0]),
        bounds=np.column_stack(
            [np.zeros(2 * n + cuts), np.concatenate([np.full(2 * n, np.inf), np.ones(cuts)])]
        ),
        options={"time_limit": SECONDS},
    )
    require(solved.success, "no direction leads inside the tight constraints")
    return scale * (solved.x[:n] - solved.x[n : 2 * n]), solved.x[2 * n :] > LOOSE


def _equilibrated(A: sparse.csr_array, scale: Array) -> sparse.csr_array:
    scaled = A @ sparse.diags_array(scale)
    require(np.isfinite(scaled.data).all(), "a constraint is not finite at the point")
    sizes = abs(scaled).sum(axis=1)
    return sparse.diags_array(1 / np.where(sizes > 0, sizes, 1)) @ scaled if A.shape[0] else scaled
