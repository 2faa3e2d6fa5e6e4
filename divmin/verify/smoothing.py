"""The least feasible radius by Newton's method: the residual is penalised ever more beside an entropy."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from divmin.duality import Form, Split, Term, Units
from divmin.duality.split import Block
from divmin.functions import Ball, Box, Function, NormPower, Perspective, Simplex, normalised, restricted
from divmin.functions.generators.entropies import NEG_ENTROPY
from divmin.functions.generators.powers import HALF_SQUARE
from divmin.functions.norms import Lp, Norm
from divmin.linear import Affine, Matrix
from divmin.solvers import Clock, Newton, needs_matrix, obstacle
from divmin.symbols import Data, Point, Variable, literal
from divmin.verify.gap import evaluate, violation

MOST_STAGES = 20


def least_radius_by_newton(split: Split, balls: list[Term], clock: Clock) -> float | None:
    """The least ε that makes the problem feasible as the radius of one ball, or as a bound on every row.

    The minimiser of entropy + λ‖r‖² has ‖r‖ = ε + O(1/λ), and its multipliers become linear in λ.
    """
    norm = ball.norm if len(balls) == 1 and isinstance(ball := balls[0].function, Ball) else Lp(np.inf)
    others = tuple(term for term in split.form.terms if term not in balls)
    own = [_entropy(split, block) for block in split.blocks]
    if not all(own):
        return None
    fixed = (*filter(None, own), *(term for term in others if term in split.coupling))
    scale = norm(np.concatenate([split.units.rows(term.args) for term in balls]))
    bound, rows = _bounded(balls, norm, scale) if norm.is_maximum else (None, ())
    known = {x: unit for x, _, _, unit in split.blocks} | ({bound.args[0].variables[0]: 1.0} if bound else {})
    units, memo = None, {}
    radii: list[float] = []
    duals: list[Point] = []
    for stage in range(MOST_STAGES):
        clock.report(f"finding the smallest feasible ε, stage {stage + 1}", 0.9)
        k = 1 if norm.is_polyhedral else 2
        penalty = bound or replace(balls[0], function=NormPower(norm, literal(scale**-k), k))
        form = Form((*fixed, *rows, replace(penalty, function=penalty.function.times(literal(10.0**stage)))))
        smoothed = Split(form, units := units or Units(form, known), memo)
        if obstacle(form) or smoothed.is_wide and needs_matrix(form):
            return None
        start = {y: v + 10 * (v - duals[-2][y]) for y, v in duals[-1].items()} if stage > 1 else None
        quiet = replace(clock, listener=Clock().listener)
        attempt = Newton(smoothed, quiet).solve(start or next(iter(duals), None), most_steps=60)
        found = evaluate(Form(others), attempt.primal[-1]) if attempt.status.startswith("converged") else None
        if not found:
            break
        duals.append(attempt.dual[0])
        if violation(Form(others), split.units, found) <= 1e-9:
            radii.append(
                norm(np.concatenate([term.argument(attempt.primal[-1] | found.point) for term in balls]))
            )
        if len(radii) > 2 and abs(radii[-2] - radii[-1]) <= 1e-7 * radii[-1] + 1e-13 * scale:
            return min(radii)
    return min(radii) if len(radii) > 2 and abs(radii[-2] - radii[-1]) <= 1e-4 * radii[-1] else None


def _entropy(split: Split, block: Block) -> Term | None:
    """A strictly convex function on the variable's own set, of size 1."""
    x, domain, _, unit = block
    box = domain.box if isinstance(domain, Simplex) else domain
    if not isinstance(box, Box):
        return None
    h = NEG_ENTROPY if np.all(box.lower.value >= 0) else HALF_SQUARE
    f: Function = restricted(Perspective(h, literal(unit)).times(literal(1 / (unit * x.size))), box)
    if isinstance(domain, Simplex):
        f = normalised(f, domain.sums, domain.mass)  # type: ignore[arg-type]
    return Term.of(f, Affine.of(x), "s", sign=1)


def _bounded(balls: list[Term], norm: Norm, scale: float) -> tuple[Term, tuple[Term, ...]]:
    """½t² for a new variable t, and rows which say that the largest residual is at most t times the scale."""
    t, rows = Variable("t", 1), []
    for term in balls:
        reach = Affine.of(t).through(Matrix(Data("𝟙", (scale / norm.axis_lengths(term.size))[:, None])))
        rows += [Term.of(Box.between(0, np.inf), reach + term.args[0].times(sign), "ν") for sign in (1, -1)]
    return Term.of(HALF_SQUARE, Affine.of(t), "s", sign=1), tuple(rows)
