"""Boosting."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_moons

import divmin as dm

X, SIDE = make_moons(80, noise=0.25, random_state=0)
Y, SIGNS = np.array(["down", "up"])[SIDE], 2 * SIDE - 1
NEW = make_moons(40, noise=0.4, random_state=1)[0]


def fitted(problem):
    result = problem.solve()
    assert result.status == "verified"
    return result


@pytest.mark.parametrize(("order", "dual"), [("inf", 1), (2, 2)])
def test_boosting_minimises_the_exponential_loss(order, dual):
    def learners(X):
        return np.sign(X @ [[1, 0, 1, 1], [0, 1, 1, -2]] - 0.3)

    ours, w = fitted(dm.models.boosting(X, Y, 0.05, learners, ord=order)), cp.Variable(4)
    loss = cp.mean(cp.exp(-cp.multiply(SIGNS, learners(X) @ w))) + 0.05 * cp.norm(w, dual)
    assert ours.value == pytest.approx(1 - cp.Problem(cp.Minimize(loss)).solve(solver="CLARABEL"), abs=1e-7)
    assert ours.decision_function(NEW) == pytest.approx(learners(NEW) @ w.value, abs=1e-3)


def test_one_learner_gets_the_weight_that_adaboost_gives_it():
    """With an error of ¼ the weight is ½ log 3, and the probabilities are the observed shares."""
    result = fitted(dm.models.boosting([1, 1, 1, -1], list("yynn"), 0, lambda X: X))
    assert result.coef_.item() == pytest.approx(np.log(3) / 2)
    assert result.predict_proba([1])[0] == pytest.approx([0.25, 0.75])


def test_stumps_learn_an_interval_and_fewer_are_used_as_the_radius_grows():
    x = np.arange(15)
    problem = dm.models.boosting(x, np.where((x > 4) & (x < 10), "in", "out"))
    tight, loose = problem.path(problem.constraints[0], [0.01, 0.9])
    assert list(tight.predict([4.4, 4.6, 9.4, 9.6])) == ["out", "in", "in", "out"]
    assert np.count_nonzero(abs(tight.coef_) > 1e-6) == 3
    assert loose.coef_ == pytest.approx(0, abs=1e-7)
    with pytest.raises(dm.ModelError, match="takes 2 classes"):
        dm.models.boosting(x, x % 3)
