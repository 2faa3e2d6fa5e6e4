"""From a form to a certificate. Everything here only proposes, and ``divmin.verify`` decides."""

from divmin.solve.attempt import Attempt, Clock, Stop
from divmin.solve.driver import solve
from divmin.solve.options import Options
from divmin.solve.outcome import Outcome
from divmin.solve.solvers.engine import Engine

__all__ = ["Attempt", "Clock", "Engine", "Options", "Outcome", "Stop", "solve"]
