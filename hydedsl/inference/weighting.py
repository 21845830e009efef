"""Answers from draws: by likelihood weighting, or by MCMC where the weights collapse."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import prod

import numpy as np
from scipy.special import logsumexp

from hydedsl.errors import ConvergenceWarning, InferenceError
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.inference.averaged.scoring import Scorer, partly_seen, with_whole_vectors
from hydedsl.inference.mcmc import sampling
from hydedsl.inference.mcmc.start import NoStart
from hydedsl.inference.memory import require_room
from hydedsl.inference.options import Options
from hydedsl.inference.question import Question, weights_at
from hydedsl.inference.simulation import draw_the_rest
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import base_draw, leaves
from hydedsl.results.answer import Answer
from hydedsl.results.estimates import estimate
from hydedsl.results.stored import Fit, read_fit

DRAWS = 20_000
ENOUGH, LEAST = 10_000, 400  # Effective draws.
_MOST_DRAWS, _MOST_NUMBERS, _NUMBERS_AT_ONCE = 1_000_000, 10**8, 2**24
CHAINS, _DRAWS_A_CHAIN = 4, 2500


class Collapsed(Exception):
    """Nearly all the weight is on a few draws, or none has any."""


class NoAgreement(Collapsed):
    """Nothing was found that agrees with the evidence."""


def obstacle_to_weighting(question: Question) -> InferenceError | None:
    """Why the unknown cells cannot be drawn, parents first, if they cannot."""
    vectors = partly_seen(question.plan)
    for piece in with_whole_vectors(question.plan, question.unknown):
        for draw in filter(None, map(base_draw, leaves(piece.law))):
            if not FAMILIES[draw.family].proper:
                why = f"{draw.family} is not a proper distribution"
            elif piece in vectors and draw.family != "MvNormal":
                why = f"only some entries of its {draw.family} are given"
            else:
                continue
            message = f"weighting cannot draw `{piece.node.name}`, because {why}"
            return InferenceError(message, piece.law.span, 'leave `method` out, or use "mcmc"')
    return None


def weighted_draws(question: Question, count: int, rng: np.random.Generator) -> Iterator[tuple[Evaluator, np.ndarray]]:
    """Batch after batch, with the logarithms of their weights."""
    plan, score = question.plan, Scorer()
    pieces = with_whole_vectors(plan, question.unknown)
    while True:
        evaluator = draw_the_rest(plan, pieces, {}, count, rng)
        logs = _soft_logs(question, evaluator.values) + np.zeros(count)
        for piece in plan.observed:
            chances = np.broadcast_to(score(evaluator, piece, count), (count, *piece.cells.shape))
            logs += np.fmax(chances, -np.inf).reshape(count, -1).sum(axis=1)
        yield evaluator, logs


def batch_and_budget(question: Question) -> tuple[int, int]:
    cells = sum(piece.mask.size for piece in (*question.unknown, *question.plan.observed)) or 1
    return min(DRAWS, max(1, _NUMBERS_AT_ONCE // cells)), min(_MOST_DRAWS, max(DRAWS, _MOST_NUMBERS // cells))


def by_weighting(question: Question, rng: np.random.Generator, note: str, insist: bool) -> Answer:
    """Draws until the answer is good, or the budget is spent. Unless it must `insist`, it gives up on a collapse."""
    plan, (batch, budget) = question.plan, batch_and_budget(question)
    shapes = {name: plan.frame.shape(plan.network.nodes[name]) for name in question.targets}
    sizes = {name: prod(shape) for name, shape in shapes.items()}
    require_room(4 * budget * sum(sizes.values()), sizes, "ask for fewer targets")
    parts, logs, effective = [], np.zeros(0), 0.0
    for evaluator, weights in weighted_draws(question, batch, rng):
        parts.append({name: np.broadcast_to(evaluator.values[name], (batch, *shape)) for name, shape in shapes.items()})
        logs = np.concatenate([logs, weights])
        effective = np.exp(2 * logsumexp(logs) - logsumexp(2 * logs)) if logs.max() > -np.inf else 0.0
        is_hopeless = not insist and effective and effective * budget / len(logs) < LEAST / 4
        if is_hopeless or (len(logs) >= DRAWS and (effective >= ENOUGH or len(logs) >= budget)):
            break
    if not effective:
        raise NoAgreement
    if effective < LEAST:
        if not insist:
            raise Collapsed
        message = f'Of {len(logs):,} weighted draws only {effective:.0f} count. Use `method="mcmc"`.'
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    draws = {name: np.concatenate([part[name] for part in parts]) for name in question.targets}
    note = f"{note} Of {len(logs):,} draws, {effective:,.0f} count.".strip()
    log_evidence = float(logsumexp(logs) - np.log(len(logs)))
    return estimate(plan, draws, logs, None, rng, "weighting", log_evidence, note)


def chains_for(question: Question, options: Options, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], Fit]:
    """The draws of the targets and of the nodes with soft evidence, chain after chain."""
    plan, names = question.plan, (*question.targets, *question.soft)
    keep = [name for name in names if name not in plan.settled]
    try:
        fit = read_fit(plan.network, sampling.sample(plan, options, keep or None, {}, rng, source=""))
    except NoStart:
        raise NoAgreement from None
    values = {**plan.known.values, **{name: fit.draws(plan.network.nodes[name], plan.frame) for name in keep}}
    shapes = {name: (prod(fit.layout), *plan.frame.shape(plan.network.nodes[name])) for name in names}
    return {name: np.broadcast_to(values[name], shape) for name, shape in shapes.items()}, fit


def by_mcmc(question: Question, rng: np.random.Generator, note: str) -> Answer:
    values, fit = chains_for(question, Options(_DRAWS_A_CHAIN, None, CHAINS, None, "auto", None, None), rng)
    logs = _soft_logs(question, values) + np.zeros(prod(fit.layout))
    if logs.max() == -np.inf:
        raise NoAgreement
    draws, note = {name: values[name] for name in question.targets}, f"{note} {fit.tree.attrs['verdict']}".strip()
    return estimate(question.plan, draws, logs, fit.layout[0], rng, "mcmc", None, note)


def seems_impossible(question: Question, rng: np.random.Generator) -> bool:
    """Whether no draw agrees with the evidence, and no chain can start either."""
    if not obstacle_to_weighting(question):
        _, logs = next(weighted_draws(question, batch_and_budget(question)[0], rng))
        if logs.max() > -np.inf:
            return False
    try:
        # With fewer findings a chain may fail in other ways, but only after it has started.
        with warnings.catch_warnings(action="ignore"), suppress(InferenceError):
            chains_for(question, Options(4, 0, 1, 1, "auto", None, False), rng)
    except NoAgreement:
        return True
    return False


def _soft_logs(question: Question, values: Mapping[str, np.ndarray]) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return sum(
            (np.log(weights_at(weighted, values[name])) for name, weighted in question.soft.items()), np.zeros(())
        )
