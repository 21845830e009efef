"""Each way of writing correlated normals in Hyde, as machine code, against SciPy and finite differences."""

import numpy as np
import pytest
from scipy import special, stats

from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised
from tests.support import Joint

CORRELATED = "s[:k] ~ HalfNormal(1)\nR[:k, :k] ~ LKJCorr(2)\n"
WISHART = "W[:k, :k] ~ Wishart(40, diag([0.1 for k]))\n"
LAWS = {
    "cov": (CORRELATED, "MvNormal(mu, diag(s) @ R @ diag(s))"),
    "chol": (CORRELATED, "MvNormal(mu, chol=diag(s) @ cholesky(R))"),
    "student": (CORRELATED, "MvStudentT(4, mu, diag(s) @ R @ diag(s))"),
    "tau": (WISHART, "MvNormal(mu, tau=W)"),
    "inv": (WISHART, "MvNormal(mu, inv(W))"),
}


def lkj(matrix, eta):
    """The constant is that of Lewandowski, Kurowicka and Joe."""
    rest = np.arange(1, len(matrix))
    half = eta + (rest - 1) / 2
    constant = (rest * ((2 * eta - 2 + rest) * np.log(2) + special.betaln(half, half))).sum()
    return (eta - 1) * np.linalg.slogdet(matrix)[1] - constant


def log_density(joint, values):
    return Compiled(joint.target.inputs, [[stabilised(joint.target.model.logp(jacobian=False))]])(joint.point(values))


def assert_slopes(joint):
    rng, density = np.random.default_rng(3), joint.target.density
    point, steps = rng.normal(size=joint.target.size) / 9, 1e-6 * rng.normal(size=(4, joint.target.size))
    assert density.obstacle is None
    rises = (density(point + steps)[1] - density(point - steps)[1])[:, 0] / 2
    assert steps @ density(point)[0] == pytest.approx(rises, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "size", "blanks"),
    [
        ("cov", 2, 0),
        ("cov", 8, 0.2),
        ("chol", 5, 0),
        ("chol", 30, 0.2),
        ("student", 9, 0),
        ("tau", 12, 0),
        ("inv", 3, 0),
    ],
)
def test_observed_rows(name, size, blanks):
    rng, (prior, law) = np.random.default_rng(1), LAWS[name]
    y, mu, s = rng.normal(size=(40, size)), rng.normal(size=size), rng.uniform(0.5, 2, size)
    text = f"dim k = {size}\ndim i\nmu[:k] ~ Normal(0, 1)\n{prior}y[i, :k] ~ {law}"
    joint = Joint(text, {"y": np.where(rng.random(y.shape) < blanks, np.nan, y)})
    matrix = np.corrcoef(rng.normal(size=(size, 3 * size)))
    if prior is WISHART:
        values, cov = {"W": matrix}, np.linalg.inv(matrix)
        expected = stats.wishart(40, np.eye(size) / 10).logpdf(matrix)
    else:
        values, cov = {"s": s, "R": matrix}, s[:, None] * matrix * s
        # The variable is the Cholesky factor.
        stretch = np.log(np.linalg.cholesky(matrix).diagonal()) @ np.arange(size)[::-1]
        expected = stats.halfnorm.logpdf(s).sum() + lkj(matrix, 2) + stretch
    rows = stats.multivariate_t(mu, cov, 4) if name == "student" else stats.multivariate_normal(mu, cov)
    expected += stats.norm.logpdf(mu).sum() + rows.logpdf(y).sum()
    assert log_density(joint, {"mu": mu, "y": y, **values})[0] == pytest.approx(expected, rel=1e-10)
    assert_slopes(joint)


@pytest.mark.parametrize("size", [3, 20])
def test_varying_slopes(size):
    prior, law = LAWS["cov"]
    text = f"dim k = {size}\ndim g\nmu[:k] ~ Normal(0, 1)\n{prior}b[g, :k] ~ {law}\ny[g] ~ Normal(sum(b[g, :]), 1)"
    assert_slopes(Joint(text, {"y": np.random.default_rng(1).normal(size=200)}))


def test_a_gaussian_process():
    text = """
        dim k
        dim j = k
        input x[k]
        reach ~ LogNormal(0, 1)
        K[k, j] = exp(-((x[k] - x[j]) / reach)^2) + 0.1 * (k == j)
        y[:k] ~ MvNormal([0 for k], K)
    """
    x = np.linspace(0, 9, 100)
    joint, cov = Joint(text, {"x": x, "y": np.sin(x)}), np.exp(-(((x[:, None] - x) / 2) ** 2)) + np.eye(100) / 10
    expected = stats.lognorm(1).logpdf(2) + stats.multivariate_normal(cov=cov).logpdf(np.sin(x))
    assert log_density(joint, {"reach": 2})[0] == pytest.approx(expected)
    assert_slopes(joint)


@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize(
    "line",
    ["y[:k] ~ MvNormal([0 for k], C)", "y[:k] ~ MvNormal([0 for k], tau=C)", "y[:k, :k] ~ Wishart(30, C)"],
)
def test_a_matrix_that_is_not_positive_definite_is_impossible(line, size):
    text = f"dim k = {size}\ndim j = k\nr ~ Normal(0, 1)\nC[k, j] = if k == j then 1 else r\n{line}"
    density = Joint(text, {"y": np.eye(size) if "Wishart" in line else np.ones(size)}).target.density
    [possible], [impossible] = density(np.array([[0.5], [1.5]]))[1]
    assert np.isfinite(possible)
    assert impossible == -np.inf


def test_the_correlations_of_a_prior_are_those_of_lkj():
    """Each is a symmetric Beta, if the transform's Jacobian is right."""
    target = Joint("dim k = 4\nR[:k, :k] ~ LKJCorr(2)").target
    proposal = stats.multivariate_t(np.zeros(6), np.eye(6) / 5, 4, seed=1)
    points = proposal.rvs(100_000)
    weights = np.exp(target.density(points)[1][:, 0] - proposal.logpdf(points))
    [matrices] = Compiled(target.inputs, [target.model.replace_rvs_by_values([target.lowered.values["R"]])])(points)
    squares = np.average(matrices**2, axis=0, weights=weights).reshape(4, 4)
    assert weights.mean() == pytest.approx(1, abs=0.02)
    assert squares == pytest.approx(np.where(np.eye(4), 1, 4 * stats.beta(3, 3).var()), abs=0.005)
