"""Trees, maps and mistakes put into words, with the names that the candidate's author used."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.derived import source
from divmin.crosscheck.program import DualPart, DualProgram, written
from divmin.crosscheck.report import Finding, numbers
from divmin.crosscheck.trees import Array, Node, floats, given_name, is_symmetry, subtrees
from divmin.cvxpy_compat import kind

# The most characters in a quotation, and the most entries of a nameless array that are written out.
LONGEST_QUOTE, MOST_SPELT_OUT = 140, 6
_ELEMENTWISE = {"AddExpression", "multiply", "DivExpression", "Equality", "Inequality"}
_RELATIONS = {" <= ": " ≤ ", " >= ": " ≥ ", " == ": " = ", " >> ": " ⪰ "}


@dataclass(frozen=True, eq=False)
class Wording:
    """``sense`` is −1 if the primal is maximised. A candidate with the primal's sense ``is_negated``.

    Attributes:
        constants: arrays by name. Where several are equal, the first name is used.
        names: the variables of both duals, by id.
    """

    constants: Mapping[str, Array]
    names: Mapping[int, str]
    sense: int
    is_negated: bool

    @property
    def written_sign(self) -> int:
        """1 if the candidate was written as a maximisation, and else −1."""
        return -self.sense if self.is_negated else self.sense

    def quoted(self, node: Node) -> str:
        text = self._source(node)
        return text if len(text) < LONGEST_QUOTE else f"{text[: LONGEST_QUOTE - 5]} …"

    def term(self, part: DualPart) -> str:
        """The summand without its sign."""
        size, text = abs(part.factor), self.quoted(part.tree)
        if not part.variables and part.tree.size == 1:
            return f"{size * floats(part.tree.value).item():.6g}"
        return text if size == 1 else f"{size:.6g} * {text}"

    def total(self, parts: Sequence[DualPart], sign: int | None = None) -> str:
        """The sum of the summands, with the signs that they have in the candidate as it was written."""
        text = ""
        for part in parts:
            term = self.term(part)
            is_negative = ((sign or self.written_sign) * part.factor < 0) != term.startswith("-")
            term = term.removeprefix("-")
            if text:
                text += f" - {term}" if is_negative else f" + {term}"
            else:
                text = f"-{term}" if is_negative else term
        return text or "0"

    def problem(self, program: DualProgram, sign: int) -> tuple[cp.Problem, str]:
        """The program as a maximisation (``sign`` 1) or a minimisation (−1), and its text."""
        objective, constraints = written(program.parts)
        rows = [("maximise" if sign > 0 else "minimise", self.total(program.terms, sign))]
        rows += [("" if k else "subject to", self._source(each)) for k, each in enumerate(constraints)]
        problem = cp.Problem(cp.Maximize(objective) if sign > 0 else cp.Minimize(-objective), constraints)
        return problem, "\n".join(f"{word:<12}{body}" for word, body in rows)

    def name_of(self, array: Array) -> str | None:
        """The name of an array, of its transpose, or of a vector as a row or a column."""
        return next(
            (name for name, factor in self._multiples(array) if abs(factor - 1) <= accuracy.ALGEBRA), None
        )

    def _multiples(self, array: Array) -> Iterator[tuple[str, float]]:
        """Each name with a c such that the array is c times what it names."""
        for name, known in self.constants.items():
            if np.prod(known.shape) == array.size:
                x = floats(known)
                views = {".T": x.T} if x.ndim != 1 else {"[None, :]": x[None, :], "[:, None]": x[:, None]}
                for suffix, other in {"": x, **views}.items():
                    if other.shape == array.shape and other.any():
                        factor = np.vdot(other, array) / np.vdot(other, other)
                        if np.allclose(factor * other, array, rtol=accuracy.ALGEBRA, atol=0):
                            yield name + suffix, float(factor)

    def constant(self, amount: float, is_alone: bool) -> Finding:
        """``amount`` is what the maximised candidate has too much."""
        amount *= self.sense
        subject = "Your objective" if is_alone else "Apart from that, your objective"
        subject += ", negated," if self.is_negated else ""
        message = f"{subject} is ours {'plus' if amount > 0 else 'minus'} {abs(amount):.4g}."
        return Finding("constant", message, amount)

    def wrong_sense(self) -> Finding:
        used, right = ("maximised", "minimised")[:: self.written_sign]
        return Finding("sense", f"Your objective is {used} where it must be {right}.")

    def factor(self, part: DualPart | None, factor: float) -> list[Finding]:
        """The summand, or the whole objective, would be right if multiplied by the factor."""
        if part is None:
            return [self.wrong_sense()] if factor == -1 else misscaled("Your whole objective", factor)
        nature = "linear " if part.tree.is_affine() else "quadratic " if part.tree.is_quadratic() else ""
        subject = f"The {nature}term {self.term(part)}"
        if not factor:
            return [Finding("factor", f"{subject} does not belong in the dual.")]
        has_exponential = any(kind(node) == "exp" for _, node, _ in subtrees(cp.sum(part.tree)))
        if has_exponential and factor > 0 and abs(abs(np.log(factor)) - 1) < accuracy.FITTED:
            lesson = "The conjugate of t log t is exp(s − 1), and that of t log t − t is exp(s)."
            return [Finding("conjugate", f"{misscaled(subject, factor)[0]} {lesson}", 1 / factor)]
        return misscaled(subject, factor)

    def missing(self, constraints: Sequence[cp.Constraint]) -> list[Finding]:
        """Two constraints, such as a lower and an upper bound, make one finding."""
        quoted = [self.quoted(each) for each in constraints]
        if len(quoted) == 2:
            return [Finding("missing_constraint", f"The constraints {' and '.join(quoted)} are missing.")]
        return [Finding("missing_constraint", f"The constraint {each} is missing.") for each in quoted]

    def _source(self, node: Node) -> str:
        if is_symmetry(node):
            return f"{self.quoted(node.args[0])} is symmetric"
        if (operand := _broadcast_operand(node)) is not None or (
            operand := _flattened_operand(node)
        ) is not None:
            return self._source(operand)
        text = source(self._simplified(node), self._leaf).replace("MatrixFrac", "matrix_frac")
        for code, symbol in _RELATIONS.items():
            text = text.replace(code, symbol)
        return re.sub(r"([≤≥=] )-([\d.e+-]+)$", r"\1−\2", text) if isinstance(node, cp.Constraint) else text

    def _simplified(self, node: Node, is_spread: bool = False) -> Node:
        """For print only: without the nodes that merely spread or flatten, and with atoms as they are typed.

        A node that ``is_spread`` is an operand of a sum or a product, where the printer drops a promotion.
        """
        if is_spread and (operand := _broadcast_operand(node)) is not None:
            return self._as_leaf(operand, node.shape)
        if not node.args or not node.variables():
            return node
        name, first = kind(node), node.args[0]
        if name == "Promote" and is_spread:
            return cp.promote(
                self._simplified(first) if not first.shape else self._as_leaf(first, ()), node.shape
            )
        if _flattened_operand(node) is not None:
            return self._as_leaf(first, node.shape)
        if name.startswith(("Pnorm", "Power")) and (order := _exponent(node)) not in (2, 0.5, -1):
            call = f"{'norm' if name.startswith('Pnorm') else 'power'}({self._source(first)}, {order:.6g})"
            return cp.Variable(node.shape, name=call)
        if name in ("diag_vec", "diag_mat") and not node.k:
            return cp.Variable(node.shape, name=f"diag({self._source(first)})")
        args = [self._simplified(arg, name in _ELEMENTWISE) for arg in node.args]
        if name == "AddExpression":
            args = [arg for arg in args if arg.variables() or not arg.is_zero()]
            if len(args) == 1:
                return self._as_leaf(args[0], node.shape) if kind(args[0]) == "Promote" else args[0]
        return node if all(a is b for a, b in zip_longest(args, node.args)) else node.copy(args)

    def _as_leaf(self, node: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
        """A stand-in of this shape that prints as the node does."""
        if kind(node) == "NegExpression":
            return -self._as_leaf(node.args[0], shape)
        text = self._source(node)
        is_tight = re.fullmatch(r"[\w.]+(\(.*\)|\[.*\])?", text) and kind(node) != "AddExpression"
        return cp.Variable(shape, name=text if is_tight else f"({text})")

    def _leaf(self, leaf: cp.Expression | Array) -> str | None:
        if isinstance(leaf, cp.Variable):
            return self.names.get(leaf.id, leaf.name())
        name = None if isinstance(leaf, np.ndarray) else given_name(leaf)
        x = floats(leaf if isinstance(leaf, np.ndarray) else leaf.value)
        if name or x.size == 1:
            return name or f"{x.item():.6g}"
        if name := self.name_of(x):
            return name
        for name, factor in self._multiples(x) if x.any() and np.ptp(x) else ():
            return f"(-{name})" if abs(factor + 1) <= accuracy.ALGEBRA else f"({factor:.6g} * {name})"
        if x.ndim == 2 and np.array_equal(x, np.eye(len(x))):
            return f"eye({len(x)})"
        if x.size <= MOST_SPELT_OUT:
            return numbers(x)
        if not np.ptp(x):
            ones = f"ones({x.size if x.ndim == 1 else x.shape})"
            return ones if x.flat[0] == 1 else f"({x.flat[0]:.6g} * {ones})"
        return f"[{x.size}-vector]" if x.ndim == 1 else f"[{'×'.join(map(str, x.shape))} matrix]"


def variable_names(
    variables: Sequence[cp.Variable], known: Mapping[int, str], taken: Sequence[str]
) -> dict[int, str]:
    """Each variable's own name, or else the ``known`` one, or else a letter, a capital if it is a matrix."""
    names = {x.id: name for x in variables if (name := given_name(x) or known.get(x.id))}
    for x in variables:
        if x.id not in names:
            used = {*taken, *names.values()}
            names[x.id] = next(name for name in _letters(x.ndim > 1) if name not in used)
    return names


