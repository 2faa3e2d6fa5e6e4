"""What the pictures share: colours, axes, and users' text kept as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from divmin.errors import ModelError
from divmin.problem import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PRIOR, SOLUTION, TARGET, REACHABLE, WITNESS = "#7d8590", "#0b62b5", "#d97a00", "#e3eaf2", "#b3261e"


def axes(ax: Axes | None, height: float = 4.2) -> Axes:
    """The given axes, or those of a new figure of this height in inches."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return plain(pyplot.subplots(figsize=(6.6, height), layout="constrained")[1])


def plain(ax: Axes) -> Axes:
    """The axes without their top and right frame."""
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes) -> None:
    """Draws the legend under the axes, where it hides nothing, in as many columns as fit there."""
    from matplotlib.transforms import ScaledTranslation

    longest = max(map(len, ax.get_legend_handles_labels()[1]), default=0)
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    # In small type an entry takes 0.4 inches for its handle, and 0.045 for each letter.
    columns = max(1, int(inches / (0.4 + 0.045 * longest)))
    below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        fontsize="small",
    )


def text(label: object, most: int = 32) -> str:
    """A user's label, on one line, which matplotlib will neither take for mathematics nor hide."""
    words = "".join(c if c.isprintable() else " " for c in str(label))
    words = words if len(words) <= most else words[: most // 2] + "…" + words[1 - most // 2 :]
    return (" " + words if words.startswith("_") else words).replace("$", r"\$")


def require_result(result: object) -> Result:
    if not isinstance(result, Result):
        raise ModelError(f"A plot takes a result, not a {type(result).__name__}. Pass problem.solve().")
    return result
