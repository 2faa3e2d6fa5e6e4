"""What each command does. Each returns its exit code."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from divmin.cli import outputs
from divmin.cli.records import by_block, dumps, proof_record, record
from divmin.cli.terminal import complain, harmless, progress_bar, show_account
from divmin.errors import ModelError, did_you_mean, listing
from divmin.expressions import Array
from divmin.functions import Ball, Box
from divmin.language.parts import Constraint, Sublevel
from divmin.problem import Result
from divmin.problem.account import TextTable
from divmin.report import figures, page
from divmin.spec.document import at
from divmin.spec.loading import Loaded, load_with_sources
from divmin.spec.schema import json_schema
from divmin.spec.table import Table
from divmin.spec.writing import format_of, rows_as_text, write_frame, write_rows

MOST_MULTIPLIERS = 4


def solve(arguments: Namespace) -> int:
    with progress_bar() as progress:
        spec = _loaded(arguments)
        files = (*spec.inputs, *filter(None, [arguments.predict]))
        outputs.check({"--out": arguments.out, "--report": arguments.report, "--prove": arguments.prove}, files)
        if arguments.out:
            format_of(arguments.out)
        with at("--predict"):
            rows = spec.rows_to_predict(arguments.predict) if arguments.predict else spec.support
        options: dict[str, Any] = _options(arguments) | {"progress": progress}
        result = spec.problem.solve(**options)
        columns = _columns(spec, result, rows, options) if result.status.has_solution else {}
        proof = None
        if arguments.prove:
            progress("proving")
            proof = result.prove()
        progress("writing")
        if proof and not proof.reason:
            proof.save(arguments.prove)
        if arguments.out and columns:
            with outputs.replacing(arguments.out) as draft:
                write_rows(rows, columns, draft)
        if arguments.report:
            with outputs.replacing(arguments.report) as draft:
                draft.write_text(
                    page(spec.problem, result, spec.title, spec.inputs, arguments.log, proof), "utf-8"
                )
    if arguments.json:
        weights = spec.support.spread(np.asarray(result[spec.problem.unknown])) if columns else None
        others = {name: rows.spread(values) for name, values in columns.items() if name != "weight"}
        proved = {"proof": proof_record(proof)} if proof else {}
        print(dumps(record(result, spec) | {"solution": weights} | others | proved))
    elif arguments.predict and columns and not arguments.out:
        print(harmless(rows_as_text(rows, columns)), end="")
        complain("note", f"The result is {result.status}.")
    else:
        _show(spec, result, arguments.log, replicates=max(len(columns) - 1, 0))
        if proof:
            print("", harmless(proof), sep="\n")
    if proof and proof.reason:
        complain("warning", f"Nothing is proved, so {arguments.prove} was not written. {proof.reason}")
    _warn(spec, [result], arguments)
    return 0 if result.status.has_solution else 1


def _columns(spec: Loaded, result: Result, rows: Table, options: dict[str, Any]) -> dict[str, Array]:
    """What is written beside the rows: the weights with any replicates, or the ratios at other rows."""
    if rows is not spec.support:
        with at("--predict"):
            return {"ratio": result.ratio(rows)}
    columns = {"weight": np.asarray(result[spec.problem.unknown])}
    if spec.problem.replicates:
        for name, replicate in spec.problem.solve_replicates(**options).items():
            columns[f"weight_{name}"] = np.asarray(replicate[spec.problem.unknown])
            if replicate.status == "degenerate":
                complain("warning", f"The replicate {name!r} is degenerate. {replicate.qualification}")
    return columns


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
        if arguments.out and any(each.status.has_solution for each in results):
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
        print(harmless("\n".join(TextTable.of(shown, 2, "", len(shown)).lines())))
    _warn(spec, results, arguments)
    return 0 if all(each.status.has_solution for each in results) else 1


def schema(arguments: Namespace) -> int:
    print(json_schema())
    return 0


def _loaded(arguments: Namespace) -> Loaded:
    return load_with_sources(arguments.spec, arguments.data)


def _options(arguments: Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("method", "solver", "tol", "time_limit", "max_size")}


def _show(spec: Loaded, result: Result, log: bool, replicates: int) -> None:
    account = result.account(log, remedy="--json gives them all.")
    if replicates:
        account = replace(
            account, weights=[*account.weights, ("Replicates", f"{replicates:,}, each solved and checked.")]
        )
    show_account(str(account), str(result.status))
    primal, dual, *_ = str(spec.problem).split("\n\n")  # The notes that follow are in the account.
    print("", harmless(primal), "", harmless(dual), sep="\n")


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
    if arguments.out and not any(each.status.has_solution for each in results):
        complain("warning", f"There is no solution, so {arguments.out} was not written.")


def _with_radius(spec: Loaded, name: str | None) -> Constraint:
    known = {
        key: each
        for key, each in spec.problem.constraints.items()
        if isinstance(each, Sublevel)
        or isinstance(each.region, Ball)
        or isinstance(each.region, Box)
        and each.region.is_even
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
    """From 0 to the radius at which the prior meets the constraint. For a ball, up to twice its ρ."""
    if isinstance(constraint, Sublevel):
        return [float(f"{rho:.3g}") for rho in np.linspace(0, 2 * float(constraint.radius.value) or 1, 12)[1:]]
    residual = constraint.residual.affine(spec.problem.declaration.priors)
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
        if result.status.has_solution:
            row["effective size"] = result.effective_sample_size
            row |= {f"φ {key}": value for key, value in by_block(result, spec, "multiplier")[name].items()}
        rows.append(row)
    return pd.DataFrame(rows)
