"""The effect of a treatment on the treated, by entropy balancing. In these synthetic data it is 2."""

import numpy as np
import pandas as pd

import divmin as dm

rng = np.random.default_rng(0)
people = pd.DataFrame({"age": rng.normal(45, 10, 2000), "smokes": rng.random(2000) < 0.3})
people["treated"] = rng.logistic(size=2000) < (people.age - 55) / 10 + people.smokes
people["outcome"] = 0.2 * people.age + 3 * people.smokes + 2 * people.treated + rng.normal(size=2000)
treated, controls = people[people.treated], people[~people.treated]

p = dm.Distribution(controls)
balance = p.expect(["age", "smokes"]) == treated[["age", "smokes"]].mean()
result = dm.Problem(dm.kl(p), [balance]).solve()

print(result)
print(f"\nDifference of the raw means: {treated.outcome.mean() - controls.outcome.mean():.2f}")
print(f"After balancing:             {treated.outcome.mean() - result[p.expect('outcome')]:.2f}")
