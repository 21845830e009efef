"""Runs of whole numbers as views of one array, so that a run is known for one without reading a million entries."""

import weakref

import numpy as np


def _read_only(length: int) -> np.ndarray:
    numbers = np.arange(length)
    numbers.flags.writeable = False
    return numbers


_FEW = _read_only(4096)
_many = weakref.ref(_FEW)  # It lasts as long as its views, unless it is small enough to be kept.
_kept, _MOST_KEPT = _FEW, 2**21


def run(start: int, stop: int) -> np.ndarray:
    """`np.arange(start, stop)`, which cannot be written to."""
    global _many, _kept
    if start < 0:
        return np.arange(start, stop)
    numbers = _FEW if stop <= len(_FEW) else _many()
    if numbers is None or len(numbers) < stop:
        _many = weakref.ref(numbers := _read_only(stop + 64))
        _kept = numbers if stop <= _MOST_KEPT else _FEW
    return numbers[start : max(start, stop)]


def as_run(array: np.ndarray) -> range | None:
    """The entries, in order, if they are a view of a `run`."""
    base = array.base
    if base is None or not (base is _FEW or base is _many()) or not array.flags.c_contiguous or not array.size:
        return None
    return range(start := array.item(0), start + array.size)


def lies_within(codes: np.ndarray, length: int) -> bool:
    """Whether all are known, and are places along an axis of this length."""
    if found := as_run(codes):
        return found.stop <= length
    return not codes.size or bool(codes.min() >= 0 and codes.max() < length)


def moved_back(codes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    if steps.size == 1 and steps.ndim <= codes.ndim and (found := as_run(codes)):
        return run(found.start - steps.item(), found.stop - steps.item()).reshape(codes.shape)
    return codes - steps


def places_of(mask: np.ndarray) -> np.ndarray:
    """`np.flatnonzero`, as a run if it is one."""
    start, count = int(mask.argmax()), int(np.count_nonzero(mask))
    return run(start, start + count) if mask[start : start + count].all() else np.flatnonzero(mask)
