"""Dense and sparse arrays, where only the numbers matter."""

from typing import Any

from scipy import sparse


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values
