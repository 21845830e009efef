"""How a fit went: its chains, or the climb of its bound."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from hydedsl.display import charts
from hydedsl.display.styles import PALETTE
from hydedsl.display.text import short

_MOST_CHAINS = len(PALETTE)
_BINS = 40


def traces(cells: Mapping[str, np.ndarray], diverging: np.ndarray | None) -> charts.Chart:
    """For each cell's draws, by chain and draw: each chain's histogram and its course."""
    with charts.drawing():
        figure, grid = charts.panels(len(cells), 2, height=1.25, width_ratios=(1, 2.5))
        for (left, right), (name, draws) in zip(grid, cells.items(), strict=True):
            _histograms(left, name, draws[:_MOST_CHAINS])
            every = 1 + draws.shape[1] // (4 * charts.MOST_POINTS)
            steps = np.arange(0, draws.shape[1], every)
            lines = [
                right.plot(steps, c[steps], color=k, lw=0.5, alpha=0.7, rasterized=True)[0]
                for c, k in zip(draws, PALETTE, strict=False)
            ]
            entries = [(line, f"chain {number}") for number, line in enumerate(lines)]
            if diverging is not None and (at := np.flatnonzero(diverging.any(axis=0))).size:
                [marks] = right.plot(at, 0 * at + 0.04, "|", color="#c00000", transform=right.get_xaxis_transform())
                entries.append((marks, "diverged"))
            right.margins(x=0)
            if right is grid[0, 1]:
                figure.legend(*zip(*entries, strict=True), loc="outside upper right", ncols=len(entries))
        grid[-1, 1].set_xlabel("draw")
    return charts.Chart(figure)


def histograms(cells: Mapping[str, np.ndarray]) -> charts.Chart:
    """For draws that are independent, and so have no course."""
    with charts.drawing():
        figure, grid = charts.panels(-(-len(cells) // 3), 3, height=1.4)
        for axes, (name, draws) in zip(grid.flat, cells.items(), strict=False):
            _histograms(axes, name, draws.reshape(1, -1))
        for axes in grid.flat[len(cells) :]:
            axes.remove()
    return charts.Chart(figure)


def _histograms(axes: Axes, name: str, draws: np.ndarray) -> None:
    axes.set(title=short(name), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=not (draws % 1).any()))
    edges = charts.bin_edges(draws, _BINS)
    for chain, color in zip(draws, PALETTE, strict=False):
        axes.stairs(np.histogram(chain, edges)[0], edges, color=color, fill=len(draws) == 1)


def climb(bounds: Sequence[float] | np.ndarray) -> charts.Chart:
    """The first steps are far below the rest, so the second half has a panel of its own."""
    steps, half = np.arange(1, len(bounds) + 1), len(bounds) // 2
    with charts.drawing():
        figure, [panels] = charts.panels(1, 1 + (half > 5))
        for axes, start, title in zip(panels, (0, half), ("ELBO", "ELBO, second half"), strict=False):
            axes.plot(steps[start:], bounds[start:], ".-" if len(bounds) < 60 else "-", color=PALETTE[0])
            axes.set(title=title, xlabel="step")
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    return charts.Chart(figure)
