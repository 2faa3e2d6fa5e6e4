"""From Unicode mathematics, and from users' text, to LaTeX."""

import re
from functools import cache

GREEK = dict(
    zip(
        "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΦΨΩ",
        [
            "alpha",
            "beta",
            "gamma",
            "delta",
            "epsilon",
            "zeta",
            "eta",
            "theta",
            "kappa",
            "lambda",
            "mu",
            "nu",
            "xi",
            "pi",
            "rho",
            "sigma",
            "tau",
            "phi",
            "chi",
            "psi",
            "omega",
            "Gamma",
            "Delta",
            "Theta",
            "Lambda",
            "Phi",
            "Psi",
            "Omega",
        ],
        strict=True,
    )
)
SUBSCRIPTS = dict(zip("0123456789ijk+", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ₊", strict=True))
SUPERSCRIPTS = dict(zip("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", strict=True))

_SIGNS = {letter: rf"\{word} " for letter, word in GREEK.items()} | {
    "ε": r"\varepsilon ", "Σ": r"\sum", "∫": r"\int ", "−": "-", "·": r"\cdot ", "∘": r"\circ ",
    "×": r"\times ", "⊗": r"\otimes ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "⪰": r"\succeq ",
    "⪯": r"\preceq ", "∈": r"\in ", "∞": r"\infty ", "‖": r"\|", "⟨": r"\langle ", "⟩": r"\rangle ",
    "∇": r"\nabla ", "∂": r"\partial ", "→": r"\to ", "½": r"\tfrac12 ", "¼": r"\tfrac14 ",
    "ᵀ": r"^{\top}", "*": "^{*}", "′": "'", "ℝ": r"\mathbb{R}", "𝟙": r"\mathbf{1}",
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
}  # fmt: skip


@cache
def translate(mathematics: str) -> str:
    """LaTeX for a piece of divmin's own notation. Words between “ and ” are prose."""
    return _TOKEN.sub(_command, mathematics)


def escape(text: str) -> str:
    """LaTeX that prints the text and does nothing else."""
    return "".join(_ESCAPES.get(character, character) for character in text)


def _command(token: re.Match[str]) -> str:
    text = token.group()
    match token.lastgroup:
        case "sub" | "sup":
            mark = "_" if token.lastgroup == "sub" else "^"
            return mark + "{" + translate("".join(_PLAIN[script] for script in text)) + "}"
        case "word":
            return "\\" + text + " " if text in _OPERATORS else rf"\operatorname{{{text}}}"
        case "prose":
            return rf"\text{{ {text[1:-1]} }}"
    return _SIGNS.get(text, text)
