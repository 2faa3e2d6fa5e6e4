"""Every Python snippet of the manual runs, and so does every example."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import divmin as dm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = [path for path in sorted((ROOT / "examples").rglob("*.py")) if "benchmark" not in path.parts]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order(page, scratch):
    names = {"__name__": "__main__"}
    for snippet in snippets(page):
        exec(compile(snippet, str(page), "exec"), names)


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


def test_the_readme_shows_what_its_example_prints(capsys):
    exec(snippets(ROOT / "README.md")[0], {})
    (shown,) = re.findall(
        r"^```text\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    assert shown in capsys.readouterr().out
