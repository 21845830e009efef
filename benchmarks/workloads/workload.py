"""What a workload's folder says about itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.engines import Engine
from benchmarks.jobs import Arrays, Job, Length

# The arrays, and the sizes that the peers must be told as well.
type Dataset = tuple[Arrays, Mapping[str, int]]


@dataclass(frozen=True)
class Workload:
    name: str
    folder: Path
    make_data: Callable[[np.random.Generator], Dataset]
    # The nodes whose means are compared and whose least ESS counts.
    parameters: Sequence[str]
    # For peers whose default run would be too short to judge, or too long to wait for.
    lengths: Mapping[Engine, Length] = field(default_factory=dict)
    # Starting values, given the data, for Stan or JAGS where from their own they may never find the posterior.
    starts: Mapping[Engine, Callable[[Arrays], Mapping[str, ArrayLike]]] = field(default_factory=dict)
    # Peers that cannot give any usable run within minutes.
    too_slow: Sequence[Engine] = ()
    # A prior's constant, which occurs just once in the .hyde file and in the PyMC model. Edits are timed if it is set.
    constant_to_edit: str | None = None
    # The least ratios that are aimed at, where they differ between workloads.
    first_answer_target: float = 2
    stan_rate_target: float | None = None
    gradient_target: float | None = None
    most_megabytes: float | None = None

    def job(self, engine: Engine, seed: int) -> Job:
        data, sizes = self.make_data(np.random.default_rng(seed))
        start = self.starts[engine](data) if engine in self.starts else {}
        return Job(self.folder / engine.model_file, data, sizes, self.parameters, seed, self.lengths.get(engine), start)
