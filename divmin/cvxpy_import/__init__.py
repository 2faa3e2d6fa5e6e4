"""From a cvxpy problem to a form: a walk over its expression trees, with a table of atoms."""

from divmin.cvxpy_import.problems import Converted, convert_problem

__all__ = ["Converted", "convert_problem"]
