"""The density with discrete nodes summed out, against sums over every state."""

import numpy as np
import pytest
from hybrid.brute import Passed, every_state, summed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from support import assert_gradient_is_the_slope

import hydedsl

normal = stats.norm.logpdf


def chance(state, p):
    with np.errstate(divide="ignore"):
        return np.log(np.where(state, p, 1 - np.asarray(p, float)))


def check(source, data, values, expected, names):
    model = Passed(source, data, conjugacy=False)
    assert model.passes.summed == names
    assert model.log_density(values) == pytest.approx(expected, rel=1e-10)
    assert_gradient_is_the_slope(model.target, model.point(values))
    return model


@pytest.mark.parametrize(("parts", "rows"), [(1, 3), (2, 1), (3, 40), (12, 30)])
def test_a_mixture(parts, rows):
    source = f"""
        dim i
        dim k = {parts}
        input x[i]
        mu[k] ~ Normal(0, 2)
        input w[k]
        z[i] in k ~ Categorical(w)
        centre[i] = mu[z[i]] * x[i]
        y[i] ~ Normal(centre[i], z[i])
    """
    rng = np.random.default_rng(0)
    (x, y), mu, w = rng.normal(size=(2, rows)), rng.normal(size=parts), rng.dirichlet(np.ones(parts))
    rest = logsumexp(np.log(w) + normal(y[:, None], mu * x[:, None], 1 + np.arange(parts)), axis=1).sum()
    check(source, {"x": x, "y": y, "w": w}, {"mu": mu}, normal(mu, 0, 2).sum() + rest, ["z"])


def test_zero_inflation_counts_like_rows_once():
    source = "dim i\nlam ~ HalfNormal(3)\nz[i] ~ Bernoulli(0.7)\ny[i] ~ if z[i] then Poisson(lam) else 0"
    y = np.random.default_rng(0).poisson(1.0, 500)
    rows = np.log(0.7 * stats.poisson.pmf(y, 2) + 0.3 * (y == 0))
    model = check(source, {"y": y}, {"lam": 2}, stats.halfnorm.logpdf(2, scale=3) + rows.sum(), ["z"])
    assert model.passes.sums.schedule.steps[0].joined.entries == 2 * len(set(y))


@pytest.mark.parametrize("sites", [3, 60])
def test_nested_dimensions_with_blanks(sites):
    source = """
        dim site
        dim visit
        dim test
        a ~ Normal(0, 1)
        here[site] ~ Bernoulli(logit_p=a)
        caught[site, visit] ~ Bernoulli(0.6 * here[site])
        y[site, visit, test] ~ Bernoulli(if caught[site, visit] then 0.8 else 0.1 * invlogit(a))
    """
    rng = np.random.default_rng(1)
    y = np.where(rng.random((sites, 2, 2)) < 0.2, np.nan, rng.random((sites, 2, 2)) < 0.4)

    def site(seen):
        def joint(state):
            tests = chance(seen, np.where(state[1:], 0.8, 0.1 * expit(0.3))[:, None])
            return chance(state[0], expit(0.3)) + chance(state[1:], 0.6 * state[0]).sum() + tests[seen >= 0].sum()

        return summed(joint, 2, 2, 2)

    check(source, {"y": y}, {"a": 0.3}, normal(0.3) + sum(map(site, y)), ["here", "caught"])


def test_crossed_dimensions():
    source = """
        dim a
        dim b
        s ~ HalfNormal(1)
        u[a] ~ Bernoulli(0.3)
        v[b] ~ Bernoulli(0.6)
        y[a, b] ~ Normal(u[a] - 2 * v[b], s)
    """
    y = np.random.default_rng(0).normal(size=(5, 3))

    def joint(state):
        u, v = state[:5], state[5:]
        return chance(u, 0.3).sum() + chance(v, 0.6).sum() + normal(y, u[:, None] - 2 * v, 0.8).sum()

    check(source, {"y": y}, {"s": 0.8}, stats.halfnorm.logpdf(0.8) + summed(joint, *[2] * 8), ["u", "v"])


