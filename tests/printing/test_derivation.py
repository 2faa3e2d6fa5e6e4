"""The derivation says what the dualiser did, in the user's names, and is safe to typeset."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import divmin as dm
from divmin.printing import latex_document
from tests.catalogue import DIVERGENCES, NORMS, instance
from tests.cvxpy_import.textbook import PROBLEMS
from tests.printing.test_gallery import PROBLEMS as GALLERY

F, Q, B = instance()
LABELS = [r"\input{x}$%#&_^~", "<script>alert(1)</script>", "a\nimport os", 'é北"`😀', "{p} − φ²", "lambda"]


def declared(divergence=dm.kl, norm=dm.norm, unknown=dm.Distribution):
    p = unknown(12)
    ball = norm(F.T @ p - B) <= 0.1
    return dm.Problem(divergence(p, Q), [ball]), p, ball


def labelled(label):
    p = dm.Distribution(12, name=label)
    return dm.Problem(dm.kl(p), [p.expect(pd.DataFrame({label: F[:, 0]})) == 0])


def step(problem, title):
    (found,) = (each for each in problem.derivation().steps if title in each.title)
    return str(found)


def test_the_steps_for_a_die():
    die = dm.Distribution([1, 2, 3, 4, 5, 6], name="die")
    features = {"mean": lambda t: t, "square": lambda t: t**2}
    problem = dm.Problem(dm.kl(die), [dm.norm(die.expect(features) - [4.5, 22], 3) <= 0.1])
    expected = {
        "Symbols": ["target in constraint 1: 4.5, 22", "for mean, square"],
        "Split": ["P(die) = f(die) + g(Σᵢ dieᵢ ψᵢ − b)", "g(z) = 0   if ‖z‖₃ ≤ ε"],
        "Conjugate": ["h*(u) = exp(u − 1)", "perspective", "f*(s) = log Σᵢ qᵢ exp(sᵢ)", "g*(y) = ε ‖y‖_1.5"],
        "adjoint": ["⟨φ, Σᵢ dieᵢ ψᵢ⟩ = Σᵢ dieᵢ ⟨φ, ψᵢ⟩"],
        "simplify": ["sᵢ = ⟨φ, ψᵢ⟩"],
        "The dual": ["⟨φ, b⟩ − log Σᵢ qᵢ exp(⟨φ, ψᵢ⟩) − ε ‖φ‖_1.5"],
        "Recover": ["dieᵢ = qᵢ exp(⟨φ, ψᵢ⟩) / Σⱼ qⱼ exp(⟨φ, ψⱼ⟩)"],
        "optimality": ["⟨φ, Σᵢ dieᵢ ψᵢ − b⟩ = −ε ‖φ‖_1.5"],
        "qualification": ["dieᵢ > 0", "‖Σᵢ dieᵢ ψᵢ − b‖₃ < ε"],
    }
    assert [x for title, lines in expected.items() for x in lines if x not in step(problem, title)] == []


def test_a_ball_of_radius_zero_is_explained_as_an_equality():
    p = dm.Distribution(len(F))
    assert "an equality is" in str(dm.Problem(dm.kl(p), [dm.norm(p.expect(F) - B) <= 0]).derivation())


def test_the_factor_of_a_hinge_is_called_a_slope():
    assert re.search(r"C +slope of the penalty", str(dm.models.svm(F, F[:, 0] > F[0, 0], C=2).derivation()))


def test_a_polyhedral_ball_and_a_soft_edge_need_no_slack():
    text = step(declared(dm.pearson, lambda r: dm.norm(r, 1))[0], "qualification")
    assert "pᵢ ≥ 0" in text and "‖Ap − b‖₁ ≤ ε" in text and "enough that it be feasible" in text


def test_a_point_with_no_prior_weight_needs_none_in_the_qualification():
    p = dm.Distribution(3)
    text = step(dm.Problem(dm.hellinger(p, [0.5, 0.5, 0]), [p.expect([0, 1, 2]) == 1.2]), "qualification")
    assert "pᵢ > 0 where qᵢ > 0" in text and "pᵢ ≥ 0 where qᵢ = 0" in text


def as_python(formula):
    formula = re.sub(
        "[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: f"^({m[0].translate(str.maketrans('⁰¹²³⁴⁵⁶⁷⁸⁹⁻', '0123456789-'))})", formula
    )
    formula = re.sub(r"√(qᵢ|(?=\())", lambda m: "root(q)" if m[1] else "root", formula)
    for old, new in {
        "(Aᵀφ)ᵢ": "s",
        "qᵢ": "q",
        "logit q": "log(q/(1-q))",
        "½": "(1/2)",
        "−": "-",
        "·": "*",
        "^": "**",
    }.items():
        formula = formula.replace(old, new)
    return re.sub(r"(?<=[\d)qs]) ?(?=[(qs]|exp|max|root)| (?<=[)q] )(?=\d)", "*", formula)


@pytest.mark.parametrize(
    "name", [name for name in DIVERGENCES if name not in ("total_variation", "mahalanobis")]
)
def test_the_printed_way_back_gives_the_solution(name):
    problem, p, ball = declared(DIVERGENCES[name][0], unknown=dm.Measure)
    result = problem.solve(method="newton")
    formula = re.search("pᵢ = (.*)", step(problem, "Recover"))[1]
    names = {"s": F @ result[ball], "q": Q, "exp": np.exp, "log": np.log, "max": np.maximum, "root": np.sqrt}
    assert eval(as_python(formula), names) == pytest.approx(result[p], rel=1e-5)


@pytest.mark.parametrize("name", ["p", "q", "b", "φ", "phi", "s", "Λ"])
def test_no_two_things_share_a_name(name):
    first, second = dm.Distribution(12), dm.Distribution(12, name=name)
    objective = dm.hellinger(first, Q) + dm.reverse_kl(second)
    problem = dm.Problem(objective, [first.expect(F) - second.expect(F) == B])
    symbols = [symbol.text for symbol, _ in problem.derivation().steps[0].blocks[0].entries]
    normalisers = re.search("over +(.*)", step(problem, "The dual"))[1].split(", ")[1:]
    assert len(normalisers) == 2 and len({*symbols, *normalisers}) == len(symbols) + 2 >= 11
    assert all(re.search(f"[+−] {each}[ )]", step(problem, "Recover")) for each in normalisers)
    for side, count in (problem.primal, 2), (problem.dual, 3):
        assert len({x.name() for x in side.variables()}) == count
        assert side.solve(cp.CLARABEL) == pytest.approx(problem.solve().value, abs=1e-6)


@pytest.mark.parametrize("label", LABELS)
def test_a_label_stays_text(label):
    problem = labelled(label)
    for markup in problem.derivation()._repr_html_(), problem._repr_html_():
        tree = ElementTree.fromstring(markup)
        assert not any(element.tag.endswith("script") for element in tree.iter())
        assert label.replace("\n", " ").replace("lambda", "λ") in "".join(tree.itertext()).replace("\xa0", " ")
    assert r"\input" not in problem.derivation().latex() + problem.latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(tmp_path):
    problems = [declared(divergence)[0] for divergence, _ in DIVERGENCES.values()]
    problems += [declared(norm=norm)[0] for norm, _ in NORMS.values()]
    problems += [dm.from_cvxpy(make()) for make in PROBLEMS.values()]
    problems += [
        dm.models.svm(F, F[:, 0] > 0, kernel=dm.kernels.rbf(1)),
        dm.models.logistic(F, np.arange(12) % 3),
    ]
    problems += map(dm.from_cvxpy, GALLERY.values())
    pages = [each.derivation(style).latex() for each in problems for style in ("fenchel", "lagrange")]
    pages += [each.latex() for each in problems]
    pages += [r"\hfuzz=\maxdimen", *(labelled(label).derivation().latex() for label in LABELS)]
    (tmp_path / "all.tex").write_text(latex_document("\n\n".join(pages)), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
    assert run.returncode == 0 and r"Overfull \hbox" not in run.stdout, run.stdout[-2000:]
