"""Fitted models predict the same after pickling, and after their inputs change."""

import copy
import pickle

import numpy as np
import pytest

import divmin as dm

rng = np.random.default_rng(0)
X = rng.standard_normal((24, 2))
y = np.where(X[:, 0] + rng.standard_normal(24) > 0, "yes", "no")
MODELS = {
    "logistic": lambda X, k: dm.models.logistic(X, np.resize(list("abc"), 24), penalty=[(0, "l1"), (1, "l2")]),
    "process": lambda X, k: dm.models.gp_classification(X, y, lambda A, B: (k[0] + A @ B.T) ** 2),
    "svm": lambda X, k: dm.models.svm(X, y, kernel=dm.kernels.rbf(0.5)),
    "stumps": lambda X, k: dm.models.boosting(X, y, 0.05),
    "learners": lambda X, k: dm.models.boosting(X, y, 0.05, lambda X: np.tanh(k[0] * X)),
    "noise": lambda X, k: dm.models.heteroscedastic_gp(X, X.sum(axis=1) ** 2, None, 0.01),
    "tikhonov": lambda X, k: dm.models.tikhonov(X, X[:, 0]),
    "density": lambda X, k: dm.models.kernel_density(X, dm.kernels.rbf(0.3), cells=10),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_stays_what_it_was(name):
    inputs, k = X.copy(), np.ones(1)
    model = MODELS[name](inputs, k)
    fit = model.solve()
    read = "decision_function" if hasattr(fit, "decision_function") else "predict"
    expected = getattr(fit, read)(X)
    inputs *= 3
    k += 1
    for each in (
        fit,
        copy.deepcopy(fit),
        pickle.loads(pickle.dumps(fit)),
        pickle.loads(pickle.dumps(model)).solve(),
    ):
        assert getattr(each, read)(X) == pytest.approx(expected, rel=1e-5, abs=1e-8)
