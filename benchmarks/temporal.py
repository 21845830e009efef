"""Smoothing and Viterbi beside hmmlearn, Kalman smoothing beside statsmodels, and a tracker's steps."""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hydedsl
from benchmarks.markdown import figure, ratio, section
from benchmarks.processes import call_in_new_process
from benchmarks.timing import least_seconds
from benchmarks.workloads import hmm

_TARGET, _MOST_MEGABYTES = 2, 500
_OTHERS = (
    ("Normal", 8, 300_000),
    ("Normal", 20, 100_000),
    ("Normal", 50, 100_000),
    ("Categorical", 3, 1_000_000),
    ("Poisson", 4, 300_000),
    ("MvNormal", 4, 300_000),
    ("Normal", 3, 10_000),
)
_HMM = f"""
    time t
    dim k = 3
    A[:k, :k] = {hmm.TRANSITIONS.tolist()}
    mu[:k] = {hmm.MEANS.tolist()}
    sigma[:k] = {hmm.SPREADS.tolist()}
    z[first] in k ~ [1 / 3, 1 / 3, 1 / 3]
    z[t] in k ~ Categorical(A[z[t - 1], :])
    y[t] ~ Normal(mu[z[t]], sigma[z[t]])
"""
_LEVEL = """
    time t
    x[first] ~ Normal(0, 10)
    x[t] ~ Normal(x[t - 1], 0.5)
    y[t] ~ Normal(x[t], 2)
"""
# A point in the plane and its velocity, of which the position is seen.
_MOTION, _SEEN = np.eye(4) + np.eye(4, k=2), np.eye(2, 4)
_TRACK = f"""
    time t
    dim d = 4
    dim axis = 2
    F[:d, :d] = {_MOTION.tolist()}
    H[:axis, :d] = {_SEEN.tolist()}
    x[first, :d] ~ Normal(0, 10)
    x[t, :d] ~ Normal(F @ x[t - 1, :], 0.5)
    y[t, :axis] ~ Normal(H @ x[t, :], 2)
"""


def _row(job: str, ours: float, theirs: float) -> list[str]:
    return [job, figure(1000 * ours), figure(1000 * theirs), ratio(theirs / ours, _TARGET)]


def smooth_once(y: np.ndarray) -> float:
    return hydedsl.parse(_HMM).smooth({"y": y})["z"].iloc[-1, 0]


def hidden_markov(rng: np.random.Generator, steps: int) -> str:
    from hmmlearn.hmm import GaussianHMM

    y, model, peer = hmm.readings(rng, steps), hydedsl.parse(_HMM), GaussianHMM(3, "diag", implementation="scaling")
    peer.startprob_, peer.transmat_, peer.n_features = np.full(3, 1 / 3), hmm.TRANSITIONS, 1
    peer.means_, peer.covars_ = hmm.MEANS[:, None], hmm.SPREADS[:, None] ** 2
    jobs = {
        "Smoothing": (lambda: model.smooth({"y": y})["z"], lambda: peer.predict_proba(y[:, None])),
        "Viterbi": (lambda: model.most_probable({"y": y})["z"], lambda: peer.decode(y[:, None])[1]),
    }
    rows = []
    for job, (ours, theirs) in jobs.items():
        np.testing.assert_allclose(ours(), theirs() + (job == "Viterbi"), atol=1e-9)
        rows.append(_row(job, least_seconds(ours), least_seconds(theirs)))
    with tempfile.TemporaryDirectory() as folder:
        peak = call_in_new_process("benchmarks.temporal:smooth_once", (y,), Path(folder), {}, None).peak_bytes / 1e6
    verdict = "met" if peak < _MOST_MEGABYTES else "**missed**"
    footnote = f"A new process that smooths it takes {figure(peak)} MB (under {_MOST_MEGABYTES}, {verdict})."
    return section(
        f"A 3-state HMM of {steps:,} steps, milliseconds", ["Job", "hydedsl", "hmmlearn", "Faster"], rows, footnote
    )


