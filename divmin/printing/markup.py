"""Formulas as MathML, which a browser sets without any script."""

import html
import re

from latex2mathml.converter import convert

from divmin.expressions.latex import TEXT, unescape

_OPENING = "&#x0(?:0028|002C|003D|003C|003E|2264|2265|27E8);"
_SPACING = {
    r"<mi>(log|exp|det)</mi>(?=<mo[^>]*>&#x00028;)": r'<mo lspace="0.17em" rspace="0">\1</mo>',
    r"<mi>(log|exp|det)</mi>": r'<mo lspace="0.17em" rspace="0.17em">\1</mo>',
    rf"({_OPENING}</mo>(?:<mrow>)*<mo)(?=[^>]*>&#x02212;)": r'\1 form="prefix"',
    r"<mo[^>]*>(&#x0(?:002F|007C|2016|27E8|27E9);)": r'<mo stretchy="false" lspace="0" rspace="0">\1',
}


def mathml(latex: str, block: bool = False) -> str:
    """The converter would let markup in a label through, so every piece of text goes round it."""
    texts: list[str] = []

    def held_back(found: re.Match[str]) -> str:
        texts.append(html.escape(unescape(found[1])).replace(" ", "&#160;"))
        return rf"\text{{T{len(texts) - 1}}}"

    bare = re.sub(r"\\[lr]Vert", r"\\|", re.sub(r"\\[Bb]ig[lr]", "", TEXT.sub(held_back, latex)))
    markup = convert(bare).replace("<mo>", '<mo stretchy="false">')
    markup = markup.replace("<math ", '<math displaystyle="true" ' if block else "<math ", 1)
    for pattern, spaced in _SPACING.items():
        markup = re.sub(pattern, spaced, markup)
    return re.sub(r"(?<=<mtext>)T(\d+)(?=</mtext>)", lambda found: texts[int(found[1])], markup)
