import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def build(y: np.ndarray, T: int, K: int) -> pm.Model:
    with pm.Model() as model:
        A = pm.Dirichlet("A", np.ones(K), shape=(K, K))
        pm.Deterministic("stay", pt.diagonal(A))
        mu = pm.Normal(
            "mu", 0, 5, shape=K, transform=pm.distributions.transforms.ordered, initval=np.linspace(-2, 2, K)
        )
        sigma = pm.Deterministic("sigma", pm.math.sqrt(pm.InverseGamma("variance", 2, 1, shape=K)))
        emissions = pm.logp(pm.Normal.dist(mu, sigma), y[:, None])
        forward = pytensor.scan(
            lambda emission, before, logs: pt.logsumexp(before[:, None] + logs, axis=0) + emission,
            sequences=[emissions[1:]],
            outputs_info=[emissions[0] - np.log(K)],
            non_sequences=[pt.log(A)],
            return_updates=False,
        )
        pm.Potential("y", pt.logsumexp(forward[-1]))
    return model
