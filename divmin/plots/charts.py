"""The weights, the balance of the features, and the path over ε."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array
from divmin.functions import Ball, Box
from divmin.language.density import Masses
from divmin.language.lowering import ReportedTerm
from divmin.language.unknowns import Weights
from divmin.plots.canvas import PRIOR, SOLUTION, TARGET, axes, legend, require_result, text
from divmin.plots.heat import heatmap, is_table
from divmin.problem import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# What a picture can hold and still be read.
MOST_BARS, MOST_MARKS, MOST_CURVES = 30, 3000, 10
# Weights that differ by less than this share, the default tolerance of the gap, are drawn as equal.
EQUAL = 1e-7
# A density is drawn without this much mass at each end, since a rule's tails reach very far.
TAIL_MASS = 1e-5
# A prior is drawn as a density if its mass is this close to 1.
UNIT_MASS = 1e-3
_MARKERS = {"infeasible": "x", "unbounded": "v", "unverified": "$?$", "degenerate": "d"}


def weights(result: Result, *, ax: Axes | None = None) -> Axes:
    """The prior q against the solution p, with the effective sample size (Σ pᵢ)²/Σ pᵢ².

    A few points get bars. Many are drawn along the support if that is a line, in order of weight if the
    prior is uniform, and otherwise as p against q. A Density on an interval is drawn as a curve,
    and a Coupling or a PSDMatrix as a heat map.
    """
    unknowns = require_result(result).declaration.unknowns
    if unknowns and is_table(unknowns[0]):
        return heatmap(result, ax=ax)
    table = result.weights
    if unknowns and isinstance(unknowns[0], Masses):
        return _density(ax, unknowns[0], table)
    q, p = table["prior"].to_numpy(float), table["weight"].to_numpy(float)
    ax = axes(ax)
    shown = np.argsort(p)[np.unique(np.linspace(0, p.size - 1, MOST_MARKS).astype(int))]
    t = _support_on_a_line(result, table)
    if p.size <= MOST_BARS:
        _bars(ax, table if t is None else table.set_axis([f"{each:g}" for each in t]))
    elif t is not None:
        shown = np.argsort(t)[:: ceil(p.size / MOST_MARKS)]
        _curves(ax, t[shown], q[shown], p[shown], "point")
    elif np.isnan(q).any() or np.ptp(q) == 0:
        _curves(ax, np.linspace(1, p.size, shown.size), q[shown], p[shown], "points, in order of weight")
    else:
        diagonal = [q.min(), q.max()]
        ax.plot(diagonal, diagonal, color=PRIOR, linestyle="--", label="unchanged")
        ax.scatter(q[shown], p[shown], s=12, color=SOLUTION, alpha=0.6, linewidths=0, label="a point")
        scale = "log" if min(q.min(), p.min()) > 0 and q.max() > 20 * q.min() else "linear"
        ax.set(xlabel="prior", ylabel="solution", xscale=scale, yscale=scale)
    size = f": effective sample size {result.effective_sample_size:,.1f} of {p.size:,}"
    ax.set_title(f"Weights{size}" if p.sum() > abs(p).sum() / 2 else "Weights")
    legend(ax)
    return ax


def histogram(result: Result, *, ax: Axes | None = None) -> Axes:
    """How many points have each weight, with an outline of the same for the prior unless that is uniform."""
    table, ax = require_result(result).weights, axes(ax)
    q, p = table["prior"].to_numpy(float), table["weight"].to_numpy(float)
    is_compared = np.ptp(q) > 0 and 0.5 < q.sum() / (p.sum() or 1) < 2
    values = np.concatenate([p, q]) if is_compared else p
    is_flat = np.ptp(values) <= EQUAL * abs(values).max()
    bins = int(np.clip(np.sqrt(p.size), 5, 40))
    edges = np.histogram_bin_edges(values, bins, (0, 2 * abs(p).max() or 1) if is_flat else None)
    ax.hist(p, list(edges), color=SOLUTION, rwidth=0.92, label="solution")
    if is_compared:
        ax.hist(q, list(edges), color=PRIOR, histtype="step", linewidth=1.4, label="prior")
    ax.locator_params(axis="x", nbins=6)
    ax.set(xlabel="weight", ylabel="points", title="Histogram of the weights")
    legend(ax)
    return ax


def balance(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each feature's (moment − target)/sd before and after, with the range that its constraint allows.

    The standard deviation is under the prior, times the mass. Of many features the 30 worst are drawn.
    Without a solution there is only the "before".
    """
    table = require_result(result).features.table
    scaled = (
        table[["before", "after", "lower", "upper"]].sub(table["target"], axis=0).div(table["unit"], axis=0)
    )
    scaled = scaled.loc[scaled["before"].abs().nlargest(MOST_BARS).index.sort_values()]
    y, ax = np.arange(len(scaled)), axes(ax, 2 + 0.26 * len(scaled))
    finite = scaled.to_numpy()[np.isfinite(scaled.to_numpy())]
    reach = 1.12 * abs(finite).max() or 1.0
    lower, upper = scaled["lower"].clip(-reach), scaled["upper"].clip(None, reach)
    if (upper > lower).any():
        ax.barh(y, upper - lower, 0.7, lower, color=TARGET, alpha=0.25, linewidth=0, label="allowed")
    ax.axvline(0, color=TARGET, linewidth=1)
    ax.plot(scaled["before"], y, "o", color=PRIOR, markerfacecolor="white", label="before")
    if result.status.has_solution:
        ax.hlines(y, scaled["before"], scaled["after"], color=PRIOR, linewidth=0.8, zorder=1.5)
        ax.plot(scaled["after"], y, "o", color=SOLUTION, label="after")
    ax.set_yticks(y, [text(name) for name in table["feature"][scaled.index]])
    ax.set(
        xlim=(-reach, reach),
        ylim=(y.size - 0.4, -0.6),
        xlabel="difference from the target, in standard deviations",
    )
    ax.set_title(
        f"Balance: the {y.size} worst of {len(table):,} features" if y.size < len(table) else "Balance"
    )
    legend(ax)
    return ax


