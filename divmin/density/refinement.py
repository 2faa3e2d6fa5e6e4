"""Solving for a density: solve on a rule, fit the rule to the answer, and repeat until a finer rule agrees."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from divmin.density import checks
from divmin.density.discretisation import Continuum
from divmin.density.failures import Solved, infeasible, unsolved
from divmin.density.solution import Law, Pdf
from divmin.duality import frozen, merged
from divmin.expressions import Array, Data, nodes
from divmin.language.lowering import Declaration
from divmin.quadrature import Mesh, Rule, Survey, surveyed
from divmin.solve import Options, Outcome, solve
from divmin.solve.attempt import Clock
from divmin.solve.solvers.newton import Newton
from divmin.solve.structure.centring import centred
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units
from divmin.verify import Omitted

MOST_ROUNDS = 60
SHARES = (0, 1e-3, 0.03, 0.3, 0.8, 0.97)
UNSEEN = (
    "A feature was 0 wherever it was evaluated. If it is not 0 on some narrow set, narrow the domain around "
    "that set, or use a Distribution on a grid. If it is 0 everywhere, leave it out."
)


def settled(declaration: Declaration, options: Options) -> Solved:
    """The finite problem on the last rule, and an outcome that is about the problem in the density."""
    options.resolved(merged(frozen(declaration.form)))
    return Refinement.of(declaration, options).run()


def shown(declaration: Declaration) -> Declaration:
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
    return refinement.continuum.on(*refinement.rule(negligible=1e-10))


@dataclass(eq=False)
class Refinement:
    """The mesh, the last law that was found on it, and the windows against whose edge the mass was pressed."""

    continuum: Continuum
    options: Options
    mesh: Mesh
    law: Law | None = None
    thorough: bool = False
    stages: list[checks.Stage] = field(default_factory=list)
    headings: list[Array] = field(default_factory=list)

    @staticmethod
    def of(declaration: Declaration, options: Options) -> Refinement:
        continuum = Continuum(declaration)
        return Refinement(continuum, options, continuum.integral.mesh or continuum.spanning_mesh)

    def run(self) -> Solved:
        axes = np.eye(self.continuum.size)
        self.headings += [*axes, *-axes]
        failures = 0
        for count in range(1, MOST_ROUNDS + 1):
            if self.options.clock.expired:
                return self._unsolved("The time limit was reached. Raise time_limit.")
            if not self.mesh.is_affordable:
                return self._unsolved(f"The next rule would need {self.mesh.grid.size:,} nodes.")
            rule = self.rule()[0]
            self.options.clock.report(f"Rule {count}: {rule.size:,} nodes on {self.mesh}")
            share = self._advance(rule)
            if share != 0 and (found := infeasible(self.continuum, self.options, self.mesh, self.headings)):
                return found
            self.headings.clear()
            if share is None:
                if (failures := failures + 1) > 6 or len(self.stages) > 2:
                    break
                self._start_again(rule, widen=failures > 1)
                continue
            if share and self.law and (self.law.noise > 1e-5 or count > MOST_ROUNDS / 2):
                break
            before, survey = self.mesh, self._fit(share)
            if not share and (survey.endless or survey.outside > 1e-3):
                self._record(before)
            if survey.endless and not share:
                return self._unsolved("The tail is too heavy: it still carries mass at 10⁷⁷, where rules end.")
            if survey.settled and not share and (found := self._judged(survey.outside)):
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
        wanted = self.options.tol / (1e4 if len(self.mesh.axes) == 1 else 50)
        return max(wanted, 1e-14, 8 * self.law.noise if self.law else 0)

    def rule(self, negligible: float = 1e-20) -> tuple[Rule, float]:
        """The Gauss nodes without those whose mass is negligible, and the cost that those would have."""
        rule = self.mesh.grid.rule
        kept, rest = self.continuum.usable(rule), 0.0
        if self.law:
            terms = self.law.terms(rule)
            heavy = ~(abs(terms[:, :-1]).max(axis=1) < negligible)
            kept &= heavy | (not self.continuum.integral.is_steep or heavy.sum() < 20)
            prior = self.continuum.integral.reference(rule)
            if self.continuum.integral.is_ratio and prior[kept].sum() < 1e-8 * prior.max():
                kept[prior.argmax()] = True  # The prior's total sets the unit of the value.
            rest = -self.law.scale * float(terms[~kept, -1].sum())
        return rule.take(kept), rest if max(100 * negligible, 1e-15) < abs(rest) < np.inf else 0.0

    def _advance(self, rule: Rule) -> float | None:
        """Solve on the rule, or else for targets that keep a share of the last miss. Returns that share."""
        continuum = self.continuum
        if rule.size < 2:
            return None
        last = self.law or Law.on(continuum, rule, np.zeros(continuum.size))
        miss = continuum.excess(last.residuals[:-1])
        self.headings.append(last.whitening.T @ last.whitening @ (miss / last.spreads[:-1]) / last.spreads[:-1])
        is_met = np.all(abs(miss) <= 1e-9 * last.spreads[:-1])
        for share in SHARES[: 1 if is_met else None] if np.isfinite(miss).all() else ():
            form = centred(merged(frozen(continuum.on(rule, shift=share * miss).form)))
            newton = Newton(Split(form, Units(form)), Clock(self.options.clock.remaining))
            attempt = newton.solve(continuum.dual_point(last.y), most_steps=80)
            if not attempt.dual:
                continue
            law = Law.on(continuum, rule, continuum.multipliers(attempt.dual[0]))
            off = abs(continuum.excess(law.residuals[:-1] - share * miss))
            worth = abs(law.y) @ off / law.scale
            if np.all(off <= 1e-5 * law.spreads[:-1]) and worth < 1e-3 and law.noise < 1e-3:
                self.law = law.without_noise(1e-13)
                self.headings.append(law.y)
                return share
            self.headings += [law.y, *([continuum.multipliers(attempt.heading)] if attempt.heading else [])]
        return None

    def _start_again(self, rule: Rule, widen: bool) -> None:
        """Forget the law, and look closely at the features, which may be flat at every node so far."""
        self.law, self.mesh = None, self.mesh.widened(widen)
        if not rule.size or len(self.mesh.axes) > 1:
            return
        flat = Law.on(self.continuum, rule, np.zeros(self.continuum.size))
        for _ in range(12):
            if (survey := surveyed(self.mesh, flat.terms, 1e-6, thorough=True, grow=False)).settled:
                break
            self.mesh = survey.mesh

    def _fit(self, share: float) -> Survey:
        """Fit the mesh to the law for as long as the law is nearly right. Returns the first survey."""
        assert self.law
        exact = not share
        survey = first = self._survey(self.law, share)
        if exact and (survey.outside > self._accuracy or not survey.total[0] < 10):
            for threshold in (1e-5, 1e-3, 1e-1):
                law = self.law.without_noise(threshold * self.options.tol)
                if not np.array_equal(law.y, self.law.y) and self._is_tame(trial := self._survey(law)):
                    self.law, survey, first = law, trial, trial
                    break
        for _ in range(60):
            is_near = self._is_tame(survey._replace(outside=0) if 0 < share < 0.1 else survey)
            if survey.settled or not is_near or not survey.mesh.is_affordable:
                break
            self.mesh = survey.mesh
            survey = self._survey(self.law, share)
        self.mesh = survey.mesh
        return first

    @staticmethod
    def _is_tame(survey: Survey) -> bool:
        return bool(0.1 < survey.total[0] < 10 and survey.outside < 0.03)

    def _survey(self, law: Law, share: float = 0) -> Survey:
        """Moved targets need less accuracy, and a wider window only if they could hardly be moved."""
        accuracy = max(self._accuracy, 1e-5 * bool(share))
        return surveyed(self.mesh, law.terms, accuracy, self.thorough, grow=not 0 < share < 0.1)

    def _record(self, mesh: Mesh) -> None:
        assert self.law
        self.stages = [stage for stage in self.stages if stage.width < mesh.width / 1.5]
        self.stages.append(checks.Stage(mesh.width, self.law.audit(mesh.grid).value, self.law))

    def _judged(self, outside: float) -> Solved | None:
        """The verdict on the settled rule, checked on the whole domain. None if the mesh has more to learn."""
        assert self.law
        continuum, options, tol = self.continuum, self.options, self.options.tol
        if (peaks := checks.hidden_peaks(self.law, self.mesh, self._accuracy)).size:
            before = self.mesh
            for peak in peaks:
                self.mesh = self.mesh.cut_at(peak)
            if not (survey := self._survey(self.law)).settled:
                self.mesh = survey.mesh
                return None
            self.mesh = before
        if not self.thorough:
            self.thorough = True
            if not (survey := self._fit(0)).settled:
                return None
            outside = survey.outside
        self.stages.clear()
        rule, rest = self.rule()
        finite = continuum.on(rule, rest)
        method = "newton" if options.method == "auto" else options.method
        inner = replace(options, method=method, tol=tol / 100 if method == "greedy" else tol)
        outcome = solve(finite.form, inner, continuum.dual_point(self.law.y))
        if outcome.solution is None or outcome.verdict.gap is None:
            return self._unsolved("The rule settled, but the problem on it was not solved to tol.", outcome)
        y = np.where(self.law.y == 0, 0, continuum.multipliers(outcome.solution))
        law, finer = Law.on(continuum, rule, y), self.mesh.finer
        value, gap, residual = law.audit(finer)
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
        return unsolved(self.continuum, self.options, self.stages, why, last)
