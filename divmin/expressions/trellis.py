"""The positions of several chains, and the sweeps along them that a chain's entropy needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from divmin.expressions.formula import Formula, Indices
from divmin.expressions.maps import Features
from divmin.expressions.phrases import Alias, Listed, Ranging, call
from divmin.expressions.storage import Array
from divmin.expressions.symbols import Symbol


@dataclass(frozen=True, eq=False)
class Trellis:
    """Chains over k labels. A vector has an entry for each first label y, then for each later pair (y′, y).

    Positions are ordered by their step along the chain and then by falling length of the chain,
    so that a sweep handles one step of all the chains at once.
    """

    lengths: Array
    k: int

    @property
    def chains(self) -> int:
        return len(self.lengths)

    @cached_property
    def positions(self) -> int:
        return int(self.lengths.sum())

    @property
    def size(self) -> int:
        return self.chains * self.k + (self.positions - self.chains) * self.k**2

    @cached_property
    def order(self) -> Array:
        """For each position, its place in the chains laid end to end."""
        step = np.concatenate([np.arange(length) for length in self.lengths])
        return np.lexsort((-np.repeat(self.lengths, self.lengths), step))

    @cached_property
    def previous(self) -> Array:
        """The position before each of the later ones."""
        return np.argsort(self.order)[self.order[self.chains :] - 1]

    @cached_property
    def last(self) -> Array:
        return np.setdiff1d(np.arange(self.positions), self.previous)

    def parts(self, x: Array) -> tuple[Array, Array]:
        """The entries of the first positions, as [chain, y], and of the later ones, as [position, y′, y]."""
        cut, k, rest = self.chains * self.k, self.k, x.shape[1:]
        return x[:cut].reshape(self.chains, k, *rest), x[cut:].reshape(len(self.previous), k, k, *rest)

    def joined(self, first: Array, later: Array) -> Array:
        return np.concatenate([first.reshape(-1, *first.shape[2:]), later.reshape(-1, *first.shape[2:])])

    def backward(self, later: Array, total: Callable[[Array, slice], Array]) -> Array:
        """βᵢ₋₁(y′) = the total over y of sᵢ(y′, y) + βᵢ(y), with β = 0 at the end of each chain."""
        beta = np.zeros((self.positions, *later.shape[2:]))
        for before, here, pairs in reversed(self.steps):
            beta[before] = total(later[pairs] + beta[here, None], pairs)
        return beta

    def forward(self, first: Array, chances: Array, added: Array | None = None) -> Array:
        """The marginals μᵢ(y′, y) = P(y′) P(y | y′) of Markov chains, with more mass ``added`` on the way."""
        singles = np.empty((self.positions, *first.shape[1:]))
        later = np.zeros(chances.shape) if added is None else added
        singles[: self.chains] = first
        for before, here, pairs in self.steps:
            later[pairs] += singles[before, :, None] * chances[pairs]
            singles[here] = later[pairs].sum(axis=1)
        return self.joined(first, later)

    @cached_property
    def arriving(self) -> sparse.csr_array:
        """The matrix that takes μ to Σ_y′ μᵢ(y′, y), with a row for each position i and label y."""
        k, rows = self.k, np.arange(self.positions * self.k).reshape(-1, self.k)
        rows = self.joined(rows[: self.chains], np.repeat(rows[self.chains :, None], k, axis=1))
        return sparse.csr_array((np.ones(self.size), (rows, np.arange(self.size))))

    @cached_property
    def leaving(self) -> sparse.csr_array:
        """The matrix that takes a number for each position and label to the pairs (y′, y) that leave it."""
        columns = np.repeat(self.previous[:, None] * self.k + np.arange(self.k), self.k)
        entries = np.ones(columns.size), columns, np.arange(columns.size + 1)
        return sparse.csr_array(entries, shape=(columns.size, self.positions * self.k))

    @cached_property
    def steps(self) -> list[tuple[slice, slice, slice]]:
        """For each later step: the positions before it, its own, and its own counted among the later ones."""
        counts = np.bincount(self.lengths)[::-1].cumsum()[::-1][1:]
        starts = np.cumsum(counts) - counts
        return [
            (slice(a, a + n), slice(b, b + n), slice(b - self.chains, b - self.chains + n))
            for a, b, n in zip(starts, starts[1:], counts[1:], strict=False)
        ]


@dataclass(frozen=True, eq=False)
class PairFeatures(Features):
    """The rows ψᵢ(y′, y) of a trellis."""

    def row(self, at: Indices) -> Formula:
        return Alias(at_pair(self.entries.formula), super().row(at))

    def notation(self, x: Formula) -> Formula:
        image = super().notation(x)
        if not self.transposed:
            return image
        terms = over_pairs(at_pair(x.unsigned) * at_pair(self.entries.formula))
        return -Alias(terms, -image) if x.is_negative else Alias(terms, image)


POSITION, LABEL, EARLIER_LABEL = Symbol("i"), Symbol("y"), Symbol("y′")


def at_pair(x: Formula) -> Formula:
    """xᵢ(y′, y)."""
    return call(x.at(POSITION), EARLIER_LABEL, LABEL)


def over_pairs(entry: Formula) -> Formula:
    return Ranging("Σ", POSITION, Ranging("Σ", Listed((EARLIER_LABEL, LABEL)), entry))
