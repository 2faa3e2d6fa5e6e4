"""One candidate against the derived dual, on one set of data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from divmin.crosscheck import counterexamples, diagnosis
from divmin.crosscheck.alignment import Alignment
from divmin.crosscheck.answer import Check, Counterexample, Finding
from divmin.crosscheck.comparison import Comparison
from divmin.crosscheck.counterexamples import Witness
from divmin.crosscheck.diagnosis import Diagnosis
from divmin.crosscheck.matching import Matching, matchings
from divmin.crosscheck.optima import Optima, Standing
from divmin.crosscheck.programs import Program
from divmin.crosscheck.reference import Reference
from divmin.crosscheck.wording import Wording
from divmin.printing import display

MOST_DIAGNOSED = 3


@dataclass(frozen=True, eq=False)
class Trial:
    """``given`` is the matching of variables, where the way in which the candidate was written settles it."""

    reference: Reference
    candidate: Program
    wording: Wording
    given: Matching | None = None

    def check(self) -> Check:
        """Look for a convention under which the functions agree, or else for the slips that keep them apart."""
        optima = self._optima
        if not self.reference.program.variables and optima.standing is Standing.LEVEL:
            reason = "The derived dual is one number, and it has that value."
            return self._answer(
                "equivalent" if self.wording.is_negated else "correct", reason, self._conventions(None)
            )
        found = [self.given] if self.given else matchings(self.reference, self.candidate, optima.found.values)
        tried: list[Alignment] = []
        for _, group in groupby(found, key=lambda matching: matching.size):
            alignments = []
            for matching in group:
                alignments.append(
                    Alignment.of(optima, matching, list(map(self.wording.quoted, matching.theirs)))
                )
                if not optima.excess and (comparison := alignments[-1].agreement()):
                    return self._agreed(comparison)
            tried += (alignments := alignments[: max(MOST_DIAGNOSED - len(tried), 0)])
            if exact := self._cheapest(alignments, diagnosis.exact):
                vague = self._cheapest(alignments, self._located) if exact.cost > 3 else None
                return self._diagnosed(vague if vague and vague.cost < exact.cost else exact, tried)
        vague = self._cheapest(tried, self._located)
        return self._diagnosed(vague, tried) if vague else self._by_optimum()

    @cached_property
    def _optima(self) -> Optima:
        return Optima(self.reference, self.candidate)

    def _located(self, comparisons: list[Comparison], wording: Wording) -> Diagnosis | None:
        return diagnosis.located(comparisons, wording, may_be_all=self._is_off)

    @property
    def _is_off(self) -> bool:
        """Whether the optimum alone shows that something is amiss. A candidate that is not concave is."""
        is_unknown = self._optima.standing is Standing.UNKNOWN
        return not self.candidate.is_concave if is_unknown else self._optima.standing is not Standing.LEVEL

    def _cheapest(
        self, alignments: list[Alignment], search: Callable[..., Diagnosis | None]
    ) -> Diagnosis | None:
        best = None
        for each in alignments:
            found = search(each.comparisons, self.wording)
            if found and self._is_credible(found) and (best is None or found.cost < best.cost):
                best = found
            if best and best.cost < 2:
                break
        return best

    def _is_credible(self, found: Diagnosis) -> bool:
        """Slips that cancel at the optimum are less likely than a change of variables that we do not know."""
        if self._is_off or found.is_exact and found.cost < 2.2:
            return True
        cancels = any(finding.kind == "constant" for finding in found.findings)
        return bool(self.given) and not cancels and found.comparison.convention.cost < 1

    def _agreed(self, comparison: Comparison) -> Check:
        count = len(comparison.survey.inside)
        differences = self._conventions(comparison)
        lead = "Up to a convention it" if differences else "It"
        reason = f"{lead} agrees with the derived dual in value at {count} points, and has the same domain."
        return self._answer("equivalent" if differences else "correct", reason, differences)

    def _diagnosed(self, found: Diagnosis, alignments: list[Alignment]) -> Check:
        comparison, standing = found.comparison, self._optima.standing
        best = next(each.best for each in alignments if each.theirs is comparison.theirs)
        target = self.reference.optimum + self.reference.slack
        witness = counterexamples.above(comparison, best, target)
        if not (witness and witness.theirs > target):
            is_trusted = found.is_exact or self.given or standing is not Standing.BELOW
            witness = self._optima.excess or (witness if is_trusted else None)
        differences, findings = self._conventions(comparison), found.findings
        if standing is Standing.EMPTY:
            return self._answer("wrong", "It is infeasible.", differences, findings, Witness({}, -np.inf))
        if witness and witness.theirs > target:
            return self._answer(
                "wrong", f"It {self._beats} the primal optimum.", differences, findings, witness
            )
        if witness:
            reason = f"It {self._beats} the dual function, and so the primal optimum for some other target."
            return self._answer("wrong", reason, differences, findings, witness)
        if standing is Standing.LEVEL and counterexamples.is_gauge(comparison, self.reference.slack):
            differences.append("the multipliers are not unique, and you choose among them")
            return self._answer("equivalent", "It reaches the optimum for every target tried.", differences)
        witness = counterexamples.below(comparison) or (
            self._optima.best if standing is Standing.BELOW else None
        )
        if not witness:
            return self._by_optimum()
        where = (
            "short of the optimum" if standing is Standing.BELOW else "would fall short for some other target"
        )
        return self._answer(
            "loose", f"It is a valid bound wherever tried, but {where}.", differences, findings, witness
        )

    def _by_optimum(self) -> Check:
        differences, unexplained = self._conventions(None), " No single slip explains it."
        match self._optima.standing:
            case Standing.ABOVE:
                reason = f"It {self._beats} the primal optimum.{unexplained}"
                return self._answer("wrong", reason, differences, witness=self._optima.excess)
            case Standing.EMPTY:
                return self._answer("wrong", "It is infeasible.", differences, witness=Witness({}, -np.inf))
            case Standing.BELOW:
                reason = f"Its optimum is a valid bound, but short of the primal's.{unexplained}"
                return self._answer("loose", reason, differences, witness=self._optima.best)
            case Standing.LEVEL:
                reason = (
                    "The optimal values agree, but that proves little, and it could not be matched with the "
                    "derived dual. Give both problems as functions of the data, to try other data."
                )
            case _:
                reason = "It matches no form of the derived dual, and the solvers could not compare the optima."
        return self._answer("inconclusive", reason, differences)

    @property
    def _beats(self) -> str:
        return "exceeds" if self.wording.sense > 0 else "falls below"

    def _conventions(self, comparison: Comparison | None) -> list[str]:
        opposite = "minimisation" if self.wording.sense > 0 else "maximisation"
        negated = [f"your dual is negated into a {opposite}"] * self.wording.is_negated
        if comparison is None:
            return negated
        return negated + list(comparison.convention.described(comparison.theirs, comparison.survey.program))

    def _answer(
        self,
        status: str,
        reason: str,
        differences: list[str],
        findings: list[Finding] | None = None,
        witness: Witness | None = None,
    ) -> Check:
        sense, optimum = self.wording.sense, self.reference.optimum
        example = witness and Counterexample(
            witness.point, sense * witness.theirs, sense * witness.ours, sense * optimum, _sense=sense
        )
        return Check(
            status,
            reason,
            tuple(findings or ()),
            example,
            tuple(differences),
            sense * optimum,
            sense * self._optima.found.value,
            display(self.reference.duality.dual).text,
            self.reference.slack,
        )
