# %% [markdown]
# # Check your own dual
#
# The elastic net minimises $\tfrac12\|Ax - b\|^2 + \lambda\|x\|_1 + \mu\|x\|_2^2$. Derive its dual on paper
# before you read on. Here is one attempt, where $(z)_+ = \max(z, 0)$:
# $$\max_\theta\; \langle \theta, b \rangle - \tfrac12\|\theta\|^2
#   - \frac{1}{2\mu} \big\|(|A^\top\theta| - \lambda)_+\big\|^2.$$

# %%
import builtins

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import divmin as dm

show = getattr(builtins, "display", print)  # typeset in a notebook, plain text in a terminal

rng = np.random.default_rng(0)
data = {"A": rng.standard_normal((8, 5)), "b": rng.standard_normal(8), "lam": 0.5, "mu": 1.5}


def primal(A, b, lam, mu):
    x = cp.Variable(A.shape[1], name="x")
    return cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) / 2 + lam * cp.norm1(x) + mu * cp.sum_squares(x)))


def dual(A, b, lam, mu, divisor=2):
    theta = cp.Variable(A.shape[0], name="theta")
    excess = cp.pos(cp.abs(A.T @ theta) - lam)
    return cp.Problem(
        cp.Maximize(b @ theta - cp.sum_squares(theta) / 2 - cp.sum_squares(excess) / (divisor * mu))
    )


# %% [markdown]
# The usual test is to solve both and compare. It can pass by luck: once $\lambda$ is large enough that
# $x = 0$, the last term vanishes at the optimum, and so does any slip in it.

# %%
strengths = np.linspace(0, 1.2, 15) * abs(data["A"].T @ data["b"]).max()
_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for side, label in (primal, "primal"), (dual, "the attempted dual"):
    ax.plot(strengths, [side(**data | {"lam": lam}).solve("CLARABEL") for lam in strengths], label=label)
ax.set(xlabel="λ", ylabel="optimal value", title="Equal optima on one instance prove little")
ax.legend()
plt.show()

# %% [markdown]
# `dm.check_dual` compares the two dual *functions* at many points, and on other data too.
# Then it looks for the smallest repair, and shows the mended dual.

# %%
check = dm.check_dual(primal, dual, data=data)
show(check)
assert check.status == "loose" and [finding.kind for finding in check.findings] == ["factor"]

# %% [markdown]
# The conjugate of $\mu x^2$ is $s^2/(4\mu)$. The attempt used $s^2/(2\mu)$, which belongs to
# $\tfrac{\mu}{2} x^2$. With that mended the check passes, and the derivation shows each conjugate.

# %%
mended = dm.check_dual(primal, lambda **given: dual(**given, divisor=4), data=data)
show(mended)
assert mended.status in ("correct", "equivalent")
show(dm.from_cvxpy(primal(**data)).derivation())

# %% [markdown]
# ## Marking a class
#
# Here are six answers to the same exercise. Two are right, though neither looks like the derived dual: the
# first keeps the multiplier of the $\ell_1$ term, and the second works with the fitted values $z = b - \theta$.
# All the checks share the work on the primal.


# %%
def maximise(objective, *constraints):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def kept_a_multiplier(A, b, lam, mu):
    theta, s = cp.Variable(len(b), name="theta"), cp.Variable(A.shape[1], name="s")
    gain = b @ theta - cp.sum_squares(theta) / 2 - cp.sum_squares(A.T @ theta - s) / (4 * mu)
    return maximise(gain, cp.norm_inf(s) <= lam)


def fitted_values(A, b, lam, mu):
    z = cp.Variable(len(b), name="z")
    excess = cp.pos(cp.abs(A.T @ (b - z)) - lam)
    return maximise(b @ b / 2 - cp.sum_squares(z) / 2 - cp.sum_squares(excess) / (4 * mu))


def completed_the_square(A, b, lam, mu):
    theta = cp.Variable(len(b), name="theta")
    excess = cp.pos(cp.abs(A.T @ theta) - lam)
    return maximise(-cp.sum_squares(theta - b) / 2 - cp.sum_squares(excess) / (4 * mu))


def kept_the_norm(A, b, lam, mu):
    theta, s = cp.Variable(len(b), name="theta"), cp.Variable(A.shape[1], name="s")
    gain = b @ theta - cp.sum_squares(theta) / 2 - cp.sum_squares(A.T @ theta - s) / (4 * mu)
    return maximise(gain, cp.norm1(s) <= lam)


def minimised(A, b, lam, mu):
    return cp.Problem(cp.Minimize(dual(A, b, lam, mu, divisor=4).objective.expr))


answers = [kept_a_multiplier, fitted_values, completed_the_square, kept_the_norm, minimised, dual]
checks = [dm.check_dual(primal, answer, data=data) for answer in answers]
marks = pd.DataFrame(
    {
        "status": [each.status for each in checks],
        "slip": [", ".join(finding.kind for finding in each.findings) for each in checks],
        "remark": [" ".join(map(str, each.findings)) for each in checks],
    },
    index=[answer.__name__ for answer in answers],
)
with pd.option_context("display.max_colwidth", None, "display.max_columns", None, "display.width", 200):
    show(marks)
assert marks["status"].iloc[:2].isin(["correct", "equivalent"]).all()
assert list(marks["slip"]) == ["", "", "constant", "dual_norm", "sense", "factor"]
