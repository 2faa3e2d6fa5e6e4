"""A statement in words, made from its arrays, so that a reader can see that it is the problem they meant."""

import numpy as np

from divmin.proof.intervals import Interval
from divmin.proof.norms import Ellipsoid
from divmin.proof.rows import RowWriter, entries_named, number, numbers
from divmin.proof.separable import FAMILIES, SeparableSum
from divmin.proof.statement import Renyi, StatedProblem, StatedTerm

# So many groups of rows, and so many terms, are written out.
MOST_PARTS = 40
# A weight whose ends are within this share is printed as one number, "up to rounding".
ROUNDING = 1e-13


def describe_problem(statement: StatedProblem) -> list[str]:
    objective = [term for term in statement.terms if not term.is_constraint]
    constraints = [term for term in statement.terms if term.is_constraint]
    lines = ["maximise the negative of the sum of" if statement.is_maximum else "minimise the sum of"]
    summands = [f"  {_term(statement, term)}" for term in objective[:MOST_PARTS]]
    lines += _some(summands or ["  0"], len(objective))
    if T := statement.transform:
        lines += _transform(T)
    lines.append("subject to")
    lines += _some([f"  {_term(statement, term)}" for term in constraints[:MOST_PARTS]], len(constraints))
    writer = RowWriter(statement)
    for k in range(min(len(statement.groups), MOST_PARTS)):
        lines += (f"  {line}" for line in writer.lines(k))
    return [f"  {line}" for line in lines + _some([], len(statement.groups) - MOST_PARTS)]


def _transform(T: Renyi) -> list[str]:
    R = "D" if T.order == 1 else "log(a(a − 1)D + a + (1 − a)m)/(a − 1)"
    data = (
        f"a = {number(T.order)}; r = {number(T.degree)}; c = {_weight(T.factor)}; m = {_weight(T.prior_mass)}"
    )
    return [
        f"where the sum D counts as {'cR' if T.degree == 1 else 'c(exp((r − 1)R) − 1)/(r − 1)'}, for Rényi's",
        f"  R = {R}, with {data}",
    ]


def _some(lines: list[str], count: int) -> list[str]:
    return lines + [f"  and {count - len(lines):,} more"] * (count > len(lines))


def _weight(weight: Interval) -> str:
    if np.array_equal(weight.lo, weight.hi):
        return numbers(weight.lo)
    if np.all(weight.hi <= weight.lo * (1 + ROUNDING)):
        return f"{numbers(weight.middle)} up to rounding"
    return f"anything between {numbers(weight.lo)} and {numbers(weight.hi)}"


def _is_identity(term: StatedTerm) -> bool:
    """A linear cost is one entry under a kink whose two slopes are 1."""
    f = term.function
    if term.is_constraint or term.entries.size > 1 or not isinstance(f, SeparableSum):
        return False
    return (f.name, f.family) == ("kink", "plain") and all(
        x == 1 for x in (*f.parameters, f.weight.lo, f.weight.hi)
    )


def _term(statement: StatedProblem, term: StatedTerm) -> str:
    f, data = term.function, [f"z = {entries_named(statement, term.entries)}"]
    if _is_identity(term):
        return entries_named(statement, term.entries)
    if isinstance(f, SeparableSum):
        formula = f"Σ w {FAMILIES[f.family]}"
        data.append(f"h(t) = {f.h.text}")
        data += [f"{letter} = {numbers(value)}" for letter, value in zip("ab", f.parameters, strict=False)]
        data += [f"q = {numbers(f.prior)}"] * (f.family != "plain")
    elif isinstance(f.norm, Ellipsoid):
        formula = f"w (zᵀW{'⁻¹' * f.norm.is_inverted}z)^{number(f.k / 2)}"
        data.append(f"W = {numbers(f.norm.W)}")
    else:
        formula = f"w ‖c∘z‖_{number(f.norm.p)}" + f"^{number(f.k)}" * (f.k != 1)
        data.append(f"c = {numbers(f.norm.weights)}")
    if np.all(f.weight.lo == 1) and np.all(f.weight.hi == 1):
        formula = formula.replace("w ", "")
    else:
        data.append(f"w = {_weight(f.weight)}")
    if term.is_constraint:
        formula += f" ≤ {entries_named(statement, term.levels)}" + ", run by run" * (term.runs > 1)
    return f"{formula}, with {'; '.join(data)}"
