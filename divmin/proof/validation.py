"""What a statement must satisfy to mean anything: that it is convex, and that its parts fit together."""

import inspect

import numpy as np

from divmin.proof.generators import GENERATORS
from divmin.proof.intervals import Array, Interval, rounds_to_nearest
from divmin.proof.norms import Ellipsoid, PowerOfNorm
from divmin.proof.products import peak, stored
from divmin.proof.refusal import require
from divmin.proof.separable import FAMILIES, SeparableSum
from divmin.proof.statement import StatedProblem, StatedTerm

LARGEST_FORM = 2000
"""The order of a quadratic form, which is factored as a dense matrix."""


def validate(statement: StatedProblem) -> None:
    require(rounds_to_nearest(), "this process does not round as IEEE 754 demands")
    A, lower, upper = statement.A, statement.lower, statement.upper
    size = A.width + A.height
    require(A.width > 0 and A.height >= 0 and is_vector(lower, size) and is_vector(upper, size),
            "the bounds do not fit the matrix")  # fmt: skip
    require(np.all((lower < np.inf) & (upper > -np.inf)), "a bound is not a number, or is on the wrong side")
    require(lower[A.width - 1] == upper[A.width - 1] == 1, "the last unknown is not fixed at 1")
    for block in A.blocks:
        is_matrix = block.entries.ndim == 2 and block.entries.dtype == float and min(block.entries.shape) > 0
        is_inside = is_matrix and block.rows.stop <= A.height and block.columns.stop <= A.width
        require(is_inside and min(block.row, block.column) >= 0, "a block does not fit the matrix")
        peak(stored(block.entries))
    sizes = [group.size for group in statement.groups]
    are_labelled = all(len(group.labels) in (0, group.size) for group in statement.groups)
    require(are_labelled and sum(sizes) == size and min(sizes) > 0, "the names do not fit the matrix")

    indices = [index for term in statement.terms for index in (term.entries, term.levels)]
    require(all(are_indices(index, size) for index in indices), "a term's entries do not increase within v")
    uses = np.bincount(np.concatenate([np.zeros(0, int), *indices]))
    require(uses.max(initial=0) <= 1, "an entry is in two terms")
    for term in statement.terms:
        _validate_term(term)
    if T := statement.transform:
        are_positive = _is_weight(T.factor, ()) and _is_weight(T.prior_mass, ())
        require(
            are_positive and 0 < T.order < np.inf and np.isfinite(T.degree), "the transform is not increasing"
        )


def is_vector(values: Array, size: int) -> bool:
    return values.shape == (size,) and values.dtype == float


def are_indices(indices: Array, size: int) -> bool:
    """Whether they increase, from at least 0 to below the size."""
    if indices.ndim != 1 or indices.dtype != np.int64:
        return False
    return not indices.size or bool(
        indices[0] >= 0 and indices[-1] < size and np.all(indices[1:] > indices[:-1])
    )


def _validate_term(term: StatedTerm) -> None:
    f, size = term.function, term.entries.size
    require(size > 0 and size % term.runs == 0, "a term's entries do not fall into equal runs")
    require(
        _is_weight(f.weight, (size if isinstance(f, SeparableSum) else term.runs,)), "a weight is not positive"
    )
    if isinstance(f, SeparableSum):
        _validate_separable(f, size)
    else:
        _validate_norm(f, size // term.runs, term.runs)


def _validate_separable(f: SeparableSum, size: int) -> None:
    is_known = f.family in FAMILIES and f.name in GENERATORS
    require(
        is_known and len(inspect.signature(GENERATORS[f.name]).parameters) == len(f.parameters),
        "a function is not in the checker's table",
    )
    data = f.prior, *f.parameters
    require(all(_fits(x, size) and not np.isnan(x).any() for x in data), "a function's data do not fit it")
    require(f.family != "csiszar" or _is_positive(f.prior), "a prior is not positive")
    require(
        f.family != "bregman" or f.name not in ("kink", "total_variation"), "a Bregman generator has a kink"
    )
    f.h  # noqa: B018  A generator refuses parameters for which it is not convex.


def _validate_norm(f: PowerOfNorm, length: int, runs: int) -> None:
    require(1 <= f.k < np.inf, "the power of a norm is below 1")
    if isinstance(norm := f.norm, Ellipsoid):
        require(length <= LARGEST_FORM, f"a quadratic form has more than {LARGEST_FORM:,} rows")
        is_square = runs == 1 and norm.W.shape == (length, length) and norm.W.dtype == float
        require(is_square and np.array_equal(norm.W, norm.W.T), "a quadratic form is not symmetric")
        norm.least_eigenvalue  # noqa: B018  It refuses a matrix that is not positive definite.
    else:
        require(norm.p >= 1 and _fits(norm.weights, length) and _is_positive(norm.weights), "a norm is no norm")


def _is_weight(w: Interval, shape: tuple[int, ...]) -> bool:
    is_fitting = w.lo.shape == w.hi.shape and w.lo.shape in ((), shape) and w.lo.dtype == w.hi.dtype == float
    return is_fitting and _is_positive(w.lo) and _is_positive(w.hi) and bool(np.all(w.lo <= w.hi))


def _fits(values: Array, size: int) -> bool:
    return values.shape in ((), (size,)) and values.dtype == float


def _is_positive(values: Array) -> bool:
    return bool(np.all((values > 0) & (values < np.inf)))
