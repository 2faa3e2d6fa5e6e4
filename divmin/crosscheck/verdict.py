"""One candidate against the derived dual on one set of data: match, compare, diagnose, report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.crosscheck import evidence
from divmin.crosscheck.candidates import Candidate
from divmin.crosscheck.compare import Comparison, Orbit
from divmin.crosscheck.conventions import conventions
from divmin.crosscheck.diagnose import LOCATED, Diagnosis, without_constant
from divmin.crosscheck.evidence import Optimum, Witness
from divmin.crosscheck.match import Matching
from divmin.crosscheck.program import DualProgram
from divmin.crosscheck.reference import Reference
from divmin.crosscheck.report import Check, CheckStatus, Counterexample, Finding
from divmin.crosscheck.search import Agreement, MatchSearch
from divmin.crosscheck.side import DualSide
from divmin.crosscheck.wording import Wording, variable_names

# Slips seldom cancel at the optimum. So where that is right, only one slip, under a plain map, is believed.
CREDIBLE_COST = 2.0
# Where the optimum is off, an explanation that costs more than this would not help.
HELPFUL_COST = 5.0
# A matching with less doubt than this pairs variables that are equal at the optimum, but for their signs.
PLAIN = 0.3

_INCONCLUSIVE = {
    Optimum.EQUAL: "The optimal values agree, but this one instance cannot show that they always do. To settle "
    "it, pass both problems as functions: check_dual(make_primal, make_dual, data={...}).",
    Optimum.UNKNOWN: "No change of variables to the derived dual was found, and no solve settled both optima. "
    "To settle it, pass a small, well-scaled instance with a finite optimum, and a dual that is DCP.",
}


@dataclass(frozen=True, eq=False)
class CandidateCheck:
    """``report`` hears of each step, with the share of the work that is done."""

    reference: Reference
    candidate: Candidate
    report: Callable[[str, float], None]

    def check(self) -> Check:
        self.report("solving both duals", 0.05)
        if not self.reference.side.space.variables or not self.side.space.variables:
            return self._without_variables()
        if self._wording.is_negated and (turned := self._with_wrong_sense()):
            return turned
        self.report("comparing the two dual functions", 0.3)
        agreement = self._search.agreement()
        is_exact = agreement and not agreement.constant and self.optimum is not Optimum.ABOVE
        if agreement and is_exact and agreement.comparison.is_whole:
            return self._accepted(agreement)
        self.report("looking for a slip", 0.6)
        if self.optimum in (Optimum.EQUAL, Optimum.UNKNOWN):
            return self._judged_by_function(agreement)
        return self._explained(agreement)

    @cached_property
    def side(self) -> DualSide:
        return DualSide(DualProgram.of(self.candidate.problem), bound=self.reference.optimum)

    @property
    def optimum(self) -> Optimum:
        return self._optima[0]

    def _explained(self, agreement: Agreement | None) -> Check:
        """The verdict on a candidate whose optimum is not the primal's. Only the reason is left to find."""
        found = self._as_constant(agreement)
        if not found or found.cost > 1.1:
            found = (
                self._search.diagnosis(self._search.matchings, found.cost if found else HELPFUL_COST) or found
            )
        is_one_slip = found and found.mended and len(found.findings) == 1 and not found.is_rewritten
        if not is_one_slip and (
            repaired := self._search.repair_by_optimum() or self._search.repair_in_one_variable()
        ):
            assert repaired.mended is not None
            mended, text = self._wording.problem(repaired.mended.theirs.program, self._wording.written_sign)
            verdict = self._by_optimum(is_explained=True)
            return replace(verdict, findings=repaired.findings, mended=mended, mended_text=text)
        if not is_one_slip and not self._wording.is_negated and (turned := self._with_wrong_sense()):
            return turned
        if not is_one_slip and np.isfinite(self.side.solution.value):
            agreement = self._search.agreement_along_orbits()
            if agreement and (check := self._rejected(self._as_constant(agreement), agreement.orbit)):
                return check
        if not found or found.cost > LOCATED:
            located = self._search.location()
            found = located if located and (not found or located.cost < found.cost) else found
        return self._rejected(found) or self._by_optimum()

    def _judged_by_function(self, agreement: Agreement | None) -> Check:
        """The verdict where the optimum shows nothing amiss, and the whole functions were not seen to agree."""
        search, is_equal = self._search, self.optimum is Optimum.EQUAL
        if found := self._as_constant(agreement):
            return self._rejected(found) or self._by_optimum()
        # A slip could hide in what a partial agreement maximises out, so larger matchings are searched for one.
        shared = agreement.comparison.matching.rank if agreement else -1
        larger = [each for each in search.matchings if each.rank > shared and not each.has_epigraph]
        plain = [each for each in larger if each.doubt < PLAIN or each.is_given]
        suspects = plain if agreement else larger
        found = search.diagnosis(suspects, CREDIBLE_COST)
        # Taking over parts of the derived dual would also "mend" a right dual in other variables.
        if found and (not found.mended or found.is_rewritten and not found.comparison.matching.is_given):
            found = None
        if not found and is_equal:
            found = search.slip_far_from_optimum(suspects)
        # A rewrite shows only that the functions differ, as they do where a scale was optimised.
        is_smooth = found and found.is_rewritten and not found.comparison.parts_abruptly()
        if is_smooth and (scaled := search.agreement_along_orbits()):
            return self._accepted(scaled)
        if found:
            return self._excused(found) or self._rejected(found) or self._by_optimum()
        if agreement and _leaves_out_little(agreement.comparison, plain):
            return self._accepted(agreement)
        agreement = search.agreement_along_orbits() if is_equal else None
        return self._accepted(agreement) if agreement else self._by_optimum()

    def _excused(self, found: Diagnosis) -> Check | None:
        """The verdict if the supposed slip only fixes, or frees, something that is not unique."""
        comparison, matching = found.comparison, found.comparison.matching
        if evidence.only_chooses(comparison, self.reference.slack):
            if not evidence.is_flat_along_a_line(comparison):
                return self._by_optimum()  # The restriction may be harmless for these data alone.
            clauses = conventions(self._wording, comparison)
            clauses.append("the multipliers are not unique, and you choose among them")
            return self._answer("equivalent", "It reaches the optimum for every target tried.", clauses)
        # The dual of another formulation of the primal differs in the multipliers of its slacks alone.
        is_plain = matching.doubt < PLAIN or matching.is_given
        if not is_plain and (agreement := self._search.agreement_with_one_pair_less(matching)):
            return (
                self._accepted(agreement)
                if _leaves_out_little(agreement.comparison, [])
                else self._by_optimum()
            )
        if found.mended is None:
            return None
        changed = set(comparison.theirs.program.parts) ^ set(found.mended.theirs.program.parts)
        is_relation = found.findings[0].kind in ("extra_constraint", "missing_constraint")
        is_equation = is_relation and any(part.is_linear_equation for part in changed)
        # A bound that is merely slack is slack along the orbits too, so they cannot excuse it.
        if not is_equation and (
            all(part.is_constraint for part in changed) or comparison.agrees_near_optimum()
        ):
            return None
        agreement = self._search.agreement_along_orbits(comparison)
        if agreement is None:
            return None
        # An inequality in place of an equation may be tight for these data alone.
        return self._by_optimum() if is_equation and len(changed) > 1 else self._accepted(agreement)

    def _as_constant(self, agreement: Agreement | None) -> Diagnosis | None:
        if agreement is None or not agreement.constant:
            return None
        comparison = agreement.comparison
        finding = self._wording.constant(agreement.constant, is_alone=True)
        mended = comparison.edited(*without_constant(comparison, agreement.constant))
        cost = 1 + min(comparison.map.cost, 0.9) + (0 if comparison.is_whole else 0.2)
        return Diagnosis(comparison, (finding,), cost, mended)

    def _with_wrong_sense(self) -> Check | None:
        """The verdict on a candidate that reaches the primal optimum once its sense is turned round."""
        witness, program = self._optima[1], DualProgram.of(self.candidate.problem).negated()
        if witness is None or self.side.program.is_dcp and not program.is_dcp:
            return None
        if evidence.compare_optima(self.reference, DualSide(program))[0] is not Optimum.EQUAL:
            return None
        mended, text = self._wording.problem(program, -self._wording.written_sign)
        check = self._answer(
            "wrong", "It is optimised the wrong way.", [], [self._wording.wrong_sense()], witness
        )
        return replace(check, mended=mended, mended_text=text)

    def _accepted(self, agreement: Agreement) -> Check:
        clauses = conventions(self._wording, agreement.comparison, agreement.orbit)
        lead = "Up to the conventions below it" if clauses else "It"
        count = len(list(agreement.comparison.points()))
        where = "at every point tried" if agreement.orbit else f"at {count} points"
        reason = f"{lead} agrees with the derived dual in value {where}, and has the same domain."
        return self._answer("equivalent" if clauses else "correct", reason, clauses)

    def _rejected(self, found: Diagnosis | None, orbit: Orbit | None = None) -> Check | None:
        """The verdict that a diagnosis supports, if a counterexample bears it out."""
        if found is None:
            return None
        status, reason, witness = self._counterexample(found, orbit)
        if witness is None:
            return None
        clauses = conventions(self._wording, found.comparison, orbit)
        check = self._answer(status, reason, clauses, found.findings, witness)
        if found.mended is None:
            return check
        is_turned = any(finding.kind == "sense" for finding in found.findings)
        sign = -self._wording.written_sign if is_turned else self._wording.written_sign
        mended, text = self._wording.problem(found.mended.theirs.program, sign)
        return replace(check, mended=mended, mended_text=text)

    def _counterexample(self, found: Diagnosis, orbit: Orbit | None) -> tuple[CheckStatus, str, Witness | None]:
        """A point against the candidate, with the status and the reason that it supports."""
        comparison, (optimum, witness) = found.comparison, self._optima
        if optimum is Optimum.INFEASIBLE:
            return "wrong", "It is infeasible.", witness
        # Values at one point are set side by side only under a map that something has confirmed.
        is_trusted = orbit is None and (found.mended or comparison.matching.is_given or witness is None)
        bound = self.reference.optimum + self.reference.slack
        higher = evidence.above(comparison, bound) if is_trusted else None
        if higher and higher.theirs > bound:
            return "wrong", f"It {self._beats} the primal optimum.", higher
        if optimum is Optimum.ABOVE:
            return "wrong", f"It {self._beats} the primal optimum.", witness
        if higher and higher.x is not None:
            is_missing = all(finding.kind == "missing_constraint" for finding in found.findings)
            is_folded = witness is None and is_missing and not evidence.is_concave_towards(self.side, higher.x)
            reason = f"It {self._beats} the dual function, and so the primal optimum for some other target."
            return "wrong", reason, None if is_folded else higher
        lower = evidence.below(comparison) if is_trusted else None
        where = "short of the optimum" if optimum is Optimum.BELOW else "would fall short for some other target"
        return "loose", f"It is a valid bound wherever tried, but {where}.", lower or witness

    def _without_variables(self) -> Check:
        if self.optimum is not Optimum.EQUAL or self.reference.side.space.variables:
            return self._by_optimum()
        clauses = conventions(self._wording)
        reason = "The derived dual is one number, and it has that value."
        return self._answer("equivalent" if clauses else "correct", reason, clauses)

    def _by_optimum(self, is_explained: bool = False) -> Check:
        """The verdict that the two optimal values support alone."""
        unexplained = "" if is_explained else " No single slip explains it."
        verdicts: dict[Optimum, tuple[CheckStatus, str]] = {
            Optimum.ABOVE: ("wrong", f"It {self._beats} the primal optimum.{unexplained}"),
            Optimum.INFEASIBLE: ("wrong", "It is infeasible."),
            Optimum.BELOW: ("loose", f"Its optimum is a valid bound, but short of the primal's.{unexplained}"),
        }
        status, reason = verdicts.get(self.optimum) or ("inconclusive", _INCONCLUSIVE[self.optimum])
        return self._answer(status, reason, conventions(self._wording), witness=self._optima[1])

    def _answer(
        self,
        status: CheckStatus,
        reason: str,
        clauses: Sequence[str],
        findings: Sequence[Finding] = (),
        witness: Witness | None = None,
    ) -> Check:
        sense, optimum = self._wording.sense, self.reference.optimum
        example = None
        if witness:
            values = {} if witness.x is None else self.side.space.values(witness.x)
            point, letters = {}, {}
            for x in (x for x in self.side.space.variables if x.id in values):
                name = x.name()
                while name in point:
                    name += "′"
                point[name], letters[x.name()] = values[x.id], self._wording.names[x.id]
            heights = sense * witness.theirs, sense * witness.ours, sense * optimum
            example = Counterexample(point, *heights, sense=sense, letters=letters)
        # A local search that stops anywhere else has not found the candidate's optimum.
        is_solved = self.side.program.is_dcp or self.optimum in (Optimum.EQUAL, Optimum.BELOW)
        own = sense * self.side.solution.value if is_solved else np.nan
        derived = self.reference.derived.text
        return Check(status, reason, tuple(findings), example, tuple(clauses), sense * optimum, own, derived)

    @property
    def _beats(self) -> str:
        return "exceeds" if self._wording.sense > 0 else "falls below"

    @cached_property
    def _optima(self) -> tuple[Optimum, Witness | None]:
        return evidence.compare_optima(self.reference, self.side)

    @cached_property
    def _search(self) -> MatchSearch:
        return MatchSearch(self.reference, self.candidate, self.side, self.optimum, self._wording)

    @cached_property
    def _wording(self) -> Wording:
        """The user's names come first. Those of the printed dual serve for arrays that have none."""
        derived, labels = self.reference.derived, self.reference.labels
        constants = {**self.candidate.constants}
        constants |= {name: x for name, x in derived.constants.items() if name not in constants}
        names = variable_names(self.side.space.variables, self.candidate.names, [*constants, *labels.values()])
        is_negated = self.candidate.is_maximised != (derived.sense > 0)
        return Wording(constants, labels | names, derived.sense, is_negated)


def _leaves_out_little(comparison: Comparison, plain: Sequence[Matching]) -> bool:
    """Whether a partial agreement covers all that are plainly the same multipliers, but for a normaliser.

    It says nothing of other targets for those that it leaves out. A normaliser's target is 1, and stays so.
    """
    theirs, slopes = comparison.theirs, comparison.sample.side.slopes[0]
    if not theirs.is_free.any():
        return True
    # Agreement in the normaliser alone does not vouch for another number of the candidate's.
    space, is_shown = theirs.program.space, ~comparison.ours.is_free
    has_hidden_number = any(x.size == 1 and theirs.is_free[space.slices[x.id]].any() for x in space.variables)
    if (
        has_hidden_number
        and comparison.sample.dimension == 1
        and is_shown.any()
        and np.allclose(abs(slopes[is_shown]), 1)
    ):
        return False
    is_paired = np.zeros(comparison.ours.is_free.size, bool)
    for pair in (pair for matching in plain for pair in matching.pairs):
        is_paired |= pair.ours.affine[0].any(axis=0)
    targets = slopes[is_paired & comparison.ours.is_free]
    return targets.size <= 1 and bool(np.allclose(abs(targets), 1))
