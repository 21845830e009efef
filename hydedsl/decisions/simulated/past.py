"""Draws of the cells on which evidence or a posterior bears. No open decision affects them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from hydedsl.inference.blame import unmatched_evidence
from hydedsl.inference.options import Options
from hydedsl.inference.question import Question

_TRIALS_A_DRAW = 4
_LEAST_EFFECTIVE = 2000
_DRAWS_A_CHAIN = 2500

type Draws = Mapping[str, np.ndarray]


class Past:
    """Draws that repeat, or that follow each other in a chain, lie next to each other."""

    def __init__(self, question: Question, names: list[str]) -> None:
        self._question, self._names = question, names
        self._pool: Draws | None = None

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """Fresh ones where weighting can give them. Those of a posterior or of chains are used again."""
        question = self._question
        if not self._names:
            return {}
        if self._pool is None:
            if not question.plan.latent:
                self._pool = question.kept_draws(np.arange(question.draws))
            elif question.kept:
                self._pool = _within_each_draw(replace(question, targets=self._names), rng)
            elif fresh := _resampled(replace(question, targets=self._names), count, rng):
                return fresh
            else:
                self._pool = _chained(replace(question, targets=self._names), rng)
        return {name: array[np.arange(count) * len(array) // count] for name, array in self._pool.items()}


def _within_each_draw(question: Question, rng: np.random.Generator) -> Draws:
    from hydedsl.inference.averaged.averaging import first_run, rescued
    from hydedsl.inference.weighting import obstacle_to_weighting

    run = first_run(question, "mcmc" if obstacle_to_weighting(question) else "weighting", rng, is_detailed=True)
    return (rescued(question, run, rng) if run.weak else run).draws


def _resampled(question: Question, count: int, rng: np.random.Generator) -> Draws | None:
    """None if the cells cannot be drawn from their laws, or if the weights collapse."""
    from hydedsl.inference import weighting

    if weighting.obstacle_to_weighting(question):
        return None
    plan, (batch, budget) = question.plan, weighting.batch_and_budget(question)
    shapes = {name: (batch, *plan.frame.shape(plan.network.nodes[name])) for name in question.targets}
    parts, logs = [], np.zeros(0)
    for evaluator, more in weighting.weighted_draws(question, batch, rng):
        parts.append({name: np.broadcast_to(evaluator.values[name], shape) for name, shape in shapes.items()})
        logs = np.concatenate([logs, more])
        weights = np.exp(logs - logs.max()) if logs.max() > -np.inf else np.zeros(len(logs))
        effective = weights.sum() ** 2 / max(weights @ weights, 1)
        is_hopeless = effective and effective * budget / len(logs) < _LEAST_EFFECTIVE / 4
        if is_hopeless or len(logs) >= budget or effective >= max(count / _TRIALS_A_DRAW, _LEAST_EFFECTIVE):
            break
    if effective < _LEAST_EFFECTIVE:
        return None
    below = weights.cumsum()
    picks = np.searchsorted(below, (np.arange(count) + rng.uniform()) * below[-1] / count).clip(max=len(below) - 1)
    return {name: np.concatenate([part[name] for part in parts])[picks] for name in shapes}


def _chained(question: Question, rng: np.random.Generator) -> Draws:
    from hydedsl.inference import weighting

    options = Options(_DRAWS_A_CHAIN, None, weighting.CHAINS, None, "auto", None, None)
    try:
        return weighting.chains_for(question, options, rng)[0]
    except weighting.NoAgreement:
        raise unmatched_evidence(question, partial(weighting.seems_impossible, rng=rng)) from None
