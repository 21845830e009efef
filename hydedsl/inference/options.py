"""The options of a call, checked."""

import math
import numbers
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hydedsl.errors import InferenceError, did_you_mean, listing
from hydedsl.network.network import Network

METHODS = ("auto", "nuts", "compound", "vb")
_MOST_CHAINS = 1024
_CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Options:
    draws: int
    tune: int | None
    chains: int
    cores: int | None
    method: str
    target_accept: float | None
    progress: bool | None

    def __post_init__(self) -> None:
        check_count("draws", self.draws)
        check_count("chains", self.chains, most=_MOST_CHAINS)
        for name, count, least in (("tune", self.tune, 0), ("cores", self.cores, 1)):
            if count is not None:
                check_count(name, count, least)
        check_method(self.method, METHODS)
        accept = self.target_accept
        if accept is not None and not (isinstance(accept, numbers.Real) and 0 < accept < 1):
            raise InferenceError(f"`target_accept` must lie between 0 and 1, not {accept!r}")

    @property
    def workers(self) -> int:
        """How many chains run at once."""
        return min(self.chains, self.cores or available_cores())


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container sees all of the machine's, but may have a share of their time.
        quota, period = map(int, _CGROUP_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def check_method(method: Any, methods: tuple[str, ...], use: str = "") -> None:
    if method not in methods:
        hint = did_you_mean(method, methods) or f"use one of {listing(methods)}"
        raise InferenceError(f"this version has no method `{method}`{f' for {use}' * bool(use)}", hint=hint)


def check_count(name: str, count: Any, least: int = 1, most: int = 2**40) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not least <= count <= most:
        limit = f"at most {most:,}" if isinstance(count, int) and count > most else f"at least {least}"
        raise InferenceError(f"`{name}` must be a whole number, {limit}, not {count!r}")


def check_amount(name: str, amount: Any) -> None:
    if isinstance(amount, bool) or not isinstance(amount, numbers.Real) or not 0 <= float(amount) < np.inf:
        raise InferenceError(f"`{name}` must be a number, at least 0, not {amount!r}")


def generator(seed: Any) -> np.random.Generator:
    try:
        rng = np.random.default_rng(seed)
        rng.spawn(0)  # A `RandomState` cannot.
    except (TypeError, ValueError):
        raise InferenceError(f"`seed` must be a whole number, at least 0, not {seed!r}") from None
    return rng


def node_names(network: Network, names: Any, option: str) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in listed:
        if not isinstance(name, str) or name not in network.nodes:
            raise InferenceError(
                f"`{option}` names `{name}`, which is not a node", hint=did_you_mean(name, network.nodes)
            )
    return listed
