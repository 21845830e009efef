"""Scratch memory. Each call has its own, so that any number of threads can share the code."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hydedsl.native.assembly import Function, Register, literal, pointer

_MOST_STACK = 32 * 1024
_MOST_HEAP = 4 * 1024 * 1024
_CACHE_LINE = 64
_NULL = Register("null", "ptr")


class Scratch:
    """It must live as long as the code that it was written into."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._spares = np.zeros(64, np.uintp)

    @contextmanager
    def taken(self, code: Function) -> Iterator[Register]:
        """The start of the memory, for the code that is written within."""
        if self._size <= _MOST_STACK:
            yield code.emit(f"alloca i8, i64 {self._size}, align {_CACHE_LINE}", "ptr")
            return
        # `malloc` gives large blocks back to the system, and faulting them in again takes longer than the arithmetic.
        is_kept = self._size > _MOST_HEAP
        spare = self._exchanged(code, _NULL) if is_kept else _NULL
        size = literal(self._size + _CACHE_LINE, "i64")
        is_lacking = code.binary("icmp eq", spare, _NULL)
        block = code.either(is_lacking, lambda: code.external("malloc", [size], "ptr"), lambda: spare)
        past = code.offset(block, "i8", literal(_CACHE_LINE - 1, "i64"))
        yield code.external("llvm.ptrmask.p0.i64", [past, literal(-_CACHE_LINE, "i64")], "ptr")
        _free(code, self._exchanged(code, block) if is_kept else block)

    def release(self, code: Function) -> tuple[list[Register], None]:
        """Writes a function that frees the blocks kept for later calls."""
        with code.loop(literal(self._spares.size, "i64")) as index:
            _free(code, self._swap(code, index, _NULL))
        return [], None

    def _exchanged(self, code: Function, given: Register) -> Register:
        """Swaps a block, or none, with each spare in turn until it holds the opposite. Gives what it then holds."""
        held, out, going = code.phi(given), code.label(), code.label()
        wanted = "ne" if given is _NULL else "eq"
        with code.loop(literal(self._spares.size, "i64"), phis=[held]) as index:
            held.following = self._swap(code, index, held.current)
            code.branch(out, code.binary(f"icmp {wanted}", held.following, _NULL), going)
            code.enter(going)
        code.branch(out)
        code.enter(out)
        return held.following

    def _swap(self, code: Function, index: Register, block: Register) -> Register:
        slot = code.offset(pointer(self._spares.ctypes.data), "ptr", index)
        return code.emit(f"atomicrmw xchg {slot}, {block} acq_rel", "ptr")


def _free(code: Function, block: Register) -> None:
    code.module.declarations["free"] = "declare void @free(ptr)"
    code.run("@free", [block])
