"""Every key means what the language does, and every mistake is named."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import divmin as dm
from divmin.spec import fields, schema

ROOT = Path(__file__).parents[2]
DATA = pd.DataFrame(
    {
        "x": [1.0, 2, 3, 4, 5, 6],
        "y": [2.0, 0, 1, 4, 3, 3],
        "g": list("aabbcc"),
        "q": [0.1, 0.2, 0.1, 0.3, 0.2, 0.1],
    }
)
OTHER = pd.DataFrame({"g": list("abcc"), "x": [2.0, 4, 5, 5.5], "y": [1.0, 3, 3, 2], "w": [1, 1, 2, 4]})
TABLES = {"t": DATA.to_csv(index=False), "s": OTHER.to_csv(index=False)}
SUPPORT = '[support]\ndata = "t.csv"\n'
MEAN = '[[constraint]]\nfeatures = ["x"]\ntarget = { x = 4 }\n'
FOUR = 'features = ["x", "y", "x * y", "x ** 2"]\ntarget = [4.2, 2.9, 13, 20]\n'
PARAMETERS = {
    **{name: {"order": 1.5} for name in ("alpha", "tsallis", "renyi", "beta")},
    "sharma_mittal": {"order": 1.5, "degree": 2},
    "bounded_logit": {"lower": 0.2, "upper": 3},
    "mahalanobis": {"W": (np.eye(6) + 0.2).tolist()},
}


def agree(problem, objective, constraints=()):
    ours, theirs = problem.solve(), dm.Problem(objective, constraints).solve()
    assert ours.status == theirs.status == "verified" and abs(theirs.value) > 1e-6
    assert ours.value == pytest.approx(theirs.value, rel=1e-6)


def residual(p):
    return p.expect(lambda t: [t.x, t.y, t.x * t.y, t.x**2]) - [4.2, 2.9, 13, 20]


@pytest.mark.parametrize("name", get_args(fields.DivergenceName))
def test_each_divergence(load, name):
    options, p = PARAMETERS.get(name, {}), dm.Distribution(DATA)
    prior = [] if name == "neg_entropy" else ["q"]
    keys = "".join(f"{k} = {json.dumps(v)}\n" for k, v in [*options.items(), *(("prior", q) for q in prior)])
    problem = load(f'{SUPPORT}[objective]\ndivergence = "{name}"\n{keys}{MEAN}', **TABLES)
    agree(problem, getattr(dm, name)(p, *prior, **options), [p.expect("x") == 4])


def test_no_divergence_or_kernel_of_the_language_is_left_out():
    named = {
        name for name in dm.__all__ if getattr(getattr(dm, name), "__module__", "").endswith("divergences")
    }
    assert named == set(get_args(fields.DivergenceName))
    assert set(dm.kernels.__all__) - {"Factor", "factor"} == set(get_args(fields.KernelName))


@pytest.mark.parametrize(
    ("keys", "length"),
    [
        ("", dm.norm),
        ("norm = 1.5\nweights = [1, 2, 3, 4]", lambda r: dm.norm(r, 1.5, weights=[1, 2, 3, 4])),
        ('norm = "inf"', lambda r: dm.norm(r, "inf")),
        (
            'weights = "1/sd"',
            lambda r: dm.norm(r, weights=1 / np.std([DATA.x, DATA.y, DATA.x * DATA.y, DATA.x**2], 1)),
        ),
        (
            'norm = "group"\ngroups = [["x", "x**2"], ["y", "x * y"]]',
            lambda r: dm.group_norm(r, [[0, 3], [1, 2]]),
        ),
        (
            f'norm = "mahalanobis"\nW = {(np.eye(4) + 1).tolist()}',
            lambda r: dm.mahalanobis_norm(r, np.eye(4) + 1),
        ),
        ('norm = "top_k"\nk = 2', lambda r: dm.top_k_norm(r, 2)),
        ('norm = "nuclear"\nshape = [2, 2]', lambda r: dm.nuclear_norm(r, (2, 2))),
        ('norm = "spectral"\nshape = [2, 2]', lambda r: dm.spectral_norm(r, (2, 2))),
    ],
)
def test_each_norm(load, keys, length):
    p = dm.Distribution(DATA)
    agree(
        load(f"{SUPPORT}[[constraint]]\n{FOUR}eps = 0.3\n{keys}", **TABLES),
        dm.kl(p),
        [length(residual(p)) <= 0.3],
    )


def test_a_radius_for_each_feature(load):
    p, eps = dm.Distribution(DATA), [0.1, 0.2, 1, 2]
    agree(load(f"{SUPPORT}[[constraint]]\n{FOUR}eps = {eps}", **TABLES), dm.kl(p), [abs(residual(p)) <= eps])


def test_a_sum_of_divergences_a_cost_and_a_penalty(load):
    terms = (
        '[[objective]]\nweights = "x"\nlinear = "y / 10"\n[[objective]]\ndivergence = "pearson"\nfactor = 2\n'
    )
    problem, p = (
        load(f"{SUPPORT}{terms}[[penalty]]\n{FOUR}factor = 0.5\npower = 2", **TABLES),
        dm.Distribution(DATA),
    )
    agree(
        problem, dm.kl(p, weights="x") + p.expect("y") / 10 + 2 * dm.pearson(p) + dm.norm(residual(p)) ** 2 / 2
    )


@pytest.mark.parametrize(
    ("name", "options"), [("rbf", {"gamma": 0.2}), ("polynomial", {"degree": 2, "gamma": 0.1}), ("linear", {})]
)
def test_a_kernel(load, name, options):
    keys = "".join(f"{key} = {value}\n" for key, value in options.items())
    block = f'[[penalty]]\nfeatures = ["x", "y"]\nsample = "s.csv"\nkernel = "{name}"\npower = 2\n{keys}'
    p = dm.Distribution(DATA[["x", "y"]])
    distance = dm.mmd(p, OTHER[["x", "y"]], getattr(dm.kernels, name)(**options))
    agree(load(SUPPORT + block, **TABLES), dm.kl(p) + distance**2)


@pytest.mark.parametrize(("keys", "options"), [("mass = 3", {"mass": 3}), ('mass = "free"', {})])
def test_measures_with_bounds(load, keys, options):
    objective = '[objective]\ndivergence = "pearson"\nprior = "q"\nrescale = false\n'
    problem = load(f'{SUPPORT}{keys}\nlower = -inf\nupper = "9 * q"\n{objective}{MEAN}', **TABLES)
    p = dm.Measure(DATA, lower=-np.inf, upper=9 * DATA.q, **options)
    agree(problem, dm.pearson(p, "q"), [p.total("x") == 4])


def test_a_sample_gives_weighted_means(load):
    block = (
        '[[constraint]]\nfeatures = ["g", "x - mean(x)"]\nsample = { data = "s.csv", weights = "w" }\neps = 1'
    )
    table = load(f"{SUPPORT}mass = 8\n{block}", **TABLES).solve().table
    assert list(table["feature"]) == ["g=a", "g=b", "g=c", "x - mean(x)"]
    assert table["target"].to_numpy() == pytest.approx(np.array([1, 1, 6, 38 - 8 * 3.5]) / 8)


def test_one_file_can_hold_the_support_and_the_sample(load):
    block = '[[constraint]]\nfeatures = "y"\nsample = { data = "t.csv", where = "g == \'b\'" }'
    problem = load(f"{SUPPORT}where = \"g != 'b'\"\n{block}", **TABLES)
    p = problem.solve()[problem.unknown]
    assert list(p.index) == [0, 1, 4, 5] and p @ DATA.y[p.index] == pytest.approx(2.5)


def test_an_interval_binds_only_what_it_names(load):
    block = (
        '[[constraint]]\nname = "v"\nfeatures = ["x", "g"]\nlower = { x = 1 }\nupper = { x = 6, "g=a" = 0.2 }'
    )
    problem = load(SUPPORT + block, **TABLES)
    result = problem.solve()
    assert result[problem.unknown].to_numpy() == pytest.approx([0.1, 0.1, 0.2, 0.2, 0.2, 0.2])
    assert result[problem.constraints["v, upper"]]["g=a"] == pytest.approx(-np.log(2))


def test_a_path_from_an_equality_uses_the_declared_norm(load):
    problem, p = load(f"{SUPPORT}[[constraint]]\n{FOUR}norm = 1", **TABLES), dm.Distribution(DATA)
    (result,) = problem.path(problem.constraints["constraint 1"], [2])
    assert result.value == pytest.approx(dm.Problem(dm.kl(p), [dm.norm(residual(p), 1) <= 2]).solve().value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SUPPORT + MEAN + "esp = 1", "constraint: There is no key 'esp'. Did you mean 'eps'?"),
        (SUPPORT + MEAN.replace("constraint", "constraints"), "Did you mean 'constraint'?"),
        (SUPPORT + 'prior = "q"', "support: There is no key 'prior'. It belongs in objective or ball."),
        (
            SUPPORT + '[objective]\ndivergence = "helinger"',
            "divergence: 'helinger' is not known. Did you mean 'hellinger'?",
        ),
        (SUPPORT + '[objective]\ndivergence = "alpha"', "alpha needs order"),
        (SUPPORT + '[objective]\ndivergence = "mahalanobis"', "mahalanobis needs W"),
        (SUPPORT + "[objective]\norder = 2", "kl takes no order"),
        (
            SUPPORT + '[objective]\nprior = "qq"',
            "objective: prior: t.csv has no column 'qq'. Did you mean 'q'?",
        ),
        (SUPPORT + '[objective]\nprior = "1 - y"', "prior: It is -1 in line 2 of t.csv"),
        (SUPPORT + "[objective]\nprior = [1, 2]", "2 numbers for 6 rows"),
        (SUPPORT + "mass = 0", 'mass: 0 will not do. Give a positive number, or "free".'),
        (SUPPORT + "mass = true", "mass: True will not do"),
        (SUPPORT + "values = [1]", "Both data and values"),
        (SUPPORT + 'where = "x"', "not a condition"),
        (SUPPORT + 'where = "x > 9"', "No row"),
        (SUPPORT + 'encoding = "rot13"', "encoding = 'rot13'"),
        ("version = 3\n" + SUPPORT, "version: 3 will not do"),
        (SUPPORT.replace("t.csv", "tt.csv"), "Did you mean 't.csv'?"),
        (SUPPORT.replace("t.csv", "t\\u0000"), "no file"),
        (SUPPORT + "mass =\u00a01", r"The line is 'mass =\xa01'"),
        (SUPPORT + "[objective]\nupper = 3", "move it to [support]"),
        (SUPPORT + MEAN + "mean = 4", "Both target and mean"),
        (SUPPORT + 'mass = "free"\n' + MEAN.replace("target", "mean"), 'mean: mass = "free"'),
        ("", "The key 'support' is missing"),
        ("[support]\ndata = t.csv", "not valid TOML: Invalid value (at line 2"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (SUPPORT + MEAN + MEAN + 'name = "b"\neps = "0.1"', "constraint 'b': eps: '0.1' will not do"),
        (SUPPORT + MEAN + MEAN + "eps = -1", "constraint 2: eps: "),
        (SUPPORT + MEAN + "eps = nan", "eps: "),
        (SUPPORT + MEAN + "norm = 0.5", "norm: 0.5 will not do"),
        (SUPPORT + MEAN + "k = 1", "takes no k"),
        (SUPPORT + MEAN + "lower = 1", "lower does not go with target"),
        (SUPPORT + MEAN + 'kernel = "rbf"', "Give sample"),
        (SUPPORT + 2 * (MEAN + 'name = "a"\n'), "'a' is taken"),
        (SUPPORT + MEAN.replace("x = 4", "xx = 4"), "target: There is no feature 'xx' here. Did you mean 'x'?"),
        (SUPPORT + MEAN.replace("x = 4", "x = nan"), "'x' is given nan"),
        (SUPPORT + '[[constraint]]\nfeatures = "x"\nlower = 2\nupper = 1', "lower is above upper for 'x'"),
        (SUPPORT + '[[constraint]]\nfeatures = "g"\ntarget = { "g=aa" = 1 }', "Did you mean 'g=a'?"),
        (SUPPORT + '[[constraint]]\nfeatures = "g"\nupper = { "g=aa" = 0 }', "Did you mean 'g=a'?"),
        (SUPPORT + '[[constraint]]\nfeatures = "g"\ntarget = { a = 0.5, b = 0.5 }', "no value for 'g=c'"),
        (SUPPORT + '[[constraint]]\nfeatures = "g"\ntarget = [0.2, 0.3, 0.5]', "cannot be matched with levels"),
        (
            SUPPORT + 'where = "x < 5"\n[[constraint]]\nfeatures = "g"\nsample = "s.csv"',
            "'c' in line 4 of s.csv",
        ),
        (SUPPORT + '[[constraint]]\nfeatures = "q"\nsample = "s.csv"', "sample: s.csv has no column 'q'"),
        (SUPPORT + 'mass = "free"\n[[constraint]]\nfeatures = "x"\nsample = "s.csv"', "Give the mass"),
        (
            SUPPORT + '[[constraint]]\nfeatures = "x"\nsample = { data = "s.csv", skp = 1 }',
            "Did you mean 'skip'?",
        ),
    ],
    ids=lambda text: text[-24:],
)
def test_a_mistake_is_named(refusal, text, words):
    assert words in refusal(text, **TABLES)


def test_the_published_schema_is_current():
    published = (ROOT / "docs" / "spec.schema.json").read_text(encoding="utf-8")
    assert json.loads(published) == json.loads(schema.json_schema()), (
        "Run: divmin schema > docs/spec.schema.json"
    )


def test_the_manual_names_every_key():
    manual = (ROOT / "docs" / "specs.md").read_text(encoding="utf-8")
    sections = (
        schema.SupportSection,
        schema.SampleSection,
        schema.ObjectiveSection,
        schema.ConstraintSection,
        schema.PenaltySection,
    )
    assert [key for each in sections for key in each.model_fields if f"`{key}`" not in manual] == []
