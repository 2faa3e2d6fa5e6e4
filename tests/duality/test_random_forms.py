"""The dualiser and its merges on random forms, whose optimal pairs are planted."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from divmin.duality import Form, Term, dualise, frozen
from divmin.duality.merging import merging
from divmin.expressions import Affine, Data, Variable
from divmin.functions import ORIGIN
from tests.forms import bounds, cost, divergence, dual_value, lasso, planted, square

OWN_TERMS = [(), (divergence,), (divergence, bounds), (lasso, square), (bounds,)]
every_form = pytest.mark.parametrize("seed", range(30))


def random_form(seed):
    return planted(seed, count=1 + seed % 3, own=OWN_TERMS[seed % len(OWN_TERMS)])


def with_subgradients_summed(merged, point):
    """The multipliers of a merged form: each is the sum of Aᵢᵀyᵢ over the terms that it stands for."""
    point = dict(point)
    for first, second, both, _ in merged.merges:
        (x,) = both.args[0].variables
        point |= both.point_with(
            first.multiplier(point) + second.args[0].matrix(x).T @ second.multiplier(point)
        )
    return point


@every_form
def test_the_dual_attains_the_planted_optimum(seed):
    form, point = random_form(seed)
    optimum, dual = cost(form, point), dualise(form).dual
    assert dual_value(form, point) == pytest.approx(optimum)
    assert -cost(dual, with_subgradients_summed(merging(form), point)) == pytest.approx(optimum)
    assert dual.sense == -form.sense


@every_form
def test_the_dual_of_the_dual_is_the_primal(seed):
    """They are the same function of x: at the optimum, near it, and outside the domain."""
    form, point = random_form(seed)
    dual = dualise(form).dual
    renamed = [
        Term.of(term.function, *term.args, f"z{k}", reports_multiplier=True)
        for k, term in enumerate(dual.terms)
    ]
    bidual = dualise(replace(dual, terms=tuple(renamed))).dual
    assert bidual.sense == form.sense
    rng = np.random.default_rng(seed)
    for step in 0, 1e-3, 1e-3, 0.1, 3:
        moves = {x: rng.standard_normal(x.size) for x in form.variables}
        moved = {x: point[x] + step * (move - move.mean()) for x, move in moves.items()}
        for old, new in zip(dual.terms, renamed, strict=True):
            moved |= new.point_with(old.multiplier(moved))
        assert cost(bidual, moved) == pytest.approx(cost(form, moved))


@every_form
def test_merging_keeps_the_cost_and_gives_every_multiplier_back(seed):
    form, point = random_form(seed)
    merged = merging(form)
    assert cost(merged.form, point) == pytest.approx(cost(form, point))
    restored = merged.multipliers(with_subgradients_summed(merged, point))
    assert dual_value(form, restored) == pytest.approx(cost(form, point))


def test_the_random_forms_meet_every_kind_of_merge():
    shares = {merge.share for seed in range(30) for merge in merging(random_form(seed).form).merges}
    assert len(shares) == 3


def test_freezing_keeps_the_values_that_the_parameters_had():
    x, b = Variable("x", 2), cp.Parameter(2, value=[1, 2])
    form = frozen(Form((Term.of(ORIGIN, Affine.of(x) - Affine.of(Data("b", b)), "y"),)))
    b.value = np.zeros(2)
    assert [cost(form, {x: np.array(at)}) for at in ([1.0, 2], [0.0, 0])] == [0, np.inf]
