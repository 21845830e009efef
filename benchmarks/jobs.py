"""What every engine is asked, and what it answers."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

type Arrays = Mapping[str, np.ndarray]

CHAINS = 4
CORES = min(CHAINS, len(os.sched_getaffinity(0)))


class Length(NamedTuple):
    """Iterations of each chain."""

    warmup: int
    draws: int


@dataclass(frozen=True)
class Job:
    model: Path
    data: Arrays
    sizes: Mapping[str, int]
    parameters: Sequence[str]
    seed: int
    length: Length | None  # None leaves it to the engine's defaults.
    start: Mapping[str, ArrayLike]  # Nodes that are left out start where the engine puts them.
    chains: int = CHAINS

    def for_first_draw(self) -> Self:
        return replace(self, length=Length(1, 1), chains=1)

    def edited(self, constant: str, count: int) -> Self:
        """With a copy of the model, in the working folder, in which `constant` has grown by `count` per cent."""
        before, after = self.model.read_text().split(constant)
        path = Path(f"edit{count}{self.model.suffix}")
        path.write_text(f"{before}{float(constant) * (1 + count / 100):.6f}{after}")
        return replace(self, model=path)


@dataclass(frozen=True)
class Fit:
    draws: Arrays  # By chain, draw and cell.
    warmup_seconds: float
    sampling_seconds: float
    divergences: int | None


def wall_seconds(by_chain: Sequence[float]) -> float:
    """How long chains that report their own times took together, taking turns on the cores."""
    return float(np.mean(by_chain)) * math.ceil(len(by_chain) / CORES)
