import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(ringed: np.ndarray, seen: np.ndarray, N: int, T: int) -> pm.Model:
    # The states are summed out, and the histories are reduced to counts.
    year = np.arange(1, T + 1)
    last = np.maximum(ringed, (seen * year).max(axis=1))
    survived, found = ((year > ringed[:, None]) & (year <= last[:, None])).sum(axis=0), seen.sum(axis=0)
    with pm.Model() as model:
        survival, detection = (pm.Beta(name, 2, 2, shape=T) for name in ("survival", "detection"))
        never_again = [pt.ones(())]
        for t in range(T - 1, 0, -1):
            never_again.insert(0, 1 - survival[t] + survival[t] * (1 - detection[t]) * never_again[0])
        known = survived * pt.log(survival) + found * pt.log(detection) + (survived - found) * pt.log1p(-detection)
        pm.Potential("seen", known + np.bincount(last - 1, minlength=T) * pt.log(pt.stack(never_again)))
    return model
