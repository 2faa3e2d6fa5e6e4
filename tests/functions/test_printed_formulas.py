"""What a divergence and its conjugate print is what they compute."""

import re
import unicodedata

import numpy as np
import pytest

import divmin as dm
from divmin.expressions import Affine, Variable
from tests.catalogue import DIVERGENCES

Q, P, S = np.array([0.1, 0.3, 0.6]), np.array([0.25, 0.2, 0.5]), np.array([-0.3, 0.05, 0.15])
TO_PYTHON = [
    ("Σᵢ |ᵢ", ""),
    ("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^({unicodedata.normalize('NFKC', power[0])})"),
    ("[½¼]", lambda share: f"({unicodedata.numeric(share[0])})"),
    (r"\|([^|]*)\|", r"abs(\1)"),
    (r"(√|log )([pqs])", r"\1(\2)"),
    ("√", "sqrt"),
    (r"(?<=[\d)pqs]) (?=[\w(])|(?<=[\d)])(?=[pqs(])|·", "*"),
    ("−", "-"),
    (r"\^", "**"),
]


def evaluated(text):
    for pattern, replacement in TO_PYTHON:
        text = re.sub(pattern, replacement, text)
    return np.sum(eval(text, vars(np) | {"max": np.maximum, "p": P, "q": Q, "s": S}))


@pytest.mark.parametrize("name", [name for name in DIVERGENCES if name != "mahalanobis"])
def test_the_printed_formulas_evaluate_to_the_function_and_its_conjugate(name):
    f = DIVERGENCES[name][0](dm.Measure(3), Q).parts[0].function
    for function, letter, point in (f, "p", P), (f.conjugate, "s", S):
        printed = function.notation(Affine.of(Variable(letter, 3)).formula).value.text
        assert evaluated(printed) == pytest.approx(function(point), rel=1e-4, abs=1e-6), printed
