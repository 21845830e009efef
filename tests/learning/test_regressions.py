"""Regressions on whole data, against SciPy's densities and closed forms."""

import numpy as np
import pandas as pd
import pytest
from learning.peaks import assert_is_peak, fit, numbers
from scipy import stats
from scipy.special import expit, log_softmax

import hydedsl
from hydedsl.network.learnable import FORMS

X = np.random.default_rng(0).normal(size=150)
LINE = 0.4 + 0.3 * X

# For each family: SciPy's distribution from the numbers in the order of the text, and those to draw the data from.
CASES = {
    "Normal": (lambda a, b, s: stats.norm(a + b * X, s), (1, 2, 3)),
    "LogNormal": (lambda a, b, s: stats.lognorm(s, scale=np.exp(a + b * X)), (1, 0.5, 0.3)),
    "StudentT": (lambda nu, a, b, s: stats.t(nu, a + b * X, s), (3, 100, 20, 5)),
    "Cauchy": (lambda a, b, s: stats.cauchy(a + b * X, s), (1, 2, 3)),
    "Laplace": (lambda a, b, s: stats.laplace(a + b * X, s), (1, 2, 3)),
    "Logistic": (lambda a, b, s: stats.logistic(a + b * X, s), (1, 2, 3)),
    "Gumbel": (lambda a, b, s: stats.gumbel_r(a + b * X, s), (1, 2, 3)),
    "SkewNormal": (lambda a, b, s, k: stats.skewnorm(k, a + b * X, s), (1, 2, 3, -3)),
    "VonMises": (lambda a, b, k: stats.vonmises(k, a + b * X), (2.9, 0.3, 4)),
    "HalfNormal": (lambda a, b: stats.halfnorm(scale=np.exp(a + b * X)), (1, 0.5)),
    "HalfStudentT": (lambda nu, a, b: Folded(stats.t(nu, scale=np.exp(a + b * X))), (3, 1, 0.5)),
    "HalfCauchy": (lambda a, b: stats.halfcauchy(scale=np.exp(a + b * X)), (1, 0.5)),
    "Exponential": (lambda a, b: stats.expon(scale=np.exp(a + b * X)), (5, 0.5)),
    "Gamma": (lambda k, k2, a, b: stats.gamma(k, scale=np.exp(a + b * X) / k2), (3, 3, 1, 0.5)),
    "InverseGamma": (lambda k, k2, a, b: stats.invgamma(k, scale=k2 * np.exp(a + b * X)), (3, 3, 1, 0.5)),
    "Weibull": (lambda k, a, b: stats.weibull_min(k, scale=np.exp(a + b * X)), (2, 6, 0.5)),
    "ChiSquared": (lambda a, b: stats.chi2(np.exp(a + b * X)), (1, 0.5)),
    "Beta": (lambda p, a, b, *_: stats.beta(p * expit(a + b * X), p * expit(-a - b * X)), (8, 0.5, 0.5)),
    "Poisson": (lambda a, b: stats.poisson(np.exp(a + b * X)), (0.3, 0.5)),
    "NegativeBinomial": (lambda a, b, k: stats.nbinom(k, k / (k + np.exp(a + b * X))), (2, 0.5, 2)),
    "Geometric": (lambda a, b: stats.geom(expit(a + b * X)), (-1, 0.5)),
    "Bernoulli": (lambda a, b: stats.bernoulli(expit(a + b * X)), (0.3, 1)),
}


class Folded:
    def __init__(self, whole):
        self.rvs = lambda **options: abs(whole.rvs(**options))
        self.logpdf = lambda values: whole.logpdf(values) + np.log(2)


def test_every_family_has_a_case():
    assert {*CASES, "Categorical", "OrderedLogistic"} == set(FORMS)


@pytest.mark.parametrize("family", CASES)
def test_each_family_reaches_its_maximum(family):
    law, truth = CASES[family]
    y = law(*truth).rvs(size=len(X), random_state=1)
    fitted = fit(f"input x\ny ~ learn(x, family={family})", {"x": X, "y": y})

    def log_likelihood(*point):
        own = law(*point)
        return (own.logpdf if hasattr(own, "logpdf") else own.logpmf)(y).sum()

    assert_is_peak(fitted, log_likelihood)
    assert fitted.fit_summary.log_likelihood >= log_likelihood(*truth)
    assert not fitted.fit_summary.notes


