"""One candidate against the derived dual, on one set of data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from divmin.crosscheck import conventions, counterexamples, diagnosis
from divmin.crosscheck.answer import Check, Counterexample, Finding
from divmin.crosscheck.comparison import Comparison
from divmin.crosscheck.conventions import Matching
from divmin.crosscheck.counterexamples import Witness
from divmin.crosscheck.diagnosis import Diagnosis
from divmin.crosscheck.expressions import dense, value
from divmin.crosscheck.programs import Optimum, Program
from divmin.crosscheck.reference import Reference, Survey
from divmin.crosscheck.wording import Wording
from divmin.notation import display
from divmin.solvers import Engine
from divmin.symbols import Array

MOST_DIAGNOSED = 3


@dataclass(frozen=True, eq=False)
class Alignment:
    """Both duals as functions of matched variables, and the candidate's optimal point in those."""

    survey: Survey
    theirs: Program
    best: Array | None

    @cached_property
    def signs(self) -> list[Comparison]:
        return self._under(conventions.signs(self.survey.program, self.theirs))

    @cached_property
    def scalings(self) -> list[Comparison]:
        return self._under(conventions.scalings(self.survey, self.theirs, self.best))

    def agreement(self) -> Comparison | None:
        def comparisons() -> Iterator[Comparison]:
            yield from self.signs
            yield from self.scalings
            yield from filter(None, (comparison.tuned() for comparison in self.scalings[:4]))
            yield from self._under(conventions.shifts(self.survey, self.best))

        return next((comparison for comparison in comparisons() if comparison.agrees), None)

    def _under(self, choices: list[conventions.Convention]) -> list[Comparison]:
        return [Comparison(self.survey, self.theirs, convention) for convention in choices]


