"""What a formula needs of an output format, and the two formats that need no tables: text and MathML."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod

from divmin.expressions.letters import SUBSCRIPTS, SUPERSCRIPTS, Name

VULGAR_FRACTIONS = {(1, 2): "½", (1, 4): "¼"}


class Style(ABC):
    """Builds the markup of a formula from the markup of its parts. Signs are given in Unicode."""

    stacks_fractions = True

    @abstractmethod
    def name(self, name: Name, indices: list[str]) -> str:
        """A user's name or a letter, with the markup of any indices after its own subscript."""

    @abstractmethod
    def digits(self, digits: str) -> str:
        """A positive number as Python formats it, such as 0.25 or 1e-07."""

    @abstractmethod
    def ratio(self, numerator: int, denominator: int) -> str:
        """A small fraction of whole numbers."""

    @abstractmethod
    def sign(self, sign: str, infix: bool = False) -> str: ...

    @abstractmethod
    def word(self, word: str) -> str:
        """The name of an operator, such as log."""

    @abstractmethod
    def prose(self, words: str) -> str: ...

    @abstractmethod
    def gap(self) -> str:
        """The space between two factors."""

    @abstractmethod
    def fenced(self, fences: str, body: str, tall: bool = False) -> str: ...

    @abstractmethod
    def lowered(self, base: str, script: str) -> str: ...

    @abstractmethod
    def raised(self, base: str, script: str) -> str: ...

    @abstractmethod
    def root(self, body: str) -> str: ...

    def fraction(self, numerator: str, denominator: str) -> str:
        return self.row(numerator, self.sign("/"), denominator)

    def row(self, *parts: str) -> str:
        return "".join(parts)

    def operator(self, sign: str, under: str) -> str:
        """Σ, ∏ or a word such as max, with what it ranges over."""
        return self.lowered(self.sign(sign) if len(sign) == 1 else self.word(sign), under)

    def listed(self, parts: list[str], separator: str = ",") -> str:
        pieces = [piece for part in parts for piece in (self.sign(separator), part)]
        return self.row(*pieces[1:])


class Text(Style):
    """Unicode on one line."""

    stacks_fractions = False

    def name(self, name: Name, indices: list[str]) -> str:
        return self.lowered(name.text, "".join(indices)) if indices else name.text

    def digits(self, digits: str) -> str:
        mantissa, _, exponent = digits.partition("e")
        if not exponent:
            return digits
        power = self.raised("10", str(int(exponent)).replace("-", "−"))
        return power if mantissa == "1" else f"{mantissa}×{power}"

    def ratio(self, numerator: int, denominator: int) -> str:
        return VULGAR_FRACTIONS.get((numerator, denominator), f"{numerator}/{denominator}")

    def sign(self, sign: str, infix: bool = False) -> str:
        if sign in ",;":
            return sign + " "
        return f" {sign} " if infix else sign

    def word(self, word: str) -> str:
        return word

    def prose(self, words: str) -> str:
        return words

    def gap(self) -> str:
        return " "

    def fenced(self, fences: str, body: str, tall: bool = False) -> str:
        return fences[0] + body + fences[1]

    def lowered(self, base: str, script: str) -> str:
        if script == "∞" or all(character in SUBSCRIPTS for character in script):
            return base + script.translate(str.maketrans(SUBSCRIPTS))
        return f"{base}_({script})" if " " in script or "/" in script else f"{base}_{script}"

    def raised(self, base: str, script: str) -> str:
        if script in ("*", "†", "′") or all(character in SUPERSCRIPTS for character in script):
            return base + script.translate(str.maketrans(SUPERSCRIPTS))
        is_loose = any(character in " /−" for character in script)
        return f"{base}^({script})" if is_loose else f"{base}^{script}"

    def root(self, body: str) -> str:
        return "√" + body


class MathML(Style):
    """Presentation MathML, which a browser sets without any script. Each method returns one element."""

    def name(self, name: Name, indices: list[str]) -> str:
        base = f"<mi>{name.letter}</mi>" if name.letter else self.prose(name.stem)
        if name.primes:
            base = f"<msup>{base}<mo>{'′' * name.primes}</mo></msup>"
        scripts = [self.digits(name.number)] if name.number else []
        scripts += [self.row(*indices)] if indices else []
        return self.lowered(base, self.listed(scripts)) if scripts else base

    def digits(self, digits: str) -> str:
        mantissa, _, exponent = digits.partition("e")
        if not exponent:
            return f"<mn>{digits}</mn>"
        power = self.raised("<mn>10</mn>", f"<mn>{str(int(exponent)).replace('-', '−')}</mn>")
        return self.row(f"<mn>{mantissa}</mn>", self.sign("·"), power)

    def ratio(self, numerator: int, denominator: int) -> str:
        return f'<mfrac displaystyle="false"><mn>{numerator}</mn><mn>{denominator}</mn></mfrac>'

    def sign(self, sign: str, infix: bool = False) -> str:
        if sign == "\u2003":
            return '<mspace width="1em"></mspace>'
        if sign in "∞𝟙ℒ𝕊":
            return f'<mi mathvariant="normal">{sign}</mi>'
        spacing = "" if infix or sign in ",;" else ' lspace="0" rspace="0"'
        shown = {"Σ": "∑", "ᵀ": "⊤"}.get(sign, sign)
        return f'<mo stretchy="false"{spacing}>{html.escape(shown)}</mo>'

    def word(self, word: str) -> str:
        return f'<mi mathvariant="normal">{html.escape(word).replace(" ", "&#160;")}</mi>'

    def prose(self, words: str) -> str:
        return f"<mtext>{html.escape(words).replace(' ', '&#160;')}</mtext>"

    def gap(self) -> str:
        return '<mspace width="0.17em"></mspace>'

    def fenced(self, fences: str, body: str, tall: bool = False) -> str:
        stretchy = "true" if tall else "false"
        left, right = (f'<mo stretchy="{stretchy}" lspace="0" rspace="0">{fence}</mo>' for fence in fences)
        return self.row(left, body, right)

    def lowered(self, base: str, script: str) -> str:
        return f"<msub>{base}{script}</msub>"

    def raised(self, base: str, script: str) -> str:
        return f"<msup>{base}{script}</msup>"

    def root(self, body: str) -> str:
        return f"<msqrt>{body}</msqrt>"

    def fraction(self, numerator: str, denominator: str) -> str:
        return f"<mfrac>{numerator}{denominator}</mfrac>"

    def row(self, *parts: str) -> str:
        return parts[0] if len(parts) == 1 else f"<mrow>{''.join(parts)}</mrow>"

    def operator(self, sign: str, under: str) -> str:
        return f"<munder>{self.sign(sign) if len(sign) == 1 else self.word(sign)}{under}</munder>"
