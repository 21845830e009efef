"""Exact inference beside pyAgrum, on a folder of the bnlearn repository's networks as NAME.bif.gz."""

import argparse
import gzip
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pandas as pd
import pyagrum

import hydedsl
from benchmarks.markdown import figure, ratio, section
from benchmarks.timing import least_seconds

NETWORKS = ("alarm", "hepar2", "win95pts", "andes", "pigs", "pathfinder", "barley", "diabetes", "munin", "link")
ENGINES = ("LazyPropagation", "ShaferShenoyInference", "VariableElimination")
_QUERIES, _SECONDS_A_SERIES, _PEER_BUDGET, _PEER_BYTES = 200, 1.5, 25, 12 * 2**30
_EXAMPLE = Path(__file__).parent.parent / "examples" / "burglary.hyde"

type Query = tuple[list[str], dict[str, Any]]


class Network:
    """The same tables for both. pyAgrum knows states by their numbers, since it refuses some of their names."""

    def __init__(self, path: Path, seed: int) -> None:
        self.model, self.rng = hydedsl.load(path), np.random.default_rng(seed)
        self.labels = {name: list(node.labels) for name, node in self.model.network.nodes.items()}
        self.peer = pyagrum.BayesNet()
        tables = hydedsl.formats.read_tables(path)
        for each in tables:
            self.peer.add(pyagrum.RangeVariable(each.name, "", 0, len(each.labels) - 1))
        for each in tables:
            for parent in reversed(each.parents):
                self.peer.addArc(parent, each.name)
            self.peer.cpt(each.name).fillWith(each.probabilities.ravel().tolist())

    def rows(self, count: int) -> pd.DataFrame:
        prior = hydedsl.with_labels(self.model.simulate(draws=count, seed=int(self.rng.integers(2**32)))).prior
        return pd.DataFrame({name: prior[name].values[0] for name in self.labels})

    def queries(self, one_target: bool) -> list[Query]:
        """Each has findings of its own on a tenth of the nodes."""
        queries = []
        for row in self.rows(_QUERIES).to_dict("records"):
            names, seen = self.rng.permutation(list(row)).tolist(), len(row) // 10
            queries.append((names[seen : seen + 1 if one_target else None], {name: row[name] for name in names[:seen]}))
        return queries

    def numbered(self, evidence: dict[str, Any]) -> dict[str, int]:
        return {name: self.labels[name].index(label) for name, label in evidence.items()}


def _series(answer: Callable[[list[str], dict], Any], queries: Sequence[Query]) -> tuple[list[float], Any]:
    """The time of each query until the series' time is up, and the last marginal of the first."""
    first, seconds = answer(*queries[0])[-1], []
    for query in queries:
        began = time.perf_counter()
        answer(*query)
        seconds.append(time.perf_counter() - began)
        if sum(seconds) > _SECONDS_A_SERIES and len(seconds) >= 3:
            break
    return seconds, np.asarray(first.toarray() if hasattr(first, "toarray") else first)


def _peer_series(network: Network, engine: str, queries: Sequence[Query], results: Any) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_PEER_BYTES, _PEER_BYTES))
    inference = getattr(pyagrum, engine)(network.peer)

    def answer(targets: list[str], evidence: dict) -> list:
        inference.setEvidence(evidence)
        if len(targets) == 1:
            inference.setTargets(set(targets))
        inference.makeInference()
        return [inference.posterior(name) for name in targets]

    results.put(_series(answer, [(targets, network.numbered(evidence)) for targets, evidence in queries]))


def _peers(network: Network, queries: Sequence[Query]) -> Iterator[tuple[str, list[float], np.ndarray]]:
    """Each engine runs in a process of its own, since some run out of time or memory."""
    context = multiprocessing.get_context("fork")
    for engine in ENGINES[: None if len(queries[0][0]) == 1 else 2]:
        results = context.SimpleQueue()
        process = context.Process(target=_peer_series, args=(network, engine, queries, results))
        process.start()
        process.join(_PEER_BUDGET)
        process.kill()
        if not results.empty():
            yield engine, *results.get()


def queries(networks: dict[str, Network], one_target: bool) -> str:
    rows, ratios = [], []
    for name, network in networks.items():

        def answer(targets: list[str], evidence: dict, model: hydedsl.Model = network.model) -> list:
            found = model.query(targets, evidence)
            return [found[target] for target in targets]

        cases = network.queries(one_target)
        _series(answer, cases)  # Until the kernel is compiled.
        ours, marginal = _series(answer, cases)
        results = []
        for engine, theirs, reference in _peers(network, cases):
            np.testing.assert_allclose(marginal, reference, atol=1e-9)
            both = min(len(ours), len(theirs))
            results.append((median(theirs[:both]) / median(ours[:both]), engine, median(ours[:both]), both))
        if not results:
            rows.append([name, figure(1000 * median(ours)), "over budget", "", "", ""])
            continue
        times, engine, seconds, count = min(results)
        ratios.append(times)
        rows.append([name, figure(1000 * seconds), figure(1000 * seconds * times), engine, str(count), ratio(times, 1)])
    rows.append(["Geometric mean", "", "", "", "", ratio(geometric_mean(ratios), 5)])
    title = f"{'One target' if one_target else 'All marginals'}, milliseconds"
    return section(title, ["Network", "hydedsl", "pyAgrum", "Its best engine", "Queries", "Faster"], rows)


