"""Specs with a linear objective and balls, and the examples of them."""

import json
import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import logsumexp
from scipy.stats import chi2

import divmin as dm
from divmin.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
LOSSES = np.array([-1, 0, 0.5, 2, 4])


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (path := tmp_path / "spec.toml").write_text(f"support.values = {LOSSES.tolist()}\n{text}")
        return dm.load(path)

    return loaded


def test_the_stress_test_agrees_with_a_primal_written_by_hand():
    data = pd.read_csv(EXAMPLES / "us_macro.csv")
    p, q = cp.Variable(len(data)), 0.5 ** (np.arange(len(data))[::-1] / 40)
    ball = cp.sum(cp.rel_entr(p, q / q.sum())) <= 0.2
    misery = (data.inflation + data.unemployment).to_numpy() @ p
    value = cp.Problem(cp.Maximize(misery), [ball, cp.sum(p) == 1, data.growth.to_numpy() @ p == 2]).solve()
    problem = dm.load(EXAMPLES / "stress_test.toml")
    result = problem.solve()
    assert result.status == "verified" and result.value == pytest.approx(value)
    assert result[problem.constraints["plausibility"]] == pytest.approx(ball.dual_value, rel=1e-3)


def test_the_commands_take_a_ball(tmp_path, capsys):
    spec, plot, report = str(EXAMPLES / "stress_test.toml"), tmp_path / "path.svg", tmp_path / "report.html"
    assert main(["solve", spec, "--json", "--report", str(report)]) == 0
    assert json.loads(capsys.readouterr().out)["achieved"]["plausibility"] == {"divergence": pytest.approx(0.2)}
    assert (
        main(
            ["path", spec, "--constraint", "plausibility", "--eps", "0.1", "0.3", "--json", "--plot", str(plot)]
        )
        == 0
    )
    smaller, larger = json.loads(capsys.readouterr().out)["path"]
    assert smaller["value"] < larger["value"] and "ρ" in plot.read_text("utf-8")


def test_the_ends_of_the_likelihood_interval_have_the_critical_statistic():
    found = runpy.run_path(str(EXAMPLES / "likelihood_interval.py"))
    for end in found["lower"], found["upper"]:
        z = found["budgets"].income.to_numpy() - end.value
        tilt = brentq(lambda t, z=z: np.sum(z / (1 + t * z)), -0.999 / z.max(), -0.999 / z.min(), xtol=1e-16)
        assert end.status == "verified"
        assert 2 * np.log1p(tilt * z).sum() == pytest.approx(chi2.ppf(0.95, 1), rel=1e-5)


@pytest.mark.parametrize("key, sign", [("maximize", 1), ("minimize", -1)])
def test_a_linear_objective_over_a_ball(load, key, sign):
    result = load(f'objective.{key} = "t"\nball = {{ divergence = "pearson", rho = 0.05 }}').solve()
    assert result.value == pytest.approx(LOSSES.mean() + sign * 0.05**0.5 * LOSSES.std())


def test_a_named_divergence_is_subtracted_from_the_gain(load):
    result = load('objective = { maximize = "t", divergence = "kl", factor = 2 }').solve()
    assert result.value == pytest.approx(2 * logsumexp(LOSSES / 2, b=0.2))


@pytest.mark.parametrize(
    "text, message",
    [
        ('objective = { maximize = "t", prior = "t + 2" }', r"Move it to \[\[ball\]\]"),
        ('objective = { maximize = "t", linear = "t" }', "Remove one"),
        ('objective = { minimize = "t", divergence = "kl" }', "write linear"),
        ('objective = [{ divergence = "kl" }, { maximize = "t" }]', "Only the first"),
        ('objective.maximize = "loss"', "maximize.*loss"),
        ('ball = { divergence = "kl" }', "rho"),
        ('ball = { rho = 1, prior = "w" }', "ball.*prior"),
        ('ball = [{ rho = 1, name = "a" }, { rho = 2, name = "a" }]', "is taken"),
    ],
)
def test_refusals(load, text, message):
    with pytest.raises(dm.ModelError, match=message):
        load(text)