def _chain_of(kind: str, states: int, steps: int, rng: np.random.Generator) -> tuple[hydedsl.Model, Any, np.ndarray]:
    """The model, hmmlearn's, and data."""
    from hmmlearn import hmm as peers

    moves, path = 0.8 * np.eye(states) + 0.2 * rng.dirichlet(np.ones(states), states), rng.integers(states, size=steps)
    start, options = np.full(states, 1 / states), {"n_components": states, "implementation": "scaling"}
    if kind == "Categorical":
        table, y, peer = rng.dirichlet(np.ones(6), states), rng.integers(6, size=steps), peers.CategoricalHMM(**options)
        line, peer.emissionprob_ = "y[t] in d ~ Categorical(B[z[t], :])", table
    elif kind == "Poisson":
        table, peer = rng.uniform(1, 9, (states, 1)), peers.PoissonHMM(**options)
        line, y, peer.lambdas_ = "y[t] ~ Poisson(B[z[t], 0])", rng.poisson(table[path, 0]), table
    else:
        table = rng.normal(0, 3, (states, 1 if kind == "Normal" else 3))
        y, peer = rng.normal(table[path]).squeeze(), peers.GaussianHMM(**options)
        peer.means_, peer.covars_ = table, np.ones(table.shape)
        line = (
            "y[t] ~ Normal(B[z[t], 0], 1)" if kind == "Normal" else "y[t, :d] ~ MvNormal(B[z[t], :], diag([1 for d]))"
        )
    peer.startprob_, peer.transmat_, peer.n_features = start, moves, table.shape[1]
    source = f"""
        time t
        dim k = {states}
        dim d = {{{", ".join(map(str, range(table.shape[1])))}}}
        A[:k, :k] = {moves.tolist()}
        B[:k, :d] = {table.tolist()}
        z[first] in k ~ {start.tolist()}
        z[t] in k ~ Categorical(A[z[t - 1], :])
        {line}
    """
    return hydedsl.parse(source), peer, y


def other_chains(rng: np.random.Generator) -> str:
    rows = []
    for kind, states, steps in _OTHERS:
        model, peer, y = _chain_of(kind, states, steps, rng)
        data, column = {"y": y}, y.reshape(steps, -1)
        np.testing.assert_allclose(model.smooth(data)["z"], peer.predict_proba(column), atol=1e-9)
        pairs = (
            (lambda model=model, data=data: model.smooth(data)["z"], partial(peer.predict_proba, column)),
            (partial(model.most_probable, data), partial(peer.decode, column)),
        )
        seconds = [[least_seconds(call, 3) for call in pair] for pair in pairs]
        cells = (cell for ours, theirs in seconds for cell in (figure(1000 * ours), f"{theirs / ours:.2f}×"))
        rows.append([kind, str(states), f"{steps:,}", *cells])
    header = ["Emission", "States", "Steps", "Smoothing", "Faster", "Viterbi", "Faster"]
    return section("Other HMMs beside hmmlearn, milliseconds", header, rows)


def trackers(rng: np.random.Generator, steps: int) -> str:
    rows = []
    for name, source, node, shape in (
        ("3-state HMM", _HMM, "z", ()),
        ("Local level", _LEVEL, "x", ()),
        ("4 states", _TRACK, "x", (2,)),
    ):
        tracker, readings = hydedsl.parse(source).tracker(), rng.normal(size=(steps, *shape))

        def follow(tracker: Any = tracker, readings: np.ndarray = readings, node: str = node) -> list:
            return [tracker.update({"y": y})[node] for y in readings]

        rows.append([name, figure(1000 * least_seconds(follow, 3) / steps)])
    return section("A tracker's step and its table, milliseconds", ["Chain", "hydedsl"], rows)


def kalman(rng: np.random.Generator, steps: int) -> str:
    from statsmodels.tsa.statespace import kalman_smoother

    rows = []
    for source, motion, seen in ((_LEVEL, np.eye(1), np.eye(1)), (_TRACK, _MOTION, _SEEN)):
        (readings, states), model = seen.shape, hydedsl.parse(source)
        y = rng.normal(rng.normal(0, 0.5, (steps, readings)).cumsum(axis=0), 2)
        matrices = {"design": seen, "obs_cov": 4 * np.eye(readings), "transition": motion}
        matrices |= {"selection": np.eye(states), "state_cov": 0.25 * np.eye(states)}

        def ours(model: hydedsl.Model = model, y: np.ndarray = y) -> np.ndarray:
            return model.smooth({"y": y.squeeze()})["x"]["mean"].to_numpy()

        def theirs(y: np.ndarray = y, states: int = states, matrices: dict = matrices) -> np.ndarray:
            peer = kalman_smoother.KalmanSmoother(y.shape[1], states, **matrices)
            peer.bind(y)
            peer.initialize_known(np.zeros(states), 100 * np.eye(states))
            wanted = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
            return peer.smooth(smoother_output=wanted).smoothed_state.T

        np.testing.assert_allclose(ours(), theirs().ravel(), atol=1e-6)
        rows.append(_row(str(states), least_seconds(ours), least_seconds(theirs)))
    return section(
        f"Kalman smoothing of {steps:,} steps, milliseconds", ["States", "hydedsl", "statsmodels", "Faster"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.temporal", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    rng = np.random.default_rng(parser.parse_args().seed)
    print(hidden_markov(rng, 1_000_000), end="", flush=True)
    print(kalman(rng, 100_000), end="", flush=True)
    print(other_chains(rng), trackers(rng, 1000), sep="", end="")


if __name__ == "__main__":
    main()
