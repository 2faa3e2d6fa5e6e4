"""The page's parts, put into its template. The template escapes all but divmin's own MathML."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from divmin.plots.moments import is_solved
from divmin.problem import Problem, Result
from divmin.report import figures, tables

MOST_FEATURES, MOST_POINTS = 500, 30


def page(problem: Problem, result: Result, title: str, inputs: Iterable[Path]) -> str:
    features, qualification = tables.features(result), result.qualification
    environment = Environment(
        loader=PackageLoader("divmin.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=title,
        inputs=[path.name for path in dict.fromkeys(inputs)],
        version=version("divmin"),
        status=str(result.status),
        verdict=tables.verdict(result),
        qualification=qualification,
        statement=problem._repr_html_(),
        derivation=problem.derivation().html(),
        features=_table(features[:MOST_FEATURES], len(features)),
        weights=_weights(result) if is_solved(result) else None,
        figures=list(figures.of_result(result)),
    )


def _weights(result: Result) -> dict[str, Any]:
    """All the points, or those with the largest and the smallest weights."""
    table, qualification = tables.weights(result), result.qualification
    if qualification.holds and np.size(qualification.witness) == len(table):  # type: ignore[arg-type]
        table["witness"] = qualification.witness
    if len(table) <= MOST_POINTS:
        return _table(table, len(table))
    return _table(table.sort_values("weight", ascending=False).iloc[np.r_[:8, -8:0]], len(table))


def _table(shown: pd.DataFrame, total: int) -> dict[str, Any]:
    return {"header": list(shown.columns), "rows": tables.cells(shown), "total": total}
