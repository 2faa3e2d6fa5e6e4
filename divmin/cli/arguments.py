"""The commands and their flags."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from importlib.metadata import version
from pathlib import Path

_EPILOGUE = """\
a spec is a TOML file:
  [support]
  data = "sample.csv"

  [[constraint]]
  features = ["age", "region"]
  target = { age = 47, "region=north" = 0.4, "region=south" = 0.6 }
  eps = 0.1

exit codes:
  0  verified, or degenerate (with a warning)
  1  infeasible, unbounded or unverified
  2  bad input"""


def parser() -> ArgumentParser:
    main = ArgumentParser(
        prog="divmin",
        description="Minimise a divergence, derive its Fenchel dual, solve both and verify.",
        epilog=_EPILOGUE,
        formatter_class=RawDescriptionHelpFormatter,
    )
    main.add_argument("--version", action="version", version=f"divmin {version('divmin')}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        made = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name not in ("schema", "verify"):
            made.add_argument("spec", type=Path, metavar="SPEC", help="the problem, as a TOML file")
            made.add_argument("--data", type=Path, metavar="FILE", help="a table in place of the spec's own")
        return made

    solve = command("solve", "solve a spec, and verify the gap and the constraint qualification")
    solve.add_argument("--json", action="store_true", help="print one JSON object in place of the tables")
    solve.add_argument(
        "--out", type=Path, metavar="FILE", help="write the input's rows with their weights, as the suffix says"
    )
    solve.add_argument(
        "--predict",
        type=Path,
        metavar="FILE",
        help="write these other rows with p/q at each, to --out or the terminal",
    )
    solve.add_argument("--log", action="store_true", help="show what the solvers said, even if nothing failed")
    solve.add_argument("--report", type=Path, metavar="HTML", help="write a page that works offline")
    solve.add_argument("--prove", type=Path, metavar="FILE", help="prove the result, and write a certificate")
    _add_solving(solve)

    verify = command("verify", "check a certificate, with no solver, and print what it proves")
    verify.add_argument("certificate", type=Path, metavar="FILE", help="as written by solve --prove")
    verify.epilog = "The exit code is 0 if it holds, 1 if it does not, and 2 if the file cannot be read."

    forms = command("dual", "show how the dual is derived, without solving").add_mutually_exclusive_group()
    forms.add_argument("--latex", action="store_true", help="as a LaTeX document")
    forms.add_argument("--python", action="store_true", help="both problems, as a stand-alone cvxpy script")

    path = command("path", "solve a spec for many values of one constraint's eps")
    path.add_argument(
        "--eps",
        type=_radii,
        nargs="+",
        metavar="EPS",
        help="numbers, or FROM:TO:COUNT (default: 11 values from 0 to the prior's distance from the target)",
    )
    path.add_argument("--constraint", metavar="NAME", help="the constraint, if several have a radius")
    path.add_argument("--json", action="store_true", help="print one JSON object in place of the table")
    path.add_argument("--out", type=Path, metavar="FILE", help="write the table, with every multiplier")
    path.add_argument("--plot", type=Path, metavar="IMAGE", help="draw the path, as .png, .svg or .pdf")
    _add_solving(path)

    command("schema", "print the JSON Schema of a spec, for an editor")
    return main


def _add_solving(command: ArgumentParser) -> None:
    group = command.add_argument_group("solving")
    group.add_argument("--method", default="auto", help="auto (the default), conic, newton or greedy")
    group.add_argument("--solver", help="the conic solver to try first, such as SCS (default: Clarabel)")
    group.add_argument("--tol", type=float, default=1e-7, help="the relative gap that is zero (default: 1e-7)")
    group.add_argument("--time-limit", type=float, metavar="SECONDS", help="when to stop trying")
    group.add_argument("--max-size", type=float, metavar="SIZE", help="replaces the method's limit on size")


def _radii(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(each) for each in text.strip(",").split(",")]
        first, last, count = text.split(":")
        if not 1 <= (steps := int(count) - 1) < 10_000:
            raise ArgumentTypeError(f"{text!r} needs a COUNT from 2 to 10000")
        return [
            float(f"{float(first) + (float(last) - float(first)) * k / steps:.14g}") for k in range(steps + 1)
        ]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is neither a number nor FROM:TO:COUNT, such as 0:0.5:11") from None
