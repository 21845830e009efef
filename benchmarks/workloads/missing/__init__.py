"""A linear regression on a number and on a label, which is blank in half of the rows."""

from pathlib import Path

import numpy as np

from benchmarks.workloads.workload import Dataset, Workload

ROWS = 2000
SHARES, EFFECTS = np.array([[0.5, 0.3, 0.2], [-1, 0.5, 2]])


def simulate(rng: np.random.Generator) -> Dataset:
    code = rng.choice(len(SHARES), ROWS, p=SHARES)
    x = rng.normal(size=ROWS)
    y = rng.normal(EFFECTS[code] + 0.7 * x, 1)
    kind = np.where(rng.permutation(ROWS) % 2, code + 1, np.nan)
    return {"kind": kind, "x": x, "y": y}, {"N": ROWS, "K": len(SHARES)}


WORKLOADS = [Workload("missing", Path(__file__).parent, simulate, ["share", "effect", "slope", "sigma"])]
