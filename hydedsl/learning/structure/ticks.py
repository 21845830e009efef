"""How the searches say how far they are."""

import time
from collections.abc import Callable

from hydedsl.progress import Report

STEPS = 1000

_SECONDS_APART = 0.1

type Tick = Callable[[float, str], None]
"""Takes the share that is done, and a caption."""


def silent(share: float, caption: str) -> None:
    pass


def within(tick: Tick, start: float, stop: float) -> Tick:
    """For a stage that takes this part of the whole."""
    return lambda share, caption: tick(start + share * (stop - start), caption)


def paced(report: Report) -> Tick:
    """For a bar of `STEPS`, which takes longer to draw than many a step of a search."""
    due = 0.0

    def tick(share: float, caption: str) -> None:
        nonlocal due
        if share >= 1 or time.monotonic() > due:
            report(round(share * STEPS), caption)
            due = time.monotonic() + _SECONDS_APART

    return tick
