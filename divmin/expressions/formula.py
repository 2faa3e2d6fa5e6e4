"""Formulas, written once in Unicode and printed as text or as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from string import Formatter
from typing import NamedTuple

from divmin.expressions.latex import GREEK, SUBSCRIPTS, SUPERSCRIPTS, TEXT, directed, escape, translate

_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|⟨[^⟨⟩]*⟩|‖[^‖]*‖|\|[^|]*\||“[^”]*”")
_SYMBOL = re.compile(f"[A-Za-z{''.join(GREEK)}][₀-₉]*′*")
_WORD = re.compile(r"[^\W\d][\w′.\[\]]*|“[^“”]*”")
_LETTERS = {word: letter for letter, word in GREEK.items()}
_UNDIRECTED = str.maketrans("⟦⟧⟪⟫", "‖‖||", "“”")


class Piece(NamedTuple):
    """One signed summand of a formula."""

    negative: bool
    text: str
    latex: str


@dataclass(frozen=True, slots=True)
class Math:
    """A sum of signed pieces, so that negating it or moving a part across ``=`` reads well."""

    pieces: tuple[Piece, ...] = ()

    @staticmethod
    def sum(summands: Iterable[Math]) -> Math:
        return Math(tuple(piece for summand in summands for piece in summand.pieces))

    @property
    def text(self) -> str:
        return self._joined([piece.text for piece in self.pieces], "−")

    @property
    def latex(self) -> str:
        return self._joined([piece.latex for piece in self.pieces], "-")

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.pieces)

    def __neg__(self) -> Math:
        return Math(tuple(piece._replace(negative=not piece.negative) for piece in self.pieces))

    def __add__(self, other: Math) -> Math:
        return Math(self.pieces + other.pieces)

    def __sub__(self, other: Math) -> Math:
        return self + -other

    def __mul__(self, other: Math) -> Math:
        """The product, with factors of 1 dropped and signs brought to the front."""
        if not self or not other:
            return Math()
        if self._is_negation:
            return -(-self * other)
        if other._is_negation:
            return -(self * -other)
        if "1" in (self.text, other.text):
            return other if self.text == "1" else self
        template = "{a:f}·{b:f}" if other.text[0].isdigit() and len(other.pieces) == 1 else "{a:f} {b:f}"
        return formula(template, a=self, b=other)

    def __truediv__(self, other: Math) -> Math:
        if self._is_negation:
            return -(-self / other)
        return self if other.text == "1" else formula("{a:f}/{b:a}", a=self, b=other)

    @property
    def positives_first(self) -> Math:
        return Math(tuple(sorted(self.pieces, key=lambda piece: piece.negative)))

    def at(self, index: str = "i") -> Math:
        """The entry with this index."""
        base = self.bracketed("a")
        if re.search(r"(?<!\\)_\{[^{}]*\}$", base.latex):
            return _single(base.text + _lowered(index), f"{base.latex[:-1]},{index}}}")
        latex = f"{{{base.latex}}}" if re.search(r"(?<!\\)_", _scripts(base.latex)) else base.latex
        return _single(base.text + _lowered(index), f"{latex}_{{{index}}}")

    def renamed(self, old: Math, new: Math) -> Math:
        """With one letter written as another."""
        letter = re.compile(rf"(?<![A-Za-z\\]){re.escape(old.latex.strip())}(?![A-Za-z])")
        return Math(
            tuple(
                Piece(negative, text.replace(old.text, new.text), letter.sub(lambda _: new.latex, latex))
                for negative, text, latex in self.pieces
            )
        )

    def bracketed(self, role: str) -> Math:
        """In brackets, if it needs them as a factor (``f``) or as an atom (``a``)."""
        loose = len(self.pieces) > 1 or self._is_negation
        if loose or role == "a" and re.search("[ /·∘]", _outline(self.text)):
            return _single(f"({self.text})", f"({self.latex})")
        return self

    @property
    def _is_negation(self) -> bool:
        return len(self.pieces) == 1 and self.pieces[0].negative

    def _joined(self, bodies: list[str], minus: str) -> str:
        if not bodies:
            return "0"
        signs = [f" {minus} " if piece.negative else " + " for piece in self.pieces]
        signs[0] = minus if self.pieces[0].negative else ""
        return "".join(sign + body for sign, body in zip(signs, bodies, strict=True))


def formula(template: str, **slots: Math | float) -> Math:
    """Fill a Unicode template such as ``"{q:f} exp({s} − 1)"``.

    A slot may be marked ``:f`` (a factor), ``:a`` (an atom), ``:^`` (an exponent), ``:_`` (a subscript)
    or ``:r`` (under a root). The template must bracket the body of a Σ itself.
    """
    filled = {key: slot if isinstance(slot, Math) else number(float(slot)) for key, slot in slots.items()}
    summands = []
    for negative, parts in _parsed(template):
        if len(parts) == 1 and not parts[0][0] and not parts[0][2]:
            summand = filled[parts[0][1]]
        else:
            summand = _filled(parts, filled)
        summands.append(-summand if negative else summand)
    return Math.sum(summands)


def relation(difference: Math, sign: str) -> Math:
    """``difference sign 0``, with what is subtracted moved to the other side."""
    left = Math(tuple(piece for piece in difference.pieces if not piece.negative))
    right = -Math(tuple(piece for piece in difference.pieces if piece.negative))
    if not left:
        left, right, sign = right, left, sign.translate(str.maketrans("≤≥<>⪯⪰", "≥≤><⪰⪯"))
    return _single(f"{_bare(left)} {sign} {_bare(right)}", f"{left.latex} {translate(sign)} {right.latex}")


@lru_cache(maxsize=65_536)
def name(text: str) -> Math:
    """A user's name for something. Unless it is a letter it is set as text, in quotes if it is not one word."""
    text = "".join(character if character.isprintable() else " " for character in text).strip() or "?"
    stem = text.rstrip("₀₁₂₃₄₅₆₇₈₉′")
    letter = _LETTERS.get(stem, stem) + text[len(stem) :]
    if _SYMBOL.fullmatch(letter):
        return _single(text, translate(letter).strip())
    if not _WORD.fullmatch(text):
        text = stem = "“" + re.sub("[“”]", '"', text) + "”"
    scripts = text[len(stem) :] if _SYMBOL.fullmatch("x" + text[len(stem) :]) else ""
    return _single(text, rf"\text{{{escape(text.removesuffix(scripts))}}}{translate(scripts)}")


