"""Many fits give what one at a time would, wherever they run and whatever befalls the others."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest

import hydedsl
from hydedsl import ConvergenceWarning, DataError, HydeError, InferenceError
from hydedsl.inference.many.batch import Batch
from hydedsl.learning.structure import bootstrap

MODEL = hydedsl.parse("dim i\nmu ~ Normal(0, 10)\nsigma ~ HalfNormal(2)\ny[i] ~ Normal(mu, sigma)")
SETS = [{"y": np.random.default_rng(mean).normal(mean, 1, 40)} for mean in range(3)]
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=1), columns=["a", "b", "c"])


class Fatal:
    """Unpacking it ends the process: every time, or only the first if it can leave a mark."""

    def __init__(self, mark=None):
        self.mark = mark

    def __reduce__(self):
        leave_mark = f"open({str(self.mark)!r}, 'x')" if self.mark else "None"
        return exec, (f"import os\ntry: {leave_mark}\nexcept FileExistsError: pass\nelse: os._exit(9)",)


class Breaking(Executor):
    """As a process pool is when a worker is killed: it loses the task in hand, and takes no more."""

    def __init__(self):
        self.calls = 0

    def submit(self, function, *arguments):
        self.calls += 1
        if self.calls > 2:
            raise BrokenExecutor("no more")
        future = Future()
        future.set_result(function(*arguments)) if self.calls == 1 else future.set_exception(BrokenExecutor("killed"))
        return future


@pytest.fixture(scope="module")
def expected():
    return [MODEL.sample(data, seed=1) for data in SETS]


def same(fits, expected):
    return all(fit.posterior.equals(other.posterior) for fit, other in zip(fits, expected, strict=True))


def values(job, items, executor=None, workers=2):
    return [outcome.value for _, outcome in sorted(Batch(job, executor, workers).outcomes(items))]


def test_a_bad_data_set_costs_only_itself(expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(SETS[1]).to_csv("one.csv", index=False)
    pd.DataFrame(SETS[2]).to_csv("two.csv", index=False)
    datasets = {"a": SETS[0], "text": {"y": ["x"]}, "b": "one.csv", "lost": "none.csv", "c": {"y": "two.csv"}}
    with pytest.warns(RuntimeWarning) as warned:
        fits = MODEL.sample_many(datasets, seed=1, cores=1)
    assert list(fits) == list(datasets)
    assert same([fits[key] for key in "abc"], expected)
    assert isinstance(fits["text"], DataError) and "no such file" in str(fits["lost"])
    assert [str(each.message).partition(":")[0] for each in warned] == ["datasets['text']", "datasets['lost']"]
    assert {each.filename for each in warned} == {__file__}


def test_threads_give_the_same_draws_and_each_its_own_warnings(expected):
    before = warnings.showwarning, list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        assert same(MODEL.sample_many(iter(SETS), executor=pool, seed=1), expected)
        with pytest.warns(ConvergenceWarning) as warned:
            fits = MODEL.sample_many(SETS, executor=pool, seed=1, draws=20)
    assert [str(each.message).partition(":")[0] for each in warned] == [f"datasets[{at}]" for at in range(3)]
    assert not any(fit.attrs["converged"] for fit in fits)
    assert before == (warnings.showwarning, warnings.filters)


def test_groups_are_data_sets_and_a_generator_gives_each_its_own_stream():
    table = pd.DataFrame({"site": ["n", "s"], "y": 1})
    coin = hydedsl.parse("dim i\np ~ Beta(1, 1)\ny[i] ~ Bernoulli(p)")
    fits = coin.sample_many(table.groupby("site"), seed=np.random.default_rng(0), cores=1)
    assert [float(fits[site].posterior["p"].mean()) for site in "ns"] == pytest.approx([2 / 3] * 2, abs=0.02)
    assert not fits["n"].posterior.equals(fits["s"].posterior)
    assert coin.sample_many([]) == []


@pytest.mark.parametrize(
    ("datasets", "options", "words"),
    [
        ("rows.csv", {}, "use `sample`"),
        (SETS[0], {}, "not ndarray"),
        ([{"y": [lambda: 0]}], {}, "cannot be sent"),
        (SETS, {"drawz": 1}, "did you mean `draws`"),
        (SETS, {"chains": 0}, "`chains`"),
        (SETS, {"keep": "muu"}, "did you mean `mu`"),
        (SETS, {"executor": 4}, "`executor`"),
    ],
)
def test_a_mistake_in_the_call_is_raised(datasets, options, words):
    with pytest.raises(HydeError, match=words):
        MODEL.sample_many(datasets, **options)


def test_an_interruption_keeps_what_is_finished(expected):
    class Interrupted(ThreadPoolExecutor):
        def submit(self, *task):
            future = super().submit(*task)
            self.submit = lambda *task: exec("raise KeyboardInterrupt")
            future.result()
            self.shutdown()
            return future

    with pytest.warns(RuntimeWarning, match=r"datasets\[1\], datasets\[2\].* interrupted"):
        first, *others = MODEL.sample_many(SETS, executor=Interrupted(), seed=1)
    assert same([first], expected[:1]) and all(isinstance(other, InferenceError) for other in others)


def test_a_killed_worker_loses_only_the_task_that_keeps_killing_it(tmp_path):
    one, unlucky, fatal, fault, last = values(partial(pow, 2), [1, Fatal(tmp_path / "mark"), Fatal(), "x", 3])
    assert (one, last) == (2, 8)
    assert "'NoneType'" in str(unlucky)  # It ran, at the second attempt.
    assert "died" in str(fatal) and "status 9" in str(fatal)
    assert isinstance(fault, InferenceError) and "TypeError" in str(fault)


def test_what_an_executor_loses_is_run_here():
    with pytest.warns(RuntimeWarning, match="BrokenExecutor: killed") as warned:
        assert values(abs, [-1, -2, -3], Breaking(), workers=1) == [1, 2, 3]
    assert len(warned) == 1


def test_leaving_early_ends_the_running_tasks():
    jobs = ["__import__('os').getpid()", "__import__('time').sleep(600)"]
    before = threading.active_count()
    with closing(Batch(eval, None, 2).outcomes(jobs)) as outcomes:
        assert next(outcomes)[1].value != os.getpid()
    assert threading.active_count() <= before


def test_a_script_needs_no_guard_and_leaves_no_process(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from hydedsl.inference.many.batch import Batch\n"
        "print('began')\n"
        "job = 'print(0) or __import__(\"os\").getpid()'\n"
        "print(*{each.value for _, each in Batch(eval, None, 2).outcomes([job])})\n"
    )
    began, worker = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout.split()
    assert began == "began" and not psutil.pid_exists(int(worker))


def test_the_bootstrap_is_the_same_in_local_workers(monkeypatch):
    here = hydedsl.learn_structure(ROWS, bootstrap=6)
    monkeypatch.setattr(bootstrap, "_SECONDS_WORTH_WORKERS", 0)
    monkeypatch.setattr(bootstrap, "available_cores", lambda: 2)
    assert hydedsl.learn_structure(ROWS, bootstrap=6).structure_summary == here.structure_summary


def test_a_dask_cluster_gives_the_same_and_outlives_a_killed_worker(expected, tmp_path):
    from distributed import Client

    (file := tmp_path / "one.csv").write_text(pd.DataFrame(SETS[1]).to_csv(index=False))
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with patch.dict(os.environ), Client(n_workers=1, threads_per_worker=2, processes=True, **settings) as client:
        with pytest.raises(InferenceError, match="get_executor"):
            MODEL.sample_many(SETS, executor=client)
        executor = client.get_executor()
        assert values(repr, [1, Fatal(tmp_path / "mark"), 3], executor) == ["1", "None", "3"]
        assert same(MODEL.sample_many([SETS[0], file], executor=executor, seed=1), expected[:2])
        there = hydedsl.learn_structure(ROWS, bootstrap=4, executor=executor)
    assert there.structure_summary == hydedsl.learn_structure(ROWS, bootstrap=4).structure_summary
