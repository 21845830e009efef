"""The nodes that are left to be learned, and the regressions that `family=` can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.network.laws import Learn
from hydedsl.network.network import Network, Node

type Link = Callable[[np.ndarray], np.ndarray]

PREDICTOR, SCALE, SKEW, CUTPOINTS = "eta", "sigma", "skew", "cutpoints"
_STRAY_SPREADS = 1e4


def _same(values: np.ndarray) -> np.ndarray:
    return values


def _without_strays(values: np.ndarray) -> np.ndarray:
    """Heavy tails allow a value so far out that, in units of the spread with it, the others could not be told apart."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    reach = _STRAY_SPREADS * (upper - lower) or np.inf
    return values.clip(lower - reach, upper + reach)


def _unwrapped(angles: np.ndarray) -> np.ndarray:
    """Each within half a turn of their mean direction."""
    middle = np.angle(np.exp(1j * angles).sum())
    return middle + np.angle(np.exp(1j * (angles - middle)))


def _logit(chances: np.ndarray) -> np.ndarray:
    return np.log(chances) - np.log1p(-chances)


@dataclass(frozen=True)
class Form:
    """`law` is Hyde text in which `PREDICTOR` is the linear predictor, on the scale to which `link` takes values.

    `extras` are its other parameters, each with a typical value. All are positive but `SKEW` and `CUTPOINTS`;
    `SCALE` is on the predictor's scale, and its value is a multiple of the data's spread.
    """

    law: str
    link: Link = _same
    extras: Mapping[str, float] = field(default_factory=dict)


_SCALED = {SCALE: 1.0}

FORMS: dict[str, Form] = {
    "Normal": Form("Normal(eta, sigma)", extras=_SCALED),
    "LogNormal": Form("LogNormal(eta, sigma)", np.log, _SCALED),
    "StudentT": Form("StudentT(nu, eta, sigma)", _without_strays, {"nu": 5.0, **_SCALED}),
    "Cauchy": Form("Cauchy(eta, sigma)", _without_strays, _SCALED),
    "Laplace": Form("Laplace(eta, sigma)", extras=_SCALED),
    "Logistic": Form("Logistic(eta, sigma)", extras=_SCALED),
    "Gumbel": Form("Gumbel(eta, sigma)", extras=_SCALED),
    "SkewNormal": Form("SkewNormal(mu=eta, sigma=sigma, alpha=skew)", extras={**_SCALED, SKEW: 1.0}),
    "VonMises": Form("VonMises(eta, kappa)", _unwrapped, {"kappa": 1.0}),
    "HalfNormal": Form("HalfNormal(exp(eta))", np.log),
    "HalfStudentT": Form("HalfStudentT(nu, exp(eta))", np.log, {"nu": 5.0}),
    "HalfCauchy": Form("HalfCauchy(exp(eta))", np.log),
    "Exponential": Form("Exponential(1 / exp(eta))", np.log),
    "Gamma": Form("Gamma(shape, shape / exp(eta))", np.log, {"shape": 2.0}),
    "InverseGamma": Form("InverseGamma(shape, shape * exp(eta))", np.log, {"shape": 2.0}),
    "Weibull": Form("Weibull(shape, exp(eta))", np.log, {"shape": 1.0}),
    "ChiSquared": Form("ChiSquared(exp(eta))", np.log),
    "Beta": Form("Beta(precision * invlogit(eta), precision * (1 - invlogit(eta)))", _logit, {"precision": 5.0}),
    "Poisson": Form("Poisson(exp(eta))", np.log),
    "NegativeBinomial": Form("NegativeBinomial(exp(eta), alpha)", np.log, {"alpha": 2.0}),
    "Geometric": Form("Geometric(invlogit(eta))", lambda trials: _logit(1 / trials)),
    "Bernoulli": Form("Bernoulli(logit_p=eta)"),
    "Categorical": Form("Categorical(logit_p=eta)"),
    "OrderedLogistic": Form("OrderedLogistic(eta, cutpoints)", extras={CUTPOINTS: 1.0}),
}


def is_learned(node: Node) -> bool:
    return any(isinstance(line.law, Learn) for line in node.lines)


def learned_nodes(network: Network) -> list[Node]:
    return list(filter(is_learned, network.nodes.values()))


def open_labels(name: str) -> str:
    """The dimension that stands for a learned node's labels until data gives them, if the model reads it as text."""
    return f"labels of `{name}`"


def not_yet_learned(node: Node) -> InferenceError:
    hint = "use the model that `fit(data)` gives, or pass the result of `sample(data)` as `posterior=`"
    return InferenceError(f"`{node.name}` has yet to be learned", node.span, hint)
