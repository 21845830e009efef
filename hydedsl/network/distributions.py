"""The table of distributions, which the checker, the engines, the reference page and the tests all read."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy import inf

from hydedsl.network.arrays import Array, over_entries
from hydedsl.network.functions import FUNCTIONS, ROOT


@dataclass(frozen=True)
class Constraint:
    """What a parameter must be. `holds` judges each entry, vector or matrix (`rank` 0, 1, 2) of an array.

    Those of rank 0 only compare, so they also judge symbolic arrays.
    """

    words: str
    holds: Callable[[np.ndarray], np.ndarray]
    rank: int = 0


def _is_whole(x: Array) -> Array:
    return (abs(x) < inf) & (FUNCTIONS["floor"](x) >= x)


def _is_simplex(x: np.ndarray) -> np.ndarray:
    return (over_entries("min", x) >= 0) & (abs(over_entries("sum", x) - 1) <= PROBABILITY_SLACK + 1e-12)


def _is_covariance(x: np.ndarray) -> np.ndarray:
    symmetric = np.isclose(x, np.swapaxes(x, -1, -2)).all((-2, -1))
    return symmetric & np.isfinite(FUNCTIONS["cholesky"](x)).all((-2, -1))


def _is_factor(x: np.ndarray) -> np.ndarray:
    return (np.triu(x, 1) == 0).all((-2, -1)) & (np.diagonal(x, 0, -2, -1) > 0).all(-1)


PROBABILITY_SLACK = 0.001

REAL = Constraint("a finite number", lambda x: abs(x) < inf)
POSITIVE = Constraint("above 0", lambda x: (x > 0) & (x < inf))
NON_NEGATIVE = Constraint("at least 0", lambda x: (x >= 0) & (x < inf))
PROBABILITY = Constraint("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
WHOLE = Constraint("a whole number", _is_whole)
COUNT = Constraint("a whole number, at least 0", lambda x: _is_whole(x) & (x >= 0))
LOG_ODDS = Constraint("a number", lambda x: x <= inf)
REALS = Constraint("a vector of finite numbers", lambda x: np.isfinite(x).all(-1), 1)
LOG_WEIGHTS = Constraint("a vector of numbers", lambda x: np.isfinite(over_entries("max", x)), 1)
POSITIVES = Constraint("a vector of numbers above 0", lambda x: POSITIVE.holds(x).all(-1), 1)
INCREASING = Constraint("an increasing vector", lambda x: (np.diff(x) > 0).all(-1), 1)
SIMPLEX = Constraint("probabilities that sum to 1", _is_simplex, 1)
COVARIANCE = Constraint("a symmetric, positive definite matrix", _is_covariance, 2)
FACTOR = Constraint("a lower triangular matrix with a positive diagonal", _is_factor, 2)


@dataclass(frozen=True)
class Parameter:
    """`example` is valid beside the examples of the family's other parameters; it stands in where a branch is idle."""

    name: str
    constraint: Constraint
    example: float = 1.0

    def example_for(self, shape: tuple[int, ...]) -> np.ndarray:
        """A valid value to stand in for an array of this shape."""
        if self.constraint.rank == 2:
            return np.eye(shape[-1])
        if self.constraint.rank == 1:
            rising = np.arange(1.0, shape[-1] + 1)
            return rising / rising.sum()
        return np.array(float(self.example))


@dataclass(frozen=True)
class Relation:
    """What several scalar parameters must satisfy together."""

    names: tuple[str, ...]
    words: str
    holds: Callable[..., np.ndarray]


class Shape(Enum):
    """What a value is, beyond the bounds on its entries."""

    SCALAR = "a number"
    CATEGORY = "a label"
    VECTOR = "a vector"
    SIMPLEX = "a vector that sums to 1"
    COUNTS = "a vector of counts that sum to n"
    COVARIANCE = "a positive definite matrix"
    CORRELATION = "a correlation matrix"


