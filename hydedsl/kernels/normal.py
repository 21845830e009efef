"""Normal log densities of a long series under a few laws, in one pass over their table."""

import numpy as np

from hydedsl.jit import Kernel


@Kernel
def normal_logs(values: np.ndarray, means: np.ndarray, scales: np.ndarray, peaks: np.ndarray, out: np.ndarray) -> None:
    """`out` is by law and value. The parameters are by law, and repeat along the values."""
    period = means.shape[1]
    for begin in range(0, len(values), period):
        some = values[begin : begin + period]
        for law in range(len(out)):
            mean, scale, peak, part = means[law], scales[law], peaks[law], out[law, begin : begin + period]
            for place in range(len(some)):
                part[place] = peak[place] - ((some[place] - mean[place]) * scale[place]) ** 2
