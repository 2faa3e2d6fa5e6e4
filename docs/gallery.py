"""Writes gallery.md: classic problems, each with the lines that declare it and the pair that divmin prints."""

import re
from pathlib import Path
from textwrap import dedent

import divmin as dm

HEAD = """# Gallery

`python docs/gallery.py` writes this page from the code. Each pair is what
`dm.from_cvxpy(problem).latex()` gives. None is typed in, and
[the same few rules](derivation.md#simplifications) give them all.
"""

SETUP = """
import cvxpy as cp
import numpy as np

rng = np.random.default_rng(0)


def data(name, value):
    return cp.Constant(np.asarray(value, float), name=name)


def definite(name):
    M = rng.standard_normal((3, 3))
    return data(name, M @ M.T + np.eye(3))


rows = rng.standard_normal((5, 3))
A, b = data("A", rows), data("b", rng.random(5) + rows.mean(axis=1))
c, y = data("c", -rows.T @ rng.random(5)), data("y", [1, -1, 1, 1, -1])
q, loss = data("q", rng.dirichlet(np.full(5, 5))), data("l", rows[:, 0])
P, Q, S = definite("P"), definite("Q"), definite("S")
rho = cp.Parameter(nonneg=True, value=0.1, name="ρ")
x, p, t = cp.Variable(3, name="x"), cp.Variable(5, name="p"), cp.Variable(name="t")
X = cp.Variable((3, 3), symmetric=True, name="X")
simplex = [p >= 0, cp.sum(p) == 1]
"""

PAIRS = {
    "Linear program in inequality form": "problem = cp.Problem(cp.Minimize(c @ x), [A @ x <= b])",
    "Linear program in standard form": """
        problem = cp.Problem(cp.Minimize(q @ p), [A.T @ p == data("d", rows.mean(axis=0)), p >= 0])""",
    "Matrix game": "problem = cp.Problem(cp.Minimize(cp.max(A.T @ p)), simplex)",
    "Quadratic program": "problem = cp.Problem(cp.Minimize(cp.quad_form(x, P) / 2 + c @ x), [A @ x <= b])",
    "Quadratically constrained program": """
        ellipsoid = cp.quad_form(x, Q) / 2 + data("d", [1, 0, 2]) @ x <= rho
        problem = cp.Problem(cp.Minimize(cp.quad_form(x, P) / 2 + c @ x), [ellipsoid])""",
    "One quadratic constraint": "problem = cp.Problem(cp.Minimize(t**2 + 1), [t**2 - 6 * t + 8 <= 0])",
    "Least squares in a ball": """
        problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [cp.sum_squares(x) <= rho])""",
    "Least norm": "problem = cp.Problem(cp.Minimize(cp.sum_squares(p)), [A.T @ p == c])",
    "Basis pursuit": "problem = cp.Problem(cp.Minimize(cp.norm1(p)), [A.T @ p == c])",
    "Chebyshev approximation": "problem = cp.Problem(cp.Minimize(cp.norm_inf(A @ x - b)))",
    "Lasso": "problem = cp.Problem(cp.Minimize(cp.sum_squares(b - A @ x) / 2 + rho * cp.norm1(x)))",
    "Support vector machine": """
        hinge = cp.sum(cp.pos(1 - cp.multiply(y, A @ x + t)))
        problem = cp.Problem(cp.Minimize(cp.sum_squares(x) / 2 + data("C", 2) * hinge))""",
    "Logistic regression": """
        losses = cp.logistic(-cp.multiply(y, A @ x))
        problem = cp.Problem(cp.Minimize(cp.sum(losses) + cp.sum_squares(x) / 2))""",
    "Projection on the simplex": "problem = cp.Problem(cp.Minimize(cp.sum_squares(p - b) / 2), simplex)",
    "Smallest enclosing ball": "problem = cp.Problem(cp.Minimize(t), [cp.norm(x - row) <= t for row in rows])",
    "Analytic centre": """
        slacks = data("d", np.ones(5)) - data("F", rows - rows.mean(axis=0)) @ x
        problem = cp.Problem(cp.Minimize(-cp.sum(cp.log(slacks))))""",
    "Geometric program": "problem = cp.Problem(cp.Minimize(cp.log_sum_exp(A @ x + b) + cp.norm1(x)))",
    "Maximum entropy": "problem = cp.Problem(cp.Minimize(-cp.sum(cp.entr(x))), [A @ x <= b, cp.sum(x) == 1])",
    "Water filling": """
        problem = cp.Problem(cp.Minimize(-cp.sum(cp.log(data("α", rng.random(5)) + p))), simplex)""",
    "Channel capacity": """
        channel = rng.dirichlet(np.ones(3), 5).T
        noise = data("c", -(channel * np.log(channel)).sum(axis=0))
        problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(data("P", channel) @ p)) - noise @ p), simplex)""",
    "Worst case in a Kullback–Leibler ball": """
        problem = cp.Problem(cp.Maximize(loss @ p), [cp.sum(cp.rel_entr(p, q)) <= rho, *simplex])""",
    "Worst case in a χ² ball": """
        problem = cp.Problem(cp.Maximize(loss @ p), [cp.sum(cp.square(p - q) / q) <= rho, *simplex])""",
    "Entropic transport": """
        plan = cp.Variable((3, 5), name="P")
        cost = cp.sum(cp.multiply(data("C", abs(rows.T)), plan)) - rho * cp.sum(cp.entr(plan) + plan)
        margins = [cp.sum(plan, axis=1) == data("a", [0.2, 0.3, 0.5]), cp.sum(plan, axis=0) == q]
        problem = cp.Problem(cp.Minimize(cost), margins)""",
    "Smallest enclosing ellipsoid": """
        problem = cp.Problem(cp.Minimize(-cp.log_det(X)), [row @ X @ row <= 1 for row in rows])""",
    "D-optimal design": "problem = cp.Problem(cp.Minimize(-cp.log_det(A.T @ cp.diag(p) @ A)), simplex)",
    "Graphical lasso": """
        problem = cp.Problem(cp.Minimize(cp.trace(S @ X) - cp.log_det(X) + rho * cp.sum(cp.abs(X))))""",
    "Relaxation of the maximum cut": """
        problem = cp.Problem(cp.Maximize(cp.trace(S @ X)), [cp.diag(X) == 1, X >> 0])""",
}


def problems():
    """Each title, with its lines and its cvxpy problem."""
    names = {}
    exec(SETUP, names)
    for title, lines in PAIRS.items():
        exec(lines := dedent(lines).strip(), names)
        yield title, lines, names["problem"]


def page():
    parts = [HEAD, f"```python{SETUP}```\n"]
    for title, lines, source in problems():
        sides = re.findall(r"\\\[\n(.*?)\n\\\]", dm.from_cvxpy(source).latex(), re.DOTALL)
        parts += [f"## {title}\n", f"```python\n{lines}\n```\n", *(f"```math\n{side}\n```\n" for side in sides)]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
