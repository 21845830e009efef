"""Structure learning beside pyAgrum and pgmpy, on rows drawn from the bnlearn repository's networks (NAME.bif.gz)."""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyagrum

import hydedsl
from benchmarks.markdown import figure, ratio, section

NETWORKS = ("alarm", "hepar2")

type Learner = Callable[[], nx.DiGraph]


def rows_of(model: hydedsl.Model, count: int, seed: int) -> pd.DataFrame:
    """Labels are words, since the peers differ in what they make of numbers and truths."""
    prior = model.simulate(draws=count, seed=seed).prior
    return pd.DataFrame({name: prior[name].values.ravel() for name in model.graph}).astype(str).radd("s")


def bic(rows: pd.DataFrame, graph: nx.DiGraph) -> float:
    total = 0.0
    for child in rows:
        parents = list(graph.pred[child])
        counts = rows.value_counts([*parents, child])
        totals = counts.groupby(parents).transform("sum") if parents else len(rows)
        parameters = (rows[child].nunique() - 1) * rows[parents].nunique().prod()
        total += parameters * np.log(len(rows)) - 2 * (counts * np.log(counts / totals)).sum()
    return total


def _marks(graph: nx.DiGraph) -> dict[frozenset[str], str | None]:
    """Each link's head in the graph's equivalence class, by Chickering's labelling; None if it has none."""
    places = {node: at for at, node in enumerate(nx.topological_sort(graph))}
    compelled: set[tuple[str, str]] = set()
    for child in (node for node in places if graph.pred[node]):
        parents = set(graph.pred[child])
        last = max(parents, key=places.__getitem__)
        inherited = {node for node in graph.pred[last] if (node, last) in compelled}
        is_fixed = inherited - parents or parents - {last, *graph.pred[last]}
        compelled |= {(parent, child) for parent in (parents if is_fixed else inherited)}
    return {frozenset(arc): arc[1] if arc in compelled else None for arc in graph.edges}


def distances(truth: nx.DiGraph, graph: nx.DiGraph) -> tuple[int, int]:
    """The links that only one has, and the structural Hamming distance between their equivalence classes."""
    true, found = _marks(truth), _marks(graph)
    wrong = len(true.keys() ^ found.keys())
    return wrong, wrong + sum(true[link] != found[link] for link in true.keys() & found.keys())


def _pyagrum(rows: pd.DataFrame, method: str, threads: int) -> nx.DiGraph:
    learner = pyagrum.BNLearner(rows)
    learner.setNumberOfThreads(threads)
    getattr(learner, method)()
    if method != "useMIIC":
        learner.useScoreBIC()
        learner.useNoPrior()
    graph = nx.empty_graph(rows.columns, nx.DiGraph)
    graph.add_edges_from(tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs())
    return graph


def _pgmpy(rows: pd.DataFrame) -> nx.DiGraph:
    with warnings.catch_warnings(action="ignore"):
        from pgmpy.estimators import HillClimbSearch

        return HillClimbSearch(rows.astype("category")).estimate(scoring_method="bic-d", show_progress=False)


def _learners(rows: pd.DataFrame, seed: int, with_pgmpy: bool) -> Iterator[tuple[str, list[Learner]]]:
    """Each one's runs, of which the quickest counts."""
    for name, method in (("hill climbing", "hill-climbing"), ("default", "auto"), ("PC-stable", "pc")):
        run = partial(hydedsl.learn_structure, rows, method=method, seed=seed, progress=False)
        yield f"hydedsl, {name}", [lambda run=run: run().graph] * (5 if method == "hill-climbing" else 1)
    cores = len(os.sched_getaffinity(0))
    yield "pyAgrum, hill climbing", [partial(_pyagrum, rows, "useGreedyHillClimbing", each) for each in (1, cores) * 2]
    yield "pyAgrum, MIIC", [partial(_pyagrum, rows, "useMIIC", cores)]
    if with_pgmpy:
        yield "pgmpy, hill climbing", [partial(_pgmpy, rows)]


def _timed(run: Learner) -> tuple[float, nx.DiGraph]:
    began, graph = time.perf_counter(), run()
    return time.perf_counter() - began, graph


def report(path: Path, count: int, seed: int, with_pgmpy: bool) -> str:
    truth = hydedsl.load(path)
    rows, results, lines = rows_of(truth, count, seed), {}, []
    reference = bic(rows, truth.graph)
    for name, runs in _learners(rows, seed, with_pgmpy):
        seconds, graph = min(map(_timed, runs), key=lambda result: result[0])
        results[name] = seconds, (score := bic(rows, graph))
        lines.append([name, figure(seconds), f"{score - reference:+,.0f}", *map(str, distances(truth.graph, graph))])
    (ours, our_score), (theirs, their_score) = (results[f"{each}, hill climbing"] for each in ("hydedsl", "pyAgrum"))
    verdict = "no worse" if our_score <= their_score + 1e-3 else "**worse**"
    footnote = f"Hill climbing is {ratio(theirs / ours, 2)} as fast as pyAgrum's, and its BIC is {verdict}."
    title = f"The structure of {path.name.partition('.')[0]}, from {count:,} rows"
    return section(title, ["Learner", "Seconds", "BIC less the true graph's", "Wrong links", "SHD"], lines, footnote)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.structure", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pgmpy", action=argparse.BooleanOptionalAction, default=bool(find_spec("pgmpy")))
    options = parser.parse_args()
    for name in options.networks:
        print(report(options.folder / f"{name}.bif.gz", options.rows, options.seed, options.pgmpy), end="", flush=True)


if __name__ == "__main__":
    main()
