"""The solution as a function of the point: p(t) = ∇f*(⟨φ, ψ(t)⟩ − Λ), within the bounds on p."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Features, LinearMap, Padding, PerLabel, Point
from divmin.language.conditional import Conditional, Pairs
from divmin.language.density import Integral
from divmin.language.features import FeatureValues
from divmin.language.inputs import numbers
from divmin.language.lowering import Declaration
from divmin.language.pointwise import Pointwise
from divmin.language.priors import Divergence
from divmin.language.support import Support
from divmin.language.unknowns import Weights
from divmin.tables.aliases import TableLike

# On the support the link must give the solution, to this share of its total. A gap of 1e-7 allows about that.
AGREEMENT = 1e-3
# A bound is a multiple of the prior if its ratio to the prior varies by no more than rounding.
PROPORTIONAL = 1e-9
# Enough to double a bracket to any float that a multiplier may be, and to halve one down to rounding.
DOUBLINGS, HALVINGS = 200, 110


@dataclass(frozen=True, eq=False)
class LinkFunction:
    """The first unknown of a declaration, at the variables and multipliers of a ``solution``."""

    declaration: Declaration
    solution: Point

    def ratio(self, points: TableLike) -> Array:
        """p(t)/q(t) at the points. A Conditional has a row for each input and a column for each label."""
        rows = self._p.support.others(points)
        if not self._gives_the_solution:
            raise ModelError(
                "The multipliers do not give the solution back on its own support, so they cannot predict. "
                "The targets may lie on the edge of what can be reached: allow a radius ε > 0."
            )
        ratios = self._at(rows)
        return ratios.reshape(-1, len(self._p.support.labels)) if isinstance(self._p, Conditional) else ratios

    def _at(self, points: Support | None) -> Array:
        """p/q at these points, or on the support for None."""
        scores = self._scores(points)
        if self._p.rows > 1:
            return self._normalised(scores, points)
        return self._ratios(scores - self._level, points)

    @cached_property
    def _p(self) -> Weights:
        first = next(iter(self.declaration.unknowns), None)
        if not isinstance(first, Weights):
            raise ModelError(
                "Only weights on a support have a ratio. This problem has no points to take it at."
            )
        return first

    @cached_property
    def _divergence(self) -> Divergence:
        parts = [
            part for part in self.declaration.divergences if self._p.variable in part.residual.affine.variables
        ]
        if not parts:
            # A ball that binds acts as its divergence would in the objective, with the factor λ.
            for ball in self.declaration.balls:
                if price := float(self.solution[ball.multiplier][0]):
                    parts += [part.times(price) for part in ball.divergence.parts]
        match parts:
            case [Divergence() as only]:
                if only.generator.conjugate.is_smooth:
                    return only
                raise ModelError(
                    "This divergence is not strictly convex, so the multipliers do not determine the weights, "
                    "here or at new points. Use one with a smooth conjugate, such as KL or Pearson's."
                )
        raise ModelError("A ratio needs exactly one divergence of the weights, which is a sum over the points.")

    @cached_property
    def _score_terms(self) -> list[tuple[LinearMap | None, Array]]:
        """The score is Σ Aᵀy over these maps A that act first on p. None stands for the identity."""
        pairs = [(each.affine, -each.constant({})) for each in self.declaration.form.pairings]
        for reported in self.declaration.reported_terms:
            affine = (
                reported.residual.affine
                if reported.root is None
                else reported.residual.affine.through(reported.root)
            )
            pairs.append((affine, self.declaration.form.sense * self.solution[reported.multiplier]))
        return [price for affine, y in pairs for price in self._pulled_back(affine, y)]

    def _pulled_back(self, affine: Affine, y: Array) -> Iterator[tuple[LinearMap | None, Array]]:
        """For each summand in p, its first map, and y after the adjoints of all its later maps."""
        for summand in affine.summands:
            if summand.leaf is not self._p.variable:
                continue
            # A kernel's factor has rows for the points of the sample too, which p is padded to reach.
            maps = [A for A in summand.maps if not isinstance(A, Padding)]
            pulled = y
            for A in reversed(maps[1:]):
                pulled = A.T(pulled)
            yield (maps[0] if maps else None), summand.factor * pulled

    def _scores(self, points: Support | None) -> Array:
        """⟨φ, ψ(t)⟩, less any linear cost, at these points or on the support for None."""
        size = self._p.support.size
        total = np.zeros(size if points is None else points.size)
        for A, y in self._score_terms:
            features = A.features if isinstance(A, PerLabel) else A
            values = features.entries if isinstance(features, Features) else None
            if points is None or not isinstance(values, FeatureValues):
                on_support = np.broadcast_to(y, size) if A is None else A.T(y)[:size]
                total += self._constant_scores(on_support, points)
            elif isinstance(A, PerLabel):
                assert isinstance(points, Pairs)
                total += np.ravel(values.psi(points.inputs) @ y.reshape(-1, A.labels))
            else:
                total += values.psi(points) @ y
        return total

    def _constant_scores(self, scores: Array, points: Support | None) -> Array:
        """Scores that come from no feature map, at new points. They must be the same for every point."""
        if points is None:
            return scores
        if isinstance(self._p, Conditional):
            table = scores.reshape(self._p.rows, -1)
            if np.all(table == table[0]):
                return np.resize(table[0], points.size)
        return Pointwise(scores, "A constraint or a cost on the weights themselves").at(points)

    def _ratios(self, scores: Array, points: Support | None) -> Array:
        lower, upper = (self._ratio_bound(bound, points) for bound in self._p.limits)
        with np.errstate(all="ignore"):
            return np.clip(self._divergence.ratio(scores, points), lower, upper)

    def _ratio_bound(self, bound: Pointwise, points: Support | None) -> Array | float:
        """A bound on p as one on p/q. A multiple of the prior holds at any point, whatever its prior is."""
        prior = self._divergence.reference
        if bound.is_constant and bound.values.flat[0] in (0, np.inf, -np.inf):
            return bound.values.flat[0]
        with np.errstate(all="ignore"):
            multiples = (bound.values / prior.values)[np.broadcast_to(prior.values, self._p.support.size) > 0]
            is_derived = bound.source is None and not bound.is_constant
            if is_derived and np.allclose(multiples, multiples[0], rtol=PROPORTIONAL, atol=0):
                return multiples[0]
            return np.nan_to_num(bound.at(points) / prior.at(points), posinf=np.inf, neginf=-np.inf)

    @cached_property
    def _level(self) -> float:
        """Λ, the multiplier of the mass."""
        if self._p.mass is None:
            return 0.0
        if (known := self.solution.get(self._p.terms[-1].name)) is not None:
            return float(known[0])
        scores, prior, mass = self._scores(None), self._divergence.reference.values, self._p.mass.value

        def excess(level: Array) -> Array:
            return np.sum(prior * self._ratios(scores - level, None), keepdims=True) - mass

        return float(_bisection(excess, 1)[0])

    def _normalised(self, scores: Array, points: Support | None) -> Array:
        """The ratios of a Conditional, with the Λ of each input at which its probabilities sum to 1."""
        count = self._p.support.size // self._p.rows
        prior = self._divergence.reference.at(points)
        table = scores.reshape(-1, count)
        table = table - table.max(axis=1, keepdims=True)

        def ratios(levels: Array) -> Array:
            return self._ratios((table - levels[:, None]).ravel(), points)

        def excess(levels: Array) -> Array:
            return (prior * ratios(levels)).reshape(-1, count).sum(axis=1) - 1

        return ratios(_bisection(excess, len(table)))

    @cached_property
    def _gives_the_solution(self) -> bool:
        """Whether q times the ratio is the solution. For a degenerate problem it may not be."""
        ratios, solution = self._at(None), self.solution[self._p.variable]
        prior = np.broadcast_to(self._divergence.reference.values, solution.size)
        used = prior != 0
        missed = abs(prior[used] * ratios[used] - solution[used]).sum()
        return bool(missed <= AGREEMENT * abs(solution).sum())


def density_ratio(pdf: Callable[[TableLike], ArrayLike], integral: Integral, points: TableLike) -> Array:
    """The density over its prior. It is 0 outside the domain, and wherever the prior is."""
    values = np.atleast_1d(pdf(points))
    inside = values != 0
    places = numbers(points, "The points").reshape(values.size, -1)[inside.ravel()]
    with np.errstate(all="ignore"):
        values[inside] /= integral.prior_at(places)
    return values


def _bisection(excess: Callable[[Array], Array], size: int) -> Array:
    """Where each entry of a falling function is 0, by bisection."""
    low, high = np.full(size, -1.0), np.ones(size)
    for _ in range(DOUBLINGS):
        is_high, is_low = excess(low) < 0, excess(high) > 0
        if not (is_high | is_low).any():
            break
        low, high = np.where(is_high, 2 * low, low), np.where(is_low, 2 * high, high)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        if np.all((middle == low) | (middle == high)):
            break
        is_above = excess(middle) > 0
        low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
    return high
