"""Random DCP trees: no gap, and no wrong dual."""

import numpy as np
import pytest

import divmin as dm
from tests.cvxpy_import.test_textbook import optimum
from tests.cvxpy_import.trees import Trees


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", [*range(16), 113, 152, 197, 208])
def test_a_random_problem_is_verified_at_the_value_that_cvxpy_finds(seed):
    source = Trees(seed).problem()
    problem = dm.from_cvxpy(source)
    result, expected = problem.solve(), optimum(source)
    assert result.status == "verified"
    assert [result.value, optimum(problem.primal), optimum(problem.dual)] == pytest.approx(
        [expected] * 3, 1e-5, 1e-5
    )
    assert all(np.shape(result[x]) == x.shape for x in source.variables())
