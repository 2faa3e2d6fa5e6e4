"""Inputs on which a plain cvxpy model goes wrong, with their right answers."""

import numpy as np
import pandas as pd
import pytest

import divmin as dm

pytestmark = pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
X, TILTED, KL = np.array([0.0, 1, 2]), np.array([1, 2, 4]) / 7, 0.142912397556


def verified(objective, constraints, solver):
    result = dm.Problem(objective, constraints).solve(solver=solver)
    assert result.status == "verified"
    return result


def test_a_prior_that_is_not_normalised(solver):
    p = dm.Measure(3)
    result = verified(dm.kl(p, [1, 2, 5]), [p[0] == p[1]], solver)
    assert (result.value, *result[p]) == pytest.approx((3 - 8**0.5, 2**0.5, 2**0.5, 5))
    p = dm.Measure(3, mass=1)
    assert verified(dm.kl(p, [1, 2, 5]), [p[0] == p[1]], solver).value == pytest.approx(4.942238)
    p = dm.Distribution(3)
    result = verified(dm.kl(p, [1, 2, 5]), [p[0] == p[1]], solver)
    assert result.value == pytest.approx(4.942238 - 7 + np.log(8), abs=1e-6) and "rescaled" in str(result)


@pytest.mark.parametrize("unit", [1e-10, 1e-9, 1e-6, 1e9])
def test_units_of_the_features(solver, unit):
    p = dm.Distribution(3)
    mean = p.expect(unit * X) == unit * 10 / 7
    result = verified(dm.kl(p), [mean], solver)
    assert (result.value, unit * result[mean], *result[p]) == pytest.approx((KL, np.log(2), *TILTED), 1e-9)


@pytest.mark.parametrize("mass", [None, 1e10])
def test_counts(solver, mass):
    p = dm.Measure(3, mass=mass)
    result = verified(dm.kl(p, np.full(3, 1e10 / 3)), [p.total(X) == 1e11 / 7, np.ones(3) @ p == 1e10], solver)
    assert (result.value, *result[p]) == pytest.approx(1e10 * np.array([KL, *TILTED]), 1e-9)


@pytest.mark.parametrize("r", [1e-4, 1e-8, 1e-11])
def test_tiny_priors(solver, r):
    p = dm.Distribution(3)
    mean = p.expect(X) == 1
    result = verified(dm.kl(p, r**X), [mean], solver)
    expected = np.log((1 + r + r * r) / (3 * r)), -np.log(r), 1 / 3, 1 / 3, 1 / 3
    assert (result.value, result[mean], *result[p]) == pytest.approx(expected, 1e-9)


def test_the_multiplier_has_one_sign_however_the_constraint_is_spelt(solver):
    p, b = dm.Distribution(3), 10 / 7
    m = X @ p
    for mean in m == b, b == m, b - m == 0, m - b == 0, b - m <= 0, m >= b, dm.norm(b - m) <= 0:
        assert verified(dm.kl(p), [mean], solver)[mean] == pytest.approx(np.log(2))


def test_an_exponent_is_not_rounded(solver):
    p = dm.Distribution(3)
    result = verified(dm.alpha(p, order=1.0004), [X @ p == 10 / 7], solver)
    assert (result.value, *result[p]) == pytest.approx(
        (0.142910304304, 0.142848695, 0.285731182, 0.571420123), 1e-8
    )


def test_margins_with_different_totals(solver):
    p = dm.Measure(pd.DataFrame({"row": list("aabb"), "column": list("xyxy")}))
    margins = [p.total(["row"]) == [300_000, 700_000], p.total(["column"]) == [450_000, 550_001]]
    result = dm.Problem(dm.kl(p, np.full(4, 250_000)), margins).solve(solver=solver)
    assert (result.status, result.qualification.min_eps) == ("infeasible", pytest.approx(0.25))
    assert all(words in str(result.qualification) for words in ("different totals", "1000000", "1000001"))


def test_a_target_of_zero(solver):
    p = dm.Distribution(["a", "b", "c"])
    result = dm.Problem(dm.kl(p), [p["a"] == 0]).solve(solver=solver)
    assert (result.status, result.qualification.forced) == ("degenerate", ("a",))
    assert (result.value, *result[p]) == pytest.approx((np.log(1.5), 0, 0.5, 0.5))


@pytest.mark.parametrize(
    "b, statuses", [(4.5, ["infeasible"] * 2), (4.0001, ["infeasible"] * 2), (4, ["degenerate", "infeasible"])]
)
def test_targets_at_and_beyond_the_largest_value(solver, b, statuses):
    p = dm.Distribution(3)
    results = [
        dm.Problem(D(p), [p.expect([1, 2, 4]) == b]).solve(solver=solver) for D in (dm.kl, dm.reverse_kl)
    ]
    assert [result.status for result in results] == statuses
    assert results[0].value == pytest.approx(np.log(3) if b == 4 else np.inf)


def test_targets_are_matched_by_label(solver):
    p = dm.Distribution(pd.DataFrame({"region": ["east", "north", "west", "west"]}))
    shares = p.expect(["region"]) == pd.Series({"west": 0.2, "east": 0.5, "north": 0.3})
    result = verified(dm.kl(p), [shares], solver)
    assert (result.value, *result[p]) == pytest.approx((0.218011910943, 0.5, 0.3, 0.1, 0.1))


def test_no_level_escapes_the_tolerance(solver):
    p = dm.Distribution(pd.DataFrame({"level": list("abc")}))
    result = verified(
        dm.kl(p, [0.6, 0.2, 0.2]), [dm.norm(p.expect(["level"]) - [0.2, 0.4, 0.4]) <= 0.1], solver
    )
    assert result.value == pytest.approx(0.207587007987)


def test_a_missing_weight_is_refused_and_a_zero_drops_its_row(solver):
    p = dm.Distribution(3)
    with pytest.raises(dm.ModelError, match="nan in row 1"):
        dm.kl(p, [0.5, np.nan, 0.5])
    result = verified(dm.kl(p, [0.5, 0, 0.5]), [X @ p == 1.2], solver)
    assert (result.value, *result[p]) == pytest.approx((0.0201355135507, 0.4, 0, 0.6))
