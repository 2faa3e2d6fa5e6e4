"""For each condition of each status, a certificate that breaks only that one is refused."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.duality import Form, Pairing, Term
from divmin.expressions import Affine, Data, Matrix, Variable, literal
from divmin.functions import NONNEGATIVE, ORIGIN, Ball, Box, NormPower
from divmin.functions.matrices import Semidefinite
from divmin.functions.norms import Lp
from divmin.verify import Certificate, Checker, EmittedValue, Flaw, Omitted, verify
from divmin.verify.spreading import Window, verdict_on_spreading


class Program:
    """min ⟨g, x⟩ + Σ fᵢ(Aᵢx − bᵢ), with certificates given as plain lists."""

    def __init__(self, g, *terms):
        self.x = Variable("x", len(g))
        unknown = Affine.of(self.x)
        args = (unknown.through(Matrix(Data("A", np.array(A, float)))) - constant(b) for _, A, b in terms)
        self.terms = [Term.of(f, arg, "y", sign=1) for (f, _, _), arg in zip(terms, args, strict=True)]
        self.form = Form(tuple(self.terms), (Pairing(constant(g), unknown),))

    def verdict(self, omitted=Omitted(), emitted=None, **points):  # noqa: B008
        for name, values in points.items():
            if name in ("primal", "interior", "ray"):
                points[name] = {self.x: np.array(values, float)}
            else:
                points[name] = {t.name: np.array(y, float) for t, y in zip(self.terms, values, strict=True)}
        return verify(self.form, Certificate(emitted=emitted, **points), omitted=omitted)


def constant(values):
    return Affine.of(Data("b", np.array(values, float)))


# min x₁ + x₂ with x₁ + x₂ ≥ 1 and x₁ − x₂ ≥ 0. Every point of a half-line is optimal.
LP = Program([1, 1], (NONNEGATIVE, [[1, 1], [1, -1]], [1, 0]))
OPTIMAL = {"primal": [0.5, 0.5], "dual": [[-1, 0]], "interior": [2, 1]}
SQUARES = NormPower(Lp(2), k=2)


def test_the_honest_certificate_is_verified():
    verdict = LP.verdict(**OPTIMAL, emitted=(EmittedValue(1, 0), EmittedValue(1, 0)))
    assert (verdict.status, verdict.qualification, verdict.gap.primal) == ("verified", "holds", 1)


@pytest.mark.parametrize(
    "forged, flaw",
    [
        ({"primal": [0.5 - 1e-13, 0.5 + 1e-13]}, Flaw.PRIMAL),  # The value is right, and an idle row is missed.
        ({"primal": [np.nan, 0.5]}, Flaw.PRIMAL),
        ({"dual": [[-1, -1e-13]]}, Flaw.DUAL),  # The value is right, and the equations are missed.
        ({"primal": [0.5 + 1e-6, 0.5]}, Flaw.GAP),
        ({"primal": [2.0**40 + 1, -(2.0**40)]}, Flaw.ROUNDING),  # Exactly optimal, but nobody could tell.
        ({"emitted": (EmittedValue(1.001, 0), EmittedValue(1, 0))}, Flaw.EMITTED),
        ({"emitted": (EmittedValue(1, 0), EmittedValue(0.999, 0))}, Flaw.EMITTED),
        ({"emitted": (EmittedValue(1, 0), EmittedValue(1, 0.001))}, Flaw.EMITTED),
        ({"omitted": Omitted(error=1e-6)}, Flaw.OMITTED),
    ],
)
def test_each_condition_of_a_closed_gap(forged, flaw):
    verdict = LP.verdict(**OPTIMAL | forged)
    assert (verdict.status, verdict.flaw) == ("unverified", flaw)


def test_a_multiplier_of_the_wrong_sign_proves_nothing():
    """With y > 0 allowed, min −x over 1 ≤ x ≤ 2 would seem to end at x = 1."""
    program = Program([-1], (NONNEGATIVE, [[1], [-1]], [1, -2]))
    assert program.verdict(primal=[1], dual=[[1, 0]], interior=[1.5]).flaw is Flaw.DUAL
    assert program.verdict(primal=[2], dual=[[0, -1]], interior=[1.5]).status == "verified"


def test_a_huge_point_does_not_make_a_row_hold():
    program = Program([0, 0], (NONNEGATIVE, [[1, -1], [-1, 1]], [1, 0]))
    assert program.verdict(primal=[1e17, 1e17], dual=[[0, 0]]).flaw is Flaw.PRIMAL


def test_huge_multipliers_do_not_make_an_equation_hold():
    """min −x with x ≥ 0 is unbounded. The other two rows say nothing, in large numbers."""
    program = Program([-1, 0], (ORIGIN, [[1, -1], [-1, 1]], [0, 0]), (NONNEGATIVE, [[1, 0]], [0]))
    assert program.verdict(primal=[0, 0], dual=[[1e17, 1e17], [0]]).flaw is Flaw.DUAL


def test_a_huge_point_does_not_make_a_fit_exact():
    """The residual is computed as 0, and y = 0 prices nothing. Only the function shows the rounding."""
    program = Program([0, 0], (SQUARES, [[1, -1]], [0]))
    assert program.verdict(primal=[1e17, 1e17], dual=[[0]], interior=[0, 0]).flaw is Flaw.ROUNDING
    assert program.verdict(primal=[3, 3], dual=[[0]], interior=[0, 0]).status == "verified"


def test_an_idle_cost_gives_no_floor():
    program = Program([1e-9, 1e15], (NONNEGATIVE, [[1, 0], [0, 1]], [1, 0]))
    assert program.verdict(primal=[2, 0], dual=[[-1e-9, -1e15]]).flaw is Flaw.GAP


def test_a_large_entry_does_not_hide_a_negative_eigenvalue():
    X = np.array([[1, 1.1, 0], [1.1, 1, 0], [0, 0, 1e20]])
    program = Program([0], (Semidefinite(3), X.reshape(9, 1), np.zeros(9)))
    assert program.verdict(primal=[1], dual=[np.zeros(9)]).flaw is Flaw.PRIMAL


@pytest.mark.parametrize("forged", [{"interior": [0, 0]}, {"omitted": Omitted(spares_witnesses=False)}])
def test_a_closed_gap_without_a_qualification_is_only_degenerate(forged):
    assert LP.verdict(**OPTIMAL | forged).status == "degenerate"


def test_a_vertex_of_a_polyhedron_is_its_own_qualification():
    verdict = LP.verdict(**OPTIMAL | {"interior": OPTIMAL["primal"]})
    assert (verdict.status, verdict.qualification) == ("verified", "relative")


def outcome_of(divergence, mean):
    p = dm.Distribution(3)
    return p.variable, dm.Problem(divergence(p), [p.expect([0, 1, 2]) == mean]).solve().outcome


@pytest.mark.parametrize("weights", [[0.5, 0, 0.5], [0.5, 1e-17, 0.5]])
def test_an_interior_point_needs_room_above_rounding_at_a_steep_edge(weights):
    p, honest = outcome_of(dm.kl, 1)
    forged = replace(honest.certificate, interior={p: np.array(weights)})
    assert (honest.status, verify(honest.form, forged).status) == ("verified", "degenerate")


def test_an_interior_point_needs_room_in_a_curved_set():
    x = cp.Variable(2)
    honest = dm.from_cvxpy(cp.Problem(cp.Minimize(x[0]), [cp.norm(x) <= 1])).solve().outcome
    forged = replace(honest.certificate, interior={honest.form.variables[0]: np.array([0.6, 0.8])})
    assert (honest.status, verify(honest.form, forged).status) == ("verified", "degenerate")


def test_room_in_a_ball_does_not_count_if_the_rounding_of_other_rows_made_it():
    """The equalities force x₂ = 0, where they only touch the ball."""
    ball = (Ball(Lp(2), literal(1e-10)), [[0, 1], [0, 1e-30]], [1e-10, 0])
    tangent = Program([0, 0], (ORIGIN, [[1, 1], [1, 0]], [1, 1]), ball)
    assert tangent.verdict(interior=[1, 1e-17]).qualification == "undecided"
    assert Program([0, 0], ball).verdict(interior=[1, 1e-17]).qualification == "holds"


@pytest.mark.parametrize("divergence, status", [(dm.kl, "degenerate"), (dm.reverse_kl, "infeasible")])
def test_a_direction_that_touches_one_problem_does_not_touch_its_neighbour(divergence, status):
    p, b = dm.Distribution(3), cp.Parameter(value=2.0)
    problem = dm.Problem(divergence(p), [p.expect([0, 1, 2]) == b])
    on_edge, b.value = problem.solve().outcome, 2 - 1e-12
    touching = Certificate(touching=on_edge.certificate.touching)
    assert on_edge.status == status and verify(on_edge.form, touching).faces == 1
    assert verify(problem.solve().outcome.form, touching).faces == 0


def test_noise_in_a_touching_direction_forces_nothing():
    """The mean 2 forces the first weight to 0. A forged 10⁻²⁰ would force the second too, and lose log 2."""
    p = dm.Distribution(3)
    honest = dm.Problem(dm.kl(p), [p.expect([0, 2, 2]) == 2]).solve().outcome
    s, (direction,) = honest.form.terms[0].name, honest.certificate.touching
    noisy = direction | {s: direction[s] - np.array([0, 1e-20, 0])}
    verdict = verify(honest.form, replace(honest.certificate, touching=(noisy,)))
    assert verdict.status == "degenerate" and verdict.gap.primal == pytest.approx(np.log(1.5))


def conflicting(b, slope=1.0):
    """x ≥ b and slope·x ≤ 1."""
    return Program([0], (NONNEGATIVE, [[1], [-slope]], [b, -1]))


@pytest.mark.parametrize(
    "program, certificate, status",
    [
        (conflicting(2), {"separation": [[-1, -1]]}, "infeasible"),
        (conflicting(2, 1 - 1e-13), {"separation": [[-1, -1]]}, "unverified"),  # Aᵀy is not 0.
        (conflicting(1 + 2**-50), {"separation": [[-1, -1]]}, "unverified"),  # The margin is rounding.
        (conflicting(0), {"separation": [[1, 1]]}, "unverified"),  # The signs are wrong.
        (conflicting(2), {"separation": [[-1, -1]], "omitted": Omitted(spares_witnesses=False)}, "unverified"),
    ],
)
def test_each_condition_of_infeasibility(program, certificate, status):
    assert program.verdict(**certificate).status == status


def test_neither_is_claimed_if_a_point_and_a_separation_both_pass():
    program = Program([0, 0], (NONNEGATIVE, [[1, -1], [-1, 1]], [1e-7, 0]))
    verdict = program.verdict(primal=[1e9, 1e9], dual=[[0, 0]], separation=[[-1, -1]])
    assert (verdict.status, verdict.flaw) == ("unverified", Flaw.CONTRADICTION)


def falling(slope):
    """min x₁ − slope·x₂ with x₁ − x₂ ≥ 1."""
    return Program([1, -slope], (NONNEGATIVE, [[1, -1]], [1]))


@pytest.mark.parametrize(
    "program, certificate, status",
    [
        (falling(2), {"primal": [1, 0], "ray": [1, 1]}, "unbounded"),
        (falling(2), {"ray": [1, 1]}, "unverified"),  # No feasible point.
        (falling(2), {"primal": [1, 0], "ray": [1, 1 + 1e-13]}, "unverified"),  # The ray leaves the set.
        (falling(1 + 2**-50), {"primal": [1, 0], "ray": [1, 1]}, "unverified"),  # The descent is rounding.
        (Program([-1], (SQUARES, [[1e-30]], [0])), {"primal": [0], "ray": [1]}, "unverified"),  # A far wall.
    ],
)
def test_each_condition_of_unboundedness(program, certificate, status):
    assert program.verdict(**certificate).status == status


def test_neither_is_claimed_if_a_ray_and_a_dual_point_both_pass():
    program = Program([1e-7, -2e-7], (ORIGIN, [[1, -1], [-1, 1]], [0, 0]))
    verdict = program.verdict(primal=[0, 0], ray=[1, 1], dual=[[1e9, 1e9]])
    assert (verdict.status, verdict.flaw) == ("unverified", Flaw.CONTRADICTION)


def test_a_reported_function_of_the_value_is_checked_from_both_sides():
    points = {LP.x: np.array([0.5 + 1e-8, 0.5])}, {LP.terms[0].name: np.array([-1.0, 0])}
    flaws = [
        Checker(LP.form, reported=f).verdict(Certificate(*points)).flaw for f in (np.sqrt, lambda v: v**1e3)
    ]
    assert flaws == [None, Flaw.TRANSFORM]


@pytest.mark.parametrize(
    "widest, value, is_unopposed, status",
    [
        (1e77, lambda w: -np.log(w), True, "unbounded"),
        (1e77, lambda w: -np.log(w), False, "unverified"),
        (1e30, lambda w: -np.log(w), True, "unverified"),
        (1e77, lambda w: -np.log(np.log(w)), True, "unverified"),
        (1e77, lambda w: -1.0, True, "unverified"),
    ],
)
def test_each_condition_of_a_density_that_spreads(widest, value, is_unopposed, status):
    windows = [Window(w, value(w)) for w in np.geomspace(1e10, widest, 5)]
    assert verdict_on_spreading(windows, is_unopposed).status == status


EUCLIDEAN = Lp(2)


@pytest.mark.parametrize(
    "first, second, is_inherited",
    [
        (Ball(EUCLIDEAN, literal(1)), Ball(EUCLIDEAN, literal(2)), True),
        (Ball(EUCLIDEAN, literal(1)), Ball(EUCLIDEAN, literal(0.5)), False),
        (Ball(EUCLIDEAN, literal(1)), Ball(Lp(1), literal(1)), False),
        (Ball(EUCLIDEAN, literal(0.5)), Ball(EUCLIDEAN, literal(0.6)), False),
        (Box.between(-1, 1), Box.between(-2, 1), True),
        (Box.between(-1, 1), Box.between(-2, 0.5), False),
        (Box.between(0.6, 0.6), Box.between(0.6, 1), False),
    ],
)
def test_an_interior_point_is_inherited_only_by_wider_sets(first, second, is_inherited):
    program = Program([1, 1], (first, np.eye(2), [0, 0]))
    earlier, point = Checker(program.form), {program.x: np.array([0.6, 0.6])}
    earlier.interior(point)
    wider = replace(program.form, terms=(replace(program.terms[0], function=second),))
    assert (Checker(wider).inherit_interior(earlier) is point) == is_inherited
    moved = replace(wider.terms[0], args=(wider.terms[0].args[0] + constant([5, 5]),))
    assert Checker(replace(wider, terms=(moved,))).inherit_interior(earlier) is None


@pytest.mark.parametrize("miss, is_feasible", [(0, True), (1e-15, True), (1e-13, False)])
@pytest.mark.parametrize("b", [0, 1])
def test_rows_with_many_entries_hold_only_to_their_allowance(b, miss, is_feasible):
    """With b = 1 the constant alone shows that a small miss is allowed. With b = 0 it takes |A||x|."""
    program = Program([0, 0], (ORIGIN, [[1, -1]] * 3, [b] * 3))
    assert Checker(program.form).primal({program.x: np.array([1 + b + miss, 1])}).is_feasible == is_feasible


def test_a_direction_that_touches_a_ball_of_radius_zero_does_not_touch_a_tiny_one():
    """The greatest mean is 10⁶·√(ρ/2), which is 0.02 for ρ = 10⁻¹⁵. At the centre it is 0."""
    p, rho = dm.Distribution(2), cp.Parameter(value=0.0)
    problem = dm.Problem(dm.Maximize(p.expect([-5e5, 5e5])), [dm.kl(p) <= rho])
    centre, rho.value = problem.solve().outcome, 1e-15
    tiny = problem.solve(time_limit=2)
    assert centre.status == "degenerate" and centre.verdict.faces == 1
    assert verify(tiny.outcome.form, centre.certificate).status == "unverified"
    assert tiny.status == "unverified" or tiny.value == pytest.approx(1e6 * np.sqrt(0.5e-15), rel=1e-6)
