"""A mixture of three Normal parts that overlap, each with its own weight, mean and spread."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.engines import JAGS, STAN
from benchmarks.jobs import Arrays
from benchmarks.workloads.workload import Dataset, Workload

ROWS = 5000
WEIGHTS, MEANS, SPREADS = np.array([[0.3, 0.5, 0.2], [-3, 0, 3.5], [0.8, 1, 0.7]])
# Every peer starts with its means apart. Otherwise a chain can stay where one part covers two.
FIRST_MEANS = np.linspace(-2, 2, len(WEIGHTS))


def simulate(rng: np.random.Generator) -> Dataset:
    part = rng.choice(len(WEIGHTS), ROWS, p=WEIGHTS)
    return {"y": rng.normal(MEANS[part], SPREADS[part])}, {"N": ROWS, "K": len(WEIGHTS)}


def start_stan(data: Arrays) -> dict[str, ArrayLike]:
    ones = np.ones_like(FIRST_MEANS)
    return {"w": ones / len(ones), "mu": FIRST_MEANS, "variances": ones}


def start_jags(data: Arrays) -> dict[str, ArrayLike]:
    return {"centre": FIRST_MEANS, "z": 1 + abs(data["y"][:, None] - FIRST_MEANS).argmin(axis=1)}


WORKLOADS = [
    Workload(
        "mixture", Path(__file__).parent, simulate, ["w", "mu", "sigma"], starts={STAN: start_stan, JAGS: start_jags}
    )
]
