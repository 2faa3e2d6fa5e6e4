"""Every slip in a textbook dual is found and named, and no rearrangement is taken for one."""

import re

import cvxpy as cp
import pytest

from tests.crosscheck.hands import CASES, DECLARED, MATRICES, MAXIMISED, NOT_DCP, Hand, checked, slips


def with_slack(objective, constraints):
    """Each inequality as an equality with a slack, and the objective as a variable below it."""
    level, rewritten = cp.Variable(), []
    for each in constraints:
        slack = cp.Variable(each.shape, nonneg=True)
        is_linear = isinstance(each, cp.constraints.Inequality) and each.expr.is_affine()
        rewritten.append(each.expr + slack == 0 if is_linear else each)
    return cp.Maximize(level), [*rewritten, level <= objective]


REARRANGEMENTS = {
    "as it is": (1, lambda objective, constraints: (cp.Maximize(objective), constraints)),
    "negated and flipped": (-1, lambda objective, constraints: (cp.Minimize(-objective), constraints[::-1])),
    "rescaled": (-2.7, lambda objective, constraints: (cp.Maximize((2 * objective + 6) / 2 - 3), constraints)),
    "with slack variables": (1, with_slack),
}


def test_there_are_enough_mutations():
    kinds = [kind for case in CASES for kind in slips(case)]
    assert len(kinds) >= 130 and len(set(kinds)) == 8


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_each_slip_is_caught_and_named(case):
    for at, kind in enumerate(slips(case)):
        check = checked(case, Hand(at))
        assert check.status in ("wrong", "loose") and check.counterexample, f"{kind}\n{check}"
        assert [finding.kind for finding in check.findings] == [kind], str(check)
        assert not re.search(r"var\d|−\(−|-\(-", " ".join(map(str, check.findings)))
        if check.mended is not None and case not in NOT_DCP:
            assert check.mended.solve("CLARABEL") == pytest.approx(check.optimum, rel=1e-4), str(check)


@pytest.mark.parametrize("case", (DECLARED[0], *MATRICES, *MAXIMISED), ids=lambda case: case.__name__)
def test_the_wrong_sense_is_named(case):
    check = checked(case, Hand(), lambda objective, constraints: (cp.Minimize(objective), constraints))
    assert (check.status, [finding.kind for finding in check.findings]) == ("wrong", ["sense"]), str(check)


@pytest.mark.parametrize("rearrangement", REARRANGEMENTS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_a_rearranged_dual_is_accepted(case, rearrangement):
    scale, rearranged = REARRANGEMENTS[rearrangement]
    check = checked(case, Hand(scale=scale), rearranged)
    assert check.status in ("correct", "equivalent") and not check.findings, str(check)
    if case in DECLARED:
        assert check.status == ("correct" if scale == 1 else "equivalent")
