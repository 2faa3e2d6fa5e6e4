"""The ways in which a candidate's variables u may stand for the derived multipliers φ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, islice, permutations, product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck.expressions import Values, dense, value
from divmin.crosscheck.programs import Part, Program
from divmin.crosscheck.reference import Multiplier, Reference, Survey
from divmin.symbols import Array, number

MOST_MATCHINGS = 14
MOST_CONVENTIONS = 64
MOST_SLOPES = 1000


class Matching(NamedTuple):
    """Expressions in the candidate's variables that, laid end to end, correspond to these multipliers."""

    ours: tuple[Multiplier, ...]
    theirs: tuple[cp.Expression, ...]

    @property
    def size(self) -> int:
        return sum(x.size for x in self.theirs)


@dataclass(frozen=True, eq=False)
class Convention:
    """φ = scale ∘ u + shift. The ``cost`` says how far-fetched it is, where one mistake costs 1."""

    scale: Array
    shift: Array | float = 0.0
    cost: float = 0.0

    def theirs(self, phi: Array) -> Array:
        return (phi - self.shift) / self.scale + 0.0

    def ours(self, u: Array) -> Array:
        return self.scale * u + self.shift

    def described(self, theirs: Program, ours: Program) -> Iterator[str]:
        scales = theirs.values(self.scale)
        names = [z.name() for z in ours.shown] * (len(ours.shown) == len(theirs.shown))
        for k, x in enumerate(theirs.shown):
            s, phi = scales[x.id].ravel(), names[k] if names else "multiplier"
            opening = f"your {x.name()} is our {phi}"
            if np.any(self.shift):
                yield f"{opening} shifted by a constant vector" + ", with the opposite sign" * bool(s[0] < 0)
            elif np.ptp(s) > 1e-9 * abs(s[0]):
                signs = np.allclose(abs(s), 1)
                yield f"{opening} with {'the sign of some entries changed' if signs else 'each entry rescaled'}"
            elif s[0] == -1:
                yield f"{opening} with the opposite sign ({phi} → −{phi})"
            elif s[0] != 1:
                yield f"{opening} rescaled by a factor of {number(1 / s[0]).text.replace('(', '').replace(')', '')}"


def matchings(reference: Reference, candidate: Program, best: Values | None) -> list[Matching]:
    """Pairings of variables of equal size: the largest first, and of those the most alike at the optimum."""
    ours = [reference.multiplier(y) for y in reference.duality.dual.variables]
    spare = [reference.multiplier(y) for y in reference.duality.eliminated]
    theirs = candidate.variables

    def likeness(y: Multiplier, x: cp.Expression) -> float:
        u = abs(dense(value(x, best))).ravel() if best and all(z.id in best for z in x.variables()) else 0
        return -float(np.linalg.norm(u - abs(y.best)) / (np.linalg.norm(u + abs(y.best)) or 1))

    def assignments(pool: Sequence[cp.Expression], targets: Sequence[Multiplier]) -> list[Matching]:
        options = [
            [*sorted((x for x in pool if x.size == y.best.size), key=lambda x: -likeness(y, x)), None]
            for y in targets
        ]  # noqa: B023
        found = []
        for choice in islice(product(*options), 3000):
            pairs = [(y, x) for y, x in zip(targets, choice, strict=True) if x is not None]
            used = [z.id for _, x in pairs for z in x.variables()]
            if pairs and len(set(used)) == len(used):
                rank = sum(likeness(y, x) - 2 * (not isinstance(x, cp.Variable)) for y, x in pairs)
                found.append((rank, Matching(*zip(*pairs, strict=True))))
        return [matching for _, matching in sorted(found, key=lambda each: (-each[1].size, -each[0]))]

    others = [a - b for a, b in combinations(theirs[:6], 2) if a.shape == b.shape]
    others += [x.T for x in theirs if x.ndim == 2 and min(x.shape) > 1]
    found = assignments([*theirs, *others], ours)[: MOST_MATCHINGS - 4]
    found += [each for y in (*spare, *_differences(ours[:4])) for each in assignments(theirs, [y])[:1]]
    if len(ours) != len(theirs) and sum(y.best.size for y in ours) == sum(x.size for x in theirs):
        orders = product(permutations(ours), permutations(theirs))
        found += [Matching(*order) for order in islice(orders, 6)] if len(ours) + len(theirs) < 9 else []
    limit = sum(y.best.size for y in ours)
    return sorted(found, key=lambda each: -min(each.size, limit))[:MOST_MATCHINGS]


def signs(ours: Program, theirs: Program) -> list[Convention]:
    """Each variable as it is, or negated."""
    return _combined([[(0.0, np.ones(n)), (0.2, -np.ones(n))] for n in _blocks(ours, theirs)])


