"""Forms and their derivations as text, LaTeX, HTML and cvxpy source."""

from divmin.notation.derivation import Derivation, derive
from divmin.notation.markup import mathml
from divmin.notation.page import html_division, latex_document
from divmin.notation.script import script
from divmin.notation.statement import Display, display

__all__ = ["Derivation", "Display", "derive", "display", "html_division", "latex_document", "mathml", "script"]
