"""Solving for a density: solve on a rule, fit the rule to the answer, and repeat until a finer rule agrees."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from divmin.continuum import checks
from divmin.continuum.discretisation import Continuum
from divmin.continuum.failures import Outcome, infeasible, unsolved
from divmin.continuum.law import Law, Pdf
from divmin.duality import Split, Units, centred, frozen, merged
from divmin.expressions import Array, Data, nodes
from divmin.language.lowering import Declaration
from divmin.pipeline.settings import Settings
from divmin.pipeline.verdict import Status, Verdict, reach_verdict
from divmin.quadrature import Mesh, Rule, Survey, surveyed
from divmin.solvers import Clock, Newton
from divmin.verify import Decision, Standing

MOST_ROUNDS = 60
SHARES = (0, 1e-3, 0.03, 0.3, 0.8, 0.97)


def settled(declaration: Declaration, settings: Settings) -> Outcome:
    """The finite problem on the last rule, and a verdict that is about the problem in the density."""
    settings.resolved(merged(frozen(declaration.form)))
    return Refinement.of(declaration, settings).run()


def shown(declaration: Declaration) -> Declaration:
    """The finite problem on a rule that fits the solution, less the masses that a conic solver takes for 0."""
    parameters = (
        node.source for node in nodes(declaration.form) if isinstance(node, Data) and node.is_parametric
    )
    if any(parameter.value is None for parameter in parameters):
        return declaration
    refinement = Refinement.of(declaration, Settings.of(progress=False))
    finite, verdict = refinement.run()
    if verdict.solution is None:
        return replace(finite, notes=(finite.notes[0], *declaration.notes))
    return refinement.continuum.on(*refinement.rule(negligible=1e-10))


@dataclass(eq=False)
class Refinement:
    """The mesh, the last law that was found on it, and the windows against whose edge the mass was pressed."""

    continuum: Continuum
    settings: Settings
    mesh: Mesh
    law: Law | None = None
    thorough: bool = False
    stages: list[checks.Stage] = field(default_factory=list)
    headings: list[Array] = field(default_factory=list)

    @staticmethod
    def of(declaration: Declaration, settings: Settings) -> Refinement:
        continuum = Continuum(declaration)
        return Refinement(continuum, settings, continuum.integral.mesh or continuum.spanning_mesh)

    def run(self) -> Outcome:
        axes = np.eye(self.continuum.size)
        self.headings += [*axes, *-axes]
        failures = 0
        for count in range(1, MOST_ROUNDS + 1):
            if self.settings.clock.expired:
                return self._unsolved("The time limit was reached. Raise time_limit.")
            if not self.mesh.is_affordable:
                return self._unsolved(f"The next rule would need {self.mesh.grid.size:,} nodes.")
            rule = self.rule()[0]
            self.settings.clock.report(f"Rule {count}: {rule.size:,} nodes on {self.mesh}")
            share = self._advance(rule)
            if share != 0 and (outcome := infeasible(self.continuum, self.settings, self.mesh, self.headings)):
                return outcome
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
            if survey.settled and not share and (outcome := self._judged(survey.outside)):
                return outcome
        return self._unsolved(
            "No density was found that meets the constraints and can be integrated. The targets may be on or "
            "beyond the edge of what densities reach, where a larger ε helps, or there may be no minimiser. "
            "If the law is narrow and far from 0, centre the features, as in (t − c)²."
        )

    @property
    def _accuracy(self) -> float:
        wanted = self.settings.tol / (1e4 if len(self.mesh.axes) == 1 else 50)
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
            newton = Newton(Split(form, Units(form)), Clock(self.settings.clock.remaining))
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
                law = self.law.without_noise(threshold * self.settings.tol)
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

    def _judged(self, outside: float) -> Outcome | None:
        """The verdict on the settled rule, checked on the whole domain. None if the mesh has more to learn."""
        assert self.law
        continuum, settings, tol = self.continuum, self.settings, self.settings.tol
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
        method = "newton" if settings.method == "auto" else settings.method
        inner = replace(settings, method=method, tol=tol / 100 if method == "greedy" else tol)
        verdict = reach_verdict(finite.form, inner, continuum.dual_point(self.law.y))
        if verdict.status not in (Status.VERIFIED, Status.DEGENERATE):
            return self._unsolved("The rule settled, but the problem on it was not solved to tol.", verdict)
        assert verdict.solution and verdict.bracket
        y = np.where(self.law.y == 0, 0, continuum.multipliers(verdict.solution))
        law, finer = Law.on(continuum, rule, y), self.mesh.finer
        value, gap, residual = law.audit(finer)
        change, residual = abs(value - verdict.bracket.primal.cost) / law.scale, residual + outside
        report = (
            f"On an independent rule of {finer.size:,} nodes the value moves by {change:.1e}, the gap is "
            f"{gap:.1e} and the moments are off by {residual:.1e}."
        )
        if not max(change, gap, residual) <= tol:
            why = f"{report} That is more than tol."
            if law.noise > tol / 10:
                why += " Rounding in the features is the limit: centre them, as in (t − c)²."
            return self._unsolved(why, verdict)
        if not np.all(self.mesh.grid.tabulated(law.scores) < np.inf):
            return self._unsolved(f"A feature is not finite somewhere in {self.mesh}.", verdict)
        if checks.outruns_prior(law, rule):
            why = "The tilt outgrows the prior where that underflows to 0. There may be no minimiser."
            return self._unsolved(why, verdict)
        if verdict.decision.holds and not checks.holds_throughout(continuum, self.mesh, rule, verdict.decision):
            undecided = Decision(Standing.UNDECIDED, verdict.decision.split)
            verdict = replace(verdict, status=Status.DEGENERATE, decision=undecided)
        readers = ((continuum.density, lambda _: Pdf(law)), *finite.readers)
        expectation = partial(law.expectation, self.mesh)
        finite = replace(finite, readers=readers, expectation=expectation, notes=(*finite.notes, report))
        return finite, replace(verdict, solution=verdict.solution | continuum.dual_point(y))  # type: ignore[operator]

    def _unsolved(self, why: str, last: Verdict | None = None) -> Outcome:
        return unsolved(self.continuum, self.settings, self.stages, why, last)
