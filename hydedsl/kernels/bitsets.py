"""Counts rows by intersecting sets of them, 64 rows to a word."""

import numpy as np

from hydedsl.jit import Kernel, jitable

_BLOCK = 512  # Words at a time, so that every label's share of them stays in the cache.
_PAIRS, _FOURS, _BYTES, _LOWEST = (np.uint64(0x0101010101010101 * byte) for byte in (0x55, 0x33, 0x0F, 0x01))


@jitable
def _ones(word: np.uint64) -> np.uint64:
    """LLVM knows this idiom, and uses the processor's own instruction."""
    word = word - ((word >> np.uint64(1)) & _PAIRS)
    word = (word & _FOURS) + ((word >> np.uint64(2)) & _FOURS)
    return (((word + (word >> np.uint64(4))) & _BYTES) * _LOWEST) >> np.uint64(56)


@jitable
def _shared(these: np.ndarray, those: np.ndarray) -> int:
    total = np.uint64(0)
    for word in range(len(these)):
        total += _ones(these[word] & those[word])
    return np.int64(total)  # type: ignore[return-value]


@Kernel
def cross_counts(sets: np.ndarray, starts: np.ndarray, given: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """Adds to `out[combination of the given columns' labels, label of one of the others]`.

    Column `c` has the `sets` from `starts[c]` up to `starts[c + 1]`, and the last set holds every row.
    """
    room = np.empty(_BLOCK, np.uint64)
    for low in range(0, sets.shape[1], _BLOCK):
        high = min(low + _BLOCK, sets.shape[1])
        rows = room[: high - low]
        for combination in range(len(out)):
            every = sets[len(sets) - 1, low:high]
            for word in range(len(rows)):
                rows[word] = every[word]
            rest = combination
            for at in range(len(given) - 1, -1, -1):
                size = starts[given[at] + 1] - starts[given[at]]
                members = sets[starts[given[at]] + rest % size, low:high]
                rest //= size
                for word in range(len(rows)):
                    rows[word] &= members[word]
            total = _shared(rows, rows)
            place = 0
            for other in others:
                left = total
                for label in range(starts[other], starts[other + 1]):
                    is_rest = left == 0 or label == starts[other + 1] - 1
                    count = left if is_rest else _shared(rows, sets[label, low:high])
                    out[combination, place] += count
                    left -= count
                    place += 1
