"""Runs nutpie's NUTS on a C function. All that hydedsl knows of nutpie's undocumented interface is in this module."""

import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow

from hydedsl.errors import InferenceError
from hydedsl.inference.mcmc.chains import Chain, Chains, Report, collect
from hydedsl.native.assembly import Function, Module, literal
from hydedsl.native.compiled import Density
from hydedsl.native.jit import load_module
from hydedsl.native.stretched import Stretched

_POLL_SECONDS = 0.1
_LOADING = threading.Lock()
# ArviZ's names for nutpie's statistics.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "energy_error": "energy_error",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class Run:
    """How to run chains, of whose points the first `stored` entries are kept. `settings` are nutpie's.

    Each draw is the last of `thin` steps, and the warm-up is longer by the root of that.
    """

    stored: int
    tune: int
    draws: int
    low_rank: bool
    settings: Mapping[str, Any]
    thin: int = 1

    def chains(
        self,
        density: Density | Stretched,
        starts: Sequence[np.ndarray],
        seeds: Sequence[int],
        cores: int,
        report: Report,
    ) -> Chains:
        """Each chain is a sampler of its own, so that it has its own start however many run at once."""
        library, stop = _sampler_library(), threading.Event()
        # Two threads may each compile a copier, so the one in use is kept alive with the function.
        recorder = density.engine if isinstance(density, Stretched) else _copier()
        functions = (
            library.LogpFunc(density.address, 0, density),
            library.ExpandFunc(len(starts[0]), self.stored, recorder.get_function_address("point"), 0, recorder),
        )
        progress = [[0, 0] for _ in starts]
        with ThreadPoolExecutor(cores) as pool:
            jobs = zip(starts, seeds, progress, strict=True)
            futures = [pool.submit(self._chain, library, functions, stop, *job) for job in jobs]
            try:
                while wait(futures, _POLL_SECONDS).not_done:
                    report(*map(sum, zip(*progress, strict=True)))
            except KeyboardInterrupt:
                stop.set()
            except BaseException:
                stop.set()
                raise
        return collect([chain for future in futures if (chain := future.result())], stop.is_set())

    def _chain(
        self, library: Any, functions: tuple, stop: threading.Event, start: np.ndarray, seed: int, progress: list[int]
    ) -> Chain | None:
        if stop.is_set():
            return None
        tune = max(round(self.tune * self.thin**0.5), 1)  # nutpie cannot do without.
        settings = (library.PyNutsSettings.LowRank if self.low_rank else library.PyNutsSettings.Diag)(seed)
        settings.update({"num_chains": 1, "num_tune": tune, "num_draws": self.draws * self.thin, **self.settings})
        sizes: dict[str, int] = {}
        variables = library.PyVariable.new_variables(["point"], ["float64"], [(self.stored,)], sizes, {})
        model = library.PyMcModel(*functions, variables, len(start), sizes, {}, lambda _: start, None)

        def note(chains: list[Any]) -> None:
            done = chains[0].finished_draws
            progress[:] = (
                min(done, tune) * self.tune // tune + max(0, done - tune) // self.thin,
                chains[0].divergences // self.thin,
            )

        quiet, rate = library.ProgressType.none(), round(1000 * _POLL_SECONDS)
        sampler = library.PySampler.from_pymc(settings, 1, model, quiet, note, rate, library.PyStorage.arrow())
        _finish(sampler, stop)
        for batches in zip(*sampler.take_results().get_arrow_trace(), strict=True):
            draws, statistics = (pyarrow.record_batch(batch)[tune:] for batch in batches)
            kept = slice(self.thin - 1, None, self.thin)
            stats = {ours: statistics[theirs].to_numpy(zero_copy_only=False)[kept] for theirs, ours in _STATS.items()}
            points = np.ascontiguousarray(draws["point"].flatten().to_numpy().reshape(-1, self.stored)[kept])
            progress[:] = self.tune + len(points), int(stats["diverging"].sum())
            return Chain(points, stats)
        return None


def _finish(sampler: Any, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            return sampler.wait(_POLL_SECONDS)
        except TimeoutError:
            continue
        except BaseException as failure:  # A panic in Rust is no Exception, and Ctrl-C does not come to this thread.
            hint = "check that every parameter has a proper prior, or pass starting values as `init=`"
            raise InferenceError(f"the sampler stopped: {str(failure).splitlines()[0]}", hint=hint) from None
    return sampler.abort()


@cache
def _sampler_library() -> Any:
    """nutpie's compiled sampler, without its Python package, which takes over a second to import ArviZ and numba."""
    name = "nutpie._lib"
    with _LOADING:  # Another thread would find the module before it is filled.
        if name not in sys.modules:
            package = importlib.util.find_spec("nutpie")
            assert package
            spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]


@cache
def _copier() -> Any:
    """The function by which nutpie records a draw. Nodes are computed later, and so not for the warm-up too."""
    module = Module()
    code = Function(module)
    parameters = _, count, point, record, _ = [code.fresh(kind) for kind in ("i64", "i64", "ptr", "ptr", "ptr")]
    code.copy(record, point, code.binary("mul", count, literal(8, "i64")))
    code.define("@point", parameters, literal(0, "i32"))
    return load_module(module)
