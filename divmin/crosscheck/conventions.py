"""The ways in which a candidate's variables u may stand for the derived multipliers φ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, product

import numpy as np

from divmin.crosscheck.expressions import floats, value
from divmin.crosscheck.programs import HalfSpace, Part, Program
from divmin.crosscheck.reference import Survey
from divmin.expressions import Array

MOST_CONVENTIONS = 64
MOST_SLOPES = 1000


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

    def their_side(self, half: HalfSpace) -> HalfSpace:
        return HalfSpace(half.normal * self.scale, half.level - float(np.sum(half.normal * self.shift)))

    def described(self, theirs: Program, ours: Program) -> Iterator[str]:
        scales, shifts = theirs.values(self.scale), theirs.values(self.shift + 0 * self.scale)
        names = [z.name() for z in ours.shown] * (len(ours.shown) == len(theirs.shown))
        for k, x in enumerate(theirs.shown):
            s, phi = scales[x.id].ravel(), names[k] if names else "multiplier"
            opening = f"your {x.name()} is our {phi}"
            if np.any(shifts[x.id]):
                yield f"{opening} shifted by a constant"
            if np.ptp(s) > 1e-9 * abs(s[0]):
                signs = np.allclose(abs(s), 1)
                yield f"{opening} with {'the sign of some entries changed' if signs else 'each entry rescaled'}"
            elif s[0] == -1:
                yield f"{opening} with the opposite sign ({phi} → −{phi})"
            elif s[0] != 1:
                yield f"{opening} rescaled by a factor of {1 / s[0]:.6g}"


def signs(ours: Program, theirs: Program) -> list[Convention]:
    """Each variable as it is, or negated."""
    return _combined([[(0.0, np.ones(n)), (0.2, -np.ones(n))] for n in _blocks(ours, theirs)])


def scalings(survey: Survey, theirs: Program, best: Array | None) -> list[Convention]:
    """Factors that would make the two slopes at 0 agree, or else the two optimal points."""
    ours, unit = survey.program, survey.unit
    kinds = (True, False) if unit.size <= MOST_SLOPES else ()
    evidence = [(_slopes(theirs, unit, only_affine), _slopes(ours, unit, only_affine)) for only_affine in kinds]
    if best is not None:
        evidence.append((np.where(abs(survey.best) > 1e-6 * unit, survey.best, 0), best))
    sizes = _blocks(ours, theirs)
    options = []
    for block in np.split(np.arange(unit.size), np.cumsum(sizes)[:-1]):
        choices = [(0.0, np.ones(block.size)), (0.2, -np.ones(block.size))]
        for cost, scale in (each for a, b in evidence for each in _ratios(a[block], b[block])):
            if not any(np.allclose(scale, known, rtol=1e-7, atol=0) for _, known in choices):
                choices.append((cost, scale))
        options.append(choices)
    return [each for each in _combined(options) if np.any(abs(each.scale) != 1) or each.cost > 0.2 * len(sizes)]


def shifted(convention: Convention, survey: Survey, best: Array) -> Convention:
    """With the translation that makes the two optimal points agree."""
    shift = survey.best - convention.scale * best
    if np.allclose(shift, np.round(shift), rtol=0, atol=1e-4 * survey.unit.min()):
        shift = np.round(shift)
    return Convention(convention.scale, shift, convention.cost + 0.9)


def nice(factor: float, tolerance: float = 1e-5) -> float:
    """The simple fraction that the factor is, but for a solver's error."""
    small = abs(factor) if abs(factor) <= 1 else 1 / abs(factor)
    ratio = float(Fraction(small).limit_denominator(20))
    if not ratio or abs(ratio - small) > tolerance * small:
        return float(factor)
    return float(np.copysign(ratio if abs(factor) <= 1 else 1 / ratio, factor))


def _blocks(*programs: Program) -> list[int]:
    ends = sorted({int(end) for each in programs for end in np.cumsum([x.size for x in each.shown])})
    return np.diff([0, *ends]).tolist()


def _combined(options: list[list[tuple[float, Array]]]) -> list[Convention]:
    """The cheapest choices of one option for each block, and that which negates every block."""
    choices = sorted(islice(product(*options), 2000), key=lambda choice: sum(cost for cost, _ in choice))
    if len(choices) > MOST_CONVENTIONS:
        choices[MOST_CONVENTIONS:] = [tuple(each[1] for each in options)]
    return [Convention(np.concatenate([s for _, s in each]), cost=sum(c for c, _ in each)) for each in choices]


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
    is_even = np.allclose(abs(ratios), size, rtol=1e-4, atol=0)
    scale[known] = np.sign(ratios) * nice(size) if is_even else ratios
    if scale.all():
        yield 0.6 if is_even else 1.2, scale


def _slopes(program: Program, unit: Array, only_affine: bool) -> Array:
    """The central differences at 0, in which the kink of a norm cancels."""
    terms: list[Part] = [
        t for t in program.terms if t.tree.variables() and (t.tree.is_affine() or not only_affine)
    ]

    def heights(x: Array) -> list[float]:
        values = program.values(x)
        return [t.factor * floats(value(t.tree, values)).item() for t in terms]

    steps = unit * (1 if only_affine else 1e-5)
    signed = np.array([[*heights(step), *np.negative(heights(-step))] for step in np.diag(steps)])
    rises = signed.sum(axis=1)
    return np.where(abs(rises) > 1e-12 * abs(signed).sum(axis=1), rises, 0) / (2 * steps)
