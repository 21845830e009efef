"""What an exact engine for chains offers."""

from typing import Any, Protocol

import numpy as np

from hydedsl.results.answer import Answer

type Belief = Any
"""An engine's joint distribution of the hidden cells that later steps can read, for each series. It can be pickled."""


class Engine(Protocol):
    """It is made from a `Question`, and raises `OutOfReach` if it cannot answer that for all of its targets.

    Impossible evidence raises `Impossible`.
    """

    def smooth(self) -> Answer:
        """Each cell given all the data. Steps past the last observed one are forecasts."""

    def filter(self) -> Answer:
        """Each cell given the data up to and with its own step."""

    def resume(self, belief: Belief | None) -> tuple[Answer, Belief]:
        """The filter's answer at the last step, without the time dimension, and the belief after it.

        A `belief` stands for all that came before that step: the frame's earlier steps, of which there are at least as
        many as the longest lag, then only supply inputs and observed values. `log_evidence` is that step's.
        """

    @staticmethod
    def joined(belief: Belief, other: Belief, dimension: str) -> Belief | None:
        """One about the series of both, end to end along a dimension, if they are laid out alike."""

    def paths(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Joint draws of the chain's hidden nodes given all the data, by draw and then the node's axes."""

    def stationary(self) -> Answer:
        """The steady state of the law of the last step, without the time dimension."""
