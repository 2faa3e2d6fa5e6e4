"""Problems that differ only in their functions, solved one after another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from divmin.language.lowering import Declaration
from divmin.problem.result import Result
from divmin.problem.solving import solved
from divmin.solve import Options
from divmin.solve.formulation import Memo


def in_turn(declarations: Iterable[Declaration], count: int, arguments: dict[str, Any]) -> Iterator[Result]:
    """A result for each of ``count`` declarations with the same variables, each started from the last."""
    options, start = Options.of(**arguments), None
    memo: Memo = {}
    for k, declaration in enumerate(declarations):
        clock = options.clock.part(k / count, (k + 1) / count, f"{k + 1} of {count}: ")
        yield (result := solved(declaration, replace(options, clock=clock), start, memo))
        if result.status == "verified" and (solution := result._verdict.solution):
            start = {sheet.multiplier: solution[sheet.multiplier] for sheet in declaration.sheets}
