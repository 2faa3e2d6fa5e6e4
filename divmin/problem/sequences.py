"""Problems that differ only in their prior and their bounds, solved one after another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from divmin.language.lowering import Declaration
from divmin.problem.result import Result
from divmin.problem.solving import solve_declaration
from divmin.solve import Options, Outcome
from divmin.solve.continuation import Continuation
from divmin.solve.formulation import Memo


def in_turn(declarations: Iterable[Declaration], count: int, arguments: dict[str, Any]) -> Iterator[Result]:
    """A result for each of ``count`` declarations with the same variables and no Parameters.

    Each starts from the last that was verified. The ``arguments`` are those of ``Problem.solve``.
    """
    options = Options.of(**arguments)
    memo: Memo = {}
    last: Outcome | None = None
    continuation = None
    for k, declaration in enumerate(declarations):
        clock = options.clock.part(k / count, (k + 1) / count, f"{k + 1} of {count}: ")
        if (
            continuation
            and last
            and not clock.expired
            and (outcome := continuation.solve(declaration.form, last))
        ):
            result = Result(declaration, outcome)
        else:
            start = None
            if last and last.solution:
                start = {
                    reported.multiplier: last.solution[reported.multiplier]
                    for reported in declaration.reported_terms
                }
            result = solve_declaration(declaration, replace(options, clock=clock), start, memo)
        if result.status == "verified":
            if last is None and options.method in ("auto", "newton") and not declaration.transform:
                continuation = Continuation.of(result.outcome)
            last = result.outcome
        yield result
