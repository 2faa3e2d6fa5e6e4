"""The plots as figures of their own, drawn without pyplot, so that no window system is needed."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from divmin import plots
from divmin.plots.canvas import plain
from divmin.problem import Result
from divmin.problem.account import MOST_LISTED

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def of_result(result: Result) -> dict[str, list[tuple[str, str]]]:
    """For each section of the page, pairs of a caption and the data: address of an SVG picture."""
    balance = result.features
    count = 0 if balance.declared.empty else len(balance.table)
    found: dict[str, list[tuple[str, str]]] = {"targets": [], "weights": [], "mathematics": []}
    if count > 0:
        height = max(3.2, 2 + 0.2 * min(count, 30))
        found["targets"].append(("Each feature against its target.", _drawn(plots.balance, result, height)))
    if result.status.has_solution:
        if balance.p.support.size > MOST_LISTED:
            found["weights"].append(("How many points have each weight.", _drawn(plots.histogram, result, 4.2)))
        found["weights"].append(("The prior and the solution.", _drawn(plots.weights, result, 4.2)))
    if count > 1:
        found["mathematics"] = [
            ("What weights can reach, and what the targets allow.", _drawn(plots.polytope, result, 5.2)),
            ("The same, near the target.", _drawn(partial(plots.polytope, zoom=True), result, 5.2)),
        ]
    return found


def of_path(results: list[Result]) -> Figure:
    figure = _figure(11, 4.6)
    for show, ax in zip(("value", "multipliers"), figure.subplots(1, 2), strict=True):
        plots.path(results, show, ax=plain(ax))
    return figure


def save(figure: Figure, file: Path | io.BytesIO, **options: Any) -> None:
    """Writes the figure. SVG keeps its text as text, so a browser finds glyphs that matplotlib lacks."""
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "divmin"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(file, dpi=150, **options)


def _drawn(draw: Callable[..., object], result: Result, height: float) -> str:
    figure, buffer = _figure(6.4, height), io.BytesIO()
    draw(result, ax=plain(figure.subplots()))
    save(figure, buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")
