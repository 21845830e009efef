"""Indexes, lines, chains and recursions: the joint density against plain Python loops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.graph.traversal import ancestors
from scipy import stats
from support import Joint, assert_gradient_is_the_slope, chequered

import hydedsl

normal = stats.norm.logpdf


def numbers(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def loops_in(joint):
    return sum(type(v.owner.op).__name__ == "Scan" for v in ancestors([joint.target.model.logp()]) if v.owner)


def assert_joint(source, data, values, expected, loops=False):
    joint = Joint(source, data)
    assert joint.log_density(values) == pytest.approx(expected)
    assert bool(loops_in(joint)) == loops
    joint.assert_native_equals_pymc([joint.point(values)])
    if joint.target.smooth_size:
        assert_gradient_is_the_slope(joint.target, joint.point(values))


@pytest.mark.parametrize("steps", [2, 5, 30])
def test_a_latent_chain_needs_no_loop(steps):
    source = """
        time t
        s ~ HalfNormal(1)
        drift[t] = 0.9 * x[t] + 1
        x[first] ~ Gamma(2, 1)
        x[t] ~ LogNormal(log(drift[t - 1]), s)
        y[t] ~ Normal(x[t], 1)
    """
    x, y = np.exp(numbers(steps)), numbers(steps, seed=2)
    chain = stats.lognorm.logpdf(x[1:], 0.7, scale=0.9 * x[:-1] + 1).sum() + stats.gamma.logpdf(x[0], 2)
    assert_joint(source, {"y": y}, {"x": x, "s": 0.7}, stats.halfnorm.logpdf(0.7) + chain + normal(y, x).sum())


@pytest.mark.parametrize("steps", [4, pytest.param(7, marks=pytest.mark.thorough), 40])
def test_a_recursion_with_two_lags_and_blanks(steps):
    source = """
        time t
        dim lag = 2
        b[lag] ~ Normal(0, 1)
        m[first .. first + 1] = b[1]
        m[t] = sum(b[lag] * e[t - lag] for lag) + 0.1 * m[first]
        e[t] = y[t] - m[t]
        y[t] ~ Normal(m[t], 1)
    """
    b, y, m = [0.5, -0.3], numbers(steps), [0.5, 0.5]
    for t in range(2, steps):
        m.append(b[0] * (y[t - 1] - m[t - 1]) + b[1] * (y[t - 2] - m[t - 2]) + 0.05)
    data = {"y": np.where(np.arange(steps) % 5 == 1, np.nan, y)}
    assert_joint(source, data, {"b": b, "y": y}, normal(b).sum() + normal(y, m).sum(), loops=True)


@pytest.mark.parametrize("size", [2, 10])
def test_a_recursion_on_vectors(size):
    source = f"""
        time t
        dim d = {size}
        F[d, :d] ~ Normal(0, 1)
        x[:d, first] ~ Normal(0, 1)
        x[:d, t] = tanh(F @ x[:, t - 1]) + t / 10
        y[t] ~ Normal(sum(x[:, t]), 1)
    """
    matrix, x, y = numbers(size, size) / 3, [numbers(size, seed=2)], numbers(12, seed=3)
    for t in range(2, 13):
        x.append(np.tanh(matrix @ x[-1]) + t / 10)
    expected = normal(matrix).sum() + normal(x[0]).sum() + normal(y, np.sum(x, 1)).sum()
    assert_joint(source, {"y": y}, {"F": matrix, "x": np.transpose(x)}, expected, loops=True)


@pytest.mark.parametrize("members", [3, 11])
def test_ragged_series_each_have_their_own_ends(members):
    source = """
        time week per patient
        dim patient
        input dose[patient, week]
        keep ~ Beta(2, 2)
        level[patient, first] = dose[patient, first]
        level[patient, week] = keep * level[patient, week - 1] + dose[patient, week]
        y[patient, week] ~ Normal(level[patient, week], 1)
        outcome[patient] ~ Normal(level[patient, last] + mean(level[patient, week] for week), 1)
    """
    rng, rows, expected = np.random.default_rng(1), [], stats.beta.logpdf(0.6, 2, 2)
    for patient in range(members):
        start, doses, outcome = patient % 3, rng.normal(size=1 + (3 * patient + 2) % 10), rng.normal()
        levels = [sum(0.6 ** (t - s) * doses[s] for s in range(t + 1)) for t in range(len(doses))]
        rows += [(patient, start + t, dose, 0.5, outcome) for t, dose in enumerate(doses)]
        expected += normal(0.5, levels).sum() + normal(outcome, levels[-1] + np.mean(levels))
    table = pd.DataFrame(rows, columns=["patient", "week", "dose", "y", "outcome"])
    assert_joint(source, table, {"keep": 0.6}, expected, loops=True)


def test_fixed_lines_override_and_may_mix_with_random_ones():
    source = """
        dim arm = {control, low, high}
        dim i
        input given[i] in arm
        effect["control"] = 0
        effect["high"] ~ Normal(effect["low"], 1)
        effect[arm] ~ Normal(0, 2)
        y[i] ~ Normal(effect[given[i]], 1)
    """
    data = {"given": ["high", "control", "low", "high"], "y": [1.0, 2.0, 3.0, 4.0]}
    expected = normal(0.4, 0, 2) + normal(1.5, 0.4) + normal(data["y"], [1.5, 0, 0.4, 1.5]).sum()
    assert_joint(source, data, {"effect": [0, 0.4, 1.5]}, expected)


def test_labels_that_are_numbers_are_those_numbers():
    source = """
        dim k = {2, 5, 10}
        mu[k] ~ Normal(k, 1)
        z in k ~ [0.2, 0.3, 0.5]
        w in {10, 2} ~ [0.6, 0.4]
        y ~ Normal(mu[z] + mu[w] + mu[2 * z] + z * w + (z == w), 1)
    """
    mu = np.array([1.0, 4.0, 12.0])
    expected = normal(mu, [2, 5, 10]).sum() + np.log(0.3 * 0.4) + normal(20, 4 + 1 + 12 + 10)
    assert_joint(source, {"y": 20}, {"mu": mu, "z": 5, "w": 2}, expected)
    assert not np.isfinite(Joint(source, {"y": 20}).log_density({"mu": mu, "z": 2, "w": 2}))


def test_the_data_settles_a_choice_of_distributions():
    source = """
        dim i
        input kind[i] in {count, size}
        input x[i]
        a ~ HalfNormal(1)
        y[i] ~ match kind[i] {
            count: Poisson(a)
            size: Normal(a * x[i], 1)
        }
    """
    data = {"kind": ["count", "size", "count"], "x": [None, 2.0, None], "y": [3, -0.5, 0]}
    expected = stats.halfnorm.logpdf(1.2) + stats.poisson.logpmf([3, 0], 1.2).sum() + normal(-0.5, 2.4)
    assert_joint(source, data, {"a": 1.2}, expected)


@pytest.mark.parametrize("rows", [2, 12])
def test_an_invalid_parameter_in_an_untaken_branch_does_no_harm(rows):
    source = "dim i\ns[i] ~ Normal(0, 1)\ny[i] ~ if s[i] > 0 then Normal(0, sqrt(s[i])) else Laplace(0, -s[i])"
    s = np.resize([0.8, -0.5], rows)
    expected = normal(s).sum() + rows / 2 * (normal(1, 0, 0.8**0.5) + stats.laplace.logpdf(1, 0, 0.5))
    joint = Joint(source, {"y": np.ones(rows)})
    assert joint.log_density({"s": s}) == pytest.approx(expected)
    assert_gradient_is_the_slope(joint.target, s)


def test_a_point_mass_beside_a_density():
    source = "dim i\non[i] ~ Bernoulli(0.3)\ny[i] ~ if on[i] then Normal(0, 1) else 0"
    joint = Joint(source, {"y": [0.0, 1.5]})
    assert joint.log_density({"on": [0, 1]}) == pytest.approx(np.log(0.7 * 0.3) + normal(1.5))
    assert [joint.log_density({"on": on}) for on in ([1, 1], [0, 0])] == [-np.inf, -np.inf]


def test_zero_probabilities():
    joint = Joint(
        "dim i\np ~ Beta(2, 2)\nreal[i] ~ Bernoulli(0.5)\ny[i] ~ Bernoulli(real[i] * p)", {"y": [0, 0, 1] * 4}
    )
    assert_gradient_is_the_slope(joint.target, joint.point({"p": 0.3, "real": [0, 1, 1] * 4}))
    assert joint.log_density({"p": 0.3, "real": [0, 1, 0] * 4}) == -np.inf


def test_a_lag_behind_a_condition_may_reach_before_the_start():
    source = "time t\nb ~ Normal(0, 1)\ny[t] ~ Normal(if t > first and y[t - 1] > 0 then b * y[t - 1] else 0, 1)"
    y = numbers(12)
    assert_joint(source, {"y": y}, {"b": 0.5}, normal(0.5) + normal(y, np.r_[0, 0.5 * y[:-1].clip(0)]).sum())


def test_observed_skips_blanks():
    source = "dim i\nm ~ Normal(mean(observed(y)), sd(observed(y)))\ny[i] ~ Normal(m, 1)"
    expected = normal(0, 3, 8**0.5) + normal([1, 2, 5]).sum()
    assert_joint(source, {"y": [1.0, None, 5.0]}, {"m": 0, "y": [1, 2, 5]}, expected)


@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (300, 3), (40, 25), (12, 150)])
def test_matrix_products(rows, columns):
    source = "dim i\ndim p\ninput X[i, p]\nb[p] ~ Normal(0, 1)\ny[:i] ~ Normal(X @ b, 1)\nz[i] ~ Normal(X[i, :] @ b, 2)"
    design, b, y = numbers(rows, columns), numbers(columns, seed=2), numbers(rows, seed=3)
    expected = normal(b).sum() + normal(y, design @ b).sum() + normal(y, design @ b, 2).sum()
    assert_joint(source, {"X": design, "y": y, "z": y}, {"b": b}, expected)


@pytest.mark.parametrize(("rows", "spread"), chequered([2, 12], ["tau=P", "inv(P)"]))
def test_several_vectors_under_one_precision(rows, spread):
    source = f"dim i\ndim d = 2\nP[:d, :d] ~ Wishart(3, [[1, 0], [0, 1]])\ny[i, :d] ~ MvNormal(0, {spread})"
    precision, y = np.array([[2, 0.5], [0.5, 1]]), numbers(rows, 2)
    vectors = stats.multivariate_normal(cov=np.linalg.inv(precision)).logpdf(y)
    assert_joint(source, {"y": y}, {"P": precision}, stats.wishart(3, np.eye(2)).logpdf(precision) + vectors.sum())


@pytest.mark.parametrize(("curve", "power"), [("(dose[i] / half)^h", 0.7), ("sqrt(dose[i] / half)", 0.5)])
def test_a_root_of_a_dose_of_zero_has_a_slope(curve, power):
    source = f"dim i\ninput dose[i]\nhalf ~ HalfFlat()\nh ~ HalfFlat()\ny[i] ~ Normal({curve}, 1)"
    joint, values = Joint(source, {"dose": [0, 8], "y": [0, 1]}), {"half": 2, "h": 0.7}
    assert joint.log_density(values) == pytest.approx(normal([0, 1], [0, 4**power]).sum())
    assert_gradient_is_the_slope(joint.target, joint.point(values))


def test_a_latent_choice_among_censored_laws():
    source = """
        dim i
        input lost[i]
        a ~ Exponential(1)
        frail[i] ~ Bernoulli(0.5)
        y[i] ~ if frail[i] then Censored(Exponential(a), right=lost[i]) else Censored(Weibull(2, a), right=lost[i])
    """
    data, values = {"y": [1.0, 2.0, 3.0], "lost": [0, 1, 1]}, {"a": 2, "frail": [1, 1, 0]}
    assert_joint(source, data, values, -2 + 3 * np.log(0.5) + np.log(2) - 2 - 4 - 1.5**2)


@pytest.mark.parametrize("scale", ["2", "a"])
def test_survival_from_a_time_of_zero(scale):
    source = f"""
        dim i
        input entry[i]
        input lost[i]
        a ~ HalfFlat()
        y[i] ~ Censored(Truncated(Weibull(a, {scale}), lower=entry[i]), right=lost[i])
    """
    joint = Joint(source, {"y": [0, 1, 2], "entry": [0, 0, 1], "lost": [1, 0, 0]})
    law = stats.weibull_min(0.7, scale=2 if scale == "2" else 0.7)
    assert joint.log_density({"a": 0.7}) == pytest.approx(law.logpdf([1, 2]).sum() - law.logsf(1))
    assert_gradient_is_the_slope(joint.target, joint.point({"a": 0.7}))


def test_survival_far_in_the_tail():
    joint = Joint("scale ~ HalfFlat()\ny ~ Censored(Weibull(2, scale), upper=50)", {"y": 50})
    assert np.concatenate(joint.target.density(np.zeros(1))) == pytest.approx([5001, -2500])


def test_rounded_probabilities_that_a_latent_node_picks_are_rescaled():
    source = "dim k = 2\ndim j = 3\ninput A[k, j]\nz in k ~ [0.5, 0.5]\ny in j ~ Categorical(A[z, :])"
    joint = Joint(source, {"A": [[0.333, 0.333, 0.3335], [0.2, 0.3, 0.5]], "y": 1})
    assert joint.log_density({"z": 1}) == pytest.approx(np.log(0.5 * 0.333 / 0.9995))


def test_correlation_matrices_that_differ_in_eta_are_refused():
    with pytest.raises(hydedsl.InferenceError, match="eta"):
        Joint("dim g = 2\ndim d = 2\nC[g, :d, :d] ~ LKJCorr(g)")


# A generated network is a list of nodes, each of which reads earlier ones through the indexes that it has.
LINKS = {"{}": lambda x: x, "tanh({})": np.tanh, "softplus({})": lambda x: np.logaddexp(0, x), "abs({})": abs}
LAWS = {
    "Normal({}, 1.5)": lambda m: stats.norm(m, 1.5),
    "StudentT(4, {}, 1)": lambda m: stats.t(4, m),
    "Gamma(3, exp(tanh({})))": lambda m: stats.gamma(3, scale=np.exp(-np.tanh(m))),
    "Beta(2, 1 + invlogit({}))": lambda m: stats.beta(2, 1 + stats.logistic.cdf(m)),
    "Logistic(0, 1 + sin({})^2)": lambda m: stats.logistic(0, 1 + np.sin(m) ** 2),
    None: None,
}
NODES = st.tuples(
    st.sampled_from(["", "g", "t", "gt"]),
    st.sampled_from(list(LAWS)),
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from(list(LINKS))), max_size=2),
    st.booleans(),
    st.sampled_from([0, 0.6, 1]),
)


def statement(number, law, parents, all_axes, step, looks_back):
    own = all_axes[number]

    def written(node, time):
        index = ", ".join(
            {"g": "g" if "g" in own else "last", "t": time if "t" in own else "first"}[a] for a in all_axes[node]
        )
        return f"n{node}[{index}]" if index else f"n{node}"

    terms = [link.format(written(node, step)) for node, link in parents]
    total = " + ".join(["0.2 * n0", *terms, *[f"0.5 * {written(number, 't - 1')}"] * looks_back])
    return written(number, step) + (f" ~ {law.format(total)}" if law else f" = {total}")


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(NODES, min_size=1, max_size=5), st.sampled_from([1, 3, 10]), st.sampled_from([2, 6, 13]))
def test_generated_networks(nodes, groups, steps):
    rng, lengths = np.random.default_rng(1), {"g": groups, "t": steps}
    lines, arrays, data, values = (
        [f"dim g = {groups}", f"time t = {steps}", "n0 ~ Normal(0, 1)"],
        [np.array(0.3)],
        {},
        {},
    )
    values["n0"], expected, all_axes = 0.3, normal(0.3), [""]
    for number, (axes, law, parents, looks_back, seen) in enumerate(nodes, 1):
        parents = [(place % number, link) for place, link in parents]
        looks_back = looks_back and "t" in axes

        all_axes.append(axes)
        lines.append(statement(number, law, parents, all_axes, "t", looks_back))
        lines += [statement(number, law, parents, all_axes, "first", False)] * looks_back
        array = np.empty([lengths[axis] for axis in axes])
        for cell in np.ndindex(array.shape):
            at = {"g": groups - 1, "t": 0, **dict(zip(axes, cell, strict=True))}
            total = 0.06 + sum(LINKS[link](arrays[n][tuple(at[axis] for axis in all_axes[n])]) for n, link in parents)
            if looks_back and at["t"]:
                total += 0.5 * array[(*cell[:-1], at["t"] - 1)]
            array[cell] = LAWS[law](total).ppf(rng.uniform(0.2, 0.8)) if law else total
            expected += LAWS[law](total).logpdf(array[cell]) if law else 0
        arrays.append(array)
        if law:
            values[f"n{number}"] = array
            data[f"n{number}"] = np.where(rng.uniform(size=array.shape) < seen, array, np.nan)
    joint = Joint("\n".join(lines), data or None)
    assert joint.log_density(values) == pytest.approx(expected)
    joint.assert_native_equals_pymc([joint.point(values), rng.normal(size=joint.target.size)], 1e-8)
