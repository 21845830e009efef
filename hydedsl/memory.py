"""How much memory is free, and errors in place of running out of it."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import FunctionType

from hydedsl.errors import HydeError, InferenceError, Span

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_WORTH_CHECKING = 2**26
_M_ARENA_MAX = -8


def free_bytes() -> int:
    import psutil

    used, room = psutil.Process().memory_info(), [psutil.virtual_memory().available]
    # A container, or `ulimit`, may allow less than the machine has.
    with suppress(OSError, ValueError):
        room.append(int(_CGROUP_LIMIT.read_text()) - used.rss)
    if cap := _address_cap():
        room.append(cap - used.vms)
    return min(room)


def _address_cap() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if cap == resource.RLIM_INFINITY else cap


def spare_addresses() -> None:
    """`ulimit -v` counts what is only reserved: 1 GB by Arrow's allocator, and 64 MB by glibc's for each thread."""
    if _address_cap():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        with suppress(AttributeError):  # It is not glibc.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def require_memory(
    size: float, error: type[HydeError], what: str, place: Span | str | None, hint: str | None = None
) -> None:
    """`size` is about the fewest bytes that `what` could take."""
    if size > _WORTH_CHECKING and size > (free := free_bytes()):
        raise error(f"{what} would take {size / 1e9:,.1f} GB or more, and {free / 1e9:,.1f} GB is free", place, hint)


def within_memory[**P, R](call: Callable[P, R]) -> Callable[P, R]:
    """For what the checks beforehand let through."""

    @wraps(call)
    def guarded(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            return call(*arguments, **options)
        except MemoryError:
            pass  # The error is raised once this one's traceback is gone, and with it the memory that it holds.
        raise InferenceError("there is not enough memory for this", hint="use a smaller model or less data")

    return guarded


def methods_within_memory[T: type](kind: T) -> T:
    for name, method in list(vars(kind).items()):
        if isinstance(method, FunctionType) and not name.startswith("_"):
            setattr(kind, name, within_memory(method))
    return kind
