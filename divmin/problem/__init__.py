"""Problems and their results: where the language, the solvers and the verifier meet."""

from divmin.problem.problem import Problem
from divmin.problem.result import Result

__all__ = ["Problem", "Result"]
