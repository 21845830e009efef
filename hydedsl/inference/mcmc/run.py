"""Pilot runs, which are discarded, and then the one that is reported."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from hydedsl.inference.mcmc.chains import Chains, Report, finished
from hydedsl.inference.mcmc.children import entangled_evidence
from hydedsl.inference.mcmc.geometry import Geometry, carried_over
from hydedsl.inference.mcmc.modes import good_chains
from hydedsl.inference.mcmc.outputs import REMEDY, Outputs
from hydedsl.inference.mcmc.scouting import other_peaks
from hydedsl.inference.mcmc.seeding import Seeds
from hydedsl.inference.mcmc.start import Start
from hydedsl.inference.mcmc.target import Target, variables_behind
from hydedsl.inference.memory import fits, require_room
from hydedsl.inference.options import Options
from hydedsl.lowering.lower import Lowered, lower
from hydedsl.plan.helpers import owner_name
from hydedsl.plan.passes import Passes, with_noise_forms
from hydedsl.progress import progress_bar

_SCOUTS = 8


class Run:
    """`watched` are the nodes whose convergence is checked: all sampled ones, if their draws fit in memory."""

    target: Target
    watched: list[str]

    def __init__(
        self, passes: Passes, engine: Any, options: Options, outputs: Outputs, rng: np.random.Generator
    ) -> None:
        self._passes, self._engine, self._options, self._outputs, self._rng = passes, engine, options, outputs, rng
        self._tune = engine.TUNE if options.tune is None else options.tune
        self._seconds, self._standardised = 0.0, list[str]()
        self._aim_at(lower(passes))

    def chains(self, init: Mapping[str, np.ndarray]) -> Chains:
        engine, options, rng = self._engine, self._options, self._rng
        start = Start(self.target, init, rng)
        has_pilot = self._tune > engine.PILOT_TUNE
        # Discrete nodes make for several modes, so more chains go looking.
        seeds = Seeds(self.target) if has_pilot and self._passes.plan.discrete and not init else None
        total = options.chains * (self._tune + options.draws)
        with progress_bar("Sampling", total, options.progress) as show:

            def report(done: int, divergences: int) -> None:
                show(done, f"{done:,} of {total:,} draws" + (f", {divergences:,} divergent" if divergences else ""))

            with self._timed():
                seeded = seeds.points(start, rng) if seeds else []
                count = max(options.chains, _SCOUTS - len(seeded) if seeds else 0)
                starts = np.array([*seeded, *engine.first_points(self.target, start, count, rng)])
            so_far = self._pilots(starts, not init, report) if has_pilot else Chains(starts[:, None], {}, False)
            with self._timed():
                chains = engine.sample(self.target, so_far, options, self._tune, rng, report)
            if not chains.interrupted:
                report(total, int(np.sum(chains.stats.get("diverging", 0))))
        return chains

    def attrs(self, chains: Chains) -> dict[str, Any]:
        return {
            "tuning_steps": self._tune,
            "sampling_time": self._seconds,
            "non_centred": ", ".join(self._standardised),
            "target_accept": chains.target_accept,
            "steps_a_draw": chains.steps_a_draw,
        }

    def _pilots(self, starts: np.ndarray, may_scout: bool, report: Report) -> Chains:
        engine, first = self._engine, self.target
        so_far = self._pilot(engine.pilot, starts, report)
        points, ends = so_far.points.reshape(-1, first.size), so_far.points[:, -1]
        with self._timed(), np.errstate(all="ignore"):
            peaks = other_peaks(first, points) if may_scout else []
        starts = self._standardise(points, np.array([*ends, *peaks]))
        with self._timed():
            is_settled = self.target is first and not engine.needs_second_pilot(
                first, so_far.points, self._options, self._rng
            )
        again = partial(engine.second_pilot, earlier=points if self.target is first else None)
        return so_far if is_settled and not peaks else self._pilot(again, starts, report)

    def _pilot(self, run: Callable[..., Chains], starts: np.ndarray, report: Report) -> Chains:
        with self._timed():
            pilot = run(self.target, starts, self._options, self._rng, lambda done, divergences: report(0, 0))
            return good_chains(self.target, finished(pilot), self._options.chains)

    def _standardise(self, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Changes the target if some hierarchy gains by it, and gives the starts as the target has them."""
        centred, rng, passes = self.target, self._rng, self._passes
        evidence = Geometry(centred).evidence(points, rng) if centred.lowered.levels else {}
        entangled = entangled_evidence(centred, points, rng) if passes.entangled and not passes.stepped else {}
        if (passes := with_noise_forms(passes, entangled)) is self._passes:
            entangled = {}
        if not evidence and not entangled:
            return starts
        self._aim_at(lower(passes, evidence))
        moved = carried_over(centred, self.target, starts, rng)
        if not (possible := [point for point in moved if self.target.height(point) > -np.inf]):
            self.target = centred
            return starts
        changed = {owner_name(piece.node.name) for piece in (*evidence, *entangled)}
        self._standardised = [name for name in passes.plan.network.nodes if name in changed]
        return np.resize(possible, moved.shape)

    def _aim_at(self, lowered: Lowered) -> None:
        options, outputs = self._options, self._outputs
        self.target = Target(lowered)
        self.watched = list(dict.fromkeys(piece.node.name for piece in self._passes.sampled))
        # The sampler's own record holds the warm-up too, and is copied once.
        per_entry = options.chains * (2 * self._tune + 3 * options.draws)
        if not fits(outputs.numbers(options) + per_entry * self.target.size):
            self.target = Target(lowered, variables_behind(lowered, outputs.read))
            require_room(outputs.numbers(options) + per_entry * self.target.stored_size, outputs.cells, REMEDY)
            self.watched = [name for name in self.watched if name in outputs.read]

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds += time.perf_counter() - began