def path(results: Iterable[Result], show: str = "value", *, ax: Axes | None = None) -> Axes:
    """The "value" or the "multipliers" of ``problem.path(...)`` against ε, or against a ball's ρ.

    Radii without a solution are marked on the axis. Of many multipliers the 10 largest are drawn.
    """
    if show not in ("value", "multipliers"):
        raise ModelError(f"A path has no {show!r} to show. {did_you_mean(show, ('value', 'multipliers'))}")
    listed = [require_result(each) for each in results] if isinstance(results, Iterable) else []
    k, radii = _varied_radius(listed)
    listed, radii = [listed[i] for i in np.argsort(radii)], np.sort(radii)
    solved, ax = np.array([each.status.has_solution for each in listed]), axes(ax)
    if show == "value":
        values = np.where(solved, [each.value for each in listed], np.nan)
        ax.plot(radii, values, ".-", color=SOLUTION, label="optimal value")
    else:
        _multipliers(ax, radii, listed, k)
    for status, marker in _MARKERS.items():
        if (at := radii[[each.status == status for each in listed]]).size:
            edge = ax.get_xaxis_transform()
            ax.plot(
                at,
                0 * at,
                linestyle="",
                marker=marker,
                color=TARGET,
                transform=edge,
                clip_on=False,
                label=status,
            )
    looks_geometric = 0 < 200 * radii[0] < radii[-1] and np.median(radii) < radii[-1] / 8
    ax.set_xscale("log" if looks_geometric else "linear")
    radius, multiplier = ("ε", "φ") if k < len(listed[0].declaration.reported_terms) else ("ρ", "of the ball")
    ylabel = "value" if show == "value" else f"multiplier {multiplier}"
    ax.set(xlabel=radius, ylabel=ylabel, title=f"The {show} along the path")
    legend(ax)
    return ax


