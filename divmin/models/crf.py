"""The linear-chain conditional random field: maximum entropy over sequences of labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.duality import Term
from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array, Data
from divmin.expressions.trellis import PairFeatures, Trellis
from divmin.functions.chains import PathEntropy, PathPartition
from divmin.language.inputs import height
from divmin.language.parts import Objective, Part
from divmin.language.unknowns import Vector
from divmin.models.design import Design, positive
from divmin.models.fits import Fit, Model, with_symbol
from divmin.models.penalties import ridge
from divmin.tables.aliases import ColumnLike, DenseOrSparse, TableLike
from divmin.tables.frames import as_pandas

_LEGEND = (
    "i runs over the positions 1, …, T of each chain, y over the labels there and y′ over those before; "
    "a chain begins at “start”. ψᵢ(y′, y) joins xᵢ ⊗ e_y to the indicator of the step from y′ to y, "
    "and b is its sum along the observed labels."
)


def crf(X: Sequence[TableLike], y: Sequence[ColumnLike], C: float = 1.0) -> Model[Tagger]:
    """Maximise the entropy of each sequence's labels, less ½C‖Σ μψ − b‖², over the marginals μ of neighbours.

    The dual maximises Σ log p(y | x) − ‖w‖²/(2C), for p(y | x) ∝ exp Σᵢ (⟨w_yᵢ, xᵢ⟩ + A[yᵢ₋₁, yᵢ]),
    with log Z given by the forward recursion. Both sides grow linearly with the length of the chains.

    Args:
        X: a list of sequences, each with a row of features for each position, or a list of words.
        y: a list with the labels of each sequence.
    """
    inputs, lengths = _stacked(X, "X")
    labels, counts = _stacked(y, "y")
    if len(counts) != len(lengths):
        raise ModelError(f"X has {len(lengths):,} sequences and y has {len(counts):,}. Give labels for each.")
    if (uneven := np.flatnonzero(counts != lengths)).size:
        j = uneven[0]
        raise ModelError(f"Sequence {j} has {lengths[j]:,} inputs and {counts[j]:,} labels. Give one for each.")
    is_words = isinstance(inputs, np.ndarray) and inputs.ndim == 1 and inputs.dtype.kind in "US"
    design = Design.of(pd.Categorical(inputs) if is_words else inputs)
    classes, codes = design.labels(labels)
    trellis = Trellis(lengths, len(classes))
    psi, mu = _features(design.matrix, trellis), _PairMarginals(trellis.size, name="μ")
    mismatch = mu @ PairFeatures(Data("ψ", psi)) - _path(codes, trellis) @ psi
    penalty = with_symbol("w", ridge(mismatch, positive(C, "C")))
    entropy = Objective((Part(PathEntropy(trellis), mu),), unknowns=(mu,))
    make_fit = partial(Tagger, design=design, classes=classes, penalty=penalty)
    return Model(entropy + penalty, [], make_fit, [_LEGEND])


class _PairMarginals(Vector):
    """The marginals μ of neighbouring labels. They need no bounds, since their entropy's domain holds them."""

    terms: tuple[Term, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tagger(Fit):
    """A conditional random field. Its methods take a list of sequences, and answer for each."""

    classes: pd.Index
    penalty: Objective

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return self.classes.to_numpy(copy=True)

    @property
    def coef_(self) -> Array:
        """w_y, with a row for each label."""
        return self._weights[: -len(self.classes)].T

    @property
    def transitions_(self) -> Array:
        """A[y′, y], the score of the label y after y′."""
        return self._weights[-len(self.classes) :]

    def predict(self, X: Sequence[TableLike]) -> list[Array]:
        """The most probable sequence of labels, by Viterbi's recursion."""
        T, scores = self._scored(X)
        first, later = PathPartition(T, entropic=False).outlook(scores)
        choices = (np.eye(T.k)[part.argmax(axis=-1)] for part in (first, later))
        return [self.classes_[table.argmax(axis=1)] for table in _by_chain(T.forward(*choices), T)]

    def predict_proba(self, X: Sequence[TableLike]) -> list[Array]:
        """The marginals p(yᵢ | x), with a row for each position and a column for each of ``classes_``."""
        T, scores = self._scored(X)
        return _by_chain(PathPartition(T).link(scores).point, T)

    def log_likelihood(self, X: Sequence[TableLike], y: Sequence[ColumnLike]) -> float:
        """Σ log p(y | x) over the sequences."""
        T, scores = self._scored(X)
        labels, counts = _stacked(y, "y")
        if not np.array_equal(counts, T.lengths):
            raise ModelError(
                "X and y differ in their lengths. Give a label for each position of each sequence."
            )
        if np.any((codes := self.classes.get_indexer(labels)) < 0):
            label = labels.tolist()[codes.argmin()]
            raise ModelError(f"The label {label!r} is unknown. {did_you_mean(label, self.classes)}")
        return float(scores @ _path(codes, T)) - PathPartition(T)(scores)

    def _scored(self, X: Sequence[TableLike]) -> tuple[Trellis, Array]:
        """The trellis of these sequences, and the score ⟨w, ψ⟩ of each of its entries."""
        inputs, lengths = _stacked(X, "X")
        T = Trellis(lengths, len(self.classes))
        singles = (self.design.at(inputs, unseen_allowed=True) @ self.coef_.T)[T.order]
        return T, T.joined(singles[: T.chains], singles[T.chains :, None] + self.transitions_)

    @property
    def _weights(self) -> Array:
        return np.reshape(self[self.penalty], (-1, len(self.classes)))

    @property
    def _parameter_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self._weights, columns=self.classes)
        names = self.design.names or range(self.design.matrix.shape[1])
        table.insert(0, "feature", [*names, *(f"after {y}" for y in self.classes)], allow_duplicates=True)
        return table


