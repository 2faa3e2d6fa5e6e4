"""Named quantities, and formulas that print as text and as LaTeX."""

from divmin.symbols.formula import Math, formula, name, number, relation
from divmin.symbols.leaves import ONE, Array, Constant, Data, Derived, Point, Variable, literal, spelt
from divmin.symbols.trees import nodes, rebuild

__all__ = [
    "ONE", "Array", "Constant", "Data", "Derived", "Math", "Point", "Variable",
    "formula", "literal", "name", "nodes", "number", "rebuild", "relation", "spelt",
]  # fmt: skip
