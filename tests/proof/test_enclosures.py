"""Enclosures of whole problems, against their optima at 300 bits or in rationals."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from flint import arb
from scipy import sparse

import divmin as dm
from tests.proof import oracle
from tests.proof.oracle import dot, holds, real, stationary_value

T, Q, W = np.array([0.3, 1.1, 1.9, 4.2]), np.array([1, 3, 2, 2]) / 8, np.array([0.7, 1.3, 1, 2.1])
F, B = np.column_stack([T, np.cos(T)]), np.array([2.3, -0.1])
each_divergence = pytest.mark.parametrize(("name", "options", "term"), oracle.DIVERGENCES)


@pytest.fixture(autouse=True)
def _precision():
    with oracle.precisely():
        yield


def assert_encloses(result, truth, width=1e-9, status="exact"):
    proof = result.prove()
    assert proof.status == status and proof.qualified, str(proof)
    assert holds(proof.lower, proof.upper, truth)
    assert proof.upper - proof.lower <= width * max(abs(proof.upper), 1)
    return proof


def summed(term, q=Q, w=(1, 1, 1, 1)):
    return lambda p: dot(w, [term(a, real(b)) for a, b in zip(p, q, strict=True)])


def mass(p):
    return sum(p) - 1


def residuals(p):
    return [dot(column, p) - b for column, b in zip(F.T, B, strict=True)]


@each_divergence
def test_a_weighted_divergence_under_equalities(name, options, term):
    p = dm.Distribution(4)
    result = dm.Problem(getattr(dm, name)(p, Q, weights=W, **options) / 3, [p.expect(T) == 2.3]).solve()
    truth = stationary_value(summed(term, w=W), [mass, lambda p: dot(T, p) - 2.3], result[p])
    assert_encloses(result, truth / 3)


@each_divergence
def test_the_worst_case_in_a_ball(name, options, term):
    p = dm.Distribution(4)
    result = dm.Problem(dm.Maximize(p.expect(T)), [getattr(dm, name)(p, Q, **options) <= 0.002]).solve()
    truth = stationary_value(lambda p: dot(T, p), [mass, lambda p: summed(term)(p) - 0.002], result[p])
    assert_encloses(result, truth, 1e-7)


def test_renyis_divergence_as_the_objective_and_as_a_ball():
    def renyi(p):
        return summed(lambda p, q: p ** arb(0.6) * q ** (1 - arb(0.6)))(p).log() / (arb(0.6) - 1)

    p = dm.Distribution(4)
    result = dm.Problem(dm.sharma_mittal(p, Q, order=0.6, degree=3) / 7, [p.expect(T) == 2.3]).solve()
    truth = stationary_value(renyi, [mass, lambda p: dot(T, p) - 2.3], result[p])
    assert_encloses(result, ((2 * truth).exp() - 1) / 14)
    result = dm.Problem(p.expect(T), [dm.renyi(p, Q, order=0.6) <= 0.05]).solve()
    assert_encloses(
        result, stationary_value(lambda p: dot(T, p), [mass, lambda p: renyi(p) - 0.05], result[p]), 1e-7
    )


NORMS = {
    "l2": (dm.norm, lambda a, b: (a * a + b * b).sqrt()),
    "l3": (lambda r: dm.norm(r, 3, weights=[1, 0.3]), lambda a, b: (abs(a) ** 3 + abs(0.3 * b) ** 3).root(3)),
    "groups": (lambda r: dm.group_norm(r, [[0], [1]], outer=2), lambda a, b: (a * a + b * b).sqrt()),
    "ellipse": (
        lambda r: dm.mahalanobis_norm(r, [[2, 0.1], [0.1, 1]]),
        lambda a, b: (2 * a * a + 0.2 * a * b + b * b).sqrt(),
    ),
    "singular": (lambda r: dm.mahalanobis_norm(r, [[3, 3], [3, 3]]), lambda a, b: abs(a + b) * arb(3).sqrt()),
}


@pytest.mark.parametrize(("norm", "true"), NORMS.values(), ids=NORMS)
def test_a_norm_as_a_ball_and_as_a_penalty(norm, true):
    p, kl = dm.Distribution(4), summed(oracle.kl)
    length = norm(p.expect(F) - B)
    result = dm.Problem(dm.kl(p, Q), [3 * length**2 <= 0.02]).solve()
    edge = [mass, lambda p: 3 * true(*residuals(p)) ** 2 - 0.02]
    assert_encloses(result, stationary_value(kl, edge, result[p]), 1e-7)
    result = dm.Problem(dm.kl(p, Q) + (0.3 * length) ** 1.5).solve()
    truth = stationary_value(lambda p: kl(p) + (0.3 * true(*residuals(p))) ** arb(1.5), [mass], result[p])
    assert_encloses(result, truth, 1e-7)


@pytest.mark.parametrize("order", [1, "inf"])
def test_a_polyhedral_ball(order):
    """Each coin stops 1/8 or 1/16 short of its target."""
    p = dm.Measure(2)
    result = dm.Problem(dm.kl(p, [1, 1]), [dm.norm(p - 2, order) <= 0.125]).solve()
    assert_encloses(result, 2 * oracle.kl(arb(2 - (0.0625 if order == 1 else 0.125)), arb(1)))


def test_total_variation():
    """Mass moves from the least point to the greatest."""
    p = dm.Distribution(4)
    result = dm.Problem(dm.total_variation(p, Q), [p.expect(T) >= 2.3]).solve()
    assert_encloses(result, (2.3 - dot(T, map(real, Q))) / (arb(4.2) - 0.3), 1e-6)


def test_caps_on_the_weights_and_sparse_features():
    p = dm.Distribution(4, upper=0.33)
    result = dm.Problem(dm.kl(p, Q), [p.expect(sparse.csr_array(T[:, None])) == 2.3]).solve()
    rows = [mass, lambda p: dot(T, p) - 2.3, lambda p: p[3] - 0.33]
    assert result[p][3] == pytest.approx(0.33)
    assert_encloses(result, stationary_value(summed(oracle.kl), rows, result[p]))


def test_a_ball_around_a_prior_with_a_zero():
    """The last point has no prior, and takes mass at the price 1/(1 − a), which rounds to 2.5."""
    p, q, costs = dm.Distribution(4), [0.25, 0.5, 0.25, 0], [0, 0.2, 0.1, 9]
    result = dm.Problem(dm.Maximize(p.expect(costs)), [dm.alpha(p, q, order=0.6) <= 0.1]).solve()

    def edge(p):
        return summed(oracle.alpha(0.6), q[:3], [1] * 3)(p[:3]) + p[3] / (1 - arb(0.6)) - 0.1

    assert_encloses(result, stationary_value(lambda p: dot(costs, p), [mass, edge], result[p]), 1e-7)


def plan(costs, a, b, divergence=None):
    P = dm.Coupling(len(a), len(b))
    objective = P.total(np.array(costs, float)) + (0.3 * divergence(P) if divergence else 0)
    result = dm.Problem(objective, [P.marginal(0) == a, P.marginal(1) == b]).solve()
    return result, result[P].ravel()


def test_transport_with_and_without_an_entropy():
    costs, a, b = [[0, 1.1], [0.7, 0.2]], [0.25, 0.75], [0.5, 0.5]
    assert_encloses(plan(costs, a, b)[0], Fraction(0.7) / 4 + Fraction(0.2) / 2)
    result, start = plan(costs, a, b, dm.kl)
    rows = [mass, lambda p: p[0] + p[1] - 0.25, lambda p: p[0] + p[2] - 0.5]
    entropy = summed(oracle.kl, [0.25] * 4)
    assert_encloses(result, stationary_value(lambda p: dot(np.ravel(costs), p) + 0.3 * entropy(p), rows, start))


def test_a_forbidden_pair_costs_what_the_divergence_is_at_zero():
    result, _ = plan([[0, np.inf], [0.7, 0.2]], [0.25, 0.75], [0.5, 0.5], dm.hellinger)
    distance = 0.25 + (arb(0.5).sqrt() - 0.5) ** 2
    assert_encloses(result, arb(0.7) / 4 + arb(0.2) / 2 + 0.3 * distance)


x, t, S = cp.Variable(2), cp.Variable(), cp.Variable((2, 2), symmetric=True)
P = np.array([[2, 1], [1, 3.0]])
PROGRAMMES = {
    "linear": (cp.Maximize(x[0] + x[1]), [P @ x <= 1], lambda: Fraction(3, 5)),
    "equal by two inequalities": (
        x[0],
        [x >= 0, P[0] @ x <= 1, P[0] @ x >= 1, x[1] <= 0.25],
        lambda: Fraction(3, 8),
    ),
    "maximum": (cp.max(P @ x), [cp.sum(x) == 1], lambda: Fraction(5, 3)),
    "lasso": (cp.sum_squares(np.array([4, 1]) - x) / 4 + cp.norm1(x), [], lambda: Fraction(13, 4)),
    "quadratic": (cp.quad_form(x, P) - 2 * x[0], [], lambda: Fraction(-3, 5)),
    "singular": (cp.quad_form(x, np.full((2, 2), 3)) - x[0], [x >= 0], lambda: Fraction(-1, 12)),
    "ellipse": (x[0], [cp.quad_form(x, P) <= 1], lambda: -(arb(3) / 5).sqrt()),
    "cone": (t, [cp.SOC(t, x - 1), cp.sum(x) <= 1], lambda: arb(0.5).sqrt()),
    "ratio": (cp.quad_over_lin(x, t) + t, [x >= 1], lambda: arb(8).sqrt()),
    "rotated cone": (t, [cp.quad_over_lin(x, t) <= 3, x >= 1], lambda: Fraction(2, 3)),
    "reciprocals": (cp.sum(cp.inv_pos(x)), [x[0] + 2 * x[1] <= 1], lambda: 3 + arb(8).sqrt()),
    "two bounded kinks": (cp.Maximize(cp.sum(x)), [cp.scalene(x, 3, 0.7) <= 1], lambda: Fraction(2, 3)),
    "log-sum-exp": (2 * cp.log_sum_exp(x), [cp.sum(x) == 1], lambda: 1 + arb(4).log()),
    "symmetric": (cp.sum_squares(S - np.array([[1, 2], [5, 3]])), [], lambda: Fraction(9, 2)),
    "huber": (cp.sum(cp.huber(x, 0.5)), [x[0] + 2 * x[1] == 3], lambda: Fraction(19, 16)),
}


@pytest.mark.parametrize(("objective", "constraints", "truth"), PROGRAMMES.values(), ids=PROGRAMMES)
def test_a_problem_from_cvxpy(objective, constraints, truth):
    objective = objective if isinstance(objective, cp.Maximize) else cp.Minimize(objective)
    assert_encloses(dm.from_cvxpy(cp.Problem(objective, constraints)).solve(), truth(), 1e-6)


def test_many_points():
    """Beyond some thousands of columns only a sample moves. One point alone has the second feature."""
    n = 40_000
    p, features = dm.Distribution(n), np.column_stack([np.arange(n) % 2, np.arange(n) == 12_346])
    result = dm.Problem(dm.kl(p), [p.expect(features) == [0.75, 2.0**-30]]).solve()
    q, rare = arb(1 / n), arb(2.0**-30)
    groups = (arb(0.75), n // 2), (0.25 - rare, n // 2 - 1), (rare, 1)
    assert_encloses(result, sum(total * (total / count / q).log() for total, count in groups))


def test_shares_that_do_not_add_up_in_binary_are_relaxed():
    p = dm.Distribution(3)
    proof = dm.Problem(dm.kl(p), [p.expect(np.eye(3)) == [0.1, 0.2, 0.7]]).solve().prove()
    ((row, miss),) = proof.relaxed
    assert proof.status == "relaxed" and 2.0**-55 <= miss < 1e-15
    assert row in " ".join(str(proof).split("Theorem")[1].split())
    shares = [arb(each) + 2.0**-55 * row.endswith(f"[{k}]") for k, each in enumerate([0.1, 0.2, 0.7])]
    assert holds(proof.lower, proof.upper, sum(each * (each / arb(1 / 3)).log() for each in shares))


def test_caps_that_exceed_the_mass_by_a_rounding():
    proof = dm.Problem(dm.pearson(dm.Distribution(10, upper=0.1))).solve().prove()
    assert proof.status == "exact" and holds(proof.lower, proof.upper, (10 * Fraction(0.1) - 1) ** 2)


def test_counts_that_add_up_are_not_relaxed():
    p = dm.Measure(3, mass=10)
    result = dm.Problem(dm.pearson(p, [2, 4, 4]), [p.total(np.eye(3)) == [1, 2, 7]]).solve()
    assert assert_encloses(result, Fraction(15, 4)).relaxed == []


@pytest.mark.parametrize("bits", [30, 40, 48])
def test_rows_that_are_nearly_dependent_are_never_relaxed(bits):
    """Together the rows say that the first face has probability 1/4."""
    faces, p = np.arange(1, 7.0), dm.Distribution(6)
    features = np.column_stack([faces, faces + 2.0**-bits * (faces == 1)])
    proof = dm.Problem(dm.kl(p), [p.expect(features) == [4.5, 4.5 + 2.0 ** -(bits + 2)]]).solve().prove()
    assert proof.status in ("exact", "unproved") and proof.lower < 0.667844 and proof.upper > 0.667842


def test_a_forced_face_is_enclosed_without_a_qualification():
    p = dm.Distribution([1, 2, 4])
    proof = dm.Problem(dm.kl(p, [0.25, 0.25, 0.5]), [p.expect(lambda t: t) == 4]).solve().prove()
    assert proof.status == "exact" and not proof.qualified and holds(proof.lower, proof.upper, arb(2).log())


@pytest.mark.parametrize("sense", [dm.kl, lambda p: dm.Maximize(-dm.kl(p))])
@pytest.mark.parametrize(
    "constraints",
    [
        lambda p: [p.expect(T) == 4.2001],
        lambda p: [dm.norm(p.expect(F) - 9) <= 1],
        lambda p: [p.expect(T) == 4, dm.hellinger(p) <= 0.01],
    ],
)
def test_infeasibility(sense, constraints):
    p = dm.Distribution(4)
    result = dm.Problem(sense(p), constraints(p)).solve()
    proof = result.prove()
    assert proof.status == "infeasible" and proof.lower == proof.upper == result.value and not proof.qualified


def density():
    p = dm.Density((0, 1))
    return dm.Problem(dm.neg_entropy(p), [p.expect(lambda t: t) == 0.3])


def own_generator():
    p = dm.Distribution(4)
    return dm.Problem(dm.csiszar(lambda t: cp.square(t - 1) + cp.abs(t - 1), p), [p.expect(T) == 2])


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (density, "density"),
        (own_generator, "knows by name|no entry"),
        (lambda: dm.from_cvxpy(cp.Problem(cp.Minimize(t), [t <= 0])), "Unboundedness"),
        (lambda: dm.from_cvxpy(cp.Problem(cp.Minimize(cp.lambda_max(cp.diag(x))), [x >= 0])), "Semidefinite"),
    ],
)
def test_what_is_not_covered_is_unproved_with_a_reason(problem, reason, tmp_path):
    proof = problem().solve().prove()
    assert (proof.status, proof.lower, proof.upper, proof.qualified) == ("unproved", -np.inf, np.inf, False)
    with pytest.raises(dm.ModelError, match=reason):
        proof.save(tmp_path / "c.npz")
    assert not list(tmp_path.iterdir())


def test_a_proof_is_of_the_values_that_parameters_had_at_the_solve():
    p, eps = dm.Measure(1), cp.Parameter(nonneg=True, value=2)
    result = dm.Problem(dm.kl(p, [1]), [dm.norm(p - 5) ** 2 <= eps]).solve()
    eps.value = 3
    assert_encloses(pickle.loads(pickle.dumps(result)), oracle.kl(5 - arb(2).sqrt(), arb(1)))


@pytest.mark.parametrize(
    ("inner", "truth"),
    [
        (cp.abs, Fraction(1)),
        (cp.square, Fraction(1)),
        (lambda z: cp.huber(z, 0.25), Fraction(7, 16)),
        (lambda z: cp.sum_squares(cp.vstack([z, z]), axis=0), Fraction(2)),
    ],
)
def test_entries_that_nothing_uses_have_the_price_zero(inner, truth):
    x = cp.Variable(3)
    cost = cp.maximum(inner(x - 2), 0.125)[1]
    proof = dm.from_cvxpy(cp.Problem(cp.Minimize(cost), [cp.norm(x, "inf") <= 1])).solve().prove()
    assert proof.status == "exact", proof.reason
    assert proof.lower <= truth <= proof.upper < proof.lower + 1e-6
