"""NUTS for a density whose variables are all continuous: a short pilot run, which is discarded, and the run."""

from dataclasses import replace

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.inference.mcmc.chains import Chains
from hydedsl.inference.mcmc.nutpie_bridge import Run
from hydedsl.inference.mcmc.progress import Report
from hydedsl.inference.mcmc.start import Start
from hydedsl.inference.mcmc.stepsize import USUAL, target_accept
from hydedsl.inference.mcmc.target import Target
from hydedsl.inference.mcmc.units import climb, unusual_scales
from hydedsl.inference.options import Options

TUNE = 300
PILOT_TUNE = 70

_PILOT_DRAWS, _PILOT_DEPTH = 15, 6
# Learning correlations is nearly free for few variables, and out of reach for very many.
_ALWAYS_LOW_RANK, _NEVER_LOW_RANK = 30, 20_000
_MOST_INFLATION = 10
# With nutpie's own, weaker regularisation, a few hundred variables can give a matrix that stalls the chain.
_LOW_RANK = {"mass_matrix_gamma": 0.01}


def first_points(target: Target, start: Start, count: int, rng: np.random.Generator) -> np.ndarray:
    _require_slopes(target, start, rng)
    return np.array([start(rng) for _ in range(count)])


def pilot(target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report) -> Chains:
    run = Run(target.size, PILOT_TUNE, _PILOT_DRAWS, False, {"maxdepth": _PILOT_DEPTH})
    return _in_own_units(target, run, np.array([climb(target, point) for point in starts]), options, rng, report)


def sample(
    target: Target, so_far: np.ndarray, options: Options, tune: int, rng: np.random.Generator, report: Report
) -> Chains:
    """`so_far` has points by chain and draw, and each chain goes on from its last."""
    low_rank, accept, points = target.size <= _ALWAYS_LOW_RANK, options.target_accept, so_far.reshape(-1, target.size)
    if so_far.shape[1] > 1:
        low_rank = low_rank or (target.size <= _NEVER_LOW_RANK and _is_correlated(target, points))
        accept = accept or target_accept(target, points, rng)
    settings = {"target_accept": accept or USUAL, **(_LOW_RANK if low_rank else {})}
    run = Run(target.stored_size, tune, options.draws, low_rank, settings)
    chains = _in_own_units(target, run, so_far[:, -1], options, rng, report)
    return replace(chains, target_accept=accept or USUAL)


def _in_own_units(
    target: Target, run: Run, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report
) -> Chains:
    units, seeds = unusual_scales(target, starts[0]), rng.integers(2**63, size=len(starts)).tolist()
    chains = run.chains(target.density_in(units), list(starts / units), seeds, options.workers, report)
    np.multiply(chains.points, units[: run.stored], out=chains.points)
    return chains


def _is_correlated(target: Target, points: np.ndarray) -> bool:
    """A variable's variance times that of its slope is 1 if it is independent of the rest, and more the less it is."""
    inflation = points.var(axis=0) * target.density(points)[0].var(axis=0)
    return bool(inflation.max() > _MOST_INFLATION)


def _require_slopes(target: Target, start: Start, rng: np.random.Generator) -> None:
    level = np.ones(target.size, bool)
    for _ in range(20):
        level &= target.density(start(rng))[0] == 0
        if not level.any():
            return
    free = next(free for free, span in zip(target.free, target.spans, strict=True) if level[span].any())
    message = (
        f"the density does not change smoothly with some cells of `{free.piece.node.name}`, so NUTS cannot move them"
    )
    raise InferenceError(message, free.piece.law.span, "give them a proper prior")
