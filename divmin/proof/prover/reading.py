"""From a declared form to the statement that the checker takes."""

from __future__ import annotations

import numpy as np

from divmin import functions
from divmin.duality import Form, Term
from divmin.expressions import Affine, Data, Point, literal
from divmin.functions.epigraphs import Epigraph
from divmin.functions.forbidden import Allowed
from divmin.language.balls import DivergenceBall
from divmin.language.lowering import Declaration
from divmin.language.transform import Transform
from divmin.proof.intervals import Array, Interval, exp, joined, log
from divmin.proof.prover import catalogue
from divmin.proof.prover.coefficients import as_row, enclosed_number
from divmin.proof.prover.tableau import PendingRows, Tableau, reader
from divmin.proof.prover.terms import add_separable, add_term
from divmin.proof.refusal import Refusal, require
from divmin.proof.statement import Renyi, StatedProblem

# Rows keep their labels in a certificate if there are no more than this.
MOST_LABELS = 10_000


def read(declaration: Declaration, form: Form) -> tuple[StatedProblem, Tableau]:
    """The form is the declaration's, with its Parameters at the values that they had."""
    require(not declaration.integral and not declaration.expectation, "a density's features are Python code")
    tableau = Tableau(form.variables)
    balls = {ball.multiplier: ball for ball in declaration.balls}
    reported_terms = {reported.multiplier: reported for reported in declaration.reported_terms}
    totals = {term.name: x for x in declaration.unknowns for term in x.terms}
    for k, term in enumerate(_with_totals(declaration, form), 1):
        ball = balls.get(term.multipliers[-1].variables[0])
        name, labels = ball.name if ball else f"term {k}", None
        if reported := reported_terms.get(term.name):
            name, labels = reported.name, reported.residual.labels
        elif unknown := totals.get(term.name):
            name = f"{'bounds' if term.acts_on(unknown.variable) else 'mass'} of {unknown.variable.label}"
        if ball and ball.divergence.transform:
            _add_renyi_ball(tableau, term, ball)
        else:
            if labels is None or not len(labels) == term.args[0].size <= MOST_LABELS:
                labels = ()
            add_term(tableau, term, name, tuple(map(str, labels)))
    declared = declaration.linear_terms if declaration.unsettled else len(form.pairings)
    if declared:
        cost = Affine(1, tuple(s for each in form.pairings[:declared] for s in as_row(each).summands))
        add_separable(tableau, catalogue.plain("kink", 1, 1), PendingRows.of("cost", cost, _unit))
    if declaration.unsettled and form.pairings[declared:]:
        _add_forbidden_pairs(tableau, declaration.unsettled, form)
    transform = None
    if declaration.transform:
        transform = _renyi(declaration.transform, declaration.divergences[0].prior)
    return tableau.statement(form.sense < 0, transform), tableau


def _unit(point: Point) -> Array:
    return np.ones(1)


def _with_totals(declaration: Declaration, form: Form) -> list[Term]:
    """A coupling's mass is left out of its form if a marginal implies it to rounding. It is put back, first."""
    present = {term.name for term in form.terms}
    totals = [term for x in declaration.unknowns for term in x.terms[1:] if term.name not in present]
    return [*totals, *form.terms] if declaration.unsettled else list(form.terms)


def _add_forbidden_pairs(tableau: Tableau, written: Form, form: Form) -> None:
    """What the divergences are on a coupling's forbidden pairs. The form has that sum only as a float."""
    originals, values = {term.name: term.function for term in written.terms}, []
    for term in form.terms:
        if isinstance(term.function, Allowed):
            whole, lost = originals[term.name], ~term.function.in_first
            assert isinstance(whole, functions.Separable)
            zeros = np.zeros(np.count_nonzero(lost))
            values += [
                f.totals(Interval.of(zeros[at]), 1) for f, at in catalogue.pieces(whole.take(lost)).parts
            ]
    require(values, "the objective has a rounded constant")
    one = PendingRows.of("the cost of forbidden pairs", Affine.of(literal(1)), lambda point: total.middle[None])
    total = joined(values).sum()
    add_separable(tableau, catalogue.plain("kink", 0, 1).times(total), one)


def _renyi(T: Transform, prior: Array | None) -> Renyi:
    if prior is None:
        raise Refusal("the prior of a divergence is an unknown")
    return Renyi(float(T.order), float(T.degree), enclosed_number(T.factor), Interval.of(prior).sum())


def _add_renyi_ball(tableau: Tableau, term: Term, ball: DivergenceBall) -> None:
    """T(D) ≤ ρ is D ≤ δ, and δ is no float. So it is wD ≤ δ̂ for the form's float δ̂, and w = δ̂/δ."""
    assert ball.divergence.transform
    T = _renyi(ball.divergence.transform, ball.divergence.parts[0].prior)
    assert isinstance(term.function, Epigraph)
    rho, level = Data("ρ", ball.radius.value), -term.args[1]
    rounded = float(level({})[0])
    is_unchanged = ball.divergence.transform.inverse(rho).value == rounded
    require(is_unchanged, "the radius of a Rényi ball has changed since the solve")
    a, r, delta = Interval.of(T.order), Interval.of(T.degree), rho.value / T.factor
    if T.degree != 1:
        delta = log(1 + (r - 1) * delta) / (r - 1)
    if T.order != 1:
        delta = (exp((a - 1) * delta) - a - (1 - a) * T.prior_mass) / (a * (a - 1))
    require(delta.lo > 0 and rounded > 0, "the radius of a Rényi ball is not clearly positive")
    z = PendingRows.of(ball.name, term.args[0], reader(term.multipliers[0]))
    height = PendingRows.of(f"the level of {ball.name}", level, reader(-term.multipliers[1]))
    found = catalogue.pieces(term.function.h).times(rounded / delta)
    add_separable(tableau, found, z, height, term.args[0])
