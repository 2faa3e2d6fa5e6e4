"""The plots as figures of their own, drawn without pyplot, so that no window system is needed."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from divmin import plots
from divmin.plots.canvas import plain
from divmin.plots.moments import Moments, is_solved
from divmin.problem import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def of_result(result: Result) -> Iterator[tuple[str, str]]:
    """Each picture that applies, with its caption, as an address that holds it."""
    moments = Moments(result)
    count = 0 if moments.declared.empty else len(moments.table)
    pictures: list[tuple[bool, Any, float, str]] = [
        (is_solved(result), plots.weights, 4.2, "The prior and the solution."),
        (
            count > 0,
            plots.balance,
            max(4.2, 2 + 0.2 * min(count, 30)),
            "Each feature, and the range it is allowed.",
        ),
        (
            count > 1,
            plots.polytope,
            5.2,
            "What weights can reach, and what the targets allow.",
        ),
        (count > 1, partial(plots.polytope, zoom=True), 5.2, "The same, near the target."),
    ]
    for applies, draw, height, caption in pictures:
        if applies:
            draw(result, ax=plain((figure := _figure(6.4, height)).subplots()))
            save(figure, buffer := io.BytesIO(), format="svg", metadata={"Date": None})
            yield caption, "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def of_path(results: list[Result]) -> Figure:
    figure = _figure(11, 4.6)
    for show, ax in zip(("value", "multipliers"), figure.subplots(1, 2), strict=True):
        plots.path(results, show, ax=plain(ax))
    return figure


def save(figure: Figure, file: Any, **options: Any) -> None:
    """SVG keeps its text as text, so a browser finds the glyphs that matplotlib's font lacks."""
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "divmin"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(file, dpi=150, **options)


def _figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")
