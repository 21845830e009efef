"""Compound steps: Gibbs steps for the discrete cells that are not summed out, in turn with NUTS for the rest."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hydedsl.inference.mcmc.chains import Chain, Chains, Report, collect
from hydedsl.inference.mcmc.conditional import Conditional
from hydedsl.inference.mcmc.gibbs import Gibbs
from hydedsl.inference.mcmc.start import Start
from hydedsl.inference.mcmc.target import Target
from hydedsl.inference.mcmc.thinning import steps_a_draw
from hydedsl.inference.options import Options

TUNE = 1000
PILOT_TUNE = 100

_PILOT_DRAWS, _ACCEPT = 30, 0.9
_REPORT_SECONDS = 0.1
# Measuring the scales takes a gradient for each variable, which should cost no more than the rest of a sweep.
_ALWAYS_MEASURED, _MEASURED_A_COLOUR = 30, 3

type _Round = tuple[np.ndarray, list[dict]]


def first_points(target: Target, start: Start, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.array([start(rng) for _ in range(count)])


def pilot(target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report) -> Chains:
    return _Run(target, starts, options, rng, report).chains(PILOT_TUNE, _PILOT_DRAWS, target.size, may_thin=False)


def second_pilot(
    target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report, earlier: object
) -> Chains:
    return pilot(target, starts, options, rng, report)


def needs_second_pilot(target: Target, so_far: np.ndarray, options: Options, rng: np.random.Generator) -> bool:
    """The run's own warm-up shows how well it mixes."""
    return False


def sample(
    target: Target, so_far: Chains, options: Options, tune: int, rng: np.random.Generator, report: Report
) -> Chains:
    """Each chain goes on from its last point `so_far`."""
    return _Run(target, so_far.points[:, -1], options, rng, report).chains(tune, options.draws, target.stored_size)


class _Run:
    """All chains move in step, so that they share the cost of each call."""

    def __init__(
        self, target: Target, starts: np.ndarray, options: Options, rng: np.random.Generator, report: Report
    ) -> None:
        self._points, self._gibbs, self._accept = starts.copy(), Gibbs(target, rng), options.target_accept or _ACCEPT
        follows_states = target.smooth_size <= _ALWAYS_MEASURED + _MEASURED_A_COLOUR * self._gibbs.colours
        self._smooth = [
            Conditional(target, point, self._accept, follows_states, own_rng)
            for point, own_rng in zip(self._points, rng.spawn(len(starts)), strict=True)
            if target.smooth_size
        ]
        self._report, self._done, self._divergences, self._reported = report, 0, 0, 0.0

    @np.errstate(all="ignore")  # A step that diverges has an infinite energy, and is counted as such.
    def chains(self, tune: int, draws: int, stored: int, may_thin: bool = True) -> Chains:
        warm = [points for step, (points, _) in enumerate(self._rounds(tune, 1, stored, True)) if step >= tune // 2]
        sweeps = steps_a_draw(np.stack(warm, axis=1), draws) if may_thin and warm else 1
        rounds: list[_Round] = []
        try:
            rounds.extend(self._rounds(draws, sweeps, stored, False))
        except KeyboardInterrupt:
            if not rounds:
                raise
        chains = [
            Chain(
                np.array([points[chain] for points, _ in rounds]),
                {name: np.array([stats[chain][name] for _, stats in rounds]) for name in rounds[0][1][chain]},
            )
            for chain in range(len(self._points))
        ]
        return replace(collect(chains, len(rounds) < draws), target_accept=self._accept, steps_a_draw=sweeps)

    def _rounds(self, count: int, sweeps: int, stored: int, is_tuning: bool) -> Iterator[_Round]:
        for _ in range(count):
            stats = [{"diverging": False} for _ in self._points]
            for _ in range(sweeps):
                for own, smooth in zip(stats, self._smooth, strict=False):
                    diverged = own["diverging"]
                    own |= smooth.step(is_tuning)
                    own["diverging"] |= diverged
                self._gibbs.sweep(self._points, is_tuning)
            yield self._points[:, :stored].copy(), stats
            self._done += len(stats)
            self._divergences += 0 if is_tuning else sum(own["diverging"] for own in stats)
            if time.monotonic() > self._reported + _REPORT_SECONDS:
                self._report(self._done, self._divergences)
                self._reported = time.monotonic()
