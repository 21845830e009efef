"""Every `hyde` command as a new process, at one size and at ten times that, on files that no other benchmark uses."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.arguments import positive
from benchmarks.markdown import figure, growth, section
from benchmarks.processes import ROOT, ProcessFailed
from benchmarks.timing import least_seconds

_DELAYS = """
dim trip
dim route
input route[trip]
input load[trip]
spread ~ HalfNormal(1)
usual[route] ~ Normal(2, spread)
per_load ~ Normal(0, 1)
noise ~ HalfNormal(1)
delay[trip] ~ LogNormal(usual[route[trip]] + per_load * load[trip], noise)
"""
_SKETCH = "route ~ learn()\nload ~ learn(route)\ndelay ~ learn(route, load)\nmissed ~ learn(load)\n"
_SENSORS = """
dim row
dim sensor = {a, b, c, d, e, f}
dim source = 4
weight[sensor, source] ~ Normal(0, 1)
level[row, source] ~ Normal(0, 1)
precision ~ Gamma(1, 1)
reading[row, sensor] ~ Normal(sum(weight[sensor, source] * level[row, source] for source), tau=precision)
"""
_MACHINE = """
time hour
state[first] in {idle, busy, stuck} ~ [0.6, 0.3, 0.1]
state[hour] ~ match state[hour - 1] {
    idle:  [0.8, 0.2, 0]
    busy:  [0.1, 0.8, 0.1]
    stuck: [0.3, 0, 0.7]
}
jobs[hour] ~ Poisson(if state[hour] == "busy" then 6 else 1)
"""

type Commands = dict[str, str]


def on_a_network(nodes: int, rng: np.random.Generator, folder: Path) -> Commands:
    """Each node has two parents among the five before it."""

    def chances() -> str:
        chance = rng.integers(5, 96)
        return f"[{chance / 100}, {(100 - chance) / 100}]"

    lines = [f"part{at} in {{ok, worn}} ~ {chances()}" for at in range(5)]
    for at in range(5, nodes):
        one, other = at - 1 - rng.choice(5, 2, replace=False)
        rows = "".join(f"    {a}, {b}: {chances()}\n" for a in ("ok", "worn") for b in ("ok", "worn"))
        lines.append(f"part{at} in {{ok, worn}} ~ match part{one}, part{other} {{\n{rows}}}")
    text, last = "\n".join(lines), f"part{nodes - 1}"
    (folder / "net.hyde").write_text(text)
    choice = (
        f'decision swap in {{ok, worn}} | part{nodes - 3}\nutility saved = 10 * (swap == {last}) - (swap == "worn")'
    )
    (folder / "choice.hyde").write_text(f"{text}\n{choice}")
    cases = pd.DataFrame(rng.choice(["ok", "worn"], (200, nodes - 1))).add_prefix("part")
    cases.to_csv(folder / "cases.csv", index=False)
    given = f"--given part3=worn --given {last}=ok"
    return {
        "check": "check net.hyde",
        "fmt": "fmt net.hyde",
        "convert": "convert net.hyde net.xdsl",
        "explain": "explain net.hyde",
        "query": f"query net.hyde {given}",
        "most-probable": f"most-probable net.hyde {given}",
        "predict, on 200 rows": f"predict net.hyde {last} --data cases.csv",
        "simulate": "simulate net.hyde --seed 1",
        "decide": "decide choice.hyde",
        "plot": "plot net.hyde --out net.svg",
    }


def on_rows(count: int, rng: np.random.Generator, folder: Path) -> Commands:
    route, load = rng.integers(20, size=count), rng.normal(size=count).round(4)
    delay = rng.lognormal(2 + 0.5 * np.cos(route) + 0.2 * load, 0.4).round(4)
    missed = np.where(rng.logistic(load) > 1, "yes", "no")
    trips = pd.DataFrame({"route": [f"line {at}" for at in route], "load": load, "delay": delay, "missed": missed})
    trips.to_csv(folder / "trips.csv", index=False)
    trips.to_excel(folder / "trips.xlsx", index=False)
    readings = rng.normal(size=(count // 10, 2)) @ rng.normal(size=(2, 6)) + rng.normal(0, 0.3, (count // 10, 6))
    pd.DataFrame(readings, columns=list("abcdef")).to_csv(folder / "sensors.csv", index=False)
    for name, text in (("delays", _DELAYS), ("sketch", _SKETCH), ("sensors", _SENSORS)):
        (folder / f"{name}.hyde").write_text(text)
    both = "delays.hyde --data trips.csv"
    return {
        "check, with CSV": f"check {both}",
        "check, with Excel": "check delays.hyde --data trips.xlsx",
        "explain": f"explain {both}",
        "sample": f"sample {both} --seed 1 --out fit.nc",
        "query, with that posterior": "query delays.hyde per_load --posterior fit.nc",
        "predict, with that posterior": f"predict {both} delay --posterior fit.nc",
        "report, on that posterior": "report fit.nc --out fit.html",
        "learn": "learn trips.csv",
        "fit": "fit sketch.hyde --data trips.csv",
        "prune, on a row in ten": "prune sensors.hyde --data sensors.csv --seed 1",
    }


def on_steps(count: int, rng: np.random.Generator, folder: Path) -> Commands:
    jobs = rng.poisson(np.repeat(rng.choice([1, 6], count // 5), 5))
    hours = pd.date_range("2001-01-01", periods=count, freq="h")
    pd.DataFrame({"hour": hours, "jobs": jobs}).to_csv(folder / "hours.csv", index=False)
    (folder / "machine.hyde").write_text(_MACHINE)
    both = "machine.hyde state --data hours.csv"
    return {
        "filter": f"filter {both}",
        "smooth, as JSON": f"smooth {both} --json",
        "most-probable": f"most-probable {both}",
        "forecast": f"forecast {both} --steps 24",
        "stationary, which reads no steps": "stationary machine.hyde state",
    }


_KINDS: dict[str, tuple[Callable[[int, np.random.Generator, Path], Commands], int]] = {
    "nodes": (on_a_network, 200),
    "rows": (on_rows, 5000),
    "steps": (on_steps, 20_000),
}


def _seconds(command: str, folder: Path, repeats: int) -> float:
    def run() -> None:
        with (folder / "output").open("w") as output:
            words, variables = [sys.executable, "-m", "hydedsl", *command.split()], {"PYTHONPATH": str(ROOT)}
            done = subprocess.run(words, cwd=folder, env=os.environ | variables, stdout=output, stderr=subprocess.PIPE)
        if done.returncode:
            raise ProcessFailed(f"`hyde {command}` failed:\n{done.stderr.decode()[-3000:]}")

    return least_seconds(run, repeats)


def _table(kind: str, root: Path, options: argparse.Namespace) -> str:
    (make, size), rng, lines = _KINDS[kind], np.random.default_rng(options.seed), []
    folders = {count: root / f"{count}-{kind}" for count in (size, 10 * size)}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    commands = {folder: make(count, rng, folder) for count, folder in folders.items()}
    for name in (name for name in commands[folders[size]] if name.startswith(tuple(options.commands or [""]))):
        before, after = (_seconds(own[name], folder, options.repeats) for folder, own in commands.items())
        lines.append([name, figure(before), figure(after), growth(before, after)])
    header = ["Command", *(f"{count:,} {kind}" for count in folders), "Growth"]
    return section(f"Commands with more {kind}, seconds", header, lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(_KINDS))
    parser.add_argument("--commands", nargs="+", help="only those whose names start so; a posterior needs `sample`")
    parser.add_argument("--repeats", type=positive, default=1)
    parser.add_argument("--folder", type=Path, help="keep the files here")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for kind in options.kinds:
            print(_table(kind, options.folder or Path(scratch), options), end="", flush=True)


if __name__ == "__main__":
    main()
