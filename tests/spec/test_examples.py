"""The example specs give the answers that are known for them."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import divmin as dm

EXAMPLES = Path(__file__).parents[2] / "examples"


def solved(name):
    return dm.load(EXAMPLES / f"{name}.toml").solve()


def least_kl(q, constraints):
    p = cp.Variable(len(q))
    return cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, q))), [cp.sum(p) == 1, *constraints(p)]).solve()


def test_the_survey_agrees_with_a_primal_written_by_hand():
    data = pd.read_csv(EXAMPLES / "anes96.csv")
    F = np.column_stack([data.age, data.educ, data.income, data.age >= 65])
    Z = (F - [44, 4.1, 15, 0.16]) / F.std(axis=0)
    expected = least_kl(np.full(944, 1 / 944), lambda p: [cp.norm(Z.T @ p) <= 0.05])
    assert solved("anes96").value == pytest.approx(expected, rel=1e-5)


def test_the_die_has_the_weights_that_jaynes_printed():
    printed = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]
    assert solved("die").weights["weight"].to_numpy() == pytest.approx(printed, abs=1e-5)


def test_raking_is_proportional_fitting():
    table = pd.read_csv(EXAMPLES / "raking.csv")["count"].to_numpy(float).reshape(3, 2)
    for _ in range(100):
        table = table * ([300, 450, 250] / table.sum(axis=1))[:, None]
        table = table * [620, 380] / table.sum(axis=0)
    assert solved("raking").weights["weight"].to_numpy() == pytest.approx(table.ravel())


def test_entropy_pooling_agrees_with_a_primal_written_by_hand():
    data = pd.read_csv(EXAMPLES / "us_macro.csv")
    growth, inflation, unemployment = data[["growth", "inflation", "unemployment"]].to_numpy().T
    q = 0.5 ** (np.arange(len(data))[::-1] / 40)
    expected = least_kl(
        q / q.sum(),
        lambda p: [growth @ p == 2, inflation @ p == 4.5, (growth < 0) @ p >= 0.25, unemployment @ p <= 7],
    )
    assert solved("entropy_pooling").value == pytest.approx(expected, rel=1e-5)


def test_empirical_likelihood_gives_the_statistic_of_statsmodels():
    assert solved("empirical_likelihood").value == pytest.approx(4.67153962029645)  # emplike's mv_test_mean


def test_the_infeasible_target_misses_by_its_distance_from_the_edge():
    result = solved("infeasible")
    assert result.status == "infeasible"
    assert result.qualification.min_eps == pytest.approx((9 * 4.5 - 20 - 18) / np.hypot(9, 1))
