"""The report is whole, offline, and keeps a user's text as text."""

import base64
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from divmin.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


class Page(HTMLParser):
    def __init__(self, spec, folder):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.code = main(["solve", str(spec), "--report", str(folder / "report.html")])
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data

    @property
    def pictures(self):
        addresses = [value for key, value in self.attributes if key in ("src", "href")]
        assert all(each.startswith("data:image/svg+xml;base64,") for each in addresses)
        return [ElementTree.fromstring(base64.b64decode(each.partition(",")[2])) for each in addresses]


def test_a_verified_problem(tmp_path):
    page = Page(EXAMPLES / "die.toml", tmp_path)
    assert page.code == 0 and "math" in page.tags and len(page.pictures) == 2
    assert all(each in page.text for each in ("verified", "Witness", "0.371049", "0.347494", "conjugate"))


def test_an_infeasible_problem(tmp_path):
    page = Page(EXAMPLES / "infeasible.toml", tmp_path)
    assert page.code == 1 and all(each in page.text for each in ("infeasible", "0.276079", "0.993884"))
    assert "separating line" in "".join(page.pictures[1].itertext())


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ("", "verified"),
        ('penalty = { features = "t", kernel = "linear", sample.values = [3], power = 2 }', "distance"),
    ],
)
def test_a_problem_with_no_features_to_draw(tmp_path, blocks, words):
    (tmp_path / "s.toml").write_text(f"support.values = [1, 2, 3]\n{blocks}")
    page = Page(tmp_path / "s.toml", tmp_path)
    assert page.code == 0 and words in page.text and len(page.pictures) == 1


def test_labels_stay_text(tmp_path):
    labels = ["<script>x</script>", '"><iframe>', r"$\frac{$ {{7*7}}", "背\x01"]
    name = json.dumps("</title></mtext>" + "".join(labels), ensure_ascii=False)
    support = f"support.values = {json.dumps(labels, ensure_ascii=False)}"
    block = f'[[constraint]]\nname = {name}\nfeatures = "t"\ntarget = 0.25\neps = 0.1'
    (tmp_path / "s.toml").write_text(f"title = {name}\n{support}\n{block}", encoding="utf-8")
    page = Page(tmp_path / "s.toml", tmp_path)
    assert not page.tags & {"script", "iframe", "link"} and all(label in page.text for label in labels)
    assert all(label in "".join(page.pictures[1].itertext()) for label in labels[:3])


def test_a_note_on_the_input_stands_once(tmp_path):
    (tmp_path / "s.toml").write_text('support = { values = [1, 2, 3], where = "t > 1" }')
    assert Page(tmp_path / "s.toml", tmp_path).text.count("left out") == 1
