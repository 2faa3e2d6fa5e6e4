"""The short cuts for very many points: samples, merged rows and margins in turn. The optima are planted."""

import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from threadpoolctl import threadpool_info, threadpool_limits

import divmin as dm
from divmin.expressions import threads
from divmin.solve.solvers import newton
from divmin.solve.strategies import witnesses
from divmin.solve.structure import sampling

N = 30_000
RNG = np.random.default_rng(0)
F = np.exp(RNG.standard_normal((N, 4)))
SCORES = F @ [-0.2, 0.01, -0.1, -0.05]
PRIOR = RNG.uniform(1, 3, N) / (2 * N)


@pytest.fixture
def samples(monkeypatch):
    """The sizes of the samples that were drawn, with the threshold lowered so that some are."""
    sizes = []

    def counted(*arguments):
        sample = sampling.sample_of(*arguments)
        sizes.append(sample.blocks[0].variable.size)
        return sample

    monkeypatch.setattr(sampling, "FEWEST_ENTRIES", 0)
    monkeypatch.setattr(newton, "sample_of", counted)
    return sizes


def assert_is_found(problem, p, planted):
    result = problem.solve()
    assert result.status == "verified" and len(result.outcome.attempts) == 1
    assert np.allclose(result[p], planted, rtol=1e-7, atol=1e-10 / N)


@pytest.mark.parametrize(
    "divergence, q, ratio",
    [
        (dm.kl, PRIOR, np.exp(SCORES)),
        (dm.kl, PRIOR * (np.arange(N) % 3 > 0), np.exp(SCORES)),
        (dm.reverse_kl, PRIOR, 1 / (1 - SCORES)),
        (dm.hellinger, PRIOR, (1 - SCORES) ** -2.0),
    ],
)
def test_samples_lead_to_the_planted_optimum(samples, divergence, q, ratio):
    planted = q * ratio
    p = dm.Measure(N, mass=planted.sum())
    assert_is_found(dm.Problem(divergence(p, q), [p.total(F) == planted @ F]), p, planted)
    assert samples and max(samples) < N / 10


def test_samples_keep_bounds_and_a_linear_cost(samples):
    cost = RNG.uniform(0, 0.5, N)
    planted = PRIOR * np.exp(SCORES - cost).clip(0.3, 0.7)
    p = dm.Measure(N, mass=planted.sum(), lower=0.3 * PRIOR, upper=0.7 * PRIOR)
    assert_is_found(dm.Problem(dm.kl(p, PRIOR) + p.total(cost), [p.total(F) == planted @ F]), p, planted)
    assert samples


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_feature_of_two_points_is_not_missed(samples, stored):
    features = np.column_stack([F, np.isin(np.arange(N), [7, 11])])
    planted = softmax(SCORES + 5 * features[:, -1])
    p = dm.Distribution(N)
    assert_is_found(dm.Problem(dm.kl(p), [p.expect(stored(features)) == planted @ features]), p, planted)
    assert samples


def test_a_target_that_no_sample_can_meet_is_infeasible(samples):
    p = dm.Distribution(N)
    assert dm.Problem(dm.kl(p), [p.expect(F) == [-1, 1, 1, 1]]).solve().status == "infeasible" and samples


def test_one_witness_from_a_sample_serves_a_path_from_a_tiny_ball(monkeypatch):
    monkeypatch.setattr(witnesses, "WitnessSearch", None)
    p = dm.Distribution(N)
    ball = dm.norm(p.expect(F) - softmax(SCORES) @ F) <= 1
    results = dm.Problem(dm.kl(p), [ball]).path(ball, [1e-2, 1e-5, 1e-4])
    assert [result.qualification.status for result in results] == ["holds"] * 3
    assert len({id(result.outcome.certificate.interior) for result in results}) == 1


@pytest.mark.parametrize("levels", [(5, 12, 2), (300, 200)])
@pytest.mark.parametrize("divergence, link", [(dm.kl, np.exp), (dm.reverse_kl, lambda s: 1 / (1 - s))])
def test_raking_finds_the_planted_weights_of_each_row(levels, divergence, link):
    """With few levels equal rows are merged, though their priors differ. KL fits its margins in turn."""
    rng = np.random.default_rng(1)
    codes = {f"m{k}": rng.permutation(np.arange(N) % count) for k, count in enumerate(levels)}
    planted = PRIOR * link(sum(rng.uniform(-0.5, 0.2, code.max() + 1)[code] for code in codes.values()))
    p = dm.Measure(pd.DataFrame(codes).astype("category"), mass=planted.sum())
    margins = [p.total([name]) == np.bincount(code, planted) for name, code in codes.items()]
    assert_is_found(dm.Problem(divergence(p, PRIOR), margins), p, planted)


@pytest.mark.parametrize("offset", [0, 1e3])
def test_the_answer_is_the_same_on_any_number_of_threads(monkeypatch, offset):
    monkeypatch.setattr(threads, "ENTRIES_PER_THREAD", 1_000)
    features, answers = np.tile(F, (3, 1)) + offset, []
    for count in 1, 3:
        monkeypatch.setattr(threads, "_allowed", lambda count=count: count)
        p = dm.Distribution(len(features))
        answers.append(dm.Problem(dm.kl(p), [p.expect(features) == softmax(SCORES) @ F + offset]).solve()[p])
    assert np.array_equal(*answers) and np.allclose(answers[0][:N], softmax(SCORES) / 3, rtol=1e-6, atol=0)


def test_threads_are_limited_with_those_of_blas():
    with threadpool_limits(1):
        assert set(threads.over_blocks(lambda _: threading.get_ident(), range(8), 10**9)) == {
            threading.get_ident()
        }


def test_blas_gets_its_threads_back_after_an_interrupt():
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyboardInterrupt), threads.threads_for_passes(10**9):
            raise KeyboardInterrupt
        assert threadpool_info() == before