def scalings(survey: Survey, theirs: Program, best: Array | None) -> list[Convention]:
    """Factors that would make the two slopes at 0 agree, or else the two optimal points."""
    ours, unit = survey.program, survey.unit
    evidence = [] if best is None else [(survey.best, best)]
    for is_affine in (True, False) if unit.size <= MOST_SLOPES else ():
        evidence.insert(
            -(best is not None) or len(evidence),
            (_slopes(theirs, unit, is_affine), _slopes(ours, unit, is_affine)),
        )
    sizes = _blocks(ours, theirs)
    options = []
    for block in np.split(np.arange(unit.size), np.cumsum(sizes)[:-1]):
        choices = [(0.0, np.ones(block.size)), (0.2, -np.ones(block.size))]
        for cost, scale in (each for a, b in evidence for each in _ratios(a[block], b[block])):
            if not any(np.allclose(scale, known, rtol=1e-7, atol=0) for _, known in choices):
                choices.append((cost, scale))
        options.append(choices)
    return [each for each in _combined(options) if np.any(abs(each.scale) != 1) or each.cost > 0.2 * len(sizes)]


def shifts(survey: Survey, best: Array | None) -> list[Convention]:
    """Translations that would make the two optimal points agree."""
    ones = np.ones(survey.best.size)
    return [] if best is None else [Convention(s * ones, survey.best - s * best, 0.9) for s in (1, -1)]


def nice(factor: float, tolerance: float = 1e-5) -> float:
    """The simple fraction that the factor is, but for a solver's error."""
    small = abs(factor) if abs(factor) <= 1 else 1 / abs(factor)
    ratio = float(Fraction(small).limit_denominator(20))
    if not ratio or abs(ratio - small) > tolerance * small:
        return float(factor)
    return float(np.copysign(ratio if abs(factor) <= 1 else 1 / ratio, factor))


def _differences(ours: Sequence[Multiplier]) -> Iterator[Multiplier]:
    """The multipliers of a lower and an upper bound, as the one multiplier that a person might use for both."""
    for a, b in combinations(ours, 2):
        for sign, word in ((1, "+"), (-1, "−")) if a.best.size == b.best.size else ():
            name = f"{a.name} {word} {b.name}"
            yield Multiplier(name, a.expression + sign * b.expression, a.best + sign * b.best, a.unit + b.unit)


def _blocks(*programs: Program) -> list[int]:
    ends = sorted({int(end) for each in programs for end in np.cumsum([x.size for x in each.shown])})
    return np.diff([0, *ends]).tolist()


def _combined(options: list[list[tuple[float, Array]]]) -> list[Convention]:
    choices = [*islice(product(*options), 2000), [each[1] for each in options]]
    costs = [sum(cost for cost, _ in choice) for choice in choices]
    order = sorted(range(len(choices) - (len(choices) <= 2000)), key=costs.__getitem__)
    kept = dict.fromkeys([*order[: MOST_CONVENTIONS - 1], *order[-1:]])
    return [Convention(np.concatenate([scale for _, scale in choices[k]]), cost=costs[k]) for k in kept]


def _ratios(a: Array, b: Array) -> Iterator[tuple[float, Array]]:
    """One factor with a = factor · b, or else a factor for each entry, and the cost of that."""
    known = np.isfinite(a * b) & (abs(a) > 1e-6 * np.nanmax(abs(a))) & (abs(b) > 1e-6 * np.nanmax(abs(b)))
    if not known.any():
        return
    ratios = a[known] / b[known]
    common = float(a[known] @ b[known] / (b[known] @ b[known]))
    if np.allclose(ratios, common, rtol=1e-2, atol=0):
        yield 0.5, np.full(a.size, nice(common, 1e-4))
        return
    scale, size = np.full(a.size, np.median(ratios)), np.median(abs(ratios))
    scale[known] = np.sign(ratios) * nice(size) if np.allclose(abs(ratios), size, rtol=1e-4) else ratios
    if scale.all():
        yield 0.6, scale


def _slopes(program: Program, unit: Array, only_affine: bool) -> Array:
    """The central differences at 0, in which the kink of a norm cancels."""
    terms: list[Part] = [
        t for t in program.terms if t.tree.variables() and (t.tree.is_affine() or not only_affine)
    ]

    def height(x: Array) -> float:
        values = program.values(x)
        return sum(t.factor * dense(value(t.tree, values)).item() for t in terms)

    steps = unit * (1 if only_affine else 1e-5)
    return np.array([height(step) - height(-step) for step in np.diag(steps)]) / (2 * steps)
