"""The marginal function G(v) = max {g(x) : Mx + m = v} of a dual g, for some of its features Mx + m.

Two duals in different variables are compared through their marginals on the features that they share.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.conic import ConicProgram, Solution
from divmin.crosscheck.features import Feature, inverted
from divmin.crosscheck.local import maximise_locally
from divmin.crosscheck.program import (
    EVALUATION_WORK,
    INSIDE,
    MOST_REMEMBERED,
    OUTSIDE,
    DualPart,
    DualProgram,
    Space,
    holds,
)
from divmin.crosscheck.trees import Array
from divmin.cvxpy_compat import kind

# A solver's "infeasible" counts only if the domain is this far away, relative to the point. Where the solver
# gave no answer, as at the edge of a perspective, the projection is poor too, and must show a clear distance.
LEAST_DISTANCE, CLEAR_DISTANCE = 1e-4, 3e-2
# The nominal milliseconds that it takes to add the rows of an orbit to both conic programs.
ROW_WORK = 5


def error_of(solution: Solution) -> float:
    """What a solver's value may be out by. Its own estimate is only of the first order."""
    return accuracy.VALUE * solution.size + 10 * solution.error


class HalfSpace(NamedTuple):
    """The v with ⟨normal, v⟩ ≥ level."""

    normal: Array
    level: float


@dataclass(frozen=True, eq=False)
class Fibre:
    """The x that have the features v and meet the linear equations: x = Kv + k + Nt, for any t."""

    M: Array
    m: Array
    K: Array
    k: Array
    N: Array

    @staticmethod
    def of(space: Space, features: Sequence[Feature], equations: Sequence[DualPart]) -> Fibre:
        """The features are met first, so that a conflict shows as a broken equation."""
        unit, empty = space.unit, (np.zeros((0, space.unit.size)), np.zeros(0))
        M, m = map(np.concatenate, zip(empty, *(each.affine for each in features), strict=True))
        inverse, null = inverted(M * unit)
        K, k = inverse, -inverse @ m
        if equations and null.size:
            rows = (space.linearised(part.tree.expr) for part in equations)
            E, e = map(np.concatenate, zip(*rows, strict=True))
            lengths = np.linalg.norm(E * unit, axis=1)
            lengths[lengths == 0] = 1
            E, e = E * unit / lengths[:, None], e / lengths
            correction, free = inverted(E @ null, normalise=False)
            K, k = K - null @ correction @ (E @ K), k - null @ correction @ (E @ k + e)
            null = null @ free
        return Fibre(M, m, unit[:, None] * K, unit * k, unit[:, None] * null)


