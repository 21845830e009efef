"""What either kind of variational fit gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hydedsl.inference.variational.tails import Masks, Tail
from hydedsl.plan import Plan

type Draws = Callable[[int, np.random.Generator], dict[str, np.ndarray]]


class Moments(NamedTuple):
    """For a node with labels, `mean` has the chance of each, along a last axis."""

    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def of_chances(cls, chances: np.ndarray) -> "Moments":
        variances = 1 - chances
        variances *= chances
        return cls(chances, np.sqrt(variances.clip(0, out=variances), out=variances))


class Closed(NamedTuple):
    """A node's moments, but for the cells that are `lacking` a closed form."""

    moments: Moments
    lacking: np.ndarray


@dataclass(frozen=True, eq=False)
class Approximation:
    """`drawer` gives draws of some of the plan's needed nodes, and `moments` those that have a closed form.

    `tail` may give a cheaper way to draw the masked cells of some nodes.
    """

    plan: Plan
    engine: str
    description: str
    elbo: float
    trace: Sequence[float]
    has_settled: bool
    drawer: Callable[[Sequence[str]], Draws]
    moments: Callable[[], Iterable[tuple[str, Closed]]] = tuple
    shares: Mapping[str, float] = field(default_factory=dict)
    tail: Callable[[Masks], Tail | None] = lambda wanted: None
    elbo_error: float = 0.0

    def reader(self, names: Sequence[str]) -> Callable[[np.ndarray, np.random.Generator], dict[str, np.ndarray]]:
        """As a sampler's target has, but the rows only say how many draws."""
        draws = self.drawer(names)
        return lambda rows, rng: draws(len(rows), rng)
