"""A form goes in and candidate points come out. Nothing here claims anything."""

from divmin.solvers.attempt import Attempt, Clock
from divmin.solvers.conic import ConicPair, Engine
from divmin.solvers.greedy import Greedy, roughness
from divmin.solvers.newton import Newton, needs_matrix, obstacle

__all__ = [
    "Attempt",
    "Clock",
    "ConicPair",
    "Engine",
    "Greedy",
    "Newton",
    "needs_matrix",
    "obstacle",
    "roughness",
]
