"""The verdict and the figures that it rests on, in words."""

from collections.abc import Iterator

import numpy as np

from divmin.errors import listing
from divmin.problem.account import Rows
from divmin.problem.explanation import Qualification
from divmin.solve import Outcome
from divmin.solve.min_radius import radius_of
from divmin.verify import Flaw, Status

# A larger tol is advised only up to this relative gap.
LOOSEST_ADVISED = 1e-2

_SENTENCES = {
    Status.VERIFIED: "The solution meets every constraint, and is shown to be optimal.",
    Status.DEGENERATE: "The solution is optimal, but its multipliers may mean nothing.",
    Status.INFEASIBLE: "There is no solution.",
    Status.UNBOUNDED: "There is no optimum, as the objective improves without end.",
    Status.UNVERIFIED: "Nothing is claimed.",
}


def verdict_rows(
    outcome: Outcome, qualification: Qualification | None, obstacle: str, notes: tuple[str, ...]
) -> Rows:
    """One sentence, then why if that is not plain, and what was done to the input.

    An ``obstacle`` is what a density or a kernel leaves out of the finite problem. It has no qualification.
    """
    status, flaw = outcome.status, outcome.verdict.flaw
    why = obstacle
    if qualification and status in (Status.DEGENERATE, Status.INFEASIBLE):
        why = "\n".join(qualification.reasons)
    elif qualification and flaw:
        why = f"{flaw.value[0].upper()}{flaw.value[1:]}."
    advice = _advice(outcome) if qualification and status is Status.UNVERIFIED else ""
    rows = [
        ("Status", f"{status}. {_SENTENCES[status]}"),
        ("Why", why),
        ("Try next", advice),
        ("Notes", "\n".join(notes)),
    ]
    return [(label, text) for label, text in rows if text]


def mathematics_rows(
    outcome: Outcome, values: tuple[float, float], qualification: Qualification
) -> Iterator[tuple[str, str]]:
    verdict = outcome.verdict
    if gap := verdict.gap:
        yield "Primal value", f"{values[0]:.12g}"
        yield "Dual value", f"{values[1]:.12g}"
        yield "Gap", f"{abs(values[0] - values[1]):.1e} (relative {gap.relative:.1e}, tol {outcome.tol:g})"
        residuals = f"primal {gap.primal_residual:.1e}, dual {gap.dual_residual:.1e}"
        yield "Residuals", f"{residuals}, of each row's terms"
    is_explained = verdict.status in (Status.DEGENERATE, Status.INFEASIBLE)
    yield "Qualification", qualification.status if is_explained else str(qualification)
    if verdict.status is Status.UNBOUNDED and (ray := outcome.certificate.ray):
        rays = (f"{x.label} = {np.array2string(d, precision=4, threshold=12)}" for x, d in ray.items())
        yield "Ray", listing(rays)


def log_rows(outcome: Outcome) -> Rows:
    """How the points were found. None of it plays a part in the verdict."""
    rows = [("Method", outcome.note), ("Solvers said", "\n".join(map(str, outcome.attempts)))]
    if outcome.status.has_solution:
        primal, dual = outcome.routes
        route = primal if primal == dual else f"{primal} for the primal point, and {dual} for the dual point"
        if outcome.verdict.faces and not outcome.verdict.qualification.holds:
            route += ", on the face to which the constraints confine the problem"
        rows.append(("Closed by", route))
    return [(label, text) for label, text in rows if text]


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
    if not is_qualified and any(term.reports_multiplier and radius_of(term) is not None for term in terms):
        advice.append("a larger ε")
    if verdict.gap and outcome.tol < verdict.gap.relative < LOOSEST_ADVISED:
        advice.append(f"tol={10 ** np.ceil(np.log10(verdict.gap.relative)):g}, which this pair meets")
    if outcome.method == "greedy":
        advice.append("a larger max_steps")
    advice.append('method="conic"' if outcome.method != "conic" else "another solver")
    doubt = "" if is_qualified else " The optimum may also not be attained."
    return f"Try {'; or '.join(advice)}.{doubt}"
