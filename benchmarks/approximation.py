"""How far message passing is from NUTS and from JAGS's Gibbs sampling, on the variational examples.

Sources can swap and turn, so the comparison is of a `signal` that all their forms share.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import hydedsl
from benchmarks.jobs import Job, Length
from benchmarks.markdown import figure, section
from benchmarks.processes import ROOT, call_in_new_process
from hydedsl.results.statistics import rhat_and_ess


@dataclass(frozen=True)
class Example:
    signal: str
    in_jags: str


_ROWS = "for (i in 1:N) {{ {row}\n for (d in 1:D) {{ signal[i, d] <- {signal}\n x[i, d] ~ dnorm({law}) }} }}"
EXAMPLES = {
    "factors": Example(
        "signal[case, sensor] = sum(loading[sensor, k] * source[case, k] for k)",
        "for (d in 1:D) { p[d] ~ dgamma(1, 1)\n for (k in 1:5) { A[d, k] ~ dnorm(0, 1) } }\n"
        + _ROWS.format(
            row="for (k in 1:5) { s[i, k] ~ dnorm(0, 1) }", signal="inprod(A[d, ], s[i, ])", law="signal[i, d], p[d]"
        ),
    ),
    "variances": Example(
        "signal[t, channel] = v[t, channel]",
        "calm[1] ~ dnorm(0, 1)\n for (i in 2:N) { calm[i] ~ dnorm(calm[i - 1], 100) }\n"
        "for (d in 1:D) { base[d] ~ dnorm(0, 1 / 9)\n gain[d] ~ dnorm(1, 4) }\n"
        + _ROWS.format(
            row="for (d in 1:D) { v[i, d] ~ dnorm(base[d] + gain[d] * calm[i], 4) }",
            signal="v[i, d]",
            law="0, exp(v[i, d])",
        ),
    ),
    "spectra": Example(
        "signal[sample, band] = sum(spectrum[band, compound] * amount[sample, compound] for compound)",
        "v ~ dnorm(0, 1 / 25)\n for (d in 1:D) { for (k in 1:2) { A[d, k] ~ dnorm(0, 1 / 4) T(0, ) } }\n"
        + _ROWS.format(
            row="for (k in 1:2) { s[i, k] ~ dnorm(0, 1) T(0, ) }",
            signal="inprod(A[d, ], s[i, ])",
            law="signal[i, d], exp(v)",
        ),
    ),
    "curve": Example(
        "signal[point, axis] = sum(height[axis, bump] * exp(-h[point, bump]^2) for bump)\n"
        'signal[point, "a"] = s[point]',
        "for (d in 1:D) { for (k in 1:6) { A[d, k] ~ dnorm(0, 1) } }\n"
        + _ROWS.format(
            row="s[i] ~ dnorm(0, 1)\n"
            "for (k in 1:6) { h[i, k] ~ dnorm(s[i] - (k - 3.5), 100)\n f[i, k] <- exp(-h[i, k]^2) }",
            signal="equals(d, 1) * s[i] + (1 - equals(d, 1)) * inprod(A[d, ], f[i, ])",
            law="signal[i, d], 100",
        ),
    ),
    "kicks": Example(
        "signal[t] = s[t]",
        "memory ~ dnorm(0, 1)\n kick ~ dnorm(0, 1 / 4)\n p ~ dgamma(2, 0.1)\n s[1] ~ dnorm(0, 1)\n"
        "for (i in 2:N) { s[i] ~ dnorm(memory * s[i - 1] + kick * exp(-s[i - 1]^2), 6.25) }\n"
        + _ROWS.format(row="", signal="s[i]", law="signal[i, d], p"),
    ),
}


def _ours(name: str, method: str, seed: int, draws: int = 1000) -> tuple[float, np.ndarray]:
    """Seconds, and the signal by chain, draw and cell."""
    path = ROOT / "examples" / f"{name}.hyde"
    model, began = hydedsl.parse(f"{path.read_text()}\n{EXAMPLES[name].signal}"), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=hydedsl.ConvergenceWarning):
        tree = model.sample(path.with_suffix(".csv"), method=method, keep="signal", draws=draws, seed=seed)
    return time.perf_counter() - began, tree.posterior["signal"].values.reshape(4, draws, -1)


def _jags(name: str, seed: int) -> tuple[float, np.ndarray]:
    x = pd.read_csv(ROOT / "examples" / f"{name}.csv", skiprows=1).drop(columns="t", errors="ignore").to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder) / "model.bug").write_text(f"model {{\n{EXAMPLES[name].in_jags}\n}}\n")
        job = Job(model, {"x": x}, {"N": len(x), "D": x.shape[1]}, ["signal"], seed, Length(1000, 1000), {})
        fit = call_in_new_process("benchmarks.engines.with_jags:sample", (job,), Path(folder), {}, None).value
    draws = fit.draws["signal"].reshape(4, -1, *x.shape[::-1]).swapaxes(2, 3)
    return fit.warmup_seconds + fit.sampling_seconds, draws.reshape(4, -1, x.size)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.approximation", description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(EXAMPLES))
    parser.add_argument("--draws", type=int, default=1000, help="of each chain of NUTS")
    parser.add_argument("--seed", type=int, default=1)
    options, lines = parser.parse_args(), []
    for method in ("vb", "auto"):
        _ours("kicks", method, options.seed, 10)  # Imports and kernels are not timed.
    for name in options.examples:
        runs = {"NUTS": _ours(name, "auto", options.seed, options.draws), "JAGS": _jags(name, options.seed)}
        runs["Message passing"] = _ours(name, "vb", options.seed)
        mean, sd = runs["NUTS"][1].mean(axis=(0, 1)), runs["NUTS"][1].std(axis=(0, 1))
        for method, (seconds, draws) in runs.items():
            error = np.sqrt(np.mean(((draws.mean(axis=(0, 1)) - mean) / sd) ** 2))
            against = (
                ["", ""] if method == "NUTS" else [f"{error:.2f}", f"{np.median(draws.std(axis=(0, 1)) / sd):.2f}"]
            )
            mixing = f"{rhat_and_ess(draws)[0].max():.2f}" if method != "Message passing" else ""
            lines.append([name, method, figure(seconds), *against, mixing])
    header = ["Example", "Method", "Seconds", "Error of the means, in sds", "Spread", "Worst R-hat"]
    print(section("Beside NUTS", header, lines), end="")


if __name__ == "__main__":
    main()
