"""One distribution for each input."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import divmin as dm

RNG = np.random.default_rng(0)
X, LABELS = RNG.standard_normal((14, 2)), ["cat", "dog", "eel"]
Y = np.array(LABELS)[np.arange(14) % 3]
INDICATORS = np.eye(3)[np.arange(14) % 3]
PAIRS = np.einsum("ij,yz->iyjz", X, np.eye(3)).reshape(14, 3, 6)


def by_pairs(x, y):
    return (x[:, :, None] * (y[:, None] == np.array(LABELS))[:, None]).reshape(-1, 6)


@pytest.mark.parametrize("features", [X, lambda x: x, PAIRS, PAIRS.tolist(), PAIRS.reshape(42, 6), by_pairs])
def test_each_way_to_give_the_features_yields_the_softmax(features):
    p = dm.Conditional(X, Y)
    near = dm.norm(p.expect(features, observed=Y)) <= 0.5
    result = dm.Problem(dm.neg_entropy(p), [near]).solve()
    assert result.status == "verified" and list(result[p].columns) == LABELS
    assert result[p].to_numpy() == pytest.approx(softmax(X @ result[near].reshape(2, 3), axis=1), abs=1e-7)
    assert np.linalg.norm(X.T @ (result[p] - INDICATORS)) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("divergence", "by_hand"),
    [
        (dm.kl, cp.kl_div),
        (dm.reverse_kl, lambda p, q: cp.kl_div(q, p)),
        (dm.pearson, lambda p, q: cp.square(p - q) / q),
        (dm.total_variation, lambda p, q: cp.abs(p - q) / 2),
    ],
)
def test_any_divergence_with_a_prior_by_label_and_a_weight_by_input(divergence, by_hand):
    p, w = dm.Conditional(X, LABELS), np.linspace(1, 2, 14)
    objective = divergence(p, {"eel": 0.5, "cat": 0.2, "dog": 0.3}, weights=w)
    result = dm.Problem(objective, [abs(p.expect(X, observed=Y)) <= 0.3]).solve()
    P = cp.Variable((14, 3), nonneg=True)
    cost = cp.sum(w @ by_hand(P, np.tile([0.2, 0.3, 0.5], (14, 1))))
    constraints = [cp.sum(P, axis=1) == 1, cp.abs(X.T @ (P - INDICATORS)) <= 0.3]
    assert result.status == "verified"
    assert result.value == pytest.approx(cp.Problem(cp.Minimize(cost), constraints).solve("CLARABEL"), rel=1e-6)


def test_a_saturated_model_gives_the_shares_within_each_group():
    people = pd.DataFrame({"town": list("aaabbbb"), "vote": list("xxyxyyy")}, index=list("ABCDEFG"))
    p = dm.Conditional(people, people["vote"])
    counts = p.expect(["town"], observed="vote") == 0
    result = dm.Problem(dm.kl(p), [counts]).solve()
    assert result[p].loc[["A", "G"], "x"].tolist() == pytest.approx([2 / 3, 1 / 4])
    assert "town=b | y" in result[counts]


def test_totals_by_label_and_a_prior_table_are_matched_by_name():
    p = dm.Conditional(4, ["b", "a"])
    prior = pd.DataFrame({"a": [0.5, 0.5, 0, 1], "b": [0.5, 0.5, 1, 0]})
    result = dm.Problem(dm.kl(p, prior), [p.expect(np.ones(4)) == {"a": 1.5, "b": 2.5}]).solve()
    assert result[p]["a"].tolist() == pytest.approx([0.25, 0.25, 0, 1], abs=1e-7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dm.Conditional(X, ["a"]), "two different"),
        (lambda: dm.Conditional(X, "ab"), "flat sequence"),
        (lambda: dm.Conditional(X, LABELS).expect(X, observed=["cot"] * 14), "Did you mean 'cat'"),
        (lambda: dm.Conditional(X, LABELS).expect(X, observed=Y[1:]), "each of the 14"),
        (lambda: dm.Conditional(X, LABELS).expect(PAIRS[:, :2]), "14 inputs × 3 labels"),
        (lambda: dm.kl(dm.Conditional(X, LABELS), np.ones((3, 14))), "14 × 3 table"),
        (lambda: dm.kl(dm.Conditional(3, 3), [1, 2, 3]), "per input or one per label"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(dm.ModelError, match=message):
        make()
