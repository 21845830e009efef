"""Pictures that Matplotlib draws, without pyplot: they need no screen, and leave the caller's figures alone."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hydedsl.display.picture import Picture
from hydedsl.display.styles import FAINT, INK, PALETTE
from hydedsl.display.text import short

MOST_POINTS = 1000
LIGHT, MIDDLE = "#cce3f0", "#8fc1dd"
_SETTINGS: Any = {
    # A name is never a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hydedsl",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.labelsize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.formatter.useoffset": False,
    "axes.facecolor": "white",
    "figure.facecolor": "white",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@contextmanager
def drawing() -> Iterator[None]:
    with mpl.rc_context(_SETTINGS), np.errstate(all="ignore"):
        yield


class Chart(Picture):
    """Its `figure` is Matplotlib's, and may be changed before it is shown or saved."""

    def __init__(self, figure: Figure) -> None:
        self.figure = figure

    def _drawn(self, format: str) -> bytes:
        with drawing(), warnings.catch_warnings():
            if format == "svg":  # It holds the text itself, for the viewer's fonts.
                warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
            self.figure.savefig(content := io.BytesIO(), format=format, dpi=144, metadata=_UNDATED[format])
        return content.getvalue()

    def __repr__(self) -> str:
        return "<hydedsl.Picture of charts>"


def panels(rows: int, columns: int = 1, height: float = 1.9, **options: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(8.5, 0.5 + height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def key(axes: Axes, entries: list[tuple[Any, str]]) -> None:
    axes.legend(*zip(*entries, strict=True), loc="upper left", bbox_to_anchor=(1, 1))


def positions(axes: Axes, steps: pd.Index) -> np.ndarray:
    """Where these steps lie along the horizontal axis, which is marked to suit them."""
    if isinstance(steps, pd.DatetimeIndex):
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(steps.to_numpy())
    if steps.dtype.kind == "f":
        return steps.to_numpy()
    axes.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if steps.dtype.kind in "iu":
        return steps.to_numpy(float)
    axes.xaxis.set_major_formatter(labelled_by(steps))
    return np.arange(float(len(steps)))


def labelled_by(labels: Any) -> ticker.Formatter:
    return ticker.FuncFormatter(lambda at, _: short(labels[int(at)]) if at % 1 == 0 and 0 <= at < len(labels) else "")


def bin_starts(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count, MOST_POINTS, endpoint=False).astype(int))


def bin_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.nan_to_num(values), starts) / np.add.reduceat(~np.isnan(values), starts, dtype=float)


def band(axes: Axes, at: np.ndarray, quantiles: np.ndarray) -> list[tuple[Any, str]]:
    """`quantiles` has a row for each step: 2.5, 25, 50, 75 and 97.5%. Steps that share a pixel keep their extremes."""
    quantiles, starts = np.where(np.isfinite(quantiles), quantiles, np.nan), bin_starts(len(at))
    lows, highs = np.fmin.reduceat(quantiles[:, :2], starts).T, np.fmax.reduceat(quantiles[:, 3:], starts).T
    at, median = bin_means(at, starts), bin_means(quantiles[:, 2], starts)
    if len(at) == 1:
        at, median, lows, highs = at + np.array([-0.4, 0.4]), median.repeat(2), lows.repeat(2, 1), highs.repeat(2, 1)
    outer = axes.fill_between(at, lows[0], highs[1], color=LIGHT, linewidth=0)
    inner = axes.fill_between(at, lows[1], highs[0], color=MIDDLE, linewidth=0)
    [line] = axes.plot(at, median, color=PALETTE[0], linewidth=1.3)
    return [(line, "median"), (inner, "50%"), (outer, "95%")]


def dots(axes: Axes, at: np.ndarray, values: np.ndarray) -> tuple[Any, str]:
    """Of very many, an even sample."""
    every, is_dense = 1 + len(at) // (5 * MOST_POINTS), len(at) > 200
    size = 1.5 if is_dense else 3.5
    [line] = axes.plot(at[::every], values[::every], "o", color=INK, markersize=size, mew=0, rasterized=len(at) > 1000)
    return line, "observed"


def bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """Over all but the farthest values. Whole numbers get whole bins."""
    finite = values[np.isfinite(values)].astype(float)
    low, high = np.quantile(finite, [0.001, 0.999], method="nearest") if finite.size else (0.0, 0.0)
    if not (finite % 1).any() and max(-low, high) < 2**50:
        low, high = (finite.min(), finite.max()) if finite.size and np.ptp(finite) < count else (low, high)
        return np.arange(low, high + 1 + (width := (high - low) // count + 1), width) - 0.5
    margin = max(1e-9 * abs(low) - (high - low), 0.0)
    return np.linspace(low - margin, high + margin, count + 1)
