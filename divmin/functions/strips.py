"""A separable function of a long vector, cut into strips whose intermediate results stay in the cache."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from divmin.expressions import Array, Data, nodes
from divmin.functions.base import Link
from divmin.functions.piecewise import Piecewise
from divmin.functions.separable import Separable

STRIP = 32_000  # Entries. A few vectors of this length fit a cache of 1 MB.


@dataclass(frozen=True, eq=False)
class Strips:
    """Σ hᵢ(sᵢ − Λ), for one Λ."""

    pieces: tuple[tuple[slice, Separable], ...]

    @staticmethod
    def of(f: Separable, size: int) -> Strips:
        if size <= 2 * STRIP or not all(can_be_cut(*each) for each in _pieces_of(f, size)):
            return Strips(((slice(None), f),))
        cuts = (slice(start, start + STRIP) for start in range(0, size, STRIP))
        return Strips(tuple((cut, f.take(cut)) for cut in cuts))  # type: ignore[arg-type]

    def __call__(self, x: Array) -> float:
        return float(np.sum([f(x[cut]) for cut, f in self.pieces]))

    def link(self, s: Array, shift: Array | float = 0.0) -> Link:
        if len(self.pieces) == 1:
            return self.pieces[0][1].link(s - shift)
        values, point, weights = np.empty(len(self.pieces)), np.empty(s.size), np.empty(s.size)
        for k, (cut, f) in enumerate(self.pieces):
            values[k], point[cut], weights[cut] = f.link(s[cut] - shift)
        return Link(float(values.sum()), point, weights)

    def totals(self, s: Array, shift: Array) -> Array:
        """Σ hᵢ′, Σ |hᵢ′| and Σ hᵢ″, at arguments within the domain."""
        totals = []
        for cut, f in self.pieces:
            point = f.derivative(reduced := s[cut] - shift)
            totals.append((point.sum(), abs(point).sum(), f.second_derivative(reduced).sum()))
        return np.sum(totals, axis=0)[:, None]


def can_be_cut(f: Separable, size: int) -> bool:
    """Whether every array in f holds one number for each entry, so that ``take`` can select among them."""
    return all(_is_by_entry(node, size) for node in nodes(f))


def _pieces_of(f: Separable, size: int) -> tuple[tuple[Separable, int], ...]:
    """The functions that share out the entries, each with its number of them."""
    if not isinstance(f, Piecewise):
        return ((f, size),)
    kept = int(np.count_nonzero(f.in_first))
    return (f.first, kept), (f.second, size - kept)


def _is_by_entry(node: object, size: int) -> bool:
    if isinstance(node, Data):
        return not node.is_parametric and node.value.shape in ((), (size,))
    values = (getattr(node, field.name) for field in fields(node))  # type: ignore[arg-type]
    return not any(isinstance(value, np.ndarray) and value.ndim for value in values)
