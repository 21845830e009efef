"""Paths into the future: draws of the past from the best engine that has any, carried on by the model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.inference import weighting
from hydedsl.inference.averaged import by_copies
from hydedsl.inference.averaged.runs import FEWEST_DRAWS, spread
from hydedsl.inference.blame import unmatched_evidence
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.memory import require_room
from hydedsl.inference.options import Options
from hydedsl.inference.question import Held, Question
from hydedsl.inference.temporal.chains import by_chain_engine
from hydedsl.inference.temporal.cloud import Cloud, picked
from hydedsl.inference.temporal.horizon import Horizon
from hydedsl.inference.temporal.particles import GROUPS, PARTICLES, equally_weighted, in_all, swept
from hydedsl.inference.temporal.steps import at_step, time_axis
from hydedsl.inference.temporal.sweep import Sweep
from hydedsl.inference.widening import in_each_draw
from hydedsl.results.answer import Answer

# In draws times cells. Beyond these there are fewer draws of the past, and fewer paths from each.
_MOST_PAST, _MOST_COPIED, _MOST_FUTURE = 10**7, 4 * 10**6, 2 * 10**7
_FEWEST_PATHS, _DRAWS_A_CHAIN = 1000, 1000


class _Past(NamedTuple):
    """Joint draws of the cells that the data bears on, and of the posterior's that go with them."""

    draws: Mapping[str, np.ndarray]
    size: int
    method: str
    words: str
    log_evidence: float | None = None


