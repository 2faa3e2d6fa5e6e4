"""Logistic regression and Gaussian-process classification, against scikit-learn and hand-written duals."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression

import divmin as dm

IRIS, SPECIES = load_iris(return_X_y=True)
SPECIES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
CELLS, BENIGN = (part[::3] for part in load_breast_cancer(return_X_y=True))
STANDARD = (CELLS - CELLS.mean(axis=0)) / CELLS.std(axis=0)


def fitted(problem, **options):
    result = problem.solve(**options)
    assert result.status == "verified"
    return result


@pytest.mark.parametrize("method", ["conic", "newton"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("X", "y", "C"), [(CELLS, BENIGN, 0.1), (IRIS, SPECIES, 30)], ids=["two", "three"])
def test_probabilities_match_scikit_learn(X, y, C, intercept, method):
    ours = fitted(dm.models.logistic(X, y, C, intercept=intercept), method=method)
    theirs = LogisticRegression(C=C, fit_intercept=intercept, solver="newton-cholesky", tol=1e-12).fit(X, y)
    new = X * 1.05
    assert ours.predict_proba(new) == pytest.approx(theirs.predict_proba(new), abs=1e-6)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
    assert list(ours.predict(new)) == list(theirs.predict(new))
    assert ours.score(X, y) == theirs.score(X, y)
    assert np.atleast_2d(ours.representer_.T @ X) == pytest.approx(theirs.coef_, abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*(penalty|l1_ratio)")
@pytest.mark.parametrize(("X", "y"), [(STANDARD, BENIGN), (IRIS - IRIS.mean(axis=0), SPECIES)], ids=["2", "3"])
def test_l1_matches_scikit_learn(X, y):
    ours = fitted(dm.models.logistic(X, y, 0.1, "l1"))
    lasso = {"l1_ratio": 1} | ({"penalty": "elasticnet"} if LogisticRegression().l1_ratio is None else {})
    theirs = LogisticRegression(C=0.1, solver="saga", tol=1e-9, max_iter=50_000, **lasso).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert np.array_equal(abs(ours.coef_) > 1e-6, theirs.coef_ != 0)


def test_each_group_has_its_own_norm():
    X = pd.DataFrame(IRIS, columns=list("abcd"))
    ours = fitted(dm.models.logistic(X, SPECIES, 0.5, [(["a", "d"], 2), ("b", "l1", 2.0), ([2], "l2")]))
    W, w0, Y = cp.Variable((4, 3)), cp.Variable((1, 3)), pd.get_dummies(SPECIES).to_numpy(float)
    scores = IRIS @ W + np.ones((150, 1)) @ w0
    penalty = cp.norm(W[[0, 3]], "fro") / 0.5 + cp.norm(W[1], 1) / 2 + cp.sum_squares(W[2])
    gain = cp.sum(cp.multiply(Y, scores)) - cp.sum(cp.log_sum_exp(scores, axis=1)) - penalty
    assert ours.value == pytest.approx(cp.Problem(cp.Maximize(gain)).solve(solver="CLARABEL"), rel=1e-6)
    assert ours.predict_proba(X) == pytest.approx(softmax(scores.value, axis=1), abs=1e-3)


def test_gp_classification_finds_the_latent_mode():
    X, y = STANDARD[:80], BENIGN[:80]
    ours = fitted(dm.models.gp_classification(X, y, lambda X, Y: 4 * dm.kernels.rbf(1 / 50)(X, Y)))
    theirs = GaussianProcessClassifier(4 * RBF(5), optimizer=None).fit(X, y).base_estimator_
    assert ours.decision_function(X) == pytest.approx(theirs.f_cached, abs=1e-6)
    assert ours.representer_ == pytest.approx(y - theirs.pi_, abs=1e-5)
    latent = theirs.kernel_(STANDARD[80:], X) @ (y - theirs.pi_)
    assert ours.decision_function(STANDARD[80:]) == pytest.approx(latent, abs=1e-4)


def test_a_linear_kernel_with_its_singular_gram_matrix_gives_the_linear_model():
    plain, through = (fitted(dm.models.logistic(IRIS, SPECIES, kernel=k)) for k in (None, dm.kernels.linear()))
    assert through.predict_proba(IRIS + 1) == pytest.approx(plain.predict_proba(IRIS + 1), abs=1e-6)
    assert not hasattr(through, "coef_")


def test_the_intercept_absorbs_any_offset():
    near, far = (fitted(dm.models.logistic(IRIS + c, SPECIES)).predict_proba(IRIS + c) for c in (0, 1e4))
    assert far == pytest.approx(near, abs=1e-6)


@pytest.mark.parametrize("unpenalised", [{"penalty": None}, {"C": np.inf}])
def test_separable_classes_have_no_maximum_likelihood_estimate(unpenalised):
    result = dm.models.logistic([-2, -1, 1, 2], list("nnyy"), **unpenalised).solve()
    assert (result.status, result.qualification.status) == ("degenerate", "boundary")


@pytest.mark.parametrize("y", [SPECIES, SPECIES == "virginica"], ids=["three", "two"])
def test_sparse_inputs_give_the_same_fit(y):
    dense, thin = (fitted(dm.models.logistic(X, y)) for X in (IRIS, sparse.csr_matrix(IRIS)))
    assert thin.predict_proba(sparse.csc_array(IRIS)) == pytest.approx(dense.predict_proba(IRIS), abs=1e-6)


def test_columns_and_levels_are_matched_by_name():
    X = pd.DataFrame({"age": IRIS[:, 0], "town": np.array(["x", "y", "z"])[np.arange(150) % 3]})
    y = pd.Series(SPECIES).sample(frac=1, random_state=0)
    ours = fitted(dm.models.logistic(X[::-1], y))
    dummies = pd.get_dummies(X).to_numpy(float)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(dummies, SPECIES)
    new = X.loc[[2, 5], ["town", "age"]].assign(other=1)
    assert ours.predict_proba(new) == pytest.approx(theirs.predict_proba(dummies[[2, 5]]), abs=1e-6)
    with pytest.raises(dm.ModelError, match="without town=w"):
        ours.predict(new.assign(town="w"))
    with pytest.raises(dm.ModelError, match="has 4 features"):
        ours.predict(IRIS[:, :2])


def test_the_duals_print_as_regularised_likelihoods():
    two, three = (str(dm.models.logistic(IRIS, y)) for y in (SPECIES == "setosa", SPECIES))
    assert "− Σᵢ log(1 + exp(w₀ + ⟨w, xᵢ⟩)) − ‖w‖₂²/(2 C)" in two
    assert "− Σₖ log Σ_y exp(w₀_y + ⟨w_y, xₖ⟩) − ‖w‖₂²/(2 C)" in three
    assert "− ‖w‖₁/C" in str(dm.models.logistic(IRIS, SPECIES, penalty="l1"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"C": 0}, "C is 0"),
        ({"y": SPECIES[1:]}, "each of the 150"),
        ({"y": ["a"] * 150}, "two different labels"),
        ({"y": [None, *SPECIES[1:]]}, "row 0 is missing"),
        ({"y": np.linspace(0, 1, 150)}, "measurements"),
        ({"X": np.where(IRIS > 7.8, np.nan, IRIS)}, "column 0 is nan in row 131"),
        ({"penalty": "ridge"}, "no penalty 'ridge'"),
        ({"penalty": [([0, 1], "l1"), ([1, 2], "l2")]}, "exactly one group, but not so: 1, 3"),
        ({"penalty": [([7], "l1")]}, "no feature 7"),
        ({"penalty": "l1", "kernel": dm.kernels.rbf()}, "one norm"),
        ({"kernel": "rbf"}, "dm.kernels.rbf"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(dm.ModelError, match=message):
        dm.models.logistic(**{"X": IRIS, "y": SPECIES} | change)


def test_a_score_matches_labels_by_their_index():
    X, y = pd.DataFrame(STANDARD[:, :3]), pd.Series(BENIGN)
    result = dm.models.logistic(X, y).solve()
    assert result.score(X[::-1], y.sample(frac=1, random_state=0)) == np.mean(result.predict(X) == BENIGN)


def test_a_group_keeps_its_own_price_where_the_others_have_none():
    X = STANDARD[:, :3]
    free = dm.models.logistic(X, BENIGN, np.inf, [([0, 1], "l2"), (2, "l1", 1e-3)]).solve()
    without = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(X[:, :2], BENIGN)
    assert free.coef_[0] == pytest.approx([*without.coef_[0], 0], abs=1e-6)


def test_an_unsquared_norm_has_representer_coefficients():
    kernel, X = dm.kernels.rbf(0.5), IRIS[::5]
    result = dm.models.logistic(X, SPECIES[::5], 2, penalty=2, kernel=kernel).solve()
    assert kernel(X) @ result.representer_ + result.intercept_ == pytest.approx(
        result.decision_function(X), abs=1e-6
    )


def test_a_faint_lasso_on_separable_classes_is_verified():
    assert dm.models.logistic(IRIS, SPECIES, 1e5, "l1").solve().status == "verified"
