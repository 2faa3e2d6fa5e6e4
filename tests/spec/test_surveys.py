"""A survey weighted to its margins, and the slips that are made on the way."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

rng = np.random.default_rng(0)
SURVEY = pd.DataFrame(
    {"region": rng.choice(["north", "south"], 40), "sex": rng.choice([1, 2], 40), "w": rng.integers(5, 45, 40)}
)
TABLE = SURVEY.to_csv(index=False)


def spec(support, key, region, sex):
    return f"""
        [support]
        data = "t.csv"
        categorical = "sex"
        {support}
        [objective]
        prior = "w"
        [[constraint]]
        features = ["region", "sex"]
        {key}.region = {{ north = {region[0]}, south = {region[1]} }}
        {key}.sex = {{ 1 = {sex[0]}, 2 = {sex[1]} }}
    """


@pytest.mark.parametrize("margins", [("target", (400, 600), (480, 520)), ("mean", (0.4, 0.6), (0.48, 0.52))])
def test_totals_and_shares_give_the_capped_weights_of_a_primal_written_by_hand(load, margins):
    p, w = cp.Variable(40), SURVEY.w.to_numpy()
    totals = np.array([SURVEY.region == "north", SURVEY.sex == 1, np.ones(40)]) @ p == [400, 480, 1000]
    cp.Problem(cp.Minimize(cp.sum(cp.kl_div(p, w))), [totals, p <= 40]).solve()
    result = load(spec("mass = 1000\nupper = 40", *margins), t=TABLE).solve()
    assert result.weights["weight"].to_numpy() == pytest.approx(p.value, rel=1e-3)
    assert p.value.max() == pytest.approx(40) and "add up" not in str(result)


@pytest.mark.parametrize(
    ("support", "key", "region", "words"),
    [
        ("", "target", (400, 600), "add up to 1000, not 1. If they are totals, set mass = 1000"),
        ("", "target", (40, 60), "divide them by 100"),
        ("", "target", (0.333, 0.666), "add up to 0.999, not 1. Make them add up"),
        ("mass = 1000", "target", (0.4, 0.6), "write mean in place of target"),
        ("mass = 1000", "mean", (400, 600), "write target in place of mean"),
    ],
)
def test_a_margin_with_the_wrong_total_is_infeasible_and_gets_a_remedy(load, support, key, region, words):
    result = load(spec(support, key, region, region), t=TABLE).solve()
    assert result.status == "infeasible" and words in " ".join(str(result).split())


@pytest.mark.parametrize("mass", [800, 1200, 50_000])
def test_the_shares_before_are_those_of_the_design_weights_whatever_the_mass(load, mass):
    result = load(spec(f"mass = {mass}", "mean", (0.4, 0.6), (0.48, 0.52)), t=TABLE).solve()
    totals = [*SURVEY.groupby("region").w.sum(), *SURVEY.groupby("sex").w.sum()]
    assert result.balance["before"].to_numpy() == pytest.approx(np.array(totals) / SURVEY.w.sum())


def test_a_level_that_the_sample_lacks_is_not_taken_for_one_that_has_its_target(refusal):
    message = refusal(spec("", "target", (0.4, "0.5, sought = 0.1"), (0.5, 0.5)), t=TABLE)
    assert "'sought'" in message and "Did you mean" not in message and "a similar level" in message


def test_the_smallest_eps_is_found_beside_exact_margins(load):
    """With the regions held, the mean of x is at most 0.4·2 + 0.6·4."""
    text = """
        [support]
        values = { region = ["north", "north", "south", "south"], x = [1, 2, 3, 4] }
        [[constraint]]
        features = ["region"]
        target.region = { north = 0.4, south = 0.6 }
        [[constraint]]
        features = ["x"]
        target = { x = 3.9 }
        eps = 0.1
    """
    result = load(text).solve()
    assert (result.status, result.qualification.min_eps) == ("infeasible", pytest.approx(0.7, rel=1e-5))


def test_a_cap_that_narrows_the_range_is_named(load):
    text = "[support]\nvalues = [0, 1]\n{}\n[[constraint]]\nfeatures = ['t']\ntarget = {{ t = 2 }}"
    assert "from 0 to 1." in str(load(text.format("")).solve())
    assert "from 0.25 to 0.75, within the bounds on p." in str(load(text.format("upper = 0.75")).solve())
