"""Newton's method is held to the conic solvers' own answer, for every family that it takes."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.solve.solvers.subproblem import Subproblem
from tests.catalogue import DIVERGENCES, NORMS, instance

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
F, Q, B = instance(n=30)
TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
SMOOTH = [name for name in DIVERGENCES if name not in ("total_variation", "mahalanobis")]

# Each takes the residual, and gives a penalty and constraints.
KINKED = {
    "equality": lambda r: (0, [r == 0]),
    "one side": lambda r: (0, [r >= 0]),
    "interval": lambda r: (0, [r >= -0.02, r <= [0.01, 0.5, 0, 0.03]]),
    "radii": lambda r: (0, [abs(r) <= [0.02, 0, 1, 0.05]]),
    "l1": lambda r: (0, [dm.norm(r, 1) <= 0.1]),
    "l2": lambda r: (0, [dm.norm(r, weights=[1, 2, 3, 0.1]) <= 0.05]),
    "linf": lambda r: (0, [dm.norm(r, "inf") <= 0.05]),
    "slack": lambda r: (0, [dm.norm(r) <= 10, dm.norm(r, 1) <= 20, r[0] == 0]),
    "groups": lambda r: (0, [dm.group_norm(r, groups=[[0, 2], [1, 3]], outer=np.inf) <= 0.05]),
    "ridge": lambda r: (3 * dm.norm(r) ** 2, []),
    "lasso": lambda r: (0.1 * dm.norm(r, 1), []),
    "several": lambda r: (dm.norm(r) ** 2, [r[0] == 0, dm.norm(r[1:3]) <= 0.02, dm.norm(r[2:], 1) <= 0.03]),
}
OTHERS = {f"{name} ball": lambda r, N=N: (0, [N(r) <= 0.05]) for name, (N, _) in NORMS.items()}
OTHERS |= {f"l2 to the {k}": lambda r, k=k: (0.2 * dm.norm(r) ** k, []) for k in (1, 1.5, 3)}


def assert_agreement(problem, p):
    result = problem.solve(method="newton")
    assert result.status == "verified" and "Clarabel" not in result.summary(log=True)
    assert result.value == pytest.approx(problem.primal.solve("CLARABEL", **TIGHT), abs=2e-7)
    (x,) = (x for x in problem.primal.variables() if x.name() == "p")
    assert np.ravel(result[p]) == pytest.approx(x.value, abs=3e-4)
    return result


def declared(divergence, family, p=None):
    p = dm.Distribution(30) if p is None else p
    penalty, constraints = family(F.T @ p - B)
    return dm.Problem(DIVERGENCES[divergence][0](p, Q) + penalty, constraints), p


@pytest.fixture
def without_cones(monkeypatch):
    monkeypatch.delattr(Subproblem, "_conic_step")


@pytest.mark.parametrize("divergence", SMOOTH)
def test_every_smooth_divergence(divergence, without_cones):
    families = list(KINKED.values())
    for family in KINKED["equality"], families[1 + SMOOTH.index(divergence) % (len(families) - 1)]:
        assert_agreement(*declared(divergence, family))


@pytest.mark.parametrize("family", KINKED)
@pytest.mark.parametrize("divergence", ["kl", "reverse_kl", "pearson"])
def test_every_kink_is_crossed_by_active_sets_alone(divergence, family, without_cones):
    assert_agreement(*declared(divergence, KINKED[family]))


@pytest.mark.parametrize("family", OTHERS)
def test_every_other_norm(family):
    assert_agreement(*declared("kl", OTHERS[family]))


@pytest.mark.parametrize("divergence", ["kl", "reverse_kl", "pearson", "hellinger"])
@pytest.mark.parametrize(
    "unknown",
    [
        lambda: dm.Distribution(30, lower=0.6 * Q, upper=1.5 * Q),
        lambda: dm.Measure(30),
        lambda: dm.Measure(30, mass=1.2, upper=0.055),
    ],
)
def test_bounds_on_weights_and_other_masses(divergence, unknown):
    assert_agreement(*declared(divergence, KINKED["l2"], unknown()))


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("classes", [2, 3])
def test_conditional_models(penalty, classes):
    labels = (F[:, :classes] + np.random.default_rng(0).gumbel(size=(30, classes))).argmax(axis=1)
    problem = dm.models.logistic(F, labels, penalty=penalty)
    result = problem.solve(method="newton")
    assert result.status == "verified"
    assert result.value == pytest.approx(problem.dual.solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_random_kinks_with_repeated_features_in_mixed_units(seed, without_cones):
    rng = np.random.default_rng(seed)
    G, q, b = instance(seed, n=60, d=6)
    mix, unit = np.eye(6)[:, rng.integers(0, 6, 10)], 10.0 ** rng.integers(-5, 6, 10)
    order, p = [1, 2, np.inf][seed % 3], dm.Distribution(60)
    ball = dm.norm(p.expect(G @ mix * unit) - b @ mix * unit, order, weights=1 / unit) <= 0.05
    result = dm.Problem(dm.kl(p, q), [ball]).solve(method="newton")
    x = cp.Variable(60)
    constraints = [cp.sum(x) == 1, cp.norm((x @ G - b) @ mix, order) <= 0.05]
    expected = cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(x, q))), constraints).solve("CLARABEL")
    assert (result.status, result.value) == ("verified", pytest.approx(expected, abs=1e-7))
