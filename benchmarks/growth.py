"""Every call of the interface at one size and at ten times that, on models that no other benchmark uses."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import hydedsl
from benchmarks.markdown import figure, growth, section
from benchmarks.timing import least_seconds

_GROUPS = """
    dim i
    dim site
    input site[i]
    input dose[i]
    spread ~ HalfNormal(1)
    effect[site] ~ Normal(0, spread)
    slope ~ Normal(0, 1)
    count[i] ~ Poisson(exp(effect[site[i]] + slope * dose[i]))
"""
_REGIMES = """
    time t
    mode[first] in {low, high} ~ [0.5, 0.5]
    mode[t] ~ if mode[t - 1] == "low" then [0.95, 0.05] else [0.1, 0.9]
    n[t] ~ Poisson(if mode[t] == "low" then 2 else 7)
"""
_DRIFT = "time t\nx[first] ~ Normal(0, 5)\nx[t] ~ Normal(0.9 * x[t - 1], 1)\ny[t] ~ Normal(x[t], 1)"
_SKETCH = "~ age + smokes | age + pressure | age*smokes + stroke | pressure*smokes"

type Job = Callable[[], object]


def _ladder(nodes: int) -> str:
    """Each node has the two before it as parents."""
    rows = "{\n a, a: [0.9, 0.1]\n b, b: [0.2, 0.8]\n _, _: [0.5, 0.5]\n}"
    lines = (f"x{at} in {{a, b}} ~ match x{at - 1}, x{at - 2} {rows}" for at in range(2, nodes))
    return "\n".join(["x0 in {a, b} ~ [0.5, 0.5]", "x1 in {a, b} ~ [0.3, 0.7]", *lines])


def on_a_network(nodes: int, rng: np.random.Generator, folder: Path) -> dict[str, Job]:
    text, last = _ladder(nodes), f"x{nodes - 1}"
    net, seen = hydedsl.parse(text), {f"x{at}": "a" for at in range(3, nodes - 1, 7)}
    choice = hydedsl.parse(f"{text}\ndecision act in {{a, b}} | x2\nutility gain = act == {last}")
    net.save(folder / "net.xdsl")
    return {
        "parse": lambda: hydedsl.parse(text),
        "parse and str": lambda: str(hydedsl.parse(text)),
        "replace": lambda: net.replace("x0 in {a, b} ~ [0.1, 0.9]"),
        "save": lambda: net.save(folder / "net.bif"),
        "load": lambda: hydedsl.load(folder / "net.xdsl"),
        "independent": lambda: net.independent("x0", last, list(seen)),
        "query": lambda: dict(net.query(None, seen)),
        "joint": lambda: net.joint(["x0", last], seen),
        "most_probable": lambda: net.most_probable(seen),
        "most_informative": lambda: net.most_informative(last, seen),
        "simulate": lambda: net.simulate(seed=1),
        "decide": lambda: choice.decide(),
        "compare_policies": lambda: choice.compare_policies(),
        "value_of_information": lambda: choice.value_of_information(f"x{nodes - 2}", "act"),
    }


def on_rows(count: int, rng: np.random.Generator, folder: Path) -> dict[str, Job]:
    site, dose = rng.integers(30, size=count), rng.normal(size=count)
    rows = pd.DataFrame({"site": site, "dose": dose, "count": rng.poisson(np.exp(np.sin(site) + 0.3 * dose))})
    rows.to_csv(folder / "rows.csv", index=False)
    model, short = hydedsl.parse(_GROUPS), {"draws": 200, "chains": 2, "seed": 1}
    posterior = model.sample(rows, **short)
    age = rng.normal(50, 10, count)
    smokes = age + rng.logistic(0, 10, count) > 60
    pressure = rng.normal(100 + 0.5 * age + 8 * smokes, 10)
    cases = pd.DataFrame(
        {"age": age, "smokes": smokes, "pressure": pressure, "stroke": rng.logistic(pressure, 9) > 140}
    )
    holed, sketch = cases.mask(rng.random(cases.shape) < 0.05), hydedsl.from_formula(_SKETCH)
    fitted = sketch.fit(cases)
    return {
        "explain": lambda: model.explain(folder / "rows.csv"),
        "to_pymc": lambda: model.to_pymc(rows),
        "sample": lambda: model.sample(rows, **short),
        'sample, `method="vb"`': lambda: model.sample(rows, method="vb", **short),
        "log_likelihood": lambda: model.log_likelihood(rows, posterior),
        "simulate, with a posterior": lambda: model.simulate(rows, posterior=posterior, seed=1),
        "predict, with a posterior": lambda: model.predict(rows, "count", posterior=posterior),
        "fit": lambda: sketch.fit(cases),
        "fit, with blanks": lambda: sketch.fit(holed),
        "predict": lambda: fitted.predict(cases, "smokes"),
        "predict, with blanks": lambda: fitted.predict(holed, "stroke", seed=1),
        "learn_structure": lambda: hydedsl.learn_structure(cases, seed=1),
    }


def on_steps(count: int, rng: np.random.Generator, folder: Path) -> dict[str, Job]:
    regimes, drift = hydedsl.parse(_REGIMES), hydedsl.parse(_DRIFT)
    counts, readings = {"n": rng.poisson(4, count)}, {"y": rng.normal(size=count)}

    def track() -> None:
        tracker = drift.tracker()
        for value in readings["y"][: count // 200]:
            tracker.update({"y": value})

    return {
        "filter, labels": lambda: regimes.filter(counts)["mode"],
        "smooth, labels": lambda: regimes.smooth(counts)["mode"],
        "most_probable, a path": lambda: regimes.most_probable(counts),
        "filter, numbers": lambda: drift.filter(readings)["x"],
        "smooth, numbers": lambda: drift.smooth(readings)["x"],
        "forecast": lambda: drift.forecast(readings, 20)["x"],
        "tracker, on a step in 200": track,
    }


_KINDS = {"nodes": (on_a_network, 100), "rows": (on_rows, 2000), "steps": (on_steps, 20_000)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.growth", description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(_KINDS))
    parser.add_argument("--calls", nargs="+", help="only those whose names start so")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", hydedsl.ConvergenceWarning)
    for kind in options.kinds:
        (make, size), rng, lines = _KINDS[kind], np.random.default_rng(options.seed), []
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            small, large = make(size, rng, Path(one)), make(10 * size, rng, Path(other))
            for name in (name for name in small if name.startswith(tuple(options.calls or [""]))):
                small[name]()
                # The first calls also load the kernels, and any call may meet a collection of the garbage.
                repeats = 3 if least_seconds(large[name], 1) < 2 else 1
                before, after = (least_seconds(jobs[name], repeats) for jobs in (small, large))
                lines.append([name, figure(1000 * before), figure(1000 * after), growth(before, after)])
        header = ["Call", f"{size:,} {kind}", f"{10 * size:,} {kind}", "Growth"]
        print(section(f"With more {kind}, milliseconds", header, lines), end="", flush=True)


if __name__ == "__main__":
    main()
