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
# `dm.check_dual` compares the two dual *functions* at many points, and on perturbed data too.
# Then it looks for the smallest repair.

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
# **Try it.** Leave out `cp.abs`, or add a constant. Is the dual then `loose` or `wrong`, and why?