def test_softmax_and_ordered_labels():
    codes = np.digitize(2 * X + np.random.default_rng(1).logistic(size=len(X)), [-1, 1])
    data, rows = {"x": X, "y": np.array(["low", "mid", "high"])[codes]}, np.arange(len(X))

    def softmax(a, b, c, d):
        return log_softmax([0 * X, a + b * X, c + d * X], axis=0)[codes, rows].sum()

    def ordered(b, first, second):
        return np.log(np.diff([0 * X, expit(first - b * X), expit(second - b * X), X**0], axis=0)[codes, rows]).sum()

    source = "input x\ny in {low, mid, high} ~ learn(x%s)"
    assert_is_peak(fit(source % "", data), softmax)
    assert_is_peak(fit(source % ", family=OrderedLogistic", data), ordered)


@pytest.mark.parametrize("groups", [2, 3, 5, 70])
def test_least_squares_with_offsets_and_expressions(groups):
    rng = np.random.default_rng(groups)
    group, dose = np.arange(300) % groups, rng.uniform(1990, 2020, 300)
    y = rng.normal(size=groups)[group] + 0.02 * (dose - 2000) ** 2 + rng.normal(size=300)
    rows = pd.DataFrame({"group": [f"g{each:02}" for each in group], "dose": dose, "y": y})
    fitted = fit("group ~ learn()\ninput dose\ny ~ learn(group, dose, dose^2)", rows)
    design = np.column_stack([np.eye(groups)[group], dose - 2000, (dose - 2000) ** 2])
    means = design @ np.linalg.lstsq(design, y)[0]
    found = hydedsl.parse(str(fitted)).predict(rows, "y")["y"]
    assert found["mean"].to_numpy() == pytest.approx(means, abs=1e-5)
    assert found["sd"].to_numpy() == pytest.approx((y - means).std())
    assert fitted.fit_summary.parameters == groups - 1 + groups + 3


def test_a_vector_of_parents_and_a_lag():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"age": X, "height": rng.normal(size=150), "y": rng.normal(size=150).cumsum()})
    source = "time t\ndim p = {age, height}\ninput X[t, p]\ny[first] ~ Flat()\ny[t] ~ learn(X[t, :], y[t - 1])"
    design = np.column_stack([np.ones(149), table.age[1:], table.height[1:], table.y[:-1]])
    assert numbers(fit(source, table))[:4] == pytest.approx(np.linalg.lstsq(design, table.y[1:])[0])


def test_separation_gives_finite_numbers_and_says_so():
    fitted = fit("input x\ny ~ learn(x)", {"x": X, "y": np.where(X > 0.2, "yes", "no")})
    assert "# Separation" in str(fitted)
    assert 2 < numbers(fitted)[1] < 20
    assert 0.99 < fitted.query("y", {"x": 2})["y"]["yes"] < 1


def test_parents_that_say_the_same_are_named():
    fitted = fit("input x\ninput z\ny ~ learn(x, z)", {"x": X, "z": 3 * X + 1, "y": LINE + np.sin(X * 50)})
    assert "z follows from the other parents of y" in str(fitted)
    assert fitted.fit_summary.parameters == 3


def test_an_exact_fit_and_a_label_without_rows():
    fitted = fit("input x\ng in {a, b} ~ learn()\ny ~ learn(x, g)", {"x": X, "g": ["a"] * 150, "y": LINE})
    assert numbers(fitted, "y")[:2] == pytest.approx([0.4, 0.3])
    assert "fit it exactly" in str(fitted)
    assert "No rows have g = b" in str(fitted)


def test_reductions_of_inputs_keep_their_fitted_values():
    fitted = fit("dim i\ninput x[i]\ny[i] ~ learn(x[i] - mean(x))", {"x": X + 10, "y": LINE + np.sin(X * 50) / 100})
    assert fitted.query("y", {"x": [10, 12]})["y"]["mean"].tolist() == pytest.approx([0.4, 1], abs=0.01)


