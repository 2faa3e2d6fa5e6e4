"""Which of a candidate's variables stand for which of the derived multipliers."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, islice, permutations, product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck.expressions import Values, floats, value
from divmin.crosscheck.programs import Program
from divmin.crosscheck.reference import Multiplier, Reference

MOST_MATCHINGS = 14


class Matching(NamedTuple):
    """Expressions in the candidate's variables that, laid end to end, correspond to these multipliers."""

    ours: tuple[Multiplier, ...]
    theirs: tuple[cp.Expression, ...]

    @property
    def size(self) -> int:
        return sum(x.size for x in self.theirs)


def matchings(reference: Reference, candidate: Program, best: Values | None) -> list[Matching]:
    """Pairings of variables of equal size: the largest first, and of those the most alike at the optimum."""
    ours = [reference.multiplier(y) for y in reference.duality.dual.variables]
    spare = [reference.multiplier(y) for y in reference.duality.eliminated]
    theirs = candidate.variables

    def distance(y: Multiplier, x: cp.Expression) -> float:
        u = abs(floats(value(x, best))).ravel() if best and all(z.id in best for z in x.variables()) else 0
        return float(np.linalg.norm(u - abs(y.best)) / (np.linalg.norm(u + abs(y.best)) or 1))

    def assignments(pool: Sequence[cp.Expression], targets: Sequence[Multiplier]) -> list[Matching]:
        options = [[*sorted(_sized(pool, y), key=partial(distance, y)), None] for y in targets]
        found = []
        for choice in islice(product(*options), 3000):
            pairs = [(y, x) for y, x in zip(targets, choice, strict=True) if x is not None]
            used = [z.id for _, x in pairs for z in x.variables()]
            if pairs and len(set(used)) == len(used):
                rank = sum(distance(y, x) + 2 * (not isinstance(x, cp.Variable)) for y, x in pairs)
                found.append((rank, Matching(*zip(*pairs, strict=True))))
        return [matching for _, matching in sorted(found, key=lambda each: (-each[1].size, each[0]))]

    others = [a - b for a, b in combinations(theirs[:6], 2) if a.shape == b.shape]
    others += [x.T for x in theirs if x.ndim == 2 and min(x.shape) > 1]
    found = assignments([*theirs, *others], ours)[: MOST_MATCHINGS - 4]
    found += [each for y in (*spare, *_differences(ours[:4])) for each in assignments(theirs, [y])[:1]]
    if len(ours) != len(theirs) and sum(y.best.size for y in ours) == sum(x.size for x in theirs):
        orders = product(permutations(ours), permutations(theirs))
        found += [Matching(*order) for order in islice(orders, 6)] if len(ours) + len(theirs) < 9 else []
    limit = sum(y.best.size for y in ours)
    return sorted(found, key=lambda each: -min(each.size, limit))[:MOST_MATCHINGS]


def _sized(pool: Sequence[cp.Expression], y: Multiplier) -> list[cp.Expression]:
    return [x for x in pool if x.size == y.best.size]


def _differences(ours: Sequence[Multiplier]) -> Iterator[Multiplier]:
    """The multipliers of a lower and an upper bound, as the one multiplier that a person might use for both."""
    for a, b in combinations(ours, 2):
        for sign, word in ((1, "+"), (-1, "−")) if a.best.size == b.best.size else ():
            name = f"({a.name} {word} {b.name})"
            yield Multiplier(name, a.expression + sign * b.expression, a.best + sign * b.best, a.unit + b.unit)
