"""The soft-margin support vector machine."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse

from divmin.expressions import ONE, Array, Data, KernelFeatures, LinearKernelFeatures, Ones
from divmin.kernels.gram import Kernel
from divmin.language.norms import hinge, norm
from divmin.language.parts import Constraint, Objective
from divmin.language.unknowns import Vector
from divmin.models.design import Design, factor_or_none
from divmin.models.fits import Classifier, Coefficients, Model, coding_note, with_symbol
from divmin.problem import Result
from divmin.tables.aliases import ColumnLike, TableLike

# Solvers leave α slightly above 0 off the margin. A support vector's is above this share of the largest.
SUPPORT_SHARE = 1e-6

_PAIRS = (
    "Each pair of classes has a machine, with a block of w and an entry of w₀. i runs over the examples of "
    "each pair, yᵢ is 1 for its first class and −1 for its second, and Σᵢ yᵢ αᵢ is taken pair by pair."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SupportVectorMachine(Classifier):
    """A support vector machine. With more than two classes there is one for each pair, and they vote."""

    @property
    def alpha_(self) -> Array:
        """The dual variables, with 0 ≤ α ≤ C. The representer coefficients are yᵢαᵢ."""
        return abs(self.representer_)

    @property
    def support_(self) -> Array:
        """The rows of the support vectors: those whose α is above a millionth of the largest."""
        largest = self.alpha_.reshape(self.design.size, -1).max(axis=1)
        return np.flatnonzero(largest > SUPPORT_SHARE * largest.max())

    def decision_function(self, X: TableLike) -> Array:
        """f(x). With more classes, the votes for each plus s/(3(|s| + 1)), where s sums its machines' f(x)."""
        if (scores := self._scores(X)).ndim == 1:
            return scores
        s = scores @ (self._sides[0] - self._sides[1])
        return self._votes(scores) + s / (3 * (abs(s) + 1))

    def predict(self, X: TableLike) -> Array:
        """The label on whose side x lies, or the first of those with the most votes."""
        if len(self.classes) == 2:
            return super().predict(X)
        return self.classes_[self._votes(self._scores(X)).argmax(axis=1)]

    def _votes(self, scores: Array) -> Array:
        """How many machines choose each class, with a row for each input."""
        return (scores > 0) @ self._sides[0] + (scores <= 0) @ self._sides[1]

    @property
    def _sides(self) -> Array:
        """Entry [s, m, c] is 1 if the class c is on the side s of the machine m, where side 0 is positive."""
        return np.eye(len(self.classes))[np.transpose(_pairs(len(self.classes)))]


def svm(
    X: TableLike,
    y: ColumnLike,
    C: float = 1.0,
    kernel: Kernel | None = None,
    intercept: bool = True,
    *,
    sample_weight: ColumnLike | None = None,
) -> Model[SupportVectorMachine]:
    """Minimise ½‖w‖² + C Σ max(1 − yᵢ(⟨w, xᵢ⟩ + w₀), 0), with k(xᵢ, ·) for xᵢ if there is a kernel.

    The derived dual is max Σ αᵢ − ½ (y∘α)ᵀK(y∘α) over 0 ≤ α ≤ C, with Σ yᵢαᵢ = 0 if there is an intercept.
    C = ∞ is the hard margin, which is infeasible unless the classes can be separated.
    Where several intercepts are optimal, the predictions use the middle one. More than two classes
    are fitted one against one, as scikit-learn's SVC does. ``sample_weight`` multiplies each input's loss.
    """
    design = Design.of(X, kernel).centred() if intercept else Design.of(X, kernel)
    cost = factor_or_none(C)
    classes, codes = design.labels(y)
    pairs = _pairs(len(classes))
    # A column for each machine holds 1 and −1 for its two classes, and 0 for the others.
    sides = np.column_stack([1.0 * (codes == a) - (codes == b) for a, b in pairs])
    features, ones, signs = _stacked_machines(design, sides)
    w, w0 = Vector(features.shape[1], name="w"), Vector(len(pairs), name="w₀")
    scores = features @ w + ones @ w0 if intercept else features @ w
    objective = with_symbol("v", norm(w) ** 2 / 2, "the regulariser")
    shortfall = ONE - scores * signs
    weights = design.weights(sample_weight)
    losses = np.ones(design.size) if weights is None else weights.value
    if weights is not None:
        shortfall = shortfall * Data("ω", np.broadcast_to(losses, sides.T.shape)[sides.T != 0])
    margin = with_symbol("α", hinge(shortfall) * cost if cost else shortfall <= 0, "the margin")
    read = partial(_coefficients, design, sides * losses[:, None], w, margin, C, intercept)
    outputs = [f"{classes[a]} against {classes[b]}" for a, b in pairs]
    make_fit = partial(SupportVectorMachine, design=design, read=read, classes=classes, outputs=outputs)
    gram = "Kᵢⱼ is k(xᵢ, xⱼ)" if design.factor else "Kᵢⱼ is ⟨xᵢ, xⱼ⟩"
    notes = [coding_note(classes, -1), f"{gram}."] if len(pairs) == 1 else [_PAIRS, f"{gram} within a pair."]
    notes.append(design.note)
    if isinstance(margin, Constraint):
        return Model(objective, [margin], make_fit, notes)
    return Model(objective + margin, [], make_fit, notes)


def _coefficients(
    design: Design,
    sides: Array,
    w: Vector,
    margin: Constraint | Objective,
    C: float,
    intercept: bool,
    result: Result,
) -> Coefficients:
    """w, w₀ and the representer ωᵢyᵢαᵢ of each machine. ``sides`` holds ωᵢyᵢ."""
    machines = sides.shape[1]
    weights, a = result[w].reshape(machines, -1).T, sides.copy()
    a.T[sides.T != 0] *= result[margin].clip(0, C)
    middles = [_middle_intercept(side, design.features(v)) for side, v in zip(sides.T, weights.T, strict=True)]
    return Coefficients(weights, np.array(middles) if intercept else np.zeros(machines), a)


def _pairs(count: int) -> list[tuple[int, int]]:
    """The classes that count as 1 and −1 in each machine."""
    return [(1, 0)] if count == 2 else list(combinations(range(count), 2))


def _stacked_machines(design: Design, sides: Array) -> tuple[KernelFeatures, Ones, Data]:
    """The features, the constant and the signs of the examples of each machine in turn."""
    entries, ones = design.features.entries, design.ones
    if sides.shape[1] > 1:
        rows = [np.flatnonzero(side) for side in sides.T]
        blocks = [sparse.csr_array(entries.value[each]) for each in rows]
        entries = Data(entries.formula.text, sparse.block_diag(blocks, format="csr"))
        ones = Ones(Data("e", np.repeat(np.eye(len(rows)), [each.size for each in rows], axis=0)))
    features = KernelFeatures if design.factor else LinearKernelFeatures
    return features(entries), ones, Data("y", sides.T[sides.T != 0])


def _middle_intercept(side: Array, scores: Array) -> float:
    """The midpoint of the interval of w₀ on which the hinge loss is least.

    The loss starts with the slope −Σ ωᵢ over the positive class, and gains ωᵢ at each kink yᵢ − scoreᵢ.
    """
    kinks, gains = (np.sign(side) - scores)[side != 0], abs(side[side != 0])
    order = np.argsort(kinks)
    slopes = np.cumsum(gains[order]) - side[side > 0].sum()
    rounding = side.size * np.spacing(gains.sum())
    first, last = np.searchsorted(slopes, [-rounding, rounding])
    return float(kinks[order][[first, min(last, kinks.size - 1)]].mean())
