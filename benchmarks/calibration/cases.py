"""Small models, each with a simulator in NumPy and SciPy that shares nothing with hydedsl."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from benchmarks.jobs import Arrays

# The true values of the latent nodes, and the data.
type Simulated = tuple[Mapping[str, ArrayLike], Arrays]


@dataclass(frozen=True)
class Case:
    model: str
    simulate: Callable[[np.random.Generator], Simulated]
    # What is ranked, from the data and the nodes with draws along their first axis. The log likelihood is among them
    # because a sampler that ignored the data would rank every single node uniformly.
    quantities: Callable[[Arrays, Arrays], Arrays]
    method: str = "auto"


_MIXTURE = """
dim i
dim k = 2

w[:k] ~ Dirichlet(4)
mu[:k] ~ Ordered(Normal(0, 2))
sigma ~ LogNormal(0, 0.3)
z[i] in k ~ Categorical(w)
y[i] ~ Normal(mu[z[i]], sigma)
"""


def _simulate_mixture(rng: np.random.Generator) -> Simulated:
    w, mu, sigma = rng.dirichlet([4, 4]), np.sort(rng.normal(0, 2, 2)), rng.lognormal(0, 0.3)
    z = rng.choice([1, 2], 25, p=w)
    return {"w": w, "mu": mu, "sigma": sigma, "z": z}, {"y": rng.normal(mu[z - 1], sigma)}


def _of_mixture(nodes: Arrays, data: Arrays) -> Arrays:
    mu, sigma, z = nodes["mu"], nodes["sigma"], nodes["z"]
    means = np.where(z == 1, mu[:, :1], mu[:, 1:])
    return {
        "w[1]": nodes["w"][:, 0],
        "mu[1]": mu[:, 0],
        "mu[2]": mu[:, 1],
        "sigma": sigma,
        "z[1]": z[:, 0],
        "rows in part 1": (z == 1).sum(axis=1),
        "log likelihood": stats.norm.logpdf(data["y"], means, sigma[:, None]).sum(axis=1),
    }


_HIERARCHY = """
dim i
dim group
input group[i]

mu ~ Normal(0, 2)
tau ~ HalfNormal(1)
sigma ~ LogNormal(0, 0.3)
theta[group] ~ Normal(mu, tau)
y[i] ~ Normal(theta[group[i]], sigma)
"""
# The data says little about the first groups and much about the last.
_GROUP_SIZES = [1, 1, 2, 2, 4, 4, 10, 40]


def _simulate_hierarchy(rng: np.random.Generator) -> Simulated:
    mu, tau, sigma = rng.normal(0, 2), abs(rng.normal()), rng.lognormal(0, 0.3)
    theta = rng.normal(mu, tau, len(_GROUP_SIZES))
    code = np.repeat(np.arange(len(theta)), _GROUP_SIZES)
    data = {"group": code + 1, "y": rng.normal(theta[code], sigma)}
    return {"mu": mu, "tau": tau, "sigma": sigma, "theta": theta}, data


def _of_hierarchy(nodes: Arrays, data: Arrays) -> Arrays:
    theta, sigma = nodes["theta"], nodes["sigma"]
    return {
        "mu": nodes["mu"],
        "tau": nodes["tau"],
        "sigma": sigma,
        "theta[first]": theta[:, 0],
        "theta[last]": theta[:, -1],
        "log likelihood": stats.norm.logpdf(data["y"], theta[:, data["group"] - 1], sigma[:, None]).sum(axis=1),
    }


_N_MIXTURE = """
dim site
dim visit

rate ~ Gamma(8, 2)
p ~ Beta(6, 4)
N[site] ~ Poisson(rate)
y[site, visit] ~ Binomial(N[site], p)
"""
_SITES, _VISITS = 5, 3


def _simulate_n_mixture(rng: np.random.Generator) -> Simulated:
    rate, p = rng.gamma(8, 1 / 2), rng.beta(6, 4)
    N = rng.poisson(rate, _SITES)
    return {"rate": rate, "p": p, "N": N}, {"y": rng.binomial(N[:, None], p, (_SITES, _VISITS))}


def _of_n_mixture(nodes: Arrays, data: Arrays) -> Arrays:
    N, p = nodes["N"], nodes["p"]
    return {
        "rate": nodes["rate"],
        "p": p,
        "N[1]": N[:, 0],
        "sum(N)": N.sum(axis=1),
        "log likelihood": stats.binom.logpmf(data["y"], N[..., None], p[:, None, None]).sum(axis=(1, 2)),
    }


_n_mixture = Case(_N_MIXTURE, _simulate_n_mixture, _of_n_mixture)
CASES = {
    "mixture": Case(_MIXTURE, _simulate_mixture, _of_mixture),
    "hierarchy": Case(_HIERARCHY, _simulate_hierarchy, _of_hierarchy),
    "n-mixture": _n_mixture,
    "n-mixture-compound": replace(_n_mixture, method="compound"),
}
