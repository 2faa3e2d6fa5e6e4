"""Columns are what they look like, labels are matched or refused, and what was declared stays as it was."""

import copy
import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats

import divmin as dm

CELLS = pd.DataFrame({"a": list("xxyyy"), "b": [1, 2, 1, 2, 2], "n": [1.0, 2, 3, 5, 3]})
COPIES = [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]


def solved(p, *constraints, prior=None):
    return np.asarray(dm.Problem(dm.kl(p, prior), list(constraints)).solve()[p])


@pytest.mark.parametrize(
    "column",
    [
        [Decimal(0), Decimal("1.0")],
        ["0", " 1.0"],
        [0, "1"],
        ["FALSE", "TRUE"],
        pd.array([False, True], "boolean"),
        pd.array([0, 1], "UInt8"),
        pd.Series([False, True], dtype=object),
        pd.array([Decimal(0), Decimal(1)], pd.ArrowDtype(pa.decimal128(3, 1))),
    ],
    ids=str,
)
def test_a_number_is_a_number_however_it_is_stored(column):
    p = dm.Distribution(pd.DataFrame({"x": column}))
    for features in ("x", ["x"], lambda rows: rows.x, {"y": column}):
        assert solved(p, p.expect(features) >= 0.8) == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (["20", "50", "unknown"], "'unknown' in row 2"),
        (["20", "50", "NA"], "'NA' in row 2"),
        (["1,200", "50", "3"], "'1,200' in row 0"),
        (pd.array([1, None, 2], "Int64"), "nan in row 1"),
        ([datetime.date(2024, 1, day) for day in (1, 2, 3)], "holds dates"),
        (["2024-01-01", "2024-01-02", "2024-01-03"], "holds dates"),
        (pd.to_timedelta([1, 2, 3], "D"), "spans of time"),
    ],
)
def test_what_is_nearly_a_number_is_never_bounded_by_level(column, words):
    p = dm.Distribution(pd.DataFrame({"x": column}))
    with pytest.raises(dm.ModelError, match=words):
        p.expect("x") <= 40  # noqa: B015


@pytest.mark.parametrize("codes", [[1, 2], [1.0, 2.0], ["1", "2"], pd.Categorical([1.0, 2.0])])
@pytest.mark.parametrize(
    "target", [{2: 0.7, 1: 0.3}, {"c": {"1.0": 0.3, "2": 0.7}}, {"c=1": 0.3, "c=2.0": 0.7}]
)
def test_codes_are_levels_where_the_target_names_them(codes, target):
    p = dm.Distribution(pd.DataFrame({"c": codes}))
    assert solved(p, p.expect("c") == target) == pytest.approx([0.3, 0.7])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "target",
    [
        CELLS.groupby(["a", "b"]).n.sum(),
        CELLS.groupby(["b", "a"]).n.sum()[::-1],
        CELLS.groupby(["a", "b"], as_index=False).n.sum(),
        CELLS.groupby(["a", "b"]).n.sum().to_dict(),
        {("a", "b"): CELLS.groupby(["b", "a"]).n.sum()},
        pd.crosstab(CELLS.b, CELLS.a, CELLS.n, aggfunc="sum"),
        pl.from_pandas(CELLS).group_by("b", "a").agg(pl.col("n").sum()),
    ],
)
def test_a_two_way_margin(frame, target):
    p = dm.Measure(frame(CELLS.to_dict("list")))
    assert solved(p, p.total(["a", "b"]) == target, prior=1) == pytest.approx([1, 2, 3, 4, 4])


def test_one_way_margins_are_raked():
    margins = {name: CELLS.groupby(name).n.sum() for name in "ba"}
    fitted = np.ones(5)
    for name in 200 * "ab":
        fitted *= (margins[name] / pd.Series(fitted).groupby(CELLS[name]).sum())[CELLS[name]].to_numpy()
    p = dm.Measure(CELLS)
    for target in (margins, pd.concat(margins), {name: each.to_dict() for name, each in margins.items()}):
        assert solved(p, p.total(["a", "b"]) == target, prior=1) == pytest.approx(fitted)
        assert solved(p, dm.norm(target - p.total(["a", "b"])) <= 0, prior=1) == pytest.approx(fitted)


