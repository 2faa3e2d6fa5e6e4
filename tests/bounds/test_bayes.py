"""Theorem 7: the multipliers are the mode of a posterior that is written out here by hand."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import log_expit, log_softmax

import divmin as dm

FACES = np.arange(1.0, 7)
PSI = np.column_stack([FACES - 3.5, (FACES - 3.5) ** 2])
ROLLS = np.random.default_rng(0).choice(6, 40, p=np.arange(1, 7) / 21)
MEANS = PSI[ROLLS].mean(axis=0)


def likelihood(phi):
    return log_softmax(PSI @ phi)[ROLLS].sum()


def test_a_box_is_a_laplace_prior():
    p = dm.Distribution(FACES)
    result = dm.Problem(dm.neg_entropy(p), [dm.norm(p.expect(PSI) - MEANS, "inf") <= 0.05]).solve()
    posterior, prior, phi = dm.bounds.posterior(result, 40), stats.laplace(scale=1 / (40 * 0.05)), [0.3, -0.2]
    assert posterior.log_likelihood(phi) == pytest.approx(likelihood(phi))
    assert posterior.log_prior(phi) == pytest.approx(sum(prior.logpdf(phi) - prior.logpdf(0)))
    options = {"xatol": 1e-9, "fatol": 1e-13}
    best = optimize.minimize(
        lambda x: -likelihood(x) - prior.logpdf(x).sum(), phi, method="Nelder-Mead", options=options
    )
    assert posterior.mode[0] == pytest.approx(best.x, abs=1e-6)
    assert str(posterior) == "Pr(φ) ∝ exp(−2 ‖φ‖₁): each entry is Laplace of scale 0.5"


def test_a_squared_penalty_is_a_normal_prior_whatever_the_temperature():
    p = dm.Distribution(FACES)
    result = dm.Problem(3 * dm.kl(p) + 5 * dm.norm(p.expect(PSI) - MEANS) ** 2).solve()
    posterior = dm.bounds.posterior(result, 40)
    best = optimize.minimize(lambda x: -posterior.log_likelihood(x) - posterior.log_prior(x), [0, 0], tol=1e-10)
    assert posterior.mode[0] == pytest.approx(best.x, abs=1e-6)
    assert posterior.log_likelihood(*posterior.mode) == pytest.approx(np.log(6 * result[p][ROLLS]).sum())
    assert "normal of variance 0.75" in str(posterior)


def test_equalities_and_inequalities_are_flat_priors():
    p = dm.Distribution(FACES)
    constraints = [p.expect(PSI[:, 0]) >= MEANS[0], p.expect(PSI[:, 1]) == MEANS[1]]
    posterior = dm.bounds.posterior(dm.Problem(dm.neg_entropy(p), constraints).solve(), 40)
    assert (posterior.log_prior(1, -5), posterior.log_prior(-1, 5)) == (0, -np.inf)
    assert posterior.log_likelihood(0.3, -0.2) == pytest.approx(likelihood([0.3, -0.2]))


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_has_a_normal_prior_of_variance_c(classes):
    rng = np.random.default_rng(1)
    X, y = rng.standard_normal((30, 2)), np.arange(30) % classes
    result = dm.models.logistic(X, y, C=0.7).solve()
    posterior, scores = dm.bounds.posterior(result), result.decision_function(X)
    chances = log_expit((2 * y - 1) * scores) if classes == 2 else log_softmax(scores, axis=1)[range(30), y]
    assert posterior.log_likelihood(*posterior.mode) == pytest.approx(chances.sum())
    assert "normal of variance 0.7" in str(posterior)


def test_other_divergences_have_no_such_reading():
    p = dm.Distribution(FACES)
    with pytest.raises(dm.ModelError, match="Only KL"):
        dm.bounds.posterior(dm.Problem(dm.pearson(p), [p.expect(PSI) == MEANS]).solve(), 40)
    with pytest.raises(dm.ModelError, match="size of the sample"):
        dm.bounds.posterior(dm.Problem(dm.kl(p), [p.expect(PSI) == MEANS]).solve())
