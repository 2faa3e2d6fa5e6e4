"""Names as they are printed, and as they are spelt in cvxpy."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


def _greek_word(letter: str) -> str:
    word = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return word.title() if letter.isupper() else word.lower()


GREEK = {letter: _greek_word(letter) for letter in "ΓΔΘΛΞΠΦΨΩαβγδεζηθικλμνξπρστυφχψω"}
SUBSCRIPTS = dict(zip("0123456789ijklmn+", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₘₙ₊", strict=True))
SUPERSCRIPTS = dict(zip("0123456789−ᵀ", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ", strict=True))

_LETTER_OF_WORD = {word: letter for letter, word in GREEK.items()}
_ONE_WORD = re.compile(r"[^\W\d][\w′.\[\]]*|“[^“”]*”")
_SCRIPTS = re.compile(r"(?P<stem>.+?)(?:(?P<low>[₀-₉]+)|_?(?P<plain>[0-9]+))?(?P<primes>′*)")


class Name(NamedTuple):
    """A label taken apart. It is set as a ``letter`` if it is one or spells one, and else as text."""

    text: str
    stem: str
    letter: str = ""
    number: str = ""
    primes: int = 0

    @property
    def is_short(self) -> bool:
        """Whether it can stand next to another letter without being misread, as A can in Ax."""
        return len(self.text.rstrip("₀₁₂₃₄₅₆₇₈₉′")) == 1


@lru_cache(maxsize=4096)
def parsed_name(label: str) -> Name:
    """A label that is not one word is put in quotes."""
    text = "".join(character if character.isprintable() else " " for character in label).strip() or "?"
    if not _ONE_WORD.fullmatch(text):
        text = "“" + re.sub("[“”]", '"', text) + "”"
        return Name(text, text)
    parts = _SCRIPTS.fullmatch(text)
    assert parts
    stem, primes = parts["stem"], len(parts["primes"])
    letter = _LETTER_OF_WORD.get(stem, stem)
    number = unicodedata.normalize("NFKC", parts["low"] or "")
    if letter in GREEK or len(letter) == 1 and letter.isascii() and letter.isalpha():
        return Name(text, stem, letter, number or parts["plain"] or "", primes)
    return Name(text, text.removesuffix(parts["primes"]).removesuffix(parts["low"] or ""), "", number, primes)


def subscript(k: int) -> str:
    return "".join(SUBSCRIPTS[digit] for digit in str(k))


def spelt(label: str) -> str:
    """Greek letters, subscripts and signs in ASCII."""
    words = GREEK | {"ε": "eps", "′": "_", "−": "minus_", "/": "_over_", "Σ": "sum_"}
    in_words = "".join(words.get(character, character) for character in label)
    return re.sub(r"[^\w]+", "_", unicodedata.normalize("NFKC", in_words))
