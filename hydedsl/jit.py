"""Loops on bare arrays, which run as plain Python until it pays to have numba compile them.

numba takes seconds for a kernel, once after installing, and 0.3 s in each process. A small question need not wait.
"""

import ctypes
import sys
import threading
import time
import zlib
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

_MOST_WORK_IN_PYTHON = 20_000
_MOST_SECONDS_IN_PYTHON = 0.1
_KERNELS = ("hydedsl.elimination", "hydedsl.kernels")

_unregistered: list[tuple[Callable, dict[str, bool]]] = []
_lock = threading.Lock()


def jitable[F: Callable](function: F) -> F:
    """Marks a function that kernels call. It stays an ordinary function."""
    _unregistered.append((function, {}))
    return function


def inlined[F: Callable](function: F) -> F:
    """Marks one that is handed many arrays and makes none. Passing them and counting references would outweigh it."""
    _unregistered.append((function, {"_nrt": False, "forceinline": True}))
    return function


def in_registers(like: Any, room: np.ndarray) -> np.ndarray:
    """`room` for as many floats as `like` has entries. For a tuple, machine code keeps them in registers instead."""
    return room


@cache
def _helper_options() -> dict[str, Any]:
    from hydedsl.numba_bridge import HelperCompiler, keep_in_registers

    keep_in_registers(in_registers)
    return {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": HelperCompiler}


class Kernel:
    """Called with the job's `work`, about how many entries it will touch, and then the function's arguments."""

    def __init__(self, function: Callable) -> None:
        self.function = function
        self.compiled: Callable | None = None
        self._seconds_in_python = 0.0

    def __call__(self, work: float, *args: Any) -> Any:
        if self.compiled:
            return self.compiled(*args)
        if work > _MOST_WORK_IN_PYTHON or self._seconds_in_python > _MOST_SECONDS_IN_PYTHON:
            return self.compile()(*args)
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            result = self.function(*args)
        self._seconds_in_python += time.perf_counter() - began
        return result

    def compile(self) -> Callable:
        import numba

        self.compiled = self._cached(self.function, partial(numba.njit, nogil=True))
        return self.compiled

    @property
    def address(self) -> int:
        """For a `jitable` kernel of settings, inputs and results: a C function like those of `native.routines`."""
        return self._c_function.address

    @cached_property
    def _c_function(self) -> Any:
        import numba

        # numba keys its cache by the pickle of what `entry` closes over. A named function's never changes.
        function = self.function

        def entry(split: int, end: int, room: int, out: Any, _a: int, _b: int, given: Any, _c: int, _d: int) -> None:
            inputs = numba.carray(given, (end,))
            function(inputs[:split], inputs[split:], numba.carray(out, (room,)))

        matrix = "CPointer(float64), int64, int64"
        return self._cached(entry, partial(numba.cfunc, f"void(int64, int64, int64, {matrix}, {matrix})"))

    def _cached(self, function: Callable, decorator: Callable) -> Any:
        import numba.extending

        with _lock:
            shared = _helper_options()
            while _unregistered:
                helper, options = _unregistered.pop()
                numba.extending.register_jitable(**shared, **options)(helper)
            # numba's cache only notices a change in the kernel's own file, so the name carries those of the others.
            function = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
            function.__qualname__ = f"{self.function.__name__}_{function.__name__}_{_fingerprint(self.function)}"
            try:
                return decorator(cache=True, error_model="numpy")(function)
            except RuntimeError:  # There is no folder that numba may write to.
                return decorator(error_model="numpy")(function)


class FlatKernel(Kernel):
    """It takes the three arrays of `address`. Python calls that code too, which counts no references to arrays."""

    def compile(self) -> Callable:
        whole, matrix = ctypes.c_int64, (ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        function = ctypes.CFUNCTYPE(None, whole, whole, whole, *matrix, *matrix)(self.address)

        def call(settings: np.ndarray, given: np.ndarray, results: np.ndarray) -> None:
            inputs = np.concatenate([settings, given])
            function(len(settings), len(inputs), len(results), results.ctypes.data, 0, 0, inputs.ctypes.data, 0, 0)

        self.compiled = call
        return call


def _fingerprint(kernel: Callable) -> str:
    """Of the kernels' modules that it can reach through its imports."""
    modules, pending = set(), [kernel.__module__]
    while pending:
        if (name := pending.pop()) not in modules and (name == kernel.__module__ or name.startswith(_KERNELS)):
            modules.add(name)
            pending += [getattr(each, "__module__", None) or "" for each in vars(sys.modules[name]).values()]
    sources = [Path(str(sys.modules[name].__file__)) for name in sorted(modules)]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"
