"""Densities that are known in closed form, however narrow, far off, heavy or singular."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import digamma

import divmin as dm

LINE, HALF, UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)


def gaussian(mean, sd):
    return LINE, lambda t: [t, t**2], [mean, mean**2 + sd**2], stats.norm(mean, sd)


def exponential(mean):
    return HALF, lambda t: t, mean, stats.expon(scale=mean)


def gamma(k, scale):
    return HALF, lambda t: [t, np.log(t)], [k * scale, digamma(k) + np.log(scale)], stats.gamma(k, scale=scale)


def beta(a, b):
    targets = [digamma(a) - digamma(a + b), digamma(b) - digamma(a + b)]
    return UNIT, lambda t: [np.log(t), np.log(1 - t)], targets, stats.beta(a, b)


def normal(mean, covariance):
    i, j = np.triu_indices(len(mean))
    targets = [*mean, *(covariance + np.outer(mean, mean))[i, j]]
    law = stats.multivariate_normal(mean, covariance)
    return [LINE] * len(mean), lambda t: np.hstack([t, t[:, i] * t[:, j]]), targets, law


LAWS = {
    **{f"normal {a}": gaussian(*a) for a in [(0, 1), (1, 2), (-1000, 1), (5, 0.01), (0, 1e-6), (0, 1e6)]},
    **{f"exponential {a}": exponential(a) for a in (2, 1e-6, 1e7)},
    **{f"gamma {a}": gamma(*a) for a in [(3, 2), (1, 1), (0.1, 1), (200, 1), (2, 1e-4)]},
    **{f"beta {a}": beta(*a) for a in [(2, 5), (0.5, 0.5), (0.3, 0.2), (500, 300)]},
    "cauchy": (LINE, lambda t: np.log1p(t**2), np.log(4), stats.cauchy()),
    "laplace": (LINE, lambda t: abs(t - 0.7), 2, stats.laplace(0.7, 2)),
    "pareto": ((1, np.inf), np.log, 2, stats.pareto(0.5)),
    "gumbel": (LINE, lambda t: [t, np.exp(-t)], [np.euler_gamma, 1], stats.gumbel_r()),
    "log-normal": (HALF, lambda t: [np.log(t), np.log(t) ** 2], [1, 5], stats.lognorm(2, scale=np.e)),
    "wide log-normal": (HALF, lambda t: [np.log(t), np.log(t) ** 2], [0, 10], stats.lognorm(10**0.5)),
    "mirrored": ((-np.inf, 3), lambda t: t, 2, stats.weibull_max(1, loc=3)),
    "centred far off": (LINE, lambda t: (t - 1e6) ** 2, 1, stats.norm(1e6)),
    "normal by four moments": (LINE, lambda t: [t, t**2, t**3, t**4], [0, 1, 0, 3], stats.norm()),
    "exponential by two moments": (HALF, lambda t: [t, t**2], [1, 2], stats.expon()),
    "correlated": normal([100, 0], [[1, 0.95], [0.95, 1]]),
}


def most_entropy(domain, features, targets):
    p = dm.Density(domain)
    return p, dm.Problem(dm.neg_entropy(p), [p.expect(features) == targets])


@pytest.mark.parametrize("name", LAWS)
def test_a_law_is_recovered_from_its_moments(name):
    *declaration, law = LAWS[name]
    p, problem = most_entropy(*declaration)
    result, t = problem.solve(), law.rvs(100, random_state=0)
    t = t[np.isfinite(law.pdf(t))]
    assert result.status == "verified", result
    assert result[p](t) == pytest.approx(law.pdf(t), rel=1e-6)
    assert result.value == pytest.approx(-law.entropy(), abs=1e-8)


def test_a_box_of_three_dimensions():
    p, problem = most_entropy([UNIT, HALF, LINE], lambda t: [t[:, 0], t[:, 1], t[:, 2] ** 2], [0.5, 2, 9])
    t = np.array([[0.2, 1, -1], [0.9, 4, 2], [1.1, 1, 1]])
    expected = stats.uniform.pdf(t[:, 0]) * stats.expon.pdf(t[:, 1], scale=2) * stats.norm.pdf(t[:, 2], scale=3)
    pdf = problem.solve()[p]
    assert pdf(t) == pytest.approx(expected, rel=1e-6) and pdf(t[0]) == pytest.approx(expected[0])


@pytest.mark.parametrize(("low", "high"), [(0, 0.501), (0.3, 0.3001)])
def test_a_jump_is_found_between_the_nodes(low, high):
    p, problem = most_entropy(UNIT, lambda t: (low < t) & (t < high), 0.3)
    width = high - low
    assert problem.solve()[p]([(low + high) / 2, 0.9]) == pytest.approx([0.3 / width, 0.7 / (1 - width)])


def test_a_narrow_second_mode_is_found_far_away():
    p, problem = most_entropy(LINE, lambda t: ((t - 3) * (t - 700)) ** 2, 100)
    result = problem.solve()
    assert result[p.expect(lambda t: t > 350)] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("prior", "features", "target", "law", "value"),
    [
        (stats.norm(), lambda t: t, 20, stats.norm(20), 200),
        (stats.norm().pdf, np.square, 4, stats.norm(0, 2), 1.5 - np.log(2)),
        (stats.norm(1000, 0.01), lambda t: t, 1000.01, stats.norm(1000.01, 0.01), 0.5),
        (stats.expon(), lambda t: t, 3, stats.expon(scale=3), 2 - np.log(3)),
        (None, np.square, 1, stats.norm(), -stats.norm.entropy()),
        (lambda t: 2 * stats.norm.pdf(t), lambda t: t, 1, stats.norm(1), 1.5 - np.log(2)),
    ],
)
def test_kl_tilts_its_prior(prior, features, target, law, value):
    p = dm.Density(LINE)
    result, t = dm.Problem(dm.kl(p, prior), [p.expect(features) == target]).solve(), law.ppf([0.01, 0.5, 0.9])
    assert result[p](t) == pytest.approx(law.pdf(t), rel=1e-6) and result.value == pytest.approx(value)


@pytest.mark.parametrize(
    ("divergence", "integrand"),
    [
        (dm.pearson, lambda p: (p - 1) ** 2),
        (dm.reverse_kl, lambda p: p - 1 - np.log(p)),
        (dm.hellinger, lambda p: (np.sqrt(p) - 1) ** 2),
        (lambda p: dm.csiszar(lambda t: cp.square(t - 1), p), lambda p: (p - 1) ** 2),
        (dm.itakura_saito, lambda p: p - 1 - np.log(p)),
        (lambda p: 3 * dm.squared_euclidean(p), lambda p: 1.5 * (p - 1) ** 2),
    ],
)
def test_other_divergences_agree_with_quad_and_with_a_fine_grid(divergence, integrand):
    p, grid = dm.Density(UNIT), dm.Distribution((np.arange(4000) + 0.5) / 4000)
    result = dm.Problem(divergence(p), [p.expect(lambda t: t) == 0.3]).solve()
    pdf, masses = (
        result[p],
        dm.Problem(divergence(grid), [grid.expect(lambda t: t) == 0.3]).solve(method="newton"),
    )
    totals = integrate.quad_vec(lambda t: np.array([x := pdf(t), t * x, integrand(x)]), 0, 1, epsrel=1e-8)[0]
    assert totals == pytest.approx([1, 0.3, result.value], abs=1e-7)
    assert pdf(grid.support.points) == pytest.approx(4000 * masses[grid], abs=1e-4)


def test_a_prior_with_poles_at_both_ends():
    p, prior, law = dm.Density((2, 3)), stats.beta(0.5, 0.3, loc=2), stats.beta(1.5, 0.3, loc=2)
    logarithm = p.expect(lambda t: np.log(t - 2)) == digamma(1.5) - digamma(1.8)
    result = dm.Problem(dm.kl(p, prior), [logarithm]).solve()
    assert result[p]([2.1, 2.999]) == pytest.approx(law.pdf([2.1, 2.999])) and "The prior" not in str(result)


def test_least_squares_on_the_line_gives_the_epanechnikov_kernel():
    p, t = dm.Density(LINE), np.array([-2, -0.5, 0, 0.99])
    result = dm.Problem(dm.squared_euclidean(p), [p.expect(np.square) == 0.2]).solve()
    assert result[p](t) == pytest.approx(0.75 * np.maximum(1 - t**2, 0), abs=1e-7)


def test_balls_penalties_linear_terms_and_paths():
    p, eps = dm.Density(LINE), cp.Parameter(nonneg=True, value=0.5)
    entropy, square = dm.neg_entropy(p), p.expect(np.square)
    problem = dm.Problem(entropy, [ball := dm.norm(square - 1) <= eps])
    assert [r[square] for r in problem.path(ball, [0, 1, 3])] == pytest.approx([1, 2, 4])
    assert problem.solve()[ball] == pytest.approx(-1 / 3)
    variance = optimize.brentq(lambda v: 2 * (v - 1) - 0.5 / v, 1, 2)
    assert dm.Problem(entropy + dm.norm(square - 1) ** 2).solve()[square] == pytest.approx(variance)
    assert dm.Problem(2 * entropy + square + 3).solve().value == pytest.approx(3 - np.log(2 * np.pi))
    slack = dm.Problem(entropy, [square <= 4, p.expect(lambda t: t**3) <= 5]).solve()
    assert slack.value == pytest.approx(-stats.norm(0, 2).entropy())


@pytest.mark.parametrize("method", ["conic", "newton", "greedy"])
def test_every_method_and_both_emitted_problems(method):
    p = dm.Density(LINE)
    moments = p.expect({"mean": lambda t: t, "square": np.square}) == {"square": 5, "mean": 1}
    problem, value = dm.Problem(dm.neg_entropy(p), [moments]), -stats.norm(1, 2).entropy()
    result = problem.solve(method=method)
    assert result.method == method and result.value == pytest.approx(value)
    assert result[moments].to_dict() == pytest.approx({"mean": 0.25, "square": -0.125})
    assert [problem.primal.solve(), problem.dual.solve()] == pytest.approx([value, value], abs=1e-6)


def test_a_problem_can_be_shown_before_its_parameter_has_a_value():
    p = dm.Density(UNIT)
    problem = dm.Problem(dm.kl(p), [dm.norm(p.expect(np.square) - 0.2) <= cp.Parameter(nonneg=True)])
    assert problem.dual.is_dcp() and "log Σ" in str(problem)


def test_the_pdf_takes_any_shape_and_is_zero_outside():
    p, problem = most_entropy(*gamma(3, 2)[:3])
    pdf, t = problem.solve()[p], np.array([[-1, 0], [2, np.inf]])
    assert pdf(t) == pytest.approx(np.array([[0, 0], [stats.gamma(3, scale=2).pdf(2), 0]]))
    assert isinstance(pdf(2), float) and np.isnan(pdf(np.nan)) and pdf([]).shape == (0,)


def test_any_moment_can_be_read_unless_it_does_not_exist():
    p, problem = most_entropy(*LAWS["cauchy"][:3])
    result = problem.solve()
    assert result[p.expect(lambda t: t > 2.3)] == pytest.approx(stats.cauchy.sf(2.3))
    with pytest.raises(dm.ModelError, match="not a moment of"):
        result[dm.Distribution(2).expect([0, 1])]
    with pytest.raises(dm.NoSolutionError, match="may not exist"):
        result[p.expect(abs)]
