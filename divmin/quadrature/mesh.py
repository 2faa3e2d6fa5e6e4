"""Panels that cover a box, and the window of them in which the mass lies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from divmin.expressions import Array
from divmin.quadrature.rules import CLOSE, Grid, Line, Stencil, gauss, lobatto

# The edges of the panels towards an infinite end. They stop at 10⁷⁷, whose fourth power nearly overflows.
TAIL = 2.0 ** np.array([0, 1, 2, 3, 5, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])
DEPTHS = np.array([1e-20, 1e-60, 1e-150, 1e-300])  # How near an anchor a pole is looked for, in panel widths.
GRADED = 4.5  # A panel whose ends differ by more than this factor is integrated, and cut, in log |offset|.
DEEPEST_CUT = 1e-20  # One cut comes no nearer to an anchor than this share of the panel.
NEAREST_CUT = 1e-280  # Nearer to an anchor than this, the weights of the nodes would underflow.
NARROWEST = 1e-14  # Relative to its offset, a narrower panel has too few floats for its nodes.

# Numbers of nodes, in one, two and three dimensions. Each keeps a step to about a second.
MOST_NODES = (20_000, 1_000_000, 2_500_000)
FINE_NODES = (1e5, 1e6, 1e6)
PROBE_NODES = (2e3, 2e4, 5e4)


@dataclass(frozen=True, eq=False)
class Axis:
    """Panels from anchor + start to anchor + stop, in order. The anchors are 0 and the finite ends.

    A panel that spans a large factor is integrated in log |offset|, where powers are smooth.
    """

    ends: tuple[float, float]
    anchor: Array
    start: Array
    stop: Array
    window: range

    @staticmethod
    def over(lo: float, hi: float, scale: float) -> Axis:
        """An infinite end is followed to 10⁷⁷, and the window reaches 4·scale towards it."""
        tail = np.concatenate([[0], scale * TAIL[scale * TAIL < TAIL[-1] / 2], [max(TAIL[-1], 8 * scale)]])
        panels = []
        for a, b in pairwise([lo, 0.0, hi] if lo < 0 < hi else [lo, hi]):
            if a == -np.inf:
                panels += [(b, *edges) for edges in pairwise(-tail[::-1])]
            elif b == np.inf:
                panels += [(a, *edges) for edges in pairwise(tail)]
            else:
                panels += [(a, 0, (b - a) / 2), (b, (a - b) / 2, 0)]
        beyond = max(tail.size - 4, 0)
        window = range(beyond * (lo == -np.inf), len(panels) - beyond * (hi == np.inf))
        anchor, start, stop = np.array(panels).T
        return Axis((lo, hi), anchor, start, stop, window)

    @property
    def count(self) -> int:
        return self.anchor.size

    @property
    def span(self) -> tuple[float, float]:
        """The ends of the window."""
        first, last = self.window[0], self.window[-1]
        return float(self.anchor[first] + self.start[first]), float(self.anchor[last] + self.stop[last])

    def line(self, stencil: Stencil, panels: range) -> Line:
        start, stop, x = self.start[panels, None], self.stop[panels, None], stencil.nodes
        with np.errstate(all="ignore"):
            rate = np.log(stop / start)
            graded = np.isfinite(rate) & (abs(rate) > np.log(GRADED))
            offsets = np.where(graded, start * np.exp(rate * x), start * (1 - x) + stop * x)
            weights = stencil.weights * np.where(graded, offsets * rate, stop - start)
        index = np.repeat(panels, x.size)
        return Line(self.anchor[index], offsets.ravel(), weights.ravel(), index)

    @property
    def is_anchored(self) -> Array:
        """Which panels touch their anchor."""
        return (self.start == 0) | (self.stop == 0)

    @property
    def blur(self) -> Array:
        """The spacing of floats in each panel, relative to its width. No rule is more accurate than that."""
        far = np.maximum(abs(self.start), abs(self.stop))
        return np.spacing(far + abs(self.anchor) * (far > CLOSE * abs(self.anchor))) / (self.stop - self.start)

    def deepened(self, line: Line) -> Line:
        """With further nodes very near each anchor, where a feature may have a pole."""
        panels = np.repeat(np.flatnonzero(self.is_anchored), DEPTHS.size)
        widths = (self.start + self.stop)[panels]
        offsets = np.sign(widths) * np.maximum(abs(widths) * np.resize(DEPTHS, panels.size), DEPTHS[-1])
        extra = Line(self.anchor[panels], offsets, abs(offsets), panels)
        both = Line(*(np.concatenate(pair) for pair in zip(line, extra, strict=True)))
        return Line(*(part[np.lexsort((both.offsets, both.panels))] for part in both))

    def widened(self, by: int = 1) -> Axis:
        return replace(
            self, window=range(max(self.window.start - by, 0), min(self.window.stop + by, self.count))
        )

    def halved(self, chosen: Array) -> Axis:
        """The chosen panels cut in two. One at an anchor is cut ever nearer to it, to reach a pole quickly."""
        near, far = np.sort(abs(np.array([self.start, self.stop])), axis=0)
        middle = np.where(far > GRADED * near, np.sqrt(near) * np.sqrt(far), (near + far) / 2)
        outer = np.array([far[self.window][self.anchor[self.window] == a].max(initial=0) for a in self.anchor])
        inner = far * np.clip(far / np.maximum(outer, far), DEEPEST_CUT, 0.5)
        cuts = np.where(near > 0, middle, inner)
        usable = chosen & (cuts > NEAREST_CUT) & (far - near > NARROWEST * far)
        return self._cut(np.flatnonzero(usable), (np.sign(self.start + self.stop) * cuts)[usable])

    def cut_at(self, place: float) -> Axis:
        offset = place - self.anchor
        panels = np.flatnonzero((self.start < offset) & (offset < self.stop))
        return self._cut(panels, offset[panels])

    def _cut(self, panels: Array, cuts: Array) -> Axis:
        first, last = (end + int(np.sum(panels < end)) for end in (self.window.start, self.window.stop))
        anchor = np.insert(self.anchor, panels, self.anchor[panels])
        start, stop = np.insert(self.start, panels + 1, cuts), np.insert(self.stop, panels, cuts)
        return Axis(self.ends, anchor, start, stop, range(first, last))


@dataclass(frozen=True, eq=False)
class Mesh:
    """An axis for each dimension. Its ``grid`` is solved on, and its ``finer`` grid is checked on."""

    axes: tuple[Axis, ...]

    @staticmethod
    def over(box: Array, scales: Array | float = 1.0) -> Mesh:
        pairs = zip(box.tolist(), np.broadcast_to(scales, len(box)).tolist(), strict=True)
        return Mesh(tuple(Axis.over(lo, hi, scale) for (lo, hi), scale in pairs))

    @property
    def order(self) -> int:
        return 10 if len(self.axes) == 3 else 12

    @property
    def grid(self) -> Grid:
        """Gauss-Legendre nodes in each panel of the window."""
        return self.sampled(gauss(self.order))

    @property
    def finer(self) -> Grid:
        """Gauss-Lobatto nodes of a higher order, which share nothing with ``grid``."""
        return replace(self.sampled(self.fine_stencil(thorough=True)), grain=1024)

    @property
    def is_affordable(self) -> bool:
        return self.grid.size <= MOST_NODES[len(self.axes) - 1]

    @property
    def width(self) -> float:
        return max(axis.span[1] - axis.span[0] for axis in self.axes)

    def fine_stencil(self, thorough: bool) -> Stencil:
        """If ``thorough``, each panel is cut into as many pieces as ``FINE_NODES`` allows."""
        dimensions, order = len(self.axes), self.order + 4
        panels = np.prod([len(axis.window) for axis in self.axes]) ** (1 / dimensions)
        pieces = int(FINE_NODES[dimensions - 1] ** (1 / dimensions) / (panels * order))
        return lobatto(order, max(pieces, 1) if thorough else 1)

    def sampled(self, stencil: Stencil) -> Grid:
        return Grid(tuple(axis.line(stencil, axis.window) for axis in self.axes))

    def probe(self, thorough: bool = False) -> Grid:
        """A few nodes in every panel of the whole domain."""
        budget = FINE_NODES if thorough else PROBE_NODES
        each = budget[len(self.axes) - 1] ** (1 / len(self.axes))
        lines = []
        for axis in self.axes:
            count = int(each / axis.count)
            stencil = lobatto(min(count, 8), max(count // 8, 1)) if count > 1 else gauss(1)
            line = axis.line(stencil, range(axis.count))
            lines.append(axis.deepened(line) if thorough else line)
        return Grid(tuple(lines))

    def widened(self, by: int = 1) -> Mesh:
        return Mesh(tuple(axis.widened(by) for axis in self.axes))

    def cut_at(self, point: Array) -> Mesh:
        return Mesh(tuple(axis.cut_at(place) for axis, place in zip(self.axes, point, strict=True)))

    def __str__(self) -> str:
        return " × ".join("[{:.3g}, {:.3g}]".format(*axis.span) for axis in self.axes)
