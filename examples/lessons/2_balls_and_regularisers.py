# %% [markdown]
# # The ball decides the regulariser
#
# The constraint $\|Ap - b\| \le \varepsilon$ leaves one trace in the dual, the penalty
# $\varepsilon\|\phi\|_*$, where $\|\phi\|_* = \sup_{\|r\| \le 1} \langle \phi, r \rangle$ is the dual norm.
# To choose how errors in the moments are measured is therefore to choose how $\phi$ is regularised.

# %%
import builtins

import matplotlib.pyplot as plt
import numpy as np

import divmin as dm

show = getattr(builtins, "display", print)  # typeset in a notebook, plain text in a terminal

psi = np.random.default_rng(0).standard_normal((200, 4))
shift = np.array([0.6, -0.4, 0.2, 0.1])
p = dm.Distribution(200)
residual = p.expect(dict(zip("abcd", psi.T, strict=True))) - (psi.mean(axis=0) + shift)

balls = {order: dm.norm(residual, order) <= 0.3 for order in (np.inf, 2, 1)}
problems = {order: dm.Problem(dm.kl(p), [ball]) for order, ball in balls.items()}
for problem in problems.values():
    show(problem)

# %% [markdown]
# At the optimum, $-\phi$ is normal to the ball at the residual $r$. So the shape of the ball shows in $\phi$.
#
# - The $\ell_\infty$ ball is a box. A feature that does not reach its wall has $\phi_j = 0$: the lasso.
# - The $\ell_2$ ball is round, so $\phi$ is parallel to $-r$ and every entry shrinks.
# - The $\ell_1$ ball has faces with normals $(\pm 1, \dots, \pm 1)$, so the largest $|\phi_j|$ tie.

# %%
phi = {order: problems[order].solve()[ball] for order, ball in balls.items()}
for order, multipliers in phi.items():
    print(f"ℓ{order:<4}", multipliers.round(4).to_dict())
assert np.allclose(phi[np.inf][["c", "d"]], 0)
assert np.isclose(phi[1]["a"], -phi[1]["b"])

_, panels = plt.subplots(1, 3, figsize=(13, 4), sharey=True, layout="constrained")
titles = "ℓ∞ ball: ℓ1 penalty, sparse", "ℓ2 ball: ℓ2 penalty, shrunk", "ℓ1 ball: ℓ∞ penalty, tied"
for ax, title, (order, ball) in zip(panels, titles, balls.items(), strict=True):
    radii = np.linspace(0, 1.05, 30) * np.linalg.norm(shift, order)
    dm.plots.path(problems[order].path(ball, radii), "multipliers", ax=ax).set_title(title)
plt.show()

# %% [markdown]
# None of these is ridge regression, whose penalty $\lambda\|\phi\|_2^2$ is squared. That one comes from no
# ball, but from the penalty $\|r\|_2^2 / (4\lambda)$ in the primal. The two have the same solution when
# $\varepsilon = 2\lambda\|\phi\|_2$, a relation that depends on the data.

# %%
weight = 0.3 / (2 * np.linalg.norm(phi[2]))
penalty = dm.norm(residual) ** 2 / (4 * weight)
ridge = dm.Problem(dm.kl(p) + penalty)
show(ridge)
assert np.allclose(ridge.solve()[penalty], phi[2])

# %% [markdown]
# **Try it.** Which ball gives the group lasso? See `dm.group_norm`, and mind which side gets which norm.
