"""Quadrature rules. A node is an anchor and an offset, so that it can lie nearer an end than any float."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import eval_legendre, roots_jacobi, roots_legendre

from divmin.expressions import Array

CHUNK = 50_000  # Nodes that are evaluated at once, which bounds the memory.
CLOSE = 1e-6  # An offset below this share of its anchor loses six digits or more when the two are added.
INSET = 1e-14  # How far inside a panel its end nodes lie, so that they are never on a pole.


class Stencil(NamedTuple):
    """Nodes and weights on [0, 1]."""

    nodes: Array
    weights: Array


@cache
def gauss(order: int) -> Stencil:
    x, w = roots_legendre(order)
    return Stencil((x + 1) / 2, w / 2)


@cache
def lobatto(order: int, pieces: int = 1) -> Stencil:
    """A composite Gauss–Lobatto rule. Its end nodes see a jump or a pole that hides from a Gauss rule."""
    x = np.concatenate([[-1], roots_jacobi(order - 2, 1, 1)[0] if order > 2 else [], [1]])
    w = 1 / (order * (order - 1) * eval_legendre(order - 1, x) ** 2)
    x = np.clip((x + 1) / 2, INSET * pieces, 1 - INSET * pieces)
    return Stencil((np.arange(pieces)[:, None] + x).ravel() / pieces, np.tile(w, pieces) / pieces)


@dataclass(frozen=True, eq=False)
class Rule:
    """∫ g ≈ Σ wᵢ g(tᵢ), with tᵢ = anchorᵢ + offsetᵢ, a row for each node.

    Attributes:
        grain: how many floats from an anchor a function is still evaluated.
    """

    anchors: Array
    offsets: Array
    weights: Array
    grain: int = 64

    @staticmethod
    def at(points: Array) -> Rule:
        """Plain points, each of weight 1."""
        return Rule(np.zeros_like(points), points, np.ones(len(points)))

    @property
    def size(self) -> int:
        return self.weights.size

    @cached_property
    def points(self) -> Array:
        return self.anchors + self.offsets

    def take(self, kept: Array | np.bool) -> Rule:
        return Rule(self.anchors[kept], self.offsets[kept], self.weights[kept], self.grain)

    def with_node(self, point: Array) -> Rule:
        """With one more place for mass, of average weight. It is then no rule for integrals."""
        anchors, offsets = np.vstack([self.anchors, 0 * point]), np.vstack([self.offsets, point])
        return Rule(anchors, offsets, np.append(self.weights, self.weights.mean()), self.grain)

    def sample(self, function: Callable[[Array], Array], positive: bool = False) -> Array:
        """The function at each node. Where floats are too coarse, it is continued as a + c log(distance).

        That is exact for smooth and for logarithmic features. A ``positive`` function is continued as a power.
        """
        with np.errstate(all="ignore"):
            close = abs(self.offsets) < CLOSE * abs(self.anchors)
            if not close.any():
                return function(self.points)
            axis = int(close.any(axis=0).argmax())
            rows = close[:, axis]
            anchor, offset = self.anchors[rows, axis], self.offsets[rows, axis]
            near = anchor + np.sign(offset) * np.maximum(abs(offset), self.grain * np.spacing(abs(anchor)))
            far = anchor + 1.5 * (near - anchor)
            values = np.array(self._moved(rows, axis, near).sample(function, positive))
            others = self._moved(rows, axis, far).take(rows).sample(function, positive)
            share = np.log(offset / (near - anchor)) / np.log((far - anchor) / (near - anchor))
            share = share.reshape(-1, *(1,) * (values.ndim - 1))
            if positive:
                values[rows] *= np.where(values[rows] * others > 0, others / values[rows], 1) ** share
            else:
                values[rows] += share * (others - values[rows])
            return values

    def _moved(self, rows: Array, axis: int, places: Array) -> Rule:
        anchors, offsets = self.anchors.copy(), self.offsets.copy()
        anchors[rows, axis], offsets[rows, axis] = 0, places
        return replace(self, anchors=anchors, offsets=offsets)


class Line(NamedTuple):
    """A rule on one axis, in increasing order, with the panel of each node."""

    anchors: Array
    offsets: Array
    weights: Array
    panels: Array


@dataclass(frozen=True, eq=False)
class Grid:
    """The product of a rule on each axis."""

    lines: tuple[Line, ...]
    grain: int = 64

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(line.weights.size for line in self.lines)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def rule(self) -> Rule:
        anchors, offsets = (
            np.stack(np.meshgrid(*(line[k] for line in self.lines), indexing="ij", copy=False), axis=-1)
            for k in (0, 1)
        )
        weights = reduce(np.multiply.outer, (line.weights for line in self.lines)).ravel()
        return Rule(anchors.reshape(self.size, -1), offsets.reshape(self.size, -1), weights, self.grain)

    def chunks(self) -> Iterator[Grid]:
        height = max(CHUNK * self.shape[0] // self.size, 1)
        for start in range(0, self.shape[0], height):
            first = Line(*(part[start : start + height] for part in self.lines[0]))
            yield replace(self, lines=(first, *self.lines[1:]))

    def tabulated(self, function: Callable[[Rule], Array]) -> Array:
        """A number for each node, in the shape of the grid."""
        return np.concatenate([function(chunk.rule) for chunk in self.chunks()]).reshape(self.shape)

    def by_panel(self, terms: Callable[[Rule], Array], axis: int, panels: int) -> Array:
        """The sums of each column of the terms, over the slab of each panel of one axis."""
        total = None
        for chunk in self.chunks():
            values = terms(chunk.rule).T.reshape(-1, *chunk.shape)
            total = np.zeros((panels, len(values))) if total is None else total
            others = tuple(k + 1 for k in range(len(self.lines)) if k != axis)
            np.add.at(total, chunk.lines[axis].panels, values.sum(axis=others).T)
        assert total is not None
        return total
