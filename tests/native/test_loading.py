import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

from hydedsl.inference.mcmc import nutpie_bridge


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
