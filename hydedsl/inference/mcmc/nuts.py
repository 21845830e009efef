"""NUTS for a density whose variables are all continuous: short pilot runs, which are discarded, and the run."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.inference.mcmc.chains import Chains, Report, finished
from hydedsl.inference.mcmc.nutpie_bridge import Run
from hydedsl.inference.mcmc.start import Start
from hydedsl.inference.mcmc.stepsize import USUAL, target_accept
from hydedsl.inference.mcmc.stretching import Stretch, stretch_for
from hydedsl.inference.mcmc.target import Target
from hydedsl.inference.mcmc.thinning import steps_a_draw, worth_of_a_step
from hydedsl.inference.mcmc.units import climb, unusual_scales
from hydedsl.inference.options import Options
from hydedsl.native.compiled import Density
from hydedsl.native.stretched import Stretched

TUNE = 300
PILOT_TUNE = 70

_PILOT_DRAWS, _PILOT_DEPTH = 15, 6
_REHEARSAL_TUNE, _REHEARSAL_DRAWS, _FEWEST_TO_REHEARSE = 120, 150, 500
# nutpie learns the correlations of few variables cheaply. Those of more are taken from the curvature.
_FEW, _MOST_LOW_RANK, _MOST_STRETCHED = 30, 50, 50_000
_MOST_INFLATION, _POINTS_A_VARIABLE = 6, 8
# Thinning may bring a run to this many cells times gradients, some 20 seconds' worth, and this many numbers a chain.
_MOST_WORK, _MOST_RECORDED, _OVERHEAD = 2 * 10**10, 2 * 10**7, 1000
_ENOUGH = 0.5


def first_points(target: Target, start: Start, count: int, rng: np.random.Generator) -> np.ndarray:
    _require_slopes(target, start, rng)
    return np.array([start(rng) for _ in range(count)])


def pilot(target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report) -> Chains:
    run = _run(target.size, False, USUAL, maxdepth=_PILOT_DEPTH)
    return _in_own_units(target, run, np.array([climb(target, point) for point in starts]), None, options, rng, report)


def needs_second_pilot(target: Target, so_far: np.ndarray, options: Options, rng: np.random.Generator) -> bool:
    """A density holds no surprises if it bends evenly, and its variables are few or nearly independent."""
    points = so_far.reshape(-1, target.size)
    if options.draws < _FEWEST_TO_REHEARSE:
        return False
    is_tangled = target.size > _FEW and (_is_correlated(target, points) or _stretch(target, points, rng) is not None)
    return is_tangled or target_accept(target, points, rng) > USUAL


def second_pilot(
    target: Target,
    starts: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    report: Report,
    earlier: np.ndarray | None,
) -> Chains:
    """Where the run is meant to converge, it is rehearsed, for long enough to show slow mixing and divergences.

    The `earlier` points are the first pilot's, unless the target has changed since.
    """
    if options.draws < _FEWEST_TO_REHEARSE or target.size * _REHEARSAL_DRAWS > _MOST_RECORDED / 10:
        return pilot(target, starts, options, rng, report)
    if earlier is None and _is_stretchable(target):
        chains = finished(pilot(target, starts, options, rng, report))
        earlier, starts = chains.points.reshape(-1, target.size), chains.points[:, -1]
    run = _run(target.size, target.size <= _MOST_LOW_RANK, USUAL, maxdepth=_PILOT_DEPTH + 1)
    run = replace(run, tune=_REHEARSAL_TUNE, draws=_REHEARSAL_DRAWS)

    def rehearsed(starts: np.ndarray, stretch: Stretch | None) -> Chains:
        return finished(_in_own_units(target, run, starts, stretch, options, rng, report))

    first = rehearsed(starts, _stretch(target, earlier, rng))
    if not _is_stretchable(target) or (steps := steps_a_draw(first.points, options.draws, _ENOUGH)) == 1:
        return first
    # Its points may show the slow directions better. Along a curve a stretch can also do harm, so it is tried.
    if (stretch := _stretch(target, first.points.reshape(-1, target.size), rng)) is first.stretch:
        return first
    second = rehearsed(first.points[:, -1], stretch)
    fewer, more = sorted([steps, steps_a_draw(second.points, options.draws, _ENOUGH)])
    # The better of two is partly the luckier.
    best = max(first, second, key=partial(_yield_of, target))
    return replace(best, steps_a_draw=min(round((fewer * more) ** 0.5), 2 * fewer))


def _yield_of(target: Target, rehearsal: Chains) -> float:
    return worth_of_a_step(rehearsal.points) / _work_a_draw(target, rehearsal)


def sample(
    target: Target, so_far: Chains, options: Options, tune: int, rng: np.random.Generator, report: Report
) -> Chains:
    """Each chain goes on from its last point `so_far`."""
    low_rank, accept, thin, stretch = target.size <= _MOST_LOW_RANK, options.target_accept, 1, None
    points, is_rehearsed = so_far.points.reshape(-1, target.size), so_far.points.shape[1] == _REHEARSAL_DRAWS
    if so_far.stats:
        accept = accept or target_accept(target, points, rng, so_far.stats["diverging"].mean())
        stretch = so_far.stretch if is_rehearsed else _stretch(target, points, rng)
    by_variance: dict[str, bool] = {}
    if is_rehearsed:
        if _has_curved_ridge(target, points):
            low_rank, by_variance = False, {"use_grad_based_mass_matrix": False}
        wanted = max(so_far.steps_a_draw, steps_a_draw(so_far.points, options.draws, _ENOUGH))
        thin = min(wanted, _affordable(target, so_far, options, accept or USUAL))
    run = _run(target.size, low_rank, accept or USUAL, **by_variance)
    run = replace(run, stored=target.stored_size, tune=tune, draws=options.draws, thin=thin)
    chains = _in_own_units(target, run, so_far.points[:, -1], stretch, options, rng, report)
    return replace(chains, target_accept=accept or USUAL, steps_a_draw=thin)


def _is_stretchable(target: Target) -> bool:
    return _MOST_LOW_RANK < target.size <= _MOST_STRETCHED


def _stretch(target: Target, points: np.ndarray | None, rng: np.random.Generator) -> Stretch | None:
    return stretch_for(target, points, _work(target), rng) if points is not None and _is_stretchable(target) else None


def _run(size: int, low_rank: bool, accept: float, **more: int) -> Run:
    # With weaker regularisation, more variables can give a matrix that stalls the chain.
    regularisation = {"mass_matrix_gamma": 1e-4 if size <= _FEW else 1e-2} if low_rank else {}
    return Run(size, PILOT_TUNE, _PILOT_DRAWS, low_rank, {"target_accept": accept, **regularisation, **more})


def _work(target: Target) -> int:
    """That of one step, in cells."""
    passes = target.lowered.passes
    cells = sum(prod(p.cells.full_shape) for p in passes.plan.observed if p not in passes.regressions)
    cells += sum(step.joined.entries for step in passes.sums.schedule.steps) * 5 if passes.sums else 0
    return _OVERHEAD + cells + 10 * target.size


def _work_a_draw(target: Target, rehearsal: Chains) -> float:
    return (_work(target) + (rehearsal.stretch.work if rehearsal.stretch else 0)) * rehearsal.stats["n_steps"].mean()


def _affordable(target: Target, rehearsal: Chains, options: Options, accept: float) -> int:
    shorter_steps = ((1 - USUAL) / (1 - accept)) ** 0.5
    work = _work_a_draw(target, rehearsal) * shorter_steps * options.chains * options.draws
    return max(1, int(min(_MOST_WORK / work, _MOST_RECORDED / (target.stored_size * options.draws))))


def _in_own_units(
    target: Target,
    run: Run,
    starts: np.ndarray,
    stretch: Stretch | None,
    options: Options,
    rng: np.random.Generator,
    report: Report,
) -> Chains:
    units, seeds = unusual_scales(target, starts[0]), rng.integers(2**63, size=len(starts)).tolist()
    density: Density | Stretched = (plain := target.density_in(units))
    starts = starts / units
    if stretch:
        scaled = stretch.in_units(units)
        density, starts = Stretched(plain, *scaled), scaled.undone(starts)
    chains = run.chains(density, list(starts), seeds, options.workers, report)
    np.multiply(chains.points, units[: run.stored], out=chains.points)
    return replace(chains, stretch=stretch)


def _is_correlated(target: Target, points: np.ndarray) -> bool:
    """A variable's variance times that of its slope is 1 if it is independent of the rest, and more the less it is."""
    points = points[:: 1 + len(points) // 100]
    inflation = points.var(axis=0) * target.density(points)[0].var(axis=0)
    return bool(inflation.max() > _MOST_INFLATION)


def _has_curved_ridge(target: Target, points: np.ndarray) -> bool:
    """Whether some variables are tied closely, but none along a straight line.

    No matrix straightens that, and the steep slopes across it would make their scales too short to go along it.
    """
    if len(points) < _POINTS_A_VARIABLE * target.size:
        return False
    slopes, centred = target.density(points)[0], points - points.mean(axis=0)
    basis = np.linalg.qr(centred)[0]
    inflation, linear = (points.var(axis=0) * each.var(axis=0) for each in (slopes, basis @ (basis.T @ slopes)))
    return bool(inflation.max() > _MOST_INFLATION and linear.max() < min(_MOST_INFLATION, inflation.max() / 2))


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