@dataclass(frozen=True)
class Family:
    """A distribution. Its name and its parameters' names are PyMC's, after `standard_form`.

    `forms` are the sets of parameters that it takes; the first may be given by position unless `keywords_only`.
    `lower` and `upper` bound its values: each is a number or a parameter's name, and `is_open` excludes them.
    `centre` gives a typical value from the standard parameters, at which a sampler can start.
    """

    name: str
    forms: tuple[tuple[Parameter, ...], ...]
    centre: Callable[..., Array]
    lower: float | str = -inf
    upper: float | str = inf
    is_open: bool = False
    discrete: bool = False
    shape: Shape = Shape.SCALAR
    keywords_only: bool = False
    has_cdf: bool = True  # Only these can be truncated or censored.
    proper: bool = True
    relation: Relation | None = None

    @property
    def rank(self) -> int:
        """The number of axes of one value."""
        if self.shape in (Shape.SCALAR, Shape.CATEGORY):
            return 0
        return 2 if self.shape in (Shape.COVARIANCE, Shape.CORRELATION) else 1

    def parameter(self, name: str) -> Parameter:
        return next(parameter for form in self.forms for parameter in form if parameter.name == name)

    def standard_form(self, given: Mapping[str, Array]) -> dict[str, Array]:
        """The parameters with `tau`, `var` or `log_tau` as `sigma`, and `logit_p` as `p`."""
        standard = {}
        for name, value in given.items():
            if name in _AS_SIGMA and not self.rank:
                standard["sigma"] = _AS_SIGMA[name](value)
            elif name == "logit_p":
                standard["p"] = FUNCTIONS["softmax" if self.shape is Shape.CATEGORY else "invlogit"](value)
            else:
                standard[name] = value
        return standard


_AS_SIGMA: dict[str, Callable[[Array], Array]] = {
    "var": ROOT,
    "tau": lambda tau: FUNCTIONS["/"](np.float64(1), ROOT(tau)),
    "log_tau": lambda log_tau: FUNCTIONS["exp"](np.float64(-0.5) * log_tau),
}

type _Forms = tuple[tuple[Parameter, ...], ...]


def _form(**constraints: Constraint | tuple[Constraint, float]) -> _Forms:
    return (tuple(Parameter(name, *(c if isinstance(c, tuple) else (c,))) for name, c in constraints.items()),)


def _scaled(**constraints: Constraint | tuple[Constraint, float]) -> _Forms:
    """A form with `sigma`, and the three in which something else stands for it."""
    [form] = _form(**constraints)
    others = Parameter("tau", POSITIVE, 16), Parameter("var", POSITIVE, 0.0625), Parameter("log_tau", REAL, 3)
    return form, *(tuple(other if each.name == "sigma" else each for each in form) for other in others)


def _cutpoint_centre(eta: Array, cutpoints: Array) -> Array:
    return (cutpoints < eta[..., None]).sum(-1)


def _counts_centre(n: Array, p: Array) -> Array:
    return np.diff(np.round(np.cumsum(p, -1) * n[..., None]), prepend=0)


_CHANCE = (PROBABILITY, 0.5)
_ORDERED_BOUNDS = Relation(("lower", "upper"), "`lower` must be below `upper`", operator.lt)

