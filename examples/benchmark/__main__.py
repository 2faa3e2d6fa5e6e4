"""Time divmin beside other tools, check the accuracy of each, and print a Markdown table."""

import argparse
import platform
from importlib.metadata import version
from pathlib import Path

import balls
import growth
import models
import overhead
import proving
import raking
import reading
import regression
import replicates
import reweighting
import transport
from measuring import Row
from threadpoolctl import threadpool_limits

# Each is called with ``quick``, and yields the rows that share their data.
TASKS = {
    "cvxpy": reweighting.against_cvxpy,
    "packages": reweighting.against_packages,
    "product": growth.against_a_product,
    "memory": growth.memory,
    "tenfold": growth.tenfold,
    "threads": growth.on_two_threads,
    "path": growth.along_a_path,
    "replicates": replicates.rows,
    "proofs": proving.rows,
    "raking": raking.five_margins,
    "wide-raking": raking.many_levels,
    "transport": transport.rows,
    "balls": balls.rows,
    "logistic": regression.rows,
    "models": models.rows,
    "die": overhead.dice,
    "derivation": overhead.lasso,
    "command": overhead.command,
    "reading": reading.rows,
}
HEADINGS = ("Task", "Against", "divmin", "Other", "Ratio", "Errors: divmin, other")


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = 1000 * value, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def ratio(value: float) -> str:
    return f"{value:.3g}" if value > 0.3 else f"1/{1 / value:.3g}"


def line(row: Row) -> str:
    errors = ", ".join(f"{error:.0e}".replace("nan", "no answer") for error in row.errors or ())
    sizes = amount(row.ours, row.unit), amount(row.theirs, row.unit)
    return "| " + " | ".join((row.task, row.against, *sizes, ratio(row.ours / row.theirs), errors)) + " |"


def processor() -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python examples/benchmark", description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"some of {', '.join(TASKS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, whose times mean nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()!r}; choose from {', '.join(TASKS)}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "cvxpy", "clarabel", "scikit-learn"))
    print(f"{processor()}; Python {platform.python_version()}, {versions}.\n")
    print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    with threadpool_limits(1):
        for name in arguments.tasks or TASKS:
            for row in TASKS[name](arguments.quick):
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
