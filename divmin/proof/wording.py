"""A statement in words, made from its arrays, so that a reader can see that it is the problem they meant."""

from collections.abc import Iterator

import numpy as np

from divmin.proof.intervals import Array, Interval
from divmin.proof.matrices import BlockMatrix
from divmin.proof.norms import Ellipsoid
from divmin.proof.products import stored
from divmin.proof.separable import FAMILIES, SeparableSum
from divmin.proof.statement import Renyi, StatedProblem, StatedTerm

# So many numbers of a list, lines of a group, and groups or terms are written out.
MOST_NUMBERS, MOST_LINES, MOST_PARTS = 8, 24, 40
# A weight whose ends are within this share is printed as one number, "up to rounding".
ROUNDING = 1e-13


def described(statement: StatedProblem) -> list[str]:
    objective = [term for term in statement.terms if not term.is_constraint]
    constraints = [term for term in statement.terms if term.is_constraint]
    lines = ["maximise the negative of the sum of" if statement.is_maximum else "minimise the sum of"]
    summands = [f"  {_term(statement, term)}" for term in objective[:MOST_PARTS]]
    lines += _some(summands or ["  0"], len(objective))
    if T := statement.transform:
        lines += _transform(T)
    lines.append("subject to")
    lines += _some([f"  {_term(statement, term)}" for term in constraints[:MOST_PARTS]], len(constraints))
    start = 0
    for group in statement.groups[:MOST_PARTS]:
        lines += (f"  {line}" for line in _group(statement, np.arange(start, start + group.size)))
        start += group.size
    return [f"  {line}" for line in lines + _some([], len(statement.groups) - MOST_PARTS)]


def _transform(T: Renyi) -> list[str]:
    R = "D" if T.order == 1 else "log(a(a − 1)D + a + (1 − a)m)/(a − 1)"
    data = (
        f"a = {_number(T.order)}; r = {_number(T.degree)}; c = {_weight(T.factor)}; m = {_weight(T.prior_mass)}"
    )
    return [
        f"where the sum D counts as {'cR' if T.degree == 1 else 'c(exp((r − 1)R) − 1)/(r − 1)'}, for Rényi's",
        f"  R = {R}, with {data}",
    ]


def _some(lines: list[str], count: int) -> list[str]:
    return lines + [f"  and {count - len(lines):,} more"] * (count > len(lines))


def _number(x: float) -> str:
    return repr(float(x) + 0.0).removesuffix(".0")


def _numbers(values: Array) -> str:
    if values.min() == values.max():
        return _number(values.flat[0])
    if values.size <= MOST_NUMBERS:
        return f"({', '.join(map(_number, values.flat))})"
    return f"{values.size:,} numbers from {_number(values.min())} to {_number(values.max())}"


def _weight(weight: Interval) -> str:
    if np.array_equal(weight.lo, weight.hi):
        return _numbers(weight.lo)
    if np.all(weight.hi <= weight.lo * (1 + ROUNDING)):
        return f"{_numbers(weight.middle)} up to rounding"
    return f"anything between {_numbers(weight.lo)} and {_numbers(weight.hi)}"


def _entries(statement: StatedProblem, entries: Array) -> str:
    first, last = (statement.name(int(entries[k])) for k in (0, -1))
    if entries.size <= 2:
        return first if entries.size == 1 else f"{first}, {last}"
    return f"{first}, …, {last} ({entries.size:,} entries)"


def _term(statement: StatedProblem, term: StatedTerm) -> str:
    f, data = term.function, [f"z = {_entries(statement, term.entries)}"]
    if isinstance(f, SeparableSum):
        formula = f"Σ w {FAMILIES[f.family]}"
        data.append(f"h(t) = {f.h.text}")
        data += [f"{letter} = {_numbers(value)}" for letter, value in zip("ab", f.parameters, strict=False)]
        data += [f"q = {_numbers(f.prior)}"] * (f.family != "plain")
    elif isinstance(f.norm, Ellipsoid):
        formula = f"w (zᵀW{'⁻¹' * f.norm.is_inverted}z)^{_number(f.k / 2)}"
        data.append(f"W = {_numbers(f.norm.W)}")
    else:
        formula = f"w ‖c∘z‖_{_number(f.norm.p)}" + f"^{_number(f.k)}" * (f.k != 1)
        data.append(f"c = {_numbers(f.norm.weights)}")
    if np.all(f.weight.lo == 1) and np.all(f.weight.hi == 1):
        formula = formula.replace("w ", "")
    else:
        data.append(f"w = {_weight(f.weight)}")
    if term.is_constraint:
        formula += f" ≤ {_entries(statement, term.levels)}" + ", run by run" * (term.runs > 1)
    return f"{formula}, with {'; '.join(data)}"


def _group(statement: StatedProblem, entries: Array) -> Iterator[str]:
    """The bounds of unknowns, or the definitions and bounds of rows."""
    width = statement.A.width
    unknowns, rows = entries[entries < width - 1], entries[entries >= width]
    if unknowns.size:
        subject = _entries(statement, unknowns)
        bounded = _bounded(subject, statement.lower[unknowns], statement.upper[unknowns])
        yield bounded if bounded != subject else f"{subject} free"
    for row in rows[:MOST_LINES]:
        expression = _expression(statement, statement.A.take_rows(np.array([row - width])))
        bounded = _bounded(expression, statement.lower[[row]], statement.upper[[row]])
        yield f"{statement.name(int(row))}{' =' if bounded == expression else ':'} {bounded}"
    if rows.size > MOST_LINES:
        yield f"and {rows.size - MOST_LINES:,} more rows, up to {statement.name(int(rows[-1]))}"


def _bounded(subject: str, lower: Array, upper: Array) -> str:
    if np.array_equal(lower, upper):
        return f"{subject} = {_numbers(lower)}"
    if not np.isfinite(upper).any():
        return f"{subject} ≥ {_numbers(lower)}" if np.isfinite(lower).any() else subject
    return f"{_numbers(lower)} ≤ " * bool(np.isfinite(lower).any()) + f"{subject} ≤ {_numbers(upper)}"


def _expression(statement: StatedProblem, row: BlockMatrix) -> str:
    linear = row.take_columns(np.arange(row.width - 1))
    if sum(np.count_nonzero(stored(block.entries)) for block in linear.blocks) > MOST_NUMBERS:
        values = np.concatenate(
            [stored(b.entries).ravel() * (-1 if b.is_negated else 1) for b in linear.blocks]
        )
        values = values[values != 0]
        text = f"⟨a, x⟩ with a = {_numbers(values)}" + f" in {values.size:,} places" * bool(np.ptp(values) == 0)
        parts = [f"({text})"]
    else:
        _, columns, values = linear.triplets()
        parts = [f"{_number(a)}·{statement.name(int(j))}" for j, a in sorted(zip(columns, values, strict=True))]
        parts = [part.removeprefix("1·") for part in parts]
    constants = row.take_columns(np.array([row.width - 1])).triplets()[2]
    return " + ".join([*parts, *map(_number, constants)]).replace("+ -", "- ") or "0"