@dataclass(frozen=True, eq=False)
class MarginalDual:
    """A part whose variables the features determine is explicit: it is evaluated without any solver.

    The other, inner parts are maximised over what is left free. ``hint`` is where a local search starts.
    """

    program: DualProgram
    features: tuple[Feature, ...]
    hint: Array
    _fibres: dict[tuple[DualPart, ...], Fibre] = field(default_factory=dict)
    _inner_problems: dict[tuple[object, ...], _InnerProblem] = field(default_factory=dict)
    _projections: dict[int, ConicProgram] = field(default_factory=dict)
    _readings: dict[bytes, tuple[Array, float]] = field(default_factory=dict, init=False)

    def of(self, program: DualProgram) -> MarginalDual:
        """The marginal of an edited program, which shares all work that the edit leaves valid."""
        return MarginalDual(
            program, self.features, self.hint, self._fibres, self._inner_problems, self._projections
        )

    @cached_property
    def fibre(self) -> Fibre:
        equations = tuple(part for part in self.program.constraints if part.is_linear_equation)
        if equations not in self._fibres:
            self._fibres[equations] = Fibre.of(self.program.space, self.features, equations)
        return self._fibres[equations]

    @cached_property
    def unit(self) -> Array:
        return np.concatenate([np.zeros(0), *(each.unit for each in self.features)])

    @cached_property
    def is_free(self) -> np.ndarray:
        """For each entry of x, whether the features leave it undetermined."""
        return np.linalg.norm(self.fibre.N, axis=1) > accuracy.ALGEBRA * self.program.space.unit

    @cached_property
    def inner(self) -> tuple[DualPart, ...]:
        space = self.program.space
        hidden = {x.id for x in space.variables if self.is_free[space.slices[x.id]].any()}
        others = (part for part in self.program.parts if not part.is_linear_equation)
        return tuple(part for part in others if any(x.id in hidden for x in part.variables))

    @cached_property
    def terms(self) -> list[DualPart]:
        """The explicit summands."""
        return [part for part in self.program.terms if part not in self.inner]

    @cached_property
    def conditions(self) -> list[DualPart]:
        """The explicit constraints."""
        return [part for part in self.program.constraints if part not in self.inner]

    @cached_property
    def is_lower_bound(self) -> bool:
        """Whether the values come from a local search, which may stop short."""
        return not all(part.is_dcp for part in self.inner)

    @property
    def is_fragile(self) -> bool:
        """Whether the inner maximisation fails at extreme values, as it does in any curved cone."""
        return bool(self.inner) and (self.is_lower_bound or self._inner_problem.conic.is_curved)

    def image(self, x: Array) -> Array:
        return self.fibre.M @ x + self.fibre.m

    def preimage(self, v: Array) -> Array:
        return self.fibre.K @ v + self.fibre.k

    def read(self, parts: Sequence[DualPart], v: Array) -> Array:
        x = self.preimage(v)
        return np.array([part.at(x, self.program.space) for part in parts])

    def completion(self, v: Array) -> Solution:
        """The greatest value of the inner parts, and the whole point x that attains it."""
        x = self.preimage(v)
        return self._inner_problem.solve(x) if self.inner else Solution(0.0, x)

    def heights(self, v: Array) -> Array:
        """The value of each explicit summand, and last that of the inner parts."""
        return self._reading(v)[0]

    def error(self, v: Array) -> float:
        """What the sum of the heights may be out by."""
        return self._reading(v)[1]

    def _reading(self, v: Array) -> tuple[Array, float]:
        key = v.tobytes()
        if key not in self._readings:
            if len(self._readings) > MOST_REMEMBERED:
                self._readings.clear()
            heights, inner = self.read(self.terms, v), self.completion(v)
            # A large constant must not hide the terms that vary.
            shares = [accuracy.VALUE if term.variables else accuracy.VALUE**2 for term in self.terms]
            error = np.where(np.isfinite(heights), abs(heights), 0) @ shares + error_of(inner)
            self._readings[key] = np.append(heights, inner.value), float(error)
        return self._readings[key]

    def admits(self, v: Array) -> bool | None:
        """Whether G(v) > −∞, or None where that is too close to call."""
        if not np.isfinite(v).all():
            return False
        self.program.space.work += EVALUATION_WORK
        misfit = abs(self.image(self.preimage(v)) - v) / (abs(v / self.unit).max(initial=0) + 1) / self.unit
        breaches = np.append(self.read(self.conditions, v), misfit)
        heights = self.read(self.terms, v)
        if np.any(breaches > OUTSIDE) or np.any(heights == -np.inf):
            return False
        if not np.all(breaches <= INSIDE) or np.isnan(heights).any():
            return None
        inner = self.completion(v).value
        if inner > -np.inf:
            return True
        nearest = self.projected(v)
        if nearest is None:
            return False if inner == -np.inf else None
        distance = LEAST_DISTANCE if inner == -np.inf else CLEAR_DISTANCE
        return False if np.any(abs(nearest - v) > distance * (self.unit + abs(v).max())) else None

    def surely_admits(self, v: Array) -> bool:
        """Whether G(v) > −∞, with no tolerance on the explicit inequalities but that for rounding."""
        inequalities = [part for part in self.conditions if kind(part.tree) != "Equality"]
        return bool(self.admits(v)) and bool(np.all(self.read(inequalities, v) <= accuracy.ROUNDING))

    def __call__(self, v: Array) -> float:
        """G(v), or NaN where it is not known."""
        admitted = self.admits(v)
        if admitted is None:
            return np.nan
        return float(self.heights(v).sum()) if admitted else -np.inf

    def projected(self, v: Array, within: HalfSpace | None = None) -> Array | None:
        """The nearest point, in units, that the DCP constraints of the domain allow."""
        space, x = self.program.space, self.preimage(v)
        is_met = np.allclose(self.image(x), v, rtol=accuracy.ROUNDING, atol=0)
        if within is None and is_met and holds(self.program.parts, space.values(x)):
            return v
        domain = space.compiled(self.program.parts, only_domain=True)
        rows = self.fibre.M / self.unit[:, None]
        if id(domain) not in self._projections:
            self._projections[id(domain)] = domain.rescaled(space.unit).with_distance(rows)
        conic, right = self._projections[id(domain)], []
        if within:
            length = np.linalg.norm(within.normal * self.unit)
            conic = conic.with_rows(-within.normal[None, :] @ self.fibre.M / length, is_equality=False)
            right = [float(within.normal @ self.fibre.m - within.level) / float(length)]
        found = space.charged(conic.solve(right, slope=rows.T @ ((v - self.fibre.m) / self.unit)))
        return None if found.x is None else self.image(found.x)

    def best_along(self, v: Array, directions: Array, is_ray: bool = False) -> Solution:
        """The greatest G over v + span(directions) or, ``is_ray``, over the part of that on v's side of 0."""
        space, M, m = self.program.space, self.fibre.M, self.fibre.m
        across = inverted((directions / self.unit[:, None]).T)[1].T / self.unit
        inverse, null = inverted(across @ M * space.unit, normalise=False)
        x = space.unit * (inverse @ (across @ (v - m)))
        if abs(across @ (self.image(x) - v)).max(initial=0) > OUTSIDE * (1 + abs(v / self.unit).max()):
            return Solution(-np.inf)
        # Dependent features would give dependent rows, which an orthonormal basis of their span avoids.
        rows = inverted(null.T)[1].T / space.unit
        conic, right = space.compiled(self.program.parts).with_rows(rows, is_equality=True), rows @ x
        if is_ray:
            outward = v / self.unit**2
            conic, right = (
                conic.with_rows(-outward[None, :] @ M, is_equality=False),
                np.append(right, outward @ m),
            )
        space.work += ROW_WORK
        return space.charged(conic.solve(right))

    def best_on_ray(self, v: Array) -> Solution:
        """The greatest G over the positive multiples of v."""
        v = v / np.linalg.norm(v / self.unit)
        return self.best_along(v, v[:, None], is_ray=True)

    def normalised(self, v: Array) -> Array:
        """The multiple of v that meets the linear equations, if they fix a positive one, and else v."""
        for part in (part for part in self.conditions if part.is_linear_equation):
            matrix, offset = self.program.space.linearised(part.tree.expr)
            slope, level = matrix @ self.fibre.K @ v, matrix @ self.fibre.k + offset
            if slope @ level < 0 and abs(level).max() > OUTSIDE * abs(offset).max() > 0:
                return v * -(slope @ level) / (slope @ slope)
        return v

    def tilted(self, slope: Array, weights: Array | None = None) -> Solution:
        """The maximum of G(v) + ⟨slope, v⟩ − ½‖weights ∘ (v − m)‖², less the constant ⟨slope, m⟩."""
        space, M = self.program.space, self.fibre.M
        conic = space.compiled(self.program.parts)
        conic = conic if weights is None else conic.with_distance(weights[:, None] * M)
        return space.charged(conic.solve(slope=M.T @ slope))

    @cached_property
    def facets(self) -> Array:
        """Rows (n, d) with ⟨n, v⟩ ≤ d on the domain, from the explicit constraints that are polyhedral."""
        rows = [np.empty((0, self.unit.size + 1))]
        for part in self.conditions:
            for side in _linear_sides(part):
                matrix, offset = self.program.space.linearised(side)
                rows.append(np.column_stack([matrix @ self.fibre.K, -offset - matrix @ self.fibre.k]))
        return np.vstack(rows)

    @property
    def has_only_facets(self) -> bool:
        """Whether ``facets`` is the whole description of the domain."""
        is_plain = not self.inner and not any(term.domain for term in self.terms)
        return is_plain and all(_linear_sides(part) for part in self.conditions)

    @cached_property
    def _inner_problem(self) -> _InnerProblem:
        key = (self.fibre, *self.inner)
        if key not in self._inner_problems:
            self._inner_problems[key] = _InnerProblem(self)
        return self._inner_problems[key]


