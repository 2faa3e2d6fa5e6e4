"""The chain's entropy and the random field, against sums over every path."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import divmin as dm
from divmin.expressions.trellis import Trellis
from divmin.functions.chains import PathEntropy


def sample(lengths, seed=0):
    rng = np.random.default_rng(seed)
    X = [rng.standard_normal((length, 2)) for length in lengths]
    return X, [(x @ [[1, 0, -1], [0, 1, 0]] + rng.gumbel(size=(len(x), 3))).argmax(axis=1) for x in X]


def statistics(x, path):
    labels = np.eye(3)[list(path)]
    return np.concatenate([(x.T @ labels).ravel(), (labels[:-1].T @ labels[1:]).ravel()])


def every_path(x):
    paths = np.array(list(product(range(3), repeat=len(x))))
    return paths, np.array([statistics(x, path) for path in paths])


@pytest.mark.parametrize("method", ["conic", "newton"])
@pytest.mark.parametrize("lengths", [(3, 1, 5, 2, 5), (1, 1, 1, 1, 1, 1, 1, 1)])
def test_the_fit_matches_enumeration(lengths, method):
    (X, y), C, names = sample(lengths), 2.0, np.array(["adj", "noun", "verb"])
    tables, observed = [every_path(x)[1] for x in X], sum(map(statistics, X, y))

    def cost(w):
        value = sum(logsumexp(F @ w) for F in tables) - observed @ w + w @ w / (2 * C)
        return value, sum(softmax(F @ w) @ F for F in tables) - observed + w / C

    best = minimize(cost, np.zeros(15), jac=True, tol=1e-12)
    result = dm.models.crf(X, [names[labels] for labels in y], C).solve(method=method)
    assert result.status == "verified" and result.value == pytest.approx(-best.fun)
    assert np.vstack([result.coef_.T, result.transitions_]).ravel() == pytest.approx(best.x, abs=1e-5)
    assert result.log_likelihood(X, [names[labels] for labels in y]) == pytest.approx(
        best.x @ best.x / 4 - best.fun
    )
    new = sample((4, 6, 1), seed=1)[0]
    for x, labels, marginals in zip(new, result.predict(new), result.predict_proba(new), strict=True):
        paths, F = every_path(x)
        assert list(labels) == list(names[paths[(F @ best.x).argmax()]])
        assert marginals == pytest.approx(np.tensordot(softmax(F @ best.x), np.eye(3)[paths], 1), abs=1e-5)


def test_both_sides_grow_linearly_and_a_long_chain_is_verified():
    def sizes(length):
        problem = dm.models.crf(*sample([length]))
        return np.array([side.size_metrics.num_scalar_variables for side in (problem.primal, problem.dual)])

    assert np.array_equal(sizes(200) - sizes(100), [900, 300])
    assert dm.models.crf(*sample([300])).solve(method="newton").status == "verified"


def test_words_are_features_and_new_ones_are_placed_by_their_neighbours():
    X = [["the", "dog", "runs"], ["the", "cat", "sleeps"], ["a", "dog"]]
    result = dm.models.crf(X, [["D", "N", "V"], ["D", "N", "V"], ["D", "N"]], 10).solve()
    assert list(result.predict([["a", "yak", "sleeps"]])[0]) == ["D", "N", "V"]


def test_the_dual_prints_the_forward_recursion():
    assert "αᵢ(y) ≥ log Σ_y′ exp(α_(i − 1)(y′) + ⟨w, ψᵢ(y′, y)⟩)" in str(dm.models.crf(*sample([9])))


def test_the_conjugates_and_their_derivatives():
    T, rng = Trellis(np.array([2, 4, 1]), 3), np.random.default_rng(0)
    f, s, V = PathEntropy(T), rng.standard_normal(T.size), rng.standard_normal((T.size, 2))
    value, mu, _ = f.conjugate.link(s)
    assert f(mu) + value == pytest.approx(s @ mu) and f(1.01 * mu) == np.inf
    for g in f, f.domain:
        x = cp.Variable(T.size)
        cost, constraints, _ = g.conic(x)
        assert cp.Problem(cp.Maximize(s @ x - cost), list(constraints)).solve() == pytest.approx(g.conjugate(s))
        cost, constraints, _ = g.conjugate.conic(cp.Constant(s))
        assert cp.Problem(cp.Minimize(cost), list(constraints)).solve() == pytest.approx(g.conjugate(s))
    slopes = [(f.conjugate.link(s + 1e-6 * v).point - f.conjugate.link(s - 1e-6 * v).point) / 2e-6 for v in V.T]
    assert f.conjugate.hessian_at(s)(V) == pytest.approx(np.transpose(slopes), abs=1e-8)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([np.ones((3, 2))], [[0, 1]], "3 inputs and 2 labels"),
        ([np.ones((2, 2))], [0, 1], "list of sequences"),
        ([np.ones((2, 2)), np.ones((2, 3))], [[0, 1], [0, 1]], "same columns"),
        ([np.ones((2, 2)), []], [[0, 1], []], "Sequence 1 of X is empty"),
    ],
)
def test_bad_sequences_are_refused(X, y, message):
    with pytest.raises(dm.ModelError, match=message):
        dm.models.crf(X, y)
