"""Convex functions, each beside its conjugate, and the calculus that combines them."""

from divmin.functions.balls import Ball, NormPower
from divmin.functions.base import Conic, ConvexSet, Function, Link, Statement
from divmin.functions.bounds import Edge
from divmin.functions.boxes import EVERYTHING, NONNEGATIVE, ORIGIN, Box
from divmin.functions.generator import Bregman, Generator
from divmin.functions.normalised import Normalised, normalised
from divmin.functions.piecewise import csiszar, restricted
from divmin.functions.separable import Perspective, Separable
from divmin.functions.simplex import Partition, Simplex

__all__ = [
    "EVERYTHING", "NONNEGATIVE", "ORIGIN", "Ball", "Box", "Bregman", "Conic", "ConvexSet", "Edge", "Function",
    "Generator", "Link", "NormPower", "Normalised", "Partition", "Perspective", "Separable", "Simplex",
    "Statement", "csiszar", "normalised", "restricted",
]  # fmt: skip
