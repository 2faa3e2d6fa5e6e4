"""Step 3, diagnose: the fewest edits after which the candidate agrees with the derived dual."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.compare import FEWEST_POINTS, Comparison
from divmin.crosscheck.domains import broken, domain_findings, domain_repairs, suspects
from divmin.crosscheck.links import nearest_simple
from divmin.crosscheck.norms import norm_of
from divmin.crosscheck.program import DualPart
from divmin.crosscheck.repairs import Repair, Repairs, simplified
from divmin.crosscheck.report import Finding
from divmin.crosscheck.summands import fitted_factors, odd_summands
from divmin.crosscheck.translation import Translation
from divmin.crosscheck.trees import floats, summands
from divmin.crosscheck.wording import Wording

# One slip costs 1. A term that is replaced whole costs more, and one that is only located more again.
REPLACED, TWO_SLIPS, LOCATED = 1.7, 2.15, 2.2
# An odd factor beside a second slip more likely stands in for something else, such as a missing term.
ODD_FACTOR = 0.8


class Diagnosis(NamedTuple):
    """``mended`` compares the edited candidate, if the edits were seen to restore agreement.

    It ``is_rewritten`` if whole parts were taken over from the derived dual, which would mend any dual.
    """

    comparison: Comparison
    findings: tuple[Finding, ...]
    cost: float
    mended: Comparison | None = None
    is_rewritten: bool = False


class _Partial(NamedTuple):
    """A candidate whose objective has been put right, with what that took."""

    edited: Comparison
    findings: list[Finding]
    extra_cost: float = 0.0
    is_rewritten: bool = False


@dataclass(frozen=True, eq=False)
class Diagnoser:
    """``is_spent`` says when the search must stop. It drops any diagnosis that costs over ``ceiling``.

    The candidate ``is_mended`` if two plain edits are already known to mend it, under another matching.
    """

    wording: Wording
    is_spent: Callable[[], bool]
    ceiling: float = np.inf
    is_mended: bool = False

    def diagnose(self, comparisons: Sequence[Comparison], is_quick: bool = False) -> Diagnosis | None:
        """The cheapest diagnosis. The dearer kinds of edit are tried under the likelier maps only.

        One that ``is_quick`` only fits the values that are known already, and tries no edit of the objective.
        """
        best: Diagnosis | None = None
        searches = [(self._refitted, each) for each in comparisons]
        if not is_quick:
            searches += [(stage, each) for each in comparisons[:2] for stage in (self._edited, self._rescaled)]
            searches += [(self._replaced, each) for each in comparisons[:4]]
        searches += [(self._with_linear_term, each) for each in comparisons[:2]]
        searches += [(self._edited, each) for each in comparisons[2:4]]
        for stage, comparison in searches:
            least = comparison.map.cost + 1
            if least > self.ceiling or best and best.cost <= least + 0.08 or self.is_spent():
                continue
            # Two plain slips tell more than a term that is replaced whole.
            is_mended = self.is_mended or best is not None and best.cost < TWO_SLIPS and not best.is_rewritten
            if is_mended and stage in (self._replaced, self._with_linear_term):
                continue
            if stage != self._refitted and comparison.constant is not None:
                continue
            for partial in stage(comparison):
                found = self._completed(comparison, partial, best.cost if best else self.ceiling)
                if found and found.cost < (best.cost if best else self.ceiling):
                    best = found
                if best and best.cost <= least + 0.11:
                    break
        return best

    def _completed(self, original: Comparison, partial: _Partial, ceiling: float) -> Diagnosis | None:
        """The diagnosis, once the constraints have been put right too."""
        edited, findings = partial.edited, partial.findings
        cost = original.map.cost + partial.extra_cost + sum(map(_cost, findings))
        cost += ODD_FACTOR * _has_odd_factor(findings)
        if cost >= ceiling:
            return None
        if edited.has_same_domain:
            return (
                Diagnosis(original, tuple(findings), cost, edited, partial.is_rewritten) if findings else None
            )
        if cost + 1 >= ceiling:
            return None
        for repair, mended in domain_repairs(edited, self.wording, self.is_spent):
            if partial.is_rewritten and repair.is_rewrite:
                return None  # That would mend any dual under any map, and so shows no fault in the term.
            more = repair.findings()
            cost += sum(map(_cost, more)) + (REPLACED - 1) * repair.is_rewrite
            return Diagnosis(
                original, (*findings, *more), cost, mended, partial.is_rewritten or repair.is_rewrite
            )
        more = [] if partial.is_rewritten else domain_findings(edited, self.wording)
        return Diagnosis(original, (*findings, *more), cost + LOCATED * len(more)) if more else None

    def _refitted(self, comparison: Comparison) -> Iterator[_Partial]:
        """The fewest factors on summands, with or without a constant, that make the objectives agree."""
        if comparison.constant is not None:
            yield self._less_constant(comparison, [])
            return
        for factors in fitted_factors(comparison):
            edited, findings = comparison, []
            for part, factor in factors.items():
                old = [part] if part else comparison.theirs.program.terms
                edited = edited.edited(
                    old, [replace(each, factor=factor * each.factor) for each in old if factor]
                )
                findings += self.wording.factor(part, factor)
            if edited.constant is not None:
                yield self._less_constant(edited, findings)
                return

    def _edited(self, comparison: Comparison) -> Iterator[_Partial]:
        repairs, theirs = Repairs(comparison, self.wording, self.is_spent), comparison.theirs
        parts = suspects(comparison)
        for repair in repairs.norms(theirs.terms):
            for partial in self._refitted(comparison.edited(repair.old, repair.new)):
                yield partial._replace(findings=repair.findings() + partial.findings)
        hidden = [*repairs.usual_constraints(), *repairs.relations(parts)] if theirs.inner else []
        # Each edit of an inner part needs a compilation, so the kinds that offer few edits come first.
        edits = chain(
            repairs.norms(theirs.inner),
            repairs.matrices(parts),
            repairs.stray_numbers(parts),
            repairs.cones(parts),
            hidden,
            repairs.signs(parts),
            repairs.removals(parts),
            repairs.positive_parts(parts),
        )
        yield from self._tried(comparison, edits)

    def _rescaled(self, comparison: Comparison) -> Iterator[_Partial]:
        yield from self._tried(
            comparison, Repairs(comparison, self.wording, self.is_spent).factors(suspects(comparison))
        )

    def _replaced(self, comparison: Comparison) -> Iterator[_Partial]:
        """The derived summands in place of those of the candidate that differ from them."""
        for ours, theirs in odd_summands(comparison):
            if comparison.map.affine is None or any(part in comparison.ours.inner for part in ours):
                return
            if len(theirs) > 1 or len(ours) > 2:
                return
            right = [Translation(comparison, self.wording).term(part) for part in ours]
            edited = comparison.edited(theirs, right)
            if edited.constant is not None:
                written, needed = self.wording.total(theirs), self.wording.total(right)
                is_norm = bool(theirs and ours) and all(norm_of(part.tree) for part in (*theirs, *ours))
                if not theirs:
                    message = f"Your objective lacks the term {needed}."
                elif not ours:
                    message = f"The term {written} does not belong in the dual."
                else:
                    rule = "dual norm" if is_norm else "conjugate"
                    message = f"You have {written} where the {rule} gives {needed}."
                finding = Finding("dual_norm" if is_norm else "conjugate", message)
                partial = self._less_constant(edited, [finding])
                # A conjugate's own constant is part of the same slip.
                findings = [finding] if theirs and ours and not is_norm else partial.findings
                extra = REPLACED - 1 + 0.3 * (len(ours) > 1) + 0.4 * (len(partial.findings) - len(findings))
                yield _Partial(partial.edited, findings, extra, is_rewritten=True)
            return

    def _with_linear_term(self, comparison: Comparison) -> Iterator[_Partial]:
        """The candidate with the linear term that it lacks, which is found by least squares."""
        readings = [(comparison.map.theirs(v), *comparison.difference(v)) for v in comparison.points()]
        table = np.array(
            [np.array([*u, 1, gap]) / error for u, gap, error in readings if np.isfinite(gap + error)]
        )
        if len(table) < FEWEST_POINTS + comparison.theirs.unit.size:
            return
        weights, _, rank, _ = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=0.1 * accuracy.VALUE)
        if rank < weights.size or abs(table[:, :-1] @ weights - table[:, -1]).max() > 1:
            return
        sizes = abs(weights[:-1]) * comparison.theirs.unit
        slope = np.array(
            [
                -simplified(w) if s > accuracy.FITTED * sizes.max() else 0
                for w, s in zip(weights, sizes, strict=False)
            ]
        )
        row = (slope @ comparison.theirs.fibre.M)[None, :]
        tree = Translation(comparison, self.wording).expression(row, np.zeros(1))
        terms = [DualPart(each, factor) for factor, each in summands(tree)]
        edited = comparison.edited([], terms)
        if edited.constant is None:
            return
        needed = self.wording.total(terms)
        partial = self._less_constant(
            edited, [Finding("conjugate", f"Your objective lacks the term {needed}.")]
        )
        constants, rest = without_constant(edited, edited.constant)
        if constants and not rest:  # The term has lost its variable.
            finding = Finding("conjugate", f"You have {self.wording.total(constants)} in place of {needed}.")
            partial = partial._replace(findings=[finding])
        yield partial._replace(extra_cost=REPLACED - 0.9, is_rewritten=True)

    def _tried(self, comparison: Comparison, repairs: Iterable[Repair]) -> Iterator[_Partial]:
        for repair in repairs:
            edited = comparison.edited(repair.old, repair.new)
            if edited.constant is not None:
                yield self._less_constant(edited, repair.findings())._replace(extra_cost=0.02)
            if self.is_spent():
                return

    def _less_constant(self, comparison: Comparison, findings: list[Finding]) -> _Partial:
        if not comparison.constant:
            return _Partial(comparison, findings)
        finding = self.wording.constant(comparison.constant, is_alone=not findings)
        return _Partial(
            comparison.edited(*without_constant(comparison, comparison.constant)), [*findings, finding]
        )


def locate(comparison: Comparison, wording: Wording) -> Diagnosis | None:
    """The one summand in which the mistake lies, if the other summands and the domain are right.

    No repair bears this out. A difference in domain that is not the summand's own may be the fault of a
    constraint or of the map, and then nothing is blamed.
    """
    ours, theirs = next(odd_summands(comparison), ([], []))
    # The coefficient of a variable that is maximised out can be moved into the other terms by rescaling it.
    theirs = [
        part for part in theirs if part not in comparison.theirs.inner or not part.tree.is_affine()
    ] or theirs
    # What the derived dual maximises out may be a constraint in the candidate, and no term at all.
    is_lacking = not theirs and bool(ours) and ours[-1] not in comparison.ours.inner
    if len(theirs) != 1 and not is_lacking:
        return None
    if comparison.only_in_candidate and not any(part.domain for part in ours):
        return None
    lacking = comparison.only_in_reference
    if lacking and (broken(comparison, lacking) or not any(part.domain for part in theirs)):
        return None
    if is_lacking:
        message = "Your objective lacks a term that the derived dual has."
    else:
        is_hidden = theirs[0] in comparison.theirs.inner
        ties = [wording.quoted(part.tree) for part in comparison.theirs.inner if part.is_constraint]
        other = ", ".join(ties[:3]) if ties and is_hidden else "something that is missing"
        message = f"The mistake lies in {wording.term(theirs[0])}, or in {other}."
    cost = LOCATED + comparison.map.cost + 0.3 * max(len(ours) + len(theirs) - 2, 0)
    return Diagnosis(comparison, (Finding("conjugate", message),), cost)


def without_constant(comparison: Comparison, amount: float) -> tuple[list[DualPart], list[DualPart]]:
    """The candidate's constant summands, and the one that stands for them once the amount is taken off."""
    old = [part for part in comparison.theirs.program.terms if not part.variables]
    total = sum(part.factor * floats(part.tree.value).item() for part in old) - amount
    return old, [DualPart(cp.Constant(total))] if abs(total) > accuracy.VALUE * abs(amount) else []


def _cost(finding: Finding) -> float:
    """A sign is lost more easily than a factor, and a factor more easily than a whole term is made up."""
    if finding.kind != "factor":
        return 1
    return 1.05 if finding.amount else 1.5


def _has_odd_factor(findings: Sequence[Finding]) -> bool:
    """Beside a sign, any factor but 2 is odd: (ρ − 1)λ is not ρλ times −9. Else it must be no simple number."""
    sizes = [each.amount for each in findings if each.kind == "factor" and each.amount]
    if any(each.kind == "sign" for each in findings):
        return any(size not in (2, 0.5) for size in sizes)
    return len(findings) > 1 and not all(map(nearest_simple, sizes))
