"""Eight floats that kernels add and multiply at once. In machine code they are one vector, and here an array.

LLVM makes poor vector code of loops whose length is short and not known. `numba_bridge` gives these their meaning.
"""

import numpy as np

LANES = 8


def lanes_at(array: np.ndarray, start: int) -> np.ndarray:
    """Of a flat array, which must reach that far."""
    return array[start : start + LANES]


def set_lanes(array: np.ndarray, start: int, lanes: np.ndarray) -> None:
    array[start : start + LANES] = lanes


def in_each_lane(number: float) -> np.ndarray:
    return np.full(LANES, number, float)


def where_greater(left: np.ndarray, right: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(left > right, yes, no)
