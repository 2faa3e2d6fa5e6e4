"""Where a species lives, from the sites at which it was seen: fitted, pickled, and taken to held-out sites.

The distribution of greatest entropy over the background matches the presences' means, each within its own
standard error. Its dual is the likelihood with a weighted ℓ1 penalty. The landscape is synthetic.
"""

import pickle

import numpy as np
import pandas as pd

import divmin as dm

rng = np.random.default_rng(0)
sites = pd.DataFrame({"warmth": rng.normal(size=6000), "rain": rng.normal(size=6000)})
sites["soil"] = rng.choice(["clay", "loam", "sand"], 6000)
suitability = np.exp(sites.warmth - sites.warmth**2 + 0.5 * sites.rain + (sites.soil == "loam"))
background, held_out = sites[:4000], sites[4000:]
presences = background.sample(300, replace=True, weights=suitability, random_state=0)


def features(rows):
    return rows[["warmth", "rain"]].assign(warmth2=rows.warmth**2, loam=rows.soil == "loam")


p, seen = dm.Distribution(background), features(presences)
near = abs(p.expect(features) - seen.mean()) <= seen.sem()
stored = pickle.dumps(dm.Problem(dm.kl(p), [near]).solve())

model = pickle.loads(stored)
ratios = model.ratio(held_out)
print(model)
correlation = np.corrcoef(ratios, suitability[4000:])[0, 1]
print(f"\nOn held-out sites, the correlation with the true suitability is {correlation:.3f}")
