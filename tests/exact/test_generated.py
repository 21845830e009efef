"""Generated discrete networks against the full joint table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hydedsl
from hydedsl.inference import prediction
from hydedsl.inference.exact import graph

SEEDS = st.integers(0, 2**32 - 1)
SETTINGS = {"deadline": None, "derandomize": True, "suppress_health_check": list(HealthCheck)}


class Network:
    """Random tables with many zeros, written as `match` rows and sometimes as functions."""

    def __init__(self, seed, fewest_states=1, tree=False):
        self.rng = rng = np.random.default_rng(seed)
        self.sizes = rng.integers(fewest_states, 5, rng.integers(1, 9))
        self.names, self.factors, lines = [f"n{k}" for k in range(len(self.sizes))], [], []
        for node, size in enumerate(self.sizes):
            parents = sorted(rng.permutation(node)[: 1 if tree else rng.integers(4)])
            shape = (*self.sizes[parents], size)
            table = rng.uniform(size=shape) * (rng.uniform(size=shape) > rng.choice([0, 0.5]))
            table[..., 0] += table.sum(-1) == 0
            if is_function := rng.uniform() < 0.15 and bool(parents):
                table = np.eye(size)[table.argmax(-1)]
            table /= table.sum(-1, keepdims=True)
            rows = {
                cell: f'"s{table[cell].argmax()}"' if is_function else table[cell].tolist()
                for cell in np.ndindex(shape[:-1])
            }
            body = "".join(f"{', '.join(f's{state}' for state in cell)}: {row}\n" for cell, row in rows.items())
            right = f"match {', '.join(self.names[p] for p in parents)} {{\n{body}}}" if parents else rows[()]
            labels = ", ".join(f"s{state}" for state in range(size))
            lines.append(f"n{node} in {{{labels}}} {'=' if is_function else '~'} {right}")
            self.factors.append(table.reshape([n if k in (*parents, node) else 1 for k, n in enumerate(self.sizes)]))
        self.model = hydedsl.parse("\n".join(lines))

    def some(self, chance):
        return {
            name: f"s{self.rng.integers(size)}"
            for name, size in zip(self.names, self.sizes, strict=True)
            if self.rng.uniform() < chance
        }

    def along(self, name, weights):
        return np.reshape(weights, [-1 if other == name else 1 for other in self.names])

    def joint(self, evidence, do=(), soft=()):
        joint = np.ones(self.sizes)
        for name, size, factor in zip(self.names, self.sizes, self.factors, strict=True):
            joint = joint * (1 if name in do else factor)
            for findings in (evidence, do):
                joint = joint * (self.along(name, np.eye(size)[int(findings[name][1:])]) if name in findings else 1)
            joint = joint * (self.along(name, list(soft[name].values())) if name in soft else 1)
        return joint

    def marginal(self, joint, *names):
        places = [self.names.index(name) for name in names]
        return np.einsum(joint, range(joint.ndim), places) / joint.sum()


def check_query(seed):
    net = Network(seed)
    for as_table in (False, True):
        evidence = net.some(0.25)
        do = {name: label for name, label in net.some(0.15).items() if name not in evidence}
        sizes = dict(zip(net.names, net.sizes, strict=True))
        soft = {name: {f"s{k}": net.rng.uniform(0.1, 3) for k in range(sizes[name])} for name in net.some(0.15)}
        joint, targets = net.joint(evidence, do, soft), list(net.some(0.5)) or None
        data = pd.DataFrame([evidence]) if as_table and evidence else evidence
        if not joint.any():
            with pytest.raises(hydedsl.DataError, match="impossible"):
                net.model.query(targets, data, do=do, soft=soft)
            continue
        answer = net.model.query(targets, data, do=do, soft=soft)
        assert answer.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-10)
        for name in targets or net.names:
            assert answer[name].to_numpy() == pytest.approx(net.marginal(joint, name), abs=1e-10)


@settings(max_examples=80, **SETTINGS)
@given(SEEDS)
def test_queries(seed):
    check_query(seed)


@settings(max_examples=25, **SETTINGS)
@given(SEEDS)
def test_queries_before_the_kernel_is_compiled(in_python, seed):
    check_query(seed)


@settings(max_examples=40, **SETTINGS)
@given(SEEDS)
def test_queries_with_impossible_states_dropped(monkeypatch, seed):
    monkeypatch.setattr(graph, "_WORTH_PRUNING", 0)
    check_query(seed)


@settings(max_examples=80, **SETTINGS)
@given(SEEDS)
def test_joints_and_most_probable_labels(seed):
    net = Network(seed)
    evidence, targets = net.some(0.2), list(net.some(0.4))[::-1] or net.names[:1]
    if not (joint := net.joint(evidence)).any():
        return
    table = net.marginal(joint, *targets)
    assert net.model.joint(targets, evidence).to_numpy() == pytest.approx(table.ravel(), abs=1e-10)
    best = net.model.most_probable(evidence, targets)
    assert table[tuple(int(best[name][1:]) for name in targets)] == pytest.approx(table.max())
    everything = net.model.most_probable(evidence)
    assert everything.keys().isdisjoint(evidence)
    assert net.joint(evidence | everything).max() == pytest.approx(joint.max())


@settings(max_examples=40, **SETTINGS)
@given(SEEDS, st.sampled_from([0, 1e9]))
def test_rows(monkeypatch, seed, together):
    monkeypatch.setattr(prediction, "_MOST_ENTRIES_TOGETHER", together)
    net = Network(seed)
    whole = net.joint({})
    states = np.unravel_index(net.rng.choice(whole.size, net.rng.integers(1, 150), p=whole.ravel()), whole.shape)
    seen = {name: net.rng.uniform(size=len(states[0])) < net.rng.choice([0, 0.5, 1]) for name in net.names}
    rows = pd.DataFrame(
        {
            name: np.where(seen[name], [f"s{s}" for s in column], None)
            for name, column in zip(net.names, states, strict=True)
        }
    )
    targets = list(net.some(0.3)) or net.names[-1:]
    predicted = net.model.predict(rows, targets)
    for place, row in rows.drop(columns=targets).iloc[::7].iterrows():
        for name in targets:
            expected = net.marginal(net.joint(row.dropna().to_dict()), name)
            assert predicted[name].loc[place].to_numpy() == pytest.approx(expected, abs=1e-10)


@settings(max_examples=40, **SETTINGS)
@given(SEEDS)
def test_loopy_propagation_is_exact_on_trees(seed):
    net = Network(seed, tree=True)
    if not (joint := net.joint(evidence := net.some(0.3))).any():
        with pytest.raises(hydedsl.DataError, match="impossible"):
            net.model.query(net.names, evidence, method="loopy")
        return
    answer = net.model.query(net.names, evidence, method="loopy")
    assert not answer.exact
    for name in net.names:
        assert answer[name].to_numpy() == pytest.approx(net.marginal(joint, name), abs=1e-8)


@settings(max_examples=60, **SETTINGS)
@given(SEEDS)
def test_what_the_graph_calls_independent_is(seed):
    net = Network(seed)
    a, b, *rest = net.rng.permutation(net.names if len(net.names) > 1 else net.names * 2).tolist()
    others = [name for name in rest if net.rng.uniform() < 0.4]
    if a != b and net.model.independent(a, b, others):
        table = net.marginal(net.joint({}), a, b, *others)
        assert table * table.sum((0, 1)) == pytest.approx(table.sum(1, keepdims=True) * table.sum(0, keepdims=True))
    outside = set(net.names) - {a} - (blanket := net.model.markov_blanket(a))
    assert net.model.independent(a, outside, blanket)


@settings(max_examples=20, **SETTINGS)
@given(SEEDS)
def test_mutual_information(seed):
    net = Network(seed)
    target, evidence = net.names[0], {name: label for name, label in net.some(0.2).items() if name != "n0"}
    if (joint := net.joint(evidence)).any():
        bits = net.model.most_informative(target, evidence)
        assert bits.is_monotonic_decreasing
        for name, value in bits.items():
            p = net.marginal(joint, target, name)
            assert value == pytest.approx(
                p[p > 0] @ np.log2((p / np.outer(p.sum(1), p.sum(0)).clip(1e-300))[p > 0]), abs=1e-9
            )


@settings(max_examples=15, **SETTINGS)
@given(SEEDS, st.sampled_from(["bif", "bifxml", "xdsl", "net", "hyde"]))
def test_saving_keeps_the_distribution(tmp_path, seed, suffix):
    net = Network(seed, fewest_states=2)
    net.model.save(tmp_path / f"net.{suffix}")
    again = hydedsl.parse(str(hydedsl.load(tmp_path / f"net.{suffix}")))
    assert again.joint(net.names).to_numpy() == pytest.approx(net.joint({}).ravel(), abs=1e-12)


@pytest.mark.parametrize("mode", ["compiled", "in_python"])
@pytest.mark.parametrize("seed", range(4))
def test_loopy_propagation_in_both_of_its_modes(request, mode, seed):
    request.getfixturevalue(mode)
    test_loopy_propagation_is_exact_on_trees.hypothesis.inner_test(seed)


@pytest.mark.parametrize("seed", range(25))
def test_queries_summed_in_logarithms(in_python, monkeypatch, seed):
    monkeypatch.setattr("hydedsl.kernels.propagation._LEAST_SAFE_LOG", np.inf)
    check_query(seed)
