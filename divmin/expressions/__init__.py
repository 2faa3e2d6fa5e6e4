"""Shaped variables, named constants, linear maps with their adjoints, and the formula tree."""

from divmin.expressions.affine import Affine, Summand
from divmin.expressions.algebra import filled, total
from divmin.expressions.arrays import inner, matmul, outer, squared_length
from divmin.expressions.elementary import entrywise, exp, log, maximum, minimum
from divmin.expressions.embeddings import KernelFeatures, LinearKernelFeatures, Ones, Padding
from divmin.expressions.formula import Formula, Index, Indices, Shape
from divmin.expressions.leaves import ONE, Constant, Data, Derived, Point, Variable, literal
from divmin.expressions.letters import spelt, subscript
from divmin.expressions.maps import Diagonal, Features, LinearMap, Matrix, Repeat, RowSums
from divmin.expressions.operations import Operation, lp_norm, symmetric_part
from divmin.expressions.passes import row_blocks
from divmin.expressions.relations import Relation, compared, relation
from divmin.expressions.series import by_entry, family, over, summed
from divmin.expressions.storage import Array, DenseOrSparse, dense, side_by_side
from divmin.expressions.symbols import ZERO, Number, Symbol
from divmin.expressions.tensor import Kronecker, LabelSums, PerLabel
from divmin.expressions.trees import nodes, rebuild

__all__ = [
    "ONE", "ZERO", "Affine", "Array", "Constant", "Data", "DenseOrSparse", "Derived", "Diagonal", "Features",
    "Formula", "Index", "Indices", "KernelFeatures", "Kronecker", "LabelSums", "LinearKernelFeatures",
    "LinearMap", "Matrix", "Number", "Ones", "Operation", "Padding", "PerLabel", "Point", "Relation", "Repeat",
    "RowSums", "Shape", "Summand", "Symbol", "Variable", "by_entry", "compared", "dense", "entrywise", "exp",
    "family", "filled", "inner", "literal", "log", "lp_norm", "matmul", "maximum", "minimum", "nodes", "outer",
    "over", "rebuild", "relation", "row_blocks", "side_by_side", "spelt", "squared_length", "subscript",
    "summed", "symmetric_part", "total",
]  # fmt: skip
