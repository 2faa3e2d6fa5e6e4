"""scikit-learn estimators over ``divmin.models``. Each keeps its verdict in ``result_``.

A fit that is not verified never passes silently. One that is "degenerate" has right probabilities but
coefficients that may mean little, and gives a ``ConvergenceWarning``. Any other has no solution to predict
with, and raises ``NoSolutionError``, which a grid search records as a failed fit.
"""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd

from divmin import models
from divmin.errors import ModelError, NoSolutionError
from divmin.expressions import Array, dense
from divmin.kernels.gram import Kernel
from divmin.models.boosting import Learners
from divmin.models.fits import Model, best_class
from divmin.models.penalties import Regulariser
from divmin.tables.aliases import ColumnLike, DenseOrSparse, TableLike

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import Tags, check_array
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as missing:
    raise ImportError(
        "divmin.estimators needs the extra sklearn. Run: pip install 'divmin[sklearn]'"
    ) from missing

__all__ = ["BoostingClassifier", "HeteroscedasticRegressor", "LogisticClassifier", "SupportVectorClassifier"]


def _require_same_order(X: TableLike, column: ColumnLike | None, name: str) -> None:
    """scikit-learn pairs rows by position and pandas by label, so a shuffled index has two readings."""
    if not isinstance(X, pd.DataFrame) or not isinstance(column, pd.Series | pd.DataFrame):
        return
    rows, own = X.index, column.index
    if len(rows) == len(own) and not rows.equals(own) and set(rows) == set(own):
        raise ModelError(
            f"The index of {name} is in another order than that of X. Pass {name}.loc[X.index] to match rows "
            f"by label, or {name}.to_numpy() to match them by position."
        )


