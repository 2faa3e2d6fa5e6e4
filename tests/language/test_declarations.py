"""The ways of saying the same thing agree, and bad declarations are refused where they are made."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import divmin as dm

FRAME = pd.DataFrame(
    {"age": [20.0, 30, 40, 60], "region": ["north", "south", "south", "north"], "w": [1, 1, 2, 4]},
    index=list("wxyz"),
)
F = np.column_stack([FRAME.age, FRAME.region == "north", FRAME.region == "south"]).astype(float)
B = np.array([40, 0.55, 0.45])
NAMES = ["age", "region=north", "region=south"]


def solution(constraint_of):
    p = dm.Distribution(FRAME)
    constraint = constraint_of(p)
    result = dm.Problem(dm.kl(p, "w"), [constraint]).solve()
    return result[p], result[constraint]


@pytest.mark.parametrize(
    "constraint_of",
    [
        lambda p: p.expect(["age", "region"]) == dict(zip(NAMES[::-1], B[::-1], strict=True)),
        lambda p: p.expect(FRAME[["age", "region"]].iloc[::-1]) == B,
        lambda p: p.expect({"years": lambda t: t.age, "r": "region"}) == B,
        lambda p: p.expect(lambda t: F) == B,
        lambda p: p.expect(sparse.csr_matrix(F)) == B,
        lambda p: sparse.csc_array(F.T) @ p == B,
        lambda p: p @ F == B,
        lambda p: p @ pd.DataFrame(F, FRAME.index, NAMES).iloc[::-1] == pd.Series(B, NAMES),
        lambda p: B - 3 * p.expect(F) / 2 + 0.5 * p.expect(F) == 0,
        lambda p: p.expect(F) * np.array([1, 2, 3]) == B * [1, 2, 3],
        lambda p: abs(p.expect(F) - B) <= np.zeros(3),
    ],
)
def test_spellings_of_one_constraint(constraint_of):
    p, _ = solution(constraint_of)
    assert p.to_numpy() @ F == pytest.approx(B)
    assert p.to_numpy() == pytest.approx(solution(lambda p: F.T @ p == B)[0].to_numpy())


def test_names_are_carried_through():
    p, phi = solution(lambda p: p.expect(["age", "region"]) == B)
    assert (list(p.index), list(phi.index)) == (list("wxyz"), NAMES)
    log_ratio = np.log(p / FRAME.w) - F @ phi.to_numpy()
    assert np.ptp(log_ratio) == pytest.approx(0, abs=1e-10)


def test_infinite_bounds_bind_nothing():
    _, phi = solution(lambda p: p.expect(F) <= [40, np.inf, np.inf])
    assert phi[0] < 0 and list(phi[1:]) == [0, 0]


def test_later_edits_do_not_change_a_declared_problem():
    p, x = dm.Distribution(2), np.array([0.0, 1.0])
    problem = dm.Problem(dm.kl(p), [p.expect(x) == 0.25])
    x[1] = 100
    assert problem.solve()[p] == pytest.approx([0.75, 0.25])


def spoilt(value):
    return np.where(np.arange(12).reshape(4, 3) == 7, value, F)


@pytest.mark.parametrize(
    "declare, words",
    [
        (lambda p: p.expect(spoilt(np.nan)), "column 1 is nan in row 2"),
        (lambda p: p.expect(sparse.csr_array(spoilt(np.inf))), "column 1 is inf in row 2"),
        (lambda p: spoilt(np.inf).T @ p, "column 1 is inf in row 2"),
        (lambda p: p.expect({"log": lambda t: np.log(t.age - 20)}), "'log' is -inf in row 0"),
        (lambda p: p.expect(F.T), "Transpose it"),
        (lambda p: F @ p, "needs 4 columns"),
        (lambda p: p.expect(["aeg"]), "Did you mean 'age'"),
        (lambda p: p.expect({"a": [1, 2, "?", 4.5]}), "mixes numbers with text"),
        (lambda p: p.expect({"a": ["x", None, "y", "y"]}), "missing in row 1"),
        (lambda p: p.expect(F) == [1, 2], r"shape \(2,\)"),
        (lambda p: p.expect(F) == [1, np.nan, 2], "nan in row 1"),
        (lambda p: p.expect(F) == [1, np.inf, 2], "inf in row 1"),
        (lambda p: p.expect(["age"]) == {"agee": 3}, "Did you mean 'age'"),
        (lambda p: p.expect(["region"]) == {"north": 1}, "no value for 'region=south'"),
        (lambda p: p.expect(["region"]) == {"north": 0.5, "isles": 0.5}, "region=isles has target 0.5, but no"),
        (lambda p: dm.kl(p, [1, -1, 1, 1]), r"-1 in 'x' \(row 1\)"),
        (lambda p: dm.kl(p, weights=[1, 1, 0, 1]), "row 2"),
        (lambda p: dm.kl(p, np.zeros(4)), "0 everywhere"),
        (lambda p: dm.itakura_saito(p, [1, 0, 1, 1]), "row 1"),
        (lambda p: dm.norm(p.expect(F) - B) <= -1, "radius ε is -1"),
        (lambda p: abs(p.expect(F) - B) <= [1, -1, 1], "-1 in row 1"),
        (lambda p: dm.norm(p, 0.5), "ord is 0.5"),
        (lambda p: dm.norm(p) ** 0.5, "not convex"),
        (lambda p: dm.norm(p) >= 1, "only be bounded from above"),
        (lambda p: dm.kl(p) - dm.norm(p), "not convex, nor concave"),
        (lambda p: dm.kl(p) * dm.kl(p), "not convex"),
        (lambda p: dm.kl(p) + p.expect(F), "3 entries"),
        (lambda p: dm.renyi(p, order=2) + dm.norm(p), "stands alone"),
        (lambda p: dm.tsallis(p, order=-1), "order > 0"),
        (lambda p: dm.mahalanobis_norm(p, -np.eye(4)), "negative eigenvalue"),
        (lambda p: dm.group_norm(p, [[0, 1], [1, 2, 3]]), "exactly one group"),
        (lambda p: 0 <= p.expect(F) <= 1, "as two"),
        (lambda p: dm.Problem(dm.kl(p), [cp.Variable() == 1]), "from_cvxpy"),
        (lambda p: dm.Distribution(4, upper=0.2), "must sum to 1"),
        (lambda p: dm.Distribution([]), "empty"),
        (lambda p: dm.Measure(3, mass=-1), "positive total"),
        (lambda p: dm.Problem(dm.kl(p)).solve(method="conik"), "Did you mean 'conic'"),
        (lambda p: dm.Problem(dm.kl(p)).solve(solver="NOSUCH"), "not installed"),
        (lambda p: dm.Problem(dm.kl(p)).solve(max_iterations=3), "refused its options"),
        (lambda p: dm.Problem(dm.kl(p), [dm.norm(p) <= cp.Parameter()]).solve(), "has no value"),
    ],
)
def test_refusals(declare, words):
    with pytest.raises(dm.ModelError, match=words):
        declare(dm.Distribution(FRAME))


def test_a_parameter_on_the_left_is_told_to_go_on_the_right():
    weight, length = cp.Parameter(nonneg=True), dm.norm(dm.Distribution(3) - 0.2)
    for written in lambda: weight * length**2, lambda: weight >= length:
        with pytest.raises(dm.ModelError, match="Parameter on the right"):
            written()


@pytest.mark.parametrize("p", [dm.Distribution([0, 0.5, 1]), dm.Density((0, 1))])
def test_a_list_of_features_may_hold_a_constant(p):
    moments = p.expect(lambda t: [1, t])
    assert dm.Problem(dm.kl(p), [moments == [1, 0.3]]).solve()[moments] == pytest.approx([1, 0.3])
