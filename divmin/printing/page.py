"""The blocks that a page is made of. Each prints as text, as LaTeX and as HTML."""

from __future__ import annotations

import html
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from string import Formatter
from typing import TypeAlias

from divmin.expressions import ZERO, Formula, Relation, Symbol
from divmin.expressions.algebra import Sum
from divmin.expressions.latex import escape
from divmin.expressions.phrases import Listed, Phrase, Ranging, Sign

COLUMNS = 96
LATEX_COLUMNS = 78
# A longer left side leaves too little room beside it, and gets a line of its own.
WIDEST_LEFT = 36


Row: TypeAlias = tuple[Formula, Formula]
BLANK, QUAD = Phrase(()), Sign("\u2003")


class Block(ABC):
    @property
    @abstractmethod
    def text(self) -> str: ...

    @property
    @abstractmethod
    def tex(self) -> str:
        """The block in LaTeX's text mode."""

    @property
    @abstractmethod
    def html(self) -> str: ...

    @property
    def formulas(self) -> list[Formula]:
        return []


@dataclass(frozen=True)
class Prose(Block):
    """Sentences with formulas in them. The strings are plain text, whoever wrote them."""

    parts: tuple[str | Formula, ...]

    def __add__(self, other: Prose) -> Prose:
        return Prose(
            (*self.parts, " ", *other.parts) if self.parts and other.parts else self.parts + other.parts
        )

    @property
    def line(self) -> str:
        return "".join(map(str, self.parts))

    @property
    def text(self) -> str:
        short = (
            str(x).replace(" ", "\0") if isinstance(x, Formula) and len(x.text) < 48 else x for x in self.parts
        )
        lines = textwrap.fill("".join(map(str, short)), COLUMNS, break_long_words=False, break_on_hyphens=False)
        return lines.replace("\0", " ")

    @property
    def tex(self) -> str:
        return "".join(escape(x) if isinstance(x, str) else f"${x.latex}$" for x in self.parts)

    @property
    def spans(self) -> str:
        return "".join(html.escape(x) if isinstance(x, str) else mathml(x) for x in self.parts)

    @property
    def html(self) -> str:
        return f"<p>{self.spans}</p>"

    @property
    def formulas(self) -> list[Formula]:
        return [part for part in self.parts if isinstance(part, Formula)]


def prose(template: str, **slots: str | Formula | Prose) -> Prose:
    """Fill a template, each of whose slots holds text, a formula or prose."""
    parts: list[str | Formula] = []
    for fixed, key, _, _ in Formatter().parse(template):
        slot = slots[key] if key else ""
        parts += [fixed, *(slot.parts if isinstance(slot, Prose) else [slot])]
    return Prose(tuple(part for part in parts if part != ""))


def series(items: Iterable[str | Formula], word: str = "and") -> Prose:
    """a, b and c."""
    listed = list(dict.fromkeys(items))
    parts = listed[:1]
    for k, item in enumerate(listed[1:], 2):
        parts += [f" {word} " if k == len(listed) else ", ", item]
    return Prose(tuple(parts))


class Aligned(Block):
    """A display of two columns."""

    @property
    @abstractmethod
    def rows(self) -> list[Row]:
        """What stands on each side of the alignment."""

    @property
    def latex(self) -> str:
        """An ``aligned`` block, for LaTeX's math mode."""
        return f"\\begin{{aligned}}\n{self._body}\n\\end{{aligned}}"

    @property
    def tex(self) -> str:
        return f"\\begin{{align*}}\n{self._body}\n\\end{{align*}}"

    @property
    def html(self) -> str:
        cells = "".join(
            f'<div style="justify-self:{side}">{mathml(cell, block=True)}</div>'
            for row in self.rows
            for side, cell in zip(("end", "start"), row, strict=True)
        )
        grid = "display:grid;grid-template-columns:auto auto;justify-content:start;align-items:baseline"
        return f'<div style="{grid};gap:.3em;margin:.6em 0 .6em 2em;overflow:auto hidden">{cells}</div>'

    @property
    def formulas(self) -> list[Formula]:
        return [cell for row in self.rows for cell in row]

    @property
    def _body(self) -> str:
        # After & a minus sign would be spaced as a subtraction.
        cells = ((left.latex, re.sub("^-", "{-}", right.latex)) for left, right in self.rows)
        return " \\\\\n".join(f"{left} & {right}".strip() for left, right in cells)