def misscaled(subject: str, factor: float) -> list[Finding]:
    """The subject would be right if multiplied by the factor."""
    findings = [Finding("sign", f"{subject} has the wrong sign.")] if factor < 0 else []
    size = abs(factor)
    if size != 1:
        how = f"too {'small' if size > 1 else 'large'} by a factor of {max(size, 1 / size):.6g}"
        findings.append(Finding("factor", f"{subject} is {how}.", 1 / size))
    return findings


def _flattened_operand(node: Node) -> cp.Expression | None:
    """What the node spreads, flattens or takes the only entry of. A reader needs to see none of those."""
    if kind(node) == "reshape":
        ranks = node.ndim, node.args[0].ndim
        return node.args[0] if max(ranks) < 2 or node.order == "C" and 1 in ranks else None
    return node.args[0] if kind(node) == "Promote" or kind(node) == "index" and node.args[0].size == 1 else None


def _broadcast_operand(node: Node) -> cp.Expression | None:
    """The row or column that cvxpy spreads over a matrix by multiplying it with ones."""
    if kind(node) == "MulExpression" and all(arg.ndim == 2 for arg in node.args) and node.args[0].shape[1] == 1:
        for ones, operand in node.args, node.args[::-1]:
            if isinstance(ones, cp.Constant) and np.all(floats(ones.value) == 1):
                return operand
    return None


def _exponent(node: cp.Expression) -> float:
    p = node.get_data()[0]
    return float(p.value if isinstance(p, cp.Expression) else p)


def _letters(is_capital: bool) -> Iterator[str]:
    letters = "UVWZ" if is_capital else "uvwz"
    yield from letters
    for k in range(1, 10**6):
        yield f"{letters[0]}{k}"
