"""From Unicode mathematics, and from users' text, to LaTeX."""

import re
import unicodedata
from functools import cache

GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA").title() for letter in "ΓΔΘΛΞΠΦΨΩ"
} | {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA").lower()
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
SUBSCRIPTS = dict(zip("0123456789ijk+", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ₊", strict=True))
SUPERSCRIPTS = dict(zip("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", strict=True))

_SIGNS = {letter: rf"\{word} " for letter, word in GREEK.items()} | {
    "ε": r"\varepsilon ", "Σ": r"\sum", "∫": r"\int ", "−": "-", "·": r"\cdot ", "∘": r"\circ ",
    "×": r"\times ", "⊗": r"\otimes ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "⪰": r"\succeq ",
    "⪯": r"\preceq ", "∈": r"\in ", "∞": r"\infty ", "‖": r"\|", "⟨": r"\langle ", "⟩": r"\rangle ",
    "∇": r"\nabla ", "∂": r"\partial ", "→": r"\to ", "½": r"\tfrac12 ", "¼": r"\tfrac14 ",
    "ᵀ": r"^{\top}", "*": "^{*}", "′": "'", "ℝ": r"\mathbb{R}", "𝟙": r"\mathbf{1}",
    "ℒ": r"\mathcal{L}",
    "≻": r"\succ ", "≺": r"\prec ", "↦": r"\mapsto ", "∝": r"\propto ", "±": r"\pm ", "∏": r"\prod",
    "⟦": r"\lVert ", "⟧": r"\rVert ", "⟪": r"\lvert ", "⟫": r"\rvert ", "…": r"\dots ", "⊥": r"\perp ",
}  # fmt: skip
_OPERATORS = {"exp", "log", "max", "min", "sup", "inf", "det"}
_PLAIN = {script: plain for table in (SUBSCRIPTS, SUPERSCRIPTS) for plain, script in table.items()}
_TOKEN = re.compile(
    f"(?P<sub>[{''.join(SUBSCRIPTS.values())}]+)|(?P<sup>[{''.join(SUPERSCRIPTS.values())}]+)"
    "|(?P<word>[A-Za-z]{2,})|(?P<prose>“[^”]*”)|."
)
_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    '"': r"\texttt{\char34}", "`": r"\`{}",
}  # fmt: skip
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ESCAPED = {character: rf"\ensuremath{{{latex.strip()}}}" for character, latex in _SIGNS.items()}
_ESCAPED = {key: latex for key, latex in _ESCAPED.items() if key not in "*⟦⟧⟪⟫"} | _ESCAPES
_ESCAPED |= {"Σ": r"\ensuremath{\Sigma}", "′": r"\ensuremath{{}'}", "ᵀ": r"\textsuperscript{T}"}
_ESCAPED |= {script: rf"\textsubscript{{{plain}}}" for plain, script in SUBSCRIPTS.items()}
_ESCAPED |= {
    script: rf"\textsuperscript{{{plain.replace('−', '--')}}}" for plain, script in SUPERSCRIPTS.items()
}
_UNESCAPED = {latex: character for character, latex in _ESCAPED.items()}
_ANY_ESCAPE = "|".join([*map(re.escape, _UNESCAPED), r"\\textnormal\{\[U\+([0-9A-F]+)\]\}"])
TEXT = re.compile(rf"\\text\{{((?:{_ANY_ESCAPE}|[^{{}}\\])*)\}}")
_FENCE = re.compile(
    rf"{TEXT.pattern}|(?P<open>[(\[]|\\l(?:[vV]ert|angle))|(?P<close>[)\]]|\\r(?:[vV]ert|angle))"
)


@cache
def translate(mathematics: str) -> str:
    """LaTeX for a piece of divmin's own notation. Words between “ and ” are prose."""
    return _TOKEN.sub(_command, mathematics)


def directed(mathematics: str) -> str:
    """With each pair of bars replaced by an opening and a closing sign, which ``translate`` knows."""
    for bar, pair in ("‖", "⟦⟧"), ("|", "⟪⟫"):
        if not mathematics.count(bar) % 2:
            first, *rest = mathematics.split(bar)
            mathematics = first + "".join(pair[k % 2] + part for k, part in enumerate(rest))
    return mathematics


def sized(latex: str) -> str:
    """With larger brackets around sums, and around brackets of their own kind."""
    opened: list[re.Match[str]] = []
    marks: dict[int, str] = {}
    for fence in _FENCE.finditer(latex):
        if fence["open"]:
            opened.append(fence)
        elif fence["close"] and opened:
            start = opened.pop()
            inside = TEXT.sub("", latex[start.end() : fence.start()])
            if size := "Big" if r"\sum" in inside else "big" if start["open"] in inside else "":
                marks |= {start.start(): rf"\{size}l", fence.start(): rf"\{size}r"}
    return "".join(marks.get(k, "") + character for k, character in enumerate(latex))


def escape(text: str) -> str:
    """LaTeX that prints the text and does nothing else. A letter that pdflatex lacks gives its code point."""
    return "".join(_ESCAPED.get(character) or _typeset(character) for character in text)


def unescape(latex: str) -> str:
    """The text that was escaped."""
    return re.sub(_ANY_ESCAPE, lambda found: _UNESCAPED.get(found[0]) or chr(int(found[1], 16)), latex)


def _typeset(character: str) -> str:
    if not character.isprintable():
        return " "
    base, *accents = list(unicodedata.normalize("NFD", character))
    is_latin = base.isascii() and character < "\u0180" and all(accent in _ACCENTS for accent in accents)
    return (
        character if is_latin or character in "ßøØæÆœŒłŁ–—“”‘’" else rf"\textnormal{{[U+{ord(character):04X}]}}"
    )


def _command(token: re.Match[str]) -> str:
    text = token.group()
    match token.lastgroup:
        case "sub" | "sup":
            mark = "_" if token.lastgroup == "sub" else "^"
            return mark + "{" + translate("".join(_PLAIN[script] for script in text)) + "}"
        case "word":
            return "\\" + text + " " if text in _OPERATORS else rf"\operatorname{{{text}}}"
        case "prose":
            return rf"\text{{ {escape(text[1:-1])} }}"
    return _SIGNS.get(text, text)
