"""One name for one thing: a form in which no two variables or constants are printed or spelt alike."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from hashlib import blake2b

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.duality.form import Form
from divmin.duality.merging import merged
from divmin.expressions import Data, DenseOrSparse, Variable, nodes, rebuild, spelt, subscript

# More primes than this cannot be counted at a glance, so a number is used.
MOST_PRIMES = 3


class Labels:
    """Hands out labels that are spelt differently from all earlier ones."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._numbers: Counter[str] = Counter()

    def primed(self, label: str) -> str:
        """The label itself, or with as few primes as will do."""
        for primes in range(MOST_PRIMES + 1):
            if self._take(label + "′" * primes):
                return label + "′" * primes
        return self.numbered(label.rstrip("₀₁₂₃₄₅₆₇₈₉′") or label, "′")

    def numbered(self, label: str, mark: str = "") -> str:
        while True:
            self._numbers[label + mark] += 1
            numbered = label + subscript(self._numbers[label + mark]) + mark
            if self._take(numbered):
                return numbered

    def _take(self, label: str) -> bool:
        is_free = spelt(label) not in self._taken
        self._taken.add(spelt(label))
        return is_free


def distinctly_named(form: Form) -> tuple[Form, dict[Variable, Variable]]:
    """The form, and the variables that it replaces.

    Variables of one kind that share a name are numbered, and any other clash is settled by a prime.
    The unknowns choose first, then the constants, and the multipliers last.
    """
    terms = sorted(merged(form).terms, key=lambda term: not term.reports_multiplier)
    multipliers = list(dict.fromkeys(x for term in terms for y in term.multipliers for x in y.variables))
    constants = alike(node for node in nodes(form) if isinstance(node, Data) and node.label)
    taken = Labels()
    labels = _numbered(list(form.variables), taken)
    for group in constants:
        labels |= dict.fromkeys(group, taken.primed(group[0].label))
    labels |= _numbered(multipliers, taken)
    renamed = {leaf: replace(leaf, label=label) for leaf, label in labels.items() if label != leaf.label}
    if not renamed:
        return form, {}
    named = rebuild(form, lambda node: renamed.get(node) if isinstance(node, Variable | Data) else None)
    pairs = renamed.items()
    return named, {old: new for old, new in pairs if isinstance(old, Variable) and isinstance(new, Variable)}


def _numbered(variables: list[Variable], taken: Labels) -> dict[Variable | Data, str]:
    uses = Counter(spelt(x.label) for x in variables)
    labels: dict[Variable | Data, str] = {
        x: taken.primed(x.label) for x in variables if uses[spelt(x.label)] == 1
    }
    return labels | {x: taken.numbered(x.label) for x in variables if x not in labels}


def alike(constants: Iterable[Data]) -> list[list[Data]]:
    """The constants in groups that have one label and one value."""
    namesakes: dict[str, list[Data]] = defaultdict(list)
    for constant in constants:
        namesakes[constant.label].append(constant)
    groups: dict[object, list[Data]] = defaultdict(list)
    for label, each in namesakes.items():
        for constant in each:
            groups[label, _fingerprint(_laid_out(constant)) if len(each) > 1 else None].append(constant)
    return list(groups.values())


def _laid_out(constant: Data) -> DenseOrSparse | cp.Expression:
    """The source in its shape, so that a matrix is known again where it is held flat."""
    source = constant.source
    if constant.is_parametric:
        is_flattened = isinstance(source, cp.reshape) and source.args[0].shape == constant.shape
        return source.args[0] if is_flattened else source
    if isinstance(source, np.ndarray) and constant.shape:
        return source.reshape(constant.formula.shape)
    return source


def _fingerprint(source: DenseOrSparse | cp.Expression) -> Hashable:
    """A key that arrays share if their values are equal. Anything but an array is equal only to itself."""
    if sparse.issparse(source):
        rows = sparse.csr_array(source).sorted_indices()
        return source.shape, *map(_fingerprint, (rows.data, rows.indices, rows.indptr))
    if isinstance(source, np.ndarray):
        return source.shape, blake2b(np.ascontiguousarray(source, float).data).digest()
    return id(source)
