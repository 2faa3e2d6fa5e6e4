"""Named linear maps with their adjoints, and affine expressions built from them."""

from divmin.linear.affine import Affine, Summand
from divmin.linear.maps import Diagonal, Features, LinearMap, Matrix, Repeat, RowSums, Written, row_blocks

__all__ = [
    "Affine", "Diagonal", "Features", "LinearMap", "Matrix", "Repeat", "RowSums", "Summand", "Written",
    "row_blocks",
]  # fmt: skip
