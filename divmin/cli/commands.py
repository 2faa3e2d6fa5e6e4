"""What each command does. Each returns its exit code."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from divmin.cli import outputs
from divmin.cli.records import by_block, dumps, record
from divmin.cli.terminal import complain, harmless, progress_bar, show_rows, show_table
from divmin.errors import ModelError, did_you_mean, listing
from divmin.functions import Ball, Box
from divmin.language.parts import Constraint
from divmin.plots.moments import is_solved
from divmin.problem import Result
from divmin.report import figures, page, tables
from divmin.spec.document import at
from divmin.spec.loading import Loaded, loaded
from divmin.spec.schema import json_schema
from divmin.spec.writing import format_of, write_frame, write_rows

MOST_ROWS, MOST_MULTIPLIERS = 60, 4


def solve(arguments: Namespace) -> int:
    with progress_bar() as progress:
        spec = _loaded(arguments)
        outputs.check({"--out": arguments.out, "--report": arguments.report}, spec.inputs)
        if arguments.out:
            format_of(arguments.out)
        result = spec.problem.solve(**_options(arguments), progress=progress)
        weights = np.asarray(result[spec.problem.unknown]) if is_solved(result) else None
        progress("writing")
        if arguments.out and weights is not None:
            with outputs.replacing(arguments.out) as draft:
                write_rows(spec.support, {"weight": weights}, draft)
        if arguments.report:
            with outputs.replacing(arguments.report) as draft:
                draft.write_text(page(spec.problem, result, spec.title, spec.inputs), "utf-8")
    if arguments.json:
        solution = None if weights is None else spec.support.spread(weights)
        print(dumps(record(result, spec) | {"solution": solution}))
    else:
        _show(spec, result)
    _warn(spec, [result], arguments)
    return 0 if is_solved(result) else 1


def dual(arguments: Namespace) -> int:
    with progress_bar():
        problem = _loaded(arguments).problem
    if arguments.python:
        print(problem.to_python().rstrip())
    else:
        derivation = problem.derivation()
        print(harmless(derivation.latex(document=True).rstrip() if arguments.latex else derivation))
    return 0


def path(arguments: Namespace) -> int:
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ModelError(f"--plot {arguments.plot}: end the name in .png, .svg or .pdf.")
    with progress_bar() as progress:
        spec = _loaded(arguments)
        outputs.check({"--out": arguments.out, "--plot": arguments.plot}, spec.inputs)
        if arguments.out:
            format_of(arguments.out)
        with at(arguments.spec):
            constraint = _with_radius(spec, arguments.constraint)
        radii = [eps for group in arguments.eps for eps in group] if arguments.eps else _radii(spec, constraint)
        if arguments.plot and len(set(radii)) < 2:
            raise ModelError("--plot needs two or more values of --eps.")
        results = spec.problem.path(constraint, radii, **_options(arguments), progress=progress)
        table = _path_table(spec, constraint.name, radii, results)
        if arguments.out and any(map(is_solved, results)):
            with outputs.replacing(arguments.out) as draft:
                write_frame(table, draft)
        if arguments.plot:
            with outputs.replacing(arguments.plot) as draft:
                figures.save(figures.of_path(results), draft)
    if arguments.json:
        steps = [{"eps": eps} | record(each, spec) for eps, each in zip(radii, results, strict=True)]
        print(dumps({"constraint": constraint.name, "path": steps}))
    else:
        shown = table if len(table.columns) <= 5 + MOST_MULTIPLIERS else table.iloc[:, :5]
        show_table(list(shown.columns), tables.cells(shown), text_columns=2)
    _warn(spec, results, arguments)
    return 0 if all(map(is_solved, results)) else 1


def schema(arguments: Namespace) -> int:
    print(json_schema())
    return 0


def _loaded(arguments: Namespace) -> Loaded:
    return loaded(arguments.spec, arguments.data)


def _options(arguments: Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("method", "solver", "tol", "time_limit", "max_size")}


def _show(spec: Loaded, result: Result) -> None:
    print(harmless(tables.statement(spec.problem)), end="\n\n")
    show_rows(tables.verdict(result), str(result.status))
    if len(features := tables.features(result)):
        show_table(list(features.columns), tables.cells(features[:MOST_ROWS]), text_columns=2)
    if len(features) > MOST_ROWS:
        print(f"… and {len(features) - MOST_ROWS:,} more features. --json gives them all.")
    if is_solved(result) and len(weights := tables.weights(result)) <= 12:
        show_table(list(weights.columns), tables.cells(weights), text_columns=1)


def _warn(spec: Loaded, results: list[Result], arguments: Namespace) -> None:
    if arguments.json or arguments.command == "path":
        for note in dict.fromkeys(spec.support.reading.notes):
            complain("note", note)
    if degenerate := [each for each in results if each.status == "degenerate"]:
        complain(
            "warning",
            f"The result is degenerate ({degenerate[0].qualification.status}): the weights are right, but no "
            "constraint qualification was shown to hold, so the multipliers may mean nothing.",
        )
    if arguments.out and not any(map(is_solved, results)):
        complain("warning", f"There is no solution, so {arguments.out} was not written.")


def _with_radius(spec: Loaded, name: str | None) -> Constraint:
    known = {
        key: each
        for key, each in spec.problem.constraints.items()
        if isinstance(each.region, Ball) or isinstance(each.region, Box) and each.region.is_even
    }
    if not known:
        raise ModelError("No constraint has a radius to vary. Give one a target or a sample.")
    if name is None and len(known) > 1:
        raise ModelError(
            f"Several constraints have a radius. Choose with --constraint: {listing(map(repr, known))}."
        )
    if name is not None and name not in known:
        raise ModelError(f"No constraint with a radius is named {name!r}. {did_you_mean(name, known)}")
    return known[name or next(iter(known))]


def _radii(spec: Loaded, constraint: Constraint) -> list[float]:
    """From 0 to the radius at which the prior meets the constraint."""
    residual = constraint.residual.affine(spec.problem._declaration.priors)
    residual = residual if constraint.root is None else constraint.root(residual)
    distance = constraint.region.norm(residual) if isinstance(constraint.region, Ball) else abs(residual).max()
    return [float(f"{eps:.3g}") for eps in np.linspace(0, 1.005 * distance or 1, 11)]


def _path_table(spec: Loaded, name: str, radii: list[float], results: list[Result]) -> pd.DataFrame:
    rows = []
    for eps, result in zip(radii, results, strict=True):
        row = {
            "eps": eps,
            "status": str(result.status),
            "value": result.value,
            "gap": float(f"{result.gap:.1e}"),
        }
        if is_solved(result):
            row["effective size"] = result.effective_sample_size
            row |= {f"φ {key}": value for key, value in by_block(result, spec, "multiplier")[name].items()}
        rows.append(row)
    return pd.DataFrame(rows)
