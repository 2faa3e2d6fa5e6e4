"""A heat map of a coupling or of a matrix."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.language.coupling import Coupling
from divmin.language.matrices import PSDMatrix
from divmin.plots.canvas import axes, require_result, text
from divmin.problem import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 30  # Labels on a side, beyond which only some are shown.
MOST_WRITTEN = 10  # Rows and columns up to which each cell shows its number.
NEGLIGIBLE = 1e-6  # An entry below this share of the largest is the solver's noise, and is written as 0.


def heatmap(result: Result, unknown: Coupling | PSDMatrix | None = None, *, ax: Axes | None = None) -> Axes:
    """A cell for each entry of a Coupling or a PSDMatrix. By default it is the first such unknown."""
    if unknown is None:
        unknown = next((each for each in require_result(result).declaration.unknowns if is_table(each)), None)
    if not is_table(unknown):
        raise ModelError("A heat map needs a Coupling or a PSDMatrix. For other weights use dm.plots.weights.")
    table = pd.DataFrame(require_result(result)[unknown])
    values, ax = table.to_numpy(), axes(ax)
    top, is_plan = abs(values).max() or 1.0, isinstance(unknown, Coupling)
    image = ax.imshow(
        values, "Blues" if is_plan else "RdBu", aspect="auto", vmin=0 if is_plan else -top, vmax=top
    )
    ax.figure.colorbar(image, ax=ax, label="mass" if is_plan else "entry")
    for axis, labels in (ax.yaxis, table.index), (ax.xaxis, table.columns):
        step = ceil(len(labels) / MOST_TICKS)
        if step == 1 or not isinstance(labels, pd.RangeIndex):
            axis.set_ticks(range(0, len(labels), step), [text(label, 20) for label in labels[::step]])
    if not isinstance(table.columns, pd.RangeIndex) and table.shape[1] > 4:
        ax.tick_params(axis="x", labelrotation=90)
    if max(values.shape) <= MOST_WRITTEN:
        for (i, j), value in np.ndenumerate(values):
            number = f"{value:.3g}" if abs(value) > NEGLIGIBLE * top else "0"
            colour = "white" if abs(value) > 0.6 * top else "black"
            ax.text(j, i, number, color=colour, ha="center", va="center", fontsize="x-small")
    kind = "Coupling" if is_plan else "Matrix"
    ax.set(title=f"{kind} {text(unknown.variable.label)}", xlabel="column", ylabel="row")
    return ax


def is_table(unknown: object) -> TypeGuard[Coupling | PSDMatrix]:
    return isinstance(unknown, Coupling | PSDMatrix)
