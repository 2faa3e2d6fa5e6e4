"""The choice of independent rows, and of the columns that move to make them hold. All of it is heuristic."""

import numpy as np
from scipy import linalg, sparse

from divmin.proof.intervals import Array
from divmin.proof.matrices import BlockMatrix
from divmin.proof.points import MOST_HELD, no_indices
from divmin.proof.refusal import require

# Of many columns, about so many take part in a correction.
SAMPLE = 4000
# A row of length 1 that is this close to the span of others is left out of a basis.
DEPENDENT = 2.0**-44
# A missing direction is known to this share of its largest entry, and a column that has less than the second
# share of its terms across that direction shows only rounding.
DOUBT, LOST = 1e-4, 1e-8
# Each of a sparse block's rows brings its best columns into the sample, so that none is left without.
BEST_PER_ROW = 2
# A sample that lacks rank grows this often, by so many columns for each of so many missing directions.
ENRICHMENTS, NEW_COLUMNS, DIRECTIONS = 8, 16, 24


def as_sparse(M: BlockMatrix) -> sparse.csr_array:
    rows, columns, values = M.triplets()
    return sparse.csr_array((values, (rows, columns)), shape=(M.height, M.width))


def sample(M: BlockMatrix, room: Array) -> Array:
    """Columns with room to move that span, as far as could be found, what all such columns span."""
    movable = np.flatnonzero(room > 0)
    if movable.size <= SAMPLE:
        return movable
    rng = np.random.default_rng(0)
    parts = [np.argpartition(room, -SAMPLE // 2)[-SAMPLE // 2 :], rng.choice(movable, SAMPLE // 2)]
    for block in M.blocks:
        if sparse.issparse(block.entries):
            parts.append(block.column + _best_columns(block.entries, room[block.columns]))
    columns = np.unique(np.concatenate(parts))
    columns = columns[room[columns] > 0]
    for _ in range(ENRICHMENTS if 0 < M.height <= MOST_HELD else 0):
        missing = _left_null_space(as_sparse(M.take_columns(columns)).toarray() * room[columns])
        if missing.shape[1] > DIRECTIONS:
            missing = missing @ rng.standard_normal((missing.shape[1], DIRECTIONS))
        found = [_columns_across(M, direction, room) for direction in missing.T]
        if not (new := np.setdiff1d(np.concatenate([no_indices(), *found]), columns)).size:
            break
        columns = np.union1d(columns, new)
    return columns


def basis(E: Array) -> tuple[Array, Array]:
    """Independent rows, earlier ones first, and as many columns, for a matrix scaled by the columns' room."""
    require(len(E) <= MOST_HELD, f"more than {MOST_HELD:,} rows must hold exactly")
    if not E.size:
        return no_indices(), no_indices()
    _, order, rank = _pivoted(E)
    rows = np.sort(order[:rank])
    if not rank:
        return no_indices(), no_indices()
    # Elimination with partial pivoting takes the column with the most room for what is left of each row.
    places = linalg.lu(E[order[:rank]].T, p_indices=True, check_finite=False)[0]
    return rows.astype(np.int64), np.flatnonzero(places < rank)


def lengths(E: Array) -> Array:
    """Of each row, with 1 for a row of zeros."""
    peaks = abs(E).max(axis=1, initial=0)
    peaks[peaks == 0] = 1
    return peaks * np.maximum(np.linalg.norm(E / peaks[:, None], axis=1), 1)


def _pivoted(E: Array) -> tuple[Array, Array, int]:
    """QR with pivoting of the normalised rows: the triangle, the order of the rows and the rank."""
    unit = E.T / _preferred_lengths(E)
    triangle = np.linalg.qr(unit, "r") if unit.shape[0] > unit.shape[1] else unit
    R, order = linalg.qr(triangle, mode="r", pivoting=True, check_finite=False)
    return R, order, int(np.sum(abs(np.diag(R)) > DEPENDENT))


def _preferred_lengths(E: Array) -> Array:
    """Ties go to the earlier row, so that the mass is held, and the last of a set of shares is left out."""
    return lengths(E) * np.linspace(1, 1.001, len(E))


def _left_null_space(E: Array) -> Array:
    R, order, rank = _pivoted(E)
    null = np.zeros((len(E), len(E) - rank))
    null[order[:rank]] = -linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:], check_finite=False)
    null[order[rank:]] = np.eye(len(E) - rank)
    return null / _preferred_lengths(E)[:, None]


def _columns_across(M: BlockMatrix, direction: Array, room: Array) -> Array:
    """The columns with most room in which a combination of rows is not lost in rounding."""
    image = np.zeros(M.width)
    for block in M.transposed().blocks:
        image[block.rows] += block.entries @ block.factor(direction)
    size = M.transposed().magnitude(abs(direction) + DOUBT * abs(direction).max())
    score = np.where(abs(image) > LOST * size, abs(image) * room, 0)
    best = np.argpartition(score, -NEW_COLUMNS)[-NEW_COLUMNS:]
    return best[score[best] > 0]


def _best_columns(entries: sparse.csr_array, room: Array) -> Array:
    scores = sparse.csr_array(abs(entries).multiply(room))
    scores.eliminate_zeros()
    counts, found = np.diff(scores.indptr), [no_indices()]
    starts, counts = scores.indptr[:-1][counts > 0], counts[counts > 0]
    for _ in range(BEST_PER_ROW if starts.size else 0):
        best = np.flatnonzero(scores.data == np.repeat(np.maximum.reduceat(scores.data, starts), counts))
        first = best[np.searchsorted(best, starts)]
        found.append(scores.indices[first])
        scores.data[first] = 0
    return np.concatenate(found)
