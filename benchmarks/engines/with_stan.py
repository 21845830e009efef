"""Stan, through CmdStanPy."""

import re
import shutil
from pathlib import Path

import cmdstanpy

from benchmarks.engines import find_cmdstan
from benchmarks.jobs import CORES, Fit, Job, wall_seconds


def sample(job: Job) -> Fit:
    cmdstanpy.set_cmdstan_path(str(find_cmdstan()))
    model = cmdstanpy.CmdStanModel(
        stan_file=shutil.copy(job.model, Path.cwd()),  # The program is built beside its source.
        stanc_options={"O1": True},
        cpp_options={"PRECOMPILED_HEADERS": "true"},  # CmdStan's default, which conda-forge's build turns off.
    )
    length = {"iter_warmup": job.length.warmup, "iter_sampling": job.length.draws} if job.length else {}
    result = model.sample(
        {**job.data, **job.sizes},
        chains=job.chains,
        parallel_chains=CORES,
        seed=job.seed,
        inits=dict(job.start) or None,
        output_dir="chains",
        show_progress=False,
        **length,
    )
    draws = {name: result.stan_variable(name) for name in job.parameters}
    console = "".join(Path(path).read_text() for path in result.stdout_files)
    return Fit(
        {name: array.reshape(job.chains, -1, *array.shape[1:]) for name, array in draws.items()},
        _elapsed(console, "Warm-up"),
        _elapsed(console, "Sampling"),
        int(result.divergences.sum()),
    )


def _elapsed(console: str, phase: str) -> float:
    return wall_seconds([float(seconds) for seconds in re.findall(rf"(\S+) seconds \({phase}\)", console)])
