"""Composite Gauss rules on intervals and boxes, and their adaptation to an integrand."""

from divmin.quadrature.adaptation import Estimate, Integrand, integrate, refine
from divmin.quadrature.maxima import local_maxima
from divmin.quadrature.mesh import Mesh
from divmin.quadrature.rules import Grid, Rule

__all__ = ["Estimate", "Grid", "Integrand", "Mesh", "Rule", "integrate", "local_maxima", "refine"]
