"""Solves for a long Gaussian chain a window at a time. From one to the next pass only the steps that a lag spans."""

from collections.abc import Iterator

import numpy as np

from hydedsl.inference.variational import regressions
from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.sheets import Sheets, WorkOut
from hydedsl.inference.variational.windows import Window


class Chain:
    """It takes over the bends. Raises `LinAlgError` at its first step if there is no peak."""

    def __init__(self, unknown: Unknown, bends: Sheets) -> None:
        self._unknown, self._eliminator = unknown, _Eliminator(unknown, bends)
        self._factors = Sheets(unknown, 2, self._eliminator)
        self._before: dict[int, np.ndarray] = {}

    def step(self, slopes: np.ndarray) -> np.ndarray:
        """Newton's, which takes the slopes' place."""
        for _ in self._stepping(slopes):
            pass
        return slopes

    def solve(self, slopes: np.ndarray) -> tuple[np.ndarray, Sheets, float]:
        """With the covariances and the entropy. It is then spent."""
        covariances = Sheets(self._unknown, 2, self._covariances)
        for window in self._stepping(slopes):
            covariances[window] = self._covariances(window)
        return slopes, covariances, sum(self._eliminator.entropies.values())

    def _stepping(self, slopes: np.ndarray) -> Iterator[Window]:
        unknown = self._unknown
        if unknown.layout.latent is not None:
            np.copyto(slopes, 0, where=~unknown.layout.latent)
        for window in reversed(unknown.windows):
            factor, own = self._sides(window, slopes)
            own[...] = regressions.pulled_back(factor, own)
        for window in unknown.windows:
            factor, own = self._sides(window, slopes)
            own[...] = regressions.pushed_on(factor, own)
            yield window

    def _sides(self, window: Window, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wider, layout, _ = _with_lags(self._unknown, window)
        return self._unknown.part(window).layout.inward(self._factors[window]), layout.inward(wider.cut(slopes))

    def _covariances(self, window: Window) -> np.ndarray:
        _, layout, given = _with_lags(self._unknown, window)
        factor = self._unknown.part(window).layout.inward(self._factors.take(window))
        found = regressions.covaried(factor, self._before[window.start] if given else None)
        if self._unknown.is_cut_in_time:
            self._before[window.stop] = found[..., -layout.lags :, :, :, :].copy()
        return layout.outward(layout.inward(layout.of_latent(layout.outward(found)))[..., given:, :, :, :])


class _Eliminator:
    """Gives a window's factor. The later windows must have had their turn."""

    def __init__(self, unknown: Unknown, bends: Sheets) -> None:
        self._unknown, self._bends = unknown, bends
        self._added: dict[int, np.ndarray] = {}
        self.entropies: dict[Window, float] = {}

    def __call__(self, window: Window) -> np.ndarray:
        wider, layout, given = _with_lags(self._unknown, window)
        bends = layout.inward(layout.padded(window.carried(self._bends.take(window), wider, 2)))
        factor, log_sds = regressions.factorised(bends, given, self._added.get(window.stop))
        if given:
            self._added[window.start] = factor[..., :given, :, :, :].copy()
        own = self._unknown.part(window).layout
        self.entropies[window] = own.total(own.entropies(own.outward(log_sds)))
        return layout.outward(factor[..., given:, :, :, :])


def noise_of(unknown: Unknown, covariances: WorkOut, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws about 0, along a new first axis."""
    noise, latent = rng.standard_normal((count, *unknown.layout.shape)), unknown.layout.latent
    for window in unknown.windows:
        wider, layout, given = _with_lags(unknown, window)
        factor = regressions.regressed(layout.inward(layout.padded(covariances(wider), 1)), given)
        own = layout.draws_inward(wider.cut(noise))
        own[...] = regressions.shaken(factor, own)
    return noise if latent is None else np.multiply(noise, latent, out=noise)


def _with_lags(unknown: Unknown, window: Window) -> tuple[Window, Layout, int]:
    """Their layout, and how many steps they add."""
    wider = unknown.with_lags(window)
    return wider, unknown.part(wider).layout, window.start - wider.start