@dataclass(frozen=True)
class Equation:
    """``left sign right`` where the conditions hold. With ``least_over``, the right side is a minimum."""

    left: Formula
    sign: str = ""
    right: Formula = ZERO
    conditions: tuple[Relation, ...] = ()
    least_over: tuple[Formula, ...] = ()

    @property
    def text(self) -> str:
        over = f"min over {', '.join(map(str, self.least_over))} of " if self.least_over else ""
        statement = f"{self.left} {self.sign} {over}{self.right}" if self.sign else self.left.text
        if not self.conditions:
            return statement
        proviso = f"{self._word} {', '.join(map(str, self.conditions))}"
        return statement + ("   " if len(statement + proviso) < COLUMNS - 8 else "\n    ") + proviso

    @property
    def rows(self) -> list[Row]:
        if not self.sign:
            return [(BLANK, line) for line in broken(self.left)]
        if len(self.left.text) > WIDEST_LEFT and len(self.text) > LATEX_COLUMNS:
            first: list[Row] = [(BLANK, line) for line in broken(self.left)]
            return first + [(BLANK, Phrase((QUAD, line))) for _, line in replace(self, left=BLANK).rows]
        infimum = 8 if self.least_over else 0  # The columns that "inf" and its variables take.
        lines = broken(self.right, LATEX_COLUMNS - infimum - len(self.left.text))
        if self.least_over:
            lines = _braced("min", Listed(self.least_over), lines)
        lines[0] = Phrase((Sign(self.sign, infix=True), lines[0]))
        provisos = [Phrase((QUAD, Sign(f"{self._word} "), Listed(self.conditions)))] if self.conditions else []
        if provisos and len(provisos[0].text) + len(self.left.text) > LATEX_COLUMNS:
            words = [f"{self._word} ", *["and "] * (len(self.conditions) - 1)]
            provisos = [
                Phrase((QUAD, Sign(word), each)) for word, each in zip(words, self.conditions, strict=True)
            ]
        elif len(self.text) < LATEX_COLUMNS + 4:
            lines[-1], provisos = Phrase((lines[-1], *provisos)), []
        return [(BLANK if k else self.left, line) for k, line in enumerate(lines + provisos)]

    @property
    def _word(self) -> str:
        return "with" if self.least_over else "if"


@dataclass(frozen=True)
class Equations(Aligned):
    equations: tuple[Equation, ...]

    @property
    def text(self) -> str:
        return textwrap.indent("\n".join(each.text for each in self.equations), "    ")

    @property
    def rows(self) -> list[Row]:
        return [row for each in self.equations for row in each.rows]


@dataclass(frozen=True)
class Legend(Block):
    """Symbols, each with what it stands for."""

    entries: Sequence[tuple[Formula, Prose]]

    @property
    def labels(self) -> set[str]:
        return {x.label for x, _ in self.entries if isinstance(x, Symbol)}

    @property
    def text(self) -> str:
        width = min(max((len(symbol.text) for symbol, _ in self.entries), default=0), 24) + 3
        return "\n".join(
            textwrap.fill(f"{symbol.text + ' ':<{width}}{meaning.line}", COLUMNS, subsequent_indent=" " * width)
            for symbol, meaning in self.entries
        )

    @property
    def tex(self) -> str:
        items = "\n".join(f"\\item[{{${symbol.latex}$}}] {meaning.tex}" for symbol, meaning in self.entries)
        widest = max((symbol for symbol, _ in self.entries), key=lambda symbol: len(symbol.text))
        layout = rf"\settowidth{{\labelwidth}}{{${widest.latex}$\quad}}\setlength{{\leftmargin}}{{\labelwidth}}"
        layout += r"\addtolength{\leftmargin}{1em}\setlength{\labelsep}{1em}\setlength{\itemsep}{-\parsep}"
        return f"\\begin{{list}}{{}}{{{layout}}}\n{items}\n\\end{{list}}"

    @property
    def html(self) -> str:
        cells = (
            f'<dt style="justify-self:end;width:auto">{mathml(symbol)}</dt>'
            f'<dd style="margin:0;width:auto">{meaning.spans}</dd>'
            for symbol, meaning in self.entries
        )
        grid = "display:grid;grid-template-columns:auto 1fr;align-items:baseline;gap:.2em 1em"
        return f'<dl style="{grid}">{"".join(cells)}</dl>'


def broken(formula: Formula, columns: int = LATEX_COLUMNS) -> list[Formula]:
    """A sum, cut between its summands into lines that fit a page."""
    if isinstance(formula, Ranging):
        body = broken(formula.body, columns - len(formula.under.text) // 2)
        return [formula] if len(body) == 1 else _braced(formula.sign, formula.under, body)
    lines: list[list[Formula]] = [[]]
    width = 0.0
    for term in formula.terms:
        # Spaces and subscripts take less room on the page than in a terminal, and other signs more.
        length = 1.25 * (len(re.sub("[ ᵢ]", "", term.text)) + 1)
        if lines[-1] and width + length > columns:
            lines.append([])
            width = 0
        lines[-1].append(term)
        width += length
    if len(lines) == 1:
        return [formula]
    rest = (Phrase((QUAD, Sum((BLANK, *line)))) for line in lines[1:])
    return [Sum(tuple(lines[0])), *rest]


def _braced(sign: str, under: Formula, lines: list[Formula]) -> list[Formula]:
    """The lines as the body of an operator such as min."""
    opened = [Phrase((Ranging(sign, under, BLANK), Sign("{"), lines[0])), *lines[1:]]
    return [*opened[:-1], Phrase((opened[-1], Sign("}")))]


def mathml(formula: Formula, block: bool = False) -> str:
    style = ' displaystyle="true"' if block else ""
    return f'<math xmlns="http://www.w3.org/1998/Math/MathML"{style}>{formula.mathml}</math>'


def latex_document(body: str) -> str:
    """A whole file for pdflatex."""
    preamble = [
        r"\documentclass[11pt]{article}",
        r"\usepackage[a4paper, margin=2.2cm]{geometry}",
        r"\usepackage{amsmath, amssymb}",
        r"\setlength{\parindent}{0pt}",
        r"\setlength{\parskip}{0.5ex}",
        r"\setlength{\emergencystretch}{3em}",
    ]
    return "\n".join([*preamble, r"\begin{document}", body, r"\end{document}", ""])


def html_division(body: str) -> str:
    """HTML in which a notebook looks for no mathematics of its own, so that a $ in a label stays one."""
    return f'<div class="divmin tex2jax_ignore mathjax_ignore">{body}</div>'
