"""Forms as text and as LaTeX."""

from divmin.notation.statement import Display, display

__all__ = ["Display", "display"]
