"""Influence diagrams beside pyAgrum, and blackjack's memory."""

import argparse
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import hydedsl
from benchmarks.markdown import NOTHING, figure, ratio, section
from benchmarks.processes import ROOT, ProcessFailed, call_in_new_process
from benchmarks.timing import least_seconds

_PEER_BUDGET, _PEER_BYTES, _LEAST_PEER_SECONDS, _MOST_BYTES = 15, 4 * 2**30, 0.01, 10**9
_EXAMPLES = ROOT / "examples"


class Writer:
    """The text of a diagram with random tables."""

    def __init__(self, seed: int) -> None:
        self.rng, self.sizes, self.lines = np.random.default_rng(seed), dict[str, int](), list[str]()

    def chance(self, name: str, size: int, *parents: str) -> str:
        table = self._table(parents, lambda: self.rng.dirichlet(np.full(size, 0.7)).tolist())
        self.lines.append(f"{self._head(name, size)} ~ {table}")
        return name

    def decision(self, name: str, size: int, *known: str) -> str:
        self.lines.append(f"decision {self._head(name, size)}" + f" | {', '.join(known)}" * bool(known))
        return name

    def utility(self, name: str, *parents: str) -> None:
        self.lines.append(f"utility {name} = {self._table(parents, lambda: self.rng.uniform(0, 100))}")

    def _head(self, name: str, size: int) -> str:
        self.sizes[name] = size
        return f"{name} in {{{', '.join(f's{code}' for code in range(size))}}}"

    def _table(self, parents: Sequence[str], entry: Callable[[], object]) -> str:
        keys = product(*(range(self.sizes[parent]) for parent in parents))
        rows = "".join(f"{', '.join(f's{code}' for code in key)}: {entry()}\n" for key in keys if key)
        return f"match {', '.join(parents)} {{\n{rows}}}" if parents else str(entry())


def seen_process(writer: Writer, stages: int, states: int, choices: int) -> None:
    state, earlier = writer.chance("x0", states), []
    for stage in range(stages):
        earlier = [writer.decision(f"d{stage}", choices, state, *earlier)]
        writer.utility(f"u{stage}", state, *earlier)
        state = writer.chance(f"x{stage + 1}", states, state, *earlier)
    writer.utility("end", state)


def hidden_process(writer: Writer, stages: int, states: int, readings: int) -> None:
    state, earlier = writer.chance("x0", states), []
    for stage in range(stages):
        earlier = [writer.decision(f"d{stage}", 2, writer.chance(f"y{stage}", readings, state), *earlier)]
        writer.utility(f"u{stage}", state, *earlier)
        state = writer.chance(f"x{stage + 1}", states, state, *earlier)
    writer.utility("end", state)


def diagnosis(writer: Writer, causes: int, findings: int) -> None:
    hidden = [writer.chance(f"c{number}", 3) for number in range(causes)]
    seen = [writer.chance(f"f{number}", 2, *writer.rng.choice(hidden, 3, False)) for number in range(findings)]
    treatment = writer.decision("treatment", 4, *seen)
    for cause in hidden:
        writer.utility(f"u_{cause}", cause, treatment)


