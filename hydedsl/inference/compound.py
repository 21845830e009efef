"""Compound steps: Gibbs steps for the discrete cells that are not summed out, in turn with PyMC's NUTS for the rest."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from hydedsl.inference.chains import Chain, Chains, collect
from hydedsl.inference.gibbs import Gibbs
from hydedsl.inference.options import Options
from hydedsl.inference.progress import Report
from hydedsl.inference.start import Start
from hydedsl.inference.target import Target
from hydedsl.inference.units import unusual_scales
from hydedsl.native.program import unpack
from hydedsl.results.statistics import rhat_and_ess

TUNE = 1000
PILOT_TUNE = 100

_PILOT_DRAWS = 30
_REPORT_SECONDS = 0.1
_WANTED_ESS, _USUAL_DRAWS, _MOST_SWEEPS = 1000, 4000, 25
_STATS = {"diverging": "diverging", "energy": "energy", "depth": "tree_depth", "step_size": "step_size"}


def first_points(target: Target, start: Start, options: Options, rng: np.random.Generator) -> np.ndarray:
    return np.array([start(rng) for _ in range(options.chains)])


def pilot(target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report) -> Chains:
    return _Run(target, starts, options, rng, report).chains(PILOT_TUNE, _PILOT_DRAWS, target.size, may_thin=False)


def sample(
    target: Target, so_far: np.ndarray, options: Options, tune: int, rng: np.random.Generator, report: Report
) -> Chains:
    """`so_far` has points by chain and draw, and each chain goes on from its last."""
    return _Run(target, so_far[:, -1], options, rng, report).chains(tune, options.draws, target.stored_size)


class _Run:
    def __init__(
        self, target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report
    ) -> None:
        gibbs = Gibbs(target)
        pairs = zip(starts, rng.spawn(len(starts)), strict=True)
        self._walkers = [_Walker(target, gibbs, start, options, own_rng) for start, own_rng in pairs]
        self._report, self._done, self._divergences, self._reported = report, 0, 0, 0.0

    @np.errstate(all="ignore")  # A step that diverges has an infinite energy, and is counted as such.
    def chains(self, tune: int, draws: int, stored: int, may_thin: bool = True) -> Chains:
        """The chains take turns, so that all have draws if the run is interrupted."""
        warm = [points for step, (points, _) in enumerate(self._rounds(tune, 1, stored)) if step >= tune // 2]
        sweeps = _sweeps_a_draw(np.array(warm), draws) if may_thin and warm else 1
        for walker in self._walkers:
            walker.stop_tuning()
        self._divergences, rounds, interrupted = 0, [], False
        try:
            for each in self._rounds(draws, sweeps, stored):
                rounds.append(each)
        except KeyboardInterrupt:
            interrupted = True
        chains = [
            Chain(
                np.array([points[chain] for points, _ in rounds]),
                {
                    name: np.array([stats[chain][name] for _, stats in rounds])
                    for name in (rounds[0][1][0] if rounds else ())
                },
            )
            for chain in range(len(self._walkers))
        ]
        return collect(chains, interrupted)

    def _rounds(self, count: int, sweeps: int, stored: int) -> Iterator[tuple[np.ndarray, list[dict]]]:
        for _ in range(count):
            stats = [walker.advance(sweeps) for walker in self._walkers]
            yield np.array([walker.point[:stored] for walker in self._walkers]), stats
            self._done += len(stats)
            self._divergences += sum(each.get("diverging", 0) for each in stats)
            if time.monotonic() > self._reported + _REPORT_SECONDS:
                self._report(self._done, self._divergences)
                self._reported = time.monotonic()


def _sweeps_a_draw(warm: np.ndarray, draws: int) -> int:
    """Enough for the draws to be worth their number, going by the second half of the warm-up."""
    length, chains, _ = warm.shape
    worth = np.fmin.reduce(rhat_and_ess(warm.swapaxes(0, 1))[1], initial=length * chains) / (length * chains)
    return int(min(_MOST_SWEEPS, np.ceil(_WANTED_ESS / (worth * max(_USUAL_DRAWS, draws * chains)))))


class _Walker:
    """One chain."""

    def __init__(
        self, target: Target, gibbs: Gibbs, start: np.ndarray, options: Options, rng: np.random.Generator
    ) -> None:
        self.point, self._gibbs, self._rng = start.copy(), gibbs, rng
        self._strides, self._is_tuning, self._size, self._nuts = gibbs.first_strides(), True, target.smooth_size, None
        if self._size:
            parts = zip(target.variables, unpack(start, target.shapes), strict=True)
            variances = unusual_scales(target, start)[: self._size] ** 2
            self._nuts = pm.NUTS(
                [variable for variable in target.variables if variable.dtype.startswith("float")],
                model=target.model,
                initial_point={variable.name: part.astype(variable.dtype) for variable, part in parts},
                logp_dlogp_func=_Conditional(target, self.point),
                potential=QuadPotentialDiagAdapt(self._size, start[: self._size], variances, 10),
                target_accept=options.target_accept or 0.8,
            )
            self._nuts.set_rng(rng)

    def stop_tuning(self) -> None:
        self._is_tuning = False
        if self._nuts:
            self._nuts.stop_tuning()

    def advance(self, sweeps: int) -> dict[str, Any]:
        """A draw diverged if any of its sweeps did."""
        stats: dict[str, Any] = {}
        for _ in range(sweeps):
            if self._nuts:
                position, [theirs] = self._nuts.astep(RaveledVars(self.point[: self._size].copy(), ()))
                self.point[: self._size], diverged = position.data, stats.get("diverging", False)
                stats = {ours: theirs[name] for name, ours in _STATS.items()}
                stats["diverging"] |= diverged
            self._gibbs.sweep(self.point, self._strides, self._is_tuning, self._rng)
        return {**stats, "sweeps": sweeps}


class _Conditional:
    """The density as PyMC's NUTS calls it: a function of the continuous variables, at the chain's discrete ones."""

    dtype = "float64"
    _raveled_inputs = True

    def __init__(self, target: Target, point: np.ndarray) -> None:
        self._density, self._size, self._point = target.density, target.smooth_size, point
        self._extra_vars_shared: dict = {}

    def _pytensor_function(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, value = self._density(np.concatenate([position, self._point[self._size :]]))
        return np.fmax(value[0], -np.inf), gradient
