"""The copies of some continuous parts, as an integrator sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hydedsl.learning.em.factors import Estimates, Factor
from hydedsl.learning.em.latent import Latent
from hydedsl.learning.em.sums import Share
from hydedsl.learning.learner import Rows


@dataclass(frozen=True, eq=False)
class Instances:
    """A factor's cells, in each copy of their part. `states` and `slots` are by column and instance.

    `slots` says which of its part's variables each continuous column is, or -1.
    """

    factor: Factor
    places: np.ndarray
    copies: np.ndarray
    states: np.ndarray
    slots: np.ndarray

    def rows(self, which: np.ndarray, values: np.ndarray) -> Rows:
        """Of these instances, with `values` by continuous column."""
        return self.factor.rows(self.places[which], self.states[:, which], values)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Group:
    """Some parts' copies, numbered from 0. `ids` has the variables of one copy after another, from their `starts`."""

    latent: Latent
    instances: Sequence[Instances]
    ids: np.ndarray
    starts: np.ndarray


class Integrator(Protocol):
    def logs(self, estimates: Estimates) -> np.ndarray:
        """Of each copy's integral."""

    def shares(self, weights: np.ndarray) -> Iterator[Share]:
        """Given the weight of each copy, for the last estimates."""
