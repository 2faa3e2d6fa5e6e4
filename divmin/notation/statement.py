"""A form as a problem on the page: an objective, its variables and its conditions."""

from __future__ import annotations

from dataclasses import dataclass

from divmin.duality import Form, Pairing
from divmin.functions import Statement
from divmin.symbols import Math, formula


@dataclass(frozen=True)
class Display:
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
    def latex(self) -> str:
        under = ",\\,".join(x.latex for x in self.variables)
        rows = [rf"\underset{{{under}}}{{\text{{{self.verb}}}}}\quad & {self.objective.latex}"]
        for k, condition in enumerate(self.conditions):
            rows.append(("" if k else r"\text{subject to}\quad ") + f"& {condition.latex}")
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def display(form: Form) -> Display:
    total = Statement(Math.sum(paired(each) for each in form.pairings))
    for term in form.terms:
        total = total.plus(term.function.notation(*(arg.notation for arg in term.args)))
    variables = tuple(dict.fromkeys((*(x.symbol for x in form.variables), *total.variables)))
    conditions = tuple(dict.fromkeys(total.conditions))
    if form.sense > 0:
        return Display("minimise", total.value, variables, conditions)
    return Display("maximise", -total.value, variables, conditions)


def paired(pairing: Pairing) -> Math:
    """⟨x, g⟩ with signs in front, as a product of numbers or a plain sum where it is one."""
    (x, entry), g, sign = pairing.affine.notation, pairing.constant.notation.symbol, formula("1")
    if all(piece.negative for piece in x.pieces):
        x, entry, sign = -x, -entry, -sign
    if all(piece.negative for piece in g.pieces):
        g, sign = -g, -sign
    if pairing.affine.size == 1:
        return sign * (g * x)
    if all(not s.maps and s.leaf.is_scalar for s in pairing.constant.summands):  # type: ignore[union-attr]
        return sign * (g * formula("Σᵢ {x:f}", x=entry))
    return sign * formula("⟨{x}, {g}⟩", x=x, g=g)