_CONTINUOUS = (
    Family("Normal", _scaled(mu=REAL, sigma=POSITIVE), lambda mu, sigma: mu),
    Family("HalfNormal", _scaled(sigma=POSITIVE), lambda sigma: sigma, lower=0),
    Family("LogNormal", _scaled(mu=REAL, sigma=POSITIVE), lambda mu, sigma: np.exp(mu), lower=0, is_open=True),
    Family("StudentT", _scaled(nu=POSITIVE, mu=REAL, sigma=POSITIVE), lambda nu, mu, sigma: mu),
    Family("HalfStudentT", _scaled(nu=POSITIVE, sigma=POSITIVE), lambda nu, sigma: sigma, lower=0, has_cdf=False),
    Family("Cauchy", _form(alpha=REAL, beta=POSITIVE), lambda alpha, beta: alpha),
    Family("HalfCauchy", _form(beta=POSITIVE), lambda beta: beta, lower=0),
    Family("Laplace", _form(mu=REAL, b=POSITIVE), lambda mu, b: mu),
    Family("Logistic", _form(mu=REAL, s=POSITIVE), lambda mu, s: mu),
    Family("Gumbel", _form(mu=REAL, beta=POSITIVE), lambda mu, beta: mu),
    Family(
        "SkewNormal",
        _scaled(mu=REAL, sigma=POSITIVE, alpha=REAL),
        lambda mu, sigma, alpha: mu + sigma * np.tanh(alpha) / 2,
        keywords_only=True,
        has_cdf=False,
    ),
    Family(
        "Uniform",
        _form(lower=(REAL, 0), upper=REAL),
        lambda lower, upper: (lower + upper) / 2,
        lower="lower",
        upper="upper",
        relation=_ORDERED_BOUNDS,
    ),
    Family(
        "Triangular",
        _form(lower=(REAL, 0), c=(REAL, 0.5), upper=REAL),
        lambda lower, c, upper: (lower + c + upper) / 3,
        lower="lower",
        upper="upper",
        keywords_only=True,
        relation=Relation(
            ("lower", "c", "upper"),
            "`c` must lie between `lower` and a greater `upper`",
            lambda lower, c, upper: (lower <= c) & (c <= upper) & (lower < upper),
        ),
    ),
    Family(
        "Beta",
        _form(alpha=POSITIVE, beta=POSITIVE) + _scaled(mu=_CHANCE, sigma=(POSITIVE, 0.25)),
        lambda **given: given["mu"] if "mu" in given else given["alpha"] / (given["alpha"] + given["beta"]),
        lower=0,
        upper=1,
        is_open=True,
        relation=Relation(
            ("mu", "sigma"), "the variance must be below mu * (1 - mu)", lambda mu, sigma: sigma**2 < mu * (1 - mu)
        ),
    ),
    Family(
        "Gamma",
        _form(alpha=POSITIVE, beta=POSITIVE) + _scaled(mu=POSITIVE, sigma=POSITIVE),
        lambda **given: given["mu"] if "mu" in given else given["alpha"] / given["beta"],
        lower=0,
        is_open=True,
    ),
    Family("InverseGamma", _form(alpha=POSITIVE, beta=POSITIVE), lambda alpha, beta: beta / alpha, 0, is_open=True),
    Family("Exponential", _form(lam=POSITIVE), lambda lam: 1 / lam, lower=0),
    Family("Weibull", _form(alpha=POSITIVE, beta=POSITIVE), lambda alpha, beta: beta, lower=0, is_open=True),
    Family("Pareto", _form(alpha=POSITIVE, m=POSITIVE), lambda alpha, m: m * (1 + 1 / alpha), lower="m"),
    Family("ChiSquared", _form(nu=POSITIVE), lambda nu: nu, lower=0, is_open=True),
    Family(
        "VonMises",
        _form(mu=REAL, kappa=POSITIVE),
        lambda mu, kappa: np.arctan2(np.sin(mu), np.cos(mu)),
        lower=-np.pi,
        upper=np.pi,
        has_cdf=False,
    ),
    Family("Flat", _form(), lambda: 0.0, has_cdf=False, proper=False),
    Family("HalfFlat", _form(), lambda: 1.0, lower=0, is_open=True, has_cdf=False, proper=False),
)

