"""One spec on other tables, with margins from a file, replicate weights and predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import divmin as dm
from divmin.cli import main

# With one margin, KL scales the prior within each group, so every answer has a closed form.
WAVE = pd.DataFrame(
    {"g": list("aabbb"), "w": [1, 3, 2, 2, 4], "y": [1.5, 2, 3, 4, 6], "own": [True] * 4 + [False]}
)
WAVE["rep1"], WAVE["rep2"] = [2, 3, 0, 4, 4], [1, 0, 2, 4, 8]
NEXT = WAVE.assign(g=list("babab")).set_axis(list("vwxyz"))
SPEC = '[support]\ndata = "t.csv"\nmass = 12\n{}\n[objective]\nprior = "w"\n{}\n[[constraint]]\n{}\n'
MARGIN = 'features = "g"\ntarget = { a = 5, b = 7 }'


def post_stratified(frame, prior="w"):
    return (
        frame[prior] / frame.groupby("g")[prior].transform("sum") * frame.g.map({"a": 5, "b": 7})
    ).to_numpy()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WAVE.to_csv("t.csv", index=False)
    NEXT.to_parquet("next.parquet")


def saved(support="", objective="", constraint=MARGIN):
    Path("s.toml").write_text(SPEC.format(support, objective, constraint), encoding="utf-8")
    return "s.toml"


@pytest.mark.parametrize("data", [NEXT, pl.from_pandas(NEXT), "next.parquet"], ids=type)
def test_another_table(data):
    problem = dm.load(saved(), data=data)
    weights = problem.solve()[problem.unknown]
    assert weights.to_numpy() == pytest.approx(post_stratified(NEXT))
    assert list(weights.index) == list(NEXT.index if data is NEXT else range(5))


def test_a_sample_from_the_same_file_follows_the_data():
    spec = saved(
        "where = \"g == 'b'\"", "", 'features = "y"\nsample = { data = "t.csv", where = "g == \'a\'" }'
    )
    problem = dm.load(spec, data=NEXT)
    assert problem.solve()[problem.unknown.total("y")] == pytest.approx(12 * 3)


def test_the_unknown_sees_every_column():
    problem, weights = dm.load(saved()), post_stratified(WAVE)
    result, total = problem.solve(), problem.unknown.total
    assert result[total("Y")] == pytest.approx(weights @ WAVE.y)
    assert result[total(lambda rows: rows.y * rows.own)] == pytest.approx(weights @ (WAVE.y * WAVE.own))
    assert result[total(["g"])].to_dict() == pytest.approx({"g=a": 5, "g=b": 7})


@pytest.mark.parametrize("features", ["", 'features = ["g"]\n'])
def test_margins_from_a_file(features):
    mean = post_stratified(WAVE) @ WAVE.y
    Path("m.csv").write_text(f"Census\n\nLevel;Variable;count\nb;g;7\n;y;{mean}\na;g;5\n".replace(".", ","))
    with pytest.raises(dm.ModelError, match='decimal = ",".*goes in reading'):
        dm.load(saved(constraint=features + 'target = "m.csv"'))
    problem = dm.load(saved(constraint=features + 'target = "m.csv"\nreading.decimal = ","'))
    assert problem.solve()[problem.unknown].to_numpy() == pytest.approx(post_stratified(WAVE), abs=1e-6)
    assert main(["solve", "s.toml", "--out", "m.csv"]) == 2


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("g,a,5\ng,a,7", "again in line 3"),
        (",a,5\ng,b,7", "empty in line 2"),
        ("g,a,5\ng,b,7\n,,12", "empty in line 4"),
        ("g,a,5\ng,b,x", "'x' in line 3"),
    ],
)
def test_a_bad_margin_names_its_line(rows, words):
    Path("m.csv").write_text("variable,level,n\n" + rows)
    with pytest.raises(dm.ModelError, match=words):
        dm.load(saved(constraint='target = "m.csv"'))


@pytest.mark.parametrize(
    "rows", ["g,a,37.5%\n,b,62.5%", "g,a,0.375\ng,b,62.5 %", 'g,a,"37,5\u00a0%"\n,b,"62,5\u00a0%"']
)
def test_margins_as_a_spreadsheet_shows_them(rows):
    Path("m.csv").write_text("variable,level,share\n" + rows, encoding="utf-8")
    problem = dm.load(saved(constraint='mean = "m.csv"'))
    weights = problem.solve()[problem.unknown]
    assert weights.groupby(WAVE.g).sum().to_list() == pytest.approx([4.5, 7.5])


def test_a_key_for_reading_the_margins_is_shown_its_place():
    with pytest.raises(dm.ModelError, match="reading = { sheet = … }"):
        dm.load(saved(constraint='mean = "m.xlsx"\nsheet = 2'))


@pytest.mark.parametrize("listed", ['["rep1", "rep2"]', '"rep*"'])
def test_replicate_weights(listed):
    assert main(["solve", saved('upper = "5.5 * w"', f"replicates = {listed}"), "--out", "o.csv"]) == 0
    out = pd.read_csv("o.csv")
    for column, prior in (("weight", "w"), ("weight_rep1", "rep1"), ("weight_rep2", "rep2")):
        assert out[column].to_numpy() == pytest.approx(post_stratified(WAVE, prior), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("support", "objective", "constraint"),
    [
        ("", "", "mean = [0.2, 0.1]"),
        ('upper = "1.5 * w"', 'linear = "x / 9"', "mean = [0.2, 0.1]"),
        ("", 'divergence = "pearson"', "mean = [0.7, 0.1]"),
        ("", 'divergence = "reverse_kl"', "mean = [0.2, 0.1]"),
        ("", "", "mean = [0.3, 0.1]\neps = 0.05"),
        ("", "", "mean_lower = [0.2, 0]"),
    ],
)
def test_each_replicate_is_the_solution_for_its_own_prior(support, objective, constraint):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.standard_normal(120), "y": rng.standard_normal(120), "w": 0.1})
    rows = rows.assign(**{f"r{k}": 0.1 * rng.choice([0.5, 1.5] if k < 3 else [0, 1, 2], 120) for k in range(5)})
    constraint = f'features = ["x", "y"]\n{constraint}'
    results = dm.load(
        saved(support, objective + '\nreplicates = "r*"', constraint), data=rows
    ).solve_replicates()
    for name, result in results.items():
        alone = dm.load(saved(support, objective, constraint), data=rows.assign(w=rows[name])).solve()
        assert result.status == "verified" and result.value == pytest.approx(alone.value, rel=1e-6)
        assert result.weights.to_numpy() == pytest.approx(alone.weights.to_numpy(), abs=1e-4)
    assert any("from the last solution" in result.summary(log=True) for result in results.values())


def test_a_replicate_that_fails_is_named_and_nothing_is_written(capsys):
    """Its cap follows its own prior, which leaves group a at most 3."""
    spec = saved('upper = "3 * w"', 'replicates = ["rep1", "rep2"]')
    assert main(["solve", spec, "--out", "o.csv", "--report", "r.html"]) == 1
    assert "'rep2' is infeasible" in capsys.readouterr().err and not list(Path().glob("[or].*"))


def test_predict_writes_the_ratios(capsys):
    Path("new.csv").write_text("New sites\nid;G\n1;b\n2;\n3;a\n")
    spec = saved('missing = "drop"\nwhere = "y > 0"')
    assert main(["solve", spec, "--predict", "new.csv", "--out", "o.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ratio"] == [pytest.approx(7 / 8), None, pytest.approx(5 / 4)]
    assert pd.read_csv("o.csv").ratio.to_numpy() == pytest.approx([7 / 8, np.nan, 5 / 4], nan_ok=True)
    assert main(["solve", spec, "--predict", "new.csv"]) == 0
    assert capsys.readouterr().out == Path("o.csv").read_text()
    Path("new.csv").write_text("g\na\nc\n")
    assert main(["solve", spec, "--predict", "new.csv"]) == 2 and "'c' in line 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("support", "objective"),
    [("", 'linear = "y / sd(y)"'), ('upper = "1.2 * prior"', ""), ("", 'divergence = "beta"\norder = 3')],
)
def test_summaries_and_bins_are_those_of_the_support(support, objective):
    block = 'features = { z = "y - mean(y)", old = "bins(y, 2.5)" }\n'
    block += 'mean_lower = { z = 0.65, "old=under 2.5" = 0.2 }'
    result = dm.load(saved(support, objective, block)).solve()
    expected = (result.weights.weight / result.weights.prior).to_numpy()
    assert result.ratio(WAVE[3:]) == pytest.approx(expected[3:], rel=1e-4)


def test_replicates_beside_a_ball_around_the_same_prior():
    ball = MARGIN + "\n[[ball]]\nrho = 50\nprior = "
    with pytest.raises(dm.ModelError, match=r'prior = "1 \* w"'):
        dm.load(saved(objective='replicates = "rep*"', constraint=ball + '"w"'))
    problem = dm.load(saved(objective='replicates = "rep*"', constraint=ball + '"1 * w"'))
    weights = problem.solve_replicates()["rep2"][problem.unknown]
    assert weights.to_numpy() == pytest.approx(post_stratified(WAVE, "rep2"), abs=1e-5)


@pytest.mark.parametrize("points", ["t.csv", {"g": "a"}], ids=type)
def test_new_points_that_are_no_frame(points):
    with pytest.raises(dm.ModelError, match="Give a DataFrame with the columns in use"):
        dm.load(saved()).solve().ratio(points)


def test_margins_from_r_with_na_for_no_level():
    Path("m.csv").write_text('"variable","level","total"\n"g","a",5\n"g","b",7\n"y",NA,42\n')
    problem = dm.load(saved(constraint='target = "m.csv"'))
    assert problem.solve()[problem.unknown] @ WAVE.y == pytest.approx(42)