@pytest.mark.parametrize("steps", [2, 7, 100])
def test_a_chain_takes_a_logarithmic_number_of_steps(steps, monkeypatch):
    monkeypatch.setattr("hydedsl.plan.passes.markov_chains", lambda plan: [])
    source = """
        time t
        stay ~ Uniform(0, 1)
        z[first] ~ Bernoulli(0.2)
        z[t] ~ Bernoulli(if z[t - 1] then stay else 0.1)
        y[t] ~ Normal(z[t], 1)
    """
    y = np.random.default_rng(0).normal(size=steps)
    forward = np.array([0.8, 0.2]) * stats.norm.pdf(y[0], [0, 1])
    for value in y[1:]:
        forward = forward @ [[0.9, 0.1], [0.3, 0.7]] * stats.norm.pdf(value, [0, 1])
    model = check(source, {"y": y}, {"stay": 0.7}, np.log(forward.sum()), ["z"])
    assert len(model.passes.sums.schedule.steps) <= 2 * np.log2(steps) + 1


@pytest.mark.parametrize("steps", [10, 45])
def test_two_change_points_in_each_series(steps):
    source = f"""
        dim j
        time t
        rate ~ HalfNormal(3)
        start[j] ~ DiscreteUniform(1, {steps})
        stop[j] ~ DiscreteUniform(start[j], {steps})
        on[j, t] = t >= start[j] and t <= stop[j]
        y[j, t] ~ Poisson(if on[j, t] then rate else 0.5 * rate * (t % 7 > 0))
    """
    t = np.arange(1, steps + 1)
    y = np.random.default_rng(0).poisson(1.0, (2, steps)) * ((t % 7 > 0) | (t == 7))
    start, stop = (ends[:, None] + 1 for ends in np.triu_indices(steps))
    rates = np.where((t >= start) & (t <= stop), 2, t % 7 > 0)
    joint = stats.poisson.logpmf(y[:, None], rates).sum(-1) - np.log(steps * (steps + 1 - start[:, 0]))
    expected = stats.halfnorm.logpdf(2, scale=3) + logsumexp(joint, axis=1).sum()
    model = check(source, {"y": y}, {"rate": 2}, expected, ["start", "stop"])
    assert any(rows.runs for rows in model.passes.sums.rows) == (steps > 10)


def test_a_state_with_invalid_parameters_is_ruled_out_alone():
    source = "dim i\ns ~ HalfNormal(1)\nz[i] ~ Binomial(2, 0.5)\ny[i] ~ Normal(0, s * z[i])"
    y = np.array([0.5, -2.0])
    rows = np.log(0.5 * stats.norm.pdf(y, 0, 1.5) + 0.25 * stats.norm.pdf(y, 0, 3))
    check(source, {"y": y}, {"s": 1.5}, stats.halfnorm.logpdf(1.5) + rows.sum(), ["z"])


def test_vectors_censoring_and_a_continuous_node_between():
    source = """
        dim i
        dim d = 2
        r ~ Uniform(-1, 1)
        z[i] ~ Bernoulli(0.4)
        x[i] ~ Truncated(Normal(z[i], 1), lower=-z[i])
        v[i, :d] ~ MvNormal([z[i], x[i]], [[1, r * z[i]], [r * z[i], 1]])
        c[i] ~ Censored(Exponential(1 + z[i]), upper=2)
    """
    x, v, c = np.array([0.5, -0.5, 2]), np.array([[0, 1], [1, 1], [2, -1.0]]), np.array([2, 0.3, 2])

    def row(i, z):
        vector = stats.multivariate_normal.logpdf(v[i], [z, x[i]], [[1, 0.6 * z], [0.6 * z, 1]])
        survival = -(1 + z) * c[i] + np.log(1 + z) * (c[i] < 2)
        return chance(z, 0.4) + stats.truncnorm.logpdf(x[i], -2 * z, np.inf, z) + vector + survival

    expected = np.log(0.5) + sum(np.logaddexp(row(i, 0), row(i, 1)) for i in range(3))
    check(source, {"v": v, "c": c}, {"r": 0.6, "x": x}, expected, ["z"])


def test_one_summed_node_indexes_another():
    source = """
        dim i
        dim k = 3
        m ~ Normal(0, 1)
        on[k] ~ Bernoulli(0.3)
        z[i] in k ~ [0.2, 0.3, 0.5]
        level[k] = m * on[k] * k
        y[i] ~ Normal(level[z[i]] + sum(on), 1)
    """
    y = np.array([0.5, 3, -1])

    def joint(state):
        on, z = state[:3], state[3:]
        means = 0.7 * on[z] * (z + 1) + on.sum()
        return chance(on, 0.3).sum() + np.log([0.2, 0.3, 0.5])[z].sum() + normal(y, means).sum()

    check(source, {"y": y}, {"m": 0.7}, normal(0.7) + summed(joint, 2, 2, 2, 3, 3, 3), ["on", "z"])


