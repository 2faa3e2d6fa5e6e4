"""Step 1, match: which features of the candidate stand for which of the derived dual, and by what map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, permutations, product

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.features import Feature, inverted
from divmin.crosscheck.links import Linker, PairMap, Substitution
from divmin.crosscheck.side import MOST_SPLIT, DualSide
from divmin.crosscheck.trees import Array

# The widths of the search: pairs kept, pairs that start a matching, matchings kept, and maps for each.
MOST_PAIRS, MOST_SEEDS, MOST_MATCHINGS, MOST_MAPS = 60, 20, 30, 24
# A variable that only serves a conic form is less likely to be the user's multiplier.
AUXILIARY_COST = 0.7


@dataclass(frozen=True, eq=False)
class Pair:
    """A feature of the derived dual, one of the candidate, and the links that may join them."""

    ours: Feature
    theirs: Feature
    links: tuple[PairMap, ...]
    cost: float
    is_auxiliary: bool

    @property
    def doubt(self) -> float:
        return self.cost + self.links[0].cost + self.links[0].doubt


@dataclass(frozen=True, eq=False)
class Map:
    """A link for each pair: a change of variables between the two duals' shared features, laid end to end."""

    pairs: tuple[Pair, ...]
    links: tuple[PairMap, ...]

    @cached_property
    def spans(self) -> list[slice]:
        ends = accumulate((pair.ours.size for pair in self.pairs), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def ours(self, u: Array) -> Array:
        return np.concatenate([link.ours(u[span]) for link, span in zip(self.links, self.spans, strict=True)])

    def theirs(self, v: Array) -> Array:
        return np.concatenate([link.theirs(v[span]) for link, span in zip(self.links, self.spans, strict=True)])

    @cached_property
    def cost(self) -> float:
        return sum(pair.cost for pair in self.pairs) + sum(link.cost for link in self.links)

    @cached_property
    def is_estimated(self) -> bool:
        return any(link.is_estimated for link in self.links)

    @cached_property
    def affine(self) -> tuple[Array, Array] | None:
        """The scale and the shift of all entries, unless there is a substitution."""
        if any(link.substitution is not Substitution.NONE for link in self.links):
            return None
        scales, shifts = zip(*((link.scale, link.shift) for link in self.links), strict=True)
        return np.concatenate(scales), np.concatenate(shifts)


@dataclass(frozen=True, eq=False)
class Matching:
    """Pairs of features. ``rank`` counts the independent numbers that they share with the multipliers.

    It ``is_given`` if the candidate took the multipliers as its arguments.
    """

    pairs: tuple[Pair, ...]
    rank: int
    is_given: bool = False

    @property
    def doubt(self) -> float:
        return sum(pair.doubt for pair in self.pairs)

    @property
    def has_epigraph(self) -> bool:
        """Whether it pairs a vector that only serves a conic form. Such a one may be restricted at no loss."""
        return any(pair.is_auxiliary and pair.ours.size > 1 for pair in self.pairs)

    @property
    def with_one_pair_less(self) -> list[Matching]:
        rests = [tuple(each for each in self.pairs if each is not pair) for pair in self.pairs]
        return [Matching(rest, sum(each.ours.size for each in rest)) for rest in rests if rest]

    @cached_property
    def maps(self) -> list[Map]:
        """The likeliest choices of one link for each pair, by a beam search."""
        beam: list[tuple[PairMap, ...]] = [()]
        for pair in self.pairs:
            longer = [(*links, link) for links in beam for link in pair.links]
            beam = sorted(longer, key=lambda links: sum(each.cost + each.doubt for each in links))[:MOST_MAPS]
        return [Map(self.pairs, links) for links in beam]


def given_matching(linker: Linker, features: Sequence[tuple[Feature, Feature]]) -> Matching:
    pairs = tuple(_pair(linker, v, u) for v, u in features)
    return Matching(pairs, sum(u.size for _, u in features), is_given=True)


def matchings(linker: Linker) -> list[Matching]:
    """The likeliest first. Each grows from one pair, by the best pair that adds something on both sides."""
    ours, theirs = linker.ours, linker.theirs
    pairs = sorted(_pairs(linker), key=lambda pair: (round(pair.doubt, 1), -pair.ours.size))[:MOST_PAIRS]
    ranks = _Ranks(ours), _Ranks(theirs)
    plain = [pair for pair in pairs[MOST_SEEDS:] if not pair.cost]
    found: dict[frozenset[Pair], Matching] = {}
    for seed in pairs[:MOST_SEEDS] + plain[:MOST_SEEDS]:
        chosen: list[Pair] = []
        reached = 0, 0
        for pair in seed, *pairs:
            longer = [*chosen, pair]
            rank = ranks[0]([each.ours for each in longer]), ranks[1]([each.theirs for each in longer])
            if rank[0] > reached[0] and rank[1] > reached[1]:
                chosen, reached = longer, rank
                ordered = tuple(sorted(chosen, key=pairs.index))
                shared = ranks[0]([each.ours for each in chosen if not each.is_auxiliary])
                found.setdefault(frozenset(chosen), Matching(ordered, min(shared, rank[1])))
    largest = max((matching.rank for matching in found.values()), default=1) or 1

    def unlikeliness(matching: Matching) -> float:
        worst = max(pair.doubt for pair in matching.pairs)
        return 0.8 * worst + 0.2 * matching.doubt + (matching.rank < largest) * (2 - matching.rank / largest)

    return sorted(found.values(), key=unlikeliness)[:MOST_MATCHINGS]


def _pairs(linker: Linker) -> Iterator[Pair]:
    ours = linker.ours
    for v in ours.features:
        if (
            v.cost
            and not abs(v.affine[0] @ ours.affine_hull.N / v.unit[:, None]).max(initial=0) > accuracy.ALGEBRA
        ):
            continue  # The equations hold this one fixed.
        for u in linker.theirs.features:
            if u.size == v.size:
                yield _pair(linker, v, u)
                yield from _reordered(linker, v, u)
    yield from _combined(linker)
    scalars = [[each for each in side.variables if each.size == 1] for side in (ours, linker.theirs)]
    # One side may have a number for each entry of the other's vector, or for all but one.
    surplus = len(scalars[0]) - len(scalars[1])
    if surplus > 0:
        entries = linker.theirs.entries(longest=surplus + 1)
        yield from (_pair(linker, v, u) for v, u in product(scalars[0][:MOST_SPLIT], entries))
    if surplus < 0:
        entries = ours.entries(longest=1 - surplus)
        yield from (_pair(linker, v, u) for v, u in product(entries, scalars[1][:MOST_SPLIT]))


def _combined(linker: Linker) -> Iterator[Pair]:
    """A number u of theirs as ±a + cb, for two numbers of ours, where the optima give a simple fraction c."""
    ours, theirs = linker.ours, linker.theirs
    scalars = [[each for each in side.variables if each.size == 1][:4] for side in (ours, theirs)]
    for (a, b), u, sign in product(permutations(scalars[0], 2), scalars[1], (1, -1)):
        c = float(((sign * u(theirs.best) - a(ours.best)) / b(ours.best))[0])
        simple = round(4 * c) / 4 if abs(c) < 10 else 0
        if simple and abs(c - simple) < 5 * accuracy.POINT:
            yield _pair(linker, ours.combination(a, simple, b), u)


def _pair(linker: Linker, v: Feature, u: Feature, cost: float = 0.0) -> Pair:
    """Where one side keeps a matrix symmetric, the skew part on the other says nothing, and is left out."""
    is_auxiliary = bool(v.affine[0][:, ~linker.ours.is_multiplier].any())
    cost += v.cost + u.cost + AUXILIARY_COST * is_auxiliary
    symmetric = linker.ours.is_symmetric(v), linker.theirs.is_symmetric(u)
    if symmetric[0] != symmetric[1] and max(v.tree.ndim, u.tree.ndim) == 2:
        v, u = (v, u.symmetrised) if symmetric[0] else (v.symmetrised, u)
    return Pair(v, u, tuple(linker.links(v, u)), cost, is_auxiliary)


def _reordered(linker: Linker, v: Feature, u: Feature) -> Iterator[Pair]:
    """The pair with their entries reordered, if that makes the linear terms or the optima the same."""
    if v.size < 2 or max(v.cost, u.cost) > 0.3:
        return
    slopes = v.affine[0] @ linker.ours.slopes[0], u.affine[0] @ linker.theirs.slopes[0]
    optima = v(linker.ours.best), u(linker.theirs.best)
    for keys in [slopes, optima], [slopes], [optima]:
        sizes = [np.round(abs(np.array(key)) / (abs(key[0]).max() or 1), 4) for key in keys]
        ours, theirs = np.transpose(sizes, (1, 0, 2))
        order = np.empty(v.size, int)
        order[np.lexsort(ours)] = np.lexsort(theirs)
        if ours.any() and np.allclose(ours, theirs[:, order], rtol=0, atol=accuracy.POINT):
            if not np.allclose(ours, theirs, rtol=0, atol=accuracy.POINT):
                yield _pair(linker, v, Feature(cp.vec(u.tree, order="C")[order], u.space, u.cost), cost=0.4)
            return


class _Ranks:
    """The number of independent entries in sets of features of one side."""

    def __init__(self, side: DualSide) -> None:
        self.unit = side.space.unit
        self.known: dict[frozenset[Feature], int] = {}

    def __call__(self, features: Sequence[Feature]) -> int:
        key, size = frozenset(features), self.unit.size
        if not key:
            return 0
        if key not in self.known:
            if self.known.get(frozenset(features[:-1])) == size:
                return size
            matrix = np.vstack([each.affine[0] for each in key]) * self.unit
            self.known[key] = size - inverted(matrix)[1].shape[1]
        return self.known[key]
