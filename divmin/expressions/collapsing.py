"""Long chains of maps multiplied out, so that an expression which a loop builds stays small.

Without this, each step of x ← x + Ax doubles the number of summands.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import isfinite
from typing import TypeAlias

import numpy as np
from scipy import sparse

from divmin.errors import ModelError
from divmin.expressions.affine import Affine, Summand
from divmin.expressions.folding import Origin
from divmin.expressions.leaves import Constant, Data, Variable
from divmin.expressions.maps import LinearMap, Matrix
from divmin.expressions.storage import DenseOrSparse

# Up to these counts an expression is taken to be written by hand, and keeps the names of its parts.
MOST_SUMMANDS = 8
MOST_MAPS = 6
# A product may have this many entries, or ten times as many as its factors. A larger one is not formed.
SMALL_PRODUCT = 1_000_000
# An expression that still applies more maps than this would take minutes to dualise and to print.
MOST_APPLICATIONS = 100_000

# A leaf, the maps that must stay as they are, and the size of their image.
Stem: TypeAlias = tuple[Variable | Constant, tuple[LinearMap, ...], int]


@dataclass(frozen=True, eq=False)
class Collapsed(Data):
    """A matrix or a vector that stands for a sum of products of the user's constants."""


def collapsed(affine: Affine) -> Affine:
    """The same expression, with one matrix for each variable that has many summands or a long chain."""
    summands = affine.summands
    if not all(isfinite(summand.factor) for summand in summands):
        raise ModelError(
            "A product of coefficients overflows. Give the steps of the loop variables of their own."
        )
    if _is_short(summands):
        return affine
    groups: dict[Stem | None, list[Summand]] = defaultdict(list)
    for summand in summands:
        groups[_stem(summand, affine.size)].append(summand)
    kept: list[Summand] = []
    for stem, group in groups.items():
        kept += group if _is_short(group) else _joined(stem, group, affine.size)
    if sum(len(summand.maps) for summand in kept) > MOST_APPLICATIONS:
        raise ModelError(
            f"An expression applies more than {MOST_APPLICATIONS:,} matrices that are too large to multiply "
            "out. Give the steps of the loop variables of their own, tied together by equality constraints."
        )
    return Affine(affine.size, tuple(kept))


def _is_short(summands: tuple[Summand, ...] | list[Summand]) -> bool:
    return len(summands) <= MOST_SUMMANDS and all(len(summand.maps) <= MOST_MAPS for summand in summands)


def _stem(summand: Summand, size: int) -> Stem | None:
    """What summands must share to be joined. Plain numbers need nothing."""
    leaf, maps = summand.leaf, summand.maps
    cut = len(maps)
    while cut and maps[cut - 1].is_plain:
        cut -= 1
    if not cut and isinstance(leaf, Constant) and not leaf.is_parametric:
        return None
    return leaf, maps[:cut], maps[cut].shape[1] if cut < len(maps) else size


def _joined(stem: Stem | None, group: list[Summand], size: int) -> list[Summand]:
    """One summand for the group, unless that would be too large or would overflow."""
    with np.errstate(all="ignore"):
        if stem is None:
            values = Affine(size, tuple(group))({})
            if not np.isfinite(values).all():
                return group
            origin = Origin(group, size)
            total = (
                Data("", np.array(values[0]), origin=origin)
                if size == 1
                else Collapsed("b", values, origin=origin)
            )
            # Rounding may be all that made it 0, so a proof needs the summands of such a sum.
            return [Summand(total)] if values.any() or len(group) > MOST_SUMMANDS**2 else group
        leaf, first, _ = stem
        if all(len(summand.maps) <= len(first) + 1 for summand in group) and len(group) <= MOST_SUMMANDS:
            return group
        chains = [Summand(leaf, s.maps[len(first) :], s.factor) for s in group]
        M = _sum_of_products([(s.factor, s.maps) for s in chains], size)
    if M is None or not np.isfinite(M.data if sparse.issparse(M) else M).all():
        return group
    return [Summand(leaf, (*first, Matrix(Collapsed("M", M, origin=Origin(chains, size)))))]


def _sum_of_products(chains: list[tuple[float, tuple[LinearMap, ...]]], size: int) -> DenseOrSparse | None:
    budget = max(SMALL_PRODUCT, 10 * sum(A.stored for _, maps in chains for A in maps))
    products = []
    for factor, maps in chains:
        product = maps[0].matrix if maps else sparse.eye_array(size, format="csr")
        for A in maps[1:]:
            if (product := _product(A.matrix, product, budget)) is None:
                return None
        products.append((factor, product))
    if not all(sparse.issparse(product) for _, product in products):
        return np.asarray(sum(factor * product for factor, product in products))
    parts = [(factor, sparse.csr_array(product)) for factor, product in products]
    values = np.concatenate([factor * part.data for factor, part in parts])
    rows = np.concatenate([np.repeat(np.arange(size), np.diff(part.indptr)) for _, part in parts])
    columns = np.concatenate([part.indices for _, part in parts])
    return sparse.csr_array((values, (rows, columns)), shape=parts[0][1].shape)


def _product(outer: DenseOrSparse, inner: DenseOrSparse, budget: int) -> DenseOrSparse | None:
    """The product, or None if it could have more entries than the budget."""
    entries = outer.shape[0] * inner.shape[1]
    if sparse.issparse(inner):
        left, right = sparse.csr_array(outer), sparse.csr_array(inner)
        entries = min(entries, np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
        return left @ right if entries <= budget else None
    return outer @ inner if entries <= budget else None