def _features(matrix: DenseOrSparse, T: Trellis) -> sparse.csr_array:
    """ψᵢ(y′, y) = (xᵢ ⊗ e_y, e_y′ ⊗ e_y), with a row for each entry of the trellis."""
    singles = sparse.kron(sparse.csr_array(matrix)[T.order], sparse.eye_array(T.k), format="csr")
    later = np.arange(T.chains * T.k, T.size)
    steps = sparse.csr_array((np.ones(later.size), (later, np.arange(later.size) % T.k**2)), (T.size, T.k**2))
    return sparse.hstack([T.arriving.T @ singles, steps], format="csr")


def _path(codes: Array, T: Trellis) -> Array:
    """The marginals of the distribution that is sure of these labels."""
    singles = np.eye(T.k)[codes[T.order]]
    return T.joined(singles[: T.chains], singles[T.previous, :, None] * singles[T.chains :, None])


def _by_chain(mu: Array, T: Trellis) -> list[Array]:
    """The marginals of single labels from those of pairs, as a table for each sequence."""
    singles = (T.arriving @ mu).reshape(-1, T.k)[np.argsort(T.order)]
    return np.split(singles, np.cumsum(T.lengths)[:-1])


def _stacked(sequences: Sequence[TableLike], what: str) -> tuple[Any, Array]:
    """The sequences laid end to end, and their lengths."""
    listed: list[Any] = (
        list(sequences) if np.iterable(sequences) and not isinstance(sequences, pd.DataFrame) else []
    )
    if not listed or any(isinstance(each, str) or not np.iterable(each) for each in listed):
        raise ModelError(f"{what} must be a list of sequences. Write one sequence alone as [{what}].")
    listed = [as_pandas(each) for each in listed]
    lengths = np.array([height(each) for each in listed])
    if not lengths.all():
        raise ModelError(f"Sequence {lengths.argmin()} of {what} is empty. Drop it.")
    try:
        if all(isinstance(each, pd.DataFrame | pd.Series) for each in listed):
            return pd.concat(listed, ignore_index=True), lengths
        if any(map(sparse.issparse, listed)):
            return sparse.vstack(listed), lengths
        return np.concatenate(listed), lengths
    except ValueError as failure:
        raise ModelError(f"The sequences of {what} must all have the same columns ({failure}).") from None
