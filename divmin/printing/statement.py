"""A form as a problem on the page: an objective, its variables and its conditions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

from divmin.duality import Form, Pairing, Term
from divmin.duality.naming import MOST_PRIMES
from divmin.errors import listing
from divmin.expressions import (
    Affine,
    Data,
    Formula,
    Number,
    Operation,
    Relation,
    Symbol,
    Variable,
    compared,
    nodes,
    subscript,
    total,
)
from divmin.expressions.algebra import factors_of
from divmin.expressions.arrays import inner
from divmin.expressions.indexing import Entry, Reshaped
from divmin.expressions.leaves import UNNAMED, varies
from divmin.expressions.phrases import Listed, Phrase, Ranging, Scripted, Sign
from divmin.expressions.rearranging import expanded
from divmin.expressions.selection import Selected, has_unit_vectors, selected
from divmin.expressions.symbols import Zeros
from divmin.functions import ConvexSet, Function, Statement
from divmin.printing.page import BLANK, QUAD, Aligned, Row, broken


@dataclass(frozen=True)
class Display(Aligned):
    """An optimisation problem that prints as text or as a LaTeX ``aligned`` block."""

    verb: str
    objective: Formula
    variables: tuple[Formula, ...]
    conditions: tuple[Relation, ...]

    @property
    def text(self) -> str:
        rows = [(self.verb, self.objective.text)]
        rows += [("over", ", ".join(x.text for x in self._ranges))] if self.variables else []
        rows += [("" if k else "subject to", each.text) for k, each in enumerate(self.conditions)]
        return "\n".join(f"{word:<12}{body}" for word, body in rows)

    @property
    def rows(self) -> list[Row]:
        verb = Ranging(self.verb, Listed(self._ranges), BLANK) if self.variables else Sign(self.verb)
        groups = (verb, broken(self.objective)), (Sign("subject to"), self.conditions)
        return [
            (BLANK if k else Phrase((word, QUAD)), x) for word, lines in groups for k, x in enumerate(lines)
        ]

    @property
    def symbols(self) -> list[Formula]:
        """Every node of the formulas that are printed."""
        return [node for formula in (self.objective, *self.conditions) for node in formula.walk()]

    @property
    def _ranges(self) -> tuple[Formula, ...]:
        """The variables, each with its space if it is a symmetric matrix."""
        return tuple(
            compared(x, "∈", Scripted(Sign("𝕊"), Number(x.shape[0])))
            if isinstance(x, Symbol) and isinstance(x.source, Variable) and x.source.is_symmetric
            else x
            for x in self.variables
        )


def display(form: Form) -> Display:
    parts = statements(form).values()
    cost = total((*map(paired, form.pairings), *(part.value for part in parts)))
    variables = (*(x.formula for x in form.variables), *(x for part in parts for x in part.variables))
    conditions = tidied(each for part in parts for each in part.conditions)
    if not any(term.reports_multiplier for term in form.terms):  # The user's own constraints keep their order.
        conditions = tuple(sorted(conditions, key=_is_sign))
    if form.sense > 0:
        return Display("minimise", _arranged(cost), variables, conditions)
    return Display("maximise", _arranged(-cost), variables, conditions)


def _is_sign(condition: Relation) -> bool:
    """Whether it only compares a variable with 0. Books list those last."""
    x, *others = condition.sides
    return isinstance(x.base if isinstance(x, Entry) else x, Symbol) and not any(others)


def _arranged(objective: Formula) -> Formula:
    """With a constant term last, and a term that has no minus sign first."""
    terms = sorted(objective.terms, key=lambda term: not varies(term))
    if (first := next((k for k, term in enumerate(terms) if term.coefficient > 0), None)) is not None:
        terms.insert(0, terms.pop(first))
    return total(terms)


def tidied(conditions: Iterable[Relation]) -> tuple[Relation, ...]:
    """Each once and facing its variables, with x ≥ 0 and x ≤ u joined as 0 ≤ x ≤ u."""
    found: dict[Relation, Relation] = {}
    for each in (facing(part) for condition in conditions for part in apart(condition)):
        key = each.by_entry.weak
        if key not in found or each != each.weak:
            found[key] = each
    kept = dict(enumerate(each for each in found.values() if not _is_multiple(each, found)))
    uppers = {each.sides[0]: k for k, each in reversed(kept.items()) if each.signs == "≤" and not each.proviso}
    for k, lower in list(kept.items()):
        is_sign = lower.signs == "≥" and not lower.sides[1] and not lower.proviso
        if is_sign and (j := uppers.pop(lower.sides[0], None)) is not None:
            kept[j] = compared(0, "≤", lower.sides[0], "≤", kept[j].sides[1])
            del kept[k]
    return tuple(kept.values())


def _is_multiple(condition: Relation, others: Mapping[Relation, Relation]) -> bool:
    """Whether it is 2x ≥ 0, say, and x ≥ 0 is among the others, which are listed by their weak form."""
    left, *rest = condition.sides
    if any(rest) or len(rest) > 1 or left.coefficient <= 0 or left.coefficient == 1:
        return False
    plain = replace(condition, sides=(left / left.coefficient, *rest))
    return others.get(plain.by_entry.weak) == plain


def apart(condition: Relation) -> list[Relation]:
    """A condition on a short vector that is written with unit vectors, said of each entry in turn."""
    if "∈" in condition.signs or not has_unit_vectors(*condition.sides):
        return [condition]
    shape = max((side.shape for side in condition.sides), key=len)
    rows = (
        replace(condition, sides=tuple(selected((k,), shape, side).positives_first for side in condition.sides))
        for k in range(shape[0])
    )
    return [row for row in rows if any(row.sides)]


def vanishing_denominators(formulas: Iterable[Formula], conditions: Iterable[Relation]) -> list[Formula]:
    """The variables by which the formulas divide, and of which the conditions ask only that they be ≥ 0."""

    def whole(x: Formula) -> Formula:
        return x.base if isinstance(x, Entry) else x

    signed = {whole(each.sides[0]) for each in conditions if each.signs == "≥" and not each.sides[1]}
    powers = (power for formula in formulas for node in formula.walk() for power in factors_of(node))
    return [base for base, k in powers if k < 0 and whole(base) in signed and varies(base)]


def facing(condition: Relation) -> Relation:
    """With c ≤ Ax written as Ax ≥ c."""
    ranks = [(varies(side), not isinstance(side, Number)) for side in condition.sides]
    return condition.mirrored if len(ranks) == 2 and ranks[0] < ranks[1] else condition


def statements(form: Form) -> dict[Term, Statement]:
    """Each term in print, with a letter of its own for every variable that it brings."""
    taken, found = letters(form), {}
    for term in form.terms:
        found[term] = stated(term.function, term.args, taken)
        taken.update(x.text for x in found[term].variables)
    return found


def letters(form: Form) -> set[str]:
    """The names that the variables, constants and multipliers of a form have taken."""
    return {node.formula.text for node in nodes(form) if isinstance(node, Data | Variable) and node.label}


def unused(letter: str, *taken: set[str]) -> str:
    """The letter, with as many primes as it needs to differ from those taken."""
    primed = (letter + "′" * k for k in range(MOST_PRIMES + 1))
    numbered = (letter + subscript(k) + "′" for k in count(sum(map(len, taken))))
    return next(each for each in chain(primed, numbered) if not any(each in names for names in taken))


def arguments(f: Function, affines: Sequence[Affine]) -> list[Formula]:
    """The number 0 has no shape. That is enough to test membership of a set, but not to sum over entries."""
    is_set = isinstance(f, ConvexSet)
    return [z.formula if z.formula or z.size == 1 or is_set else Zeros((z.size,)) for z in affines]


def stated(f: Function, affines: Sequence[Affine], taken: set[str]) -> Statement:
    """f(args), where any variable that f brings, such as a normaliser, has a letter not yet taken."""
    statement = f.notation(*arguments(f, affines))
    renamed: dict[Formula, Formula] = {}
    for old in statement.variables:
        assert isinstance(old, Symbol)
        renamed[old] = replace(old, label=unused(old.label, taken, {new.text for new in renamed.values()}))
    if all(old == new for old, new in renamed.items()):
        return statement
    conditions = (
        each.rebuilt(*(x.substituted(renamed.get) for x in each.children)) for each in statement.conditions
    )
    return Statement(statement.value.substituted(renamed.get), tuple(conditions), tuple(renamed.values()))


def paired(pairing: Pairing) -> Formula:
    """⟨x, g⟩, as a plain sum where g is one number throughout."""
    x, g = pairing.affine.formula, pairing.constant.formula
    return inner(x, g) if x.shape else expanded(g * x)


def remarks(sides: Iterable[Display], in_legend: Collection[str] = ()) -> list[str]:
    """What the printed letters and signs mean that the user did not choose.

    A constant without a name is left out if its label is among those ``in_legend``.
    """
    printed = [node for side in sides for node in side.symbols]
    sources = (node.source for node in printed if isinstance(node, Symbol))
    constants = {source.label: source for source in sources if isinstance(source, Data) and source.meaning}
    unnamed = [
        f"{c.label} ({_size(c)})"
        for c in constants.values()
        if c.meaning == UNNAMED and c.label not in in_legend
    ]
    meanings: dict[str, list[str]] = {}
    for c in constants.values():
        if c.meaning != UNNAMED:
            meanings.setdefault(c.meaning, []).append(c.label)
    told = [
        f"{'each of ' if len(labels) > 1 else ''}{listing(labels)} {what}" for what, labels in meanings.items()
    ]
    if units := [node.name for node in printed if isinstance(node, Selected) and not node.args]:
        told.append("e[i] is 1 at the index i, counted from 0, and 0 elsewhere")
        if any(":" in name for name in units):
            told.append("e[i:j] has e[i] to e[j − 1] as its columns")
    if any(isinstance(node, Reshaped) for node in printed):
        told.append("vec lists the entries of a matrix row by row, and mat fills one in that order")
    if any(isinstance(node, Operation) and node.name == "sym" for node in printed):
        told.append("sym(M) is (M + Mᵀ)/2")
    notes = [f"Constants without a name: {listing(unnamed, 20)}."] if unnamed else []
    return [*notes, f"Here {'; '.join(told)}."] if told else notes


def _size(constant: Data) -> str:
    return " × ".join(map(str, constant.formula.shape)) or "a number"
