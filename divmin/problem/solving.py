"""From a declaration to its result."""

from dataclasses import replace

from divmin.continuum import settled
from divmin.language.lowering import Declaration
from divmin.pipeline.settings import Settings
from divmin.pipeline.verdict import reach_verdict
from divmin.problem.result import Result
from divmin.symbols import Point


def solved(declaration: Declaration, settings: Settings, start: Point | None = None) -> Result:
    if declaration.integral:
        return Result(*settled(declaration, settings))
    return Result(declaration, reach_verdict(declaration.form, settings, start))


def fitted(declaration: Declaration) -> Declaration:
    """The declaration as it is shown and emitted. For a density that is on the rule that fits its solution."""
    if not declaration.integral:
        return declaration
    finite, _ = settled(declaration, Settings.of(progress=False))
    return replace(finite, notes=(finite.notes[0], *declaration.notes))
