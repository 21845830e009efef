import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def _kalman_step(seen, level, variance, drift_variance, noise_variance):
    gain = variance / (variance + noise_variance)
    return level + gain * (seen - level), gain * noise_variance + drift_variance


def build(y: np.ndarray, T: int) -> pm.Model:
    with pm.Model() as model:
        drift = pm.Deterministic("drift", pm.Gamma("drift_precision", 1, 0.01) ** -0.5)
        noise = pm.Deterministic("noise", pm.Gamma("noise_precision", 1, 0.1) ** -0.5)
        first = [pt.constant(0, dtype="float64"), pt.constant(100, dtype="float64")]
        later = pytensor.scan(_kalman_step, [pt.as_tensor(y[:-1])], first, [drift**2, noise**2], return_updates=False)
        levels, variances = (pt.concatenate([one[None], rest]) for one, rest in zip(first, later, strict=True))
        pm.Normal("y", levels, pt.sqrt(variances + noise**2), observed=y)
    return model