def prediction(network: Network, target: str) -> str:
    complete, rows = network.rows(100_000).drop(columns=target), []
    for blanks in (0, 0.2):
        cases = complete.mask(network.rng.uniform(size=complete.shape) < blanks)
        ours = least_seconds(lambda cases=cases: network.model.predict(cases, target))
        findings = [network.numbered(row.dropna().to_dict()) for _, row in cases[:2000].iterrows()]
        each_row = []
        for engine in ENGINES:
            inference, answers = getattr(pyagrum, engine)(network.peer), []
            inference.setTargets({target})
            began = time.perf_counter()
            for evidence in findings:
                inference.setEvidence(evidence)
                answers.append(inference.posterior(target).toarray())
            each_row.append((time.perf_counter() - began) / len(findings))
            np.testing.assert_allclose(network.model.predict(cases[:2000], target), answers, atol=1e-9)
        theirs = min(each_row) * len(cases)
        rows.append([f"{blanks:.0%}", figure(ours), figure(theirs), ratio(theirs / ours, 50)])
    return section("`predict` on 100,000 rows of alarm, seconds", ["Blanks", "hydedsl", "pyAgrum", "Faster"], rows)


def loading(paths: dict[str, Path]) -> str:
    if not find_spec("pgmpy"):
        return "pgmpy is not installed, so loading was not measured.\n\n"
    from pgmpy.readwrite import BIFReader

    rows = []
    for name, path in paths.items():
        with tempfile.TemporaryDirectory() as folder:
            (plain := Path(folder, "network.bif")).write_bytes(gzip.decompress(path.read_bytes()))
            ours = least_seconds(lambda plain=plain: hydedsl.load(plain))
            theirs = least_seconds(lambda plain=plain: BIFReader(str(plain)).get_model(), 1)
        rows.append([name, figure(1000 * ours), figure(1000 * theirs), ratio(theirs / ours, 10)])
    return section("Loading a BIF file, milliseconds", ["Network", "hydedsl", "pgmpy", "Faster"], rows)


def start_up() -> str:
    def seconds(*words: object) -> float:
        return least_seconds(
            lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
        )

    pandas, rows = seconds("-c", "import pandas"), []
    for command, most in ((["check", _EXAMPLE], 2), (["query", _EXAMPLE, "Burglary", "--given", "JohnCalls=yes"], 4)):
        times = seconds("-m", "hydedsl", *command) / pandas
        verdict = f"{times:.2f}× (at most {most}×, {'met' if times <= most else '**missed**'})"
        rows.append([f"`hyde {command[0]}`", figure(times * pandas), verdict])
    return section("Starting up, seconds", ["Command", "hydedsl", "Against importing pandas"], rows)


def chains() -> str:
    rows = []
    for length in (1000, 10_000):
        links = "".join(f"x{k} ~ Bernoulli(0.1 + 0.7 * x{k - 1})\n" for k in range(1, length))
        source, last = f"x0 ~ Bernoulli(0.5)\n{links}", f"x{length - 1}"
        rows.append(
            [f"{length:,}", figure(least_seconds(lambda s=source, x=last: hydedsl.parse(s).query("x0", {x: 1}), 2))]
        )
    return section("A chain from its text to an answer, seconds", ["Nodes", "hydedsl"], rows)


def main() -> None:
    measures = ("all", "one", "predict", "loading", "start-up", "chains")
    parser = argparse.ArgumentParser("python -m benchmarks.exact", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    parser.add_argument("--measures", nargs="+", choices=measures, default=measures)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    paths = {name: options.folder / f"{name}.bif.gz" for name in options.networks}
    networks = {name: Network(path, options.seed) for name, path in paths.items()}
    reports = {
        "all": lambda: queries(networks, one_target=False),
        "one": lambda: queries(networks, one_target=True),
        "predict": lambda: prediction(Network(options.folder / "alarm.bif.gz", options.seed), "HYPOVOLEMIA"),
        "loading": lambda: loading(paths),
        "start-up": start_up,
        "chains": chains,
    }
    for measure in options.measures:
        print(reports[measure](), end="", flush=True)


if __name__ == "__main__":
    main()
