"""Shaped variables, named constants, linear maps with their adjoints, and the formula tree."""

from divmin.expressions.affine import Affine, Summand
from divmin.expressions.embeddings import KernelFeatures, LinearKernelFeatures, Ones, Padding
from divmin.expressions.formula import Math, formula, name, number, relation
from divmin.expressions.leaves import ONE, Array, Constant, Data, Derived, Point, Variable, literal, spelt
from divmin.expressions.maps import (
    Diagonal,
    Embedded,
    Features,
    LinearMap,
    Matrix,
    Repeat,
    RowSums,
    Written,
    row_blocks,
)
from divmin.expressions.storage import dense, side_by_side
from divmin.expressions.tensor import Kronecker, LabelSums, PerLabel
from divmin.expressions.trees import nodes, rebuild

__all__ = [
    "Affine",
    "Array",
    "Constant",
    "Data",
    "Derived",
    "Diagonal",
    "Embedded",
    "Features",
    "KernelFeatures",
    "Kronecker",
    "LabelSums",
    "LinearKernelFeatures",
    "LinearMap",
    "Math",
    "Matrix",
    "ONE",
    "Ones",
    "Padding",
    "PerLabel",
    "Point",
    "Repeat",
    "RowSums",
    "Summand",
    "Variable",
    "Written",
    "dense",
    "formula",
    "literal",
    "name",
    "nodes",
    "number",
    "rebuild",
    "relation",
    "row_blocks",
    "side_by_side",
    "spelt",
]