@lru_cache(maxsize=1_024)
def number(value: float) -> Math:
    """A number to six digits, or as a simple fraction."""
    if value <= 0:
        return -number(-value) if value else Math()
    if value == float("inf"):
        return formula("∞")
    digits = f"{value:.6g}"
    ratio = Fraction(value).limit_denominator(12)
    if value in (0.5, 0.25):
        return formula("½" if value == 0.5 else "¼")
    if ratio.denominator % 3 == 0 and abs(ratio - value) < 1e-14 * value:
        return _single(f"({ratio})", rf"\tfrac{{{ratio.numerator}}}{{{ratio.denominator}}}")
    mantissa, _, exponent = digits.partition("e")
    return _single(digits, rf"{mantissa}\cdot 10^{{{int(exponent)}}}" if exponent else digits)


def _single(text: str, latex: str) -> Math:
    return Math((Piece(False, text, latex),))


def _bare(side: Math) -> str:
    """The text, without the brackets of a fraction that stands alone."""
    return re.sub(r"^(−?)\((\d+/\d+)\)$", r"\1\2", side.text)


def _scripts(latex: str) -> str:
    """What follows the last closing bracket."""
    return re.split(r"\)|\\r(?:[vV]ert|angle)", latex)[-1]


def _filled(parts: list[tuple[str, str, str]], slots: dict[str, Math]) -> Math:
    """One summand."""
    text = latex = ""
    for k, (fixed, key, role) in enumerate(parts):
        after, _, next_role = parts[k + 1] if k + 1 < len(parts) else ("", "", "")
        is_raised = translate(after).startswith("^") or not after and next_role == "^"
        shown, set_as = _placed(slots[key], "base" if role == "a" and is_raised else role) if key else ("", "")
        if fixed == "·" and text[-1:].isnumeric() and shown[:1].isalpha():
            fixed = " "
        text += fixed.translate(_UNDIRECTED) + shown
        latex += translate(fixed) + set_as
    return _single(text, latex)


def _base(slot: Math) -> tuple[str, str]:
    """What an exponent is put on. A product such as Ax takes brackets, and a second exponent a group."""
    atom = slot.bracketed("a")
    bases = re.sub(r"[_^]\{[^{}]*\}", "", TEXT.sub("x", atom.latex))
    if _outline(atom.text) == atom.text and len(re.findall(r"\\[A-Za-z]+|[A-Za-z]", bases)) > 1:
        return f"({atom.text})", f"({atom.latex})"
    return atom.text, "{" + atom.latex + "}" if re.search("['^]", _scripts(atom.latex)) else atom.latex


def _lowered(text: str) -> str:
    if all(character in SUBSCRIPTS for character in text):
        return "".join(SUBSCRIPTS[character] for character in text)
    return f"_({text})" if " " in text else f"_{text}"


def _outline(text: str) -> str:
    """The text with everything in brackets masked, at the same length."""
    masked = _BRACKETED.sub(lambda group: "#" * len(group.group()), text)
    return text if masked == text else _outline(masked)


def _placed(slot: Math, role: str) -> tuple[str, str]:
    if role == "base":
        return _base(slot)
    if role == "^":
        if all(character in SUPERSCRIPTS for character in slot.text):
            return "".join(SUPERSCRIPTS[character] for character in slot.text), f"^{{{slot.latex}}}"
        text = slot.bracketed("a").text if _bare(slot) == slot.text else f"({_bare(slot)})"
        return f"^{text}", "^{" + re.sub(r"\\tfrac\{?(\d+)(?:\}\{)?(\d+)(?:\}| )", r"\1/\2", slot.latex) + "}"
    if role == "_":
        return "∞" if slot.text == "∞" else _lowered(slot.text), f"_{{{slot.latex}}}"
    if role == "r":
        return f"√{slot.bracketed('a').text}", rf"\sqrt{{{slot.latex}}}"
    shown = slot.bracketed(role) if role else slot
    return shown.text, "{" + shown.latex + "}" if role == "a" else shown.latex


@cache
def _parsed(template: str) -> list[tuple[bool, list[tuple[str, str, str]]]]:
    """The template's outermost summands, each as (fixed text, slot, role) triples."""
    outline = _outline(template)
    is_relation = re.search("[=≤≥<>∈⪰⪯,]", outline)
    cuts = [] if is_relation else list(re.finditer("^−| [+−] ", outline))
    starts, ends = [0] + [cut.end() for cut in cuts], [cut.start() for cut in cuts] + [len(template)]
    template = directed(template)
    signs = [False] + ["−" in cut.group() for cut in cuts]
    return [
        (sign, [(fixed, key or "", role or "") for fixed, key, role, _ in Formatter().parse(template[a:b])])
        for sign, a, b in zip(signs, starts, ends, strict=True)
        if a < b
    ]