_DISCRETE = (
    Family("Bernoulli", _form(p=_CHANCE) + _form(logit_p=LOG_ODDS), lambda p: p >= 0.5, 0, 1, discrete=True),
    Family(
        "Categorical",
        _form(p=SIMPLEX) + _form(logit_p=LOG_WEIGHTS),
        lambda p: p.argmax(-1),
        lower=0,
        discrete=True,
        shape=Shape.CATEGORY,
        has_cdf=False,
    ),
    Family(
        "Binomial",
        _form(n=COUNT, p=_CHANCE) + _form(n=COUNT, logit_p=LOG_ODDS),
        lambda n, p: np.round(n * p),
        lower=0,
        upper="n",
        discrete=True,
    ),
    Family(
        "BetaBinomial",
        _form(n=COUNT, alpha=POSITIVE, beta=POSITIVE),
        lambda n, alpha, beta: np.round(n * alpha / (alpha + beta)),
        lower=0,
        upper="n",
        discrete=True,
        keywords_only=True,
        has_cdf=False,
    ),
    Family("Poisson", _form(mu=NON_NEGATIVE), lambda mu: np.round(mu), lower=0, discrete=True),
    Family(
        "NegativeBinomial", _form(mu=NON_NEGATIVE, alpha=POSITIVE), lambda mu, alpha: np.round(mu), 0, discrete=True
    ),
    Family("Geometric", _form(p=_CHANCE), lambda p: np.round(1 / p), lower=1, discrete=True),
    Family(
        "HyperGeometric",
        _form(N=(COUNT, 2), k=COUNT, n=COUNT),
        lambda N, k, n: np.floor((n + 1) * (k + 1) / (N + 2)),
        lower=0,
        upper="n",
        discrete=True,
        has_cdf=False,
        relation=Relation(("N", "k", "n"), "`k` and `n` must be at most `N`", lambda N, k, n: (k <= N) & (n <= N)),
    ),
    Family(
        "DiscreteUniform",
        _form(lower=(WHOLE, 0), upper=WHOLE),
        lambda lower, upper: (lower + upper) // 2,
        lower="lower",
        upper="upper",
        discrete=True,
        relation=Relation(("lower", "upper"), "`lower` must be at most `upper`", operator.le),
    ),
    Family(
        "OrderedLogistic",
        _form(eta=REAL, cutpoints=INCREASING),
        _cutpoint_centre,
        lower=0,
        discrete=True,
        shape=Shape.CATEGORY,
        has_cdf=False,
    ),
)

_MULTIVARIATE = (
    Family(
        "Dirichlet",
        _form(a=POSITIVES),
        lambda a: a / a.sum(-1, keepdims=True),
        lower=0,
        upper=1,
        shape=Shape.SIMPLEX,
        has_cdf=False,
    ),
    Family(
        "Multinomial", _form(n=COUNT, p=SIMPLEX), _counts_centre, 0, discrete=True, shape=Shape.COUNTS, has_cdf=False
    ),
    Family(
        "MvNormal",
        _form(mu=REALS, cov=COVARIANCE) + _form(mu=REALS, tau=COVARIANCE) + _form(mu=REALS, chol=FACTOR),
        lambda mu, **spread: mu,
        shape=Shape.VECTOR,
        has_cdf=False,
    ),
    Family(
        "MvStudentT",
        _form(nu=POSITIVE, mu=REALS, scale=COVARIANCE),
        lambda nu, mu, scale: mu,
        shape=Shape.VECTOR,
        has_cdf=False,
    ),
    # PyMC rounds a Wishart's `nu` down without a word, so only whole numbers are let through.
    Family(
        "Wishart",
        _form(nu=(COUNT, 1000), V=COVARIANCE),
        lambda nu, V: nu[..., None, None] * V,
        shape=Shape.COVARIANCE,
        has_cdf=False,
    ),
    Family("LKJCorr", _form(eta=POSITIVE), lambda eta: 0.0, -1, 1, shape=Shape.CORRELATION, has_cdf=False),
)

FAMILIES: dict[str, Family] = {family.name: family for family in (*_CONTINUOUS, *_DISCRETE, *_MULTIVARIATE)}
