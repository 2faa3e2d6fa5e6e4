"""The local maxima of a function between the nodes of a grid, by pattern search."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy  # It loads a submodule on first use, and scipy.ndimage is slow to import.

from divmin.expressions import Array
from divmin.quadrature.rules import Grid, Rule

STEPS = (0, -1, -0.5, 0.5, 1)  # The pattern on each axis. 0 comes first, so that a tie stays where it is.
MOST_TRIALS = 4000  # Evaluations in one round, over all the maxima that are followed.
HALVINGS = 48  # They take the pattern from the size of a cell down to nearly its rounding.


class Maxima(NamedTuple):
    """For each maximum: the node at which it was seen, its place, and the volume that was searched."""

    nodes: Array
    points: Array
    volumes: Array


def local_maxima(grid: Grid, height: Callable[[Rule], Array]) -> Maxima:
    """The nodes that are at least as high as their neighbours, each followed uphill within two cells."""
    heights = np.nan_to_num(grid.tabulated(height), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    tops = np.flatnonzero(
        (heights == scipy.ndimage.maximum_filter(heights, 3, mode="nearest")) & (heights > -np.inf)
    )
    pattern = np.array(list(product(STEPS, repeat=len(grid.shape))))
    with np.errstate(all="ignore"):
        # The first to be followed are those that would be highest if they rose as far again.
        hoped_for = 2 * heights.flat[tops] - scipy.ndimage.minimum_filter(heights, 5, mode="nearest").flat[tops]
    index = np.unravel_index(tops[np.argsort(-hoped_for)[: MOST_TRIALS // len(pattern)]], grid.shape)
    places = [line.anchors + line.offsets for line in grid.lines]
    low, nodes, high = (
        np.column_stack([t[np.clip(i + step, 0, t.size - 1)] for t, i in zip(places, index, strict=True)])
        for step in (-2, 0, 2)
    )
    best, reach = nodes, np.maximum(high - nodes, nodes - low)
    for _ in range(HALVINGS if len(nodes) else 0):
        trials = np.clip(best[:, None] + reach[:, None] * pattern, low[:, None], high[:, None])
        found = np.nan_to_num(height(Rule.at(np.vstack(trials))), nan=-np.inf).reshape(len(best), -1)
        best, reach = trials[np.arange(len(best)), found.argmax(axis=1)], reach / 2
    return Maxima(nodes, best, np.prod(high - low, axis=1))
