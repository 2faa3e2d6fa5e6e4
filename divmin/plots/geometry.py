"""The plane of two moments, where one can see why a constraint qualification holds or fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array
from divmin.functions import Ball, Box
from divmin.plots.canvas import PRIOR, REACHABLE, SOLUTION, TARGET, WITNESS, axes, legend, require_result, text
from divmin.problem import Result
from divmin.problem.balance import Balance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An infinite bound is drawn at this many times the scale of the picture, well outside the view.
STANDS_FOR_INFINITY = 1e3
MOST_POINTS = 2000
# The outline takes a pass over the points for each direction. Points times directions are held to about this.
MOST_WORK = 2e7
# A multiplier below this, the default tolerance of the gap, is noise and gives no direction.
NEGLIGIBLE = 1e-7
# A line touches a set within this share of its width, which covers the error of a polygon of 360 sides,
TOUCHING = 1e-4
# or within this many standard deviations, which covers the solver's error where the set is one point.
TOUCHING_A_POINT = 1e-6
_CAPTIONS = {
    "holds": "Holds: the target set meets the interior",
    "relative": "Holds: the target set meets the relative interior",
    "boundary": "Boundary: the target set is on the edge",
    "tangent": "Tangent: the ball only touches the edge",
    "weakly_infeasible": "Weakly infeasible: the value there is ∞",
    "infeasible": "Infeasible: the target set is out of reach",
    "undecided": "The qualification is undecided",
}


def polytope(
    result: Result, features: Sequence[str | int] | None = None, *, zoom: bool = False, ax: Axes | None = None
) -> Axes:
    """The reachable moments {Ap} in two features, with the ε-ball, the solution and a line.

    Where the qualification holds, the line supports the ball at the solution and has the normal φ. Where it
    fails, its normal is the witness y, and it supports the polytope or separates the ball from it.
    With more than two features the picture is a shadow, and the line is drawn only if it still does that.

    Args:
        features: two names or positions. By default, the two that count most in φ or in y.
        zoom: whether to show only the neighbourhood of the target.
    """
    moments = require_result(result).features
    plane = MomentPlane(result, moments, _chosen_features(moments.table, features))
    ax = axes(ax, 5.2)
    ax.fill(*plane.reachable.T, facecolor=REACHABLE, edgecolor=PRIOR, linewidth=1, label="reachable moments")
    dots = moments.mass * np.unique(plane.psi[:: ceil(len(plane.psi) / MOST_POINTS)], axis=0)
    ax.scatter(
        dots[:, 0],
        dots[:, 1],
        s=14 if len(dots) < 50 else 4,
        color=PRIOR,
        linewidths=0,
        alpha=0.8,
        label="the points",
    )
    if plane.allowed is not None and np.ptp(plane.allowed, axis=0).any():
        ax.fill(*plane.allowed.T, facecolor=TARGET + "40", edgecolor=TARGET, linewidth=1.2, label="target set")
    ax.plot(*plane["before"], "o", color="black", markerfacecolor="white", markersize=5, label="prior")
    if result.status.has_solution:
        ax.plot(*plane["after"], "o", color=SOLUTION, markersize=6, zorder=4, label="solution")
    ax.plot(*plane["target"], "+", color=TARGET, markersize=11, markeredgewidth=1.6, label="target b")
    low, high = plane.view(zoom, dots)
    if line := plane.line:
        _draw_line(ax, *line, high - low)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.locator_params(axis="x", nbins=5)
    ax.set_aspect("equal" if (high - low).max() < 1.7 * (high - low).min() else "auto")
    ax.set(xlabel=text(plane["feature"][0], 60), ylabel=text(plane["feature"][1], 48))
    shadow = f"\n(the shadow of {len(moments.table):,} features on two)" if len(moments.table) > 2 else ""
    caption = "The reachable moments" if plane.allowed is None else _CAPTIONS[result.qualification.status]
    ax.set_title(caption + shadow, fontsize="medium")
    legend(ax)
    return ax


@dataclass(frozen=True, eq=False)
class MomentPlane:
    """The two features in ``rows`` of the balance table. ``plane[column]`` is that column as a point."""

    result: Result
    moments: Balance
    rows: pd.DataFrame

    def __getitem__(self, column: str) -> Array:
        return self.rows[column].to_numpy()

    @cached_property
    def psi(self) -> Array:
        """The two features, with a row for each point."""
        return np.column_stack(
            [self.moments.feature(*at) for at in zip(self["term"], self["row"], strict=True)]
        )

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The box in which the objective is finite."""
        x, terms = self.moments.p.variable, self.moments.form.terms
        boxes = [t.function.domain for t in terms if t.acts_on(x) and not t.reports_multiplier]
        ends = np.array([[np.broadcast_to(end, x.size) for end in b.ends] for b in boxes if isinstance(b, Box)])
        return ends[:, 0].max(axis=0), ends[:, 1].min(axis=0)

    @property
    def is_bounded(self) -> bool:
        finite = [np.isfinite(end).all() for end in self.bounds]
        return any(finite) if self.moments.p.mass else all(finite)

    def furthest(self, y: Array) -> Array:
        """A reachable moment that maximises ⟨y, ·⟩: the mass is poured into the best points first."""
        p, far = self.moments.p, STANDS_FOR_INFINITY * self.moments.mass
        lower, upper = (np.nan_to_num(end, posinf=far, neginf=-far) for end in self.bounds)
        scores = self.psi @ y
        if p.mass is None:
            return np.where(scores > 0, upper, lower) @ self.psi
        scores, lower, room = (a.reshape(p.rows, -1) for a in (scores, lower, upper - lower))
        spare = float(p.mass.value) - lower.sum(axis=1, keepdims=True)
        order = np.argmax(scores, axis=1)[:, None] if (room >= spare).all() else np.argsort(-scores, axis=1)
        room = np.take_along_axis(room, order, axis=1)
        poured = np.clip(spare - (np.cumsum(room, axis=1) - room), 0, room)
        places = order + lower.shape[1] * np.arange(p.rows)[:, None]
        return lower.ravel() @ self.psi + poured.ravel() @ self.psi[places.ravel()]

    @cached_property
    def reachable(self) -> Array:
        """The outline of the moments that weights can have, as the furthest in many directions."""
        directions = _circle(int(np.clip(MOST_WORK / len(self.psi), 32, 720)), 0.01) / self["unit"]
        return np.array([self.furthest(y) for y in directions])

    @cached_property
    def allowed(self) -> Array | None:
        """The outline of the ball or the box, or None for a penalty."""
        lower, upper, target, result = self["lower"], self["upper"], self["target"], self.result
        if np.isnan(lower).all():
            return None
        reported = result.declaration.reported_terms[self["term"][0]]
        ball = result.features.region(reported)
        if self["term"][0] == self["term"][1] and isinstance(ball, Ball) and (upper > lower).all():
            directions = _circle(360) / (upper - lower)
            embedded = np.zeros((len(directions), reported.multiplier.size))
            embedded[:, self["row"]] = directions
            heights = ball.radius.value * np.array([ball.norm.dual(y) for y in embedded])
            # Each corner is where two neighbouring supporting lines meet.
            pairs = (np.stack([a, np.roll(a, 1, axis=0)], axis=1) for a in (directions, heights[:, None]))
            return target + np.linalg.solve(*pairs)[..., 0]
        far = STANDS_FOR_INFINITY * (self["unit"] + abs(target - self["before"]))
        (left, bottom), (right, top) = np.fmax(lower, target - far), np.fmin(upper, target + far)
        return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])

    @cached_property
    def line(self) -> tuple[Array, Array, str] | None:
        """A point of the line, its normal, and what it shows."""
        result = self.result
        y = self["multiplier" if result.qualification.holds else "witness"]
        size = abs(y) @ self["unit"]
        if self.allowed is None or size <= (NEGLIGIBLE if np.isfinite(result.value) else 0):
            return None
        y = np.where(abs(y) * self["unit"] > NEGLIGIBLE * size, y, 0)
        nearest = self.allowed[np.argmin(self.allowed @ y)]
        if result.qualification.holds:
            slack = TOUCHING * min(size, np.ptp(self.allowed @ y)) + TOUCHING_A_POINT * size
            touches = (self["after"] - nearest) @ y <= slack
            return (self["after"], y, "supporting line, normal φ") if touches else None
        gap = (nearest - self.furthest(y)) @ y
        if gap < -TOUCHING * size:
            return None
        back = y * self["unit"] ** 2 / np.sum((y * self["unit"]) ** 2)
        kind = "separating" if result.qualification.status == "infeasible" else "supporting"
        foot = self["target"] + back * ((nearest - self["target"]) @ y - gap / 2)
        return foot, y, f"{kind} line, normal y"

    def view(self, zoom: bool, dots: Array) -> tuple[Array, Array]:
        """The lower left and the upper right corner of the picture."""
        marks = [self[column] for column in ("target", "lower", "upper", "after")]
        if self.line:
            marks.append(2 * self.line[0] - self["target"])
        if not zoom or self.result.status.has_solution:
            marks.append(self["before"])
        if not zoom:
            marks += list(self.reachable if self.is_bounded else [*dots, np.zeros(2)])
        finite = np.where(np.isfinite(marks), marks, self["target"])
        low, high = finite.min(axis=0), finite.max(axis=0)
        widths = (high - low) / self["unit"]
        margin = self["unit"] * (widths.max() or 1) * (0.4 if zoom else 0.06)
        return low - margin, high + margin


def _chosen_features(table: pd.DataFrame, features: Sequence[str | int] | None) -> pd.DataFrame:
    if len(table) < 2:
        raise ModelError("The moment polytope needs two features, and this problem has one.")
    if features is None:
        weight = (table["witness"] if table["witness"].any() else table["multiplier"]).abs() * table["unit"]
        return table.loc[weight.nlargest(2).index.sort_values()]
    names = list(table["feature"])
    if isinstance(features, str) or len(features) != 2 or features[0] == features[1]:
        raise ModelError(f"features is {features!r}. Give two different names or positions.")
    for each in features:
        if each not in names and each not in range(len(names)):
            raise ModelError(f"There is no feature {each!r}. {did_you_mean(each, names)}")
    return table.iloc[[names.index(each) if isinstance(each, str) else each for each in features]]


def _circle(count: int, turn: float = 0.0) -> Array:
    angles = turn + np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _draw_line(ax: Axes, point: Array, normal: Array, label: str, view: Array) -> None:
    along = np.array([-normal[1], normal[0]])
    along = 3 * along / np.linalg.norm(along / view)
    ax.plot(
        *np.array([point - along, point + along]).T, color=WITNESS, linewidth=1.2, linestyle="--", label=label
    )
