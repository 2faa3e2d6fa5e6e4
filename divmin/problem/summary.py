"""A result as text for the terminal, and as HTML for a notebook."""

import html
import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd

from divmin.pipeline.verdict import Status, Verdict
from divmin.problem.explanation import Qualification

_HEADLINES = {
    Status.VERIFIED: "The gap is closed and a constraint qualification holds.",
    Status.DEGENERATE: "The gap is closed, but no constraint qualification was shown to hold.",
    Status.INFEASIBLE: "There is no solution.",
    Status.UNBOUNDED: "The objective improves without end along a ray from a feasible point.",
    Status.UNVERIFIED: "Nothing is claimed: no pair of points closed the gap.",
}


def summary(rows: list[tuple[str, str]], table: pd.DataFrame | None) -> str:
    lines = []
    for label, text in rows:
        wrapped = (row for line in text.splitlines() for row in textwrap.wrap(line, 85, break_long_words=False))
        lines += [f"{'' if k else label:<15}{row}" for k, row in enumerate(wrapped)]
    if table is not None and len(table):
        lines += ["", table.to_string(index=False, float_format="{:.6g}".format, max_rows=60)]
    return "\n".join(lines)


def html_summary(rows: list[tuple[str, str]], table: pd.DataFrame | None) -> str:
    style = 'style="text-align:left;vertical-align:top;white-space:pre-line"'
    cells = [f"<tr><th {style}>{label}</th><td {style}>{html.escape(text)}</td></tr>" for label, text in rows]
    features = ""
    if table is not None and len(table):
        features = table.to_html(index=False, float_format="{:.6g}".format, max_rows=60, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><table>{"".join(cells)}</table>{features}</div>'


def unsolved_rows(verdict: Verdict, obstacle: str, notes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """For a density, where it is the integrals and not the solvers that stand in the way."""
    claim = "Nothing is claimed." if verdict.status is Status.UNVERIFIED else "There is no solution."
    yield "Status", f"{verdict.status}. {claim}"
    yield "Why", obstacle
    yield "Solvers said", "\n".join(f"{each.route}: {each.status}" for each in verdict.attempts)
    yield "Notes", "\n".join(notes)


def verdict_rows(
    verdict: Verdict, values: tuple[float, float], qualification: Qualification, notes: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    yield "Status", f"{verdict.status}. {_HEADLINES[verdict.status]}"
    if bracket := verdict.bracket:
        yield "Primal value", f"{values[0]:.12g}"
        yield "Dual value", f"{values[1]:.12g}"
        yield (
            "Gap",
            f"{abs(values[0] - values[1]):.1e} (relative {bracket.gap:.1e}, tol {verdict.settings.tol:g})",
        )
        residuals = bracket.primal_residual, bracket.dual_residual, bracket.link
        yield "Residuals", "primal {:.1e}, dual {:.1e}, link p = ∇f*(A*φ) {:.1e}".format(*residuals)
    yield "Qualification", str(qualification)
    if verdict.ray:
        rays = (f"{x.label} = {np.array2string(d, precision=4, threshold=12)}" for x, d in verdict.ray.items())
        yield "Ray", ", ".join(rays)
    if verdict.status in (Status.VERIFIED, Status.DEGENERATE):
        primal, dual = verdict.routes
        route = primal if primal == dual else f"{primal} for the primal point, and {dual} for the dual point"
        yield (
            "Closed by",
            f"{route}, on the face to which the constraints confine the problem" if verdict.on_face else route,
        )
    claims = ((each, "" if each.value is None else f", value {each.value:.10g}") for each in verdict.attempts)
    yield "Solvers said", "\n".join(f"{each.route}: {each.status}{value}" for each, value in claims)
    if verdict.status is Status.UNVERIFIED:
        yield "Try next", _advice(verdict)
    yield "Notes", "\n".join(filter(None, (*notes, verdict.settings.note)))


def _advice(verdict: Verdict) -> str:
    if verdict.settings.clock.expired and any("time" in each.status for each in verdict.attempts):
        return "The time limit was reached. Raise time_limit."
    advice = ["a larger ε"] * (not verdict.decision.holds)
    if verdict.bracket and verdict.bracket.error < 1e-2:
        advice.append(f"tol={10 ** np.ceil(np.log10(verdict.bracket.error)):g}, which this pair meets")
    advice += ["a larger max_steps"] * (verdict.settings.method == "greedy")
    advice.append('method="conic"' if verdict.settings.method != "conic" else "another solver")
    return "Try " + "; or ".join(advice) + ". The optimum may also not be attained."
