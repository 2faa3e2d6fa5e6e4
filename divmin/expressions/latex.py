"""Formulas, and users' text, as LaTeX that needs only amsmath and amssymb."""

import unicodedata

from divmin.expressions.letters import GREEK, SUBSCRIPTS, SUPERSCRIPTS, Name
from divmin.expressions.styles import Style

_SIGNS = {letter: rf"\{word} " for letter, word in GREEK.items()} | {
    "ε": r"\varepsilon ", "Σ": r"\sum", "∫": r"\int ", "−": "-", "·": r"\cdot ", "∘": r"\circ ",
    "×": r"\times ", "⊗": r"\otimes ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "⪰": r"\succeq ",
    "⪯": r"\preceq ", "∈": r"\in ", "∞": r"\infty ", "‖": r"\|", "⟨": r"\langle ", "⟩": r"\rangle ",
    "∇": r"\nabla ", "∂": r"\partial ", "→": r"\to ", "½": r"\tfrac12 ", "¼": r"\tfrac14 ",
    "ᵀ": r"\top ", "′": r"\prime ", "†": r"\dagger ", "ℝ": r"\mathbb{R}", "𝕊": r"\mathbb{S}",
    "𝟙": r"\mathbf{1}", "ℒ": r"\mathcal{L}", "≻": r"\succ ", "≺": r"\prec ", "↦": r"\mapsto ",
    "∝": r"\propto ", "±": r"\pm ", "∏": r"\prod", "…": r"\dots ", "⊥": r"\perp ",
}  # fmt: skip
_LAYOUT = {"\u2003": r"\quad {}", ":": "{:}", "{": r"\Bigl\{", "}": r"\Bigr\}"}
_FENCES = {
    "‖‖": (r"\lVert ", r"\rVert "),
    "||": (r"\lvert ", r"\rvert "),
    "⟨⟩": (r"\langle ", r"\rangle "),
}
_OPERATORS = {"exp", "log", "max", "min", "sup", "inf", "det"}

_ESCAPED = {character: rf"\ensuremath{{{latex.strip()}}}" for character, latex in _SIGNS.items()}
_ESCAPED |= {character: "\\" + character for character in "#$%&_{}"}
_ESCAPED |= {script: rf"\textsubscript{{{plain}}}" for plain, script in SUBSCRIPTS.items()}
_ESCAPED |= {
    script: rf"\textsuperscript{{{plain.replace('−', '--')}}}" for plain, script in SUPERSCRIPTS.items()
}
_ESCAPED |= {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\`{}",
    "Σ": r"\ensuremath{\Sigma}", "′": r"\ensuremath{{}'}", "ᵀ": r"\textsuperscript{T}",
}  # fmt: skip
# The accents, and the other letters, that pdflatex sets with its default fonts.
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_OTHER_LETTERS = "ßøØæÆœŒłŁ–—“”‘’"


class Latex(Style):
    """LaTeX's math mode."""

    def name(self, name: Name, indices: list[str]) -> str:
        base = _SIGNS.get(name.letter, name.letter) if name.letter else self.prose(name.stem)
        if name.primes:
            base = "{" + base + "'" * name.primes + "}"
        scripts = [part for part in (name.number, "".join(indices)) if part]
        return self.lowered(base, ",".join(scripts)) if scripts else base

    def digits(self, digits: str) -> str:
        mantissa, _, exponent = digits.partition("e")
        return rf"{{{mantissa}\cdot 10^{{{int(exponent)}}}}}" if exponent else digits

    def ratio(self, numerator: int, denominator: int) -> str:
        return rf"\tfrac{{{numerator}}}{{{denominator}}}"

    def sign(self, sign: str, infix: bool = False) -> str:
        command = _LAYOUT.get(sign) or _SIGNS.get(sign, sign)
        if sign in ",;":
            return command + " "
        return f" {command.strip()} " if infix else command

    def word(self, word: str) -> str:
        if all(part in _OPERATORS for part in word.split()):
            return "".join(rf"\{part} " for part in word.split())
        return rf"\operatorname{{{escape(word)}}}"

    def prose(self, words: str) -> str:
        return rf"\text{{{escape(words)}}}"

    def gap(self) -> str:
        return " "

    def fenced(self, fences: str, body: str, tall: bool = False) -> str:
        left, right = _FENCES.get(fences, (fences[0], fences[1]))
        return rf"\Bigl{left}{body}\Bigr{right}" if tall else left + body + right

    def lowered(self, base: str, script: str) -> str:
        return f"{base.rstrip()}_{{{script.strip()}}}"

    def raised(self, base: str, script: str) -> str:
        return f"{base.rstrip()}^{{{script.strip()}}}"

    def operator(self, sign: str, under: str) -> str:
        if len(sign) == 1 or sign in _OPERATORS:
            return super().operator(sign, under)
        return rf"\underset{{{under}}}{{{self.prose(sign)}}}"

    def root(self, body: str) -> str:
        return rf"\sqrt{{{body}}}"

    def fraction(self, numerator: str, denominator: str) -> str:
        return rf"\frac{{{numerator}}}{{{denominator}}}"


def escape(text: str) -> str:
    """LaTeX that prints the text and does nothing else. A letter that pdflatex lacks gives its code point."""
    return "".join(_ESCAPED.get(character) or _typeset(character) for character in text)


def _typeset(character: str) -> str:
    if not character.isprintable():
        return " "
    base, *accents = list(unicodedata.normalize("NFD", character))
    is_latin = base.isascii() and character < "\u0180" and all(accent in _ACCENTS for accent in accents)
    if is_latin or character in _OTHER_LETTERS:
        return character
    return rf"\textnormal{{[U+{ord(character):04X}]}}"
