"""The page's parts, put into its template. The template escapes all but divmin's own MathML."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from divmin.problem import Problem, Result
from divmin.problem.account import TextTable, weights_table
from divmin.report import figures

if TYPE_CHECKING:
    from divmin.proof import Proof

# The page lists this many features, and this many of the largest and of the smallest weights.
MOST_FEATURES, EXTREMES = 200, 5


def page(
    problem: Problem,
    result: Result,
    title: str,
    inputs: Iterable[Path],
    log: bool = False,
    proof: Proof | None = None,
) -> str:
    account = result.account(log, MOST_FEATURES, "divmin solve --json gives them all.")
    without_notes = Problem.of(replace(problem.declaration, notes=()))  # The verdict has them.
    environment = Environment(
        loader=PackageLoader("divmin.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=title,
        inputs=[path.name for path in dict.fromkeys(inputs)],
        version=version("divmin"),
        status=str(result.status),
        sentence=account.verdict[0][1].removeprefix(f"{result.status}. "),
        account=account,
        extremes=_extremes(result) if account.weights and not account.listed else None,
        qualification=result.qualification,
        proof=proof,
        statement=without_notes._repr_html_(),
        derivation=without_notes.derivation().html(),
        figures=figures.of_result(result),
    )


def _extremes(result: Result) -> TextTable:
    table = result.weights.sort_values("weight", ascending=False)
    return weights_table(pd.concat([table[:EXTREMES], table[-EXTREMES:]]))