def scattered(writer: Writer, nodes: int, decisions: int, states: int) -> None:
    """Each node has up to three parents among the ten before it. Each decision sees two nodes."""
    names: list[str] = []
    earlier: list[str] = []

    def recent(count: int) -> list[str]:
        return writer.rng.permutation(names[-10:])[:count].tolist()

    for number in range(1, nodes + 1):
        names.append(writer.chance(f"x{number}", states, *recent(writer.rng.integers(1, 4))))
        if number % (nodes // (decisions + 1)) == 0:
            if earlier:
                writer.utility(f"u{number}", *sorted({names[-1], *recent(1), *earlier}))
            if sum(name.startswith("d") for name in names) < decisions:
                names += (earlier := [writer.decision(f"d{number}", 3, *sorted({*recent(2), *earlier}))])


GENERATED: dict[str, Callable[[Writer], None]] = {
    "Seen process, 12 stages of 30 states": partial(seen_process, stages=12, states=30, choices=5),
    "Seen process, 40 stages of 5 states": partial(seen_process, stages=40, states=5, choices=3),
    "Hidden process, 5 stages": partial(hidden_process, stages=5, states=5, readings=3),
    "Hidden process, 7 stages": partial(hidden_process, stages=7, states=4, readings=3),
    "Diagnosis, 6 causes and 9 findings": partial(diagnosis, causes=6, findings=9),
    "Diagnosis, 8 causes and 12 findings": partial(diagnosis, causes=8, findings=12),
    "Scattered, 40 nodes and 2 decisions": partial(scattered, nodes=40, decisions=2, states=3),
    "Scattered, 60 nodes and 3 decisions": partial(scattered, nodes=60, decisions=3, states=3),
    "Scattered, 200 nodes and 3 decisions": partial(scattered, nodes=200, decisions=3, states=2),
}


def peer_solution(path: str) -> tuple[float, float]:
    """The expected utility, and the seconds. The file has arcs for all that the decisions remember."""
    import pyagrum

    resource.setrlimit(resource.RLIMIT_AS, (_PEER_BYTES, _PEER_BYTES))
    diagram, values = pyagrum.loadID(path), []

    def solve() -> None:
        engine = pyagrum.ShaferShenoyLIMIDInference(diagram)
        engine.makeInference()
        values.append(engine.MEU()["mean"])
        for node in filter(diagram.isDecisionNode, diagram.nodes()):
            engine.optimalDecision(node)

    seconds = least_seconds(solve, 1)
    return values[0], min(seconds, least_seconds(solve)) if seconds < 0.5 else seconds


def comparison(models: dict[str, hydedsl.Model], folder: Path) -> str:
    rows, ratios = [], []
    for title, written in models.items():
        written.save(path := folder / "diagram.bifxml")
        model, began = hydedsl.load(path), time.perf_counter()
        value = model.decide().expected_utility
        first, ours = time.perf_counter() - began, least_seconds(model.decide, 9)
        np.testing.assert_allclose(written.decide().expected_utility, value, rtol=1e-9)
        row = [title, figure(1000 * first), figure(1000 * ours)]
        try:
            outcome = call_in_new_process(f"{__spec__.name}:peer_solution", (str(path),), folder, {}, _PEER_BUDGET)
        except (ProcessFailed, subprocess.TimeoutExpired) as failure:
            rows.append([*row, "fails" if isinstance(failure, ProcessFailed) else "over budget", NOTHING])
            continue
        reference, theirs = outcome.value
        if not np.isclose(value, reference, rtol=1e-6):
            rows.append([*row, f"disagrees: {reference:.6g}, not {value:.6g}", NOTHING])
            continue
        ratios += [theirs / ours] * (theirs > _LEAST_PEER_SECONDS)
        rows.append([*row, figure(1000 * theirs), ratio(theirs / ours, 2 if theirs > _LEAST_PEER_SECONDS else None)])
    rows.append(["Geometric mean, where pyAgrum takes over 10 ms", "", "", "", ratio(geometric_mean(ratios), 2)])
    header = ["Diagram", "hydedsl, first call", "hydedsl", "pyAgrum", "Faster"]
    return section("Influence diagrams, milliseconds", header, rows)


def solved_exactly(source: str) -> float:
    return hydedsl.parse(source).decide(method="exact").expected_utility


def blackjack(folder: Path) -> str:
    by_sums = (_EXAMPLES / "blackjack.hyde").read_text()
    by_cards = by_sums.replace("| sum1, ace1,", "| card1, card2,")
    by_cards = by_cards.replace("| sum2, ace2", "| hit1, card3").replace("| sum3, ace3", "| hit2, card4")
    rows, values = [], []
    for title, source in (("The hand's sum", by_sums), ("Each card", by_cards)):
        outcome = call_in_new_process(f"{__spec__.name}:solved_exactly", (source,), folder, {}, None)
        verdict = "met" if outcome.peak_bytes <= _MOST_BYTES else "**missed**"
        rows.append([title, figure(outcome.seconds), f"{outcome.peak_bytes / 1e6:,.0f} (at most 1,000, {verdict})"])
        values.append(outcome.value)
    np.testing.assert_allclose(*values, rtol=1e-9)
    return section("Blackjack, in a new process", ["The player sees", "Seconds", "Peak memory, MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.decisions", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed, models = parser.parse_args().seed, {"Oil wildcatter": hydedsl.load(_EXAMPLES / "oil.hyde")}
    for title, write in GENERATED.items():
        write(writer := Writer(seed))
        models[title] = hydedsl.parse("\n".join(writer.lines))
    models["Oil wildcatter"].decide()  # The imports.
    with tempfile.TemporaryDirectory() as folder:
        print(comparison(models, Path(folder)), end="", flush=True)
        print(blackjack(Path(folder)), end="")


if __name__ == "__main__":
    main()
