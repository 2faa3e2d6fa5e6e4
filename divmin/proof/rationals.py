"""Square linear systems in rationals, and floats on either side of a rational."""

import math

import numpy as np
from flint import fmpq, fmpq_mat

from divmin.proof.intervals import Interval
from divmin.proof.matrices import rational
from divmin.proof.products import LARGEST
from divmin.proof.refusal import Refusal, require

MOST_WORK = 5e10
"""The order of a dense system, cubed, times the bits that its entries span. It is about half a minute."""

RationalRow = dict[int, fmpq]


def solve(rows: list[RationalRow], targets: list[fmpq]) -> list[fmpq]:
    """x with Ax = b. Rows and columns with one entry are peeled off, which is all that a network needs."""
    first, last, core_rows, core_columns = _peeled(rows)
    x: dict[int, fmpq] = {}

    def remainder(i: int) -> fmpq:
        return targets[i] - sum((value * x[j] for j, value in rows[i].items() if j in x), fmpq(0))

    for i, j in first:
        x[j] = remainder(i) / rows[i][j]
    if order := len(core_rows):
        entries = [rows[i].get(j, fmpq(0)) for i in core_rows for j in core_columns]
        bits = max(each.p.bit_length() for each in entries) + max(each.q.bit_length() for each in entries)
        require(order**3 * bits <= MOST_WORK, f"a system of {order:,} rows is too large for rationals")
        try:
            solution = fmpq_mat(order, order, entries).solve(fmpq_mat([[remainder(i)] for i in core_rows]))
        except ZeroDivisionError:
            raise Refusal("the rows that are held are dependent in the columns that may move") from None
        x.update(zip(core_columns, solution.entries(), strict=True))
    for i, j in reversed(last):
        x[j] = remainder(i) / rows[i][j]
    return [x[j] for j in range(len(rows))]


def _peeled(
    rows: list[RationalRow],
) -> tuple[list[tuple[int, int]], list[tuple[int, int]], list[int], list[int]]:
    """The pivots that come before the core, those that come after it, and the core's rows and columns."""
    in_row = {i: set(row) for i, row in enumerate(rows)}
    in_column: dict[int, set[int]] = {j: set() for j in range(len(rows))}
    for i, row in enumerate(rows):
        for j in row:
            in_column[j].add(i)
    first = _singletons(in_row, in_column)
    last = [(i, j) for j, i in _singletons(in_column, in_row)]
    return first, last, list(in_row), list(in_column)


def _singletons(lines: dict[int, set[int]], crossing: dict[int, set[int]]) -> list[tuple[int, int]]:
    """Removes each line that has one entry, with the line that crosses it there, until there is none."""
    found, waiting = [], list(lines)
    while waiting:
        if len(lines.get(i := waiting.pop(), ())) == 1:
            (j,) = lines.pop(i)
            found.append((i, j))
            for other in crossing.pop(j) - {i}:
                lines[other].discard(j)
                waiting.append(other)
    return found


def enclosed(values: list[fmpq]) -> Interval:
    """The floats next to each value, or the value twice if it is a float."""
    ends = np.zeros((2, len(values)))
    for k, value in enumerate(values):
        require(abs(value) <= rational(LARGEST), f"a coordinate of a point is larger than {LARGEST:g}")
        lo = hi = int(value.p) / int(value.q)
        while rational(lo) > value:
            lo = math.nextafter(lo, -math.inf)
        while rational(hi) < value:
            hi = math.nextafter(hi, math.inf)
        ends[:, k] = lo, hi
    return Interval(*ends)
