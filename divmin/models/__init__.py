"""Estimators as problems. Each declares a primal, and its dual is derived like any other. Results predict."""

from divmin.models.conditional_entropy import gp_classification, logistic
from divmin.models.margins import boosting, svm

__all__ = ["boosting", "gp_classification", "logistic", "svm"]