def projected(horizon: Horizon, whole: Question, method: str, rng: np.random.Generator, note: str) -> Answer:
    if method == "exact":
        raise InferenceError("a forecast with a posterior is drawn", hint="leave `method` out")
    past = horizon.past
    if (found := _past_draws(past, whole, method, rng)) is None:
        whole = replace(whole, kept=past.kept and held(past, whole, GROUPS))
        paths, sweep, words = by_particles(horizon, whole, rng)
        return _answer(horizon, whole, paths, "particles", sweep.log_evidence, f"{note} {words}")
    exists = {name: past.plan.frame.exists(past.network.nodes[name]) for name in found.draws}
    masks = {name: ~np.isnan(array).any(axis=0) & exists[name] for name, array in found.draws.items()}
    given = replace(whole, brought=horizon.masks(masks))
    wanted = np.clip(_MOST_FUTURE // _cells(horizon), _FEWEST_PATHS, PARTICLES)
    cloud = Cloud(found.size, ceil(wanted / found.size))
    require_room(4 * cloud.size * _cells(horizon), dict.fromkeys(whole.targets, _cells(horizon)), "ask for fewer steps")
    draws = {name: array for name, array in found.draws.items() if name in given.read}
    paths = _paths(horizon, given, Sweep(given, cloud, draws, rng, is_weighed=False))
    words = f"It rests on {cloud.size:,} paths{found.words}"
    return _answer(horizon, whole, paths, found.method, found.log_evidence, f"{note} {words}")


def by_particles(horizon: Horizon, whole: Question, rng: np.random.Generator) -> tuple[dict, Sweep, str]:
    """`whole` holds any draws of a posterior."""
    return swept(whole, rng, lambda sweep: _paths(horizon, whole, sweep), _cells(horizon))


def held(past: Question, whole: Question, count: int) -> Held:
    """So many of the posterior's draws. Those of a node with time end with the past."""
    which = spread(past, count)
    arrays = replace(past, targets=list(past.given.keys() & whole.read)).kept_draws(which)
    return Held({name: whole.brought[name] for name in arrays}, arrays, len(which))


def _cells(horizon: Horizon) -> int:
    return sum(prod(horizon.future_frame.shape(horizon.past.network.nodes[name])) for name in horizon.past.targets) or 1


def _past_draws(past: Question, whole: Question, method: str, rng: np.random.Generator) -> _Past | None:
    """None leaves the past to particles."""
    read = [name for name in past.given if name in whole.read]
    hidden = list(dict.fromkeys(piece.node.name for piece in past.plan.latent))
    cells = 1 + sum(past.plan.known.values[name].size for name in {*hidden, *read})
    question = replace(past, targets=list(dict.fromkeys([*hidden, *read])))
    if not hidden:
        which = spread(past, np.clip(_MOST_PAST // cells, _FEWEST_PATHS, PARTICLES))
        words = f", from {len(which):,} of the posterior's draws." if past.kept else "."
        return _Past(question.kept_draws(which), len(which), "forward", words)
    if method == "auto":
        with suppress(OutOfReach):
            return _from_chain(question, hidden, cells, rng)
    has_parameters = any(time_axis(past.network, past.network.nodes[name]) is None for name in hidden)
    is_undrawable = weighting.obstacle_to_weighting(question) is not None
    if method == "mcmc" or (method == "auto" and (is_undrawable or (has_parameters and not past.kept))):
        return _from_mcmc(question, rng)
    return None


def _from_chain(question: Question, hidden: list[str], cells: int, rng: np.random.Generator) -> _Past:
    states = replace(question, targets=hidden)
    if not question.kept:
        count = int(np.clip(_MOST_PAST // cells, FEWEST_DRAWS, PARTICLES))
        draws, answer = by_chain_engine(states, lambda engine: (engine.paths(count, rng), engine.smooth()))
        found = _Past(draws, count, "forward", f", from {count:,} exact draws of the past.", answer.log_evidence)
    else:
        which = spread(question, max(FEWEST_DRAWS, _MOST_COPIED // cells))
        try:
            copies = by_chain_engine(in_each_draw(states, which), lambda engine: engine.paths(1, rng))
        except Impossible:
            raise OutOfReach("the evidence is impossible in some draws") from None
        draws = question.kept_draws(which) | {name: copies[name][0] for name in hidden if name in copies}
        words = f", from an exact draw of the past within each of {len(which):,} of the posterior's."
        found = _Past(draws, len(which), "forward", words)
    for piece in question.plan.latent:
        if piece.node.name not in draws or np.isnan(draws[piece.node.name][0][piece.mask]).any():
            raise OutOfReach(f"the chain's paths leave out `{piece.node.name}`")
    return found


def _from_mcmc(question: Question, rng: np.random.Generator) -> _Past:
    try:
        if question.kept:
            run = by_copies.chained(question, rng)
            draws, verdict = run.draws, run.note
        else:
            options = Options(_DRAWS_A_CHAIN, None, weighting.CHAINS, None, "auto", None, None)
            draws, fit = weighting.chains_for(question, options, rng)
            verdict = fit.tree.attrs["verdict"]
    except weighting.NoAgreement:
        raise unmatched_evidence(question, lambda _: False) from None
    except OutOfReach as reason:
        raise refusal(reason, "a forecast", "sample again with this data, and pass that as `posterior=`") from None
    count = len(next(iter(draws.values())))
    return _Past(draws, count, "mcmc", f", from {count:,} draws of the past. {verdict}")


def _paths(horizon: Horizon, question: Question, sweep: Sweep) -> dict[str, np.ndarray]:
    """The targets on the future frame."""
    network, size, first = question.network, sweep.cloud.size, horizon.first
    axes = {name: axis for name in question.targets if (axis := time_axis(network, network.nodes[name])) is not None}
    paths = {name: np.full((size, *horizon.future_frame.shape(network.nodes[name])), np.nan) for name in axes}

    def follow(picks: np.ndarray) -> None:
        """A series that has ended waits for the others, whose data may still tell about it."""
        paths.update({name: picked(a, network.nodes[name].axes, sweep.series, picks) for name, a in paths.items()})

    for step in sweep.steps(sweep.needed_from(first), first):
        if step >= first:
            sweep.on_resampling = follow
            for name, axis in axes.items():
                paths[name][at_step(1 + axis, step - first)] = sweep.evaluator.at(name, step)
    sweep.finish()
    for name, axis in axes.items():
        paths[name][:, ~horizon.is_future(network.nodes[name])[at_step(axis, slice(first, None))]] = np.nan
    return {name: paths[name] if name in axes else in_all(sweep, name, 0) for name in question.targets}


def _answer(
    horizon: Horizon,
    whole: Question,
    paths: dict[str, np.ndarray],
    method: str,
    log_evidence: float | None,
    note: str,
) -> Answer:
    plan = replace(whole.plan, observations=replace(whole.observations, frame=horizon.future_frame))
    return equally_weighted(plan, paths, lambda n: horizon.frame_for(plan.network.nodes[n]), method, log_evidence, note)
