"""An answer over time: bands for numbers, and stacked chances for states."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from hydedsl.display import charts
from hydedsl.display.marginals import QUANTILE_NAMES, has_moments
from hydedsl.display.styles import FAINT, PALETTE
from hydedsl.display.text import cell_words, short
from hydedsl.errors import HydeError

_MOST_PANELS = 12


def timelines(
    tables: Mapping[str, pd.DataFrame], past: Mapping[str, pd.DataFrame], time: str, seen: Collection[str]
) -> charts.Chart:
    """A panel for each series of each node. The `past` goes before the steps of `tables`."""
    joined = {name: _after(past.get(name), table) for name, table in tables.items()}
    counts = {name: len(_series(table, time).unique()) for name, table in joined.items()}
    most = max(
        n for n in range(1, _MOST_PANELS + 1) if n == 1 or sum(min(n, c) for c in counts.values()) <= _MOST_PANELS
    )
    every = ((name, *each) for name, table in joined.items() for each in islice(_split(table, time), most))
    if not (shown := list(islice(every, _MOST_PANELS))):
        raise HydeError("there are no cells to draw")
    steps = _all_steps([table.index for *_, table in shown])
    with charts.drawing():
        figure, grid = charts.panels(len(shown), height=2.6 if len(shown) < 3 else 1.5, sharex=True)
        places = charts.positions(grid[-1, 0], steps)
        for axes, (name, cell, table) in zip(grid[:, 0], shown, strict=True):
            at = places[steps.get_indexer(table.index)]
            axes.set_title(short(name) + f" ({cell})" * bool(cell))
            axes.margins(x=0.01)
            if has_moments(table):
                _bands(axes, at, table, name in seen)
            else:
                (_stacked if table.shape[1] <= len(PALETTE) else _shaded)(axes, at, table)
            is_new = table.index.isin(tables[name].index.get_level_values(time)) if name in past else None
            if is_new is not None and (first := is_new.argmax()) > 0:
                axes.axvline(at[first - 1 : first + 1].mean(), color=FAINT, linestyle=":", linewidth=1)
        rest = sum(counts.values()) - len(shown)
        more = f"\n{rest:,} more series: choose among them with `targets` and `cells`" * (rest > 0)
        grid[-1, 0].set_xlabel(short(time) + more)
    return charts.Chart(figure)


def _after(past: pd.DataFrame | None, table: pd.DataFrame) -> pd.DataFrame:
    if past is None:
        return table
    if past.index.names != table.index.names or has_moments(past) != has_moments(table):
        raise HydeError("`past` holds other kinds of tables than this answer", hint="ask the same model for both")
    columns = past.columns.union(table.columns, sort=None if table.columns.dtype.kind in "if" else False)
    parts = past[~past.index.isin(table.index)], table
    return pd.concat([part.reindex(columns=columns, fill_value=0.0) for part in parts])


def _series(table: pd.DataFrame, time: str) -> pd.Index:
    """Which series each row is of."""
    return (
        table.index.droplevel(table.index.names.index(time))
        if table.index.nlevels > 1
        else pd.Index([0] * bool(len(table)))
    )


def _split(table: pd.DataFrame, time: str) -> Iterator[tuple[str, pd.DataFrame]]:
    if table.index.nlevels == 1:
        yield from [("", table)] * bool(len(table))
        return
    others = _series(table, time)
    codes, cells = others.factorize()
    steps = table.index.get_level_values(table.index.names.index(time))
    for code, cell in enumerate(cells):
        labels = zip(others.names, cell if isinstance(cell, tuple) else (cell,), strict=True)
        words = ", ".join(f"{short(name)} {cell_words(label)}" for name, label in labels)
        yield words, table[codes == code].set_axis(steps[codes == code])


def _all_steps(indexes: list[pd.Index]) -> pd.Index:
    steps = indexes[0]
    for index in indexes:
        steps = steps if index.equals(steps) else steps.union(index, sort=False)
    return steps


def _bands(axes: Axes, at: np.ndarray, table: pd.DataFrame, is_seen: bool) -> None:
    quantiles, entries = table[QUANTILE_NAMES].to_numpy(float), list[tuple[Any, str]]()
    is_known = (quantiles[:, 0] == quantiles[:, -1]) & is_seen
    if not is_known.all():
        entries += charts.band(axes, at, np.where(is_known[:, None], np.nan, quantiles))
    # A band needs two steps side by side.
    is_open = np.pad(~is_known & ~np.isnan(quantiles[:, 2]), 1)
    if 1 < len(at) <= charts.MOST_POINTS and (is_lone := is_open[1:-1] & ~is_open[:-2] & ~is_open[2:]).any():
        axes.vlines(at[is_lone], *quantiles[is_lone][:, [0, -1]].T, color=charts.MIDDLE, linewidth=3)
        axes.plot(at[is_lone], quantiles[is_lone, 2], "_", color=PALETTE[0])
    if is_known.any():
        entries.append(charts.dots(axes, at[is_known], quantiles[is_known, 2]))
    charts.key(axes, entries)


def _binned(at: np.ndarray, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the bins, and the mean chances within each."""
    padded = np.pad(at, 1, "reflect", reflect_type="odd") if len(at) > 1 else at + np.array([-1, 0, 1])
    edges, starts = (padded[:-1] + padded[1:]) / 2, charts.bin_starts(len(at))
    return edges[[*starts, -1]], charts.bin_means(table.to_numpy(float), starts)


def _stacked(axes: Axes, at: np.ndarray, table: pd.DataFrame) -> None:
    edges, chances = _binned(at, table)
    layers = axes.stackplot(
        edges, np.nan_to_num(chances[[*range(len(chances)), -1]]).T, colors=PALETTE, step="post", lw=0
    )
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1], ylabel="probability")
    charts.key(axes, list(zip(layers, map(short, table.columns), strict=True))[::-1])


def _shaded(axes: Axes, at: np.ndarray, table: pd.DataFrame) -> None:
    edges, chances = _binned(at, table)
    mesh = axes.pcolormesh(edges, np.arange(table.shape[1] + 1) - 0.5, chances.T, cmap="Blues", vmin=0, rasterized=True)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(8, integer=True))
    axes.yaxis.set_major_formatter(charts.labelled_by(table.columns))
    axes.figure.colorbar(mesh, axes.inset_axes((1.02, 0, 0.015, 1)), label="probability")
