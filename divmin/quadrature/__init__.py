"""Composite Gauss rules on intervals and boxes, and their adaptation to an integrand."""

from divmin.quadrature.adaptation import Integrand, Survey, adapted, summits, surveyed
from divmin.quadrature.mesh import Mesh
from divmin.quadrature.rules import Grid, Rule

__all__ = ["Grid", "Integrand", "Mesh", "Rule", "Survey", "adapted", "summits", "surveyed"]
