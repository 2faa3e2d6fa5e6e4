"""A form as a problem on the page: an objective, its variables and its conditions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count

from divmin.duality import Form, Pairing, Term
from divmin.duality.naming import MOST_PRIMES
from divmin.expressions import Affine, Data, Math, Variable, Written, formula, name, nodes
from divmin.expressions.formula import Piece
from divmin.expressions.latex import SUBSCRIPTS
from divmin.functions import ConvexSet, Function, Separable, Statement
from divmin.printing.page import Aligned, broken


@dataclass(frozen=True)
class Display(Aligned):
    """An optimisation problem that prints as text or as a LaTeX ``aligned`` block."""

    verb: str
    objective: Math
    variables: tuple[Math, ...]
    conditions: tuple[Math, ...]

    @property
    def text(self) -> str:
        rows = [(self.verb, self.objective.text)]
        rows += [("over", ", ".join(x.text for x in self.variables))] if self.variables else []
        rows += [("" if k else "subject to", each.text) for k, each in enumerate(self.conditions)]
        return "\n".join(f"{word:<12}{body}" for word, body in rows)

    @property
    def rows(self) -> list[tuple[str, str]]:
        under = ",\\,".join(x.latex for x in self.variables)
        verb = rf"\underset{{{under}}}{{\text{{{self.verb}}}}}" if under else rf"\text{{{self.verb}}}"
        groups = {verb: broken(self.objective), r"\text{subject to}": [each.latex for each in self.conditions]}
        return [
            ("" if k else word + r"\quad", x) for word, lines in groups.items() for k, x in enumerate(lines)
        ]


def display(form: Form) -> Display:
    parts = statements(form).values()
    total = Statement(
        Math.sum((*map(paired, form.pairings), *(part.value for part in parts))),
        tuple(each for part in parts for each in part.conditions),
        tuple(x for part in parts for x in part.variables),
    )
    variables = tuple(dict.fromkeys((*(x.symbol for x in form.variables), *total.variables)))
    implied = {each.text.replace("ᵢ", "").replace(">", "≥") for each in total.conditions if "ᵢ" in each.text}
    conditions = tuple(each for each in dict.fromkeys(total.conditions) if each.text not in implied)
    texts = _Mentions(variables)
    conditions = _chained(tuple(_facing(each, texts) for each in conditions))
    if form.sense > 0:
        return Display("minimise", total.value, variables, conditions)
    return Display("maximise", -total.value, variables, conditions)


class _Mentions:
    """Tells whether a text has one of some symbols in it, in a time that does not grow with their number."""

    def __init__(self, symbols: Iterable[Math]) -> None:
        self._texts = {symbol.text for symbol in symbols}
        self._lengths = {len(text) for text in self._texts}

    def __call__(self, text: str) -> bool:
        return any(text[k : k + n] in self._texts for k in range(len(text)) for n in self._lengths)


def facing(condition: Math, variables: tuple[Math, ...]) -> Math:
    """With c ≤ Ax written as Ax ≥ c."""
    return _facing(condition, _Mentions(variables))


def _facing(condition: Math, mentions: _Mentions) -> Math:
    for sign, mirror in ("≤", "≥"), ("≥", "≤"), ("=", "="):
        texts, latex = condition.text.split(f" {sign} "), condition.latex.split(f" {formula(sign).latex} ")
        is_backwards = len(texts) == 2 and not mentions(texts[0]) and mentions(texts[1])
        if is_backwards and len(latex) == 2 and not re.search("[<>≤≥=]", "".join(texts)):
            joined = f" {mirror} ".join(texts[::-1]), f" {formula(mirror).latex} ".join(latex[::-1])
            return Math((Piece(False, *joined),))
    return condition


def _chained(conditions: tuple[Math, ...]) -> tuple[Math, ...]:
    """With x ≥ 0 and x ≤ u written as 0 ≤ x ≤ u."""
    chained = dict(enumerate(conditions))
    uppers = {each.text.split(" ≤ ")[0]: k for k, each in reversed(chained.items()) if " ≤ " in each.text}
    for k, lower in enumerate(conditions):
        if lower.text.endswith(" ≥ 0") and (j := uppers.pop(lower.text.removesuffix(" ≥ 0"), None)) is not None:
            chained[j] = formula("0 ≤ {rest}", rest=conditions[j])
            del chained[k]
    return tuple(chained.values())


def statements(form: Form) -> dict[Term, Statement]:
    """Each term in print, with a letter of its own for every variable that it brings."""
    taken, found = letters(form), {}
    for term in form.terms:
        found[term] = stated(term.function, term.args, taken)
        taken |= {x.text for x in found[term].variables}
    return found


def letters(form: Form) -> set[str]:
    """The names that the variables, constants and multipliers of a form have taken."""
    return {node.symbol.text for node in nodes(form) if isinstance(node, Data | Variable) and node.label}


def unused(letter: str, taken: set[str]) -> Math:
    """The letter, with as many primes as it needs to differ from those taken."""
    primed = (letter + "′" * k for k in range(MOST_PRIMES + 1))
    numbered = (letter + str(k).translate(str.maketrans(SUBSCRIPTS)) + "′" for k in count(len(taken)))
    return name(next(each for each in chain(primed, numbered) if each not in taken))


def stated(f: Function, affines: Sequence[Affine], taken: set[str]) -> Statement:
    """f(args), where any variable that f brings, such as a normaliser, has a letter not yet taken."""
    is_single = isinstance(f, Separable) and not isinstance(f, ConvexSet) and affines[0].size == 1
    notation: Callable[..., Statement] = (lambda x: f.entry(x.symbol)) if is_single else f.notation  # type: ignore[attr-defined]
    args = [affine.notation for affine in affines]
    statement = notation(*args)
    for old in [x for x in statement.variables if x.text in taken]:
        new, mask = unused(old.text, taken), formula("…")
        if any(old.text in arg.symbol.text for arg in args):
            statement = notation(*(Written(*(x.renamed(old, mask) for x in arg)) for arg in args))

        def changed(x: Math, old: Math = old, new: Math = new, mask: Math = mask) -> Math:
            return x.renamed(old, new).renamed(mask, old)

        conditions, variables = (tuple(map(changed, group)) for group in statement[1:])
        statement = Statement(changed(statement.value), conditions, variables)
    return statement


def vector(letter: Math, size: int) -> Affine:
    """A free vector that goes by this letter."""
    return Affine.of(Variable(letter.text, size))


def paired(pairing: Pairing) -> Math:
    """⟨x, g⟩, as a plain sum where g is one number throughout."""
    x, g = pairing.affine.notation, pairing.constant.notation
    summands = pairing.constant.summands
    if pairing.affine.size > 1 and all(not s.maps and s.leaf.is_scalar for s in summands):  # type: ignore[union-attr]
        sign, entry = unsigned(x.entry)
        return sign * (g.symbol * formula("Σᵢ {x:f}", x=entry))
    return inner(g, x, 1) if pairing.affine.size == 1 else inner(x, g, pairing.affine.size)


def inner(x: Written, y: Written, size: int) -> Math:
    """⟨x, y⟩ with the signs in front, or the product of two numbers."""
    (first, a), (second, b) = unsigned(x.symbol), unsigned(y.symbol)
    if not a or not b:
        return Math()
    return first * second * (a * b if size == 1 else formula("⟨{a}, {b}⟩", a=a, b=b))


def unsigned(x: Math) -> tuple[Math, Math]:
    """−1 and −x if every summand of x is negative, and else 1 and x."""
    return (-formula("1"), -x) if all(piece.negative for piece in x.pieces) else (formula("1"), x)