class _InnerProblem:
    """The maximisation of the inner parts over x₀ + Nt, set up once for all x₀."""

    def __init__(self, marginal: MarginalDual) -> None:
        self.parts, self.space, self.hint = marginal.inner, marginal.program.space, marginal.hint
        self.basis, self.is_free, self.is_local = marginal.fibre.N, marginal.is_free, marginal.is_lower_bound
        self.seen: dict[bytes, Solution] = {}

    @cached_property
    def rows(self) -> Array:
        """W with Wx = Wx₀ on the fibre alone. The entries that are determined get rows of the identity."""
        unit = self.space.unit
        across = inverted((self.basis / unit[:, None])[self.is_free].T, normalise=False)[1].T
        coupled = np.zeros((len(across), unit.size))
        coupled[:, self.is_free] = across
        return np.vstack([np.eye(unit.size)[~self.is_free], coupled]) / unit

    @cached_property
    def conic(self) -> ConicProgram:
        return self.space.compiled(self.parts).with_rows(self.rows, is_equality=True)

    def solve(self, x: Array) -> Solution:
        key = x.tobytes()
        if key not in self.seen:
            if len(self.seen) > MOST_REMEMBERED:
                self.seen.clear()
            if self.is_local:
                self.seen[key] = maximise_locally(self.parts, self.space, x, self.basis, [self.hint])
            else:
                self.seen[key] = self.space.charged(self.conic.solve(self.rows @ x))
        return self.seen[key]


def _linear_sides(part: DualPart) -> list[cp.Expression]:
    """Affine expressions that the constraint holds below 0, with |x| ≤ c taken apart into ±x ≤ c."""
    if kind(part.tree) != "Inequality":
        return []
    left, right = part.tree.args
    is_box = kind(left) == "abs" or kind(left) == "norm_inf" and left.size == right.size == 1
    sides = [left.args[0] - right, -left.args[0] - right] if is_box else [left - right]
    return [side for side in sides if side.is_affine()]
