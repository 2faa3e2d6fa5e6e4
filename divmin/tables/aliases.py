"""Names for the types of what a user may pass, and of the matrices that it becomes."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from divmin.expressions import Array

# What a row, a column, a level or a class is called.
Label: TypeAlias = Hashable
# A value for each row: a sequence, a flat array, or a series of pandas, polars or pyarrow.
ColumnLike: TypeAlias = ArrayLike | pd.Series
# A row for each point: a column, a dense or sparse matrix, or a frame of pandas, polars or pyarrow.
TableLike: TypeAlias = ColumnLike | sparse.sparray | sparse.spmatrix | pd.DataFrame
# Numbers by name. A value may itself be numbers by name, as in {"region": {"north": 0.4}}.
ByLabel: TypeAlias = Mapping[Any, Any] | pd.Series
# One number for all entries, or one for each by position or by label. A string names a column that holds them.
PerEntry: TypeAlias = ColumnLike | ByLabel
# A number, or a cvxpy Parameter that may change between solves.
RadiusLike: TypeAlias = float | cp.Expression

# A matrix of floats that has been checked.
DenseOrSparse: TypeAlias = Array | sparse.csr_array
