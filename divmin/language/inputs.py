"""From the user's numbers to checked arrays. Each refusal names the row, column or label at fault."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
import xxhash
from scipy import sparse

from divmin.errors import ModelError, did_you_mean, listing
from divmin.expressions import ONE, Array, Constant, Data, nodes, row_blocks
from divmin.expressions.threads import over_blocks
from divmin.tables.aliases import ByLabel, DenseOrSparse, Label
from divmin.tables.frames import as_pandas, is_numbered
from divmin.tables.snapshots import COPIED_BELOW

# A matrix may differ from its transpose by this share of √(MᵢᵢMⱼⱼ), as one that was inverted numerically does.
ASYMMETRY = 1e-8


@dataclass(frozen=True, eq=False)
class Borrowed(Data):
    """A matrix that may still be the user's own. If so it has a digest, by which a change is noticed."""

    digest: int | None = field(kw_only=True)


def borrowed(label: str, matrix: DenseOrSparse) -> Borrowed:
    """The matrix as a named constant, with a digest if it is too large to have been copied."""
    return Borrowed(label, matrix, digest=digest(matrix))


def digest(matrix: Any, copied_below: int = COPIED_BELOW) -> int | None:
    """A hash of the entries, or None for a matrix that is small enough to have been copied."""
    if matrix.size < copied_below:
        return None
    running = xxhash.xxh3_64()
    if sparse.issparse(matrix):
        parts = [matrix.data, matrix.indices, matrix.indptr]
    else:
        rows = matrix.T if matrix.flags.f_contiguous else matrix
        parts = [rows[block] for block in row_blocks(*rows.shape)]
    for part in parts:
        running.update(np.ascontiguousarray(part).data)
    return running.intdigest()


def has_borrowed(tree: object) -> bool:
    """Whether a form or an expression holds an array that the user may still change."""
    return bool(_hashed(tree))


def changed_array(tree: object) -> Borrowed | None:
    """A large array of a form or an expression that is no longer what it was declared with, if there is one."""
    return next((node for node in _hashed(tree) if node.digest != digest(node.source, 0)), None)


def require_unchanged(tree: object) -> None:
    if node := changed_array(tree):
        raise ModelError(
            f"The array {node.label} of shape {node.shape or node.source.shape} has changed since it was "
            "declared. One of this size is not copied: pass a copy, or declare the problem again."
        )


def _hashed(tree: object) -> list[Borrowed]:
    return list({id(node): node for node in nodes(tree) if isinstance(node, Borrowed) and node.digest}.values())


def numbers(value: Any, what: str, copied_below: int = COPIED_BELOW) -> Any:
    """An array of floats. All but a large matrix is copied, so that later edits cannot change the model."""
    if isinstance(value, cp.Expression):
        raise ModelError(
            f"{what} is a cvxpy expression. Give numbers here; "
            "features, priors, targets and radii may be Parameters."
        )
    if sparse.issparse(value):
        matrix = sparse.csr_array(value, dtype=float, copy=value.nnz < COPIED_BELOW)
        if not matrix.has_canonical_format:  # SciPy would sort it in place later, which looks like a change.
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    value = as_pandas(value)
    if getattr(getattr(value, "dtype", None), "kind", "f") in "mM":
        raise ModelError(f"{what} holds dates or times. Turn them into numbers, such as a count of days.")
    try:
        if isinstance(value, pd.Series | pd.DataFrame):
            value = value.to_numpy(dtype=complex if np.iscomplexobj(value) else float, na_value=np.nan)
        if np.iscomplexobj(value):
            raise ModelError(f"{what} is complex. Give its real and imaginary parts separately.")
        array = np.asarray(np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else value, float)
    except ModelError:
        raise
    except (TypeError, ValueError) as failure:
        raise ModelError(f"{what} must be numbers, in rows of equal length ({failure}).") from None
    return array.copy() if array.size < copied_below or array.ndim < 2 else array


def require(
    ok: Array | np.bool | bool, values: Array, what: str, remedy: str, labels: Sequence[Label] | None = None
) -> None:
    """Refuse the first entry that is not ``ok``."""
    ok = np.asarray(ok)
    if ok.all():
        return
    if not ok.ndim:
        raise ModelError(f"{what} is {float(values):g}. {remedy}")
    bad = np.flatnonzero(~ok)
    place = f"row {bad[0]}" if labels is None else f"{_plain(labels[bad[0]])!r} (row {bad[0]})"
    others = f" and in {bad.size - 1:,} more" if bad.size > 1 else ""
    raise ModelError(f"{what} is {np.broadcast_to(values, ok.shape)[bad[0]]:g} in {place}{others}. {remedy}")


