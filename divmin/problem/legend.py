"""What each symbol of a problem stands for."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from divmin.duality import Form, Term
from divmin.duality.presentation import Presentation
from divmin.errors import listing
from divmin.expressions import (
    Data,
    Features,
    Formula,
    KernelFeatures,
    LinearKernelFeatures,
    Ones,
    Variable,
    nodes,
)
from divmin.functions import Ball, Box, Bregman, Perspective
from divmin.functions.boxes import BoxSupport
from divmin.functions.norms import WeightedNorm
from divmin.functions.separable import Weighted
from divmin.language.lowering import Declaration, ReportedTerm
from divmin.printing.lettering import relaxation
from divmin.printing.page import Legend, Prose, prose, series


def legend(declaration: Declaration, shown: Presentation) -> Legend:
    """The unknowns, the constants and the multipliers."""
    form, renamed = shown.stated, shown.renamed
    reported_terms = {
        renamed.get(reported.multiplier, reported.multiplier): reported
        for reported in declaration.reported_terms
    }
    declared = {renamed.get(each.variable, each.variable): each for each in declaration.unknowns}
    entries = {}
    for x in form.variables:
        what = "unknown" if x in declared else "auxiliary unknown"
        entries[x.formula] = prose("{what}: {size}", what=what, size=_size(x))
    for ball in declaration.balls:
        entries[renamed.get(ball.multiplier, ball.multiplier).formula] = prose(
            "multiplier of the bound in {name}: a number", name=ball.name
        )
    for symbol, meaning in _constants(form, reported_terms):
        entries.setdefault(symbol, meaning)
    # Only the Lagrange style prints the multipliers of terms that are merged away.
    unmerged = (*shown.priced.terms, *shown.ordinary.terms) if shown.style == "lagrange" else ()
    for term in (*unmerged, *shown.duality.primal.terms):
        for y in (y for each in term.multipliers for y in each.variables):
            entries.setdefault(y.formula, _multiplier(y, term, reported_terms.get(y)))
    # A multiplier that a rewrite has shifted keeps its letter, and is listed once.
    return Legend(list({symbol.text: (symbol, entries[symbol]) for symbol in entries}.values()))


def _constants(form: Form, reported_terms: Mapping[Variable, ReportedTerm]) -> Iterator[tuple[Formula, Prose]]:
    silent = {node.entries for node in nodes(form) if isinstance(node, Ones) and 1 in node.shape}
    for tree in (*form.terms, form.pairings):
        roles = dict(_roles(tree, reported_terms.get(tree.name) if isinstance(tree, Term) else None))
        for node in nodes(tree):
            if isinstance(node, Data) and node.label and node not in silent:
                role = roles.get(
                    node, prose("{what}", what=node.meaning.removeprefix("is ") or "data")
                ) + prose("(a parameter)" if node.is_parametric else "")
                yield node.formula, prose("{role}: {value}", role=role, value=_value(node))


def _roles(tree: Any, reported: ReportedTerm | None) -> Iterator[tuple[Any, Prose]]:
    where = prose("in {name}", name=reported.name) if reported else prose("")
    if reported and len(offsets := tree.args[0].offset.summands) == 1 and not offsets[0].maps:
        yield offsets[0].leaf, prose("target" if offsets[0].factor < 0 else "offset") + where
    elif isinstance(tree, Term) and tree.name.label == "Λ":
        yield from ((summand.leaf, prose("total mass")) for summand in tree.args[0].offset.summands)
    slopes = {node.box for node in nodes(tree) if isinstance(node, BoxSupport)}
    for node in nodes(tree):
        if isinstance(node, Perspective | Bregman):
            yield node.scale if isinstance(node, Perspective) else node.prior, prose("prior")
        elif isinstance(node, Ball):
            yield node.radius, prose("radius") + where
        elif isinstance(node, WeightedNorm | Weighted):
            yield node.weights, prose("weights") + where
        elif isinstance(node, Box) and node in slopes:
            yield from ((end, prose("slope of the penalty") + where) for end in (node.lower, node.upper))
        elif isinstance(node, Box):
            yield node.lower, prose("lower bound") + where
            yield node.upper, prose("radius" if node.is_even else "upper bound") + where
        elif isinstance(node, KernelFeatures) and not isinstance(node, LinearKernelFeatures):
            yield (
                node.entries,
                prose("factor of the Gram matrix {K}", K=node.gram),
            )
        elif isinstance(node, Features):
            yield (
                node.entries,
                prose(
                    "features {row} of the points, one to a row",
                    row=node.row(node.entries.formula.indices()[:1]),
                ),
            )


def _multiplier(y: Variable, term: Term, reported: ReportedTerm | None) -> Prose:
    if reported is None and y is not term.name and len(term.args) == 2 and relaxation(term):
        bound = term.function.notation(*(arg.formula for arg in term.args)).conditions[0]
        return prose("multiplier of {bound}: {size}", bound=bound, size=_size(y))
    if reported is None:
        paired = series(
            z.formula for z, each in zip(term.args, term.multipliers, strict=True) if y in each.variables
        )
        return prose("multiplier paired with {z}: {size}", z=paired, size=_size(y))
    labels = reported.residual.labels if reported.root is None else None
    features = "" if labels is None else f", for {listing(labels)}"
    return prose("multiplier of {name}: {size}{features}", name=reported.name, size=_size(y), features=features)


def _size(x: Variable) -> str:
    if len(x.formula.shape) > 1:
        return _matrix(x.formula.shape)
    return "a number" if x.size == 1 else f"{x.size:,} numbers"


def _matrix(shape: tuple[int, ...]) -> str:
    return f"{' × '.join(f'{n:,}' for n in shape)} {'matrix' if len(shape) == 2 else 'array'}"


def _value(constant: Data) -> str:
    value = constant.source.value if constant.is_parametric else constant.value
    value = value if value is None or sparse.issparse(value) else np.asarray(value)
    shape = np.shape(constant.source)
    if len(constant.formula.shape) > 1 or sparse.issparse(value):
        return _matrix(constant.shape or shape) + (", sparse" if sparse.issparse(value) else "")
    if value is None:
        return f"{prod(shape):,} numbers" if prod(shape) != 1 else "a number"
    numbers = [f"{x:.6g}".replace("-", "−").replace("inf", "∞") for x in np.ravel(value)[:6]]
    if np.size(value) > 1 and np.all(value == value.flat[0]):
        return f"{prod(shape):,} numbers, all {numbers[0]}"
    return ", ".join(numbers) if np.size(value) <= 6 else f"{prod(shape):,} numbers"