@st.composite
def networks(draw):
    """Bernoulli nodes at three levels, some cells seen, each with a few parents; and readings that depend on them."""
    levels = sorted(draw(st.lists(st.sampled_from([0, 1, 2]), min_size=1, max_size=4)))
    parents = [
        draw(st.sets(st.sampled_from(range(node)), max_size=2)) if node else set() for node in range(len(levels))
    ]
    return levels, parents, draw(st.booleans()), draw(st.integers(0, 2**31))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(networks())
def test_generated_networks(network):
    levels, parents, through_nodes, seed = network
    rng, group = np.random.default_rng(seed), np.array([0, 1, 0])
    weights = rng.normal(size=(len(levels) + 1, len(levels))).round(2)
    lines = ["dim i", "dim g = 2", "input g[i]", "theta ~ Normal(0, 1)"]

    def predictor(node, level, sources):
        index = {0: lambda own: "", 1: lambda own: ["", "[g]"][own], 2: lambda own: ["", "[g[i]]", "[i]"][own]}[level]
        text = " + ".join(["theta", *(f"({weights[node, p]}) * z{p}{index(levels[p])}" for p in sources)])
        if through_nodes:
            lines.append(f"eta{node}{index(level)} = {text}")
        return f"eta{node}{index(level)}" if through_nodes else text

    for node, level in enumerate(levels):
        lines.append(f"z{node}{['', '[g]', '[i]'][level]} ~ Bernoulli(logit_p={predictor(node, level, parents[node])})")
    lines.append(f"y[i] ~ Normal({predictor(len(levels), 2, range(len(levels)))}, 1)")
    seen = [np.where(rng.random(level + 1) < 0.3, rng.integers(2, size=level + 1), np.nan) for level in levels]
    y, blank = rng.normal(size=3), np.isnan(np.concatenate(seen))
    data = {f"z{n}": cells if levels[n] else cells[0] for n, cells in enumerate(seen) if not np.isnan(cells).all()}
    states = np.tile(np.concatenate(seen), (2 ** blank.sum(), 1))
    states[:, blank] = every_state(*[2] * blank.sum())
    cells = np.split(states, np.cumsum([level + 1 for level in levels])[:-1], axis=1)

    def eta(node, level, sources):
        return 0.4 + sum(
            weights[node, p] * (cells[p][:, group] if (levels[p], level) == (1, 2) else cells[p]) for p in sources
        )

    joint = normal(0.4) + normal(y, eta(len(levels), 2, range(len(levels)))).sum(axis=1)
    joint += sum(chance(cells[n], expit(eta(n, level, parents[n]))).sum(axis=1) for n, level in enumerate(levels))
    names = [f"z{node}" for node, cells in enumerate(seen) if np.isnan(cells).any()]
    model = check("\n".join(lines), {"g": group + 1, "y": y, **data}, {"theta": 0.4}, logsumexp(joint), names)
    if names:
        drawn = model.drawn_back({"theta": 0.4}, names, 20_000)
        rows = np.column_stack([drawn[name].reshape(20_000, -1)[:, np.isnan(seen[int(name[1:])])] for name in names])
        pairs = states[:, blank].T * softmax(joint) @ states[:, blank]
        assert rows.T @ rows / len(rows) == pytest.approx(pairs, abs=0.02)


@pytest.mark.parametrize(
    "lines",
    [
        "z[i] ~ Bernoulli(0.5)\ny[i] ~ Normal(m * sum(z), 1)",
        "z ~ Bernoulli(0.5)\nx[first] = m\nx[i] = x[i - 1] * z\ny[i] ~ Normal(x[i], 1)",
        "z[i] ~ Poisson(3)\ny[i] ~ Normal(m * (z[i] % 2), 1)",
    ],
)
def test_what_cannot_be_summed_is_left_to_gibbs_steps(lines):
    model = hydedsl.parse(f"time i\nm ~ Normal(0, 1)\n{lines}")
    assert "Gibbs steps for z" in model.explain({"y": np.zeros(40)})
    with pytest.raises(hydedsl.InferenceError, match="`z` cannot be summed out"):
        model.sample({"y": np.zeros(40)}, method="nuts")
