"""What the page and the terminal both show of a result."""

import numpy as np
import pandas as pd

from divmin.plots.moments import Moments, is_solved
from divmin.problem import Problem, Result


def statement(problem: Problem) -> str:
    """The primal and the dual as text, without the notes, which the verdict has."""
    return "\n\n".join(str(problem).split("\n\n")[:2])


def verdict(result: Result) -> list[tuple[str, str]]:
    rows = list(result._report_rows())
    if is_solved(result):
        p, q = result.weights["weight"], result.weights["prior"]
        said = [f"{p.size:,} from {p.min():.4g} to {p.max():.4g}"]
        if (q > 0).all():
            said.append(f"{(p / q).min():.4g} to {(p / q).max():.4g} times the prior")
        said.append(f"effective sample size {result.effective_sample_size:,.1f}")
        rows.append(("Weights", "; ".join(said)))
    return rows


def features(result: Result) -> pd.DataFrame:
    """Each feature under the prior and under the solution. A kernel's distance is one row."""
    moments, sheets, solved = Moments(result), result._declaration.sheets, is_solved(result)
    table = moments.declared.assign(constraint=[sheets[k].name for k in moments.declared["sheet"]])
    for k, sheet in enumerate(sheets):
        if sheet.root is not None and k not in table["sheet"].to_numpy():
            points = {"before": {moments.p.variable: moments.prior}}
            if solved:
                points["after"] = result._solution
            row: dict[str, object] = {
                when: np.linalg.norm(sheet.root(sheet.residual.affine(at))) for when, at in points.items()
            }
            row |= {"constraint": sheet.name, "feature": "distance", "target": 0.0}
            table = pd.DataFrame([*table.to_dict("records"), row], columns=table.columns)
    columns = ["constraint", "feature", "target", "before"]
    if solved:
        columns += ["after", "multiplier"]
    if table["witness"].any():
        columns.append("witness")
    return table[columns]


def weights(result: Result) -> pd.DataFrame:
    table = result.weights
    return pd.DataFrame(
        {"point": table.index.map(str), "prior": table["prior"].array, "weight": table["weight"].array}
    )


def cells(table: pd.DataFrame) -> list[list[str]]:
    return [[_cell(value) for value in row] for row in table.itertuples(index=False)]


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e13 else f"{value + 0.0:.6g}"
