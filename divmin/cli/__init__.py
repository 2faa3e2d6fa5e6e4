"""The ``divmin`` command. Nothing heavy is imported until there is work to do."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType

from divmin.cli.arguments import parser
from divmin.cli.terminal import complain
from divmin.errors import ModelError, NoSolutionError

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command. The exit code is 0 with a solution, 1 without one, and 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")
    arguments = parser().parse_args(argv)
    try:
        # A certificate is checked without cvxpy, which the other commands import.
        commands = _imported("verifying" if arguments.command == "verify" else "commands")
        code: int = getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
        return code
    except ModelError as refusal:
        complain("error", refusal)
        return 2
    except NoSolutionError as failure:
        complain("error", f"Nothing was written. {failure}")
        return 1
    except MemoryError:
        complain("error", "There is not enough memory. Use fewer rows, or fewer features and levels.")
        return 2
    except KeyboardInterrupt:
        complain("error", "Interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


@cache
def _imported(name: str) -> ModuleType:
    """Imports make many objects and no garbage, so the collector is kept off them. That saves a quarter."""
    gc.disable()
    try:
        return import_module(f"divmin.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()
