"""Small models, one for each block, with their log densities in SciPy. Latent nodes are by draw first."""

import numpy as np
from scipy import stats
from scipy.special import xlogy

normal, gamma = stats.norm.logpdf, lambda x, shape, rate: stats.gamma.logpdf(x, shape, scale=1 / rate)
RNG = np.random.default_rng(0)
Y = RNG.normal(1, 1.5, 6)
X = RNG.normal(size=(5, 1)) * [2, -2, 3] + RNG.normal(0, 0.5, (5, 3))
HOLES = np.where(np.eye(5, 3) > 0, np.nan, X)
GAPS = np.where(np.isin(np.arange(6), [2, 3]), np.nan, Y)
A, B = np.array([0, 1, 2, 0, 1, 2]), np.array([1, 2, 0, 2, 1, 1])
CASES = {}


def case(source, **data):
    def register(terms):
        CASES[terms.__name__] = source, data, terms

    return register


def bump(s):
    return np.exp(-(s**2))


def dirichlet(w, a):
    return stats.dirichlet.logpdf(w.T, np.broadcast_to(a, w.shape[1]))


def rows(table, codes):
    return np.take_along_axis(table, codes, 1)


@case("dim i\nmu ~ Normal(0, 3)\ntau ~ Gamma(2, 3)\ny[i] ~ Normal(mu, tau=4 * tau)", y=Y)
def gamma_precision(mu, tau):
    return normal(mu, 0, 3), gamma(tau, 2, 3), normal(Y, mu[:, None], (4 * tau[:, None]) ** -0.5)


@case("dim i\nb ~ Exponential(2)\nv ~ InverseGamma(3, b)\ny[i] ~ Normal(1, sqrt(v) * i)", y=Y)
def inverse_gamma(b, v):
    sd = np.sqrt(v[:, None]) * np.arange(1, 7)
    return gamma(b, 1, 2), stats.invgamma.logpdf(v, 3, scale=b), normal(Y, 1, sd)


@case("dim i\nu ~ Normal(0, 1)\nv[i] ~ Normal(u, 0.7)\ny[i] ~ Normal(0, exp(v[i] / 2 + 0.1 * i))", y=Y)
def log_precision(u, v):
    return normal(u), normal(v, u[:, None], 0.7), normal(Y, 0, np.exp(v / 2 + 0.1 * np.arange(1, 7)))


_FACTORS = "dim i\ndim d\ndim k = 2\nA[d, k] ~ {0}\ns[i, k] ~ {1}\nx[i, d] ~ Normal(sum(A[d, k] * {2} for k), 0.5)"


@case(_FACTORS.format("Normal(0, 2)", "Normal(0.3, 1)", "s[i, k]"), x=HOLES)
def factors_with_blanks(A, s):
    return normal(A, 0, 2), normal(s, 0.3), np.nan_to_num(normal(HOLES, s @ A.mT, 0.5))


@case(_FACTORS.format("Truncated(Normal(-1, 2), lower=0)", "Exponential(1)", "s[i, k]"), x=X)
def rectified_factors(A, s):
    return stats.truncnorm.logpdf(A, 0.5, np.inf, -1, 2), gamma(s, 1, 1), normal(X, s @ A.mT, 0.5)


@case(_FACTORS.format("Normal(0, 2)", "Normal(0, 1)", "(exp(-s[i, k]^2) + s[i, k] / 2)"), x=X)
def bumps(A, s):
    return normal(A, 0, 2), normal(s), normal(X, (bump(s) + s / 2) @ A.mT, 0.5)


@case(_FACTORS.format("Normal(0, 2)", "Normal(0, 1)", "(max(s[i, k], 0) - s[i, k] / 3)"), x=X)
def ramps(A, s):
    return normal(A, 0, 2), normal(s), normal(X, (s.clip(0) - s / 3) @ A.mT, 0.5)


@case(_FACTORS.format("Normal(0, 2)", "Bernoulli(p)", "s[i, k]") + "\np ~ Beta(2, 3)", x=X / 3)
def binary_features(A, s, p):
    chances = stats.bernoulli.logpmf(s, p[:, None, None])
    return normal(A, 0, 2), stats.beta.logpdf(p, 2, 3), chances, normal(X / 3, s @ A.mT, 0.5)


@case("dim i\ns ~ Normal(1, 1)\nb[i] ~ Normal(0, 1)\nm[i] = s * b[i]\ny[i] ~ Normal(m[i] + 2 * s - mean(m), 1)", y=Y)
def shared_ancestors(s, b, m):
    return normal(s, 1), normal(b), normal(Y, m + 2 * s[:, None] - m.mean(axis=1, keepdims=True))


@case(
    "dim g\ndim team = 3\ninput a[g] in team\ninput b[g] in team\nr[team] ~ Normal(0, 2)\nr[1] = 0.5\n"
    "y[g] ~ Normal(r[a[g]] - r[b[g]], 1)",
    y=Y,
    a=A + 1,
    b=B + 1,
)
def indexes(r):
    return normal(r[:, 1:], 0, 2), normal(Y, r[:, A] - r[:, B])


@case(
    "time t\ndim k = 2\nphi[k] ~ Normal(0, 1)\ny[first .. first + 1] ~ Normal(0, 2)\n"
    "y[t] ~ Normal(sum(phi[k] * y[t - k] for k), 1)",
    y=GAPS,
)
def lags_with_blanks(phi, y):
    return normal(phi), normal(y[:, :2], 0, 2), normal(y[:, 2:], phi[:, :1] * y[:, 1:-1] + phi[:, 1:] * y[:, :-2])


