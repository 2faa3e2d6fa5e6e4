"""A result as text for the terminal, and as HTML for a notebook."""

import html
import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd

from divmin.errors import listing
from divmin.problem.explanation import Qualification
from divmin.solve import Outcome
from divmin.solve.min_radius import radius_of
from divmin.verify import Flaw, Status

_HEADLINES = {
    Status.VERIFIED: "The gap is closed and a constraint qualification holds.",
    Status.DEGENERATE: "The gap is closed, but no constraint qualification was shown to hold.",
    Status.INFEASIBLE: "There is no solution.",
    Status.UNBOUNDED: "The objective improves without end along a ray from a feasible point.",
    Status.UNVERIFIED: "Nothing is claimed",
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


def unsolved_rows(outcome: Outcome, obstacle: str, notes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """For a density or a kernel, where it is what the finite problem leaves out that stands in the way."""
    claim = "Nothing is claimed." if outcome.status is Status.UNVERIFIED else "There is no solution."
    yield "Status", f"{outcome.status}. {claim}"
    yield "Why", obstacle
    yield "Solvers said", "\n".join(map(str, outcome.attempts))
    yield "Notes", "\n".join(notes)


def verdict_rows(
    outcome: Outcome, values: tuple[float, float], qualification: Qualification, notes: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    verdict = outcome.verdict
    why = f": {verdict.flaw.value}." if verdict.flaw else ""
    yield "Status", f"{verdict.status}. {_HEADLINES[verdict.status]}{why}"
    if gap := verdict.gap:
        yield "Primal value", f"{values[0]:.12g}"
        yield "Dual value", f"{values[1]:.12g}"
        yield "Gap", f"{abs(values[0] - values[1]):.1e} (relative {gap.relative:.1e}, tol {outcome.tol:g})"
        yield (
            "Residuals",
            f"primal {gap.primal_residual:.1e}, dual {gap.dual_residual:.1e}, of each row's terms",
        )
    yield "Qualification", str(qualification)
    if verdict.status is Status.UNBOUNDED and (ray := outcome.certificate.ray):
        rays = (f"{x.label} = {np.array2string(d, precision=4, threshold=12)}" for x, d in ray.items())
        yield "Ray", listing(rays)
    if verdict.status.has_solution:
        primal, dual = outcome.routes
        route = primal if primal == dual else f"{primal} for the primal point, and {dual} for the dual point"
        is_on_face = verdict.faces and not qualification.holds
        yield (
            "Closed by",
            route + (", on the face to which the constraints confine the problem" if is_on_face else ""),
        )
    if verdict.status is Status.UNVERIFIED:
        yield "Try next", _advice(outcome)
    yield "Solvers said", "\n".join(map(str, outcome.attempts))
    yield "Notes", "\n".join(filter(None, (*notes, outcome.note)))


def _advice(outcome: Outcome) -> str:
    verdict, terms = outcome.verdict, outcome.form.terms
    if outcome.is_out_of_time:
        return "The time limit was reached. Raise time_limit."
    if verdict.flaw is Flaw.EMITTED:
        return "If the problem has a generator of your own, check its cvxpy form against its values."
    is_qualified = verdict.qualification.holds
    if not is_qualified and any(term.function.domain.may_open_gap for term in terms):
        return (
            "No qualification was shown to hold, so there may be a true duality gap. Remove the rows and "
            "variables that the constraints force onto the edge of a cone."
        )
    advice = []
    if verdict.flaw is Flaw.ROUNDING:
        advice.append("centring the features, or dropping one that nearly follows from the others")
    if not is_qualified and any(term.kept and radius_of(term) is not None for term in terms):
        advice.append("a larger ε")
    if verdict.gap and outcome.tol < verdict.gap.relative < 1e-2:
        advice.append(f"tol={10 ** np.ceil(np.log10(verdict.gap.relative)):g}, which this pair meets")
    if outcome.method == "greedy":
        advice.append("a larger max_steps")
    advice.append('method="conic"' if outcome.method != "conic" else "another solver")
    return "Try " + "; or ".join(advice) + ". The optimum may also not be attained."
