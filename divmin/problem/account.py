"""What a reader is told of a result, in the order of reading, as text and as HTML for a notebook."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from divmin.expressions import Array
from divmin.problem.balance import Balance

Rows: TypeAlias = list[tuple[str, str]]

MOST_ROWS = 40
# So few weights are listed. More get a histogram, with this many bins and bars of up to this length.
MOST_LISTED, BINS, LONGEST_BAR = 12, 8, 30
# Within this share of a bound a weight sits at it: the default tolerance of the gap.
AT_A_BOUND = 1e-7
# Less than this many standard deviations is rounding, and is shown as 0.
NEGLIGIBLE = 1e-9
_LABEL_WIDTH, _TEXT_WIDTH = 15, 85


@dataclass(frozen=True, eq=False)
class TextTable:
    """A table of text, cut to its first rows. ``rest`` says how to see the others, if there are any."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int
    rest: str = ""

    @staticmethod
    def of(table: pd.DataFrame, text_columns: int, remedy: str, most: int = MOST_ROWS) -> TextTable:
        rows = [[cell(value) for value in row] for row in table[:most].itertuples(index=False)]
        rest = f"… and {len(table) - most:,} more rows. {remedy}" if len(table) > most else ""
        return TextTable(list(map(str, table.columns)), rows, text_columns, rest)

    def lines(self) -> Iterator[str]:
        rows = [[" ".join(text.splitlines()) for text in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            sides = ["<" if j < self.text_columns else ">" for j in range(len(row))]
            yield "  ".join(
                f"{text:{side}{w}}" for text, side, w in zip(row, sides, widths, strict=True)
            ).rstrip()
        if self.rest:
            yield self.rest

    def html(self) -> str:
        table = pd.DataFrame(self.rows, columns=self.header).to_html(index=False, border=0)
        return table + (f"<p>{html.escape(self.rest)}</p>" if self.rest else "")


@dataclass(frozen=True, eq=False)
class Account:
    """The verdict first, then the targets, the weights and the mathematics. Rows are a label and its text.

    Attributes:
        table: the targets before and after, or what a model shows in their place.
        listed: the weights, if there are few. Otherwise ``histogram`` has them.
        log: what the solvers said, if something failed or it was asked for.
    """

    verdict: Rows
    mathematics: Rows
    log: Rows = field(default_factory=list)
    table: TextTable | None = None
    weights: Rows = field(default_factory=list)
    listed: TextTable | None = None
    histogram: Rows = field(default_factory=list)

    def __str__(self) -> str:
        blocks = (_lines(part) if isinstance(part, list) else part.lines() for part in self._parts)
        return "\n\n".join(map("\n".join, blocks))

    def html(self) -> str:
        blocks = (_html(part) if isinstance(part, list) else part.html() for part in self._parts)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'

    @property
    def _parts(self) -> list[Rows | TextTable]:
        parts = (
            self.verdict,
            self.table,
            self.weights + self.histogram,
            self.listed,
            self.mathematics + self.log,
        )
        return [part for part in parts if part]


def targets(balance: Balance) -> pd.DataFrame:
    """Each feature's target and its value before and after, and its distance from the target in sd."""
    rows = balance.with_distances
    table = rows[["constraint", "feature", "target", "before", "after"]].copy()
    for when in ("before", "after"):
        table[f"sd {when}"] = (rows[when] - rows["target"]) / rows["unit"]
    return table.assign(multiplier=rows["multiplier"] if balance.solution else np.nan)


def targets_table(balance: Balance, remedy: str, most: int) -> TextTable | None:
    """``targets`` as text: a bound has its sign, and rounding is not shown as a difference."""
    rows, table = balance.with_distances, targets(balance)
    if table.empty:
        return None
    is_idle = abs(table["multiplier"] * rows["unit"]) < NEGLIGIBLE * balance.mass
    table["multiplier"] = table["multiplier"].mask(is_idle, 0.0)
    for when in ("before", "after"):
        distances = table[f"sd {when}"].astype(float)
        table[when] = table[when].mask(abs(distances) < NEGLIGIBLE, table["target"])
        table[f"sd {when}"] = [f"{x + 0.0:,.3f}" if np.isfinite(x) else "" for x in distances.round(3)]
    signs = np.where(rows["upper"] == np.inf, "≥ ", np.where(rows["lower"] == -np.inf, "≤ ", ""))
    is_free = (rows["upper"] == np.inf) & (rows["lower"] == -np.inf)
    table["target"] = [f"{sign}{cell(value)}" for sign, value in zip(signs, table["target"], strict=True)]
    table.loc[is_free, ["target", "sd before", "sd after"]] = ""
    if not balance.solution:
        table = table.drop(columns=["after", "sd after", "multiplier"])
    if rows["witness"].any():
        table["witness"] = rows["witness"]
    if table["constraint"].nunique() == 1:
        return TextTable.of(table.drop(columns="constraint"), 1, remedy, most)
    return TextTable.of(table, 2, remedy, most)


def with_weights(account: Account, balance: Balance) -> Account:
    """The account with figures on the weights, and a list of them or else their histogram."""
    if balance.solution is None:
        return account
    p = balance.solution[balance.p.variable]
    q = np.broadcast_to(balance.declaration.priors.get(balance.p.variable, np.nan), p.size)
    account = replace(account, weights=_weight_rows(p, q, *balance.p.bounds.ends))
    if p.size > MOST_LISTED:
        return replace(account, histogram=_histogram_rows(p))
    weights = pd.DataFrame({"prior": q, "weight": p}, balance.p.describe(np.arange(p.size)))
    return replace(account, listed=weights_table(weights.dropna(axis=1)))


def weights_table(weights: pd.DataFrame) -> TextTable:
    """Rows of ``result.weights``, each under the label of its point, or else its number from 0."""
    heading = "row" if weights.index.equals(pd.RangeIndex(len(weights))) else "point"
    return TextTable.of(weights.set_axis(weights.index.map(str)).reset_index(names=heading), 1, "")


def _weight_rows(p: Array, q: Array, lower: Array, upper: Array) -> Rows:
    """The range of the weights, Kish's effective size and design effect, and how many sit at a bound."""
    said = f"{p.size:,} from {cell(p.min(), 4)} to {cell(p.max(), 4)}"
    if np.all(q >= 0) and q.any():
        ratios = p[q > 0] / q[q > 0]
        said += f", which is {cell(ratios.min(), 4)} to {cell(ratios.max(), 4)} times the prior"
    rows = [("Weights", said + ".")]
    if p.sum() > abs(p).sum() / 2:
        size = p.sum() ** 2 / (p @ p)
        rows.append(("Effective size", f"{size:,.1f}, a design effect of {p.size / size:.3f}."))
    counts = []
    if np.isfinite(upper).any():
        counts.append(f"{np.sum(np.isclose(p, upper, rtol=AT_A_BOUND, atol=0) & (p != 0)):,} at the cap")
    if np.any(np.isfinite(lower) & (lower != 0)):
        counts.append(f"{np.sum(np.isclose(p, lower, rtol=AT_A_BOUND, atol=0) & (p != 0)):,} at the floor")
    counts += [
        f"{np.sum(chosen):,} {where}"
        for where, chosen in (("at 0", p == 0), ("below 0", p < 0))
        if chosen.any()
    ]
    return [*rows, ("At a bound", ", ".join(counts) + ".")] if counts else rows


def _histogram_rows(p: Array) -> Rows:
    if np.ptp(p) <= AT_A_BOUND * abs(p).max():
        return []
    counts, edges = np.histogram(p, BINS)
    ends = [cell(edge, 3) for edge in edges]
    width, digits = max(map(len, ends)), len(f"{counts.max():,}")
    lengths = np.ceil(LONGEST_BAR * counts / counts.max()).astype(int)
    bars = (
        f"{low:>{width}} to {high:<{width}}  {count:>{digits},} {'█' * length}"
        for low, high, count, length in zip(ends, ends[1:], counts, lengths, strict=False)
    )
    return [("Histogram", "\n".join(bars))]


def cell(value: object, digits: int = 6) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e13 else f"{value + 0.0:.{digits}g}"


def _lines(rows: Rows) -> Iterator[str]:
    for label, text in rows:
        wrapped = (
            row
            for line in text.splitlines()
            for row in textwrap.wrap(line, _TEXT_WIDTH, break_long_words=False)
        )
        yield from (f"{'' if k else label:<{_LABEL_WIDTH}}{row}" for k, row in enumerate(wrapped))


def _html(rows: Rows) -> str:
    style = "text-align:left;vertical-align:top;white-space:pre-wrap"
    fonts = {"Histogram": ";font-family:monospace"}
    cells = []
    for label, text in rows:
        words = f'<td style="{style}{fonts.get(label, "")}">{html.escape(text)}</td>'
        cells.append(f'<tr><th style="{style}">{label}</th>{words}</tr>')
    return f"<table>{''.join(cells)}</table>"
