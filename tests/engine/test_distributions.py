"""Every distribution: its density and draws against SciPy's, and its machine code against PyMC."""

import numpy as np
import pytest
from scipy import special, stats
from support import Joint, chequered

import hydedsl
from hydedsl.network.distributions import FAMILIES


class Folded:
    """The positive half of a symmetric distribution."""

    def __init__(self, whole):
        self.whole = whole

    def logpdf(self, x):
        return np.log(2) + self.whole.logpdf(x)

    def cdf(self, x):
        return 2 * self.whole.cdf(x) - 1

    def ppf(self, share):
        return self.whole.ppf((1 + share) / 2)


# Parameters in capitals are whole numbers, and stay constant.
CASES = {
    "Normal(mu=1.5, sigma=2.5)": stats.norm(1.5, 2.5),
    "Normal(mu=1.5, tau=4.0)": stats.norm(1.5, 0.5),
    "Normal(mu=1.5, var=4.0)": stats.norm(1.5, 2),
    "Normal(mu=1.5, log_tau=2.0)": stats.norm(1.5, np.exp(-1)),
    "HalfNormal(sigma=2.5)": stats.halfnorm(0, 2.5),
    "LogNormal(mu=0.5, sigma=0.7)": stats.lognorm(0.7, scale=np.exp(0.5)),
    "StudentT(nu=4.5, mu=1.0, sigma=2.0)": stats.t(4.5, 1, 2),
    "HalfStudentT(nu=4.5, sigma=2.0)": Folded(stats.t(4.5, 0, 2)),
    "Cauchy(alpha=1.0, beta=2.0)": stats.cauchy(1, 2),
    "HalfCauchy(beta=2.5)": stats.halfcauchy(0, 2.5),
    "Laplace(mu=1.1, b=2.0)": stats.laplace(1.1, 2),
    "Logistic(mu=1.0, s=2.0)": stats.logistic(1, 2),
    "Gumbel(mu=1.0, beta=2.0)": stats.gumbel_r(1, 2),
    "SkewNormal(mu=1.0, sigma=2.0, alpha=3.0)": stats.skewnorm(3, 1, 2),
    "Uniform(lower=-1.0, upper=3.0)": stats.uniform(-1, 4),
    "Triangular(lower=-1.0, c=0.0, upper=3.0)": stats.triang(0.25, -1, 4),
    "Beta(alpha=2.5, beta=1.5)": stats.beta(2.5, 1.5),
    "Beta(mu=0.4, sigma=0.2)": stats.beta(2, 3),
    "Gamma(alpha=2.5, beta=4.0)": stats.gamma(2.5, scale=0.25),
    "Gamma(mu=6.0, var=12.0)": stats.gamma(3, scale=2),
    "InverseGamma(alpha=2.5, beta=4.0)": stats.invgamma(2.5, scale=4),
    "Exponential(lam=4.0)": stats.expon(scale=0.25),
    "Weibull(alpha=1.5, beta=4.0)": stats.weibull_min(1.5, scale=4),
    "Pareto(alpha=2.5, m=4.0)": stats.pareto(2.5, scale=4),
    "ChiSquared(nu=3.5)": stats.chi2(3.5),
    "VonMises(mu=0.0, kappa=2.0)": stats.vonmises(2),
    "Bernoulli(p=0.3)": stats.bernoulli(0.3),
    "Bernoulli(logit_p=0.3)": stats.bernoulli(special.expit(0.3)),
    "Binomial(n=12, p=0.3)": stats.binom(12, 0.3),
    "Binomial(n=12, logit_p=0.3)": stats.binom(12, special.expit(0.3)),
    "BetaBinomial(n=12, alpha=2.5, beta=1.5)": stats.betabinom(12, 2.5, 1.5),
    "Poisson(mu=4.5)": stats.poisson(4.5),
    "NegativeBinomial(mu=6.0, alpha=2.0)": stats.nbinom(2, 0.25),
    "Geometric(p=0.2)": stats.geom(0.2),
    "HyperGeometric(N=30, k=12, n=9)": stats.hypergeom(30, 12, 9),
    "DiscreteUniform(lower=-2, upper=7)": stats.randint(-2, 8),
}
# One form of each family, since bounds only see the standard form.
ONE_FORM = {call.partition("(")[0]: call for call in CASES}
BOUNDABLE = [call for family, call in ONE_FORM.items() if FAMILIES[family].has_cdf and family != "Bernoulli"]
# PyMC's slopes of these distribution functions are long series, which the reference sums in Python.
SERIES = ("StudentT", "NegativeBinomial", "Binomial", "InverseGamma", "ChiSquared")
SHARES = np.linspace(0.04, 0.96, 11)


