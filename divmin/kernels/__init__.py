"""Kernels, and factors K = LLᵀ of their Gram matrices. Any callable k(X, Y) that gives one is a kernel."""

from divmin.kernels.factors import Factor, factor
from divmin.kernels.families import laplacian, linear, polynomial, rbf, spline

__all__ = ["Factor", "factor", "laplacian", "linear", "polynomial", "rbf", "spline"]
