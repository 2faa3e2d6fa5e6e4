"""The duality gap and the residuals, evaluated in NumPy from points alone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from divmin.duality import EPSILON, Duality, Form, Units
from divmin.expressions import Array, Point


class Evaluation(NamedTuple):
    """A point of one side. Each term is valued at the nearest point of its domain; the rest is ``excess``."""

    point: Point
    cost: float
    values: list[float]
    arguments: list[Array]
    excesses: list[Array]


def evaluate(form: Form, point: Point) -> Evaluation | None:
    """None if the point or its cost is not finite."""
    with np.errstate(all="ignore"):
        if not all(np.isfinite(point[x]).all() for x in form.variables if x in point):
            return None
        point = form.clipped(point)
        raw = [term.argument(point) for term in form.terms]
        if not all(np.isfinite(z).all() for z in raw):
            return None
        arguments = [term.function.domain.retract(z) for term, z in zip(form.terms, raw, strict=True)]
        values = [term.function(z) for term, z in zip(form.terms, arguments, strict=True)]
        cost = sum(values) + sum(pairing(point) for pairing in form.pairings)
        excesses = [_excess(z, inside) for z, inside in zip(raw, arguments, strict=True)]
    return Evaluation(point, float(cost), values, arguments, excesses) if np.isfinite(cost) else None


def _excess(z: Array, inside: Array) -> Array:
    return np.broadcast_to(0.0, z.shape) if inside is z else abs(z - inside)


@dataclass(frozen=True, eq=False)
class Bracket:
    """A primal and a dual point, with every way in which they fall short of an optimal pair.

    Attributes:
        gap: the difference of the two values, with their rounding added.
        primal_residual: the worst violation in its row's unit, or the worth of all at the dual's prices.
        dual_residual: the worth of the dual's violations at the primal's prices.
        link: f(p) + f*(s) − ⟨s, p⟩ of the own terms, which is 0 exactly where p = ∇f*(s).
        scale: what the gap, the worths and the link are relative to.
    """

    primal: Evaluation
    dual: Evaluation
    gap: float
    primal_residual: float
    dual_residual: float
    link: float
    scale: float

    @property
    def error(self) -> float:
        errors = [self.gap, self.primal_residual, self.dual_residual, self.link]
        return float(np.nan_to_num(np.max(errors), nan=np.inf))


def violation(form: Form, units: Units, primal: Evaluation) -> float:
    """The worst residual in its row's unit, beyond what rounding explains."""
    worst = 0.0
    for term, excess in zip(form.terms, primal.excesses, strict=True):
        if excess.any():
            worst = max(worst, np.max((excess - units.rounding(term)) / units.rows(term.args)))
    return float(worst)


def bracket(duality: Duality, units: Units, primal: Evaluation, dual: Evaluation) -> Bracket:
    form, multipliers = duality.primal, duality.completed(dual.point)
    scale = max(abs(primal.cost), min(1.0, units.value), 1e-6 * units.value)
    conjugates = {id(term.multipliers): k for k, term in enumerate(duality.dual.terms)}
    own = [form.own(x) for x in form.variables]
    magnitude, worth, link = float(np.sum(np.abs(primal.values + dual.values))), 0.0, 0.0
    for k, term in enumerate(form.terms):
        if term in own and (j := conjugates.get(id(term.args))) is not None:
            link += abs(primal.values[k] + dual.values[j] - float(primal.arguments[k] @ dual.arguments[j]))
        if term not in own or primal.excesses[k].any():
            y = abs(term.multiplier(multipliers))
            worth += float(y @ primal.excesses[k])
            magnitude += float(y @ (units.rows(term.args) + abs(primal.arguments[k])))
    dual_worth = sum(
        float(excess @ (abs(term.multiplier(primal.point)) + units.rows(term.multipliers)))
        for term, excess in zip(duality.dual.terms, dual.excesses, strict=True)
        if excess.any()
    )
    gap = abs(primal.cost + dual.cost) + 4 * EPSILON * magnitude
    residual = max(violation(form, units, primal), worth / scale)
    return Bracket(primal, dual, gap / scale, residual, dual_worth / scale, link / scale, scale)


@dataclass(eq=False)
class Ledger:
    """The best pair among all the candidates offered so far, and the routes that brought its points."""

    duality: Duality
    units: Units
    best: Bracket | None = None
    primals: list[tuple[Evaluation, str]] = field(default_factory=list)
    duals: list[tuple[Evaluation, str]] = field(default_factory=list)
    routes: tuple[str, str] = ("", "")

    @property
    def error(self) -> float:
        return self.best.error if self.best else np.inf

    @property
    def nearest(self) -> Point | None:
        """The primal point to start a witness from."""
        if self.best:
            return self.best.primal.point
        return self.primals[-1][0].point if self.primals else None

    def offer(self, route: str, primal: Iterable[Point] = (), dual: Iterable[Point] = ()) -> None:
        """Try every new pair. Below the noise of rounding, a later pair is taken to be the better."""
        new_primals = [(p, route) for point in primal if (p := evaluate(self.duality.primal, point))]
        new_duals = [(d, route) for point in dual if (d := evaluate(self.duality.dual, point))]
        pairs = [(p, d) for p in self.primals for d in new_duals]
        self.primals += new_primals
        self.duals += new_duals
        pairs += [(p, d) for p in new_primals for d in self.duals]
        with np.errstate(all="ignore"):
            for (p, primal_route), (d, dual_route) in pairs:
                candidate = bracket(self.duality, self.units, p, d)
                if self.best is None or candidate.error < max(self.error, 1e-13):
                    self.best, self.routes = candidate, (primal_route, dual_route)
