"""From a declaration to its result."""

from divmin.density import settled, shown
from divmin.expressions import Point
from divmin.language.inputs import require_unchanged
from divmin.language.lowering import Declaration
from divmin.language.unknowns import Distribution, Measure
from divmin.problem.result import Result
from divmin.solve import Options, solve
from divmin.solve.formulation import Memo
from divmin.solve.zeros import with_exact_zeros


def solved(
    declaration: Declaration, options: Options, start: Point | None = None, memo: Memo | None = None
) -> Result:
    """Every front end and model comes this way."""
    require_unchanged(declaration.form)
    if declaration.integral:
        return Result(*settled(declaration, options))
    reported = declaration.transform.value if declaration.transform else None
    outcome = solve(declaration.form, options, start, memo, reported)
    for unknown in () if reported else declaration.unknowns:
        if isinstance(unknown, Distribution | Measure):
            outcome = with_exact_zeros(outcome, unknown.variable, options)
    return Result(declaration, outcome)


def fitted(declaration: Declaration) -> Declaration:
    """The declaration as it is shown and emitted. For a density that is on the rule that fits its solution."""
    return shown(declaration) if declaration.integral else declaration
