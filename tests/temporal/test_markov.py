"""The engine for discrete chains, against lists of every path and closed forms."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats
from scipy.special import logsumexp
from temporal.paths import chains

import hydedsl
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import ask
from hydedsl.inference.temporal import markov_stretches
from hydedsl.inference.temporal.markov import MarkovEngine
from hydedsl.inference.temporal.markov_system import system_of
from hydedsl.kernels.markov import FILTER, sweep
from hydedsl.kernels.viterbi import viterbi

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)

SENSOR = """
    time t
    z[first] ~ Bernoulli(0.5)
    z[t] ~ Bernoulli(if z[t - 1] then 0.9 else 0.1)
    y[t] ~ Bernoulli(if z[t] then 0.8 else 0.2)
"""
STUCK = "time t\nz[first] ~ Bernoulli(0.5)\nz[t] ~ Bernoulli(z[t - 1])\ny[t] ~ Normal(z[t], 1)"


def engine(source, data=None, targets=None):
    return MarkovEngine(ask(hydedsl.parse(source).network, targets, data))


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), rtol=tolerance, atol=tolerance)


@pytest.fixture(params=["python", "numba"])
def either_way(request, monkeypatch):
    for kernel in (sweep, viterbi):
        monkeypatch.setattr(kernel, "compiled", kernel.function if request.param == "python" else kernel.compiled)
        if not kernel.compiled:
            kernel.compile()
    with np.errstate(all="ignore"):
        yield


@quick
@given(chains())
def test_smoothing_filtering_and_the_best_path(chain):
    found = engine(chain.source(), chain.data, [*chain.names, "y"])
    smooth, filtered, best = found.smooth(), found.filter(), found.most_probable(chain.names)
    series, steps = chain.data["y"].shape
    assert_close([smooth.log_evidence, filtered.log_evidence], [chain.log_evidence()] * 2)
    for name in chain.names:
        assert_close(smooth[name], chain.chances(name))
    assert_close(filtered["a"], np.stack([chain.chances("a", t + 1)[:, t] for t in range(steps)], axis=1))
    for each in range(series):
        values, logs = chain.paths(each)
        is_best = np.all(
            [(values[n] == np.ravel(best[n].loc[each + 1])).reshape(len(logs), -1).all(1) for n in chain.names], 0
        )
        assert_close(logs[is_best], logs.max())
        y, mean = chain.data["y"][each], np.exp(logs - logsumexp(logs)) @ values["mean"]
        assert_close(smooth["y"].loc[each + 1, "mean"], np.where(np.isnan(y), mean, y))


@quick
@given(chains())
def test_a_belief_stands_for_all_that_came_before(chain):
    belief, total = None, 0
    for steps in range(chain.lag, len(chain.data["u"]) + 1):
        data = {name: array[..., :steps].copy() for name, array in chain.data.items()}
        if belief:
            data["y"][:, :-1] = 7
        answer, belief = engine(chain.source(), data, ["a"]).resume(pickle.loads(pickle.dumps(belief)))
        total += answer.log_evidence
        assert_close(answer["a"], chain.chances("a", steps)[:, steps - 1])
    assert_close(total, chain.log_evidence() - chain.log_evidence(seen=chain.lag - 1))


@settings(quick, max_examples=5)
@given(chains())
def test_paths_come_from_the_joint_posterior(chain):
    drawn = engine(chain.source(), chain.data, chain.names).paths(4000, np.random.default_rng(0))["a"] + 1
    for series in range(len(chain.data["y"])):
        values, logs = chain.paths(series)
        for path in np.unique(drawn[:, series], axis=0):
            chance = np.exp(logs - logsumexp(logs))[(values["a"] == path).all(axis=1)].sum()
            assert chance > 1e-9
            assert (drawn[:, series] == path).all(axis=1).mean() == pytest.approx(chance, abs=0.03)


def test_a_long_run_against_a_state_is_undone_by_the_next(either_way):
    y = np.r_[np.full(100, -20.0), np.full(100, 21.0), 1.5]
    found = engine(STUCK, {"y": y})
    logs = np.log(0.5) + stats.norm.logpdf(y[:, None], [0, 1]).sum(axis=0)
    assert_close(found.smooth().log_evidence, logsumexp(logs))
    assert_close(found.smooth()["z"][1], np.full(len(y), 1 / (1 + np.exp(-1))))
    assert found.filter()["z"].loc[100, 1] == 0
    assert set(found.most_probable(["z"])["z"]) == {1}
    assert found.paths(50, np.random.default_rng(0))["z"].std(axis=1).max() == 0


def test_an_outlier_for_the_only_possible_state(either_way):
    answer = engine(STUCK, {"z": [0, None, None], "y": [0, 1e4, 0]}).smooth()
    assert_close(answer.log_evidence, np.log(0.5) + stats.norm.logpdf([0, 1e4, 0]).sum())
    assert list(answer["z"][0]) == [1, 1, 1]


def test_impossible_evidence(either_way):
    found = engine(STUCK, {"z": [0, None, 1]})
    for call in (found.smooth, found.filter, lambda: found.most_probable(["z"])):
        with pytest.raises(Impossible):
            call()


def test_a_ragged_panel_is_its_series_one_by_one():
    source = """
        dim p
        time t per p
        z[p, first] ~ Bernoulli(0.5)
        z[p, t] ~ Bernoulli(if z[p, t - 1] then 0.9 else 0.1)
        y[p, t] ~ Bernoulli(if z[p, t] then 0.8 else 0.2)
        change[p, t] = z[p, t] - z[p, t - 1]
    """
    rows = pd.DataFrame({"p": list("aaabbc"), "t": [1, 2, 4, 3, 4, 2], "y": [0, 1, 1, 0, 1, 1]})
    alone = [engine(SENSOR, {"y": y}).smooth() for y in ([0, 1, None, 1], [0, 1], [1])]
    answer = engine(source, rows).smooth()
    assert_close(answer.log_evidence, sum(each.log_evidence for each in alone))
    for name in "zy":
        assert_close(answer[name], np.concatenate([each[name] for each in alone]))
    assert answer["z"].loc[("b", 4), 1] == pytest.approx(0.208 / 0.356)
    assert answer["change"].loc[("b", 3)].isna().all()
    assert answer["change"].loc[("b", 4), 1] == pytest.approx(0.5 * 0.8 * 0.1 * 0.8 / 0.178)


@pytest.mark.parametrize(
    ("source", "data"),
    [
        (
            """dim j = 3\ntime t\nz[first, j] ~ Bernoulli(0.2 * j)
            z[t, j] ~ Bernoulli(0.1 + 0.2 * sum(z[t - 1, :]) + 0.1 * z[t - 1, j])
            y[t, j] ~ Normal(z[t, j] + z[t, 1], 1)""",
            {"y": [[0.1, 2, 1], [None, 0, 1], [2, 1, None]], "z": [[None] * 3, [None, 1, None], [None] * 3]},
        ),
        (
            f"{SENSOR}\nrun[first] = z[first]\nrun[t] = z[t] * min(run[t - 1] + 1, 3)\nw[t] ~ Normal(run[t], 1)",
            {"y": [0, 1, None, 1, 1], "w": [0, 1, 2, None, 3]},
        ),
        (
            "time t\nn[first] ~ Binomial(4, 0.9)\nn[t] ~ Binomial(n[t - 1], 0.7)\ny[t] ~ Binomial(n[t], 0.5)",
            {"y": [2, None, 2, 0]},
        ),
        (
            """time t\nz[first] ~ Bernoulli(0.4)\nz[t] ~ Bernoulli(0.2 + 0.5 * z[t - 1])\ny[first] ~ Bernoulli(0.3)
            y[t] ~ Bernoulli(0.1 + 0.3 * y[t - 1] + 0.5 * z[t])\nstart ~ Normal(0, 1)""",
            {"y": [1, None, 0, 1, None], "start": 0.3},
        ),
        (
            """time t\ndim k = 2\nz[first .. first + 1] ~ Bernoulli(0.4)
            z[t] ~ Bernoulli(0.1 + sum(0.25 * k * z[t - k] for k))\ny[first] ~ Normal(0, 1)\nlast_y[t] = y[t - 1]
            y[t] ~ if z[t] then Normal(last_y[t], 1) else Normal(0, 2)""",
            {"y": [1, 2, 0.5, -1, None]},
        ),
    ],
)
def test_it_agrees_with_the_unrolled_network(source, data):
    targets = [name for name in hydedsl.parse(source).network.nodes if name not in ("last_y", "start")]
    answer, expected = (
        engine(source, data, targets).smooth(),
        hydedsl.parse(source).query(targets, data, method="exact"),
    )
    assert_close(answer.log_evidence, expected.log_evidence)
    for name in targets:
        pd.testing.assert_frame_equal(answer[name], expected[name], atol=1e-9)


def test_blank_counts_are_mixtures():
    answer = engine(SENSOR + "n[t] ~ Poisson(3 + 200 * z[t])", {"y": [0, 1], "n": [None, None]}).smooth()
    share = 0.208 / 0.356
    variance = 3 + 200 * share + 200**2 * share * (1 - share)
    assert_close(answer["n"].loc[2, ["mean", "sd"]], [3 + 200 * share, variance**0.5], 1e-8)


def test_blank_labels_take_part_in_the_best_path():
    data = {"y": [0, None, None, 1, 1]}
    best = engine(SENSOR, data).most_probable(["z", "y"])
    assert [list(best["z"]), list(best["y"])] == [[1] * 5, [0, 1, 1, 1, 1]]


def chain_of(rows):
    size = len(rows)
    return f"""time t = 3\ndim k = {size}\nA[:k, :k] = {rows}
        z[first] in k ~ {[1] + [0] * (size - 1)}\nz[t] in k ~ Categorical(A[z[t - 1], :])"""


def test_steady_states():
    assert_close(engine(chain_of([[0.9, 0.1], [0.5, 0.5]])).stationary()["z"], [5 / 6, 1 / 6], 1e-14)
    assert_close(engine(chain_of([[1, 1e-30], [3e-30, 1]])).stationary()["z"], [0.75, 0.25], 1e-14)
    assert_close(engine(chain_of([[0.5, 0.5], [0, 1]])).stationary()["z"], [0, 1])
    cycle = engine(chain_of([[0, 1], [1, 0]])).stationary()
    assert list(cycle["z"]) == [0.5, 0.5]
    assert "cycle" in cycle.note
    with pytest.raises(hydedsl.InferenceError, match=r"no single steady state.*\(z = 2\), \(z = 3\)"):
        engine(chain_of([[0.2, 0.4, 0.4], [0, 1, 0], [0, 0, 1]])).stationary()


def test_each_class_and_series_has_its_own_steady_state():
    source = """time t = 2\ndim s = 2\nkind[s] ~ Bernoulli(0.25)\nz[s, first] = 0
        z[s, t] ~ Bernoulli(if z[s, t - 1] then 0.5 else 0.1 * s + 0.3 * kind[s])\ny[s, t] ~ Normal(2 * z[s, t], 1)"""
    answer, entry = engine(source).stationary(), 0.1 * np.array([[1], [2]]) + [0, 0.3]
    share = entry / (entry + 0.5) @ [0.75, 0.25]
    assert_close([answer["z"][1], answer["y"]["mean"]], [share, 2 * share])


@pytest.mark.parametrize(
    "more",
    [
        "x[t] ~ Normal(z[t], 1)\nw[t] ~ Normal(x[t], 1)",
        "total = sum(z[t] for t)",
        "ahead[t] ~ Bernoulli(0.1 + 0.5 * z[last])",
        "n[t] ~ Poisson(z[t] + 1)\nw[t] ~ Normal(n[t], 1)",
        "w[t] ~ Bernoulli(2 * z[t])\nv[t] ~ Bernoulli(0.5 * w[t])",
        "dim j = 40\nu[t, j] ~ Bernoulli(0.1 + 0.5 * z[t])\nw[t] ~ Normal(sum(u[t, :]), 1)",
    ],
)
def test_what_is_no_small_chain_is_declined(more):
    with pytest.raises(OutOfReach):
        engine(SENSOR + more, {"y": [0, 1, 1]}).smooth()


def test_a_law_may_be_undefined_in_a_state_that_is_never_met():
    source = "time t\nz[first] = 0\nz[t] ~ Bernoulli(2 * z[t - 1])\ny[t] ~ Normal(z[t], 1)"
    assert_close(engine(source, {"y": [0, 1, 2]}).smooth().log_evidence, stats.norm.logpdf([0, 1, 2]).sum())


def test_the_best_path_needs_every_hidden_node():
    with pytest.raises(OutOfReach):
        engine(SENSOR + "w[t] ~ Bernoulli(0.3 + 0.3 * z[t])", {"y": [0, 1]}, ["w"]).most_probable(["w"])


@pytest.mark.parametrize(
    ("source", "data"),
    [
        (
            """dim j = 2\ntime t\nz[first, j] ~ Bernoulli(0.2 * j)
            z[t, j] ~ Bernoulli(0.1 + 0.2 * sum(z[t - 1, :]) + 0.1 * j * z[t - 1, j])\ny[t, j] ~ Normal(z[t, j], 1)""",
            {"y": [[0.1, 2], [None, 0], [2, 1], [0, 0]], "z": [[None, None], [None, 1], [0, 1], [None, None]]},
        ),
        (
            """time t\nkind ~ Bernoulli(0.3)\nz[first] = 0\nz[t] ~ Bernoulli(0.2 + 0.3 * z[t - 1] + 0.4 * kind)
            y[first .. first + 1] ~ Bernoulli(0.3)\ny[t] ~ Bernoulli(0.1 + 0.3 * y[t - 2] + 0.5 * z[t])""",
            {"y": [1, 0, 1, None, 1, 0, 1]},
        ),
        (
            "time t\nz[first] = 4\nz[t] ~ Binomial(z[t - 1], 0.8)\nlost[t] = 4 - z[t]\ny[t] ~ Normal(lost[t], 1)",
            {"y": [0, 1, None, 2]},
        ),
    ],
)
def test_a_tracker_is_the_filter(source, data):
    model = hydedsl.parse(source)
    expected, tracker = engine(source, data).filter(), model.tracker(method="exact")
    for step in range(len(data["y"])):
        answer = tracker.update({name: values[step] for name, values in data.items()})
        now = expected["z"].loc[step + 1]
        assert_close(answer["z"].reindex(now.axes[-1], axis=now.ndim - 1, fill_value=0), now)
    assert_close(answer.log_evidence, expected.log_evidence)


def test_the_best_path_gives_labels_and_what_follows_from_them():
    source = """time t\nw[first] in {sun, rain} = "sun"
        w[t] ~ match w[t - 1] {\nsun: [0.6, 0.4]\nrain: [0.3, 0.7]\n}
        coat[t] in {off, on} = if w[t] == "rain" then "on" else "off"\ny[t] ~ Normal(3 * (w[t] == "rain"), 1)"""
    data = {"y": [3, 3, 0, None, 3]}
    best, expected = engine(source, data).most_probable(["w", "coat"]), hydedsl.parse(source).most_probable(data)
    assert list(best["coat"]) == ["off", "on", "off", "on", "on"]
    for name in ("w", "coat"):
        pd.testing.assert_series_equal(best[name], expected[name])


def test_a_long_best_path_by_code_for_one_size(monkeypatch):
    model = hydedsl.parse("""
        time t
        z[first] ~ Bernoulli(0.5)
        z[t] ~ Bernoulli(0.1 + 0.7 * z[t - 1])
        y[t] ~ Normal(z[t], 1)
    """)
    y, moves = np.random.default_rng(0).normal(0.5, 1, 20_000), np.log([[0.9, 0.1], [0.2, 0.8]])
    y[100:400] = np.nan
    logs = np.nan_to_num(-((y[:, None] - [0, 1]) ** 2) / 2)
    best = logs[0]
    for row in logs[1:]:
        best = (best[:, None] + moves).max(axis=0) + row
    monkeypatch.setattr("hydedsl.kernels.trellis._STEPS_WORTH_UNROLLING", 0)
    path = model.most_probable({"y": y}, "z")["z"].to_numpy(int)
    assert_close(logs[np.arange(len(y)), path].sum() + moves[path[:-1], path[1:]].sum(), best.max())


def _by_recursions(start, moves, logs):
    """The smoothed chances, the log evidence, and the log weight of the best path; `logs` are by step and state."""
    ahead, best, behind = [np.log(start) + logs[0]], np.log(start) + logs[0], [np.zeros(len(start))]
    for now, later in zip(logs[1:], logs[:0:-1], strict=True):
        ahead.append(now + np.logaddexp.reduce(ahead[-1][:, None] + np.log(moves)))
        best = now + (best[:, None] + np.log(moves)).max(axis=0)
        behind.append(np.logaddexp.reduce(np.log(moves) + later + behind[-1], axis=1))
    evidence = logsumexp(ahead[-1])
    return np.exp(np.array(ahead) + behind[::-1] - evidence), evidence, best.max()


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("states", "law"), [(5, "counts"), (8, "rounded"), (11, "vectors"), (3, "numbers")])
def test_many_states_and_data_that_repeats(states, law, monkeypatch):
    monkeypatch.setattr(markov_stretches, "_FEWEST_STEPS", 7)
    monkeypatch.setattr(markov_stretches, "_ENTRIES_AT_ONCE", 0)
    monkeypatch.setattr("hydedsl.evaluate.chances._WORTH_A_KERNEL", 0)
    rng, steps = np.random.default_rng(states), 150 if law != "vectors" else 20
    start, *moves = rng.dirichlet(np.ones(states), states + 1)
    levels, spread = rng.uniform(1, 4, (states, 2)), np.array([[2, 0.5], [0.5, 1]])
    y = rng.integers(2, 7, (steps, 2)).astype(float)
    y += rng.random(y.shape) * (law == "numbers")
    line, logs = {
        "numbers": ("y[t, d] ~ Normal(level[z[t], d], 0.5)", stats.norm.logpdf(y[:, None], levels, 0.5)),
        "counts": ("y[t, d] ~ Poisson(level[z[t], d])", stats.poisson.logpmf(y[:, None], levels)),
        "rounded": ("y[t, d] ~ Normal(level[z[t], d], 2)", stats.norm.logpdf(y[:, None], levels, 2)),
        "vectors": (
            f"S[:d, :d] = {spread.tolist()}\ny[t, :d] ~ MvNormal(level[z[t], :], S)",
            stats.multivariate_normal(cov=spread).logpdf(y[:, None] - levels)[..., None],
        ),
    }[law]
    if law == "rounded":
        y[7, 1], logs[7, :, 1] = np.nan, 0
    if law == "numbers":
        y[20:33], logs[20:33] = np.nan, 0
    source = f"""
        time t
        dim k = {states}
        dim d = 2
        A[:k, :k] = {np.array(moves).tolist()}
        level[:k, :d] = {levels.tolist()}
        z[first] in k ~ {start.tolist()}
        z[t] in k ~ Categorical(A[z[t - 1], :])
        {line}"""
    found, (chances, evidence, best) = engine(source, {"y": y}, ["z"]), _by_recursions(start, moves, logs.sum(axis=2))
    answer, path = found.smooth(), found.most_probable(["z"])["z"].to_numpy() - 1
    assert_close(answer["z"], chances)
    weight = np.log([start[path[0]], *np.array(moves)[path[:-1], path[1:]]]).sum() + logs[range(steps), path].sum()
    assert_close([answer.log_evidence, weight], [evidence, best])
    system = system_of(found._layout)
    push = 1e-6 * rng.normal(size=len(system.tables))
    above, below = (replace(system, tables=system.tables + way * push).chances(FILTER)[1] for way in (1, -1))
    assert system.slopes() @ push == pytest.approx((above - below) / 2, rel=1e-5)


@pytest.mark.parametrize("steps", [3, 70])
def test_the_best_path_leaves_out_cells_that_are_undefined(steps):
    model = hydedsl.parse(f"{SENSOR}\ninput u[t]\nrose[t] = u[t] > u[t - 1]\nswitched[t] = z[t] != z[t - 1]")
    data = {"y": np.ones(steps), "u": np.arange(steps)}
    assert_close(model.most_probable(data)["switched"], [np.nan, *[0] * (steps - 1)])
    assert_close(model.most_probable(data, "rose")["rose"], [np.nan, *[1] * (steps - 1)])
