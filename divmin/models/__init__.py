"""Estimators as problems. Each declares a primal, and its dual is derived like any other. Results predict."""

from divmin.models.conditional_entropy import gp_classification, logistic
from divmin.models.densities import kernel_density
from divmin.models.ensembles import boosting
from divmin.models.heteroscedastic import heteroscedastic_gp
from divmin.models.inverse import deconvolution, morozov, tikhonov
from divmin.models.machines import svm
from divmin.models.random_fields import crf

__all__ = [
    "boosting", "crf", "deconvolution", "gp_classification", "heteroscedastic_gp", "kernel_density",
    "logistic", "morozov", "svm", "tikhonov",
]  # fmt: skip
