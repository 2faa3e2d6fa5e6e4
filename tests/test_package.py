"""The package as a whole."""

import subprocess
import sys
from pathlib import Path

import divmin as dm

ROOT = Path(__file__).parent.parent


def test_imports_run_one_way():
    command = "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(no_cache=True))"
    run = subprocess.run([sys.executable, "-c", command], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_every_public_name_loads_and_has_a_docstring():
    assert [name for name in dm.__all__ if not getattr(dm, name).__doc__] == []
