"""Adapted rules against integrals that are known."""

import numpy as np
import pytest
from scipy.special import beta

from divmin.quadrature import Mesh, integrate


def survey(domain, function):
    def terms(rule):
        return (rule.weights * rule.sample(lambda t: function(t[:, 0]), positive=True))[:, None]

    return integrate(Mesh.over(np.array([domain], float)), terms, 1e-11)


@pytest.mark.parametrize(
    ("domain", "function", "integral"),
    [
        ((2, 3), lambda t: (t - 2) ** -0.5 * (3 - t) ** -0.8, beta(0.5, 0.2)),
        ((1, np.inf), lambda t: t**-1.3, 1 / 0.3),
        ((-np.inf, np.inf), lambda t: np.exp(-((t + 3000) ** 2)), np.sqrt(np.pi)),
        ((0, 1), lambda t: 1.0 + (t > 0.4999), 1.5001),
    ],
    ids=["poles nearer the ends than any float", "a heavy tail", "a far peak", "a jump by a panel's edge"],
)
def test_an_integral(domain, function, integral):
    found = survey(domain, function)
    assert found.has_converged and found.total[0] == pytest.approx(integral, rel=1e-9)


def test_a_divergent_integral_is_endless():
    assert survey((1, np.inf), lambda t: 1 / t).is_endless
