"""What a user sees of a solve: the choice of method, paths, progress and Ctrl-C."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scs

import divmin as dm
from tests.catalogue import instance


def declared(n, eps=0.05, order=2):
    F, q, b = instance(n=n)
    p = dm.Distribution(n)
    ball = dm.norm(p.expect(F) - b, order) <= eps
    return dm.Problem(dm.kl(p, q), [ball]), p, ball


@pytest.mark.parametrize(
    "n, method, words", [(20, "conic", "the conic solvers"), (6_000, "newton", "Newton's")]
)
def test_auto_says_what_it_chose(n, method, words):
    result = declared(n)[0].solve()
    assert (result.status, result.method) == ("verified", method)
    assert f'method="auto" chose {words}' in (log := result.summary(log=True)) and " 1 steps" not in log


def steps(messages):
    return sum("Newton step" in message for message in messages)


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_a_path_keeps_its_order_agrees_with_cold_solves_and_takes_fewer_steps(order):
    radii = [*np.random.default_rng(0).permutation(np.linspace(0.01, 0.1, 12)), 0, 0.01, 5]
    problem, p, ball = declared(6_000, order=order)
    warm, cold = [], []
    for eps, result in zip(radii, problem.path(ball, radii, progress=warm.append), strict=True):
        alone, other, _ = declared(6_000, eps, order)
        expected = alone.solve(progress=cold.append)[other]
        assert result.status == "verified" and np.allclose(result[p], expected, rtol=1e-7, atol=0)
    assert steps(warm) < 0.7 * steps(cold)
    fractions = [message.fraction for message in warm]
    assert fractions == sorted(fractions) and fractions[-1] == 1 and warm[-1] == "ε 15 of 15: verified"


def test_a_path_passes_from_infeasible_to_verified():
    p = dm.Distribution(np.linspace(0, 1, 6_000))
    ball = dm.norm(p.expect(lambda t: t) - 2) <= 1
    results = dm.Problem(dm.kl(p), [ball]).path(ball, [1.2, 0.5, 1, 1.1])
    assert [result.status for result in results] == ["verified", "infeasible", "degenerate", "verified"]


@pytest.mark.parametrize(
    "progress, on_terminal, is_shown",
    [(True, False, True), (None, True, True), (None, False, False), (False, True, False)],
)
def test_a_long_solve_shows_progress_on_a_terminal(progress, on_terminal, is_shown, monkeypatch, capsys):
    monkeypatch.setattr("divmin.solve.progress.PATIENCE", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    declared(6_000)[0].solve(progress=progress)
    shown = capsys.readouterr()
    assert ("Newton step 1," in shown.err) == is_shown and not shown.out
    assert progress or not shown.err.rstrip("\r").rpartition("\r")[2].strip()


def test_progress_of_another_kind_is_refused():
    with pytest.raises(dm.ModelError, match="progress is 'bar'"):
        declared(20)[0].solve(progress="bar")


@pytest.mark.parametrize("n, moment", [(20, "dual by"), (6_000, "step 2"), (6_000, "qualification")])
def test_ctrl_c_gets_out_and_the_problem_can_be_solved_again(n, moment):
    def interrupt(message):
        if moment in message:
            raise KeyboardInterrupt

    problem = declared(n)[0]
    with pytest.raises(KeyboardInterrupt):
        problem.solve(progress=interrupt)
    assert problem.solve().value == declared(n)[0].solve().value


def test_a_ctrl_c_that_scs_catches_gets_out_too(monkeypatch):
    def interrupted(*args, solve=scs.solve, **options):
        answer = solve(*args, **options)
        answer["info"]["status_val"] = scs.SIGINT
        return answer

    monkeypatch.setattr(scs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        declared(20)[0].solve(solver="SCS")


def test_the_benchmark_runs():
    command = [sys.executable, str(Path(__file__).parents[2] / "examples" / "benchmark"), "--quick"]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    assert all(f"| {task}" in run.stdout for task in ("KL, ℓ2 ball", "A path", "Logistic", "Jaynes's die"))
