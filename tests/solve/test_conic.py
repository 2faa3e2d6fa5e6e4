"""What divmin assumes of the solvers. A refused option would otherwise pass as one more failed attempt."""

import cvxpy as cp
import pytest

from divmin.solve import Options, Stop
from divmin.solve.solvers.engine import Engine


@pytest.mark.parametrize("tight", [False, True])
@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "HIGHS"])
def test_each_solver_takes_its_options_and_signs_its_multipliers_as_cvxpy_documents(solver, tight):
    x = cp.Variable()
    equality = x == 3
    problem = cp.Problem(cp.Minimize(cp.square(x)), [equality])
    assert Engine(solver, tight).run(problem, Options.of(time_limit=60).clock).stop is Stop.CONVERGED
    assert equality.dual_value == pytest.approx(-6)
