"""The optimality conditions with their values at a solution."""

import numpy as np
import pandas as pd

from divmin.duality import Form, Term, frozen
from divmin.duality.presentation import build_presentation
from divmin.expressions import Array, Point
from divmin.printing.kkt import KINDS, kkt_conditions
from divmin.verify import DualPoint

# A solver places an entry to about this fraction of the largest. The gradient at a smaller one, next to a
# steep edge such as that of log p, is noise.
RESOLUTION = 1e-8


def kkt_table(form: Form, solution: Point) -> pd.DataFrame:
    """Each condition as the Lagrange style prints it, and by how much its worst entry fails."""
    shown = build_presentation(frozen(form), "lagrange")
    point = shown.carried(solution)
    for x in [x for x in point if x.is_symmetric]:
        matrix = point[x].reshape(x.formula.shape)
        point[x] = ((matrix + matrix.T) / 2).ravel()
    # Multipliers of 1 show an infinite gradient that a multiplier of 0 would hide.
    rounded = {y: np.ones(y.size) for y in point}
    rounded |= {x: _without_traces(point[x]) for x in shown.priced.variables}
    rows = []
    for kind, relation, term in kkt_conditions(shown.priced):
        residual = relation.violation(point) if term is None else _fenchel_young_gap(term, point)
        if kind == KINDS[0] and not np.isfinite(residual):
            residual = _stationarity_by_multipliers(shown.priced, point)
        elif kind == KINDS[0] and term is None and not np.isfinite(relation.violation(rounded)):
            residual = min(residual, _stationarity_by_multipliers(shown.priced, point))
        rows.append((kind, relation.text, residual + 0.0))  # −0 would print with its sign.
    return pd.DataFrame(rows, columns=["kind", "condition", "residual"])


def _without_traces(x: Array) -> Array:
    return np.where(abs(x) <= RESOLUTION * abs(x).max(initial=0), 0.0, x)


def _stationarity_by_multipliers(form: Form, point: Point) -> float:
    """The worst of |Σ Aᵢᵀyᵢ + g| and the gaps that stand for yᵢ ∈ ∂fᵢ(zᵢ).

    A weight that is 0 to the solver's accuracy, on a steep edge, has no gradient, but it has a multiplier.
    """
    balances = (abs(each).max(initial=0) for each in DualPoint(form, point).residual.values())
    return float(np.max([*balances, *(_fenchel_young_gap(term, point) for term in form.terms)]))


def _fenchel_young_gap(term: Term, point: Point) -> float:
    """|f(z) + f*(y) − ⟨y, z⟩|, which is 0 just if y ∈ ∂f(z). A step outside a domain counts by its length."""
    f, z, y = term.function, term.argument(point), term.multiplier(point)
    with np.errstate(all="ignore"):
        z_in, y_in = f.domain.to_feasible(z), f.conjugate.domain.to_feasible(y)
        gap = f(z_in) + f.conjugate(y_in) - y_in @ z_in
    return float(max(abs(gap), abs(z - z_in).max(), abs(y - y_in).max()))