def with_slopes(half):
    """Truncating and censoring read the same distribution function, so each is quick for half of the families."""
    return [
        pytest.param(call, marks=[pytest.mark.thorough] * (call.startswith(SERIES) or place % 2 != half))
        for place, call in enumerate(BOUNDABLE)
    ]


def is_discrete(call):
    return hasattr(CASES[call], "pmf")


def log_density(call, x):
    return CASES[call].logpmf(x) if is_discrete(call) else CASES[call].logpdf(x)


def with_free_parameters(call, wrap="{}"):
    """A model in which each real parameter is a node that differs by row, and those nodes' values."""
    family, _, arguments = call.rstrip(")").partition("(")
    pairs = [argument.split("=") for argument in arguments.split(", ")]
    free = {f"{name}_": float(value) for name, value in pairs if "." in value}
    written = ", ".join(f"{name}={name}_[i]" if "." in value else f"{name}={value}" for name, value in pairs)
    priors = "".join(f"{name}[i] ~ Flat()\n" for name in free)
    return f"dim i\nspare ~ Flat()\n{priors}y[i] ~ {wrap.format(f'{family}({written})')}", free


def assert_density(call, wrap, data, expected, tolerance=1e-9, is_bounded=False):
    source, values = with_free_parameters(call, wrap)
    joint = Joint("input cut[i]\n" * ("cut" in data) + source, data)
    assert joint.log_density(values) == pytest.approx(expected.sum(), rel=1e-7)
    point, rng = joint.point(values), np.random.default_rng(1)
    # Near the values, in the tails, and where the parameters are not valid.
    near = point * rng.uniform(0.97, 1.03, len(point))
    points = [near, point * 2, -point] if is_bounded else [point, near, point * 30, point / 30, -point]
    joint.assert_native_equals_pymc(points, tolerance)


def assert_follows(draws, cdf):
    values = np.unique(draws)
    assert (
        abs(np.searchsorted(np.sort(draws), values, "right") / len(draws) - cdf(values)).max() < 2.1 / len(draws) ** 0.5
    )


def simulated(source, draws=5000):
    return hydedsl.parse(source).simulate(draws=draws, seed=1).prior["y"].values[0]


def test_every_family_has_a_case():
    vector = {
        "Categorical",
        "OrderedLogistic",
        "Dirichlet",
        "Multinomial",
        "MvNormal",
        "MvStudentT",
        "Wishart",
        "LKJCorr",
    }
    assert {call.partition("(")[0] for call in CASES} | vector | {"Flat", "HalfFlat"} == set(FAMILIES)


