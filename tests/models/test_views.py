"""Every model is an ordinary problem: both sides solve alone, and every view of them works."""

import numpy as np
import pytest

import divmin as dm

RNG = np.random.default_rng(0)
X = RNG.standard_normal((12, 2))
TWO, THREE, REAL = np.arange(12) % 2, np.arange(12) % 3, RNG.standard_normal(12)
RBF = dm.kernels.rbf(0.5)
MODELS = {
    "logistic": lambda: dm.models.logistic(X, TWO),
    "logistic with groups": lambda: dm.models.logistic(X, THREE, 5, [(0, "l1"), (1, 2)]),
    "gp_classification": lambda: dm.models.gp_classification(X, THREE, RBF),
    "svm": lambda: dm.models.svm(X, TWO, kernel=RBF),
    "svm with three classes": lambda: dm.models.svm(X, THREE),
    "boosting": lambda: dm.models.boosting(X, TWO, 0.1),
    "heteroscedastic_gp": lambda: dm.models.heteroscedastic_gp(X, REAL, RBF),
    "crf": lambda: dm.models.crf([X[:5], X[5:]], [THREE[:5], THREE[5:]]),
    "kernel_density": lambda: dm.models.kernel_density(REAL, RBF, 0.1, cells=20),
    "tikhonov": lambda: dm.models.tikhonov(X, REAL),
    "morozov": lambda: dm.models.morozov(X.T, [1, 2], 0.5),
    "deconvolution": lambda: dm.models.deconvolution([1, 3, 1], 5 + REAL, 1),
}


def test_no_model_is_left_out():
    assert {name.split()[0] for name in MODELS} == set(dm.models.__all__)


@pytest.mark.parametrize("name", MODELS)
def test_the_emitted_sides_and_the_script_reach_the_verified_value(name):
    problem, script = MODELS[name](), {}
    result = problem.solve()
    assert result.status == "verified" and "verified" in str(result) and "<table" in result._repr_html_()
    exec(problem.to_python(), script)
    values = [
        side.solve(solver="CLARABEL")
        for side in (problem.primal, problem.dual, script["primal"], script["dual"])
    ]
    assert values == pytest.approx([result.value] * 4, rel=1e-5, abs=1e-6)
    derivation = problem.derivation()
    assert "maximise" in str(derivation) and "maximise" in derivation.latex() and "<math" in derivation.html()


@pytest.mark.parametrize("model", [dm.models.logistic, dm.models.svm])
def test_a_fit_that_rounding_in_the_kernel_decides_is_not_verified(model):
    """With an intercept, the linear kernel's optimum does not depend on an offset."""
    linear, optimum = dm.kernels.polynomial(1, coef0=0), model(X, TWO).solve().value
    assert model(X + 1e7, TWO, kernel=dm.kernels.linear()).solve().value == pytest.approx(optimum, rel=1e-6)
    assert model(X + 1e3, TWO, kernel=linear).solve().value == pytest.approx(optimum, rel=1e-7)
    drowned = model(X + 1e7, TWO, kernel=linear).solve()
    assert drowned.status == "unverified" and np.isnan(drowned.value)
    with pytest.raises(dm.NoSolutionError, match="Centre and scale X"):
        drowned.predict(X)
    rounded = model(X + 1e7, TWO, kernel=dm.kernels.factor(linear, X + 1e7)).solve()
    assert "Rounding in the Gram matrix" not in str(rounded)


@pytest.mark.parametrize("model", [dm.models.logistic, dm.models.svm])
@pytest.mark.parametrize("y", [TWO, THREE])
def test_an_offset_such_as_a_timestamp_only_moves_the_intercept(model, y):
    X, offset = 8 * np.column_stack([REAL + y, REAL[::-1]]), np.array([1.7e9, 0])
    near, far = model(X, y).solve(), model(X + offset, y).solve()
    assert far.status == "verified" and far.coef_ == pytest.approx(near.coef_, abs=1e-6)
    assert far.decision_function(X + offset) == pytest.approx(near.decision_function(X), abs=1e-5)
    assert far.intercept_ + far.coef_ @ offset == pytest.approx(near.intercept_, abs=1e-5)
