"""Like rows, sufficient statistics and conjugacy, against densities and posteriors worked out row by row."""

import numpy as np
import pytest
from hybrid.brute import Passed
from scipy import stats
from scipy.special import betaln, expit, gammaln, softmax
from support import assert_gradient_is_the_slope, assert_moments

import hydedsl

normal = stats.norm.logpdf
RNG = np.random.default_rng(0)
ROWS = 400
G, X, W, Y = RNG.integers(4, size=ROWS), RNG.normal(size=(ROWS, 3)), RNG.uniform(1, 2, ROWS), RNG.uniform(1, 5, ROWS)
A, B, S = np.array([0.3, -1, 2, 0.5]), np.array([1, -0.5, 0.2]), np.array([1, 2, 0.5, 1.5])
HEAD = """
    dim i
    dim g
    dim j
    input g[i]
    input X[i, j]
    input w[i]
    a[g] ~ Flat()
    b[j] ~ Flat()
    s[g] ~ HalfFlat()
    anchor ~ Normal(0 * (sum(a) + sum(b) + sum(s)), 1)
"""


def density(lines, y):
    model = Passed(HEAD + lines, {"g": G + 1, "X": X, "w": W, "y": y, "anchor": 0})
    values = {"a": A, "b": B, "s": S}
    assert_gradient_is_the_slope(model.target, model.point(values))
    return model.passes, model.log_density(values) - normal(0)


@pytest.mark.parametrize(
    ("lines", "mean", "sd"),
    [
        ("y[i] ~ Normal(a[1] + X[i, :] @ b, s[1])", A[0] + X @ B, S[0]),
        (
            "y[i] ~ Normal(w[i] - a[g[i]] * w[i] / 2 + sum(b[j] * X[i, j] for j), s[g[i]])",
            W - A[G] * W / 2 + X @ B,
            S[G],
        ),
        (
            "m[i] = -(exp(a[1]) * b[2] * w[i])\ny[i] ~ Normal(m[i], tau=w[i] * s[2])",
            -np.exp(A[0]) * B[1] * W,
            (W * S[1]) ** -0.5,
        ),
        ("y[i] ~ Normal(sum(X[i, :] * b) + sum(a[1] + w[i] for j), w[i])", X @ B + 3 * (A[0] + W), W),
        (
            "y[i] ~ Normal(if w[i] > 1.5 then a[1] else b[1], log_tau=a[g[i]])",
            np.where(W > 1.5, A[0], B[0]),
            np.exp(-A[G] / 2),
        ),
        ("y[i] ~ Normal(2, var=s[1] / w[i])", 2, (S[0] / W) ** 0.5),
    ],
)
def test_regressions(lines, mean, sd):
    y = np.where(np.arange(ROWS) % 9, Y, np.nan)
    passes, found = density(lines, y)
    assert passes.regressions
    assert found == pytest.approx(np.nansum(normal(y, mean, sd)), rel=1e-11)


def test_a_regression_of_logarithms():
    passes, found = density("y[i] ~ LogNormal(a[g[i]], s[1])", Y)
    assert passes.regressions
    assert found == pytest.approx(stats.lognorm.logpdf(Y, S[0], scale=np.exp(A[G])).sum(), rel=1e-11)


def test_a_curve_is_not_taken_for_a_regression():
    passes, found = density("y[i] ~ Normal(a[1] * w[i]^b[1], s[1])", Y)
    assert not passes.regressions
    assert found == pytest.approx(normal(Y, A[0] * W ** B[0], S[0]).sum(), rel=1e-11)


def test_sufficient_statistics_keep_their_digits_far_from_zero():
    x = 1e8 + np.arange(1000.0)
    y = 3 * x + RNG.normal(size=1000)
    model = Passed("dim i\ninput x[i]\nb ~ Flat()\ny[i] ~ Normal(b * x[i], 1)", {"x": x, "y": y})
    assert model.passes.regressions
    assert model.log_density({"b": 3}) == pytest.approx(normal(y - 3 * x).sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("lines", "logit", "is_tallied"),
    [
        ("y[i] ~ Bernoulli(logit_p=a[g[i]] + b[1] * (w[i] > 1.5))", A[G] + B[0] * (W > 1.5), True),
        ("p[i] = invlogit(sum(b[j] for j if X[i, j] > 0))\ny[i] ~ Bernoulli(p[i])", (X > 0) @ B, True),
        (
            "y[i] ~ Bernoulli(logit_p=sign(X[i, :]) @ b + a[1] * (i > 100))",
            np.sign(X) @ B + A[0] * (np.arange(ROWS) > 99),
            True,
        ),
        (
            "y[i] ~ Bernoulli(logit_p=a[if b[1] > w[i] - 0.5 then 1 else 2])",
            np.where(B[0] > W - 0.5, A[0], A[1]),
            False,
        ),
        ("y[i] ~ Bernoulli(logit_p=a[1] * i / 100)", A[0] * (1 + np.arange(ROWS)) / 100, False),
    ],
)
def test_like_rows(lines, logit, is_tallied):
    passes, found = density(lines, Y > 3)
    assert bool(passes.tallies) == is_tallied
    assert found == pytest.approx(stats.bernoulli.logpmf(Y > 3, expit(logit)).sum(), rel=1e-11)


