"""Constraints of one shape, as a loop writes them, gathered into one indexed family."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import sparse

from divmin.duality.form import Form, Term
from divmin.duality.restating import Restated, free_letter, spellings, with_terms
from divmin.expressions import Affine, Array, Data, LinearMap, Matrix, Repeat, RowSums, Variable, literal, nodes
from divmin.expressions.leaves import UNNAMED
from divmin.expressions.maps import Features, Root
from divmin.expressions.stacks import QuadraticRows, Stacked
from divmin.functions import Box, Generator
from divmin.functions.cones import ROUNDING, NormCone
from divmin.functions.epigraphs import Epigraph

# Fewer constraints than this read better one by one,
FEWEST = 3
# and so do fewer than this if their coefficients are plain numbers, which a family would hide.
FEWEST_PLAIN = 9
# A family's matrices are dense where each member has a matrix of its own, so they may be no larger than this.
MOST_DENSE = 1_000_000


def gathered(form: Form) -> Restated:
    """Only constants without a name are stacked, so that the user's own names survive."""
    groups: dict[object, list[Term]] = defaultdict(list)
    for term in form.terms:
        if term.reports_multiplier and (kind := _kind(term)) is not None:
            shapes = tuple((arg.size, frozenset(arg.variables)) for arg in term.args)
            signs = tuple(y.summands[0].factor for y in term.multipliers)
            groups[kind, shapes, signs].append(term)
    families = [group for group in groups.values() if _is_worth_gathering(group)]
    replacements: dict[Term, Term | None] = {term: None for group in families for term in group}
    if not replacements:
        return Restated(form, {})
    taken = spellings((with_terms(form, replacements), form.variables))
    definitions: dict[Variable, tuple[Affine, ...]] = {}
    for group in families:
        first, args, multipliers = group[0], [], []
        for k, y in enumerate(first.multipliers):
            args.append(_stacked([term.args[k] for term in group], taken))
            label = y.variables[0].label.rstrip("₀₁₂₃₄₅₆₇₈₉′")
            new = Variable(
                free_letter([label, *"θητ"], taken), args[-1].size, (len(group), y.size)[: 1 + (y.size > 1)]
            )
            definitions[new] = tuple(Affine.of(term.multipliers[k].variables[0]) for term in group)
            multipliers.append(Affine.of(new).times(y.summands[0].factor))
        f = first.function
        f = replace(f, sums=RowSums(len(group), args[0].size)) if isinstance(f, NormCone | Epigraph) else f
        replacements[first] = Term(f, tuple(args), tuple(multipliers), reports_multiplier=True)
    return Restated(with_terms(form, replacements), definitions)


def _kind(term: Term) -> object:
    """What the members of a family have in common, or None if the term cannot be one."""
    f, constants = term.function, [node for node in nodes(term.args) if isinstance(node, Data)]
    if any(c.is_parametric or c.label and not c.meaning for c in constants):
        return None
    if isinstance(f, Box):
        return f if term.size == 1 and f.lower.is_literal and f.upper.is_literal else None
    if any(len(x.formula.shape) > 1 for x in term.args[0].variables) or len(term.args[0].formula.shape) > 1:
        return None
    if any(isinstance(node, Root) for node in nodes(term.args)):
        return None
    if isinstance(f, NormCone) and f.sums.rows == 1:
        return f.norm, f.sign
    return f.h if isinstance(f, Epigraph) and f.sums.rows == 1 and isinstance(f.h, Generator) else None


def _is_worth_gathering(group: list[Term]) -> bool:
    first = group[0]
    has_letters = any(isinstance(node, Data) and node.meaning == UNNAMED for node in nodes(first.args))
    tables = [
        arg.size * x.size
        for arg in first.args
        for x in arg.variables
        if arg.size > 1 or len(x.formula.shape) > 1
    ]
    return len(group) >= (FEWEST if has_letters else FEWEST_PLAIN) and len(group) * sum(tables) <= MOST_DENSE


def _stacked(members: list[Affine], taken: set[str]) -> Affine:
    count, height = len(members), members[0].size
    parts = []
    for x in members[0].variables:
        matrix = sparse.vstack([sparse.csr_array(each.matrix(x)) for each in members], format="csr")
        sign = -1 if matrix.nnz and np.all(matrix.data < 0) else 1
        parts.append(Affine.of(x).through(*_maps(sign * matrix, x, count, taken)).times(sign))
    offsets = np.concatenate([each.offset({}) for each in members])
    sign = 1 if np.all(offsets >= 0) else -1
    constant = literal(sign * offsets[0])
    if np.any(offsets != offsets[0]):
        constant = Data(free_letter("bdhg", taken), sign * offsets, shape=(count, height), meaning=UNNAMED)
    return Affine.sum(count * height, (*parts, Affine.of(constant, count * height).times(sign)))


def _maps(matrix: sparse.csr_array, x: Variable, count: int, taken: set[str]) -> tuple[LinearMap, ...]:
    """The map with this matrix, in the form that prints best."""
    height, shape = matrix.shape[0] // count, x.formula.shape
    if height > 1:
        blocks = matrix.toarray().reshape(count, height, x.size)
        is_identity = height == x.size and bool(np.all(blocks == np.eye(height)))
        label = free_letter(["copies"] if is_identity else "ABFG", taken)
        return (
            Stacked(
                Data(label, matrix.toarray(), shape=blocks.shape, meaning=UNNAMED), False, count, is_identity
            ),
        )
    if x.size == 1 and np.all(matrix.toarray() == 1):
        return (Repeat(1, count),)
    if len(shape) < 2:
        is_identity = count == x.size == matrix.nnz and bool(np.all(matrix.diagonal() == 1))
        values = matrix.toarray() if 2 * matrix.nnz > count * x.size else matrix
        letters = "ABFG" if x.size > 1 else "acvw"
        return () if is_identity else (Matrix(Data(free_letter(letters, taken), values, meaning=UNNAMED)),)
    blocks = matrix.toarray().reshape(count, *shape)
    if (rows := _roots(blocks)) is not None:
        return (QuadraticRows(Data(free_letter("avuw", taken), rows, meaning=UNNAMED)),)
    return (Features(Data(free_letter("ABFG", taken), matrix.toarray(), shape=blocks.shape, meaning=UNNAMED)),)


def _roots(blocks: Array) -> Array | None:
    """The vectors aᵢ, if each block is aᵢaᵢᵀ to the rounding of its entries."""
    if blocks.ndim != 3 or blocks.shape[1] != blocks.shape[2]:
        return None
    members, diagonals = np.arange(len(blocks)), np.einsum("ijj->ij", blocks)
    pivots = diagonals.argmax(axis=1)
    if np.any(diagonals[members, pivots] <= 0):
        return None
    rows = blocks[members, pivots] / np.sqrt(diagonals[members, pivots])[:, None]
    return rows if np.allclose(np.einsum("ij,ik->ijk", rows, rows), blocks, rtol=ROUNDING, atol=0) else None
