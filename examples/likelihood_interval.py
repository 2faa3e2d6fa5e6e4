"""Owen's empirical-likelihood interval for a mean, as two problems over a ball.

For weights p on n observations, −2 log R = 2n Σ qᵢ log(qᵢ/pᵢ) with qᵢ = 1/n. The 95% interval holds every mean
that weights can have while −2 log R is at most the 95% point of χ² on one degree of freedom.
empirical_likelihood.toml credits the data.
"""

from pathlib import Path

import pandas as pd
from scipy.stats import chi2

import divmin as dm

budgets = pd.read_csv(Path(__file__).with_name("engel.csv"))
p = dm.Distribution(budgets)
mean = p.expect("income")
plausible = 2 * len(budgets) * dm.reverse_kl(p) <= chi2.ppf(0.95, 1)

highest = dm.Problem(dm.Maximize(mean), [plausible])
lower, upper = dm.Problem(mean, [plausible]).solve(), highest.solve()

print(highest)
print(f"\nThe mean income is {budgets.income.mean():.2f}.")
print(f"Its 95% interval runs from {lower.value:.2f} ({lower.status}) to {upper.value:.2f} ({upper.status}).")
