"""A solution as a function of the point."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import softmax

import divmin as dm

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.standard_normal(40), "g": np.resize(list("abc"), 40), "q": rng.uniform(1, 2, 40)})
ROWS["w"], ROWS["cap"] = rng.uniform(1, 2, 40), rng.uniform(0.03, 0.04, 40)
SOME = [31, 4, 7]
DIVERGENCES = [
    *[(name, {}) for name in ("kl", "reverse_kl", "pearson", "neyman", "hellinger", "jensen_shannon")],
    *[(name, {}) for name in ("squared_euclidean", "itakura_saito", "fermi_dirac")],
    *[(name, {"order": order}) for name in ("alpha", "renyi", "beta") for order in (0.3, 3)],
    ("bounded_logit", {"lower": 0.3, "upper": 2.5}),
    ("kl", {"weights": "w"}),
    ("beta", {"order": 1.5, "weights": "w"}),
]


def held(p):
    moment = p.expect if isinstance(p, dm.Distribution) else lambda features: p.total(features) / 60
    return [moment(lambda t: t.x) >= 0.25, abs(moment("g") - {"a": 0.4, "b": 0.3, "c": 0.3}) <= 0.01]


def agrees(result, points=None):
    """The link gives back each weight from its own row alone."""
    expected = (result.weights.weight / result.weights.prior).to_numpy()
    assert result.ratio(ROWS.iloc[SOME] if points is None else points) == pytest.approx(
        expected[SOME], abs=2e-4
    )


@pytest.mark.parametrize(("name", "options"), DIVERGENCES, ids=str)
def test_each_smooth_divergence(name, options):
    p = dm.Distribution(ROWS)
    agrees(dm.Problem(3 * getattr(dm, name)(p, "q", **options), held(p)).solve())


@pytest.mark.parametrize(
    "p",
    [
        dm.Distribution(ROWS, upper=0.04, lower=0.005),
        dm.Distribution(ROWS, upper="cap"),
        dm.Distribution(ROWS, upper=1.5 * ROWS.q / ROWS.q.sum()),
        dm.Measure(ROWS, mass=60, lower=-np.inf),
        dm.Measure(ROWS),
    ],
    ids=["numbers", "column", "multiple of the prior", "signed", "free"],
)
def test_bounds_and_masses(p):
    result = dm.Problem(dm.pearson(p, "q"), held(p)).solve()
    assert result.ratio(ROWS) == pytest.approx(result.weights.weight / result.weights.prior, abs=2e-4)


def test_penalties_costs_selections_and_kernels():
    p = dm.Distribution(ROWS)
    moments = p.expect({"x": "x", "square": lambda t: t.x**2, "w": ROWS.w})
    objective = dm.neg_entropy(p) + dm.norm(moments[["square"]] * 2 - 1) ** 2 + 0.3 * p.expect("q")
    near = dm.mmd(p, pd.DataFrame({"x": [0.5, 1, 2]}), dm.kernels.rbf(0.1)) <= 0.2
    agrees(dm.Problem(objective, [near]).solve(), pl.from_pandas(ROWS.iloc[SOME]))


def test_a_die_at_faces_that_it_lacks():
    p = dm.Distribution([0, 1, 2])
    result = dm.Problem(dm.kl(p), [p.expect(lambda t: t) == 10 / 7]).solve()
    assert result.ratio([-1, 0.5, 40]) == pytest.approx(3 / 7 * 2.0 ** np.array([-1, 0.5, 40]), rel=1e-5)


def test_a_density():
    p = dm.Density((0, np.inf))
    result = dm.Problem(dm.kl(p, stats.expon()), [p.expect(lambda t: t) == 0.5]).solve()
    assert result.ratio([-1, 0.5, 3]) == pytest.approx([0, 2 * np.exp(-0.5), 2 * np.exp(-3)], rel=1e-5)


@pytest.mark.parametrize("divergence", [dm.kl, dm.neg_entropy, dm.pearson])
@pytest.mark.parametrize("features", [["x", "q"], lambda t, y: [t.x * (y == "a"), t.q * (y == "b")]])
def test_a_conditional(divergence, features):
    p = dm.Conditional(ROWS, list("abc"))
    match = p.expect(features, observed="g") == 0
    result = dm.Problem(divergence(p), [match]).solve()
    assert result.ratio(ROWS.iloc[SOME][["q", "x"]]) / 3 == pytest.approx(
        result[p].iloc[SOME].to_numpy(), abs=1e-5
    )
    if divergence is dm.kl and isinstance(features, list):
        expected = softmax(np.array([[9, -2]]) @ result[match].to_numpy().reshape(2, 3), axis=1)
        assert result.ratio(pd.DataFrame({"x": [9], "q": [-2]})) / 3 == pytest.approx(expected)


@pytest.mark.parametrize(
    ("declare", "points", "words"),
    [
        (lambda p: (dm.kl(p), held(p)), ROWS.assign(g="d"), "level 'd' in row 0"),
        (lambda p: (dm.kl(p), held(p)), ROWS[["x"]], "no column 'g'"),
        (lambda p: (dm.kl(p), held(p)), ROWS[["g"]], "every column that the features use"),
        (lambda p: (dm.kl(p), held(p)), ROWS.assign(x=np.nan), "nan in row 0"),
        (lambda p: (dm.kl(p), [p.expect(ROWS.x.to_numpy()) == 0.2]), ROWS, "only as an array"),
        (lambda p: (dm.kl(p), [ROWS.x.to_numpy() @ p == 0.2]), ROWS, "only as values"),
        (
            lambda p: (dm.kl(p), [p.expect(lambda t: t.x - t.x.mean()) == 0.2]),
            ROWS,
            "other points than its own",
        ),
        (lambda p: (dm.itakura_saito(p, ROWS.q.to_numpy()), held(p)), ROWS, "The prior was given only"),
        (lambda p: (dm.total_variation(p), held(p)), ROWS, "not strictly convex"),
        (lambda p: (dm.kl(p) + dm.pearson(p), held(p)), ROWS, "exactly one divergence"),
    ],
)
def test_refusals(declare, points, words):
    result = dm.Problem(*declare(dm.Distribution(ROWS))).solve()
    with pytest.raises(dm.ModelError, match=words):
        result.ratio(points)


def test_a_target_of_zero():
    p = dm.Distribution(ROWS)
    result = dm.Problem(dm.kl(p), [p.expect("g") == {"a": 0, "b": 0.5, "c": 0.5}]).solve()
    assert result.ratio(ROWS[:3]) == pytest.approx([0, 20 / 13, 20 / 13], abs=1e-6)
