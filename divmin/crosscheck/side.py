"""One side of the comparison: a dual with its optimum, its features and seeded points of its domain."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.conic import Solution
from divmin.crosscheck.features import Feature, features_of, natural_unit
from divmin.crosscheck.local import maximise_locally
from divmin.crosscheck.marginal import Fibre, MarginalDual
from divmin.crosscheck.program import DualProgram, Space
from divmin.crosscheck.trees import Array, floats, subtrees

# Distances of the random points, in units. The remote ones meet even a bound that is slack by far.
RADII = (0.3, 1, 3, 0.1, 1, 0.3, 1, 3, 10, 3, 0.03, 10, 100, 30)
REMOTE = (1e4, 1e6)
# Points on the edge of a domain are moved in by this share of their distance from its centre.
MARGIN = 1e-3
# An optimum this small, in natural units, may be a solver's version of 0.
NEGLIGIBLE = 1e-4
# A solver stops this far out, in natural units, on an objective that grows as slowly as a logarithm.
DIVERGED = 1e8
# The longest vector whose entries may each stand for a multiplier of their own.
MOST_SPLIT = 8
# The step of a central difference, in natural units: near the cube root of the rounding unit.
DIFFERENCE_STEP = 1e-5


class DualSide:
    """``multipliers`` are the variables that are no mere device of a conic form; by default, all of them.

    ``bound`` is what its optimum should be, if that is known.
    """

    def __init__(
        self, program: DualProgram, multipliers: Sequence[cp.Variable] = (), bound: float = np.inf
    ) -> None:
        self.program, self.space = program, program.space
        self.multipliers = tuple(multipliers or self.space.variables)
        self.features = features_of(program, self.multipliers)
        self.natural_unit = self.space.unit = natural_unit(program, self.features)
        self._marginals: dict[tuple[Feature, ...], MarginalDual] = {}
        self._combinations: dict[tuple[Feature, float, Feature], Feature] = {}
        self.solution = self._maximise()
        x = self.solution.x
        if (
            x is not None
            and self.solution.value > bound + abs(bound)
            and np.any(abs(x) > DIVERGED * self.natural_unit)
        ):
            self.solution = Solution(np.inf)
        self.best = (
            np.zeros(self.space.unit.size) if self.solution.x is None else self._on_hull(self.solution.x)
        )
        if program.is_dcp:
            self.space.unit = self._unit_at_optimum()

    @property
    def variables(self) -> list[Feature]:
        return self.features[: len(self.space.variables)]

    @cached_property
    def is_multiplier(self) -> np.ndarray:
        """For each entry of x, whether it belongs to a multiplier."""
        return np.isin(np.arange(self.space.unit.size), self.space.entries(self.multipliers))

    def entries(self, longest: int) -> list[Feature]:
        """The single entries of the vectors up to this length."""
        return [each for each in self._entries if each.tree.args[0].size <= longest][:MOST_SPLIT]

    @cached_property
    def _entries(self) -> list[Feature]:
        vectors = [x for x in self.multipliers if x.ndim == 1 and 1 < x.size <= MOST_SPLIT]
        return [Feature(x[j], self.space, 0.01) for x in vectors for j in range(x.size)]

    def combination(self, a: Feature, c: float, b: Feature) -> Feature:
        """The feature a + cb."""
        multiple = b.tree if abs(c) == 1 else abs(c) * b.tree
        tree = a.tree + multiple if c > 0 else a.tree - multiple
        return self._combinations.setdefault((a, c, b), Feature(tree, self.space, 0.5))

    def marginal(self, features: tuple[Feature, ...]) -> MarginalDual:
        if features not in self._marginals:
            self._marginals[features] = MarginalDual(self.program, features, self.best)
        return self._marginals[features]

    @cached_property
    def scattered(self) -> list[Array]:
        """Random points in opposite pairs, near to and far from the optimum and 0."""
        return self._scattered(self.best)

    @cached_property
    def edge(self) -> list[Array]:
        """The point of the domain that is nearest to each of those."""
        return self._projected(self.scattered)

    @cached_property
    def centre(self) -> Array:
        return np.mean([*self.edge[:12], self.best], axis=0)

    @cached_property
    def inside(self) -> list[Array]:
        """Points of the domain. Those that are well inside it come first."""
        halfway = [(x + self.centre) / 2 for x in self.edge[:4]]
        near_edge = [x + MARGIN * (self.centre - x) for x in (*self.edge, self.best)]
        small = MARGIN * self.centre  # Where most terms vanish, a stray constant shows best.
        return [*halfway, *near_edge, small]

    def is_symmetric(self, feature: Feature) -> bool:
        """Whether the linear equations, or the feature's own form, keep it a symmetric matrix."""
        if not feature.is_square:
            return False
        hull = self.affine_hull
        x = hull.k + hull.N @ np.random.default_rng(0).standard_normal(hull.N.shape[1])
        table = feature(x).reshape(round(feature.size**0.5), -1)
        return bool(abs(table - table.T).max() <= accuracy.ALGEBRA * abs(table).max())

    @cached_property
    def affine_hull(self) -> Fibre:
        """The solutions of the linear equations, with a basis that is orthonormal in natural units."""
        return Fibre.of(
            Space(self.space.variables, self.natural_unit),
            (),
            [part for part in self.program.constraints if part.is_linear_equation],
        )

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """The gradient at 0 of the linear terms, and of all terms. Central differences cancel a norm's kink."""
        linear, whole = np.zeros((2, self.best.size))
        for part in self.program.terms:
            if part.tree.is_affine():
                linear += part.factor * self.space.linearised(part.tree)[0][0]
                continue
            for j in self.space.entries(part.variables):
                step = DIFFERENCE_STEP * self.natural_unit * (np.arange(self.best.size) == j)
                up, down = (part.evaluate(self.space.values(x)).item() for x in (step, -step))
                is_rounding = abs(up - down) <= accuracy.ROUNDING * abs(up)
                whole[j] += 0 if is_rounding else part.factor * (up - down) / (2 * step[j])
        return linear, linear + whole

    @cached_property
    def numbers(self) -> list[float]:
        """The single numbers that the dual is written with."""
        nodes = (node for part in self.program.parts for _, node, _ in subtrees(part.tree))
        constants = (np.unique(floats(node.value)) for node in nodes if not node.variables())
        found = [each[0] for each in constants if each.size == 1] + [part.factor for part in self.program.terms]
        return sorted({abs(float(x)) for x in found if x and np.isfinite(x)})

    def _maximise(self) -> Solution:
        if not self.space.variables:
            return Solution(self.program(np.zeros(0)), np.zeros(0))
        if self.program.is_dcp:
            conic = self.space.compiled(self.program.parts)
            found = conic.solve()
            return conic.rescaled(self.space.unit).solve() if np.isnan(found.value) else found
        edge = self._projected(self._scattered(np.zeros(self.space.unit.size))[: 2 * len(RADII)])
        if not edge:
            return Solution(np.nan)
        centre, hull = np.mean(edge[:12], axis=0), self.affine_hull
        starts = [centre, *(x + 0.1 * (centre - x) for x in edge)]
        return maximise_locally(self.program.parts, self.space, hull.k, hull.N, starts, runs=2)

    def _unit_at_optimum(self) -> Array:
        """The natural unit, with each variable's scaled to its size at the optimum unless that is 0."""
        unit = self.natural_unit.copy()
        relative = abs(self.best) / unit
        for span in self.space.slices.values():
            size = np.sqrt(np.mean(relative[span] ** 2))
            if size > NEGLIGIBLE * min(1, max(relative.max(), NEGLIGIBLE * 10)):
                unit[span] *= size
        return unit

    def _scattered(self, best: Array) -> list[Array]:
        rng, points = np.random.default_rng(0), []
        radii = (*RADII[:3], RADII[8], REMOTE[0]) if self.space.is_large else (*RADII, *REMOTE)
        for k, radius in enumerate(radii):
            # The optimum may be tiny or huge by accident, so some steps are taken in natural units.
            unit = self.natural_unit if k % 4 == 2 else self.space.unit
            step, base = radius * unit * rng.standard_normal(best.size), best if k % 3 < 2 else 0
            points += [base + step, base - step]
        return points

    def _projected(self, points: Sequence[Array]) -> list[Array]:
        whole = MarginalDual(self.program, tuple(self.variables), points[0])
        return [self._on_hull(x) for x in map(whole.projected, points) if x is not None]

    def _on_hull(self, x: Array) -> Array:
        """The point with a solver's error taken out of the linear equations."""
        k, N = self.affine_hull.k, self.affine_hull.N
        return x if N.shape[1] == x.size else k + N @ (N.T @ ((x - k) / self.natural_unit**2))
