"""What a sampler hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hydedsl.inference.mcmc.stretching import Stretch

type Report = Callable[[int, int], None]
"""Takes the number of draws made so far, warm-up included, and the number that diverged."""


@dataclass(frozen=True)
class Chain:
    """`points` is by draw and entry of the flat vector; each of `stats` by draw."""

    points: np.ndarray
    stats: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Chains(Chain):
    """With a first axis for the chain."""

    interrupted: bool
    target_accept: float = np.nan
    steps_a_draw: int = 1
    stretch: Stretch | None = None


def collect(chains: Sequence[Chain], interrupted: bool) -> Chains:
    """Chains of one length. Those of an interrupted run differ, so the cut is made where it keeps the most draws."""
    lengths = sorted((len(chain.points) for chain in chains), reverse=True)
    _, length = max(((count * length, length) for count, length in enumerate(lengths, 1)), default=(0, 0))
    if not length:
        raise KeyboardInterrupt
    kept = [chain for chain in chains if len(chain.points) >= length]
    stats = {name: np.stack([chain.stats[name][:length] for chain in kept]) for name in kept[0].stats}
    return Chains(np.stack([chain.points[:length] for chain in kept]), stats, interrupted)


def finished(pilot: Chains) -> Chains:
    """A pilot that was interrupted has nothing worth keeping."""
    if pilot.interrupted:
        raise KeyboardInterrupt
    return pilot
