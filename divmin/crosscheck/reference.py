"""The work on one primal that all candidates share: its optimum, its derived dual, and points to try."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, singledispatch
from threading import Lock

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.derived import (
    Declaration,
    DerivedDual,
    Slot,
    declaration_of,
    derive,
    emitted_primal,
    has_parameters,
)
from divmin.crosscheck.features import Feature, inverted
from divmin.crosscheck.marginal import MarginalDual
from divmin.crosscheck.optimum import PrimalOptimum, primal_optimum
from divmin.crosscheck.program import DualProgram
from divmin.crosscheck.side import MARGIN, DualSide
from divmin.crosscheck.trees import Array, detached, fingerprint, frozen, substituted
from divmin.errors import ModelError

# The number of cvxpy primals whose work is kept for later checks.
MOST_KEPT = 8
# How far a solver's optimum may lie from the true one, as a share of the size of the dual's terms.
SLACK, SLACK_IF_UNATTAINED = 1e-5, 1e-3
# Beyond this multiple of its usual size, a value is out of a conic solver's reach.
MODERATE = 1e4
# Solves along orbits, and local searches, are trusted within this many units of the centre.
NEAR = 20

_kept: dict[str, Reference] = {}
_lock = Lock()


class Reference:
    """Values are those of the primal's cost, so that the dual is always maximised."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self._samples: dict[tuple[Feature, ...], SampledDual] = {}
        self._slots: dict[int, Feature] = {}

    def renewed(self) -> Reference:
        """Itself, unless the primal has a Parameter, whose value may have changed."""
        return Reference(self.declaration) if has_parameters(self.declaration) else self

    @cached_property
    def derived(self) -> DerivedDual:
        return derive(self.declaration)

    @cached_property
    def primal(self) -> cp.Problem:
        return emitted_primal(self.declaration)

    @cached_property
    def optimum(self) -> float:
        return self._primal_optimum.cost

    @cached_property
    def side(self) -> DualSide:
        copy, twins = self._detached
        return DualSide(DualProgram.of(copy), [twins[x.id] for x in self.derived.multipliers])

    @cached_property
    def labels(self) -> dict[int, str]:
        return {self._detached[1][key].id: label for key, label in self.derived.labels.items()}

    @cached_property
    def scale(self) -> float:
        """The size against which values are measured: that of the terms at the optimum, or else nearby."""
        program = self.side.program
        nearby = float(np.median([program.size(x) for x in self.side.inside[:4]]))
        at_best = program.size(self.side.best)
        return max(at_best, 1e-2 * nearby) or 1.0

    @property
    def slack(self) -> float:
        share = SLACK if self._primal_optimum.is_qualified else SLACK_IF_UNATTAINED
        return share * self.scale + (accuracy.VALUE * abs(self.optimum) if np.isfinite(self.optimum) else 0)

    def feature(self, slot: Slot) -> Feature:
        """The slot's multiplier as a feature of the derived dual."""
        assert slot.expression is not None
        if id(slot) not in self._slots:
            tree = substituted(slot.expression, self._detached[1])
            known = (each for each in self.side.features if each.tree is tree)
            self._slots[id(slot)] = next(known, None) or Feature(tree, self.side.space)
        return self._slots[id(slot)]

    def sample(self, features: tuple[Feature, ...]) -> SampledDual:
        if features not in self._samples:
            self._samples[features] = SampledDual(self.side, self.side.marginal(features), self.scale)
        return self._samples[features]

    @cached_property
    def _detached(self) -> tuple[cp.Problem, dict[int, cp.Variable]]:
        return detached(self.derived.dual)

    @cached_property
    def _primal_optimum(self) -> PrimalOptimum:
        return primal_optimum(self.declaration)


@singledispatch
def reference_of(primal: object) -> Reference:
    """The reference for any kind of primal. ``divmin.Problem`` registers its own."""
    hint = " A function of the data needs data={...}." if callable(primal) else ""
    raise ModelError(f"The primal is a {type(primal).__name__}. Give a cvxpy or a divmin Problem.{hint}")