@case(
    "time t\ndim d\ndim k = 2\ndim j = k\nF[k, j] ~ Normal(0, 0.5)\nH[d, k] ~ Normal(0, 2)\n"
    "s[first, :k] ~ Normal(0, 1)\ns[t, :k] ~ Normal(F @ s[t - 1, :], 1)\nx[t, :d] ~ Normal(H @ s[t, :], 0.5)",
    x=X,
)
def state_space(F, H, s):
    steps = normal(s[:, 1:], s[:, :-1] @ F.mT)
    return normal(F, 0, 0.5), normal(H, 0, 2), normal(s[:, 0]), steps, normal(X, s @ H.mT, 0.5)


@case(
    "time t\ndim d\nv[first, d] ~ Normal(0, 2)\nv[t, d] ~ Normal(v[t - 1, d], 0.5)\n"
    "x[t, d] ~ Normal(0, log_tau=v[t, d])",
    x=X,
)
def drifting_variances(v):
    return normal(v[:, 0], 0, 2), normal(np.diff(v, axis=1), 0, 0.5), normal(X, 0, np.exp(-v / 2))


@case(
    "time t\ns[first] ~ Normal(0, 1)\ns[t] ~ Normal(s[t - 1] / 2 + 2 * exp(-s[t - 1]^2), 0.5)\ny[t] ~ Normal(s[t], 1)",
    y=Y,
)
def nonlinear_chain(s):
    return normal(s[:, 0]), normal(s[:, 1:], s[:, :-1] / 2 + 2 * bump(s[:, :-1]), 0.5), normal(Y, s)


@case(
    "dim i\ndim k = {a, b}\nw[:k] ~ Dirichlet(3)\nmu[k] ~ Normal(0, 3)\ntau[k] ~ Gamma(4, 2)\n"
    "z[i] in k ~ Categorical(w)\n"
    "m[i] = mu[z[i]]\ny[i] ~ Normal(m[i], tau=tau[z[i]])",
    y=Y,
    z=["b", None, None, None, None, None],
)
def mixture(w, mu, tau, z, m):
    return dirichlet(w, 3), normal(mu, 0, 3), gamma(tau, 4, 2), np.log(rows(w, z)), normal(Y, m, rows(tau, z) ** -0.5)


@case(
    "dim i\np ~ Beta(2, 2)\nmu ~ Normal(0, 2)\nodd[i] ~ Bernoulli(1 - p)\n"
    "y[i] ~ if odd[i] then Normal(0, 3) else Normal(mu, 1)",
    y=Y,
)
def outliers(p, mu, odd):
    chances = xlogy(odd, 1 - p[:, None]) + xlogy(1 - odd, p[:, None])
    return stats.beta.logpdf(p, 2, 2), normal(mu, 0, 2), chances, np.where(odd, normal(Y, 0, 3), normal(Y, mu[:, None]))


@case(
    "time t\ndim k = {a, b}\nA[k, :k] ~ Dirichlet([3, 2])\nmu[k] ~ Normal(0, 1)\nz[first] in k ~ [0.3, 0.7]\n"
    "z[t] ~ Categorical(A[z[t - 1], :])\ny[t] ~ Normal(mu[z[t]], 1.5)",
    y=Y,
    z=[None, None, "a", None, None, None],
)
def hidden_markov(A, mu, z):
    steps = np.log(rows(A.reshape(-1, 4), 2 * z[:, :-1] + z[:, 1:]))
    tables = dirichlet(A[:, 0], [3, 2]) + dirichlet(A[:, 1], [3, 2])
    return tables, normal(mu), np.log(np.take([0.3, 0.7], z[:, 0])), steps, normal(Y, rows(mu, z), 1.5)


@case(
    "time t\nmu ~ Normal(2, 1)\nb[first] ~ Bernoulli(0.5)\nb[t] ~ Bernoulli(0.3 + 0.5 * b[t - 1])\n"
    "y[t] ~ Normal(if b[t] then mu else 0, 1)",
    y=Y,
)
def switches(mu, b):
    steps = stats.bernoulli.logpmf(b[:, 1:], 0.3 + 0.5 * b[:, :-1])
    return normal(mu, 2), np.full(len(b), np.log(0.5)), steps, normal(Y, b * mu[:, None])


@case(
    "dim i\ndim k = {a, b}\ndim v = 3\nB[k, :v] ~ Dirichlet(2)\nr[k] ~ Gamma(2, 1)\nu ~ Normal(0, 1)\n"
    "z[i] in k ~ [0.4, 0.6]\nword[i] in v ~ Categorical(B[z[i], :])\nn[i] ~ Poisson(r[z[i]] * exp(u))",
    word=A + 1,
    n=2 * B,
)
def words_and_counts(B, r, u, z):
    counts = stats.poisson.logpmf(CASES["words_and_counts"][1]["n"], rows(r, z) * np.exp(u[:, None]))
    tables, words = dirichlet(B[:, 0], 2) + dirichlet(B[:, 1], 2), np.log(rows(B.reshape(-1, 6), 3 * z + A))
    return tables, gamma(r, 2, 1), normal(u), np.log(np.take([0.4, 0.6], z)), words, counts
