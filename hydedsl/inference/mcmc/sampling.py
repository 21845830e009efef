"""From a plan to a posterior: chooses the method, runs it, and checks the run."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from hydedsl.errors import InferenceError, listing
from hydedsl.inference.mcmc import compound, nuts
from hydedsl.inference.mcmc.chains import Chains
from hydedsl.inference.mcmc.geometry import Geometry, carried_over
from hydedsl.inference.mcmc.modes import good_draws
from hydedsl.inference.mcmc.outputs import Outputs
from hydedsl.inference.mcmc.progress import Report, progress_bar
from hydedsl.inference.mcmc.seeding import Seeds
from hydedsl.inference.mcmc.start import Start, require_possible
from hydedsl.inference.mcmc.target import Target, variables_behind
from hydedsl.inference.memory import fits, require_room
from hydedsl.inference.options import Options
from hydedsl.lowering.lower import Lowered, lower
from hydedsl.plan import Plan
from hydedsl.plan.passes import Passes, run_passes
from hydedsl.results.convergence import check_convergence
from hydedsl.results.tree import posterior_tree

_ENGINES: dict[str, Any] = {"nuts": nuts, "compound": compound}
_SCOUTS = 8
_REMEDY = "name the nodes that you need with `keep=`, or ask for fewer `draws`"


def choose_method(passes: Passes, wish: str) -> str:
    if not passes.sampled:
        return "direct" if passes.conjugate or passes.taken else "forward"
    if wish == "nuts" and passes.stepped:
        names = listing(f"`{name}`" for name in passes.stepped)
        message = f"NUTS cannot sample discrete cells, and those of {names} cannot be summed out"
        raise InferenceError(message, hint='leave `method` out, or use "compound"')
    return "compound" if passes.stepped or wish == "compound" else "nuts"


def describe_method(passes: Passes) -> str:
    """What `sample` would do by default, for `explain`."""
    if (method := choose_method(passes, "auto")) == "forward":
        return "Independent draws, parents first, since no observed cell depends on a latent one"
    if method == "direct":
        return "Independent draws from the exact posterior"
    target = Target(lower(passes))
    obstacle = target.density.obstacle
    code = f"compiled by numba, which takes longer, because of {obstacle}" if obstacle else "compiled to machine code"
    steps = f"Gibbs steps for {listing(passes.stepped)}" if passes.stepped else ""
    parts = [f"NUTS over {target.smooth_size:,} numbers" * bool(target.smooth_size), steps]
    return f"{', in turn with '.join(filter(None, parts))}; the log density is {code}"


def sample(
    plan: Plan,
    options: Options,
    keep: Sequence[str] | None,
    init: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    source: str,
) -> xr.DataTree:
    passes = run_passes(plan, sum_out=options.method != "compound", conjugacy=options.method == "auto")
    method, outputs = choose_method(passes, options.method), Outputs(passes.plan, plan.unsettled, keep)
    require_room(outputs.numbers(options), outputs.cells, _REMEDY)
    sampler_rng, later_rng = rng.spawn(2)
    attrs: dict[str, Any] = {"method": method, "source": source}
    target: Target | None
    if passes.sampled:
        run = _Run(passes, _ENGINES[method], options, outputs, sampler_rng)
        chains = run.chains(init)
        target, watched = run.target, run.watched
        attrs |= run.attrs() | {"target_accept": chains.target_accept}
    else:
        target, watched = require_possible(Target(lower(passes))) if passes.taken else None, list[str]()
        stats = {"diverging": np.zeros((options.chains, options.draws), bool)} if method == "direct" else {}
        chains = Chains(np.empty((options.chains, options.draws, 0)), stats, interrupted=False)
        attrs |= {"tuning_steps": 0, "sampling_time": 0.0} if method == "direct" else {}
    draws = outputs.draws(target, chains.points, watched, later_rng)
    attrs |= check_convergence(passes, {name: draws[name] for name in watched}, chains.stats, chains.interrupted)
    return posterior_tree(plan, {name: draws[name] for name in outputs.kept}, chains.stats, attrs)


class _Run:
    """Up to two pilot runs, which are discarded, and then the one that is reported."""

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
        with progress_bar(total, options.progress) as report:
            with self._timed():
                seeded = seeds.points(start, rng) if seeds else []
                count = max(options.chains, _SCOUTS - len(seeded) if seeds else 0)
                so_far = np.array([*seeded, *engine.first_points(self.target, start, count, rng)])[:, None]
            if has_pilot:
                so_far = self._pilot(so_far[:, -1], report)
                if self.target.lowered.levels:
                    so_far = self._standardise(so_far, report)
            with self._timed():
                chains = engine.sample(self.target, so_far, options, self._tune, rng, report)
            if not chains.interrupted:
                report(total, int(np.sum(chains.stats.get("diverging", 0))))
        return chains

    def attrs(self) -> dict[str, Any]:
        return {
            "tuning_steps": self._tune,
            "sampling_time": self._seconds,
            "non_centred": ", ".join(self._standardised),
        }

    def _pilot(self, starts: np.ndarray, report: Report) -> np.ndarray:
        with self._timed():
            pilot = self._engine.pilot(self.target, starts, self._options, self._rng, lambda done, bad: report(0, 0))
            if pilot.interrupted:
                raise KeyboardInterrupt
            return good_draws(self.target, pilot, self._options.chains)

    def _standardise(self, so_far: np.ndarray, report: Report) -> np.ndarray:
        centred = self.target
        if not (evidence := Geometry(centred).evidence(so_far.reshape(-1, centred.size), self._rng)):
            return so_far
        self._aim_at(lower(self._passes, evidence))
        starts = np.array([carried_over(centred, self.target, point) for point in so_far[:, -1]])
        if not all(self.target.height(point) > -np.inf for point in starts):
            self.target = centred
            return so_far
        self._standardised = list(dict.fromkeys(piece.node.name for piece in reversed(evidence)))
        return self._pilot(starts, report)

    def _aim_at(self, lowered: Lowered) -> None:
        """Also sets the nodes whose convergence is checked: all sampled ones, if their draws fit in memory."""
        options, outputs = self._options, self._outputs
        self.target, self.watched = (
            Target(lowered),
            list(dict.fromkeys(piece.node.name for piece in self._passes.sampled)),
        )
        # The sampler's own record holds the warm-up too, and is copied once.
        per_entry = options.chains * (2 * self._tune + 3 * options.draws)
        if not fits(outputs.numbers(options) + per_entry * self.target.size):
            self.target = Target(lowered, variables_behind(lowered, outputs.read))
            require_room(outputs.numbers(options) + per_entry * self.target.stored_size, outputs.cells, _REMEDY)
            self.watched = [name for name in self.watched if name in outputs.read]

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds += time.perf_counter() - began
