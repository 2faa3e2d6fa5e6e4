"""Named linear maps with their adjoints, and affine expressions built from them."""

from divmin.linear.affine import Affine, Summand
from divmin.linear.embeddings import KernelFeatures, LinearKernelFeatures, Ones, Padding
from divmin.linear.maps import (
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
from divmin.linear.storage import dense, side_by_side
from divmin.linear.tensor import Kronecker, LabelSums, PerLabel

__all__ = [
    "Affine", "Diagonal", "Embedded", "Features", "KernelFeatures", "Kronecker", "LabelSums", "LinearMap",
    "LinearKernelFeatures", "Matrix", "Ones", "Padding", "PerLabel", "Repeat", "RowSums", "Summand", "Written",
    "dense", "row_blocks", "side_by_side",
]  # fmt: skip
