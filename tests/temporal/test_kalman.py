"""The Kalman engine against the joint Gaussian written out in full."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats
from temporal.dense import Dense, Generated, assert_agrees, engine, log_normal

from hydedsl import jit
from hydedsl.errors import InferenceError
from hydedsl.inference.exact.graph import OutOfReach

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
LEVEL = "time t\nx[first] ~ Normal(0, 10)\nx[t] ~ Normal(x[t - 1], 0.5)\ny[t] ~ Normal(x[t], 2)\n"


def check(source, data, joint, **tolerances):
    found = engine(source, data)
    assert_agrees(smooth := found.smooth(), joint.moments(), **tolerances)
    assert_agrees(found.filter(), joint.filtered(), **tolerances)
    assert smooth.exact
    assert [smooth.log_evidence, found.filter().log_evidence] == pytest.approx([joint.given()[2]] * 2, rel=1e-8)


def readings(shape, blanks=0.25, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < blanks, np.nan, rng.normal(size=shape).round(2))


@seeded
@given(st.integers(0, 10**6), st.sampled_from([3, 7, 30]))
def test_generated_chains(seed, steps):
    chain = Generated(seed, steps)
    check(chain.source(), chain.data, chain.dense())


def test_plain_python_and_machine_code_agree(monkeypatch):
    chain = Generated(3, 8)
    monkeypatch.setattr(jit.Kernel, "__call__", lambda kernel, _, *args: kernel.function(*args))
    check(chain.source(), chain.data, chain.dense())
    monkeypatch.setattr(jit.Kernel, "__call__", lambda kernel, _, *args: kernel.compile()(*args))
    check(chain.source(), chain.data, chain.dense())


def test_long_runs_settle_and_start_again_after_a_gap():
    y = readings(400, blanks=0)
    y[320:325] = np.nan
    steps, seen = np.arange(400), ~np.isnan(y)
    prior = 100 + 0.25 * np.minimum.outer(steps, steps)
    spread = prior[seen][:, seen] + 4 * np.eye(seen.sum())
    gain = np.linalg.solve(spread, prior[seen]).T
    answer = engine(LEVEL, {"y": y}).smooth()
    assert answer["x"]["mean"].to_numpy() == pytest.approx(gain @ y[seen], abs=1e-9)
    assert answer["x"]["sd"].to_numpy() ** 2 == pytest.approx(np.diag(prior - gain @ prior[seen]), rel=1e-8)
    assert answer.log_evidence == pytest.approx(log_normal(y[seen], spread))


@pytest.mark.parametrize("form", ["Q", "tau=inv(Q)", "chol=cholesky(Q)"])
def test_vectors_that_are_partly_seen(form):
    motion, spread = np.array([[0.6, -0.3], [0.2, 0.7]]), np.array([[1, 0.4], [0.4, 0.5]])
    source = f"""
        time t
        dim d = 2
        input u[t]
        F[:d, :d] = {motion.tolist()}
        Q[:d, :d] = {spread.tolist()}
        x[first, :d] ~ Normal([1, 2], 3)
        x[t, :d] ~ MvNormal(F @ x[t - 1, :] + [u[t], 0], {form})
        y[:d, t] ~ MvNormal(u[t] * x[t, :] + 1, {form})
    """
    u, xs, ys, joint = readings(8, 0, 1), readings((8, 2), 0.7, 2), readings((2, 8), 0.3, 3), Dense()
    states, seen = [], []
    for t in range(8):
        first, second = (np.array([joint.noise(), joint.noise()]) for _ in range(2))
        if t:
            x = motion @ states[-1] + np.outer([u[t], 0], joint.constant(1)) + np.linalg.cholesky(spread) @ first
        else:
            x = np.outer([1, 2], joint.constant(1)) + 3 * first
        states.append(np.array([joint.add(("x", t, d), x[d], xs[t, d]) for d in range(2)]))
        seen.append(u[t] * x + joint.constant(1) + np.linalg.cholesky(spread) @ second)
    for d, t in np.ndindex(2, 8):
        joint.add(("y", t, d), seen[t][d], ys[d, t])
    check(source, {"u": u, "x": xs, "y": ys}, joint)


def test_seasons_sensors_and_a_drift_without_time():
    source = """
        time t
        dim k = 3
        dim sensor = 2
        drift ~ Normal(0.1, 0.5)
        bias[sensor] ~ Normal(0, 1)
        level[first] ~ Normal(0, 5)
        level[t] ~ Normal(level[t - 1] + drift, 0.3)
        season[first .. first + 2] ~ Normal(0, 2)
        season[t] = -sum(season[t - k] for k)
        y[t, sensor] ~ Normal(level[t] + season[t] + bias[sensor], sensor)
    """
    y, joint, seasons = readings((9, 2)), Dense(), []
    drift = joint.add(("drift", 8), joint.constant(0.1) + joint.noise(0.5))
    bias, level = [joint.add(("bias", 8, s), joint.noise()) for s in range(2)], joint.noise(5)
    for t in range(9):
        level = joint.add(("level", t), level + drift + joint.noise(0.3) if t else level)
        seasons.append(joint.add(("season", t), -sum(seasons[-3:]) if t > 2 else joint.noise(2)))
        for s in range(2):
            joint.add(("y", t, s), level + seasons[t] + bias[s] + joint.noise(s + 1), y[t, s])
    check(source, {"y": y}, joint)


TREND = """
    time t
    level[first] ~ {first}
    slope[first] ~ {first}
    shift ~ Normal(0, {shift})
    level[t] = level[t - 1] + slope[t - 1]
    slope[t] ~ Normal(slope[t - 1], 0.001)
    total[t] = level[t] + shift
    y[t] ~ Normal(total[t], 0.001)
