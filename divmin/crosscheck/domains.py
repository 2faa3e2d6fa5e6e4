"""Step 3, diagnose, for the constraints: the edits that give a candidate the derived domain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from divmin.crosscheck.compare import Comparison
from divmin.crosscheck.norms import Order, norm_of
from divmin.crosscheck.program import OUTSIDE, DualPart
from divmin.crosscheck.repairs import Repair, Repairs
from divmin.crosscheck.report import Finding
from divmin.crosscheck.trees import Array, subtrees
from divmin.crosscheck.wording import Wording


def domain_repairs(
    comparison: Comparison, wording: Wording, is_spent: Callable[[], bool]
) -> Iterator[tuple[Repair, Comparison]]:
    """The edits of the constraints that give the derived domain, and leave the objective right."""
    repairs, parts = Repairs(comparison, wording, is_spent), comparison.theirs.program.constraints
    extra, lacking = comparison.only_in_candidate, comparison.only_in_reference
    # Where the domain is too small, the constraint to edit is one that cuts it.
    parts = broken(comparison, lacking) if lacking else parts
    edits = chain(
        () if extra else repairs.removals(parts),
        repairs.matrices(parts),
        repairs.relations(parts),
        repairs.cones(parts),
        repairs.norms(parts),
        repairs.signs(parts),
        repairs.factors(parts),
        () if lacking else chain(repairs.derived_constraints(), repairs.usual_constraints()),
    )
    for repair in edits:
        edited = comparison.edited(repair.old, repair.new)
        is_plausible = not any(map(edited.admitted, extra)) and all(
            edited.admitted(v) is not False for v in lacking
        )
        if is_plausible and edited.constant == 0 and edited.has_same_domain:
            yield repair, edited
        if is_spent():
            return
    if extra and lacking and not comparison.theirs.inner and all(part.is_constraint for part in parts):
        yield from _exchanged(comparison, parts, wording, is_spent)


def _exchanged(
    comparison: Comparison, parts: list[DualPart], wording: Wording, is_spent: Callable[[], bool]
) -> Iterator[tuple[Repair, Comparison]]:
    """The derived constraints in place of those of the candidate that cut the derived domain."""
    relaxed = comparison.edited(parts, [])
    for repair in Repairs(relaxed, wording, is_spent).derived_constraints():
        edited = comparison.edited(parts, repair.new)
        if edited.has_same_domain:
            written, needed = (" and ".join(wording.quoted(p.tree) for p in g) for g in (parts, repair.new))
            used, right = _orders(parts), _orders(repair.new)
            is_norm = bool(used and right) and used != right
            finding = Finding(
                "dual_norm" if is_norm else "missing_constraint",
                f"The constraint {needed} is missing; you have {written} in its place.",
            )
            yield Repair(tuple(parts), repair.new, [finding].copy, is_rewrite=True), edited


def domain_findings(comparison: Comparison, wording: Wording) -> list[Finding]:
    """With no repair to bear it out, a difference must show at more than one point."""
    findings = []
    if len(comparison.only_in_candidate) > 1:
        message = "A constraint is missing: your dual admits points at which the derived one is infeasible."
        findings.append(Finding("missing_constraint", message))
    if len(comparison.only_in_reference) > 1:
        quoted = " or ".join(
            wording.quoted(p.tree) for p in broken(comparison, comparison.only_in_reference)[:3]
        )
        message = f"The dual allows multipliers that you rule out{quoted and f' by {quoted}'}."
        findings.append(Finding("extra_constraint", message))
    return findings


def suspects(comparison: Comparison) -> list[DualPart]:
    """The parts that bear on the value: the summands that vary, and the constraints on hidden variables."""
    theirs = comparison.theirs
    has_hidden = sum(each.size for each in theirs.features) < theirs.program.space.unit.size
    equations = [part for part in theirs.conditions if part.is_linear_equation and has_hidden]
    return [*(term for term in theirs.terms if term.variables), *theirs.inner, *equations]


def broken(comparison: Comparison, points: Sequence[Array]) -> list[DualPart]:
    """The candidate's constraints that fail at some of the points. Any that bears on a hidden variable may."""
    theirs = comparison.theirs
    breaches = np.array([theirs.read(theirs.conditions, comparison.map.theirs(v)) for v in points])
    failing = [part for part, row in zip(theirs.conditions, breaches.T, strict=True) if np.any(row > OUTSIDE)]
    return list(dict.fromkeys(failing + [part for part in suspects(comparison) if part.is_constraint]))


def _orders(parts: Sequence[DualPart]) -> set[Order]:
    """Those of all norms in the parts."""
    norms = (norm_of(node) for part in parts for _, node, _ in subtrees(part.tree))
    return {norm[0] for norm in norms if norm}
