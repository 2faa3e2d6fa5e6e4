"""Formulas as MathML, which a browser sets without any script."""

import html
import re

from latex2mathml.converter import convert

from divmin.symbols.latex import TEXT, unescape


def mathml(latex: str, block: bool = False) -> str:
    """The converter would let markup in a label through, so every piece of text goes round it."""
    texts: list[str] = []

    def held_back(found: re.Match[str]) -> str:
        texts.append(html.escape(unescape(found[1])).replace(" ", "&#160;"))
        return rf"\text{{T{len(texts) - 1}}}"

    bare = re.sub(r"\\[lr]Vert", r"\\|", re.sub(r"\\[Bb]ig[lr]", "", TEXT.sub(held_back, latex)))
    markup = convert(bare, display="block" if block else "inline").replace("<mo>", '<mo stretchy="false">')
    return re.sub(r"(?<=<mtext>)T(\d+)(?=</mtext>)", lambda found: texts[int(found[1])], markup)
