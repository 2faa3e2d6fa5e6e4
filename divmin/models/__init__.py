"""Estimators as problems. Each declares a primal, and its dual is derived like any other. Results predict."""

from divmin.models.boosting import boosting
from divmin.models.crf import crf
from divmin.models.heteroscedastic import heteroscedastic_gp
from divmin.models.inverse import deconvolution, morozov, tikhonov
from divmin.models.kernel_density import kernel_density
from divmin.models.logistic import gp_classification, logistic
from divmin.models.svm import svm

__all__ = [
    "boosting", "crf", "deconvolution", "gp_classification", "heteroscedastic_gp", "kernel_density",
    "logistic", "morozov", "svm", "tikhonov",
]  # fmt: skip