class _EstimatorBase(BaseEstimator):
    tol: float

    def _model(self, X: DenseOrSparse, y: Array, weights: Array | None) -> Model[Any]:
        raise NotImplementedError

    def _solve(self, X: DenseOrSparse, y: Array, weights: Array | None) -> Self:
        result = self._model(X, y, weights).solve(tol=self.tol)
        if result.status == "degenerate":
            message = f"The fit is degenerate, so its coefficients may mean little. {result.qualification}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif result.status != "verified":
            raise NoSolutionError(f"The fit is {result.status}.\n{result}")
        self.result_ = result
        return self

    def _rows(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None, **checks: bool
    ) -> tuple[DenseOrSparse, Array, Array | None]:
        """The checked rows, less those of weight 0."""
        _require_same_order(X, y, "y")
        _require_same_order(X, sample_weight, "sample_weight")
        inputs, targets = validate_data(
            self, X, y, accept_sparse="csr", dtype=float, ensure_min_samples=2, **checks
        )
        if sample_weight is None:
            return inputs, targets, None
        weights = np.full(len(targets), sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = check_array(
            weights, ensure_2d=False, dtype=float, ensure_non_negative=True, input_name="sample_weight"
        )
        if weights.shape != targets.shape:
            raise ModelError(
                f"sample_weight has shape {weights.shape}. Give one for each of {len(targets):,} rows."
            )
        if not weights.any():
            raise ModelError("Every sample weight is zero. Give some rows a positive weight.")
        return inputs[weights > 0], targets[weights > 0], weights[weights > 0]

    def _inputs(self, X: TableLike) -> DenseOrSparse:
        check_is_fitted(self, "result_")
        return validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _ClassifierBase(ClassifierMixin, _EstimatorBase):
    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """A row of weight k counts as k copies of it."""
        inputs, targets, weights = self._rows(X, y, sample_weight)
        check_classification_targets(targets)
        classes, codes = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise ModelError("y has only one class. Give rows of at least two.")
        if len(classes) > 2 and not self.__sklearn_tags__().classifier_tags.multi_class:
            raise ModelError("Only binary classification is supported. Wrap it in OneVsRestClassifier.")
        self._solve(inputs, codes, weights)
        self.classes_ = classes
        return self

    def decision_function(self, X: TableLike) -> Array:
        """The score f(x), with a column for each class if there are more than two."""
        inputs = self._inputs(X)
        return self.result_.decision_function(inputs)

    def predict(self, X: TableLike) -> Array:
        """The label with the highest score."""
        positions = best_class(self.decision_function(X))  # This refuses an estimator that is not fitted.
        return self.classes_[positions]

    @property
    def coef_(self) -> Array:
        """w, with a row for each output. With a kernel there is none."""
        return self.result_.coef_

    @property
    def intercept_(self) -> Array:
        """w₀, for each output."""
        return self.result_.intercept_


class _ProbabilisticBase(_ClassifierBase):
    def predict_proba(self, X: TableLike) -> Array:
        """p(y | x), with a column for each of ``classes_``."""
        inputs = self._inputs(X)
        return self.result_.predict_proba(inputs)


class LogisticClassifier(_ProbabilisticBase):
    """``dm.models.logistic``. C and the penalties "l2", "l1" and None are scikit-learn's."""

    def __init__(
        self,
        C: float = 1.0,
        penalty: Regulariser = "l2",
        kernel: Kernel | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-7,
    ) -> None:
        self.C, self.penalty, self.kernel = C, penalty, kernel
        self.fit_intercept, self.tol = fit_intercept, tol

    def _model(self, X: DenseOrSparse, y: Array, weights: Array | None) -> Model[Any]:
        return models.logistic(
            X, y, self.C, self.penalty, self.kernel, intercept=self.fit_intercept, sample_weight=weights
        )


class SupportVectorClassifier(_ClassifierBase):
    """``dm.models.svm``. It is linear unless it is given a kernel, such as ``dm.kernels.rbf(gamma)``."""

    def __init__(
        self, C: float = 1.0, kernel: Kernel | None = None, fit_intercept: bool = True, tol: float = 1e-7
    ) -> None:
        self.C, self.kernel, self.fit_intercept, self.tol = C, kernel, fit_intercept, tol

    def _model(self, X: DenseOrSparse, y: Array, weights: Array | None) -> Model[Any]:
        return models.svm(X, y, self.C, self.kernel, self.fit_intercept, sample_weight=weights)


class BoostingClassifier(_ProbabilisticBase):
    """``dm.models.boosting``, for two classes. Its coefficients are those of the weak learners."""

    def __init__(
        self,
        eps: float = 0.01,
        learners: Learners | None = None,
        ord: float | str = "inf",
        tol: float = 1e-7,
    ) -> None:
        self.eps, self.learners, self.ord, self.tol = eps, learners, ord, tol

    def _model(self, X: DenseOrSparse, y: Array, weights: Array | None) -> Model[Any]:
        return models.boosting(X, y, self.eps, self.learners, ord=self.ord, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class HeteroscedasticRegressor(RegressorMixin, _EstimatorBase):
    """``dm.models.heteroscedastic_gp``: a Gaussian for each input, whose mean and variance both vary."""

    def __init__(
        self,
        C: float = 1.0,
        kernel: Kernel | None = None,
        fit_intercept: bool = True,
        standardise: bool = True,
        tol: float = 1e-7,
    ) -> None:
        self.C, self.kernel, self.fit_intercept = C, kernel, fit_intercept
        self.standardise, self.tol = standardise, tol

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """A row of weight k counts as k copies of it."""
        inputs, targets, weights = self._rows(X, y, sample_weight, y_numeric=True)
        # Equal rows are merged, so that copies and weights give one problem and the very same fit.
        rows, places = np.unique(np.column_stack([dense(inputs), targets]), axis=0, return_inverse=True)
        return self._solve(rows[:, :-1], rows[:, -1], np.bincount(places.ravel(), weights).astype(float))

    def predict(self, X: TableLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean of y, and its standard deviation if asked."""
        inputs = self._inputs(X)
        return self.result_.predict(inputs, return_std)

    def _model(self, X: DenseOrSparse, y: Array, weights: Array | None) -> Model[Any]:
        return models.heteroscedastic_gp(
            X,
            y,
            self.kernel,
            self.C,
            intercept=self.fit_intercept,
            standardise=self.standardise,
            sample_weight=weights,
        )
