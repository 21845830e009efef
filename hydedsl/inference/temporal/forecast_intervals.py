"""A forecast's intervals. Its paths are too few in each draw of the posterior, so they have a run of their own."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from hydedsl.errors import HydeError
from hydedsl.inference import weighting
from hydedsl.inference.averaged.averaging import averaged
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.horizon import Horizon
from hydedsl.inference.temporal.particles import Weighed, by_group, repeated
from hydedsl.inference.temporal.projection import by_particles, held
from hydedsl.results.answer import Answer, Intervals
from hydedsl.results.intervals import States, with_intervals

_DRAWS = 1000


def with_forecast_intervals(
    answer: Answer, horizon: Horizon, whole: Question, method: str, rng: np.random.Generator
) -> Answer:
    """From smoothing all the steps, if that is exact within each draw or particles cannot serve; else from those."""
    nodes = whole.network.nodes
    if horizon.past.draws == 1 or not (finite := [name for name in whole.targets if nodes[name].finite]):
        return answer

    @cache
    def question() -> Question:
        kept = held(horizon.past, asked := replace(whole, targets=finite), _DRAWS)
        arrays = {name: horizon.padded(("", *nodes[name].axes), array) for name, array in kept.arrays.items()}
        return replace(asked, kept=replace(kept, arrays=arrays))

    def weighed(few: Question, states: States) -> Weighed:
        return by_group(*by_particles(horizon, few, rng)[:2], states)

    def runs(states: States) -> list:
        return repeated(question(), weighed, states)

    by_paths = with_intervals(answer, nodes, lambda name: horizon.frame_for(nodes[name]), runs).interval
    has_particles = cache(lambda: method != "mcmc" and not weighting.obstacle_to_weighting(question()))

    @cache
    def smoothed() -> Answer | None:
        try:
            return averaged(question(), "exact" if has_particles() else "auto", rng)
        except HydeError:
            return None

    @cache
    def interval(name: str) -> pd.DataFrame | None:
        if (own := smoothed()) is not None and name in own.interval:
            return horizon.future_rows(nodes[name], own.interval[name])
        return by_paths.get(name) if has_particles() else None

    return replace(answer, interval=Intervals(finite, interval))
