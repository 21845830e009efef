import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

from hydedsl.data.arrays import is_xarray
from hydedsl.inference.mcmc import nutpie_bridge
from hydedsl.network.arrays import is_symbolic
from hydedsl.progress import progress_bar


def test_no_thread_gets_the_sampler_before_it_is_loaded(monkeypatch):
    def fill(module):
        time.sleep(0.05)
        module.is_filled = True

    importlib = Mock()
    importlib.util.module_from_spec = lambda spec: SimpleNamespace(is_filled=False)
    importlib.machinery.PathFinder.find_spec.return_value.loader.exec_module = fill
    monkeypatch.setattr(nutpie_bridge, "importlib", importlib)
    monkeypatch.setattr(nutpie_bridge, "sys", SimpleNamespace(modules={}))
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: nutpie_bridge._sampler_library.__wrapped__().is_filled, range(2)))


def test_a_module_that_another_thread_is_still_importing_counts_as_absent(monkeypatch):
    for name in ("pytensor.graph.basic", "xarray", "IPython"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace())
    with progress_bar("Sampling", 1, False):
        assert not is_symbolic(1.0)
        assert not is_xarray(1.0, "Dataset")
