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


def is_counted(array: np.ndarray) -> bool:
    """Whether it is a view of a `run`, so that its entries are evenly spaced along each axis."""
    return array.base is not None and (array.base is _FEW or array.base is _many()) and bool(array.size)


def as_run(array: np.ndarray) -> range | None:
    """The entries, in order, if they are a view of a `run`."""
    return range(start := array.item(0), start + array.size) if is_counted(array) and array.flags.c_contiguous else None


def spacings(array: np.ndarray) -> list[int]:
    """Of one that `is_counted`, along each axis."""
    return [stride // array.itemsize * (length > 1) for stride, length in zip(array.strides, array.shape, strict=True)]


def lies_within(codes: np.ndarray, length: int) -> bool:
    """Whether all are known, and are places along an axis of this length."""
    if found := as_run(codes):
        return found.stop <= length
    return not codes.size or bool(codes.min() >= 0 and codes.max() < length)


def moved_back(codes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Those of `x[t - k]` stay a view, and do not take the room of a column for each `k`."""
    if not is_counted(codes) or steps.ndim > codes.ndim:
        return codes - steps
    if steps.size == 1 and (found := as_run(codes)):
        return run(found.start - steps.item(), found.stop - steps.item()).reshape(codes.shape)
    gaps, shape = np.unique(np.diff(steps.ravel())), np.broadcast_shapes(codes.shape, steps.shape)
    if len(gaps) > 1 or steps.size != max((1, *steps.shape)) or codes.min() < steps.max():
        return codes - steps
    lengths = (1,) * (codes.ndim - steps.ndim) + steps.shape
    own = [step - int(gaps.sum()) * (length > 1) for step, length in zip(spacings(codes), lengths, strict=True)]
    numbers, size = run(0, codes.max() - steps.min() + 1), codes.itemsize
    return np.ndarray(shape, codes.dtype, numbers, (codes.item(0) - steps.item(0)) * size, [n * size for n in own])


def places_of(mask: np.ndarray) -> np.ndarray:
    """`np.flatnonzero`, as a run if it is one."""
    start, count = int(mask.argmax()), int(np.count_nonzero(mask))
    return run(start, start + count) if mask[start : start + count].all() else np.flatnonzero(mask)
