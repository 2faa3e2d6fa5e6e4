"""From a declaration to its result."""

from divmin.continuum import settled, shown
from divmin.expressions import Point
from divmin.language.inputs import require_unchanged
from divmin.language.lowering import Declaration
from divmin.pipeline.settings import Settings
from divmin.pipeline.verdict import reach_verdict
from divmin.problem.result import Result


def solved(declaration: Declaration, settings: Settings, start: Point | None = None) -> Result:
    require_unchanged(declaration.form)
    if declaration.integral:
        return Result(*settled(declaration, settings))
    return Result(declaration, reach_verdict(declaration.form, settings, start))


def fitted(declaration: Declaration) -> Declaration:
    """The declaration as it is shown and emitted. For a density that is on the rule that fits its solution."""
    return shown(declaration) if declaration.integral else declaration
