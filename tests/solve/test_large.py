"""Many points and many rows: nothing of their size is copied, and none of it goes to a conic solver."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.spatial import ConvexHull
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import divmin as dm

N = 6_000
POINTS = np.random.default_rng(0).standard_normal((N, 3))
HULL = ConvexHull(POINTS)
CORNERS, NORMAL = HULL.simplices[0], HULL.equations[0, :-1]
ON_A_FACET = POINTS[CORNERS].mean(axis=0)


@pytest.fixture(autouse=True)
def only_small_conic_programs(monkeypatch):
    sizes, solve = [0], cp.Problem.solve

    def watched(self, **options):
        sizes.extend(x.size for x in self.variables())
        return solve(self, **options)

    monkeypatch.setattr(cp.Problem, "solve", watched)
    yield
    assert max(sizes) < 50


def standing(result):
    return result.status, result.qualification.status


@pytest.mark.parametrize("offset, factor", [(0, 1), (1e4, 1), (0, 2)])
def test_a_memory_map_is_not_copied(tmp_path, offset, factor):
    rng = np.random.default_rng(0)
    centred, phi = rng.standard_normal((60_000, 40)), rng.standard_normal(40) / 10
    np.save(tmp_path / "F.npy", centred + offset)
    F, expected = np.load(tmp_path / "F.npy", mmap_mode="r"), softmax(centred @ phi)
    p = dm.Distribution(len(F))
    dm.Problem(dm.kl(p))  # The modules that load on first use are not to count.
    tracemalloc.start()
    means = factor * p.expect(F) == factor * (expected @ centred + offset)
    result = dm.Problem(dm.kl(p), [means]).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status == "verified" and peak < 0.6 * F.nbytes
    assert factor * result[means] == pytest.approx(phi, abs=1e-8)
    assert np.allclose(result[p], expected, rtol=1e-7, atol=0)


def test_empirical_likelihood_on_a_long_vector():
    x = np.random.default_rng(0).lognormal(size=170_000) - 1.7
    t = brentq(lambda t: np.mean(x / (1 - t * x)), 0, (1 - 1e-9) / x.max(), xtol=1e-16)
    p = dm.Distribution(x.size)
    result = dm.Problem(dm.reverse_kl(p), [p.expect(x) == 0]).solve()
    assert (result.status, result.value) == ("verified", pytest.approx(np.log1p(-t * x).mean(), abs=1e-11))
    assert np.allclose(result[p], 1 / (x.size * (1 - t * x)), rtol=1e-6, atol=0)


@pytest.mark.parametrize("divergence", [dm.kl, dm.reverse_kl, dm.pearson])
@pytest.mark.parametrize("distance", [1, 1e-6])
def test_a_target_outside_gets_a_witness(divergence, distance):
    p, b = dm.Distribution(N), ON_A_FACET + distance * NORMAL
    result = dm.Problem(divergence(p), [p.expect(POINTS) == b]).solve()
    assert standing(result) == ("infeasible", "infeasible")
    assert result.qualification.witness @ b > (POINTS @ result.qualification.witness).max()


@pytest.mark.parametrize("order, dual_order", [(1, np.inf), (2, 2), (3, 1.5), (np.inf, 1)])
def test_the_least_radius_is_the_distance_to_the_facet(order, dual_order):
    p = dm.Distribution(N)
    ball = dm.norm(p.expect(POINTS) - (ON_A_FACET + 0.01 * NORMAL), order) <= 0.001
    least = dm.Problem(dm.kl(p), [ball]).solve().qualification.min_eps
    assert least == pytest.approx(0.01 / np.linalg.norm(NORMAL, dual_order), rel=1e-5)


def test_the_least_radius_under_bounds_on_the_weights():
    p, x = dm.Distribution(N, upper=3 / N), POINTS[:, 0]
    result = dm.Problem(dm.kl(p), [dm.norm(p.expect(x) - 2) <= 0.1]).solve()
    assert result.qualification.min_eps == pytest.approx(2 - np.sort(x)[-N // 3 :].mean(), rel=1e-5)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_target_on_a_face(count):
    p = dm.Distribution(N)
    means = p.expect(POINTS) == POINTS[CORNERS[:count]].mean(axis=0)
    result = dm.Problem(dm.kl(p), [means]).solve()
    assert standing(result) == ("degenerate", "boundary")
    assert (result.value, *result[p][CORNERS[:count]]) == pytest.approx(
        [np.log(N / count), *[1 / count] * count]
    )
    assert standing(dm.Problem(dm.reverse_kl(p), [means]).solve()) == ("infeasible", "weakly_infeasible")
    assert standing(dm.Problem(dm.pearson(p), [means]).solve()) == ("verified", "relative")


class Table:
    """Two margins of 400 and 90 cells, and weights of the product form that raking must find."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.codes = {"a": rng.permutation(np.arange(N) % 400), "b": rng.permutation(np.arange(N) % 90)}
        self.weights = softmax(sum(rng.standard_normal(400)[code] / 3 for code in self.codes.values()))
        self.p = dm.Distribution(pd.DataFrame(self.codes).astype("category"))

    def raked(self, weights, excess=0.0):
        targets = {name: np.bincount(code, weights) for name, code in self.codes.items()}
        targets["b"] *= 1 + excess
        margins = [self.p.expect([name]) == target for name, target in targets.items()]
        return dm.Problem(dm.kl(self.p), margins).solve(max_size=1_000)


