"""Solving for a density: solve on a rule, fit the rule to the answer, and repeat until a finer rule agrees."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from divmin.density import checks
from divmin.density.discretisation import Continuum
from divmin.density.failures import Confined, Solved, infeasible, judge_failure
from divmin.density.solution import Law, Pdf
from divmin.duality import frozen, merged
from divmin.expressions import Array, Data, nodes
from divmin.language.lowering import Declaration
from divmin.quadrature import Estimate, Mesh, Rule, refine
from divmin.solve import Options, Outcome, solve
from divmin.solve.attempt import Clock
from divmin.solve.solvers.newton import Newton
from divmin.solve.structure.centring import centred
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units
from divmin.verify import Omitted
from divmin.verify.tolerances import NEGLIGIBLE_MASS

# These steer the search. None decides a status.
MOST_ROUNDS = 60  # Enough for the window to grow a panel at a time to the end of the domain.
MOST_RESTARTS = 6
NEWTON_STEPS = 80
SHARES = (0, 1e-3, 0.03, 0.3, 0.8, 0.97)  # Continuation: the targets keep this share of the last miss.
SMALL_SHARE = 0.1  # With less, the targets are nearly reached and the window need not grow.
MET = 1e-9  # A miss below this share of a row's spread needs no continuation.
ROUGH = 1e-5  # The accuracy of each step of the continuation, and the rounding at which it is hopeless.
USABLE = 1e-3  # A law whose value is less certain than this is no place to continue from.
PRESSED = 1e-3  # With more of its mass beyond the window, a law is pressed against the edge.
SHAPE_ACCURACY = 1e-6  # To which the features alone are resolved, before there is a law.
FINEST = 1e-14  # No sum over a rule is more accurate.
SPARE_ON_INTERVAL, SPARE_ON_BOX = 1e4, 50  # How far below tol a rule aims. Nodes are dear on a box.
NOISE = 1e-13  # A multiplier that moves the scores by less is rounding.
IDLE = (1e-5, 1e-3, 1e-1)  # Shares of tol below which a multiplier is tried at 0, to tame a tail.
CONIC_ZERO = 1e-10  # A conic solver takes a smaller mass for 0.
FEWEST_NODES = 20
SEEN_PRIOR = 1e-8  # The nodes that are kept must hold this share of the prior's largest mass.
UNSEEN = (
    "A feature was 0 wherever it was evaluated. If it is not 0 on some narrow set, narrow the domain around "
    "that set, or use a Distribution on a grid. If it is 0 everywhere, leave it out."
)


def solve_density(declaration: Declaration, options: Options) -> Solved:
    """The finite problem on the last rule, and an outcome that is about the problem in the density."""
    options.resolved(merged(frozen(declaration.form)))
    return Refinement.of(declaration, options).run()


def discretise(declaration: Declaration) -> Declaration:
    """The finite problem on a rule that fits the solution, less the masses that a conic solver takes for 0."""
    parameters = (
        node.source for node in nodes(declaration.form) if isinstance(node, Data) and node.is_parametric
    )
    if any(parameter.value is None for parameter in parameters):
        return declaration
    refinement = Refinement.of(declaration, Options.of(progress=False))
    finite, outcome = refinement.run()
    if outcome.solution is None:
        return replace(finite, notes=(finite.notes[0], *declaration.notes))
    return refinement.continuum.on(*refinement.rule(negligible=CONIC_ZERO))


@dataclass(eq=False)
class Refinement:
    """The state of the iteration.

    Attributes:
        law: the last solution that was found on the mesh.
        thorough: set once the mesh has settled under the quick comparison of rules.
        stages: the solutions whose mass was pressed against the edge of their window.
        directions: multipliers that may separate the targets from the domain.
    """

    continuum: Continuum
    options: Options
    mesh: Mesh
    law: Law | None = None
    thorough: bool = False
    stages: list[Confined] = field(default_factory=list)
    directions: list[Array] = field(default_factory=list)

    @staticmethod
    def of(declaration: Declaration, options: Options) -> Refinement:
        continuum = Continuum(declaration)
        return Refinement(continuum, options, continuum.integral.mesh or continuum.spanning_mesh)

    def run(self) -> Solved:
        axes = np.eye(self.continuum.size)
        self.directions += [*axes, *-axes]
        failures = 0
        for count in range(1, MOST_ROUNDS + 1):
            if self.options.clock.expired:
                return self._unsolved("The time limit was reached. Raise time_limit.")
            if not self.mesh.is_affordable:
                return self._unsolved(f"The next rule would need {self.mesh.grid.size:,} nodes.")
            rule = self.rule()[0]
            self.options.clock.report(f"Rule {count}: {rule.size:,} nodes on {self.mesh}")
            share = self._advance(rule)
            if share != 0 and (found := infeasible(self.continuum, self.options, self.mesh, self.directions)):
                return found
            self.directions.clear()
            if share is None:
                failures += 1
                if failures > MOST_RESTARTS or len(self.stages) > 2:
                    break
                self._start_again(rule, widen=failures > 1)
                continue
            if share and self.law and (self.law.noise > ROUGH or count > MOST_ROUNDS / 2):
                break
            before, estimate = self.mesh, self._fit(share)
            if not share and (estimate.is_endless or estimate.outside > PRESSED):
                self._record(before)
            if estimate.is_endless and not share:
                return self._unsolved("The tail is too heavy: it still carries mass at 10⁷⁷, where rules end.")
            if estimate.has_converged and not share and (found := self._verdict(estimate.outside)):
                return found
        if checks.unseen_rows(self.continuum, self.mesh).any():
            return self._unsolved(UNSEEN)
        return self._unsolved(
            "No density was found that meets the constraints and can be integrated. The targets may be on or "
            "beyond the edge of what densities reach, where a larger ε helps, or there may be no minimiser. "
            "If the law is narrow and far from 0, centre the features, as in (t − c)²."
        )

    @property
    def _accuracy(self) -> float:
        wanted = self.options.tol / (SPARE_ON_INTERVAL if len(self.mesh.axes) == 1 else SPARE_ON_BOX)
        return max(wanted, FINEST, 8 * self.law.noise if self.law else 0)

    def rule(self, negligible: float = NEGLIGIBLE_MASS) -> tuple[Rule, float]:
        """The Gauss nodes without those whose mass is negligible, and the cost that those would have."""
        rule = self.mesh.grid.rule
        kept, rest = self.continuum.usable(rule), 0.0
        if self.law:
            terms = self.law.terms(rule)
            heavy = ~(abs(terms[:, :-1]).max(axis=1) < negligible)
            if self.continuum.integral.is_steep and heavy.sum() >= FEWEST_NODES:
                kept &= heavy
            prior = self.continuum.integral.reference(rule)
            if self.continuum.integral.is_ratio and prior[kept].sum() < SEEN_PRIOR * prior.max():
                kept[prior.argmax()] = True  # The prior's total sets the unit of the value.
            rest = -self.law.scale * float(terms[~kept, -1].sum())
        matters = max(100 * negligible, FINEST / 10) < abs(rest) < np.inf
        return rule.take(kept), rest if matters else 0.0

    def _advance(self, rule: Rule) -> float | None:
        """Solve on the rule, or else for targets that keep a share of the last miss. Returns that share."""
        continuum = self.continuum
        if rule.size < 2:
            return None
        last = self.law or Law.on(continuum, rule, np.zeros(continuum.size))
        miss = continuum.excess(last.residuals[:-1])
        self.directions.append(
            last.whitening.T @ last.whitening @ (miss / last.spreads[:-1]) / last.spreads[:-1]
        )
        if not np.isfinite(miss).all():
            return None
        is_met = np.all(abs(miss) <= MET * last.spreads[:-1])
        for share in SHARES[:1] if is_met else SHARES:
            form = centred(merged(frozen(continuum.on(rule, shift=share * miss).form)))
            newton = Newton(Split(form, Units(form)), Clock(self.options.clock.remaining))
            attempt = newton.solve(continuum.dual_point(last.y), most_steps=NEWTON_STEPS)
            if not attempt.dual:
                continue
            law = Law.on(continuum, rule, continuum.multipliers(attempt.dual[0]))
            off = abs(continuum.excess(law.residuals[:-1] - share * miss))
            weighted_residual = abs(law.y) @ off / law.scale
            if np.all(off <= ROUGH * law.spreads[:-1]) and weighted_residual < USABLE and law.noise < USABLE:
                self.law = law.without_noise(NOISE)
                self.directions.append(law.y)
                return share
            self.directions.append(law.y)
            if attempt.heading:
                self.directions.append(continuum.multipliers(attempt.heading))
        return None

    def _start_again(self, rule: Rule, widen: bool) -> None:
        """Forget the law, and look closely at the features, which may be flat at every node so far."""
        self.law, self.mesh = None, self.mesh.widened(widen)
        if not rule.size or len(self.mesh.axes) > 1:
            return
        flat = Law.on(self.continuum, rule, np.zeros(self.continuum.size))
        for _ in range(12):
            estimate = refine(self.mesh, flat.terms, SHAPE_ACCURACY, thorough=True, grow=False)
            if estimate.has_converged:
                break
            self.mesh = estimate.mesh

    def _fit(self, share: float) -> Estimate:
        """Refines the mesh for the present law, while that has a mass near 1. Returns the first estimate."""
        assert self.law
        estimate = first = self._estimate(self.law, share)
        if not share and (estimate.outside > self._accuracy or not estimate.total[0] < 10):
            for threshold in IDLE:
                law = self.law.without_noise(threshold * self.options.tol)
                if not np.array_equal(law.y, self.law.y) and self._is_tame(trial := self._estimate(law)):
                    self.law, estimate, first = law, trial, trial
                    break
        for _ in range(MOST_ROUNDS):
            is_near = self._is_tame(estimate._replace(outside=0) if 0 < share < SMALL_SHARE else estimate)
            if estimate.has_converged or not is_near or not estimate.mesh.is_affordable:
                break
            self.mesh = estimate.mesh
            estimate = self._estimate(self.law, share)
        self.mesh = estimate.mesh
        return first

    @staticmethod
    def _is_tame(estimate: Estimate) -> bool:
        """Whether the mass is within a factor of 10 of 1, and nearly all in the window."""
        return bool(0.1 < estimate.total[0] < 10 and estimate.outside < 0.03)

    def _estimate(self, law: Law, share: float = 0) -> Estimate:
        """One round of refinement for the law, which is rough if the targets were moved by a share."""
        accuracy = max(self._accuracy, ROUGH) if share else self._accuracy
        return refine(self.mesh, law.terms, accuracy, self.thorough, grow=not 0 < share < SMALL_SHARE)

    def _record(self, mesh: Mesh) -> None:
        assert self.law
        self.stages = [stage for stage in self.stages if stage.width < mesh.width / 1.5]
        self.stages.append(Confined(mesh.width, self.law.errors_on(mesh.grid).value, self.law))

    def _verdict(self, outside: float) -> Solved | None:
        """The verdict on the settled rule, checked on the whole domain. None if the mesh has more to learn."""
        assert self.law
        if (peaks := checks.hidden_peaks(self.law, self.mesh, self._accuracy)).size:
            before = self.mesh
            for peak in peaks:
                self.mesh = self.mesh.cut_at(peak)
            if not (estimate := self._estimate(self.law)).has_converged:
                self.mesh = estimate.mesh
                return None
            self.mesh = before
        if not self.thorough:
            self.thorough = True
            if not (estimate := self._fit(0)).has_converged:
                return None
            outside = estimate.outside
        self.stages.clear()
        return self._solve_on_last_rule(self.law.y, outside)

    def _solve_on_last_rule(self, start: Array, outside: float) -> Solved:
        """The checker judges the finite problem, and is told how far an independent rule disagrees with it."""
        continuum, options, tol = self.continuum, self.options, self.options.tol
        rule, rest = self.rule()
        finite = continuum.on(rule, rest)
        method = "newton" if options.method == "auto" else options.method
        inner = replace(options, method=method, tol=tol / 100 if method == "greedy" else tol)
        outcome = solve(finite.form, inner, continuum.dual_point(start))
        if outcome.solution is None or outcome.verdict.gap is None:
            return self._unsolved("The rule settled, but the problem on it was not solved to tol.", outcome)
        y = np.where(start == 0, 0, continuum.multipliers(outcome.solution))
        law, finer = Law.on(continuum, rule, y), self.mesh.finer
        value, gap, residual = law.errors_on(finer)
        change, residual = abs(value - outcome.verdict.gap.primal) / law.scale, residual + outside
        report = (
            f"On an independent rule of {finer.size:,} nodes the value moves by {change:.1e}, the gap is "
            f"{gap:.1e} and the moments are off by {residual:.1e}."
        )
        blind_spot = self._blind_spot(law, rule)
        error = np.inf if blind_spot else float(np.max([change, gap, residual]))
        judged = outcome.given(Omitted(error, checks.holds_throughout(continuum, self.mesh, rule, outcome)))
        if judged.solution is None:
            why = f"{report} That is more than tol."
            if law.noise > tol / 10:
                why += " Rounding in the features is the limit: centre them, as in (t − c)²."
            return self._unsolved(blind_spot or why, outcome)
        readers = ((continuum.density, Pdf(law).read), *finite.readers)
        expectation = partial(law.expectation, self.mesh)
        finite = replace(finite, readers=readers, expectation=expectation, notes=(*finite.notes, report))
        return finite, replace(judged, solution=judged.solution | continuum.dual_point(y))

    def _blind_spot(self, law: Law, rule: Rule) -> str:
        """Why no rule can show how much is left out, if that is so."""
        if not np.all(self.mesh.grid.tabulated(law.scores) < np.inf):
            return f"A feature is not finite somewhere in {self.mesh}."
        if checks.outruns_prior(law, rule):
            return "The tilt outgrows the prior where that underflows to 0. There may be no minimiser."
        return UNSEEN if checks.unseen_rows(self.continuum, self.mesh).any() else ""

    def _unsolved(self, why: str, last: Outcome | None = None) -> Solved:
        return judge_failure(self.continuum, self.options, self.stages, why, last)
