"""JAGS with its glm module, through its command line: one process for each chain."""

import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.jobs import CORES, Arrays, Fit, Job, Length, wall_seconds

# JAGS has no defaults of its own. These are Stan's.
_DEFAULT_LENGTH = Length(1000, 1000)
# Nor does it report times, so the script writes a file as each phase ends.
_MARKS = ("compiled", "warm", "sampled")
_SCRIPT = """\
load glm
model in "{model}"
data in "../data.R"
compile, nchains(1)
parameters in "start.R"
initialize
parameters to "compiled"
update {length.warmup}
parameters to "warm"
{monitors}
update {length.draws}
parameters to "sampled"
coda *
exit
"""


def sample(job: Job) -> Fit:
    Path("data.R").write_text(_in_r({**job.data, **job.sizes}))
    with ThreadPoolExecutor(CORES) as pool:
        folders = list(pool.map(partial(_run_chain, job), range(job.chains)))
    chains = [_read_coda(folder) for folder in folders]
    warmup, sampling = np.diff([[(folder / mark).stat().st_mtime for mark in _MARKS] for folder in folders]).T
    draws = {name: np.stack([chain[name] for chain in chains]) for name in job.parameters}
    return Fit(draws, wall_seconds(warmup), wall_seconds(sampling), None)


def _run_chain(job: Job, chain: int) -> Path:
    folder = Path(f"chain{chain}")
    folder.mkdir()
    seed = job.seed * job.chains + chain + 1
    start = _in_r(job.start)
    (folder / "start.R").write_text(f'{start}".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n')
    monitors = "\n".join(f"monitor {name}" for name in job.parameters)
    script = _SCRIPT.format(model=job.model, length=job.length or _DEFAULT_LENGTH, monitors=monitors)
    (folder / "script").write_text(script)
    subprocess.run(["jags", "script"], cwd=folder, check=True, stdin=subprocess.DEVNULL)
    return folder


def _in_r(values: Mapping[str, ArrayLike]) -> str:
    return "".join(f'"{name}" <- {_r_array(np.asarray(value))}\n' for name, value in values.items())


def _r_array(array: np.ndarray) -> str:
    entries = f"c({','.join(map(str, array.ravel(order='F').tolist()))})".replace("nan", "NA")
    return entries if array.ndim < 2 else f"structure({entries}, .Dim=c{array.shape})"


def _read_coda(folder: Path) -> Arrays:
    """Each node by draw and cell. Cells come in R's order, which is everyone's for vectors only."""
    nodes = np.array([line.split()[0].split("[")[0] for line in (folder / "CODAindex.txt").read_text().splitlines()])
    values = np.loadtxt(folder / "CODAchain1.txt", usecols=1).reshape(len(nodes), -1)
    return {name: values[nodes == name].T for name in set(nodes)}