@dataclass(frozen=True, eq=False)
class Trial:
    """``given`` is the matching of variables, where the way in which the candidate was written settles it."""

    reference: Reference
    candidate: Program
    wording: Wording
    given: Matching | None = None

    def check(self) -> Check:
        """Look for a convention under which the functions agree, or else for the slips that keep them apart."""
        tried: list[Alignment] = []
        for _, group in groupby(self._matchings, key=lambda matching: matching.size):
            alignments = []
            for matching in group:
                alignments.append(self._aligned(matching))
                if self.standing != "above" and (comparison := alignments[-1].agreement()):
                    return self._agreed(comparison)
            tried += (alignments := alignments[: max(MOST_DIAGNOSED - len(tried), 0)])
            if found := self._cheapest(alignments, exactly=True):
                vague = self._cheapest(alignments, exactly=False) if found.cost > 3 else None
                return self._diagnosed(vague if vague and vague.cost < found.cost else found, tried)
        if self.standing != "level" or self.given:
            if found := self._cheapest(tried, exactly=False):
                return self._diagnosed(found, tried)
        return self._by_optimum()

    @cached_property
    def optimum(self) -> Optimum:
        return self.candidate.optimum()

    @cached_property
    def standing(self) -> str:
        """Whether the candidate's optimum is "above", "level" with or "below" the primal's; "empty"; or "unknown"."""
        target, slack, found = self.reference.optimum, self.reference.slack, self.optimum.value
        if found == target or abs(found - target) <= slack:
            return "level"
        if self._excess:
            return "above"
        if found < target:
            second = self.candidate.optimum(engines=[Engine("SCS")]).value
            if not second >= target - slack and not second > (found + target) / 2:
                return "empty" if found == -np.inf else "below"
        return "unknown"

    @cached_property
    def _excess(self) -> Witness | None:
        """A feasible point of the candidate that beats the primal optimum, evaluated outside the solver."""
        target, found = self.reference.optimum, self.optimum
        if found.value <= target or np.isnan(target) or target == np.inf:
            return None
        if found.values is None:
            found = self.candidate.optimum(ceiling=target + self.reference.scale if target > -np.inf else 0)
        if not found.values:
            return None
        whole = Program(self.candidate.parts, tuple(self.candidate.variables))
        u = whole.vector(found.values)
        height = whole(u, np.ones_like(u))
        is_beyond = height > target + self.reference.slack
        return Witness(counterexamples.named(whole, whole.values(u)), height) if is_beyond else None

    @cached_property
    def _matchings(self) -> list[Matching]:
        return (
            [self.given]
            if self.given
            else conventions.matchings(self.reference, self.candidate, self.optimum.values)
        )

    def _aligned(self, matching: Matching) -> Alignment:
        theirs = self.candidate.showing(matching.theirs, [self.wording.quoted(x) for x in matching.theirs])
        values = {x.id: np.zeros(x.shape) for each in matching.theirs for x in each.variables()}
        values |= self.optimum.values or {}
        best = np.concatenate([dense(value(x, values)).ravel() for x in matching.theirs])
        return Alignment(
            self.reference.seen_through(matching.ours), theirs, best if self.optimum.values else None
        )

    def _cheapest(self, alignments: list[Alignment], exactly: bool) -> Diagnosis | None:
        best = None
        for each in alignments:
            comparisons = sorted(each.signs + each.scalings, key=lambda comparison: comparison.convention.cost)
            if exactly:
                found = diagnosis.exact(comparisons, self.wording)
            else:
                found = diagnosis.located(comparisons, self.wording, may_be_all=self.standing != "level")
            best = min(filter(None, (best, found)), key=lambda each: each.cost, default=None)
            if best and best.cost < 2:
                break
        return best

    def _agreed(self, comparison: Comparison, remark: str = "") -> Check:
        count, differences = (
            len(comparison.survey.inside),
            self._conventions(comparison) + [remark] * bool(remark),
        )
        if remark:
            return self._answer("equivalent", "It reaches the optimum for every target tried.", differences)
        lead = "Up to a convention it" if differences else "It"
        reason = f"{lead} agrees with the derived dual in value at {count} points, and has the same domain."
        return self._answer("equivalent" if differences else "correct", reason, differences)

    def _diagnosed(self, found: Diagnosis, alignments: list[Alignment]) -> Check:
        comparison, standing = found.comparison, self.standing
        best = next(each.best for each in alignments if each.theirs is comparison.theirs)
        target = self.reference.optimum + self.reference.slack
        witness = counterexamples.above(comparison, best, target)
        witness = witness if witness and witness.theirs > target else self._excess or witness
        differences, findings = self._conventions(comparison), found.findings
        if standing == "empty":
            return self._answer("wrong", "It is infeasible.", differences, findings, Witness({}, -np.inf))
        if witness and witness.theirs > target:
            return self._answer(
                "wrong", f"It {self._beats} the primal optimum.", differences, findings, witness
            )
        if witness:
            reason = f"It {self._beats} the dual function, and so the primal optimum for some other target."
            return self._answer("wrong", reason, differences, findings, witness)
        if standing == "level" and counterexamples.is_gauge(comparison, self.reference.slack):
            return self._agreed(comparison, "the multipliers are not unique, and you choose among them")
        if not (witness := counterexamples.below(comparison)):
            return self._by_optimum()
        where = "short of the optimum" if standing == "below" else "would fall short for some other target"
        return self._answer(
            "loose", f"It is a valid bound wherever tried, but {where}.", differences, findings, witness
        )

    def _by_optimum(self) -> Check:
        differences, unexplained = self._conventions(None), " No single slip explains it."
        match self.standing:
            case "above":
                reason = f"It {self._beats} the primal optimum.{unexplained}"
                return self._answer("wrong", reason, differences, witness=self._excess)
            case "empty":
                return self._answer("wrong", "It is infeasible.", differences, witness=Witness({}, -np.inf))
            case "below":
                point = counterexamples.named(self.candidate, dict(self.optimum.values or {}))
                reason = f"Its optimum is a valid bound, but short of the primal's.{unexplained}"
                return self._answer("loose", reason, differences, witness=Witness(point, self.optimum.value))
            case "level":
                reason = (
                    "The optimal values agree, but that proves little, and its variables could not be matched with "
                    "the derived multipliers. Give both problems as functions of the data, to try other data."
                )
            case _:
                reason = "It could not be matched with the derived dual, and the solvers could not compare the optima."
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
            witness.point, sense * witness.theirs, sense * witness.ours, sense * optimum
        )
        return Check(
            status,
            reason,
            tuple(findings or ()),
            example,
            tuple(differences),
            sense * optimum,
            sense * self.optimum.value,
            display(self.reference.duality.dual).text,
        )
