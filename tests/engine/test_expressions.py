"""Every function and operator, computed by NumPy and as machine code, against SciPy and plain Python."""

import math

import numpy as np
import pytest
from scipy import special, stats
from support import Joint, assert_gradient_is_the_slope

import hydedsl
from hydedsl.network.functions import CALLABLE, REDUCTIONS

X = np.array([0.13, 0.91, 0.42, 0.77, 0.05, 0.58, 0.31, 0.66, 0.24, 0.85])
M = np.array([[2.0, 0.5], [0.5, 1.0]])
K = np.arange(1, 11)

# Each has the shape of what it gives: a scalar, a vector over k, or a matrix over d.
CASES = {
    **{
        f"{name}(x)": getattr(np, name)(X)
        for name in ["exp", "log", "log1p", "expm1", "log10", "sqrt", "sin", "cos", "tan", "tanh", "cumsum"]
    },
    **{f"{name}(9 * x - 4)": getattr(np, name)(9 * X - 4) for name in ("abs", "sign", "floor", "ceil", "round")},
    "min(x, 0.5, 1 - x)": np.minimum(X, 1 - X),
    "max(x, 0.5)": np.maximum(X, 0.5),
    "clip(x, 0.2, 0.7)": X.clip(0.2, 0.7),
    "erf(x)": special.erf(X),
    "lgamma(9 * x - 4)": special.gammaln(9 * X - 4),
    "logit(x)": special.logit(X),
    "invlogit(x)": stats.logistic.cdf(X),
    "probit(x)": stats.norm.ppf(X),
    "invprobit(x)": stats.norm.cdf(X),
    "cloglog(x)": stats.gumbel_l.ppf(X),
    "invcloglog(x)": stats.gumbel_l.cdf(X),
    "softplus(x)": np.logaddexp(0, X),
    "softmax(x)": np.exp(X) / np.exp(X).sum(),
    "noisy_or(0.1, x[1], 1, x[2], 0, x[3], x[3] > 0)": 1 - 0.9 * (1 - X[0]) * (1 - X[2]),
    "sum(x)": math.fsum(X),
    "prod(x)": math.prod(X),
    "mean(x)": np.mean(X),
    "sd(x)": stats.tstd(X),
    "min(x) + 2 * max(x)": min(X) + 2 * max(X),
    "logsumexp(x)": np.log(np.exp(X).sum()),
    "mean(x[k] * k for k if x[k] > 0.5)": np.mean((X * K)[X > 0.5]),
    "max(x[k] for k if k < 2) + prod(x[k] for k if k > 8)": X[0] + X[8] * X[9],
    "sum(m[d, e] * d for d for e)": (M * [[1], [2]]).sum(),
    "[sum(x[j] for j if j <= k) for k]": np.cumsum(X),
    "-x ^ 2 / 3 % 0.1 + 2 ** x": -(X**2) / 3 % 0.1 + 2**X,
    "[if x[k] < 0.3 or not (k != 2) and true then k else -x[k] for k]": np.where((X < 0.3) | (K == 2), K, -X),
    "x[last - 1] * pi + x[floor(10 * x[3])]": X[8] * np.pi + X[3],
    "x @ x": X @ X,
    "m @ transpose(m * [[1, 2], [3, 4]])": M @ (M * [[1, 2], [3, 4]]).T,
    "diag(m @ [1, 2]) + diag(diag(m))": np.diag(M @ [1, 2] + [2, 1]),
    "inv(m)": np.array([[1, -0.5], [-0.5, 2]]) / 1.75,
    "cholesky(m)": np.array([[2**0.5, 0], [8**-0.5, 0.875**0.5]]),
}
DIMENSIONS = "dim k = 10\ndim j = k\ndim d = 2\ndim e = d\n"


def left_side(name, expression):
    return name + ["", "[:k]", "[:d, :d]"][np.ndim(CASES[expression])]


def test_every_function_has_a_case():
    assert [name for name in (*CALLABLE, *REDUCTIONS) if not any(f"{name}(" in case for case in CASES)] == []


@pytest.mark.parametrize("expression", CASES)
def test_on_numbers(expression):
    source = f"{DIMENSIONS}input x[k]\ninput m[d, e]\n{left_side('y', expression)} = {expression}\nz ~ Normal(0, 1)"
    result = hydedsl.parse(source).simulate({"x": X, "m": M}, draws=1).constant_data["y"]
    assert result.values == pytest.approx(CASES[expression], rel=1e-12, abs=1e-14)


@pytest.mark.parametrize("expression", [case for case in CASES if not case.startswith(("inv(", "cholesky("))])
def test_in_a_density(expression):
    source = f"{DIMENSIONS}x[k] ~ Flat()\nm[d, e] ~ Flat()\n{left_side('y', expression)} ~ Normal({expression}, 1)"
    joint = Joint(source, {"y": np.full(np.shape(CASES[expression]), 0.3)})
    assert joint.log_density({"x": X, "m": M}) == pytest.approx(stats.norm.logpdf(0.3, CASES[expression]).sum())
    assert joint.target.density.obstacle is None
    assert_gradient_is_the_slope(joint.target, joint.point({"x": X + 0.001, "m": M}))
