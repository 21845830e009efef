"""Runs hydedsl beside PyMC with nutpie, Stan and JAGS, on the same cores, and prints Markdown tables."""

import argparse
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.arguments import positive
from benchmarks.bench import Bench
from benchmarks.engines import PEERS
from benchmarks.jobs import CHAINS, CORES
from benchmarks.measures import edits, gradients, sampling, scaling
from benchmarks.workloads import find_workloads

_MEASURES = {"sampling": sampling, "edits": edits, "gradients": gradients, "scaling": scaling}
_PEERS = {peer.name.lower(): peer for peer in PEERS}
_INSTALLING = """\
installing the peers (one that is missing is reported as not run):
  PyMC  comes with hydedsl
  Stan  pip install --group peers; micromamba create -n cmdstan -c conda-forge cmdstan
        then activate that environment, or set CMDSTAN to the folder of any CmdStan
  JAGS  apt-get install jags, or anything else that puts `jags` on PATH
"""


def _parse_arguments(workloads: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=_INSTALLING, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", choices=workloads, metavar="WORKLOAD", help="%(choices)s (default: all)")
    add("--peers", nargs="*", choices=_PEERS, default=list(_PEERS), help="default: all")
    add("--measures", nargs="+", choices=_MEASURES, default=list(_MEASURES), help="default: all")
    add("--seed", type=positive, default=1, metavar="N", help="of the data and the samplers (default: %(default)s)")
    add("--repeats", type=positive, default=1, metavar="N", help="give the medians of N runs, on successive seeds")
    add("--budget", type=positive, default=180, metavar="SECONDS", help="for one run of a peer (default: %(default)s)")
    return parser.parse_args()


def _preamble(bench: Bench, missing: Sequence[str]) -> str:
    versions = ", ".join(f"{package} {version(package)}" for package in ("hydedsl", "pymc", "nutpie"))
    text = f"{versions}. Chains: {CHAINS}. Cores: {CORES}. Seed: {bench.seed}. Repeats: {bench.repeats}."
    return text + "".join(f" {name} is not installed, and was not run." for name in missing)


def main() -> None:
    workloads = find_workloads()
    options = _parse_arguments(list(workloads))
    chosen = [workloads[name] for name in options.workloads or workloads]
    wanted = [peer for name, peer in _PEERS.items() if name in options.peers]
    peers = [peer for peer in wanted if peer.is_installed()]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(chosen, peers, options.seed, options.repeats, options.budget, Path(scratch))
        print(_preamble(bench, [peer.name for peer in wanted if peer not in peers]), end="\n\n", flush=True)
        bench.pay_one_off_costs()
        for name in options.measures:
            print(_MEASURES[name].report(bench), end="", flush=True)


if __name__ == "__main__":
    main()