@pytest.mark.parametrize(("call", "rows"), chequered(CASES, [11, 3]))  # Looped, and unrolled.
def test_density(call, rows):
    y = CASES[call].ppf(SHARES[:: 12 // rows])
    assert_density(call, "{}", {"y": y}, log_density(call, y))


@pytest.mark.parametrize("call", [call for call in CASES if not is_discrete(call)])
def test_density_of_a_latent_node(call):
    y = CASES[call].ppf(SHARES + 0.01)
    joint = Joint(f"dim i = {len(y)}\ny[i] ~ {call}")
    assert joint.log_density({"y": y}) == pytest.approx(log_density(call, y).sum(), rel=1e-7)
    joint.assert_native_equals_pymc([joint.point({"y": y}), np.linspace(-12, 12, len(y))])
    assert np.isfinite(joint.target.density(joint.point({}))[1])


@pytest.mark.parametrize("call", CASES)
def test_draws(call):
    assert_follows(simulated(f"y ~ {call}"), CASES[call].cdf)


@pytest.mark.parametrize("call", with_slopes(0))
def test_truncated_density(call):
    law = CASES[call]
    lower, upper = law.ppf([0.2, 0.85])
    y, mass = law.ppf(np.linspace(0.21, 0.84, 3)), law.cdf(upper) - law.cdf(lower - is_discrete(call))
    wrap = f"Truncated({{}}, lower={lower}, upper={upper})"
    assert_density(call, wrap, {"y": y}, log_density(call, y) - np.log(mass), 1e-7, is_bounded=True)


@pytest.mark.parametrize(("call", "shares"), chequered(BOUNDABLE, [(0.1, 0.9), (0.97, 0.999), (0.001, 0.03)]))
def test_truncated_draws(call, shares):
    law = CASES[call]
    lower, upper = law.ppf(shares)
    below = law.cdf(lower - is_discrete(call))
    draws = simulated(f"y ~ Truncated({call}, lower={lower}, upper={upper})", 1500)
    assert_follows(draws, lambda x: (law.cdf(x) - below) / (law.cdf(upper) - below))


def test_truncated_draws_far_in_the_tail():
    assert_follows(simulated("y ~ Truncated(Normal(0, 1), lower=30)"), stats.truncnorm(30, np.inf).cdf)


@pytest.mark.parametrize("call", with_slopes(1))
def test_censored_density(call):
    law, cut = CASES[call], np.arange(len(SHARES)) % 2
    y = law.ppf(SHARES)
    expected = np.where(cut, law.logsf(y - is_discrete(call)), log_density(call, y))
    assert_density(call, "Censored({}, right=cut[i])", {"y": y, "cut": cut}, expected, 1e-7, is_bounded=True)


def test_censoring_at_bounds_and_from_the_left():
    law, y = stats.norm(1, 2), [0.0, 1.0, 3.0]
    bounded = Joint("dim i\nm ~ Flat()\ny[i] ~ Censored(Normal(m, 2), lower=0, upper=3)", {"y": y})
    assert bounded.log_density({"m": 1}) == pytest.approx(law.logcdf(0) + law.logpdf(1) + law.logsf(3))
    left = Joint("dim i\ninput c[i]\nm ~ Flat()\ny[i] ~ Censored(Normal(m, 2), left=c[i])", {"y": y, "c": [0, 1, 0]})
    assert left.log_density({"m": 1}) == pytest.approx(law.logpdf(0) + law.logcdf(1) + law.logpdf(3))
    assert (simulated("y ~ Censored(Normal(1, 2), lower=0)") == 0).mean() == pytest.approx(law.cdf(0), abs=0.02)


COV = np.array([[2.0, 0.6, 0.2], [0.6, 1.0, -0.3], [0.2, -0.3, 1.5]])
MEAN, CHANCES = [1.0, -2.0, 0.5], [0.2, 0.3, 0.5]
VECTORS = {
    "Dirichlet([2, 3, 1.5])": (stats.dirichlet([2, 3, 1.5]), CHANCES),
    f"Multinomial(7, {CHANCES})": (stats.multinomial(7, CHANCES), [1, 2, 4]),
    f"MvNormal({MEAN}, {COV.tolist()})": (stats.multivariate_normal(MEAN, COV), CHANCES),
    f"MvNormal({MEAN}, tau=inv({COV.tolist()}))": (stats.multivariate_normal(MEAN, COV), CHANCES),
    f"MvNormal({MEAN}, chol=cholesky({COV.tolist()}))": (stats.multivariate_normal(MEAN, COV), CHANCES),
    f"MvStudentT(9, {MEAN}, {COV.tolist()})": (stats.multivariate_t(MEAN, COV, 9), CHANCES),
    f"Wishart(5, {COV.tolist()})": (stats.wishart(5, COV), COV + np.eye(3)),
}


@pytest.mark.parametrize("call", VECTORS, ids=lambda call: call[:32])
def test_vectors_and_matrices(call):
    law, value = VECTORS[call]
    source = f"dim k = 3\ny[{', '.join([':k'] * np.ndim(value))}] ~ {call}"
    expected = law.logpmf(value) if "Multinomial" in call else law.logpdf(value)
    assert Joint(source + "\nspare ~ Flat()", {"y": value}).log_density({}) == pytest.approx(expected)
    ours, theirs = (draws.reshape(6000, -1) for draws in (simulated(source, 6000), law.rvs(6000, random_state=1)))
    assert ours.mean(0) == pytest.approx(theirs.mean(0), abs=0.08 * theirs.std(0).max())
    assert np.cov(ours.T) == pytest.approx(np.cov(theirs.T), abs=0.12 * theirs.var(0).max())


@pytest.mark.parametrize("size", [3, 12])
def test_latent_dirichlet(size):
    joint = Joint(f"dim g = 10\ndim k = {size}\na[k] ~ Exponential(1)\nw[g, :k] ~ Dirichlet(a)")
    rng = np.random.default_rng(1)
    a, w = rng.uniform(0.5, 2, size), rng.dirichlet(np.ones(size), 10)
    assert joint.log_density({"a": a, "w": w}) == pytest.approx(stats.dirichlet(a).logpdf(w.T).sum() - a.sum())
    joint.assert_native_equals_pymc(rng.normal(0, [[1], [8]], (2, joint.target.size)))


def test_lkj_is_the_correlation_matrix():
    draws = simulated("dim k = 3\ny[:k, :k] ~ LKJCorr(2)")
    assert np.diagonal(draws, 0, 1, 2) == pytest.approx(1)
    for row, column in [(0, 1), (0, 2), (2, 1)]:
        assert_follows(draws[:, row, column], stats.beta(2.5, 2.5, -1, 2).cdf)
    observed = Joint("dim k = 2\ny[:k, :k] ~ LKJCorr(3)\nspare ~ Flat()", {"y": [[1, 0.4], [0.4, 1]]})
    assert observed.log_density({}) == pytest.approx(stats.beta(3, 3, -1, 2).logpdf(0.4))


@pytest.mark.parametrize(
    ("law", "chances"),
    [
        ("Categorical(softmax(v))", special.softmax([-1, 0.5, 2])),
        ("Categorical(logit_p=v)", special.softmax([-1, 0.5, 2])),
        ("OrderedLogistic(v[2], [v[1], v[3]])", np.diff([0, *special.expit([-1.5, 1.5]), 1])),
    ],
)
def test_labelled_families(law, chances):
    y = np.arange(20) % 3
    joint = Joint(f"dim i\ndim k = 3\nv[k] ~ Flat()\ny[i] in k ~ {law}", {"y": y + 1})
    assert joint.log_density({"v": [-1, 0.5, 2]}) == pytest.approx(np.log(chances[y]).sum())
    joint.assert_native_equals_pymc(np.array([[-1, 0.5, 2], [-9, 3, 14], [2, 0, -2]]))
    draws = simulated(f"dim k = 3\nv[:k] = [-1, 0.5, 2]\ny in k ~ {law}")
    assert_follows(draws, lambda labels: np.cumsum(chances)[labels - 1])


def test_ordered_draws():
    alike = simulated("dim k = 3\ny[:k] ~ Ordered(Uniform(0, 1))")
    for place in range(3):
        assert_follows(alike[:, place], stats.beta(1 + place, 3 - place).cdf)
    gap = np.diff(simulated("dim k = 2\ny[:k] ~ Ordered(Normal([1, 0], 1))"))[:, 0]
    assert_follows(gap, stats.truncnorm(2**-0.5, np.inf, -1, 2**0.5).cdf)


@pytest.mark.parametrize(
    ("law", "slope"),
    [
        ("Bernoulli(logit_p=x * s[i])", lambda x: -1),
        ("Bernoulli(invlogit(x * s[i]))", lambda x: -1),
        ("Binomial(1, logit_p=x * s[i])", lambda x: -1),
        ("Bernoulli(1 / (1 + exp(-x * s[i])))", lambda x: -1),
        ("Bernoulli(invprobit(x * s[i]))", lambda x: -np.exp(stats.norm.logpdf(x) - stats.norm.logsf(x))),
        ("Categorical(logit_p=[0, x * s[i]])", lambda x: -1),
    ],
)
@pytest.mark.parametrize("x", [50.0, 900.0])
def test_a_surprise_far_in_a_tail_has_a_finite_density(law, slope, x):
    labels, y = " in {0, 1}" * ("Categorical" in law), np.arange(12) % 2
    joint = Joint(f"dim i\ninput s[i]\nx ~ Flat()\ny[i]{labels} ~ {law}", {"y": y, "s": 1 - 2 * y})
    gradient, value = joint.target.density(np.array([x]))
    assert np.isfinite(value)
    assert gradient == pytest.approx(12 * slope(x))


def test_a_logarithm_is_not_split_over_negative_factors():
    joint = Joint("a ~ Flat()\nb ~ Flat()\ny ~ Poisson(exp(a) * b / (if a > 0 then exp(a) else a))", {"y": 2})
    assert joint.log_density({"a": -1, "b": -3}) == pytest.approx(stats.poisson.logpmf(2, 3 / np.e))
