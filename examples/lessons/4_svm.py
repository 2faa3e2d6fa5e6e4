# %% [markdown]
# # The SVM and the representer theorem
#
# The support vector machine minimises $\tfrac12\|w\|^2 + C \sum_i \max(1 - y_i f(x_i), 0)$, where
# $f = w + w_0$ and $w$ is a function in the space of a kernel $k$. That is again $f + g \circ A$, so the
# calculus that turns entropy into likelihood applies unchanged.

# %%
import builtins

import matplotlib.pyplot as plt
import numpy as np

import divmin as dm

show = getattr(builtins, "display", print)  # typeset in a notebook, plain text in a terminal

rng = np.random.default_rng(1)
X = rng.uniform(-2, 2, (80, 2))
y = np.where(np.hypot(*X.T) + 0.15 * rng.standard_normal(80) < 1.4, 1, -1)

C, k = 5, dm.kernels.rbf(0.5)
problem = dm.models.svm(X, y, C=C, kernel=k)
show(problem.derivation())

# %% [markdown]
# The map back from the dual to the primal reads $w = \sum_i \alpha_i y_i\, k(x_i, \cdot)$. This is the
# representer theorem: the space is infinite-dimensional, but the solution lies in the span of the data,
# because it is the image of a multiplier under the adjoint.

# %%
result = problem.solve()
alpha, f = result.alpha_, result.decision_function(X)
print(f"{result.status}: {len(result.support_)} of {len(X)} points have α > 0")
assert np.allclose(f, k(X, X) @ (alpha * y) + result.intercept_, atol=1e-5)

# %% [markdown]
# The other optimality condition says that $\alpha_i / C$ is a slope of the hinge at $1 - y_i f(x_i)$.
# So $\alpha_i = 0$ beyond the margin and $\alpha_i = C$ inside it, and only a point exactly on the margin
# can lie between. The picture on the right is the hinge's subdifferential, drawn by the data.

# %%
margin = y * f
assert np.allclose(alpha[margin > 1.001], 0, atol=1e-4) and np.allclose(alpha[margin < 0.999], C, atol=1e-4)

u, v = np.meshgrid(*2 * [np.linspace(-2.1, 2.1, 120)])
surface = result.decision_function(np.column_stack([u.ravel(), v.ravel()])).reshape(u.shape)
_, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
left.contour(u, v, surface, [-1, 0, 1], colors="grey", linestyles=["--", "-", "--"])
left.scatter(*X.T, c=np.where(y > 0, "C0", "C1"), s=15 + 100 * alpha / C)
left.set(title="f = −1, 0 and 1; a larger dot has a larger α", aspect="equal")
right.scatter(margin, alpha, c=np.where(y > 0, "C0", "C1"))
right.set(xlabel="margin y f(x)", ylabel="α", title="Complementary slackness")
plt.show()

# %% [markdown]
# **Try it.** Pass `intercept=False`. Which constraint leaves the dual, and which variable was its multiplier?