def test_raking_on_hundreds_of_cells_needs_no_matrix():
    table = Table()
    result = table.raked(table.weights)
    assert standing(result) == ("verified", "relative") and "Redundant features" in str(result)
    assert np.allclose(result[table.p], table.weights, rtol=1e-7, atol=0)
    witness = result.qualification.witness
    assert witness.min() > 0
    assert np.bincount(table.codes["a"], witness - table.weights) == pytest.approx(0, abs=1e-14)


def test_raking_with_a_wrong_total_and_with_empty_cells():
    table = Table()
    result = table.raked(table.weights, excess=1e-6)
    assert result.status == "infeasible" and "sum to 1.000001" in str(result)
    kept = table.weights * (table.codes["a"] > 1)
    result = table.raked(kept / kept.sum())
    assert standing(result) == ("degenerate", "boundary") and "No slack is left in a=0, a=1." in str(result)
    assert np.allclose(result[table.p], kept / kept.sum(), rtol=1e-7, atol=0)


def test_a_face_that_takes_two_margins_to_see_is_never_verified():
    table = Table()
    a, b = table.codes.values()
    a[b < 9] %= 40
    table.p = dm.Distribution(pd.DataFrame(table.codes).astype("category"))
    kept = ((a < 40) == (b < 9)) * 1.0
    result = table.raked(kept / kept.sum())
    assert standing(result) == ("degenerate", "boundary")
    assert len(result.qualification.forced) == N - kept.sum()


@pytest.mark.parametrize("order, eps", [(1, 0.05), (2, 0.002), (np.inf, 2e-4)])
def test_a_matrix_free_step_agrees_with_a_written_one(order, eps, monkeypatch):
    table = Table()
    b = np.concatenate([np.bincount(code, table.weights) for code in table.codes.values()])
    problem = dm.Problem(dm.kl(table.p), [dm.norm(table.p.expect(["a", "b"]) - b, order) <= eps])
    free = problem.solve(max_size=1_000)
    monkeypatch.setattr("divmin.solve.structure.split.WIDE_IF_SPARSE", 1_000)
    written = problem.solve()
    assert free.status == written.status == "verified"
    assert np.allclose(free[table.p], written[table.p], rtol=1e-6, atol=0)


@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_logistic_regression(classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2_000, 600), density=0.02, format="csr", rng=rng)
    y = (X @ rng.standard_normal((600, classes)) + rng.gumbel(size=(2_000, classes))).argmax(axis=1)
    result = dm.models.logistic(X, y).solve(method="newton", max_size=1_000)
    other = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    assert result.status == "verified" and np.allclose(
        result.predict_proba(X), other.predict_proba(X), atol=1e-7
    )


def test_a_tiny_ball_on_many_points_has_an_interior():
    F = np.random.default_rng(0).lognormal(size=(20_000, 5))
    p, target = dm.Distribution(20_000), 1.05 * F.mean(axis=0)
    exact = dm.Problem(dm.kl(p), [p.expect(F) == target]).solve()
    result = dm.Problem(dm.kl(p), [dm.norm(p.expect(F) - target) <= 1e-9]).solve()
    assert (result.status, result.value) == ("verified", pytest.approx(exact.value))
