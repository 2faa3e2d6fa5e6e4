"""Mistakes put into sentences that quote the candidate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.crosscheck.answer import Finding
from divmin.crosscheck.comparison import Comparison
from divmin.crosscheck.expressions import floats, kind, subtrees
from divmin.crosscheck.programs import OUTSIDE, Part
from divmin.crosscheck.repairs import Repair, norm_of
from divmin.expressions import number
from divmin.printing.source import Printer, unspread


@dataclass(frozen=True, eq=False)
class Wording:
    """``constants`` names the arrays that a quotation may meet. ``sense`` is −1 if the primal is maximised."""

    constants: Mapping[str, Any]
    sense: int
    is_negated: bool

    def quoted(self, node: Any) -> str:
        text = Printer(self._name)(node).replace("cp.", "")
        return text if len(text) < 120 else f"{text[:115]} …"

    def term(self, part: Part) -> str:
        """The summand as it was written, without its sign."""
        size = abs(part.factor)
        return self.quoted(part.tree) if size == 1 else f"{size:.6g} * {self.quoted(part.tree)}"

    def constant(self, amount: float, is_alone: bool) -> Finding:
        amount *= self.sense
        subject = "Your objective" if is_alone else "Apart from that, your objective"
        subject += ", negated," if self.is_negated else ""
        return Finding(
            "constant", f"{subject} is ours {'plus' if amount > 0 else 'minus'} {abs(amount):.4g}.", amount
        )

    def factor(self, part: Part | None, factor: float) -> list[Finding]:
        """The summand, or the whole objective, would be right if multiplied by the factor."""
        if part is None:
            is_maximised = self.sense > 0 and not self.is_negated
            hint = " If it is meant to be minimised, say so with cp.Minimize." if is_maximised else ""
            return _misscaled("Your whole objective", factor, hint)
        subject = f"The {_nature(part)}term {self.term(part)}"
        if not factor:
            return [Finding("factor", f"{subject} does not belong in the dual.")]
        has_exponential = any(kind(node) == "exp" for _, node, _ in subtrees(cp.sum(part.tree)))
        if has_exponential and factor > 0 and abs(abs(np.log(factor)) - 1) < 1e-5:
            lesson = "The conjugate of t log t is exp(s − 1), and that of t log t − t is exp(s)."
            return [Finding("conjugate", f"{_misscaled(subject, factor)[0]} {lesson}", 1 / factor)]
        return _misscaled(subject, factor)

    def missing(self, condition: str) -> Finding:
        return Finding("missing_constraint", f"Nothing holds {condition}.")

    def repair(self, repair: Repair) -> list[Finding]:
        old, node = repair.old, self.quoted(repair.node)
        if old is None:
            return [self.missing(node)]
        if repair.kind == "extra_constraint":
            return [Finding(repair.kind, f"The constraint {node} does not belong in the dual.")]
        if repair.kind == "dual_norm":
            used, right = repair.detail
            primal, dual = (
                f"the {x} norm" if isinstance(x, str) else _norm_name(x) for x in (_dual_order(right), right)
            )
            lesson = "ℓ2 is its own dual" if right == 2 else f"the dual of {primal} is {dual}"
            return [Finding(repair.kind, f"You used the {_norm_name(used)} norm in {node}; {lesson}.")]
        if repair.node is old.tree and old.is_constraint:
            return [Finding("sign", f"The constraint {node} points the wrong way.")]
        if repair.node is old.tree:
            return self.factor(old, repair.detail or -1)
        whole = f"the constraint {self.quoted(old.tree)}" if old.is_constraint else self.term(old)
        number = unspread(repair.node)
        what = f"number {self.quoted(number)}" if number.is_constant() and number.size == 1 else f"part {node}"
        return _misscaled(f"In {whole}, the {what}", repair.detail or -1)

    def domain(self, comparison: Comparison) -> list[Finding]:
        """The constraints that only we have, and those that only they have."""
        ours, theirs, findings = comparison.survey.program, comparison.theirs, []
        if points := comparison.trespassing:
            labels = [part.label for part in _broken(ours, points) if part.label]
            held = (
                " and ".join(dict.fromkeys(labels)) or "the multipliers inside the domain of the derived dual"
            )
            findings.append(self.missing(held))
        if points := comparison.excluded:
            broken = _broken(theirs, [comparison.convention.theirs(phi) for phi in points])
            quoted = ", ".join(self.quoted(part.tree) for part in broken[:3])
            findings.append(
                Finding("extra_constraint", f"The dual allows multipliers that you rule out by {quoted}.")
            )
            if len(findings) == 2 and "‖" in held and any(_has_norm(part) for part in broken):
                return [Finding("dual_norm", f"You wrote {quoted} where the dual norm gives {held}.")]
        return findings

    def mismatch(self, ours: list[Part], theirs: list[Part]) -> Finding:
        """Their summands stand where ours should."""
        right = " + ".join(part.label for part in ours).replace("+ −", "− ")
        sign = -self.sense if self.is_negated else self.sense
        right = right if sign > 0 else f"−({right})"
        written = " ".join(f"{'+' if sign * part.factor > 0 else '-'} {self.term(part)}" for part in theirs)
        written = written[2:] if written.startswith("+") else written.replace("- ", "-", 1)
        if not theirs:
            return Finding("conjugate", f"Your objective lacks the term {right}, which a conjugate brings.")
        if not ours:
            return Finding("conjugate", f"No conjugate brings the term {written}.")
        if all(part.is_norm for part in ours) and all(_has_norm(part) and not _nature(part) for part in theirs):
            return Finding("dual_norm", f"You have {written} where the dual norm gives {right}.")
        return Finding("conjugate", f"You have {written} where the conjugate gives {right}.")

    def _name(self, leaf: Any) -> str | None:
        if isinstance(leaf, cp.Variable):
            return str(leaf.name())
        x = leaf if isinstance(leaf, np.ndarray) else leaf.value
        if np.prod(x.shape) == 1:
            return f"{floats(x).item():.6g}"
        for name, known in self.constants.items():
            for suffix, array in (("", known), (".T", known.T)):
                if array.shape == x.shape and np.allclose(floats(array), floats(x), rtol=1e-12, atol=0):
                    return name + suffix
        return f"[{' × '.join(map(str, x.shape))}{' numbers' * (x.ndim == 1)}]"


def _misscaled(subject: str, factor: float, hint: str = "") -> list[Finding]:
    findings = [Finding("sign", f"{subject} has the wrong sign.{hint}")] * (factor < 0)
    if (size := abs(factor)) != 1:
        how = f"too {'small' if size > 1 else 'large'} by a factor of {max(size, 1 / size):.6g}"
        findings.append(Finding("factor", f"{subject} is {how}.", 1 / size))
    return findings


def _nature(part: Part) -> str:
    return "linear " if part.tree.is_affine() else "quadratic " if part.tree.is_quadratic() else ""


def _has_norm(part: Part) -> bool:
    nodes = [part.tree, *(node for _, node, _ in subtrees(part.tree))]
    return any(norm_of(node) or kind(node) == "abs" for node in nodes) and not any(
        "Power" in kind(n) for n in nodes
    )


def _broken(program: Any, points: list[Any]) -> list[Part]:
    """The parts that fail at some of the points, or else all constraints on hidden variables."""
    breaches = np.max([program.read(program.conditions, x) for x in points], axis=0)
    heights = np.min([np.nan_to_num(program.read(program.terms, x), neginf=-np.inf) for x in points], axis=0)
    broken = [part for part, breach in zip(program.conditions, breaches, strict=True) if breach > OUTSIDE]
    broken += [
        part
        for part, height in zip(program.terms, heights, strict=True)
        if height == -np.inf and not part.label
    ]
    return broken or [part for part in program.inner if part.is_constraint]


def _dual_order(order: float | str) -> float | str:
    if isinstance(order, str):
        return "nuclear" if order == "spectral" else "spectral"
    return np.inf if order == 1 else 1 if order == np.inf else order / (order - 1)


def _norm_name(order: float | str) -> str:
    return order if isinstance(order, str) else f"ℓ{number(order)}"