def reference_of_cvxpy(primal: cp.Problem) -> Reference:
    """The last few are kept, and serve any problem that is written alike with the same numbers."""
    primal = frozen(primal)
    key = fingerprint(primal)
    with _lock:
        reference = _kept.pop(key, None) or Reference(declaration_of(primal))
        _kept[key] = reference
        if len(_kept) > MOST_KEPT:
            del _kept[next(iter(_kept))]
    return reference


reference_of.register(cp.Problem, reference_of_cvxpy)


class SampledDual:
    """The derived dual as a function of some of its features, with points in and around its domain."""

    def __init__(self, side: DualSide, marginal: MarginalDual, scale: float) -> None:
        self.side, self.marginal, self.scale = side, marginal, scale
        self.best, self.centre = marginal.image(side.best), marginal.image(side.centre)
        self._values: dict[bytes, float] = {}

    def value(self, v: Array) -> float:
        key = v.tobytes()
        if key not in self._values:
            self._values[key] = self.marginal(v)
        return self._values[key]

    def is_moderate(self, value: float) -> bool:
        offset = self.side.solution.value if np.isfinite(self.side.solution.value) else 0
        return bool(abs(value - offset) <= MODERATE * self.scale)

    def is_near(self, v: Array) -> bool:
        """In the units of the optimum or the natural ones, whichever are larger."""
        natural = np.linalg.norm(self.marginal.fibre.M * self.side.natural_unit, axis=1)
        return bool(np.all(abs(v - self.centre) < NEAR * np.maximum(self.marginal.unit, natural)))

    def inside(self, only_moderate: bool) -> Iterator[Array]:
        """Points at which the function is known and finite."""
        only_moderate = only_moderate or self.marginal.is_fragile
        for v in self._images:
            value = self.value(v)
            if np.isfinite(value) and (self.is_moderate(value) or not only_moderate):
                yield v

    @cached_property
    def scattered(self) -> list[Array]:
        return [self.marginal.image(x) for x in self.side.scattered]

    @cached_property
    def edge(self) -> list[Array]:
        """Where variables are maximised out, the edge in the features has to be found anew."""
        if not self.marginal.is_free.any():
            return [self.marginal.image(x) for x in self.side.edge]
        return [v for v in map(self.marginal.projected, self.scattered) if v is not None]

    @cached_property
    def firm_edge(self) -> list[Array]:
        """The points of the edge that are in the domain. A remote one may be off by a solver's error."""
        return [v for v in self.edge if self.marginal.admits(v) is not False]

    @cached_property
    def near_edge(self) -> list[Array]:
        return [v + MARGIN * (self.centre - v) for v in self.edge]

    @cached_property
    def outside(self) -> list[Array]:
        beyond = [v - 3 * MARGIN * (self.centre - v) for v in self.edge]
        return [v for v in (*self.scattered, *beyond) if self.marginal.admits(v) is False]

    @cached_property
    def dimension(self) -> int:
        """That of the set over which the features range, as far as the linear equations say."""
        spread = self.marginal.fibre.M @ self.side.affine_hull.N / self.marginal.unit[:, None]
        return spread.shape[1] - inverted(spread, normalise=False)[1].shape[1]

    @cached_property
    def is_whole(self) -> bool:
        """Whether the features determine every multiplier."""
        return not self.marginal.is_free[self.side.is_multiplier].any()

    @cached_property
    def is_telling(self) -> bool:
        """Whether agreement would show more than equal optima do. That of G(t) = t for t ≤ t* would not."""
        if self.is_whole or self.dimension > 1:
            return True
        points = list(self.inside(only_moderate=True))
        if self.dimension < 1 or len(points) < 3:
            return False
        design, values = np.column_stack([points, np.ones(len(points))]), [self.value(v) for v in points]
        residuals = values - design @ np.linalg.lstsq(design, values)[0]
        return bool(abs(residuals).max() > accuracy.CLEAR * self.scale)

    @cached_property
    def _images(self) -> list[Array]:
        return [self.marginal.image(x) for x in self.side.inside]