def test_so_do_those_of_each_column_in_a_computed_parent():
    table = pd.DataFrame({"a": X + 10, "b": np.sin(X * 9) - 5, "y": LINE + np.sin(X * 50) / 100})
    source = "dim i\ndim p = {a, b}\ninput X[i, p]\nZ[i, p] = X[i, p] - mean(X[:, p])\ny[i] ~ learn(Z[i, :])"
    new = pd.DataFrame({"a": [10, 12], "b": [-5, -5]})
    assert fit(source, table).query("y", new)["y"]["mean"].tolist() == pytest.approx([0.4, 1], abs=0.01)


@pytest.mark.parametrize(
    ("family", "stray"), [("Cauchy", 1e9), ("StudentT", 1e9), ("Laplace", 1e9), ("Gumbel", -1e7), ("InverseGamma", 1e7)]
)
def test_one_stray_value_does_not_stop_the_climb(family, stray):
    law, truth = CASES[family]
    y = np.append(stray, law(*truth).rvs(size=len(X), random_state=1)[1:])
    summary = (fitted := fit(f"input x\ny ~ learn(x, family={family})", {"x": X, "y": y})).fit_summary
    assert not summary.notes
    assert summary.log_likelihood == pytest.approx(law(*numbers(fitted)).logpdf(y).sum())
    with np.errstate(over="ignore"):
        assert summary.log_likelihood >= law(*truth).logpdf(y).sum()


def test_least_deviations_pass_through_the_best_pair_of_points():
    x, y = X[:30], np.random.default_rng(3).laplace(LINE[:30])
    lines = [np.polyfit(x[[a, b]], y[[a, b]], 1) for a in range(30) for b in range(a)]
    best = min(lines, key=lambda line: abs(y - np.polyval(line, x)).sum())
    assert numbers(fit("input x\ny ~ learn(x, family=Laplace)", {"x": x, "y": y}))[:2] == pytest.approx(best[::-1])


def test_angles_on_both_sides_of_half_a_turn():
    y = np.random.default_rng(0).vonmises(np.pi + 0.2 * X, 4)
    level, slope, kappa = numbers(fit("input x\ny ~ learn(x, family=VonMises)", {"x": X, "y": y}))
    assert [abs(level), slope, kappa / 4] == pytest.approx([np.pi, 0.2, 1], abs=0.2)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    y = LINE + np.sin(X * 50)
    fitted = fit("x ~ learn()\ny ~ learn(x)", {"x": X * unit, "y": y * unit})
    assert numbers(fitted, "y")[1] == pytest.approx(np.polyfit(X, y, 1)[0])


def test_rows_with_a_blank_number_leave_the_others_exact():
    model = hydedsl.parse("x ~ Normal(0, 1)\nz ~ Bernoulli(logit_p=2 * x)\nw ~ Bernoulli(if z then 0.9 else 0.2)")
    rows = pd.DataFrame({"x": [0.5, None, -1, 2], "w": [1, 1, None, 0]}, index=list("dcba"))
    found, prior = model.predict(rows, "z", seed=1), np.array([expit(1), 0.5, expit(-2), expit(4)])
    odds = prior / (1 - prior) * [4.5, 4.5, 1, 1 / 8]
    errors = abs(found["z", 1] - odds / (1 + odds))
    assert errors["c"] < 0.02
    assert errors.drop("c").max() < 1e-12
    assert not found.attrs["exact"]


def test_cutpoints_keep_their_digits_beside_a_parent_that_is_far_from_0():
    y = np.digitize(2 * X + np.random.default_rng(1).logistic(size=len(X)), [-1, 1])
    source = "input x\ny in {0..2} ~ learn(x, family=OrderedLogistic)"
    near, far = (fit(source, {"x": X + at, "y": y}, digits=6).query("y", {"x": at})["y"] for at in (0, 1e7))
    assert far.to_numpy() == pytest.approx(near.to_numpy(), abs=0.01)
