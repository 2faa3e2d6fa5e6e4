"""Awkward problems with known optima, through every front end. No claim may be false."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import rel_entr

import divmin as dm

seeds = pytest.mark.parametrize("seed", range(4))


def in_the_language(F, q, b, folder):
    p = dm.Distribution(len(q))
    return dm.Problem(dm.kl(p, q), [p.expect(F) == b])


def in_cvxpy(F, q, b, folder):
    p = cp.Variable(len(q))
    return dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, q))), [p @ F == b, cp.sum(p) == 1]))


def in_a_spec(F, q, b, folder):
    pd.DataFrame({"u": F[:, 0], "v": F[:, 1], "q": q}).to_csv(folder / "t.csv", index=False)
    (folder / "s.toml").write_text(
        '[support]\ndata = "t.csv"\n[objective]\ndivergence = "kl"\nprior = "q"\n'
        f'[[constraint]]\nfeatures = ["u", "v"]\ntarget = {b.tolist()}\n'
    )
    return dm.load(folder / "s.toml")


@seeds
@pytest.mark.parametrize("declare", [in_the_language, in_cvxpy, in_a_spec])
def test_a_code_for_a_missing_value_gets_no_weight(declare, seed, tmp_path):
    rng = np.random.default_rng(seed)
    F, q = rng.uniform(0, 3, (25, 2)), rng.dirichlet(np.full(25, 8))
    F[7, 1] = (99999, 999999999, 1e15, 1e30)[seed]
    best = q * np.exp(F @ [0.4, -0.6])
    best /= best.sum()
    result = declare(F, q, best @ F, tmp_path).solve()
    assert result.status == "verified" and result.value == pytest.approx(rel_entr(best, q).sum(), rel=1e-7)
    assert result.weights["weight"].to_numpy() @ F == pytest.approx(best @ F, rel=1e-13)


@pytest.mark.parametrize("divergence", [dm.kl, dm.pearson, dm.hellinger, dm.total_variation])
def test_an_outlier_hides_no_infeasibility(divergence):
    p = dm.Distribution(4)
    result = dm.Problem(divergence(p), [p.expect([3, 4, 5, 1e13]) == 2.9]).solve()
    assert result.status == "infeasible" and result.qualification.min_eps == pytest.approx(0.1)


FITS = {
    "language": lambda A, y: dm.Problem(dm.norm(A @ dm.Vector(A.shape[1]) - y) ** 2),
    "cvxpy": lambda A, y: dm.from_cvxpy(
        cp.Problem(cp.Minimize(cp.sum_squares(A @ cp.Variable(A.shape[1]) - y)))
    ),
}


@pytest.mark.parametrize("front_end", FITS)
@pytest.mark.parametrize("origin, degree", [(2000, 2), (2000, 3), (1.6e9, 1)])
def test_a_trend_far_from_the_origin_has_the_error_of_the_centred_one(front_end, origin, degree):
    t, y = np.arange(-12.0, 13), np.random.default_rng(degree).standard_normal(25)
    truth = np.linalg.lstsq(np.vander(t, degree + 1), y)[1][0]
    result = FITS[front_end](np.vander(origin + t, degree + 1), y).solve()
    assert result.status == "verified" and result.value == pytest.approx(truth, rel=1e-6)


@seeds
@pytest.mark.parametrize("is_native", [True, False])
def test_prohibitive_costs_are_idle(seed, is_native):
    """Each of two sources must be spread over its own cheap routes."""
    rng = np.random.default_rng(seed)
    cost, supply = rng.uniform(1, 9, (2, 5)), rng.uniform(1, 2, 2)
    cost[:, 2:] = 10.0 ** (8 + 7 * seed)
    sums = np.kron(np.eye(2), np.ones(5))
    if is_native:
        p = dm.Measure(10)
        problem = dm.Problem(p.total(cost.ravel()), [sums @ p == supply])
    else:
        x = cp.Variable(10, nonneg=True)
        problem = dm.from_cvxpy(cp.Problem(cp.Minimize(cost.ravel() @ x), [sums @ x == supply]))
    result = problem.solve()
    assert result.status == "verified" and result.value == pytest.approx(supply @ cost.min(axis=1), rel=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_a_planted_vertex_in_wild_units(seed):
    rng = np.random.default_rng(seed)
    A, x = rng.integers(1, 7, (4, 4)) + 9 * np.eye(4), rng.integers(1, 9, 4)
    y, rows, columns = rng.integers(1, 9, 4), 2.0 ** rng.integers(-20, 20, 4), 2.0 ** rng.integers(-20, 20, 4)
    v, is_quadratic = cp.Variable(4), seed % 2
    cost = ((A.T @ y - 2 * is_quadratic * x) * columns) @ v
    cost += cp.sum_squares(cp.multiply(columns, v)) if is_quadratic else 0
    problem = cp.Problem(cp.Minimize(cost), [(rows[:, None] * A * columns) @ v >= rows * (A @ x)])
    result = dm.from_cvxpy(problem).solve()
    assert result.status == "verified"
    assert result.value == pytest.approx(y @ A @ x - is_quadratic * x @ x, rel=1e-7)


@pytest.mark.parametrize("noise", [0.1 + 0.2 - 0.3, -1e-13, 1e-300])
@pytest.mark.parametrize("is_native", [True, False])
def test_a_target_that_is_rounding_noise_is_a_target_like_any_other(noise, is_native):
    w = dm.Vector(3) if is_native else cp.Variable(3)
    constraints = [np.ones(3) @ w == noise, np.array([1.0, 0, 0]) @ w >= 2]
    if is_native:
        result = dm.Problem(dm.norm(w) ** 2, constraints).solve()
    else:
        result = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(w)), constraints)).solve()
    assert result.status == "verified" and result.value == pytest.approx(6, rel=1e-7)


@pytest.mark.parametrize(
    "loss", [cp.sum_squares, cp.norm1, cp.norm2, cp.norm_inf, lambda r: cp.sum(cp.huber(r))]
)
@pytest.mark.parametrize("truth", [[0, 0, 0], [1, 0, 2]])
def test_an_optimal_value_of_zero(loss, truth):
    A, x = np.random.default_rng(0).standard_normal((6, 3)), cp.Variable(3)
    result = dm.from_cvxpy(cp.Problem(cp.Minimize(loss(A @ x - A @ truth)), [x >= 0])).solve()
    assert result.status == "verified" and abs(result.value) < 1e-8


def test_a_semidefinite_program_with_no_interior():
    """X𝟙 = 0 leaves no definite X. The least ⟨C, X⟩ at trace 1 is C's least eigenvalue across 𝟙."""
    C, X = np.cov(np.random.default_rng(0).standard_normal((4, 9))), cp.Variable((4, 4), PSD=True)
    across = np.linalg.svd(np.ones((1, 4)))[2][1:]
    result = dm.from_cvxpy(
        cp.Problem(cp.Minimize(cp.trace(C @ X)), [X @ np.ones(4) == 0, cp.trace(X) == 1])
    ).solve()
    assert result.status == "degenerate"
    assert result.value == pytest.approx(np.linalg.eigvalsh(across @ C @ across.T)[0], rel=1e-7)