def _bars(ax: Axes, table: pd.DataFrame) -> None:
    """Draws a pair of bars for each point. They are horizontal if the labels need the room."""
    x, names = np.arange(len(table)), [text(label) for label in table.index]
    is_horizontal = len(names) * max(map(len, names)) > 60
    bar, along, across = (ax.barh, ax.yaxis, ax.xaxis) if is_horizontal else (ax.bar, ax.xaxis, ax.yaxis)
    if table["prior"].notna().all():
        bar(x - 0.2, table["prior"], 0.4, color=PRIOR, alpha=0.55, label="prior")
    bar(x + 0.2, table["weight"], 0.4, color=SOLUTION, label="solution")
    along.set_ticks(x, names, fontsize="x-small" if len(names) > 15 else None)
    along.set(inverted=is_horizontal, label_text="" if is_horizontal else "point")
    across.set_label_text("weight")


def _curves(ax: Axes, x: Array, q: Array, p: Array, name: str) -> None:
    if not np.isnan(q).any():
        ax.plot(x, q, color=PRIOR, linestyle="--", label="prior")
    ax.plot(x, p, color=SOLUTION, label="solution")
    ax.set(xlabel=name, ylabel="weight")
    ax.set_ylim(bottom=0 if p.min() >= 0 else None)


def _density(ax: Axes | None, masses: Masses, table: pd.DataFrame) -> Axes:
    """Draws p(t) = mass/weight at the nodes of the rule, and the prior if that is a density."""
    if masses.rule.points.shape[1] > 1:
        raise ModelError("A Density on a box is not drawn. Evaluate result[p] on a grid.")
    t, q, p = masses.rule.points[:, 0], table["prior"].to_numpy(float), table["weight"].to_numpy(float)
    order = np.argsort(t)
    first, last = np.searchsorted(np.cumsum(p[order]), [TAIL_MASS, 1 - TAIL_MASS])
    shown = order[first : last + 1]
    if not abs(q.sum() - 1) < UNIT_MASS:
        q = np.full(q.size, np.nan)
    ax = axes(ax)
    _curves(ax, t[shown], (q / masses.rule.weights)[shown], (p / masses.rule.weights)[shown], "t")
    ax.set(title="The density", ylabel="density")
    legend(ax)
    return ax


def _support_on_a_line(result: Result, table: pd.DataFrame) -> Array | None:
    """The support, if it is distinct numbers."""
    unknowns = result.declaration.unknowns
    if not unknowns or not isinstance(unknowns[0], Weights):
        return None
    support = unknowns[0].support
    points = support.points if support.has_points else None
    index = support.index
    t = np.asarray(index if index is not None and index.name == "t" else points)
    return t if t.shape == (len(table),) and t.dtype.kind in "iuf" and np.unique(t).size == t.size else None


def _radius(result: Result, reported: ReportedTerm) -> float:
    region = result.features.region(reported)
    if isinstance(region, Box):
        return float(np.max(region.upper.value))
    return float(region.radius.value) if isinstance(region, Ball) else 0.0


def _varied_radius(results: list[Result]) -> tuple[int, Array]:
    """The radius that differs among the results: its place among the terms and balls, and its values."""
    radii = [
        [
            *(_radius(each, reported) for reported in each.declaration.reported_terms),
            *(ball.bound for ball in each.features.declaration.balls),
        ]
        for each in results
    ]
    if len({len(each) for each in radii}) == 1:
        for k, column in enumerate(np.array(radii).T):
            if (column != column[0]).any():
                return k, column
    raise ModelError(
        "The results do not differ in ε. Pass problem.path(constraint, eps_values), for two or more."
    )


def _multipliers(ax: Axes, radii: Array, results: list[Result], k: int) -> None:
    declaration = results[0].declaration
    if k >= len(declaration.reported_terms):
        ball = declaration.balls[k - len(declaration.reported_terms)]
        slopes = [each[ball.key] if each.status == "verified" else np.nan for each in results]
        ax.plot(radii, slopes, ".-", label="∂value/∂ρ")
        return
    reported = declaration.reported_terms[k]
    prices = np.full((len(results), reported.residual.affine.size), np.nan)
    for i, each in enumerate(results):
        if each.status == "verified":
            prices[i] = each.declaration.reported_terms[k].phi(each.features.solution or {})
    ax.axhline(0, color=PRIOR, linewidth=0.6)
    for j in np.sort(np.argsort(-abs(np.nan_to_num(prices)).max(axis=0))[:MOST_CURVES]):
        ax.plot(radii, prices[:, j], ".-", label=text(reported.feature(j), 22))
