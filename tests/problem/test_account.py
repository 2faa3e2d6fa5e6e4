"""The printed result is written for its reader."""

import numpy as np
import pandas as pd
import pytest

import divmin as dm

ROWS = pd.DataFrame({"g": 10 * ["a"] + 10 * ["b"], "x": np.arange(20.0)})


def solved(constraint, **bounds):
    p = dm.Distribution(ROWS, **bounds)
    return dm.Problem(dm.kl(p), [constraint(p)]).solve()


def test_the_verdict_leads_and_the_mathematics_follows():
    """The weights are 0.08 and 0.02, and an indicator's standard deviation is ½."""
    result = solved(lambda p: p.expect("g") == {"a": 0.8, "b": 0.2})
    text = str(result)
    order = [
        "verified.",
        "g=a",
        "20 from 0.02 to 0.08",
        "14.7, a design effect of 1.360",
        "Histogram",
        "Dual value",
    ]
    assert sorted(order, key=text.index) == order
    assert text.splitlines()[3].split()[:6] == ["g=a", "0.8", "0.5", "0.8", "-0.600", "0.000"]
    assert result.balance["sd before"].to_numpy() == pytest.approx([-0.6, 0.6])
    assert "weaker" not in text + dm.plots.polytope(result).get_title()
    assert "Solvers said" not in text and "Solvers said" in result.summary(log=True)
    assert sum(bar.get_height() for bar in dm.plots.histogram(result).containers[0]) == 20


def test_weights_at_a_cap_are_counted():
    result = solved(lambda p: p.expect("x") >= 13, upper=0.08)
    count = np.sum(result.weights.weight > 0.08 - 1e-9)
    assert count > 1 and f"{count} at the cap" in str(result) and "≥ 13" in str(result)


def test_a_zero_weight_is_zero_and_a_tiny_one_is_kept():
    """Total variation takes all the mass that it moves from the lowest points."""
    p = dm.Distribution(np.arange(10.0))
    result = dm.Problem(dm.total_variation(p), [p.expect(lambda t: t) == 6.5]).solve()
    assert list(result[p][:2]) == [0, 0] and result[p][2] > 0 and "2 at 0" in str(result)
    assert dm.Problem(dm.kl(p, [1e-30] + 9 * [1])).solve()[p][0] == pytest.approx(1e-30 / 9, rel=1e-6, abs=0)


def test_a_long_table_is_cut_and_says_how_to_see_the_rest():
    p = dm.Distribution(100)
    result = dm.Problem(dm.kl(p), [p.expect(np.eye(100)[:, :70]) <= 0.009]).solve()
    assert "and 30 more rows. result.balance has them all" in str(result) and len(result.balance) == 70


def test_labels_stay_text_in_a_notebook():
    p = dm.Distribution(["<b>", "&"])
    page = dm.Problem(dm.kl(p), [p.expect(lambda t: t) == {"<b>": 0.3, "&": 0.7}]).solve()._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize(
    ("shares", "is_rounding"),
    [(np.float32([0.1, 0.9]), True), (np.float32([0.1, 0.9001]), False), ([0.1, 0.9 + 1e-8], False)],
)
def test_a_conflict_within_the_rounding_of_float32_is_called_that(shares, is_rounding):
    result = solved(lambda p: p.expect("g") == shares)
    assert result.status == "infeasible" and ("float32" in str(result)) == is_rounding


def test_a_result_outlives_a_change_to_a_large_array():
    F, p = np.zeros((1000, 2000)), dm.Distribution(1000)
    F[:500, 0] = 1
    moment = p.expect(F)
    result = dm.Problem(dm.kl(p), [moment[[0]] == 0.2]).solve()
    F *= 2
    assert result.table.achieved[0] == pytest.approx(0.2) and "verified" in str(result)
    with pytest.raises(dm.ModelError, match="has changed"):
        result[moment]
