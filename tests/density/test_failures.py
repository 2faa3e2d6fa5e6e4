"""Problems in a density that have a solution on every finite rule, or on none, and must not be taken for it."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma

import divmin as dm
from divmin.density import refinement
from divmin.quadrature import Mesh

LINE, HALF, UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)


def solved(domain, features, targets, divergence=dm.neg_entropy):
    p = dm.Density(domain)
    return dm.Problem(divergence(p), [p.expect(features) == targets]).solve()


@pytest.mark.parametrize(
    "declaration",
    [(LINE, lambda t: t, 1), (LINE, lambda t: abs(t) < 1, 0.3), ([HALF, UNIT], lambda t: t[:, 1], 0.4)],
)
def test_entropy_without_bound(declaration):
    result = solved(*declaration)
    assert result.status == "unbounded" and result.value == -np.inf
    with pytest.raises(dm.NoSolutionError, match="No minimiser exists"):
        _ = result.table


def test_a_bound_that_bites_only_beyond_all_rules_is_not_called_unbounded():
    p = dm.Density(LINE)
    result = dm.Problem(dm.neg_entropy(p), [p.expect(lambda t: np.log1p(t**2)) <= 1000]).solve()
    assert result.status == "unverified"


@pytest.mark.parametrize(
    "declaration",
    [
        (LINE, lambda t: [t, t**2, t**3], [0, 1, 0.5]),
        (LINE, lambda t: [t, t**2, t**3], [0, 1, 1e-4]),
        (LINE, lambda t: [t, t**2, t**3, t**4], [0, 1, 0, 4]),
        (HALF, lambda t: [t, t**2], [1, 3]),
        (LINE, lambda t: t**3, 0.01, lambda p: dm.kl(p, stats.norm().pdf)),
        (HALF, lambda t: t, 2, lambda p: dm.kl(p, stats.lognorm(1))),
    ],
)
def test_an_infimum_that_is_not_attained(declaration):
    result = solved(*declaration)
    assert result.status == "unverified" and "no minimiser" in " ".join(str(result).split())


@pytest.mark.parametrize(
    "declaration",
    [
        (LINE, lambda t: [t, t**2], [1, 1]),
        (UNIT, lambda t: t, 0.3, dm.neyman),
        (LINE, lambda t: [t, t**2], [1e6, 1e12 + 1]),
        (HALF, lambda t: [t, np.log(t)], [0.02, digamma(0.02)]),
        (LINE, lambda t: t, 36, lambda p: dm.kl(p, stats.norm())),
    ],
    ids=["no variance", "an atom", "lost in rounding", "mass below the least float", "prior underflows"],
)
def test_what_floats_or_densities_cannot_hold_is_not_claimed(declaration):
    assert solved(*declaration).status == "unverified"


@pytest.mark.parametrize(
    "declaration",
    [
        (UNIT, lambda t: t, 2),
        (HALF, lambda t: t, -1),
        (LINE, lambda t: [t, t**2], [1, 0.5]),
        (LINE, lambda t: [t, t**2, (t - 1) ** 2], [1, 5, 5]),
    ],
)
def test_infeasible_on_the_whole_domain(declaration):
    result, t = solved(*declaration), np.linspace(*np.clip(declaration[0], -50, 50), 10_001)
    assert result.status == "infeasible"
    y = result.qualification.witness
    assert np.max(y @ np.atleast_2d(declaration[1](t))) < y @ np.atleast_1d(declaration[2])


@pytest.mark.parametrize(
    ("feature", "highest"),
    [
        (lambda t: t, 1),
        (lambda t: np.sin(3 * t), 1),
        (lambda t: np.maximum(t, 1.3 * np.exp(-(((t - 0.4123) / 1e-4) ** 2))), 1.3),
    ],
)
def test_the_least_radius_is_that_of_the_whole_domain(feature, highest):
    p = dm.Density(UNIT)
    for constraint in (dm.norm(p.expect(feature) - 2) <= 0.5, p.expect(feature) == 2):
        result = dm.Problem(dm.kl(p), [constraint]).solve()
        assert result.qualification.min_eps == pytest.approx(2 - highest, rel=1e-5)


def test_a_rule_that_is_too_coarse_is_caught_by_the_finer_one(monkeypatch):
    honest = refinement.refine
    monkeypatch.setattr(Mesh, "order", 3)
    monkeypatch.setattr(
        refinement,
        "refine",
        lambda mesh, *a, **k: honest(mesh, *a, **k)._replace(mesh=mesh, has_converged=True),
    )
    result = solved(UNIT, lambda t: np.sin(9 * t), 0.4)
    assert result.status == "unverified" and "independent rule" in str(result)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda p: dm.Density((1, 1)), "is empty"),
        (lambda p: dm.Density((0, np.nan)), "is empty"),
        (lambda p: dm.Density([UNIT] * 4), "up to 3"),
        (lambda p: dm.Density((1e12, 1e12 + 1)), "cannot resolve"),
        (lambda p: p.expect([1, 2, 3]), "functions of t"),
        (lambda p: p.expect(np.log), "not finite at t = -"),
        (lambda p: p.expect(lambda t: np.log(100 - t)), "not a number"),
        (lambda p: dm.Density([UNIT, UNIT]).expect(lambda t: t[0]), r"t\[:, k\]"),
        (lambda p: p.expect(lambda t: 1 if t > 0 else 0), "all the points at once"),
        (lambda p: dm.kl(p, np.sin), "negative"),
        (lambda p: dm.kl(p, [0.5, 0.5]), "function of t"),
        (lambda p: dm.kl(p, 0), "is 0 wherever"),
        (lambda p: dm.pearson(p), "finite mass"),
        (lambda p: dm.total_variation(p, stats.norm()), "not strictly convex"),
        (lambda p: dm.mahalanobis(p), "no integral"),
        (lambda p: p <= 1, "p.expect"),
        (lambda p: dm.Problem(p.expect(np.square)), "exactly one"),
        (lambda p: dm.Problem(dm.kl(p) + dm.kl(dm.Distribution(3))), "only unknown"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises(dm.ModelError, match=message):
        declare(dm.Density(LINE))
