"""One gradient of the same model: hydedsl's machine code against PyTensor's numba function, as nutpie compiles it."""

import ctypes
import math
import time
from typing import Any

import numba
import numpy as np
import nutpie

from benchmarks.bench import Bench, note
from benchmarks.engines import HYDEDSL, PYMC
from benchmarks.jobs import Job
from benchmarks.markdown import figure, ratio, section
from benchmarks.measures.internals import compile_plan, plan_of

_BATCHES, _BATCH_SECONDS = 7, 0.1
# nutpie's signature: the size, the point, the gradient, the value and the user's data.
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 5)


def report(bench: Bench) -> str:
    rows = []
    for workload in bench.workloads if PYMC in bench.peers else []:
        note(f"gradients of {workload.name}")
        ours, theirs = bench.call(f"{__name__}:time_gradients", workload.job(HYDEDSL, bench.seed)).value
        rows.append(
            [workload.name, figure(1e6 * ours), figure(1e6 * theirs), ratio(theirs / ours, workload.gradient_target)]
        )
    return section("One gradient, microseconds", ["Workload", HYDEDSL.name, "PyTensor", "Faster"], rows)


def time_gradients(job: Job) -> tuple[float, float]:
    target, address = compile_plan(plan_of(job))
    model = target.model  # As the compiler has rewritten it, so that both sides compute the same function.
    compiled = nutpie.compile_pymc_model(model)

    point = np.random.default_rng(job.seed).uniform(-0.5, 0.5, target.size)
    spans = {variable.name: span for variable, span in zip(target.variables, target.spans, strict=True)}
    their_order = np.r_[*(spans[variable.name] for variable in model.value_vars)]
    ours = _Caller(address, 0, point)
    theirs = _Caller(compiled.compiled_logp_func.address, compiled.user_data.ctypes.data, point[their_order])

    # They take turns, so that a busy spell of the machine falls on both.
    best = np.min([[ours.time_batch(), theirs.time_batch()] for _ in range(_BATCHES)], axis=0)
    np.testing.assert_allclose(ours.value, theirs.value, rtol=1e-8)
    np.testing.assert_allclose(ours.gradient[their_order], theirs.gradient, rtol=1e-6, atol=1e-6)
    return float(best[0]), float(best[1])


class _Caller:
    """Calls a log density from a compiled loop, so that Python's overhead is not measured."""

    def __init__(self, address: int, user_data: int, point: np.ndarray) -> None:
        self.point, self.gradient, self.value = point, np.empty_like(point), np.empty(1)
        pointers = [array.ctypes.data for array in (self.point, self.gradient, self.value)]
        self._function, self._arguments = _C_FUNCTION(address), (len(point), *pointers, user_data)
        self._seconds_each(1)  # Compiles the loop.
        self._count = math.ceil(_BATCH_SECONDS / self._seconds_each(100))

    def time_batch(self) -> float:
        return self._seconds_each(self._count)

    def _seconds_each(self, count: int) -> float:
        began = time.perf_counter()
        _call_repeatedly(self._function, self._arguments, count)
        return (time.perf_counter() - began) / count


@numba.njit
def _call_repeatedly(function: Any, arguments: tuple[int, ...], count: int) -> None:
    for _ in range(count):
        function(*arguments)
