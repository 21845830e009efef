"""Inverts many small precisions side by side. For each alone, LAPACK's call would outweigh its work."""

import numpy as np

from hydedsl.jit import Kernel

_ABREAST = 32


def _invert(bends: np.ndarray, covariances: np.ndarray, log_sds: np.ndarray) -> bool:
    """By the sweep operator, on lower triangles. It fails if one has no peak."""
    count, width, _ = bends.shape
    lower, column, scale = np.empty((width, width, _ABREAST)), np.empty((width, _ABREAST)), np.empty(_ABREAST)
    for start in range(0, count, _ABREAST):
        for lane in range(_ABREAST):
            own = min(start + lane, count - 1)
            for one in range(width):
                for other in range(one + 1):
                    lower[one, other, lane] = -bends[own, one, other] - bends[own, other, one]
        for pivot in range(width):
            for lane in range(_ABREAST):
                if not lower[pivot, pivot, lane] > 0:
                    return False
                scale[lane] = 1 / lower[pivot, pivot, lane]
            for lane in range(min(_ABREAST, count - start)):
                log_sds[start + lane] += np.log(scale[lane]) / 2
            for one in range(width):
                for lane in range(_ABREAST):
                    column[one, lane] = lower[max(one, pivot), min(one, pivot), lane]
            for one in range(width):
                for other in range(one + 1):
                    for lane in range(_ABREAST):
                        lower[one, other, lane] -= column[one, lane] * scale[lane] * column[other, lane]
            for one in range(width):
                for lane in range(_ABREAST):
                    lower[max(one, pivot), min(one, pivot), lane] = column[one, lane] * scale[lane]
            for lane in range(_ABREAST):
                lower[pivot, pivot, lane] = -scale[lane]
        for lane in range(min(_ABREAST, count - start)):
            for one in range(width):
                for other in range(width):
                    covariances[start + lane, one, other] = -lower[max(one, other), min(one, other), lane]
    return True


invert = Kernel(_invert)
