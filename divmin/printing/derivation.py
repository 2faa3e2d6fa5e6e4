"""The steps from a primal to its dual, as text, LaTeX and HTML."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from divmin.duality.presentation import Presentation
from divmin.expressions import Symbol
from divmin.expressions.latex import escape
from divmin.printing import fenchel, optimality
from divmin.printing.lagrange import LagrangeSteps
from divmin.printing.lettering import Lettering
from divmin.printing.page import Aligned, Block, Legend, Prose, html_division, latex_document
from divmin.printing.statement import Display


@dataclass(frozen=True, repr=False)
class Step:
    """A title, and the prose and formulas under it."""

    title: str
    blocks: tuple[Block, ...]

    def __str__(self) -> str:
        texts = (
            textwrap.indent(each.text, "    " if isinstance(each, Display) else "") for each in self.blocks
        )
        return self.title + "\n" + textwrap.indent("\n".join(texts), "  ")

    __repr__ = __str__

    @property
    def tex(self) -> str:
        parts = [rf"\subsection*{{{escape(self.title)}}}"]
        for earlier, block in zip((None, *self.blocks), self.blocks, strict=False):
            opens_paragraph = isinstance(earlier, Prose) and not isinstance(block, Aligned)
            parts.append(f"\n{block.tex}" if opens_paragraph else block.tex)
        return "\n".join(parts)

    @property
    def html(self) -> str:
        return f"<h4>{html.escape(self.title)}</h4>" + "".join(block.html for block in self.blocks)


@dataclass(frozen=True, repr=False)
class Derivation:
    """From min f(p) + g(Ap − b) to max ⟨φ, b⟩ − f*(Aᵀφ) − g*(−φ) and back, one step at a time.

    ``str`` gives text for a terminal, and a notebook shows it typeset.
    """

    steps: tuple[Step, ...]

    def latex(self, document: bool = False) -> str:
        """The steps for a document that loads amsmath and amssymb, or else a whole ``document``."""
        body = "\n\n".join(step.tex for step in self.steps)
        return latex_document(body) if document else body

    def html(self) -> str:
        """The steps as one HTML element with MathML, which needs no script and no network."""
        return html_division("".join(step.html for step in self.steps))

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.steps))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.html()

    def _repr_latex_(self) -> str:
        return self.latex()


def derive(shown: Presentation, legend: Legend, notes: Iterable[str] = ()) -> Derivation:
    lettering = Lettering(shown.duality)
    primal = (*fenchel.primal(shown.primal), *(Prose((note,)) for note in notes))
    if shown.style == "lagrange":
        parts = _lagrange(LagrangeSteps(shown), lettering)
    else:
        parts = _fenchel(shown, lettering)
    steps = [
        Step(f"{k}. {title}", tuple(block for block in blocks if block != Prose(())))
        for k, (title, blocks) in enumerate(({"The primal": primal} | parts).items(), 1)
    ]
    formulas = (formula for step in steps for block in step.blocks for formula in block.formulas)
    printed = {node.label for formula in formulas for node in formula.walk() if isinstance(node, Symbol)}
    entries = [(x, meaning) for x, meaning in legend.entries if isinstance(x, Symbol) and x.label in printed]
    return Derivation((Step("Symbols", (Legend(entries),)), *steps))


def _fenchel(shown: Presentation, lettering: Lettering) -> dict[str, Iterable[Block]]:
    return {
        "Split it into functions": fenchel.split(lettering, shown.stated),
        "Conjugate each function": fenchel.conjugates(lettering),
        "The Lagrangian and the adjoint": fenchel.lagrangian(lettering),
        "Minimise over the unknowns, and simplify": fenchel.stationarity(lettering),
        "The dual": fenchel.dual(lettering),
        "Recover the primal solution": optimality.recovery(lettering),
        "The optimality conditions": optimality.optimality(lettering),
        "The constraint qualification": optimality.qualification(lettering),
    }


def _lagrange(told: LagrangeSteps, lettering: Lettering) -> dict[str, Iterable[Block]]:
    return {
        "The Lagrangian": told.lagrangian(),
        "The infimum": told.infimum(),
        "The dual function": told.dual_function(),
        "The dual": told.dual(),
        "Recover the primal solution": optimality.closed_forms(lettering),
        "The KKT conditions": told.conditions(),
        "The constraint qualification": optimality.qualification(lettering, "Slater's"),
    }
