"""The search for the fewest slips that turn the derived dual into the candidate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeAlias

from divmin.crosscheck import repairs
from divmin.crosscheck.answer import Finding
from divmin.crosscheck.comparison import Comparison, Fit
from divmin.crosscheck.programs import Part
from divmin.crosscheck.repairs import Repair
from divmin.crosscheck.wording import Wording

MOST_SEARCHED = 6
MOST_RESCALED = 2
VAGUE = 1.5

Outcomes: TypeAlias = Iterator[tuple[Comparison, list[Finding]]]


class Diagnosis(NamedTuple):
    """Each exact slip costs 1. One that is only located, such as a constraint that is missing, costs more."""

    comparison: Comparison
    findings: list[Finding]
    cost: float
    is_exact: bool = True


def exact(comparisons: list[Comparison], wording: Wording) -> Diagnosis | None:
    """The cheapest set of repairs after which the two objectives agree at every point."""
    best = None
    stages = {_refitted: None, _edited: MOST_SEARCHED, _relaxed: MOST_RESCALED, _rescaled: MOST_RESCALED}
    for stage, depth in stages.items():
        for comparison in comparisons[:depth]:
            least = comparison.convention.cost + 1.1
            if best and best.cost <= least or stage is not _refitted and comparison.constant is not None:
                continue
            for repaired, findings in stage(comparison, wording):
                rest, cost = _domain(repaired, wording)
                cost += sum(map(_cost, findings)) + comparison.convention.cost
                if findings + rest and (best is None or cost < best.cost):
                    best = Diagnosis(comparison, findings + rest, cost)
                if cost <= least:
                    break
    return best


def located(comparisons: list[Comparison], wording: Wording, may_be_all: bool) -> Diagnosis | None:
    """The summands that differ, where all the others agree. Unless ``may_be_all``, some others must be left."""
    found = []
    for comparison in comparisons[:MOST_SEARCHED]:
        if odd := comparison.odd_summands():
            ours, theirs, has_rest = odd
            if has_rest or may_be_all:
                cost = VAGUE * max(len(ours), 1) + 3 * (not has_rest) + comparison.convention.cost
                found.append(Diagnosis(comparison, [wording.mismatch(ours, theirs)], cost + 0.6, False))
    return min(found, key=lambda each: each.cost, default=None)


def _cost(finding: Finding) -> float:
    """A sign is lost more easily than a factor, and a factor more easily than a whole term is made up."""
    return 1 if finding.kind != "factor" else 1.05 if finding.amount else VAGUE


def _refitted(comparison: Comparison, wording: Wording) -> Outcomes:
    if fit := comparison.fit():
        yield comparison, _told(fit, wording)


def _edited(comparison: Comparison, wording: Wording) -> Outcomes:
    theirs = comparison.theirs
    for repair in repairs.norm_swaps(comparison, theirs.terms):
        if fit := (edited := comparison.edited(repair.old, repair.new)).fit():
            yield edited, _told(fit, wording, repair)
    inner = list(theirs.inner)
    edits = repairs.negations(_varying(comparison)), repairs.norm_swaps(comparison, inner)
    yield from _tried(
        comparison, chain(*edits, repairs.sign_constraints(comparison), repairs.removals(inner)), wording
    )


def _relaxed(comparison: Comparison, wording: Wording) -> Outcomes:
    """A lost condition on a variable that is maximised out, such as a normaliser, changes the values."""
    conditions = [part for part in comparison.survey.program.inner if part.is_constraint and part.label]
    for label in dict.fromkeys(part.label for part in conditions):
        relaxed = comparison.relaxed([part for part in conditions if part.label == label])
        if relaxed.constant == 0:
            yield relaxed, [wording.missing(label)]


def _rescaled(comparison: Comparison, wording: Wording) -> Outcomes:
    yield from _tried(comparison, repairs.rescalings(comparison, _varying(comparison)), wording)


def _tried(comparison: Comparison, edits: Iterable[Repair], wording: Wording) -> Outcomes:
    for repair in edits:
        edited = comparison.edited(repair.old, repair.new)
        if edited.constant is not None:
            yield edited, _told(Fit({}, edited.constant), wording, repair)


def _domain(comparison: Comparison, wording: Wording) -> tuple[list[Finding], float]:
    """What is wrong with the constraints of a candidate whose objective is right, and the cost of that."""
    if comparison.has_our_domain:
        return [], 0
    theirs = comparison.theirs
    parts = [part for part in theirs.parts if part.is_constraint]
    edits = chain(
        repairs.removals(parts),
        repairs.norm_swaps(comparison, parts),
        repairs.negations(parts),
        repairs.sign_constraints(comparison),
        repairs.rescalings(comparison, parts),
    )
    for repair in edits:
        edited = comparison.edited(repair.old, repair.new)
        is_kept = repair.old in theirs.conditions or _has_same_objective(edited, comparison)
        if is_kept and not any(map(edited.admitted, comparison.trespassing)) and edited.has_our_domain:
            return wording.repair(repair), 1
    findings = wording.domain(comparison)
    return findings, VAGUE * (len(findings) or 10)


def _has_same_objective(edited: Comparison, comparison: Comparison) -> bool:
    before, after = comparison.constant, edited.constant
    return before is None or after is not None and (after == 0) == (before == 0)


def _varying(comparison: Comparison) -> list[Part]:
    theirs = comparison.theirs
    return [*(term for term in theirs.terms if not term.is_constant), *theirs.inner]


def _told(fit: Fit, wording: Wording, repair: Repair | None = None) -> list[Finding]:
    findings = wording.repair(repair) if repair else []
    findings += [finding for part, factor in fit.factors.items() for finding in wording.factor(part, factor)]
    return findings + ([wording.constant(fit.constant, not findings)] if fit.constant else [])
