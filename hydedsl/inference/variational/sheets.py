"""What a large node has for each row, window by window. A square for each would outweigh the data."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.windows import Window, joined

type WorkOut = Callable[[Window], np.ndarray]


class Sheets:
    """Their arrays have `extra` axes after the node's, and are worked out when first read.

    A node that `is_recalled` holds only those that are level or within its `held` rows, and the last two others.
    """

    def __init__(self, unknown: Unknown, extra: int, work_out: WorkOut) -> None:
        self._unknown, self._extra, self._work_out = unknown, extra, work_out
        self._held: dict[Window, np.ndarray] = {}

    def __setitem__(self, window: Window, array: np.ndarray) -> None:
        self._held[window] = window.levelled(array, self._extra)
        if self._unknown.is_recalled and window.stop > self._unknown.held:
            beyond = (own for own in self._held if own.stop > self._unknown.held)
            for own in [own for own in beyond if not own.is_level(self._held[own], self._extra)][:-2]:
                del self._held[own]

    def __getitem__(self, window: Window) -> np.ndarray:
        if window not in self._held:
            self[window] = self._work_out(window)
        return self._held[window]

    def take(self, window: Window) -> np.ndarray:
        """For the last time, unless the node is recalled."""
        return self._held.pop(window) if window in self._held else self._work_out(window)

    def over(self, rows: Window) -> np.ndarray:
        """Any rows, whichever windows they lie in."""
        met = (window for window in self._unknown.windows if window.meets(rows))
        parts = ((window.within(rows), rows.within(window).cut(self[window], self._extra)) for window in met)
        array = joined(rows.within(rows), parts, self._extra)
        if rows == self._unknown.whole and not self._unknown.is_recalled:  # They need not be held twice.
            self._held = {window: window.cut(array, self._extra) for window in self._unknown.windows}
        return array

    def drop(self, rows: Window) -> None:
        """Those that can be worked out again."""
        if self._unknown.is_recalled:
            self._held = {window: array for window, array in self._held.items() if not window.meets(rows)}

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Sheets:
        result = Sheets(self._unknown, self._extra, partial(_changed, change, self._work_out))
        for window in list(self._held):
            result[window] = change(self._held[window])
            self.drop(window)
        return result


def _changed(change: Callable[[np.ndarray], np.ndarray], work_out: WorkOut, window: Window) -> np.ndarray:
    return change(work_out(window))
