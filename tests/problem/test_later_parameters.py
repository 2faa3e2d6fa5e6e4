"""A result is read at the values that its Parameters had in the solve."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm

T = np.array([0.0, 1, 2, 3])


def a_target(p, t):
    residual = p.expect(T) - (1 + t[3])
    return dm.Problem(dm.kl(p), [residual == 0]), residual


def a_penalty(p, t):
    objective = dm.kl(p) + dm.norm(p.expect(T) - 2) ** 2 * t[0]
    return dm.Problem(objective), objective


def a_prior(p, t):
    divergence = dm.kl(p, t + 0.1)
    return dm.Problem(p.expect(T), [divergence <= 0.1]), divergence


def a_feature(p, t):
    moment = p.expect(t)
    return dm.Problem(dm.kl(p), [moment == 0.2]), moment


def a_level(p, t):
    ball = dm.kl(p) <= p.expect(T) - (1.5 + t[3])
    return dm.Problem(p.expect(T), [ball]), ball


def a_radius(p, t):
    ball = dm.renyi(p, order=2) <= t[0]
    return dm.Problem(dm.Maximize(p.expect(T)), [ball]), ball


def readings(result, key):
    return result[key], result.table.to_string(), result.balance.to_string(), str(result), repr(result.prove())


@pytest.mark.parametrize("declare", [a_target, a_penalty, a_prior, a_feature, a_level, a_radius])
def test_nothing_follows_a_later_value(declare):
    t = cp.Parameter(4, nonneg=True, value=np.array([0.1, 0.2, 0.3, 0.4]))
    problem, key = declare(dm.Distribution(4), t)
    expected, unread = readings(problem.solve(), key), problem.solve()
    t.value = 0.6 * t.value
    assert readings(*pickle.loads(pickle.dumps((unread, key)))) == expected
    assert readings(unread, key) == expected
    assert readings(problem.solve(), key) != expected


@pytest.mark.parametrize("is_bounded", [False, True])
def test_before_means_under_a_prior_that_is_a_parameter(is_bounded):
    p, q = dm.Distribution(2), cp.Parameter(2, value=np.array([9.0, 1]))
    share, divergence = p.expect([0, 1]), dm.kl(p, q)
    objective, balls = (share, [divergence <= 1]) if is_bounded else (divergence, [])
    result = dm.Problem(objective, [share == 0.3, *balls]).solve()
    q.value = np.ones(2)
    assert result.balance["before"][0] == pytest.approx(0.1)
    assert result.weights["prior"].tolist() == pytest.approx([0.9, 0.1])
