"""Weight two waves of a synthetic survey by one spec, with standard errors from replicate weights."""

from pathlib import Path

import numpy as np

import divmin as dm

FOLDER = Path(__file__).parent / "survey"

for wave in ("wave1.csv", "wave2.csv"):
    problem = dm.load(FOLDER / "survey.toml", data=FOLDER / wave)
    trusting = problem.unknown.total("trusts") / 50_000
    estimate = problem.solve()[trusting]
    replicates = np.array([result[trusting] for result in problem.solve_replicates().values()])
    error = np.sqrt((len(replicates) - 1) * np.mean((replicates - estimate) ** 2))  # The jackknife's formula
    print(f"{wave}: {estimate:.1%} trust, with a standard error of {error:.1%}")
