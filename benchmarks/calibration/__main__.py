"""Fits models to data drawn from their priors, and tests whether the ranks of the true values are uniform."""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import hydedsl
from benchmarks.arguments import positive
from benchmarks.bench import note
from benchmarks.calibration.cases import CASES, Case
from benchmarks.calibration.ranks import BINS, KEPT, Uniformity, rank, thinned, uniformity
from benchmarks.markdown import section

# The chance that a correct sampler fails any of the tests.
_FALSE_ALARM = 0.01
# With fewer than five ranks to a bin, the p-values are rough.
_LEAST_RUNS = 5 * BINS


class Run(NamedTuple):
    ranks: Mapping[str, int]
    method: str
    converged: bool


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", choices=CASES, metavar="MODEL", help="%(choices)s (default: all)")
    add("--runs", type=positive, default=200, metavar="N", help="of each model (default: %(default)s)")
    add("--draws", type=positive, default=1000, metavar="N", help="a chain, before thinning (default: %(default)s)")
    add("--seed", type=positive, default=1, metavar="N", help="of the data and the samplers (default: %(default)s)")
    options = parser.parse_args()
    if options.draws < KEPT:
        parser.error(f"argument --draws: must be at least {KEPT}")
    return options


def _run(case: Case, draws: int, rng: np.random.Generator) -> Run:
    truth, data = case.simulate(rng)
    with warnings.catch_warnings(action="ignore", category=hydedsl.ConvergenceWarning):
        fit = hydedsl.parse(case.model).sample(
            data, draws=draws, method=case.method, seed=int(rng.integers(2**31)), progress=False
        )
    if fit.attrs.get("interrupted"):
        raise KeyboardInterrupt
    # The truth goes first, through the same arithmetic as the draws.
    nodes = {name: np.concatenate([[truth[name]], thinned(fit.posterior[name].values)]) for name in truth}
    ranks = {name: rank(values[0], values[1:], rng) for name, values in case.quantities(nodes, data).items()}
    return Run(ranks, fit.attrs["method"], bool(fit.attrs["converged"]))


def _runs_of(name: str, options: argparse.Namespace) -> list[Run]:
    """Runs that warn count too: leaving them out would choose among the data sets by how they were fitted."""
    runs = []
    for number in range(options.runs):
        if number % 20 == 0:
            note(f"{name}, run {number + 1} of {options.runs}")
        runs.append(_run(CASES[name], options.draws, np.random.default_rng([options.seed, number])))
    return runs


def _describe(name: str, runs: Sequence[Run]) -> list[str]:
    methods = ", ".join(f"{count} by {method}" for method, count in Counter(run.method for run in runs).items())
    return [name, methods, str(sum(not run.converged for run in runs))]


def _report(tests: Mapping[tuple[str, str], Uniformity], runs: int) -> bool:
    """Prints the tests, and says whether all have passed."""
    least = _FALSE_ALARM / (2 * len(tests))
    rows, passed = [], True
    for names, (counts, *chances) in tests.items():
        passed &= min(chances) >= least
        cells = [f"{chance:.2g}" if chance >= least else f"**{chance:.2g}**" for chance in chances]
        rows.append([*names, " ".join(map(str, counts)), *cells])
    verdict = f"{'No' if passed else 'Some'} p-value is below {least:.2g}"
    verdict += f", which is {_FALSE_ALARM} shared among {2 * len(tests)} tests."
    verdict += f" With fewer than {_LEAST_RUNS} runs, the p-values are rough." * (runs < _LEAST_RUNS)
    header = ["Model", "Quantity", f"Ranks in {BINS} bins", "p, chi-squared", "p, mean rank"]
    print(section("Ranks", header, rows, verdict), end="")
    return passed


def main() -> int:
    options = _parse_arguments()
    results = {name: _runs_of(name, options) for name in options.models or CASES}
    print(section("Runs", ["Model", "Runs", "With a warning"], [_describe(*item) for item in results.items()]), end="")
    tests = {
        (name, quantity): uniformity(np.array([run.ranks[quantity] for run in runs]))
        for name, runs in results.items()
        for quantity in runs[0].ranks
    }
    return 0 if _report(tests, options.runs) else 1


if __name__ == "__main__":
    sys.exit(main())
