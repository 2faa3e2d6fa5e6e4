# %% [markdown]
# # Sinkhorn's algorithm is coordinate ascent on the dual
#
# Move a pile of sand $a$ into the shape $b$, at the cost $C_{ij}$ for each grain that goes from $i$ to $j$.
# The plan $P$ has the marginals $a$ and $b$. Entropic transport adds $\kappa\,\mathrm{KL}(P \| ab^\top)$.

# %%
import builtins

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import divmin as dm

show = getattr(builtins, "display", print)  # typeset in a notebook, plain text in a terminal

x, y = np.linspace(0, 1, 12), np.linspace(0, 1, 15)
a, b = np.exp(-8 * (x - 0.3) ** 2), 1.2 + np.cos(9 * y)
a, b = a / a.sum(), b / b.sum()
C, q, kappa = (x[:, None] - y) ** 2, np.outer(a, b), 0.02

P = dm.Coupling(len(x), len(y))
rows, columns = P.marginal(0) == a, P.marginal(1) == b
entropic = dm.Problem(P.expect(C) + kappa * dm.kl(P, q), [rows, columns])
show(entropic.derivation())

# %% [markdown]
# The dual has no constraint, and 27 unknowns in place of 180: the potentials $\varphi_1$ and $\varphi_2$.
# We take its objective as divmin emitted it, and write no formula of our own.

# %%
dual = entropic.dual
first, second = sorted(dual.variables(), key=lambda potential: potential.size)


def dual_value(u, v):
    first.value, second.value = u, v
    return dual.objective.value


# %% [markdown]
# Hold $\varphi_2$ fixed, and the dual splits into a problem for each row. Its derivative in $\varphi_{1i}$ is
# $a_i - \sum_j P_{ij}$, so the best $\varphi_1$ makes the row sums right. Write $r = e^{\varphi_1/\kappa}$,
# $c = e^{\varphi_2/\kappa}$ and $K = q\,e^{-C/\kappa}$. Then $P_{ij} = r_i K_{ij} c_j$, and that step is
# $r = a/Kc$: half of Sinkhorn's iteration. An optimiser that knows nothing of scaling finds the same step.

# %%
K = q * np.exp(-C / kappa)
u, v = np.zeros(len(x)), np.zeros(len(y))
by_optimiser = minimize(lambda u: -dual_value(u, v), u, method="SLSQP", tol=1e-14).x
by_scaling = kappa * np.log(a / K.sum(axis=1))
print(f"the two steps differ by {abs(by_optimiser - by_scaling).max():.1e}")
assert np.allclose(by_optimiser, by_scaling, atol=1e-5)

# %% [markdown]
# So every half step raises the dual. By weak duality each value is a lower bound on the cost, long before
# the plan has both its marginals.

# %%
values = [dual_value(u, v)]
for _ in range(150):
    u = kappa * np.log(a / (K @ np.exp(v / kappa)))
    values.append(dual_value(u, v))
    v = kappa * np.log(b / (np.exp(u / kappa) @ K))
    values.append(dual_value(u, v))

result = entropic.solve()
print(f"Sinkhorn's bound {values[-1]:.10f}, {result.status} optimum {result.value:.10f}")
assert np.all(np.diff(values) > -1e-14) and np.isclose(values[-1], result.value)
assert np.allclose(np.exp(u / kappa)[:, None] * K * np.exp(v / kappa), result[P], atol=1e-6)

# %% [markdown]
# The potentials agree with divmin's only up to a constant, which one gains and the other loses. Both marginals
# state the total mass, so one constraint is redundant, and the verdict says so.

# %%
shift = u - result[rows]
assert np.allclose(shift, shift[0], atol=1e-5) and np.allclose(v - result[columns], -shift[0], atol=1e-5)
print(result.qualification)

# %% [markdown]
# As $\kappa \to 0$ the exponential becomes a wall, $\varphi_{1i} + \varphi_{2j} \le C_{ij}$. This is
# Kantorovich's dual, and the plan shrinks to the pairs that touch the wall.

# %%
exact = dm.Problem(P.expect(C), [rows, columns])
show(exact)

_, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
left.semilogy(result.value - np.array(values[:60]), ".-")
left.set(xlabel="half steps", ylabel="optimum − dual value", title="Each half step raises the bound")
dm.plots.heatmap(result, ax=middle).set_title(f"κ = {kappa}")
dm.plots.heatmap(exact.solve(), ax=right).set_title("κ = 0")
plt.show()

# %% [markdown]
# **Try it.** Why does coordinate ascent stall on Kantorovich's dual, short of the optimum? How does the
# number of half steps grow as $\kappa$ shrinks?
