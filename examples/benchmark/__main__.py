"""Time divmin beside other tools, check the accuracy of each, and print a Markdown table."""

import argparse
import importlib
import platform
from importlib.metadata import version
from pathlib import Path

from measuring import Row
from threadpoolctl import threadpool_limits

MODULES = ("reweighting", "growth", "regression", "overhead", "models", "reading", "replicates", "balls")
HEADINGS = ("Task", "Against", "divmin", "Other", "Ratio", "Target", "Errors: divmin, other")


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = 1000 * value, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def ratio(value: float) -> str:
    return f"{value:.3g}" if value > 0.3 else f"1/{1 / value:.3g}"


def line(row: Row) -> str:
    target = "" if row.limit is None else f"≤ {ratio(row.limit)}"
    if target and row.ours / row.theirs > row.limit:
        target += ", **missed**"
    errors = ", ".join(f"{error:.0e}".replace("nan", "no answer") for error in row.errors or ())
    sizes = amount(row.ours, row.unit), amount(row.theirs, row.unit)
    return (
        "| " + " | ".join((row.task, row.against, *sizes, ratio(row.ours / row.theirs), target, errors)) + " |"
    )


def processor() -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python examples/benchmark", description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"some of {', '.join(MODULES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, whose times mean nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.modules) - set(MODULES):
        parser.error(f"there is no module {unknown.pop()!r}; choose from {', '.join(MODULES)}")
    modules = [importlib.import_module(name) for name in arguments.modules or MODULES]
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "cvxpy", "clarabel", "scikit-learn"))
    print(f"{processor()}, one thread; Python {platform.python_version()}, {versions}.\n")
    print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    with threadpool_limits(1):
        for module in modules:
            for row in module.rows(arguments.quick):
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