@pytest.mark.parametrize(
    ("prior", "child", "law"),
    [
        ("Beta(2, 3)", "Bernoulli(x)", stats.beta(2 + 2, 3 + 1)),
        ("Uniform(0, 1)", "Binomial(2 * w[i], x)", stats.beta(1 + 2, 1 + 10)),
        ("Beta(2, 3)", "Geometric(x)", stats.beta(2 + 3, 3 + 4)),
        ("Gamma(2, 3)", "Poisson(x * w[i])", stats.gamma(2 + 2, scale=1 / (3 + 6))),
        ("Exponential(3)", "Exponential(x / w[i])", stats.gamma(1 + 3, scale=1 / (3 + 1 + 1 + 4 / 3))),
        ("Gamma(2, 3)", "Gamma(w[i], x)", stats.gamma(2 + 6, scale=1 / (3 + 7))),
        ("Gamma(2, 3)", "Normal(w[i], tau=2 * x)", stats.gamma(2 + 1.5, scale=1 / (3 + 1))),
        ("InverseGamma(6, 3)", "Normal(w[i], var=x)", stats.invgamma(6 + 1.5, scale=3 + 0.5)),
    ],
)
def test_conjugate_pairs(prior, child, law):
    y = [1, 0, 1] if child.startswith(("Bern", "Bin", "Poi")) else [1, 2, 4]
    model = hydedsl.parse(f"dim i\ninput w[i]\nx ~ {prior}\ny[i] ~ {child}\ntwice = 2 * x")
    idata = model.sample({"w": [1, 2, 3], "y": y}, draws=5000, seed=1)
    assert idata.attrs["method"] == "direct"
    assert stats.kstest(idata.posterior["x"].values.ravel(), law.cdf).pvalue > 0.001
    assert (idata.posterior["twice"] == 2 * idata.posterior["x"]).all()


def test_tables_are_drawn_directly_beside_sampled_nodes():
    model = hydedsl.parse("""
        dim i
        dim k = {a, b}
        dim j = 3
        T[k, :j] ~ Dirichlet([1, 2, 3])
        input u[i] in k
        v[i] in j ~ Categorical(T[u[i], :])
        n[:j] ~ Multinomial(4, T["b", :])
        m ~ Normal(0, 1)
        y ~ Normal(m, 1)
    """)
    data = {"u": list("aabba"), "v": [1, 1, 3, 2, None], "n": [4, 0, 0], "y": 2}
    assert list(model.explain(data).sections["Conjugate, so drawn directly"]) == ["T"]
    draws = model.sample(data, seed=1).posterior
    counts = np.array([[3, 2, 3], [5, 3, 4]])
    assert draws["T"].mean(("chain", "draw")).values == pytest.approx(counts / [[8], [12]], abs=0.015)
    assert float((draws["v"][..., 4] == 1).mean()) == pytest.approx(3 / 8, abs=0.03)
    assert_moments(draws["m"], 1, 0.5**0.5)


@pytest.mark.parametrize("child", ["Bernoulli(x / 2)", "Bernoulli(1 - x)", "Bernoulli(x)\nc ~ Normal(x, 1)"])
def test_what_only_looks_conjugate_is_sampled(child):
    model = hydedsl.parse(f"x ~ Beta(2, 2)\ny ~ {child}")
    assert "x" in model.explain({"y": 1, "c": 0} if "c ~" in child else {"y": 1}).sections["Sampled"]


@pytest.mark.parametrize("family", ["Beta", "Gamma"])
def test_a_conjugate_level_is_integrated_out_under_its_parents(family):
    child = "Binomial(n[i], x[i])" if family == "Beta" else "Poisson(n[i] * x[i])"
    source = f"dim i\ninput n[i]\na ~ Uniform(0.5, 6)\nx[i] ~ {family}(a, 3)\ny[i] ~ {child}"
    n, y, a = np.array([5, 8, 3, 9]), np.array([0, 6, 1, 4]), np.linspace(0.5, 6, 2001)[:, None]
    if family == "Beta":
        logs, first = betaln(a + y, 3 + n - y) - betaln(a, 3), a / (a + 8)
    else:
        logs, first = gammaln(a + y) - gammaln(a) + a * np.log(3 / (3 + n)), a / 8
    weights = softmax(logs.sum(axis=1))
    assert "x" in hydedsl.parse(source).explain({"n": n, "y": y}).sections["Conjugate, so drawn directly"]
    draws = hydedsl.compile_and_sample(source, {"n": n, "y": y}, seed=1).posterior
    assert_moments(draws["a"], weights @ a[:, 0], np.cov(a[:, 0], aweights=weights, ddof=0) ** 0.5)
    assert float(draws["x"][..., 0].mean()) == pytest.approx(weights @ first[:, 0], abs=0.02)
