"""Single edits of a candidate, each of which would undo one common slip."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.compare import Comparison
from divmin.crosscheck.links import nearest_simple
from divmin.crosscheck.norms import norm_of, other_norms, slip_in_norm
from divmin.crosscheck.program import EVALUATION_WORK, OUTSIDE, DualPart
from divmin.crosscheck.report import Finding
from divmin.crosscheck.translation import Translation, is_linear
from divmin.crosscheck.trees import Path, floats, is_symmetry, replaced, subtrees, summands, violation
from divmin.crosscheck.wording import Wording, misscaled
from divmin.cvxpy_compat import kind

# The most places in one part at which a sign or a factor is tried, and the largest factor that is a slip.
MOST_SITES, LARGEST_FACTOR = 12, 1e4
# A term that is too small may leave the dual unbounded, so its factor is sought from a large one too.
FIRST_FACTORS = (1, 4)
_EVEN_ATOMS = {"Power", "PowerApprox", "quad_over_lin", "Pnorm", "PnormApprox", "norm1", "norm_inf", "abs"}


class Repair(NamedTuple):
    """The old parts give way to the new. The findings are put into words only if that helps."""

    old: tuple[DualPart, ...]
    new: tuple[DualPart, ...]
    findings: Callable[[], list[Finding]]
    is_rewrite: bool = False


@dataclass(frozen=True, eq=False)
class Repairs:
    """The edits on offer under one comparison. Each method takes the parts that it may edit."""

    comparison: Comparison
    wording: Wording
    is_spent: Callable[[], bool]

    def blind(self) -> Iterator[Repair]:
        """The commonest edits of the whole candidate, for when no comparison can guide them."""
        program = self.comparison.theirs.program
        terms = [part for part in program.terms if part.variables]
        yield from (self._scaled(part, (), part.tree, -1) for part in terms)
        yield from self.stray_numbers(program.parts)
        yield from self.cones(program.constraints)
        yield from self.usual_constraints()
        yield from (self._scaled(part, (), part.tree, factor) for part in terms for factor in (2, 0.5))
        yield from chain(self.norms(program.parts), self.matrices(program.parts), self.signs(program.parts))

    def towards_optimum(self, shortfall: Callable[[Repair], float]) -> Iterator[Repair]:
        """Positive parts, and the factor on each curved term at which the optimum has no shortfall."""

        def scaled_shortfall(part: DualPart, factor: float) -> float:
            return shortfall(self._scaled(part, (), part.tree, factor))

        terms = [part for part in self.comparison.theirs.program.terms if not part.tree.is_affine()]
        yield from self.positive_parts(terms)
        for part, start in product(terms, FIRST_FACTORS):
            if root := secant(partial(scaled_shortfall, part), start, 1.2 * start):
                yield self._scaled(part, (), part.tree, simplified(root))

    def norms(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        ours = [node for part in self.comparison.ours.program.parts for _, node in _nodes(part)]
        for part in parts:
            spelt = _with_norm(part)
            for path, node in _nodes(spelt):
                for order, other in other_norms(node, ours) if norm_of(node) else ():
                    message = slip_in_norm(node, order, self.wording.quoted(node))
                    yield _repair(part, _with(spelt, path, other), "dual_norm", message)

    def signs(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        for part in parts:
            if kind(part.tree) in ("Inequality", "PSD"):
                args = part.tree.args
                turned = args[0] >= args[1] if len(args) == 2 else args[0] << 0
                yield _repair(part, DualPart(turned), "sign", f"{self._subject(part)} points the wrong way.")
            for path, node in _sites(part):
                yield self._scaled(part, path, node, -1)

    def factors(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        """The factor at each site is the root of a misfit that is cheap to evaluate."""
        for part in parts:
            is_condition = part in self.comparison.theirs.conditions
            for path, node in _sites(part):
                for start in (1, 0.1) if is_condition else (1,):
                    root = secant(partial(self._misfit, part, path, node), start, 1.2 * start)
                    if root and abs(root - 1) > accuracy.POINT:
                        yield self._scaled(part, path, node, simplified(root))
                if self.is_spent():
                    return
            if part.is_linear_equation:  # It may define a variable, and then it never looks broken.
                yield from (self._scaled(part, *site, factor) for site in _sites(part) for factor in (2, 0.5))

    def stray_numbers(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        """A number that multiplies or divides a part of an atom's argument, and should not."""
        for part in parts:
            for path, node in _sites(part):
                factors = [factor for factor, _ in summands(node)] if path and node.variables() else []
                if len(factors) == 1 and abs(factors[0]) not in (0, 1):
                    yield self._scaled(part, path, node, 1 / abs(factors[0]))

    def matrices(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        """A square matrix that should be transposed, or inverted."""
        for part in parts:
            for path, node, _ in subtrees(part.tree):
                if node.variables() or not _is_square(node):
                    continue
                matrix, subject = floats(node.value), f"{self._within(part)}, {self.wording.quoted(node)}"
                if not np.allclose(matrix, matrix.T):
                    edited = _with(part, path, cp.Constant(matrix.T))
                    yield _repair(part, edited, "transpose", f"{subject} must be transposed.")
                elif np.linalg.cond(matrix) < 1 / accuracy.ALGEBRA:
                    inverse, name = np.linalg.inv(matrix), self.wording.name_of(matrix)
                    edited = _with(part, path, cp.Constant((inverse + inverse.T) / 2, name and f"inv_{name}"))
                    lesson = "The conjugate of ½xᵀQx is ½yᵀQ⁻¹y."
                    yield _repair(part, edited, "conjugate", f"{subject} must be inverted. {lesson}")

    def positive_parts(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        """A square or a norm that should see only the positive part of its argument, or all of it."""
        for part in parts:
            for path, node, parent in subtrees(part.tree):
                subject = f"{self._within(part)}, {self.wording.quoted(node)}" if node.variables() else ""
                if kind(node) == "maximum" and len(node.args) == 2 and node.args[1].is_zero():
                    message = f"{subject} needs no positive part."
                    yield _repair(part, _with(part, path, node.args[0]), "conjugate", message)
                elif subject and kind(parent) in _EVEN_ATOMS and node.is_affine() and node is parent.args[0]:
                    for side, word in (cp.pos, "positive"), (cp.neg, "negative"):
                        message = (
                            f"{subject} must be cut to its {word} part, since the primal has a sign constraint."
                        )
                        yield _repair(part, _with(part, path, side(node)), "conjugate", message)

    def removals(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        for part in parts:
            if part.is_constraint and not is_symmetry(part.tree):
                message = f"{self._subject(part)} does not belong in the dual."
                yield _repair(part, None, "extra_constraint", message)

    def relations(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        """An equation that should be an inequality, or the reverse."""
        for part in parts:
            if not part.is_constraint or not is_linear(part.tree) or is_symmetry(part.tree):
                continue
            left, right = part.tree.args if part.tree.args[0].variables() else part.tree.args[::-1]
            is_equation = part.is_linear_equation
            for new in (left <= right, left >= right) if is_equation else (left == right,):
                message = f"{self._subject(part)} must read {self.wording.quoted(new)}."
                yield _repair(
                    part, DualPart(new), "extra_constraint" if is_equation else "missing_constraint", message
                )

    def cones(self, parts: Sequence[DualPart]) -> Iterator[Repair]:
        """An entrywise inequality between square matrices that should be semidefinite, or the reverse."""
        for part in parts:
            if kind(part.tree) == "PSD":
                new = part.tree.args[0] >= 0
            elif kind(part.tree) == "Inequality" and _is_square(part.tree.expr) and is_linear(part.tree):
                left, right = part.tree.args
                new = (right if left.is_zero() else right - left) >> 0
            else:
                continue
            message = f"{self._subject(part)} must read {self.wording.quoted(new)}."
            yield _repair(part, DualPart(new), "missing_constraint", message)

    def usual_constraints(self) -> Iterator[Repair]:
        """A sign for one of the candidate's variables, or a sum of 1."""
        for x in self.comparison.theirs.program.space.variables:
            guesses = [x >= 0, x <= 0]
            if _is_square(x):
                guesses += [x >> 0, cp.trace(x) == 1]
            for constraint in guesses + ([cp.sum(x) == 1] if x.size > 1 else []):
                yield self._added([constraint])

    def derived_constraints(self) -> Iterator[Repair]:
        """The constraints of the derived dual that fail somewhere on the candidate's domain."""
        comparison, ours = self.comparison, self.comparison.ours
        if comparison.map.affine is None or not comparison.only_in_candidate:
            return
        space, translation = ours.program.space, Translation(comparison, self.wording)
        points = [ours.preimage(v) for v in comparison.only_in_candidate]
        whole, trimmed = [], []
        # Those on variables that are maximised out are tried too, at the middle of what is left free.
        is_multiplier = comparison.sample.side.is_multiplier
        parts = [part for part in ours.program.parts if is_multiplier[space.entries(part.variables)].all()]
        for constraint in (
            each for part in sorted(parts, key=lambda p: not p.is_constraint) for each in part.domain
        ):
            alone = DualPart(constraint)
            broken = [x for x in points if alone.breach(x, space) > OUTSIDE]
            if not broken:
                continue
            whole.append(translation.constraint(constraint))
            args = alone.conditions[0][1]
            table = np.array([violation(constraint, [arg(space.values(x)) for arg in args]) for x in broken])
            rows = np.flatnonzero(
                np.any(table > accuracy.VALUE * table.max(axis=1, keepdims=True), axis=0)
            ).tolist()
            is_few = is_linear(constraint) and len(rows) <= 2 and len(rows) < constraint.size
            trimmed += [translation.constraint(constraint, [k]) for k in rows] if is_few else whole[-1:]
        # One constraint may imply the others, given those that the candidate has.
        yield from (self._added([each]) for each in trimmed[:4])
        yield from (self._added([each]) for each in whole[:4] if not any(each is other for other in trimmed))
        yield from (self._added(group) for group in (trimmed, whole) if len(group) > 1)

    def _added(self, constraints: Sequence[cp.Constraint]) -> Repair:
        return Repair((), tuple(map(DualPart, constraints)), lambda: self.wording.missing(constraints))

    def _scaled(self, part: DualPart, path: Path, node: cp.Expression, factor: float) -> Repair:
        if not path:
            return Repair(
                (part,),
                (replace(part, factor=factor * part.factor),),
                lambda: self.wording.factor(part, factor),
            )
        number = None if node.variables() or np.ptp(floats(node.value)) else floats(node.value).flat[0]
        if number is None:
            new = (node.args[0] if kind(node) == "NegExpression" else -node) if factor == -1 else factor * node
        else:
            new = cp.promote(cp.Constant(factor * number), node.shape)

        def findings() -> list[Finding]:
            what = f"part {self.wording.quoted(node)}" if number is None else f"number {number:.6g}"
            return misscaled(f"{self._within(part)}, the {what}", factor)

        return Repair((part,), (_with(part, path, new),), findings)

    def _subject(self, part: DualPart) -> str:
        return f"The constraint {self.wording.quoted(part.tree)}"

    def _within(self, part: DualPart) -> str:
        return (
            f"In the constraint {self.wording.quoted(part.tree)}"
            if part.is_constraint
            else f"In {self.wording.term(part)}"
        )

    @cached_property
    def _two_points(self) -> list[np.ndarray]:
        usable = (
            v for v in islice(self.comparison.points(), 12) if np.isfinite(self.comparison.difference(v)[0])
        )
        return [next(usable, self.comparison.sample.centre) for _ in range(2)]

    @cached_property
    def _edge(self) -> list[dict[int, np.ndarray]]:
        """The edge of the derived domain, in the candidate's variables."""
        theirs, to_theirs = self.comparison.theirs, self.comparison.map.theirs
        return [
            theirs.program.space.values(theirs.preimage(to_theirs(v))) for v in self.comparison.sample.firm_edge
        ]

    def _misfit(self, part: DualPart, path: Path, node: cp.Expression, factor: float) -> float:
        """With the node scaled: how far the derived domain reaches beyond an explicit constraint, or else how
        the difference of the objectives changes between two points."""
        (new,) = self._scaled(part, path, node, factor).new
        if part not in self.comparison.theirs.conditions:
            edited = self.comparison.edited([part], [new])
            return edited.difference(self._two_points[0])[0] - edited.difference(self._two_points[1])[0]
        edge = self._edge[:1] if kind(new.tree) == "Equality" else self._edge
        args = [[arg(values) for arg in new.conditions[0][1]] for values in edge]
        self.comparison.theirs.program.space.work += EVALUATION_WORK * len(args)
        if kind(new.tree) == "Equality":
            return float(np.sum(args[0][0] - args[0][1])) if args else np.nan
        return max((float(violation(new.tree, each).max()) for each in args), default=np.nan)


def secant(misfit: Callable[[float], float], first: float, second: float) -> float | None:
    """A positive root, sought from two guesses."""
    (a, at_a), (b, at_b) = (first, misfit(first)), (second, misfit(second))
    for _ in range(10):
        if not np.isfinite(at_a - at_b) or abs(at_a - at_b) <= 0.1 * accuracy.VALUE * abs(at_a):
            return None
        a, at_a, b = b, at_b, float(np.clip(b - at_b * (b - a) / (at_b - at_a), b / 8, b * 8))
        if not 1 / LARGEST_FACTOR < b < LARGEST_FACTOR:
            return None
        if abs(b - a) < accuracy.VALUE * b:
            return b
        at_b = misfit(b)
    return None


def simplified(factor: float) -> float:
    """The simple number that the factor is, but for a solver's error."""
    simple = nearest_simple(abs(factor), tolerance=accuracy.FITTED)
    return float(np.copysign(simple, factor)) if simple else float(factor)


def _repair(old: DualPart, new: DualPart | None, finding_kind: str, message: str) -> Repair:
    return Repair((old,), (new,) if new else (), lambda: [Finding(finding_kind, message)])


def _is_square(node: cp.Expression) -> bool:
    return node.ndim == 2 and node.shape[0] == node.shape[1] > 1


def _with(part: DualPart, path: Path, node: cp.Expression) -> DualPart:
    return replace(part, tree=replaced(part.tree, path, node))


def _nodes(part: DualPart) -> list[tuple[Path, cp.Expression]]:
    return [((), part.tree), *((path, node) for path, node, _ in subtrees(part.tree))]


def _sites(part: DualPart) -> list[tuple[Path, cp.Expression]]:
    """Where a factor could stand: on a summand, an atom's argument or a side. Constants come first."""
    if is_symmetry(part.tree):
        return []
    sites: list[tuple[Path, cp.Expression]] = [] if part.is_constraint else [((), part.tree)]
    for path, node, parent in subtrees(part.tree):
        is_linear_map = isinstance(parent, cp.Expression) and parent.is_atom_affine()
        is_fixed = kind(parent) in ("QuadForm", "quad_over_lin") and path[-1] == 1 and not node.variables()
        is_open = not is_linear_map or kind(parent) in ("AddExpression", "Hstack", "Vstack")
        if is_open and not is_fixed and not node.is_zero():
            sites.append((path, node))
    return sorted(sites, key=lambda site: bool(site[0]) and bool(site[1].variables()))[:MOST_SITES]


def _with_norm(part: DualPart) -> DualPart:
    """With |x| ≤ c for one number c written as ‖x‖∞ ≤ c."""
    if kind(part.tree) != "Inequality":
        return part
    left, bound = part.tree.args
    if kind(left) == "abs" and not bound.variables() and not np.ptp(floats(bound.value)):
        return DualPart(cp.max(left) <= floats(bound.value).flat[0])
    return part
