"""A hidden Markov model with three states and Normal emissions."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.engines import JAGS, STAN
from benchmarks.jobs import Arrays
from benchmarks.workloads.workload import Dataset, Workload

STEPS = 2000
TRANSITIONS = np.array([[0.9, 0.07, 0.03], [0.1, 0.8, 0.1], [0.05, 0.1, 0.85]])
MEANS, SPREADS = np.array([[-3, 0, 3.5], [0.8, 1, 0.7]])
FIRST_MEANS = np.linspace(-2, 2, len(MEANS))


def readings(rng: np.random.Generator, steps: int) -> np.ndarray:
    following = (rng.random((steps, 1, 1)) > TRANSITIONS.cumsum(axis=1)[:, :-1]).sum(axis=2).tolist()
    states = [int(rng.integers(len(MEANS)))]
    for options in following[1:]:
        states.append(options[states[-1]])
    return rng.normal(MEANS[states], SPREADS[states])


def simulate(rng: np.random.Generator) -> Dataset:
    return {"y": readings(rng, STEPS)}, {"T": STEPS, "K": len(MEANS)}


def start_stan(data: Arrays) -> dict[str, ArrayLike]:
    return {"A": np.full(TRANSITIONS.shape, 1 / len(MEANS)), "mu": FIRST_MEANS, "variances": np.ones(len(MEANS))}


def start_jags(data: Arrays) -> dict[str, ArrayLike]:
    return {"centre": FIRST_MEANS, "z": 1 + abs(data["y"][:, None] - FIRST_MEANS).argmin(axis=1)}


WORKLOADS = [
    Workload(
        "hmm",
        Path(__file__).parent,
        simulate,
        ["stay", "mu", "sigma"],
        starts={STAN: start_stan, JAGS: start_jags},
        stan_rate_target=5,
    )
]
