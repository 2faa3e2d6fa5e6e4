"""Scales of rows and columns that one outlying cell cannot move."""

from __future__ import annotations

from typing import Any

import numpy as np

from divmin.expressions import Array

SWEEPS = 8


def equilibrated(A: Any) -> tuple[Array, Array]:
    """Powers of 2, r and s, such that the entries of diag(r)·A·diag(s) have a median size of about 1.

    This is Tukey's median polish of log |Aᵢⱼ|, started from the means of rows and columns.
    """
    entries = A.tocoo()
    logs, (m, n) = np.log2(abs(entries.data)), A.shape
    r, s = np.zeros(m), np.zeros(n)
    for sweep in range(SWEEPS):
        centre = _means if sweep < SWEEPS - 1 else _medians
        r = -centre(logs + s[entries.col], entries.row, m)
        s = -centre(logs + r[entries.row], entries.col, n)
    return 2.0 ** np.round(r), 2.0 ** np.round(s)


def typical(values: Array) -> float:
    """The lower median of the finite sizes that are not 0, as a power of 2. It is 1 if there are none."""
    sizes = np.sort(abs(values[np.isfinite(values) & (values != 0)]))
    return float(2.0 ** np.round(np.log2(sizes[(sizes.size - 1) // 2]))) if sizes.size else 1.0


def _means(values: Array, groups: Array, count: int) -> Array:
    return np.bincount(groups, values, count) / np.maximum(np.bincount(groups, minlength=count), 1)


def _medians(values: Array, groups: Array, count: int) -> Array:
    ordered = np.append(values[np.lexsort((values, groups))], 0)
    sizes = np.bincount(groups, minlength=count)
    starts = np.cumsum(sizes) - sizes
    return np.where(sizes > 0, (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2, 0)