"""


def trend(y, vague, shift):
    joint, small = Dense(2 * len(y) + 4, exact=True), Fraction(1, 1000)
    level, slope, shift = joint.noise(vague), joint.noise(vague), joint.noise(shift)
    for t, value in enumerate(y):
        level, slope = (level + slope, slope + joint.noise(small)) if t else (level, slope)
        joint.add(("level", t), level)
        joint.add(("slope", t), slope)
        joint.add(("y", t), joint.add(("total", t), level + shift) + joint.noise(small), value)
    return joint


def test_vague_priors_beside_precise_readings():
    y = np.array([np.nan, 3.0, 3.5, np.nan, 4.5, 5.0]) + 2.0**-10 * np.arange(6) ** 2
    found, joint = engine(TREND.format(first="Normal(0, 1e7)", shift="1e7"), {"y": y}), trend(y, 10**7, 10**7)
    for answer, expected in ((found.smooth(), joint.moments()), (found.filter(), joint.filtered())):
        assert answer.log_evidence == pytest.approx(joint.given()[2], abs=1e-5)
        for (name, step), (mean, sd) in expected.items():
            assert list(answer[name].iloc[step, :2]) == pytest.approx([mean, sd], abs=1e-5 * sd, rel=0)


def test_flat_first_steps_are_the_limit_of_vague_ones():
    y = np.array([np.nan, 3.0, 3.5, np.nan, 4.5, 5.0]) + 2.0**-10 * np.arange(6) ** 2
    source, joint = TREND.format(first="Flat()", shift=2), trend(y, 10**30, 2)
    found, expected = engine(source, {"y": y}), joint.filtered()
    assert_agrees(found.smooth(), joint.moments(), slack=1e-9)
    assert found.smooth().log_evidence is None
    for (name, step), (mean, sd) in expected.items():
        row = list(found.filter()[name].iloc[step, :2])
        assert row == pytest.approx([np.nan, np.inf] if sd > 1e20 else [mean, sd], abs=1e-9, nan_ok=True)
    with pytest.raises(OutOfReach, match="does not determine"):
        engine(source, {"y": y[:2]}).smooth()


def test_flat_seasons_beside_a_flat_level():
    source = """
        time t
        dim k = 3
        level[first] ~ Flat()
        level[t] ~ Normal(level[t - 1], 0.5)
        season[first .. first + 2] ~ Flat()
        season[t] ~ Normal(-0.75 * sum(season[t - k] for k), 0.25)
        y[t] ~ Normal(level[t] + season[t], 1)
    """
    y, joint, seasons = readings(8, 0.2), Dense(30, exact=True), []
    for t in range(8):
        level = joint.add(("level", t), joint.cells["level", t - 1] + joint.noise(0.5) if t else joint.noise(10**30))
        season = -Fraction(3, 4) * sum(seasons[-3:]) + joint.noise(0.25) if t > 2 else joint.noise(10**30)
        seasons.append(joint.add(("season", t), season))
        joint.add(("y", t), level + season + joint.noise(), y[t])
    assert_agrees(engine(source, {"y": y}).smooth(), joint.moments(), slack=1e-9)


def test_a_component_without_noise_that_dies_away():
    source = "time t\nx[first] ~ Normal(0, 1)\nx[t] = 0.25 * x[t - 1]\ny[t] ~ Normal(x[t] + 1000, 1)"
    y, weights = 1000 + readings(700, 0), 0.25 ** np.arange(700)
    precision = 1 + weights @ weights
    found = engine(source, {"y": y}).smooth()["x"]
    assert list(found.iloc[0, :2]) == pytest.approx([weights @ (y - 1000) / precision, precision**-0.5], rel=1e-10)


def test_a_ragged_panel_with_parameters_of_its_own():
    source = """
        dim who = {a, b, c}
        time t per who
        noise[:who] = [0.5, 1, 2]
        x[who, first] ~ Normal(1, 2)
        x[who, t] ~ Normal(0.8 * x[who, t - 1], noise[who])
        y[who, t] ~ Normal(x[who, t], 1)
    """
    joint, rows, values = Dense(), [], iter(readings(12))
    for who, noise, steps in [("a", 0.5, range(2, 7)), ("b", 1, range(4, 5)), ("c", 2, range(4))]:
        x = joint.constant(1) + joint.noise(2)
        for t in steps:
            x = joint.add(("x", t, who), 0.8 * x + joint.noise(noise) if t > steps[0] else x)
            rows.append((who, t, next(values)))
            joint.add(("y", t, who), x + joint.noise(), rows[-1][2])
    check(source, pd.DataFrame(rows, columns=["who", "t", "y"]), joint)


def test_a_lognormal_chain():
    y, joint = np.exp(readings(6)), Dense()
    for t in range(6):
        x = joint.add(("x", t), 0.5 * joint.cells["x", t - 1] + joint.noise(0.3) if t else joint.noise())
        joint.add(("y", t), x + joint.noise(0.2), np.log(y[t]))
    source = """
        time t
        x[first] ~ LogNormal(0, 1)
        x[t] ~ LogNormal(0.5 * log(x[t - 1]), 0.3)
        y[t] ~ LogNormal(log(x[t]), 0.2)
    """
    answer = engine(source, {"y": y}).smooth()
    mean, sd = joint.moments()["x", 2]
    law = stats.lognorm(sd, scale=np.exp(mean))
    assert list(answer["x"].loc[3]) == pytest.approx([law.mean(), law.std(), *law.ppf([0.025, 0.25, 0.5, 0.75, 0.975])])
    assert answer.log_evidence == pytest.approx(joint.given()[2] - np.nansum(np.log(y)))


def test_other_observed_nodes_count_and_undefined_cells_are_blank():
    source = f"{LEVEL}change[t] = x[t] - x[t - 1]\nwet[t] ~ Bernoulli(0.25)"
    answer, plain = engine(source, {"y": [1, 2], "wet": [1, 0]}).smooth(), engine(LEVEL, {"y": [1, 2]}).smooth()
    assert answer.log_evidence == pytest.approx(plain.log_evidence + np.log(0.25 * 0.75))
    assert answer["wet"].to_numpy().tolist() == [[0, 1], [1, 0]]
    assert answer["change"].loc[1].isna().all()
    assert answer["change"].loc[2, "mean"] == pytest.approx(np.diff(plain["x"]["mean"])[0])


@settings(seeded, max_examples=8)
@given(st.integers(0, 10**6))
def test_resuming_step_by_step_is_filtering(seed):
    chain, belief, total = Generated(seed, 7), None, 0.0
    joint = chain.dense()
    expected = joint.filtered()
    for step in range(2, 7):
        window = {name: values[max(0, step - 2) : step + 1] for name, values in chain.data.items()}
        answer, belief = engine(chain.source(), window).resume(pickle.loads(pickle.dumps(belief)))
        assert_agrees(answer, {key: pair for key, pair in expected.items() if key[1] == step})
        total += answer.log_evidence
    assert total == pytest.approx(joint.given()[2] - joint.given(1)[2])


@pytest.mark.parametrize("seed", range(4))
def test_paths_have_the_joint_law(seed):
    chain = Generated(seed, 6)
    joint = chain.dense()
    mean, covariance, _ = joint.given()
    paths = engine(chain.source(), chain.data).paths(20_000, np.random.default_rng(0))
    draws = np.array([paths.get(name, chain.data[name][None].repeat(20_000, 0))[:, t] for name, t in joint.cells])
    scale = np.diag(covariance).clip(1e-10) ** 0.5
    assert abs((draws.mean(axis=1) - mean) / scale).max() < 0.04
    assert abs((np.cov(draws) - covariance) / np.outer(scale, scale)).max() < 0.05


def test_the_steady_state_of_a_stable_chain():
    source = """
        time t = 4
        mu ~ Normal(1, 2)
        x[first .. first + 1] ~ Normal(50, 1)
        x[t] ~ Normal(mu + 0.5 * x[t - 1] + 0.3 * x[t - 2], 2)
        y[t] ~ Normal(x[t], 1)
    """
    variance = linalg.solve_discrete_lyapunov([[0.5, 0.3], [1, 0]], np.diag([4, 0]))[0, 0] + (2 / 0.2) ** 2
    answer = engine(source).stationary()
    assert [*answer["x"][:2], *answer["y"][:2]] == pytest.approx([5, variance**0.5, 5, (variance + 1) ** 0.5])


@pytest.mark.parametrize("mean", ["x[t - 1]", "-x[t - 1]", "1.1 * x[t - 1]", "2 * x[t - 1] - x[t - 2]"])
def test_no_steady_state(mean):
    with pytest.raises(InferenceError, match="no single steady state"):
        engine(f"time t = 4\nx[first .. first + 1] ~ Normal(0, 1)\nx[t] ~ Normal({mean}, 1)").stationary()


@pytest.mark.parametrize(
    "line",
    [
        "z[t] ~ Normal(x[t] * x[t], 1)",
        "z[t] ~ Normal(0, exp(x[t]))",
        "z[t] ~ StudentT(3, x[t], 1)",
        "z[t] ~ Truncated(Normal(x[t], 1), lower=0)",
        "z[t] ~ Normal(x[first], 1)",
        "z[t] ~ Normal(sum(x[t] for t), 1)",
        "z[t] = x[t] > 0",
        "z = x[last]",
        "z[t] ~ Bernoulli(0.5)",
    ],
)
def test_what_is_not_a_linear_gaussian_chain_is_declined(line):
    with pytest.raises(OutOfReach):
        engine(LEVEL + line, {"y": [1, 2]})
