"""The search for a certificate: which of the solver's points are tried, and in which order."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Point
from divmin.language.inputs import require_unchanged
from divmin.language.lowering import Declaration
from divmin.proof.checker import Findings, ProofCertificate, ProofChecker
from divmin.proof.prover.reading import read
from divmin.proof.prover.tableau import Tableau
from divmin.proof.prover.witnesses import dual_witness, primal_witness
from divmin.proof.refusal import Refusal, require
from divmin.proof.theorem import Proof
from divmin.solve import Outcome
from divmin.verify import Status

# An exactly feasible point that costs more than the solver's, by this share of its scale, is not near it.
FAR = 1e-5
# The scale of a problem whose terms all vanish at the solution.
LEAST_SCALE = 1e-7


def prove(declaration: Declaration, outcome: Outcome) -> Proof:
    """It never raises for want of a proof."""
    with np.errstate(all="ignore"):
        try:
            require_unchanged(outcome.form)
            statement, tableau = read(declaration, outcome.form)
            search = ProofSearch(ProofChecker(statement), tableau)
        except (Refusal, ModelError) as refusal:
            return Proof(None, Findings(), str(refusal).rstrip("."))
        search.run(outcome)
        return Proof(search.certificate, search.findings, search.reason)


class ProofSearch:
    """Holds the best witnesses so far, all of which the checker has accepted."""

    def __init__(self, checker: ProofChecker, tableau: Tableau) -> None:
        self.checker, self.tableau = checker, tableau
        self.certificate, self.reason = ProofCertificate(checker.statement), ""

    @property
    def findings(self) -> Findings:
        return self.checker.findings(self.certificate)

    def run(self, outcome: Outcome) -> None:
        points = outcome.certificate
        if outcome.status is Status.UNBOUNDED:
            self.reason = "unboundedness is not among the things that the checker proves"
            return
        steps = [self._separate] if points.separation and not outcome.status.has_solution else []
        for step in steps + [self._bound_above, self._bound_below] * (outcome.status is not Status.INFEASIBLE):
            try:
                step(outcome)
            except Refusal as refusal:
                self.reason = self.reason or str(refusal)
            if self.certificate.separation:
                return
        if self.certificate.primal and not self.findings.is_qualified and points.interior:
            with suppress(Refusal):
                self._qualify(points.interior)

    def _separate(self, outcome: Outcome) -> None:
        y = self.tableau.dual(outcome.certificate.separation or {}, self.checker.statement.A)
        self.certificate = ProofCertificate(
            self.checker.statement, separation=dual_witness(self.checker, y, False)
        )

    def _bound_above(self, outcome: Outcome) -> None:
        require(outcome.certificate.primal is not None, "the solve found no feasible point")
        witness, relaxation = primal_witness(
            self.checker, self.tableau.primal(outcome.certificate.primal or {}, self.checker.statement.A)
        )
        cost, gap = self.checker.feasible(witness, relaxation).cost, outcome.verdict.gap
        if gap and outcome.status.has_solution:
            require(
                cost - gap.primal <= FAR * max(gap.scale, abs(gap.primal), LEAST_SCALE),
                f"the exactly feasible point that was found costs {cost:.7g}, not {gap.primal:.7g}. Some "
                "constraints are so nearly dependent that their last digits decide the value",
            )
        self.certificate = replace(self.certificate, primal=witness, relaxation=relaxation)

    def _bound_below(self, outcome: Outcome) -> None:
        point = outcome.solution or outcome.certificate.dual
        require(point is not None, "the solve found no multipliers")
        witness = dual_witness(
            self.checker, self.tableau.dual(point or {}, self.checker.statement.A), with_objective=True
        )
        self.certificate = replace(self.certificate, dual=witness)

    def _qualify(self, interior: Point) -> None:
        witness, _ = primal_witness(
            self.checker, self.tableau.primal(interior, self.checker.statement.A), self.certificate.relaxation
        )
        self.certificate = replace(self.certificate, interior=witness)