def test_labels_are_never_dropped():
    die = dm.Distribution([10, 20, 30])
    assert solved(die, prior=pd.Series({30: 5, 10: 2, 20: 3})) == pytest.approx([0.2, 0.3, 0.5])
    p = dm.Distribution(3)
    assert solved(p, prior=pd.Series([2, 3, 5], [4, 7, 9])) == pytest.approx([0.2, 0.3, 0.5])
    shuffled = pd.Series([0.5, 0.2, 0.3], [2, 0, 1])
    for declare in (
        lambda: dm.kl(p, shuffled),
        lambda: dm.kl(p, shuffled.set_axis(list("abc"))),
        lambda: p.expect(np.eye(3)) == shuffled,
        lambda: dm.norm(p.expect(np.eye(3)), weights=shuffled),
        lambda: (p.expect(shuffled), p.expect(shuffled.sort_index())),
    ):
        with pytest.raises(dm.ModelError, match="label"):
            declare()


def test_outcomes_in_another_order_are_matched_or_refused():
    X, y = pd.DataFrame({"x": [-2.0, -1, 1, 2]}), pd.Series(list("aabb"))
    order = [2, 0, 3, 1]
    for inputs, outcomes in ((X.loc[order].reset_index(drop=True), y[order]), (X.loc[order], y)):
        with pytest.raises(dm.ModelError, match=r"y.to_numpy\(\).*y.loc"):
            dm.models.logistic(inputs, outcomes)
        with pytest.raises(dm.ModelError, match="another order"):
            dm.Conditional(inputs, 2 * ["a", "b"]).expect("x", observed=outcomes)
    for inputs, outcomes in (
        (X.loc[order], y[::-1]),
        (pl.from_pandas(X.loc[order]), y[order]),
        (X, pl.Series(y)),
    ):
        assert list(dm.models.logistic(inputs, outcomes).solve().predict(pa.table(X))) == list("aabb")


def test_a_model_does_not_guess_whether_digits_are_codes():
    with pytest.raises(dm.ModelError, match="to_numeric.*category"):
        dm.models.logistic(pd.DataFrame({"zip": ["101", "205"]}), [0, 1])


@pytest.mark.parametrize(
    ("points", "function", "expected"),
    [
        (np.array([10, 100], np.int8), lambda t: t**2, [100, 1e4]),
        (np.array([1, 5], np.uint8), lambda t: t - 3, [-2, 2]),
        ([2, 100], lambda t: t**12 / 1e24, [4096e-24, 1]),
        ([2, 4], lambda t: t**-1, [0.5, 0.25]),
        ([0, 1], lambda t: np.array([3.0, 7.0])[t], [3, 7]),
        ([1, 2], lambda t: t.astype(str) == "1", [1, 0]),
        (pd.DataFrame({"x": [1, 10**7]}), lambda rows: {"cube": np.log(rows.x**3)}, [0, 21 * np.log(10)]),
    ],
)
def test_whole_numbers_do_not_wrap_round(points, function, expected):
    p = dm.Distribution(points)
    assert np.ravel(dm.Problem(dm.kl(p)).solve()[p.expect(function)]) == pytest.approx([np.mean(expected)])


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array])
def test_a_large_array_that_has_changed_is_noticed(kind):
    F, p = kind(np.arange(1.0, 2_000_001).reshape(1000, 2000)), dm.Distribution(1000)
    moments = [p.expect(F)] if sparse.issparse(F) else [p.expect(F), F.T @ p]
    entries = F.data if sparse.issparse(F) else F
    entries[[3, 4]] = entries[[4, 3]]
    for moment in moments:
        with pytest.raises(dm.ModelError, match="has changed"):
            dm.Problem(dm.kl(p), [moment <= 1e7]).solve()


def test_functions_made_in_a_loop_keep_their_own_values():
    """Under an exponential prior, each of the three pieces is only rescaled."""
    p, constraints = dm.Density((0, np.inf)), []
    for k, share in ((1, 0.5), (2, 0.2)):
        constraints.append(p.expect(lambda t: t > k) == share)  # noqa: B023
    rate = np.ones(1)
    objective = dm.kl(p, lambda t: rate * np.exp(-rate * t))
    rate *= 5
    pieces, shares = np.diff(stats.expon.cdf([0, 1, 2, np.inf])), np.array([0.5, 0.3, 0.2])
    assert dm.Problem(objective, constraints).solve().value == pytest.approx(shares @ np.log(shares / pieces))


@pytest.mark.parametrize("copied", COPIES)
def test_a_problem_with_lambdas_can_be_copied(copied):
    p, density = dm.Distribution([0, 1, 2]), dm.Density((0, 1))
    p, problem = copied((p, dm.Problem(dm.kl(p), [p.expect(lambda t: t) == 10 / 7])))
    assert problem.solve()[p] == pytest.approx(np.array([1, 2, 4]) / 7)
    problem = dm.Problem(dm.kl(density, lambda t: 2 * t), [density.expect(lambda t: t) == 2 / 3])
    assert copied(problem).solve().value == pytest.approx(0, abs=1e-7)