def require_finite(
    matrix: Any, what: str, columns: Sequence[Label] | None, rows: Sequence[Label] | None = None
) -> None:
    if sparse.issparse(matrix):
        if np.isfinite(matrix.data).all():
            return
        entries = matrix.tocoo()
        bad = np.column_stack(entries.coords)[~np.isfinite(entries.data)]
    else:
        with np.errstate(all="ignore"):  # The column sums take one fast pass, and are finite if all is well.
            sums = over_blocks(
                lambda rows: np.ones(rows.stop - rows.start) @ matrix[rows],
                row_blocks(*matrix.shape),
                matrix.size,
            )
        suspect = not np.isfinite(sums).all()
        blocks = row_blocks(*matrix.shape) if suspect else ()
        found = (np.argwhere(~np.isfinite(matrix[block])) + [block.start, 0] for block in blocks)
        bad = next((places for places in found if places.size), np.zeros((0, 2)))
    if bad.size:
        i, j = map(int, bad[0])
        column = f"column {j}" if columns is None else repr(columns[j])
        row = f"row {i}" if rows is None else f"row {i} ({_plain(rows[i])!r})"
        raise ModelError(f"{what}: {column} is {matrix[i, j]} in {row}. Drop that row or fill in the value.")


def vector(
    value: Any, size: int, what: str, labels: Sequence[Label] | None = None, infinite: bool = False
) -> Array:
    """A number, or one for each entry. A Series or a dict is matched by label, or refused."""
    if isinstance(value, Mapping | pd.Series):
        value = _matched(value, labels, what)
    array = numbers(value, what)
    if sparse.issparse(array) or array.shape not in ((), (size,)):
        raise ModelError(f"{what} has shape {array.shape}. Give one number, or {size:,} in a flat list.")
    ok = ~np.isnan(array) if infinite else np.isfinite(array)
    require(ok, array, what, "Give a finite number, or drop that row.", labels)
    return array


def scalar(value: object, what: str) -> float:
    """One finite number."""
    array = numbers(value, what)
    if array.shape:
        raise ModelError(f"{what} has shape {array.shape}. Give one number.")
    require(np.isfinite(array), array, what, "Give a finite number.")
    return float(array)


def named_unless_one(label: str, value: float) -> Constant:
    """A total as a constant that prints by its name, or as 1."""
    return ONE if value == 1 else Data(label, np.array(value))


def order(value: float | str) -> float:
    """The p of an ℓₚ norm."""
    p = np.inf if np.isscalar(value) and value in ("inf", np.inf) else scalar(value, "The order of the norm")
    if p < 1:
        raise ModelError(f"ord is {p:g}, which gives no norm. Use ord ≥ 1 or 'inf'.")
    return p


def height(rows: Any) -> int:
    """The number of rows of a sequence or of a matrix, which has no ``len`` if it is sparse."""
    return rows.shape[0] if sparse.issparse(rows) else len(rows)


def parameter(value: object, label: str, size: int, what: str) -> Data | None:
    """A cvxpy Parameter, or an expression in some, as a named constant. Anything else gives None."""
    if not isinstance(value, cp.Expression):
        return None
    if value.variables() or value.shape not in ((), (size,)):
        raise ModelError(
            f"{what} must hold no cvxpy variable and have shape () or ({size},), not {value.shape}."
        )
    return Data(label, value)


def _matched(value: ByLabel, labels: Sequence[Label] | None, what: str) -> pd.Series:
    """The values in the order of the labels, each of which they must name once."""
    given = value if isinstance(value, pd.Series) else pd.Series(dict(value), dtype=object)
    if labels is None:
        if not is_numbered(given.index):
            raise ModelError(
                f"{what} has the labels {listing(map(_plain, given.index[:4]))}, but what it belongs to has "
                "none to match them with. Give that as a DataFrame, or pass a plain array to match by position."
            )
        return given
    index = pd.Index(labels)
    if given.index.equals(index):
        return given
    if not given.index.is_unique or not index.is_unique:
        twice = given.index if index.is_unique else index
        raise ModelError(
            f"{what} cannot be matched by label, as {twice[twice.duplicated()][0]!r} occurs twice."
        )
    if (unknown := given.index.difference(index, sort=False)).size:
        label = _plain(unknown[0])
        raise ModelError(
            f"{what} has the unknown label {label!r}. {did_you_mean(label, labels)} "
            "To match by position, pass a plain array."
        )
    if (missing := index.difference(given.index, sort=False)).size:
        raise ModelError(
            f"{what} has no value for {listing(repr(_plain(m)) for m in missing)}. Give one for each."
        )
    return given.reindex(index)


def _plain(label: Label) -> Label:
    return label.item() if isinstance(label, np.generic) else label
