"""The page on the paper has a row for every numbered statement, and the tests that it names exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "paper.md").read_text(encoding="utf-8")


def test_every_numbered_statement_has_a_row():
    numbers = re.findall(
        r"^\| (?:Problem|Example|Definition|Theorem|Lemma|Corollary) (\d+) \|", PAGE, re.MULTILINE
    )
    assert set(map(int, numbers)) == set(range(1, 22))


def test_the_tests_that_it_names_exist():
    sources = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", PAGE) if f"def {name}(" not in sources] == []
