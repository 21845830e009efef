"""The state-space stock assessment of the examples, on its 23 years of real data."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.engines import JAGS
from benchmarks.jobs import Arrays, Length
from benchmarks.processes import ROOT
from benchmarks.workloads.workload import Dataset, Workload


def read(rng: np.random.Generator) -> Dataset:
    _, catch, cpue = np.loadtxt(ROOT / "examples" / "albacore.csv", delimiter=",", skiprows=2).T
    return {"catch": catch, "cpue": cpue}, {"years": len(catch)}


def start_jags(data: Arrays) -> dict[str, ArrayLike]:
    falling = 1 - 0.03 * np.arange(len(data["catch"]))
    return {"K": 250, "r": 0.3, "log_q": -1.4, "process_precision": 400, "observation_precision": 100, "P": falling}


WORKLOADS = [
    Workload(
        "albacore",
        Path(__file__).parent,
        read,
        ["K", "r", "log_q", "process_var", "observation_var", "P"],
        lengths={JAGS: Length(5000, 80_000)},
        starts={JAGS: start_jags},
        constant_to_edit="3.845",
        first_answer_target=4,
        most_megabytes=500,
    )
]
