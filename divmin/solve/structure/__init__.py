"""The numbers of a form as solvers need them: units, matrices and their products."""
