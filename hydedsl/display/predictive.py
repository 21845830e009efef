"""The data beside what a fit would draw in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hydedsl.display import charts
from hydedsl.display.marginals import QUANTILES
from hydedsl.display.styles import INK, PALETTE
from hydedsl.display.text import short

_MOST_STATES, _CURVES, _CURVE_POINTS = 20, 40, 200


@dataclass(frozen=True)
class Replicated:
    """A node's `observed` cells, and `drawn` ones by draw and cell. They are codes if it has `labels`.

    A single series has the `steps` of its cells.
    """

    name: str
    observed: np.ndarray
    drawn: np.ndarray
    labels: Sequence[str] = ()
    steps: pd.Index | None = None


def checks(nodes: Sequence[Replicated]) -> charts.Chart:
    """A row for each node: its distribution, and cell by cell or by how often each cell is beyond its draws."""
    with charts.drawing():
        figure, grid = charts.panels(len(nodes), 2, height=2.1)
        for (left, right), node in zip(grid, nodes, strict=True):
            left.set_title(short(node.name))
            states = _states(node)
            if states is None:
                entries = (_one_cell if node.observed.size == 1 else _cumulative)(left, node)
            else:
                entries = _frequencies(left, node, states)
            left.legend(*zip(*entries, strict=True))
            if node.observed.size == 1:
                right.remove()
            elif states is not None and (node.labels or len(states) <= 2):
                _calibration(right, node, states)
            else:
                _by_cell(right, node)
    return charts.Chart(figure)


def _states(node: Replicated) -> np.ndarray | None:
    """The codes, or the few whole numbers, that the data and most draws take."""
    if node.labels:
        counts = np.bincount(node.observed.astype(int), minlength=len(node.labels))
        return np.sort(np.argsort(-counts, kind="stable")[:_MOST_STATES])
    drawn = node.drawn[np.isfinite(node.drawn)]
    if (node.observed % 1).any() or (drawn % 1).any() or not drawn.size:
        return None
    ends = [*np.quantile(drawn, [0.001, 0.999], method="nearest"), node.observed.min(), node.observed.max()]
    return np.arange(min(ends), max(ends) + 1).astype(int) if np.ptp(ends) < _MOST_STATES else None


def _state_name(node: Replicated, state: int) -> str:
    return short(node.labels[state] if node.labels else int(state))


def _frequencies(axes: Axes, node: Replicated, states: np.ndarray) -> list[tuple[Any, str]]:
    at, shares = np.arange(len(states)), np.array([(node.drawn == state).mean(axis=1) for state in states])
    bars = axes.bar(at, shares.mean(axis=1), color=charts.LIGHT)
    spread = axes.vlines(at, *np.quantile(shares, [0.025, 0.975], axis=1), color=PALETTE[0])
    names = [_state_name(node, state) for state in states]
    slant: Any = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 40 else {}
    axes.set_xticks(at, names, **slant)
    axes.set_ylabel("share of the cells")
    axes.margins(y=0.25)
    seen = charts.dots(axes, at, np.array([(node.observed == state).mean() for state in states]))
    return [seen, (bars, "drawn"), (spread, "95%")]


def _cumulative(axes: Axes, node: Replicated) -> list[tuple[Any, str]]:
    def curve(values: np.ndarray, **looks: Any) -> Any:
        ranks = np.unique(np.linspace(0, len(values) - 1, _CURVE_POINTS).astype(int))
        return axes.step(np.sort(values)[[0, *ranks]], [0, *(ranks + 1) / len(values)], where="post", **looks)[0]

    spaced = node.drawn[:: 1 + len(node.drawn) // _CURVES]
    drawn = [curve(values, color=charts.MIDDLE, linewidth=0.6, alpha=0.6, rasterized=True) for values in spaced]
    seen = curve(node.observed, color=INK, linewidth=1.3)
    # One wild draw must not squeeze the data out of sight.
    low, high = node.observed.min(), node.observed.max()
    if high > low:
        axes.set_xlim(*np.clip(axes.get_xlim(), 2 * low - high, 2 * high - low))
    axes.set_ylabel("share up to here")
    return [(seen, "observed"), (drawn[0], "drawn")]


def _one_cell(axes: Axes, node: Replicated) -> list[tuple[Any, str]]:
    edges = charts.bin_edges(node.drawn, 30)
    drawn = axes.stairs(np.histogram(node.drawn, edges)[0], edges, color=charts.MIDDLE, fill=True)
    axes.set_yticks([])
    return [(axes.axvline(node.observed[0], color=INK), "observed"), (drawn, "drawn")]


def _by_cell(axes: Axes, node: Replicated) -> None:
    # By Weibull's rule, a range holds its share of new values however few the draws are.
    quantiles = np.quantile(node.drawn, QUANTILES, axis=0, method="weibull").T
    if node.steps is None:
        order, at = np.argsort(node.drawn.mean(axis=0), kind="stable"), np.arange(1.0, len(quantiles) + 1)
        axes.set_xlabel("cells, in order of their predicted mean")
    else:
        order, at = np.arange(len(quantiles)), charts.positions(axes, node.steps)
        axes.set_xlabel(short(str(node.steps.name)))
    inside = (quantiles[:, 0] <= node.observed) & (node.observed <= quantiles[:, -1])
    axes.set_title(f"{inside.mean():.0%} of the cells are in their 95% range")
    charts.key(axes, [*charts.band(axes, at, quantiles[order]), charts.dots(axes, at, node.observed[order])])


def _calibration(axes: Axes, node: Replicated, states: np.ndarray) -> None:
    """Of the cells that were given about this chance of a label, how many have it."""
    entries = []
    for state, color in zip(states[-1:] if len(states) == 2 else states, PALETTE, strict=False):
        chances = (node.drawn == state).mean(axis=0)
        tenth = np.minimum(10 * chances, 9).astype(int)
        counts = np.bincount(tenth)
        given, found = (
            np.bincount(tenth, each)[counts > 0] / counts[counts > 0] for each in (chances, node.observed == state)
        )
        sizes = 8 + 60 * counts[counts > 0] / counts.max()
        entries.append((axes.scatter(given, found, sizes, color, alpha=0.8, lw=0), _state_name(node, state)))
    axes.axline((0, 0), (1, 1), color=charts.MIDDLE, linewidth=1, zorder=0)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.05, 1.05), xlabel="predicted chance", ylabel="observed share")
    charts.key(axes, entries)
