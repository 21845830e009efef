"""Cormack-Jolly-Seber: birds are ringed in different years, and each year has its own survival and detection."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.engines import JAGS
from benchmarks.jobs import Arrays
from benchmarks.workloads.workload import Dataset, Workload

BIRDS, YEARS = 500, 10


def simulate(rng: np.random.Generator) -> Dataset:
    ringed, year = rng.integers(1, YEARS, BIRDS), np.arange(1, YEARS + 1)
    survival, detection = rng.uniform(0.6, 0.85, YEARS), rng.uniform(0.4, 0.7, YEARS)
    survives = (rng.random((BIRDS, YEARS)) < survival) | (year <= ringed[:, None])
    seen = survives.cumprod(axis=1) * (year > ringed[:, None]) * (rng.random((BIRDS, YEARS)) < detection)
    return {"ringed": ringed, "seen": seen}, {"N": BIRDS, "T": YEARS}


def start_jags(data: Arrays) -> dict[str, ArrayLike]:
    return {"alive": np.where(np.arange(1, YEARS + 1) > data["ringed"][:, None], 1, np.nan)}


WORKLOADS = [Workload("capture", Path(__file__).parent, simulate, ["survival", "detection"], starts={JAGS: start_jags})]
