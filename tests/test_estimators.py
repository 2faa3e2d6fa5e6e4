"""The estimators keep scikit-learn's conventions, and agree with its own where it has them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import divmin as dm
from divmin import estimators

rng = np.random.default_rng(0)
X, WEIGHTS = rng.standard_normal((45, 3)), rng.uniform(0.2, 3, 45)
SCORES = X[:, 0] + rng.standard_normal(45)
LABELS = {2: np.where(SCORES > 0, "yes", "no"), 3: np.digitize(SCORES, [-0.6, 0.6])}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_conformance(name):
    failed = [
        each
        for each in check_estimator(getattr(estimators, name)(), on_fail=None)
        if each["status"] == "failed"
    ]
    assert [each["check_name"] for each in failed] == []


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (estimators.LogisticClassifier(C=0.5), LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12)),
        (estimators.SupportVectorClassifier(kernel=dm.kernels.rbf(0.3)), SVC(gamma=0.3, tol=1e-10)),
    ],
)
def test_weighted_fits_agree_with_scikit_learn(ours, theirs, classes):
    ours, theirs = (each.fit(X, LABELS[classes], sample_weight=WEIGHTS) for each in (ours, theirs))
    assert ours.result_.status == "verified"
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)


def test_a_weight_counts_as_copies_in_the_regression_itself():
    counts, kernel = rng.integers(1, 4, 45), dm.kernels.rbf(0.1)
    weighted = dm.models.heteroscedastic_gp(X, SCORES, kernel, 0.1, sample_weight=counts).solve()
    copied = dm.models.heteroscedastic_gp(X.repeat(counts, 0), SCORES.repeat(counts), kernel, 0.1).solve()
    assert weighted.value == pytest.approx(copied.value)
    assert np.array(weighted.predict(X, True)) == pytest.approx(np.array(copied.predict(X, True)), abs=1e-3)


def test_a_grid_search_in_a_pipeline():
    frame = pd.DataFrame(X, columns=list("abc"))
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), {f"{name}__C": [1e-3, 1]}, cv=3).fit(
            frame, LABELS[2]
        )
        for name, model in (
            ("logisticclassifier", estimators.LogisticClassifier()),
            ("logisticregression", LogisticRegression(solver="newton-cholesky", tol=1e-12)),
        )
    )
    assert ours.predict_proba(frame) == pytest.approx(theirs.predict_proba(frame), abs=1e-6)


def test_a_fit_that_is_not_verified_does_not_pass_silently():
    with pytest.warns(ConvergenceWarning, match="degenerate"):
        estimators.LogisticClassifier(penalty=None).fit([[-1], [-2], [1], [2]], [0, 0, 1, 1])
    with pytest.raises(dm.NoSolutionError, match="infeasible"):
        estimators.SupportVectorClassifier(C=np.inf).fit(X, LABELS[2])


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_a_shuffled_index_is_refused(name):
    frame, columns = pd.DataFrame(X), {"y": pd.Series(LABELS[2]), "sample_weight": pd.Series(WEIGHTS)}
    shuffled = columns[name].sample(frac=1, random_state=0)
    with pytest.raises(dm.ModelError, match=f"index of {name} is in another order"):
        estimators.LogisticClassifier().fit(frame, **columns | {name: shuffled})
    # A transformer may number the rows afresh, and then they are paired by position.
    relabelled = columns[name].set_axis(range(100, 145))
    fit = estimators.LogisticClassifier().fit(frame, **columns | {name: relabelled})
    assert fit.coef_ == pytest.approx(estimators.LogisticClassifier().fit(X, LABELS[2], WEIGHTS).coef_)