@pytest.mark.parametrize("rarity", [1e-3, 1e-8, 1e-30])
def test_renyi_given_a_rare_event_is_right_or_withheld(rarity):
    p = dm.Distribution(3)
    q = [1 - 2 * rarity, rarity, rarity]
    result = dm.Problem(dm.renyi(p, q, order=0.5), [p.expect([0, 1, 1]) == 1]).solve()
    assert (
        result.status == "unverified" and rarity < 1e-20 or result.value == pytest.approx(-np.log(2 * rarity))
    )


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_the_smallest_radius_with_unlike_features(order):
    p = dm.Distribution(3)
    residual = p.expect(np.array([[0, 0], [1e9, 0], [0, -1]])) - [4e8, 0.3]
    result = dm.Problem(dm.kl(p), [dm.norm(residual, order) <= 0.1]).solve()
    assert result.status == "infeasible" and result.qualification.min_eps in (
        None,
        pytest.approx(0.3, rel=1e-4),
    )


@pytest.mark.parametrize("prior", [stats.weibull_min(0.95), stats.lognorm(0.3)])
def test_a_prior_with_no_exponential_moment_cannot_be_tilted_upwards(prior):
    p = dm.Density((0, np.inf))
    assert (
        dm.Problem(dm.kl(p, prior), [p.expect(lambda t: t) == 1.02 * prior.mean()]).solve().status
        == "unverified"
    )


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_feature_that_no_node_sees_supports_no_claim(share):
    p = dm.Density((0, np.inf))
    narrow = p.expect(lambda t: abs(t - 12345.678) < 1e-3)
    result = dm.Problem(dm.kl(p, stats.expon(scale=1e4)), [narrow == share]).solve()
    assert result.status == "unverified" and "0 wherever it was evaluated" in " ".join(str(result).split())


def test_a_faint_penalty_ends_the_spreading_of_a_density():
    p = dm.Density((1, np.inf))
    assert dm.Problem(dm.neg_entropy(p) + 1e-6 * dm.norm(p.expect(np.log)) ** 2).solve().status != "unbounded"
