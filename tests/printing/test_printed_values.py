"""The formula that is printed has the value of the problem that is emitted, at points that are not optimal."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.duality import emit, evaluate_emitted
from divmin.expressions import Variable, spelt
from divmin.printing import display
from tests.catalogue import DIVERGENCES, NORMS, instance
from tests.cvxpy_import.textbook import PROBLEMS
from tests.cvxpy_import.trees import Trees
from tests.models.test_views import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
F, Q, B = instance()


def assert_printed_is_emitted(form):
    """A pull towards a random point moves the printed variables, and the others stay at their best."""
    printed, emitted = display(form), emit(form, shaped=True).problem
    rng, by_name = np.random.default_rng(0), {x.name(): x for x in emitted.variables()}
    pairs = {}
    for symbol in printed.variables:
        name = spelt(symbol.label)
        if name not in by_name:  # In cvxpy Λ′ is Lambda_2.
            name = f"{spelt(symbol.label.rstrip('′'))}_{symbol.label.count('′') + 1}"
        pairs[symbol.source if isinstance(symbol.source, Variable) else symbol] = by_name[name]
    pull = sum(cp.sum_squares(x - rng.uniform(-1, 1, x.shape)) for x in pairs.values()) / 20
    held = emitted.constraints + [x == x.T for key, x in pairs.items() if getattr(key, "is_symmetric", False)]
    pulled = cp.Problem(cp.Minimize(form.sense * emitted.objective.expr + pull), held)
    pulled.solve("CLARABEL")
    expected = form.sense * (pulled.solution.opt_val - getattr(pull, "value", 0))
    point = {key: np.ravel(x.value) for key, x in pairs.items()}
    if set(pairs) == set(form.variables):
        # At the apex of a cone a perspective is 0/0, so take a step towards the solver's idea of the centre.
        cp.Problem(cp.Minimize(0), held + [c for c in emitted.objective.expr.domain if c.is_dcp()]).solve(
            "CLARABEL"
        )
        point = {key: 0.99 * point[key] + 0.01 * np.ravel(x.value) for key, x in pairs.items()}
        # An entry that the constraints pin at 0 comes from the solver with either sign.
        point = {key: np.where(abs(x) < 1e-9, abs(x), x) for key, x in point.items()}
        expected = evaluate_emitted(form, point)[0]
    assert printed.objective.evaluate(point) == pytest.approx(expected, rel=1e-4, abs=1e-4), printed.text
    assert [c.text for c in printed.conditions if not c.violation(point) < 1e-4] == []


def assert_both_sides(problem):
    assert_printed_is_emitted(problem._presentation.primal)
    assert_printed_is_emitted(problem._presentation.dual)


@pytest.mark.parametrize("name", DIVERGENCES)
@pytest.mark.parametrize("unknown", [dm.Distribution, dm.Measure, lambda n: dm.Measure(n, mass=1.2, upper=0.2)])
def test_every_divergence(name, unknown):
    p = unknown(12)
    assert_both_sides(dm.Problem(DIVERGENCES[name][0](p, Q), [dm.norm(F.T @ p - B) <= 0.1]))


@pytest.mark.parametrize("name", NORMS)
def test_every_norm_as_a_ball_and_as_a_penalty(name):
    p = dm.Distribution(12)
    length = NORMS[name][0](p.expect(F) - B)
    assert_both_sides(dm.Problem(dm.kl(p, Q), [length <= 0.1]))
    assert_both_sides(dm.Problem(dm.kl(p, Q) + 3 * length**2 + p.expect(F[:, 0])))


@pytest.mark.parametrize(
    "divergence", [dm.kl, dm.hellinger, lambda p, q: dm.csiszar(lambda t: -cp.entr(t), p, q)]
)
def test_a_prior_with_zeros(divergence):
    p = dm.Distribution(4)
    assert_both_sides(dm.Problem(divergence(p, [0.5, 0, 0.3, 0.2]), [p.expect([0, 1, 2, 3]) == 1.5]))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "crf"])
def test_every_model_but_the_chain_whose_sums_over_paths_are_only_named(name):
    assert_both_sides(MODELS[name]())


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_textbook_problems(name):
    assert_both_sides(dm.from_cvxpy(PROBLEMS[name]()))


@pytest.mark.parametrize("seed", range(30))
def test_random_trees(seed):
    assert_both_sides(dm.from_cvxpy(Trees(seed).problem()))


def own_divergence(p, q):
    return dm.csiszar(lambda t: cp.huber(t - 1, 0.2) + cp.kl_div(t, 1), p, q)


@pytest.mark.parametrize("divergence", [*(each[0] for each in DIVERGENCES.values()), own_divergence])
def test_every_divergence_as_a_ball(divergence):
    p = dm.Distribution(12)
    assert_both_sides(dm.Problem(dm.Maximize(p.expect(F[:, 0])), [divergence(p, Q) <= 0.01]))


@pytest.mark.parametrize("divergence", [dm.kl, dm.pearson, dm.hellinger, dm.total_variation])
def test_a_ball_around_a_prior_with_zeros(divergence):
    p = dm.Distribution(4)
    assert_both_sides(dm.Problem(p.expect([3, 0, 1, 2]), [divergence(p, [0.5, 0, 0.3, 0.2]) <= 0.1]))


@pytest.mark.parametrize("divergence", [dm.kl, dm.hellinger, own_divergence])
def test_a_divergence_between_unknowns(divergence):
    p, r, t = dm.Distribution(4), dm.Distribution(4, name="r"), np.arange(4)
    assert_both_sides(dm.Problem(divergence(p, r), [p.expect(t) == 2, r.expect(t) == 1]))
    assert_both_sides(dm.Problem(p.expect(t), [divergence(p, r) <= 0.1, r.expect(t) == 1]))
