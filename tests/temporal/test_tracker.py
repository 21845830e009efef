"""A tracker gives, one step at a time, what a filter does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from temporal.references import LEVEL, SENSOR, VOLATILITY, moments, on_grid, posterior_with, sensor, volatility_density

import hydedsl
from hydedsl import DataError, InferenceError

seeded = settings(max_examples=6, deadline=None, derandomize=True, database=None)
READINGS = [0.5, -1.2, None, 2.5, 0.1]
PANEL = SENSOR.replace("time t", "time t per p\ndim p").replace("[t", "[p, t").replace("[first", "[p, first")


@seeded
@given(st.lists(st.sampled_from([0, 1, None]), min_size=1, max_size=6))
def test_a_discrete_chain(readings):
    tracker, (filtered, _, logs) = hydedsl.parse(SENSOR).tracker(), sensor(readings)
    for y, chances, log_evidence in zip(readings, filtered, logs, strict=True):
        answer = tracker.update({"y": y})
        assert answer.exact
        assert [*answer["z"], answer.log_evidence] == pytest.approx([*chances, log_evidence])


@pytest.mark.parametrize(("source", "slack"), [(LEVEL, 1e-4), (VOLATILITY, 0.06)])
def test_it_resumes_from_a_pickle_that_does_not_grow(source, slack):
    tracker, sizes = hydedsl.parse(source).tracker(seed=1), []
    readings = [*READINGS, *[1] * 12]
    filtered, _, logs = on_grid(readings) if source is LEVEL else on_grid(readings, volatility_density)
    for y, expected, log_evidence in zip(readings, filtered, logs, strict=True):
        sizes.append(len(saved := pickle.dumps(tracker)))
        answer = (tracker := pickle.loads(saved)).update({"y": y})
        assert [*moments(answer["x"]), answer.log_evidence] == pytest.approx([*expected, log_evidence], abs=slack)
    assert sizes[-1] <= sizes[-4]


MODELS = {
    "lags and inputs": """
        input u[t]
        spent[first] = u[first]
        spent[t] = spent[t - 1] + u[t]
        x[first .. first + 1] ~ Normal(0, 2)
        x[t] ~ Normal(0.5 * x[t - 1] + 0.3 * x[t - 2] + u[t - 1] + 0.1 * spent[t] + 0.1 * t, 1)
        y[t] ~ Normal(x[t], 1)""",
    "a drift": "drift ~ Normal(0, 1)\nx[1] ~ Normal(0, 1)\nx[t] ~ Normal(x[t - 1] + drift, 1)\ny[t] ~ Normal(x[t], 1)",
    "ARMA": "x[first] = 0\nx[t] = 0.5 * y[t - 1] + 0.4 * (y[t - 1] - x[t - 1])\ny[t] ~ Normal(x[t], 1)",
    "GARCH": "x[first] = 1\nx[t] = 0.2 + 0.3 * y[t - 1]^2 + 0.5 * x[t - 1]\ny[t] ~ Normal(0, var=x[t])",
    "a second-order chain with a known start": """
        x[first] = 1
        x[first + 1] ~ Bernoulli(0.7 * x[first])
        x[t] ~ Bernoulli(0.1 + 0.5 * x[t - 1] + 0.3 * x[t - 2])
        y[t] ~ Normal(x[t], 1)""",
    "a switching autoregression": """
        x[first] ~ Bernoulli(0.5)
        x[t] ~ Bernoulli(0.2 + 0.6 * x[t - 1])
        y[first] ~ Normal(0, 1)
        y[t] ~ Normal(x[t] + 0.5 * y[t - 1], 1)""",
    "heavy tails": "x[first] ~ Bernoulli(0.5)\nx[t] ~ Bernoulli(0.2 + 0.6 * x[t - 1])\ny[t] ~ Laplace(x[t], 1)",
}


@pytest.mark.parametrize("method", ["auto", "particles"])
@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_the_filter(name, method):
    model = hydedsl.parse(f"time t\n{MODELS[name]}")
    data = {"y": READINGS} | ({"u": [1, 0, -1, 2, 0]} if "input" in MODELS[name] else {})
    tracker, whole = model.tracker(method=method, seed=1), model.filter(data, seed=2)
    for step in range(len(READINGS)):
        answer = tracker.update({key: values[step] for key, values in data.items()})
        found, expected = answer["x"][:2], whole["x"].iloc[step]
        slack = 1e-9 if answer.exact and whole.exact else 0.08
        assert found.to_numpy() == pytest.approx(expected[found.index].to_numpy(), abs=slack)
        assert answer.exact or method == "particles" or step >= 2
    assert answer.log_evidence == pytest.approx(whole.log_evidence, abs=slack)


@pytest.mark.parametrize("method", ["auto", "particles"])
def test_a_failed_update_changes_nothing(method):
    source = "time t\ninput u[t]\nz[first] ~ Bernoulli(0.5)\nz[t] ~ Bernoulli(u[t] * z[t - 1])\ny[t] ~ Bernoulli(z[t])"
    tracker, twin = (hydedsl.parse(source).tracker(method=method, seed=1) for _ in range(2))
    for each in (tracker, twin):
        each.update({"u": 0.5})
    for data in ({"u": 0, "y": 1}, {"y": 0}, {"u": 1, "y": 7}, {"u": 1, "why": 1}, {"u": 1, "t": 1}, {"u": 1, "t": 3}):
        with pytest.raises(DataError):
            tracker.update(data)
    assert tracker.steps == 1
    assert tracker.update({"u": 0.5})["z"].equals(twin.update({"u": 0.5})["z"])


@pytest.mark.parametrize("labels", [[1990, 1991, 1994], pd.to_datetime(["2024-01-01", "2024-02-01", "2024-05-01"])])
def test_absent_steps_are_taken_too(labels):
    tracker = hydedsl.parse(SENSOR).tracker()
    answers = [tracker.update(row) for _, row in pd.DataFrame({"t": labels, "y": [1, 0, 1]}).iterrows()]
    assert answers[-1]["z"].to_numpy() == pytest.approx(sensor([1, 0, None, None, 1])[0][-1])


@pytest.mark.parametrize("time", ["time t", "time t = {0..1}"])
def test_a_start_may_be_named_by_its_label(time):
    model = hydedsl.parse(SENSOR.replace("time t", time).replace("first", "0"))
    tracker = model.tracker()
    assert [tracker.update({"y": y})["z"][1] for y in (1, 0, 0)] == pytest.approx(sensor([1, 0, 0])[0][:, 1])
    assert model.stationary()["z"][1] == pytest.approx(0.75)


def test_series_begin_at_their_own_first_row():
    tracker = hydedsl.parse(PANEL).tracker()
    tracker.update({"y": {"b": 1, "c": 0}})
    tracker.update(pd.DataFrame({"p": ["a", "c"], "y": [0, 1]}))
    answer = tracker.update({"y": {"a": 1, "b": 1}})
    expected = [sensor(ys) for ys in ([0, 1], [1, None, 1], [0, 1, None])]
    assert list(answer["z"].index) == [*"abc"]
    assert answer["z"].to_numpy() == pytest.approx(np.array([each[0][-1] for each in expected]))
    assert answer.log_evidence == pytest.approx(sum(each[2][-1] for each in expected))


def test_columns_may_be_named_after_labels():
    model = hydedsl.parse(LEVEL.replace("y[t]", "dim s = {left, right}\ny[t, s]"))
    for data in ({"left": 1, "right": None}, {"y": [1, None]}, {"y": {"left": 1}}):
        assert moments(model.tracker().update(data)["x"]) == pytest.approx([0.9, np.sqrt(0.9)])


@pytest.mark.parametrize(("method", "slack"), [("auto", 1e-4), ("particles", 0.04)])
def test_with_a_posterior(method, slack):
    model = hydedsl.parse(LEVEL.replace("0.8", "memory") + "memory ~ Uniform(-1, 1)")
    fit = posterior_with(model, {"y": READINGS}, memory=[0.2, 0.9], x=np.full((2, 5), 99))
    tracker = model.tracker(posterior=fit, method=method, seed=1)
    expected = np.mean([on_grid(READINGS, memory=memory)[0][:, 0] for memory in (0.2, 0.9)], axis=0)
    answers = [(tracker := pickle.loads(pickle.dumps(tracker))).update({"y": y}) for y in READINGS]
    assert [answer["x"]["mean"] for answer in answers] == pytest.approx(expected, abs=slack)
    assert answers[-1]["memory"]["mean"] == pytest.approx(0.55)


def test_a_table_of_several_steps_is_refused():
    with pytest.raises(DataError, match="one step at a time"):
        hydedsl.parse(LEVEL).tracker().update(pd.DataFrame({"y": [1, 2]}))


def test_a_line_that_needs_all_the_steps_is_refused():
    model = hydedsl.parse(LEVEL.replace("Normal(x[t], 1)", "Normal(x[t] + mean(u), 1)") + "input u[t]")
    with pytest.raises(InferenceError, match="`y` depends on steps far from its own"):
        model.tracker().update({"y": 1, "u": 1})


@pytest.mark.parametrize("has_posterior", [False, True])
@pytest.mark.parametrize("source", [SENSOR, LEVEL])
def test_series_that_began_apart_come_to_be_followed_together(source, has_posterior):
    source = source.replace("time t", "time t per p\ndim p").replace("[t", "[p, t").replace("[first", "[p, first")
    model, rng = (
        hydedsl.parse(source.replace("0.8", "w") + ("w ~ Beta(1, 1)" if has_posterior else "w = 0.8")),
        np.random.default_rng(0),
    )
    rows = pd.DataFrame([(p, t, rng.integers(2)) for t in range(6) for p in [5, 2, 7, 1][: t + 1]], columns=[*"pty"])
    rows["y"] = rows["y"].mask((rows["p"] == 1) & (rows["t"] > 3))
    fit = posterior_with(model, rows, w=[0.6, 0.9]) if has_posterior else None
    tracker, whole = model.tracker(posterior=fit), model.filter(rows, posterior=fit)
    name = "z" if "z" in whole else "x"
    for t, step in rows.groupby("t"):
        answer, expected = tracker.update(step), whole[name].xs(t, level="t")
        pd.testing.assert_frame_equal(answer[name].iloc[:, :2], expected.iloc[:, :2])
    assert has_posterior or answer.log_evidence == pytest.approx(whole.log_evidence)
    assert len(tracker._cohorts) == 1


STREAMS = {
    "weights that come and go": """
        x[first] ~ Normal(0, 2)
        x[t] ~ Normal(u[t] * x[t - 1] + sin(t), 1 + abs(w[t]))
        y[t] ~ Normal(w[t] * x[t] + u[t], 1)""",
    "a branch by an input": """
        total[first] = w[first]
        total[t] = total[t - 1] + w[t]
        x[first] ~ Normal(0, 2)
        x[t] ~ if u[t] > 0 then Normal(x[t - 1], 1) else Normal(0.1 * total[t], 2)
        y[t] ~ Normal(x[t], 1)""",
    "moves and readings by inputs": """
        x[first] ~ Bernoulli(0.5)
        x[t] ~ Bernoulli(invlogit(w[t] + 2 * x[t - 1] - 1))
        level[t] = w[t] * x[t] + 0.1 * t
        y[t] ~ Normal(level[t], 1 + u[t])""",
    "a count that may rise": """
        x[first] ~ Bernoulli(0.5)
        x[t] ~ Binomial(1 + u[t], 0.3 + 0.2 * x[t - 1])
        y[t] ~ Normal(x[t] + w[t], 1)""",
    "a change at a given step": """
        x[first] ~ Bernoulli(0.5)
        x[t] ~ Bernoulli(0.2 + 0.6 * x[t - 1])
        y[t] ~ Normal(if t > 20 then x[t] else w[t], 1)""",
    "thresholds": """
        gap[t] = w[t] - u[t]
        x[first] ~ Normal(0, 2)
        x[t] ~ if w[t] > 0 and t > 12 then Normal(x[t - 1], 1) else Normal(if w[t - 1] < 1 then -x[t - 1] else 2, 2)
        y[t] ~ Normal(x[t] + gap[t], 1)""",
    "a threshold that is computed": """
        bar[t] = 0.5
        x[first] ~ Normal(0, 2)
        x[t] ~ if w[t] > bar[t] then Normal(x[t - 1], 1) else Normal(0, 2)
        y[t] ~ Normal(x[t] + u[t], 1)""",
    "thresholds on the state": """
        x[first] ~ Bernoulli(0.5)
        x[t] ~ Bernoulli(if w[t] + x[t - 1] > 0.5 then 0.8 else 0.3)
        y[t] ~ if w[t] > x[t] then Normal(0, 1) else Normal(u[t], 2)""",
    "a state that is sometimes seen": """
        x[first] ~ Bernoulli(0.5)
        x[t] ~ Bernoulli(0.2 + 0.6 * x[t - 1])
        y[t] ~ Normal(x[t] + w[t], 1)""",
}


@pytest.mark.parametrize("name", STREAMS)
def test_steps_that_are_not_planned_again_agree_with_the_filter(name):
    model, rng = hydedsl.parse(f"time t\ninput u[t]\ninput w[t]\n{STREAMS[name]}"), np.random.default_rng(1)
    rows = pd.DataFrame({"t": range(5, 45), "u": rng.integers(2, size=40), "w": rng.normal(size=40)})
    rows["y"] = np.where(rng.random(40) < 0.9, rng.normal(size=40), np.nan)
    if "seen" in name:
        rows["x"] = rng.choice([0, 1, np.nan], 40)
    tracker, whole = model.tracker(method="exact"), model.filter(rows, method="exact")
    answers = [tracker.update(row) for row in rows.to_dict("records")]
    for answer, (_, expected) in zip(answers, whole["x"].iterrows(), strict=True):
        assert answer["x"].reindex(expected.index, fill_value=0).to_numpy() == pytest.approx(expected.to_numpy())
    assert answers[-1].log_evidence == pytest.approx(whole.log_evidence)


@pytest.mark.parametrize("source", [SENSOR, LEVEL])
def test_a_step_like_an_earlier_one_is_not_planned_but_is_checked(source, monkeypatch):
    tracker = hydedsl.parse(f"{source}\ninput s[t]\nn[t] ~ Normal(0, s[t])\nk[t] ~ Bernoulli(0.3)").tracker(
        method="exact"
    )
    good = {"y": 1, "s": 2.0, "n": 0.5, "k": 1}
    for _ in range(5):
        tracker.update(good)
    for wrong in ({"s": -1.0}, {"n": np.inf}, {"k": 2}, {"s": np.nan}, {"t": 2}):
        with pytest.raises(DataError):
            tracker.update(good | wrong)
    monkeypatch.setattr("hydedsl.inference.question.make_plan", None)
    assert tracker.update(good | {"s": 3.0, "n": -1.0}).exact


@pytest.mark.parametrize("method", ["exact", "particles"])
@pytest.mark.parametrize(
    ("time", "push"),
    [
        ("time t", "3 * (t > first + 2)"),
        ("time t", "(match t {\n4: 3\n_: 0\n})"),
        ("time t = {1..6}", "3 * (t == 5)"),
        ("time t = {1..6}", "(match t {\n4: 3\n_: 0\n})"),
        ("time t by row", '3 * (t == "2024-01-05") - 2 * (t == first + 2)'),
    ],
)
def test_a_line_may_ask_which_step_it_is_at(time, push, method):
    model = hydedsl.parse(
        f"{time}\nx[first] ~ Normal(0, 1)\nx[t] ~ Normal(x[t - 1] + {push}, 1)\ny[t] ~ Normal(x[t], 3)"
    )
    rows = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=6) if "row" in time else range(1, 7), "y": 1.0})
    tracker = model.tracker(method=method, seed=1)
    means = [tracker.update(row)["x"]["mean"] for row in rows.to_dict("records")]
    assert means == pytest.approx(model.filter(rows)["x"]["mean"].tolist(), abs=1e-9 if method == "exact" else 0.1)


def test_each_series_counts_its_steps_from_its_own_first():
    source = "time t per p\ndim p\ny[p, t] ~ Normal(x[p, t], 1)\nx[p, t] ~ Normal(3 * (t == first + 3), 1)"
    tracker = hydedsl.parse(source).tracker()
    answers = [tracker.update({"y": dict.fromkeys("ab"[: t + 1], 0)})["x"]["mean"].tolist() for t in range(6)]
    assert np.array(answers[2:]) == pytest.approx(np.array([[0, 0], [1.5, 0], [0, 1.5], [0, 0]]))


@pytest.mark.parametrize(
    ("push", "more"),
    [("(t == last)", ""), ("mean(t for t)", ""), ("b[t]", "b[:t] = [1, 2, 3]"), ("(t > k)", "k in t ~ [0, 1, 0]")],
)
def test_a_line_that_needs_the_whole_time_is_refused(push, more):
    model = hydedsl.parse(f"time t = {{1..3}}\n{more}\nx[t] ~ Normal({push}, 1)")
    with pytest.raises(InferenceError, match="depends on steps far from its own"):
        model.tracker().update({"t": 1})
