"""Random formulas: simplifying keeps the value, and the text reads back as that value."""

import re
import unicodedata
from xml.etree import ElementTree

import numpy as np
import pytest

from divmin.expressions import Data, Variable, inner, matmul, outer, summed, symmetric_part

TO_PYTHON = [
    ("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^({unicodedata.normalize('NFKC', power[0])})"),
    ("[½¼]", lambda share: f"({unicodedata.numeric(share[0])})"),
    (r"(√|log )([abc]|[\d.]+)", r"\1(\2)"),
    ("√", "sqrt"),
    (" / ", "/"),
    (r"(?<=[\d)abc]) (?=[\w(])", "*"),
    ("−", "-"),
    (r"\^", "**"),
]
OPERATIONS = [
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: x / (1 + y**2),
    lambda x, y: -x / 3 + y / 4,
    lambda x, y: (x - y) ** 2,
    lambda x, y: np.log(1 + x**2) * y,
    lambda x, y: np.sqrt(2 + x**2) / (0.5 + y**2) ** 1.5,
    lambda x, y: np.exp(np.minimum(x, 1)) - 2 * np.maximum(y, 0),
]


def grown(rng, leaves, depth):
    if not depth:
        return leaves[rng.integers(len(leaves))]
    operation = OPERATIONS[rng.integers(len(OPERATIONS))]
    return tuple(map(operation, grown(rng, leaves, depth - 1), grown(rng, leaves, rng.integers(depth))))


@pytest.mark.parametrize("seed", range(60))
def test_a_formula_and_its_text_have_the_value_of_the_arithmetic(seed):
    values = {"a": 0.7, "b": 1.9, "c": 0.3}
    leaves = [(Data(label, np.array(value)).formula, value) for label, value in values.items()]
    formula, value = grown(np.random.default_rng(seed), leaves, 3)
    assert formula.evaluate() == pytest.approx(value)
    text = formula.text
    for pattern, replacement in TO_PYTHON:
        text = re.sub(pattern, replacement, text)
    assert eval(text, {**vars(np), "max": max, "min": min, **values}) == pytest.approx(value, 1e-4, 1e-5), (
        formula.text
    )
    assert ElementTree.fromstring(formula.mathml).tag.startswith("m")


def test_matrices_stay_matrices():
    rng = np.random.default_rng(0)
    A, X, f = Data("A", rng.standard_normal((2, 2))), Variable("X", 4, (2, 2)), Variable("f", 2)
    point = {X: rng.standard_normal(4), f: rng.standard_normal(2)}
    a, x, v = A.value, point[X].reshape(2, 2), point[f]
    cases = [
        (inner(A.formula, X.formula.T), "⟨A, Xᵀ⟩", np.sum(a * x.T)),
        (
            summed(np.exp(outer(f.formula, f.formula) - A.formula)),
            "Σᵢⱼ exp(fᵢ fⱼ − Aᵢⱼ)",
            np.exp(np.outer(v, v) - a).sum(),
        ),
        (symmetric_part(A.formula + matmul(X.formula.T, X.formula)), "XᵀX + sym(A)", x.T @ x + (a + a.T) / 2),
        (matmul(A.formula, X.formula.reshaped((2, 2)), f.formula), "AXf", a @ x @ v),
    ]
    for formula, text, value in cases:
        assert formula.text == text and formula.evaluate(point) == pytest.approx(value)


def test_two_things_with_one_name_do_not_cancel():
    assert (Variable("p", 1).formula - Variable("p", 1).formula).text == "p − p"
