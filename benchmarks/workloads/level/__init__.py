"""A local level: a random walk that is read with noise."""

from pathlib import Path

import numpy as np

from benchmarks.workloads.workload import Dataset, Workload

STEPS = 2000
DRIFT, NOISE = 0.2, 1


def simulate(rng: np.random.Generator) -> Dataset:
    return {"y": rng.normal(rng.normal(0, DRIFT, STEPS).cumsum(), NOISE)}, {"T": STEPS}


WORKLOADS = [Workload("level", Path(__file__).parent, simulate, ["drift", "noise"], stan_rate_target=5)]
