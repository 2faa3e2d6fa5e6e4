"""The maps by which one feature u of a candidate may stand for one feature v of the derived dual."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction

import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.features import Feature
from divmin.crosscheck.program import DualPart
from divmin.crosscheck.side import DualSide
from divmin.crosscheck.trees import Array, subtrees
from divmin.cvxpy_compat import kind

# How far-fetched each map is, where one mistake costs 1.
ONE_FACTOR, SEVERAL_SIGNS, SEVERAL_FACTORS, SHIFT, SUBSTITUTION = 0.5, 0.6, 1.2, 0.9, 0.7
# The domain of a feature is sampled for clues only up to this size.
MOST_SAMPLED = 30
# A domain whose sampled edge stays within this many units is taken to be bounded.
BOUNDED = 1e3


class Substitution(Enum):
    """T in v = scale · T(u) + shift, as it is printed."""

    NONE = "{}"
    LOG = "log({})"
    EXP = "exp({})"
    RECIPROCAL = "1/{}"
    SQUARE = "square({})"

    def forward(self, u: Array) -> Array:
        return _FUNCTIONS[self][0](u)

    def backward(self, w: Array) -> Array:
        return _FUNCTIONS[self][1](w)


_FUNCTIONS: dict[Substitution, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    Substitution.NONE: (np.positive, np.positive),
    Substitution.LOG: (np.log, np.exp),
    Substitution.EXP: (np.exp, np.log),
    Substitution.RECIPROCAL: (np.reciprocal, np.reciprocal),
    Substitution.SQUARE: (np.square, np.sqrt),
}


@dataclass(frozen=True, eq=False)
class PairMap:
    """v = scale ∘ T(u) + shift.

    Attributes:
        is_estimated: whether its numbers carry a solver's error.
        doubt: how badly it fits the two optimal points and the two linear terms, in the units of ``cost``.
    """

    scale: Array
    shift: Array
    cost: float
    substitution: Substitution = Substitution.NONE
    is_estimated: bool = False
    doubt: float = 0.0

    def ours(self, u: Array) -> Array:
        return self.scale * self.substitution.forward(u) + self.shift

    def theirs(self, v: Array) -> Array:
        return self.substitution.backward((v - self.shift) / self.scale) + 0.0

    @property
    def is_identity(self) -> bool:
        return self.substitution is Substitution.NONE and bool(np.all(self.scale == 1)) and not self.shift.any()


@dataclass(frozen=True, eq=False)
class Linker:
    """Proposes links. ``sign_cost`` is that of v = −u, and ``trust`` the weight of the optimal points."""

    ours: DualSide
    theirs: DualSide
    sign_cost: float
    trust: float

    def links(self, v: Feature, u: Feature) -> list[PairMap]:
        """The likeliest first."""
        ones, zeros = np.ones(v.size), np.zeros(v.size)
        found = [PairMap(ones, zeros, 0.0), PairMap(-ones, zeros, self.sign_cost)]
        evidence = [(v.affine[1], u.affine[1])]
        if _selects(v) and _selects(u):
            # By the chain rule, their slope is the scale times ours.
            slopes = zip(self.theirs.slopes, self.ours.slopes, strict=True)
            evidence += [(u.affine[0] @ np.nan_to_num(a), v.affine[0] @ np.nan_to_num(b)) for a, b in slopes]
        for a, b in evidence:
            found += [
                PairMap(scale, zeros, cost) for cost, scale in self._ratios(a, b, v, u, 0.1 * accuracy.VALUE)
            ]
        if self.trust < 1 and not v.cost + u.cost and v.size <= MOST_SAMPLED:
            # A slip moves the optimum, but may leave a bounded domain as it is.
            widths = _width(v, self.ours) / _width(u, self.theirs)
            width = nearest_simple(widths)
            found += [PairMap(sign * width * ones, zeros, ONE_FACTOR) for sign in (1, -1) if width]
            # Or the scale stands in front of a sum over the entries, as 1/n does in α = nφ.
            factors = {abs(part.factor) for part in self.theirs.program.terms if _is_entrywise(part, u)} - {1}
            found += [PairMap(sign * x * ones, zeros, ONE_FACTOR) for x in sorted(factors) for sign in (1, -1)]
        if self.theirs.solution.x is not None and self.ours.solution.x is not None:
            found += self._from_optima(found, v, u, Substitution.NONE)
            for substitution in self._substitutions(u):
                plain = [replace(link, substitution=substitution) for link in found[:2]]
                if substitution is Substitution.LOG and self.trust < 1:  # As in u = exp(f/ε).
                    scales = (x * link.scale for x in self.theirs.numbers[:3] for link in plain)
                    plain += [PairMap(scale, zeros, ONE_FACTOR, substitution) for scale in list(scales)]
                more = plain + self._from_optima(plain, v, u, substitution)
                found += [replace(link, cost=link.cost + SUBSTITUTION) for link in more]
        distinct: list[PairMap] = []
        for link in sorted(found, key=lambda link: link.cost):
            if np.isfinite(link.scale + link.shift).all() and not any(
                _is_same(link, each) for each in distinct
            ):
                distinct.append(replace(link, doubt=self._doubt(link, v, u, evidence[1:2])))
        return sorted(distinct, key=lambda link: link.cost + link.doubt)

    def misfit(self, link: PairMap, v: Feature, u: Feature) -> float:
        """How far the link takes their optimal point from ours, from 0 to 1."""
        if self.theirs.solution.x is None or self.ours.solution.x is None:
            return 1.0
        a, b = v(self.ours.best) / v.unit, link.ours(u(self.theirs.best)) / v.unit
        distance = np.linalg.norm(a - b) / (np.linalg.norm(a) + np.linalg.norm(b) + 1e-2)
        return float(np.nan_to_num(distance, nan=1.0))

    def _doubt(self, link: PairMap, v: Feature, u: Feature, slopes: Sequence[tuple[Array, Array]]) -> float:
        misfit = self.misfit(link, v, u)
        doubt = self.trust * (0.5 * min(misfit / 0.01, 1) + 0.5 * misfit)
        is_off = any(not np.allclose(a, link.scale * b, rtol=accuracy.POINT, atol=0) for a, b in slopes)
        # With a free number for every entry, a link fits the optimal points whatever they are.
        is_overfitted = link.is_estimated and (np.ptp(abs(link.scale)) or np.ptp(link.shift))
        return doubt + 0.2 * is_off + 0.75 * self.trust * bool(is_overfitted)

    def _from_optima(
        self, known: list[PairMap], v: Feature, u: Feature, substitution: Substitution
    ) -> list[PairMap]:
        """Scales, and then shifts, that take one optimal point to the other."""
        a, b = v(self.ours.best), substitution.forward(u(self.theirs.best))
        if not np.isfinite(b).all():
            return []
        a = np.where(abs(a) > accuracy.VALUE * v.unit, a, 0)
        scales = [
            PairMap(s, 0 * a, cost, substitution, True) for cost, s in self._ratios(a, b, v, u, accuracy.POINT)
        ]
        bases = list(known)
        if a.size > 1 and np.ptp(b) > accuracy.CLEAR * abs(b).max():
            slope = np.polyfit(b, a, 1)[0]
            if slope and np.ptp(a - slope * b) <= 10 * accuracy.POINT * np.ptp(a):
                bases.append(PairMap(np.full(a.size, slope), 0 * a, ONE_FACTOR, substitution, True))
                bases[-1:] = list(self._snapped(bases[-1]))[:1] or bases[-1:]
        shifts = []
        for link in bases:
            shift = a - link.scale * b
            if abs(shift / v.unit).max() > accuracy.POINT:
                is_even = np.ptp(shift) <= accuracy.POINT * (abs(a).max() + abs(shift).max())
                shift = np.full(a.size, shift.mean()) if is_even else shift
                cost = link.cost + SHIFT - 0.3 * (is_even and a.size > 1)
                shifts.append(PairMap(link.scale, shift, cost, substitution, True))
        estimated = scales + shifts
        exact = [each for link in estimated for each in self._snapped(link)]
        return exact + [replace(link, cost=link.cost + 0.1) for link in estimated]

    def _snapped(self, link: PairMap) -> Iterator[PairMap]:
        """The link with simple fractions, or numbers from the two duals, in place of its estimates."""
        numbers = [1.0, *self.theirs.numbers[:8], *self.ours.numbers[:8]]
        exact = []
        for estimate in link.scale, link.shift:
            size = float(abs(estimate).max())
            if np.ptp(abs(estimate)) > accuracy.POINT * size:
                return
            simple = nearest_simple(size, numbers) if size else 0.0
            if simple is None:
                return
            exact.append(np.sign(estimate) * simple)
        yield replace(link, scale=exact[0], shift=exact[1], is_estimated=False)

    def _ratios(self, a: Array, b: Array, v: Feature, u: Feature, noise: float) -> list[tuple[float, Array]]:
        """The scale with a = scale ∘ b, and its cost. Where both are 0, it follows the signs of the domains."""
        known = (abs(a) > accuracy.VALUE * abs(a).max()) & (abs(b) > accuracy.VALUE * abs(b).max())
        if not known.any():
            return []
        ratios = a[known] / b[known]
        common = float(abs(a[known]) @ abs(b[known]) / (b[known] @ b[known]))
        is_even = np.allclose(common * abs(b[known]), abs(a[known]), rtol=0, atol=noise * abs(a).max())
        scale = np.full(a.size, common * np.sign(ratios[0]))
        scale[known] = np.sign(ratios) * common if is_even else ratios
        found = [scale]
        if not known.all() and a.size <= MOST_SAMPLED:
            signs = _sign_of(v, self.ours) * _sign_of(u, self.theirs)
            found.append(np.where(known | (signs == 0), scale, signs * common))
        costs = (SEVERAL_SIGNS if np.ptp(scale) else ONE_FACTOR for scale in found)
        return [(cost if is_even else SEVERAL_FACTORS, scale) for cost, scale in zip(costs, found, strict=True)]

    def _substitutions(self, u: Feature) -> list[Substitution]:
        """Those that the atoms of the candidate suggest for one of its variables."""
        if u.cost:
            return []
        holders = [part for part in self.theirs.program.parts if any(x is u.tree for x in part.variables)]
        atoms = {kind(atom) for part in holders for atom in part.tree.atoms()}
        is_positive = bool(np.all(u(self.theirs.best) > 0))
        suggested = {
            Substitution.LOG: is_positive and atoms & {"log", "entr", "rel_entr", "kl_div"},
            Substitution.SQUARE: is_positive and u.size == 1 and atoms & {"Power", "PowerApprox"},
            Substitution.EXP: atoms & {"exp", "log_sum_exp"},
            Substitution.RECIPROCAL: is_positive and not self.theirs.program.is_dcp,
        }
        return [substitution for substitution, is_suggested in suggested.items() if is_suggested]


def nearest_simple(
    size: float, numbers: Sequence[float] = (1.0,), tolerance: float = accuracy.POINT
) -> float | None:
    """The simple fraction, or small multiple of one of the numbers or its inverse, that is near ``size``."""
    if not 0 < size < np.inf:
        return None
    small = min(size, 1 / size)
    ratio = float(Fraction(small).limit_denominator(12))
    options = [ratio if size <= 1 else 1 / ratio] if ratio else []
    options += [k * x**power for k in (1, 2, 0.5) for x in numbers for power in (1, -1)]
    options += [float(f"{size:.2g}"), 1 / float(f"{1 / size:.2g}")]
    return next((each for each in options if abs(each - size) <= tolerance * size), None)


def _selects(feature: Feature) -> bool:
    """Whether each entry of the feature is an entry of x."""
    matrix = feature.affine[0]
    return bool(np.all(np.count_nonzero(matrix, axis=1) == 1) and np.all(abs(matrix).sum(axis=1) == 1))


def _is_entrywise(part: DualPart, feature: Feature) -> bool:
    """Whether the summand is Σ f(uᵢ), or holds it."""
    nodes = subtrees(part.tree)
    return kind(part.tree) == "Sum" and any(
        node is feature.tree and parent.shape == node.shape for _, node, parent in nodes
    )


def _sign_of(feature: Feature, side: DualSide) -> Array:
    """1 or −1 for each entry that keeps that sign over the domain, and else 0."""
    table = np.reshape([feature(x) / feature.unit for x in side.edge[:20]], (-1, feature.size))
    return np.all(table > -accuracy.VALUE, axis=0).astype(float) - np.all(table < accuracy.VALUE, axis=0)


def _width(feature: Feature, side: DualSide) -> np.float64:
    """The greatest range of an entry over the domain, or NaN if that seems to be unbounded."""
    table = np.reshape([feature(x) for x in side.edge], (-1, feature.size))
    is_bounded = len(table) and abs(table / feature.unit).max() < BOUNDED
    return np.ptp(table, axis=0).max() if is_bounded else np.float64(np.nan)


def _is_same(link: PairMap, other: PairMap) -> bool:
    pairs = (link.scale, other.scale), (link.shift, other.shift)
    return link.substitution is other.substitution and all(
        np.allclose(*p, rtol=accuracy.VALUE, atol=0) for p in pairs
    )
