# %% [markdown]
# # A qualification fails in each way, and a true gap opens
#
# Strong duality promises two things: the values agree, and the dual optimum is attained, so that
# multipliers exist. A constraint qualification secures both. Here we take it away.
#
# Three points have features at the corners of a triangle, so the moments that a distribution can reach
# fill that triangle. We move the target $b$ and its ball from the inside to the outside.

# %%
import builtins

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import divmin as dm

show = getattr(builtins, "display", print)  # typeset in a notebook, plain text in a terminal

corners = np.array([[0, 0], [1, 0], [0, 1]])
p = dm.Distribution(3)


def declared(divergence, b, eps):
    residual = p.expect({"x": corners[:, 0], "y": corners[:, 1]}) - b
    return dm.Problem(divergence(p), [dm.norm(residual) <= eps if eps else residual == 0])


problems = {
    "holds": declared(dm.kl, [0.7, -0.1], 0.2),
    "relative": declared(dm.pearson, [0.7, 0], 0),
    "boundary": declared(dm.kl, [0.7, 0], 0),
    "tangent": declared(dm.pearson, [0.7, -0.25], 0.25),
    "weakly_infeasible": declared(dm.reverse_kl, [0.7, 0], 0),
    "infeasible": declared(dm.kl, [0.7, -0.4], 0.25),
}
results = {name: problem.solve() for name, problem in problems.items()}

_, panels = plt.subplots(2, 3, figsize=(14, 10), layout="constrained")
for ax, (name, result) in zip(panels.flat, results.items(), strict=True):
    assert result.qualification.status == name
    print(f"{result.status}, with value {result.value:.6g}\n{result.qualification}\n")
    dm.plots.polytope(result, ax=ax)
plt.show()

# %% [markdown]
# The target $(0.7, 0)$ on the edge appears three times, with three outcomes. The edge forces $p_3 = 0$,
# and what matters is how the divergence behaves there. Pearson's has a finite slope at 0, so a finite
# multiplier can push $p_3$ to 0. KL has a finite value but an infinite slope. Reverse KL is infinite.
#
# For KL the gap is still zero, but no $\phi$ attains it: the dual rises for ever along the witness.
# A solver stops somewhere on the way and calls that point optimal. Its multiplier says more about the
# solver than about the problem.

# %%
dual = problems["boundary"].dual
(phi,) = dual.variables()
for solver in ("CLARABEL", "SCS"):
    dual.solve(solver)
    print(f"{solver:<9}{dual.status}, value {dual.value:.5f}, φ = {phi.value.round(2)}")
show(results["boundary"])

# %% [markdown]
# ## A true gap
#
# So far the two values always agreed. That is because a divergence has bounded sublevel sets, which makes
# the value $v(b)$ lower semicontinuous in the target. The dual value is the limit of $v$ from nearby
# targets, so a gap needs a $v$ that jumps. Take
# $$\min\; \max(-1, -\sqrt{x_1 x_2}) \quad\text{subject to}\quad x_1 = b.$$
# For $b > 0$ a large $x_2$ brings the value down to $-1$. At $b = 0$ it is $0$.

# %%
x, b = cp.Variable(2, name="x"), cp.Parameter(name="b")
jumping = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.maximum(-1, -cp.geo_mean(x))), [x[0] == b]))

targets, values = np.linspace(0.1, 1, 4), []
for b.value in targets:
    values.append(jumping.solve().value)
b.value = 0
gap = jumping.solve()
show(gap)
assert gap.status == "unverified" and np.isclose(gap.gap, 1, atol=0.02)

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot([0, *targets], [gap.dual_value, *values], label="v(b), for b > 0")
ax.plot(0, gap.primal_value, "o", label="primal value at b = 0")
ax.plot(0, gap.dual_value, "o", markerfacecolor="white", label="dual value at b = 0")
ax.set(xlabel="target b", ylabel="value", title="A gap is a jump of the value")
ax.legend()
plt.show()

# %% [markdown]
# **Try it.** Give the `boundary` problem any $\varepsilon > 0$. How does $\phi$ grow as it shrinks?
