"""Forms and their derivations as text, LaTeX, HTML and cvxpy source."""

from divmin.printing.derivation import Derivation, derive
from divmin.printing.page import html_division, latex_document
from divmin.printing.script import script
from divmin.printing.statement import Display, display

__all__ = ["Derivation", "Display", "derive", "display", "html_division", "latex_document", "script"]
