"""Cone constraints and the attributes of variables: values, multipliers and printed pairs."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from tests.cvxpy_import.atoms import optimum
from tests.cvxpy_import.test_atoms import assert_verified
from tests.printing.test_printed_values import assert_both_sides

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
SHARES = np.array([[0.2, 0.5], [0.3, 0.25], [0.5, 0.25]])
# The shapes of the arguments, and the constraint on them.
CONES = {
    "power": ([(), (), ()], lambda *args: cp.PowCone3D(*args, 0.3)),
    "powers": ([(3, 2)] * 3, lambda *args: cp.PowCone3D(*args, SHARES)),
    "product": ([(3,), ()], lambda *args: cp.PowConeND(*args, SHARES[:, 0])),
    "products by columns": ([(3, 2), (2,)], lambda *args: cp.PowConeND(*args, SHARES)),
    "products by rows": ([(2, 3), (2,)], lambda *args: cp.PowConeND(*args, SHARES.T, axis=1)),
    "semidefinite stack": ([(2, 3, 3)], cp.PSD),
    "rotated": ([(), (), (3,)], cp.RSOC),
    "rotated by columns": ([(2,), (2,), (3, 2)], cp.RSOC),
    "rotated by rows": ([(2,), (2,), (2, 3)], lambda *args: cp.RSOC(*args, axis=1)),
}
ATTRIBUTES = {
    "diag": ((3, 3), {"diag": True}),
    "sparsity": ((3, 3), {"sparsity": ([0, 1, 2], [1, 1, 0])}),
    "sparsity and a sign": ((2, 2, 2), {"sparsity": ([0, 1], [1, 1], [0, 1]), "nonneg": True}),
    "semidefinite stack": ((2, 2, 2), {"PSD": True}),
    "symmetric stack": ((2, 2, 2), {"symmetric": True}),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CONES)
def test_the_multiplier_of_a_projection_is_the_step_to_the_cone(name, seed):
    shapes, cone = CONES[name]
    rng, args = np.random.default_rng(seed), [cp.Variable(shape) for shape in shapes]
    targets = [rng.standard_normal(shape) + 0.5 for shape in shapes]
    distance = sum(cp.sum_squares(x - target) for x, target in zip(args, targets, strict=True)) / 2
    problem = cp.Problem(cp.Minimize(distance), [constraint := cone(*args)])
    result = assert_verified(problem, optimum(problem))
    multipliers = result[constraint] if len(args) > 1 else [result[constraint]]
    for x, target, multiplier in zip(args, targets, multipliers, strict=True):
        assert np.reshape(multiplier, x.shape) == pytest.approx(result[x] - target, abs=1e-3)
    if not seed:
        assert_both_sides(dm.from_cvxpy(problem))


def test_an_exponent_follows_its_parameter():
    a, (x, y, z) = cp.Parameter(value=0.5), (cp.Variable() for _ in range(3))
    problem = dm.from_cvxpy(cp.Problem(cp.Maximize(z), [cp.PowCone3D(x, y, z, a), x + y == 1]))
    for a.value in 0.5, 0.2:
        assert problem.solve().value == pytest.approx(a.value**a.value * (1 - a.value) ** (1 - a.value))
    a.value = 1.5
    with pytest.raises(dm.ModelError, match="between 0 and 1"):
        problem.solve()


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_attributes(name):
    shape, attributes = ATTRIBUTES[name]
    X, target = cp.Variable(shape, **attributes), np.random.default_rng(1).standard_normal(shape) + 0.5
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X - target) + cp.sum(cp.abs(X)) / 4))
    result = assert_verified(problem, optimum(problem))
    expected = X.value.toarray() if name == "diag" else X.value
    assert result[X] == pytest.approx(expected, abs=1e-3)
    assert_both_sides(dm.from_cvxpy(problem))
