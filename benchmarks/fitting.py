"""EM beside pyAgrum, and the memory of a large fit, on a folder of the bnlearn repository's networks as NAME.bif.gz."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hydedsl
from benchmarks.markdown import NOTHING, figure, ratio, section
from benchmarks.processes import call_in_new_process
from benchmarks.timing import least_seconds

_TARGET, _MOST_MEGABYTES = 2, 1024
_BLANKS, _PEER_TOLERANCE = 0.2, 1e-4


def _rows(truth: hydedsl.Model, count: int, seed: int) -> pd.DataFrame:
    """With labels that pyAgrum accepts, as some of the networks' own are not."""
    prior = truth.simulate(draws=count, seed=seed).prior
    labels = {name: [f"s{code}" for code in range(len(node.labels))] for name, node in truth.network.nodes.items()}
    codes = {name: pd.Index(truth.network.nodes[name].labels) for name in labels}
    for name, own in codes.items():
        drawn = prior[name].values[0]
        codes[name] = drawn.astype(int) if "labels" in prior[name].attrs else own.get_indexer(drawn)
    return pd.DataFrame({name: pd.Categorical.from_codes(codes[name], own) for name, own in labels.items()})


def _sketch(truth: hydedsl.Model) -> str:
    return "\n".join(f"{name} ~ learn({', '.join(truth.graph.predecessors(name))})" for name in truth.graph)


def fit_with_pyagrum(rows: pd.DataFrame, arcs: list[tuple[str, str]], saved: Path) -> float:
    import pyagrum

    template = pyagrum.BayesNet()
    for name, column in rows.items():
        template.add(pyagrum.LabelizedVariable(name, "", list(column.cat.categories)))
    template.addArcs(arcs)
    text = rows.astype("str").fillna("?")
    began = time.perf_counter()
    learner = pyagrum.BNLearner(text, template, ["?"])
    learner.useSmoothingPrior(1)
    learner.useEM(_PEER_TOLERANCE)
    fitted = learner.learnParameters(template.dag())
    seconds = time.perf_counter() - began
    fitted.saveBIF(str(saved))
    return seconds


def fit_file(source: str, path: Path) -> float:
    return hydedsl.parse(source).fit(path).fit_summary.log_likelihood


def _log_likelihood(model: hydedsl.Model, rows: pd.DataFrame) -> float:
    """By the engine for queries, so the same for both, and apart from EM."""
    cases = ({name: label for name, label in row.items() if isinstance(label, str)} for row in rows.to_dict("records"))
    return sum(model.query(rows.columns[0], case).log_evidence for case in cases)


def with_blanks(paths: dict[str, Path], count: int, seed: int, budget: float) -> str:
    lines = []
    for name, path in paths.items():
        truth = hydedsl.load(path)
        rows = _rows(truth, count, seed)
        rows = rows.mask(np.random.default_rng(seed).uniform(size=rows.shape) < _BLANKS)
        model, text = hydedsl.parse(_sketch(truth)), rows.astype("str")
        fitted = model.fit(rows)
        if not np.isclose(score := _log_likelihood(fitted, rows), fitted.fit_summary.log_likelihood, rtol=1e-8):
            raise AssertionError(f"the log-likelihood that the fit of {name} reports is not its own")
        ours = least_seconds(lambda model=model, text=text: model.fit(text), 3)
        with tempfile.TemporaryDirectory() as folder:
            arguments = rows, list(truth.graph.edges), Path(folder) / "peer.bif"
            try:
                theirs = call_in_new_process(f"{__spec__.name}:fit_with_pyagrum", arguments, Path(folder), {}, budget)
                peer = [figure(theirs.value), ratio(theirs.value / ours, _TARGET)]
                their_score = f"{_log_likelihood(hydedsl.load(arguments[-1]), rows):,.1f}"
            except subprocess.TimeoutExpired:
                peer, their_score = [f"> {budget:g}", ratio(budget / ours, _TARGET, True)], NOTHING
        lines.append([name, figure(ours), *peer, f"{score:,.1f}", their_score])
    header = ["Network", "hydedsl", "pyAgrum", "Ratio", "Log-likelihood", "pyAgrum's"]
    return section(f"EM on {count:,} rows with {_BLANKS:.0%} blanks, seconds", header, lines)


def memory(path: Path, seed: int) -> str:
    truth, lines = hydedsl.load(path), []
    rows = _rows(truth, 1_000_000, seed)
    for name, node in truth.network.nodes.items():
        rows[name] = rows[name].cat.rename_categories(list(node.labels))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows.to_csv(folder / "rows.csv", index=False)
        rows.to_parquet(folder / "rows.parquet")
        for file in (folder / "rows.csv", folder / "rows.parquet"):
            done = call_in_new_process(f"{__spec__.name}:fit_file", (_sketch(truth), file), folder, {}, None)
            peak = done.peak_bytes / 2**20
            verdict = f"{peak:,.0f} (at most {_MOST_MEGABYTES:,}, {'met' if peak <= _MOST_MEGABYTES else '**missed**'})"
            lines.append([f"{file.suffix}, {file.stat().st_size / 2**20:.0f} MB", figure(done.seconds), verdict])
    return section("Alarm on 1,000,000 whole rows, in a new process", ["File", "Seconds", "Peak MB"], lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fitting", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", default=("alarm", "hepar2"))
    parser.add_argument("--measures", nargs="+", choices=("blanks", "memory"), default=("blanks", "memory"))
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", type=float, default=300, help="seconds for each of pyAgrum's fits")
    options = parser.parse_args()
    if "blanks" in options.measures:
        paths = {name: options.folder / f"{name}.bif.gz" for name in options.networks}
        print(with_blanks(paths, options.rows, options.seed, options.budget), end="", flush=True)
    if "memory" in options.measures:
        print(memory(options.folder / "alarm.bif.gz", options.seed), end="")


if __name__ == "__main__":
    main()
