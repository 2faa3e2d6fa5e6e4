# %% [markdown]
# # Maximum entropy is maximum likelihood, and ε makes it MAP
#
# A die was thrown $m = 40$ times and showed a mean of $b = 4.5$. Which law should we believe in?
# Jaynes takes the one with that mean which is closest to a fair die $q$.

# %%
import builtins

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

import divmin as dm

show = getattr(builtins, "display", print)  # typeset in a notebook, plain text in a terminal

faces, counts = np.arange(1, 7), np.array([2, 3, 5, 7, 9, 14])
m, b = counts.sum(), counts @ faces / counts.sum()

p = dm.Distribution(faces)
exact = p.expect(faces) == b
entropy = dm.Problem(dm.kl(p), [exact])
show(entropy.derivation())

# %% [markdown]
# The dual is $\phi b - \log \sum_i q_i e^{\phi t_i}$. Since $b$ is the mean of the throws, this is their mean
# log-likelihood in the family $p_\phi \propto q\,e^{\phi t}$, up to a constant. So a statistician who has
# never heard of entropy, and fits that family, finds the same $\phi$.


# %%
def log_likelihood(phi):
    return counts @ log_softmax(phi * faces)


most_likely = minimize_scalar(lambda phi: -log_likelihood(phi)).x
multiplier = entropy.solve()[exact]
print(f"maximum likelihood {most_likely:.6f}, multiplier of the constraint {multiplier:.6f}")
assert np.isclose(most_likely, multiplier, atol=1e-6)

# %% [markdown]
# Forty throws do not fix the mean exactly, so ask only that it be within $\varepsilon$ of $b$.
# The dual gains the term $-\varepsilon|\phi|$.

# %%
eps = 0.4
near = dm.norm(p.expect(faces) - b) <= eps
relaxed = dm.Problem(dm.kl(p), [near])
result = relaxed.solve()
show(relaxed)
show(result)

# %% [markdown]
# Multiply the dual by $m$. It is then a log-likelihood plus the logarithm of a prior
# $\Pr(\phi) \propto e^{-m\varepsilon|\phi|}$, and the multiplier is the mode of the posterior.
# Mind the $m$: a fixed prior corresponds to a radius that shrinks as $1/m$.

# %%
print(dm.bounds.posterior(result, m))
mode = minimize_scalar(lambda phi: -log_likelihood(phi) + m * eps * abs(phi)).x
assert np.isclose(mode, result[near], atol=1e-6)

grid = np.linspace(-0.2, 0.8, 201)
likelihood = np.array([log_likelihood(phi) for phi in grid])
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for curve, peak, label in [
    (likelihood, multiplier, "likelihood"),
    (likelihood - m * eps * abs(grid), mode, "posterior"),
]:
    (line,) = left.plot(grid, np.exp(curve - curve.max()), label=label)
    left.axvline(peak, color=line.get_color(), linestyle=":")
left.set(xlabel="φ", ylabel="relative to the peak", title="Each peak is a multiplier")
left.legend()
dm.plots.weights(result, ax=right)
plt.show()

# %% [markdown]
# **Try it.** How large must $\varepsilon$ be before $\phi = 0$? What is $p$ then, and why?
