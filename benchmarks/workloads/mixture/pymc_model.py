import numpy as np
import pymc as pm


def build(y: np.ndarray, N: int, K: int) -> pm.Model:
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.full(K, 2))
        mu = pm.Normal(
            "mu", 0, 5, shape=K, transform=pm.distributions.transforms.ordered, initval=np.linspace(-2, 2, K)
        )
        sigma = pm.Deterministic("sigma", pm.math.sqrt(pm.InverseGamma("variance", 2, 1, shape=K)))
        pm.NormalMixture("y", w, mu, sigma, observed=y, shape=N)
    return model
