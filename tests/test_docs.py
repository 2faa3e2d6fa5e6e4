"""Every Python snippet of the manual runs, and so does every example."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import divmin as dm
from divmin.cli import main
from divmin.spec.document import read_spec

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = [path for path in sorted((ROOT / "examples").rglob("*.py")) if "benchmark" not in path.parts]


def snippets(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_and_print_what_it_shows(page, scratch, capsys):
    """A spec whose first line is a comment is saved under that name. CI runs the README's own commands."""
    names = {"__name__": "__main__"}
    for snippet in snippets(page):
        exec(compile(snippet, str(page), "exec"), names)
    for spec in snippets(page, "toml"):
        path = Path(spec.splitlines()[0].removeprefix("# ") if spec.startswith("# ") else "unnamed.toml")
        path.write_text(spec, encoding="utf-8")
        read_spec(path)
    for program, *arguments in map(shlex.split, "".join(snippets(page, "sh")).splitlines()):
        if program == "divmin":
            assert main(arguments) == 0
    printed = capsys.readouterr().out
    assert [shown for shown in snippets(page, "text") if shown not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_an_example_runs_and_every_solve_in_it_has_a_verdict(script, scratch, capsys, monkeypatch):
    statuses, finish = [], dm.Result.__post_init__

    def record(result):
        statuses.append(result.status)
        finish(result)

    monkeypatch.setattr(dm.Result, "__post_init__", record)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()
    # That lesson ends on a problem with a true duality gap.
    assert ("unverified" in statuses) == (script.name == "3_qualifications.py")


def test_the_catalogue_is_what_the_code_writes():
    written = runpy.run_path(str(ROOT / "docs" / "catalogue.py"))["page"]()
    assert (ROOT / "docs" / "catalogue.md").read_text(encoding="utf-8") == written, "Run docs/catalogue.py"
