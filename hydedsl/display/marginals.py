"""How to read an answer's tables."""

import pandas as pd

from hydedsl.network.labels import label_text

QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
QUANTILE_NAMES = [f"{100 * share:g}%" for share in QUANTILES]


def has_moments(found: pd.Series | pd.DataFrame) -> bool:
    """Whether it has a mean, an sd and quantiles, rather than chances."""
    return {"mean", "sd", "2.5%", "97.5%"} <= set(found.axes[-1][:10])


def cell_texts(cells: pd.Index) -> list[str]:
    """Each cell's labels, between commas."""
    levels = (cells.get_level_values(level) for level in range(cells.nlevels))
    labels = (level.to_pydatetime() if isinstance(level, pd.DatetimeIndex) else level for level in levels)
    return list(map(", ".join, zip(*(map(label_text, level.tolist()) for level in labels), strict=True)))


def percent(chance: float) -> str:
    """Only what is certain shows as 0% or 100%."""
    if 0 < chance < 0.0005:
        return "<0.1%"
    if 0.9995 <= chance < 1 - 1e-12:
        return ">99.9%"
    return "unknown" if chance != chance else f"{chance:.1%}".replace(".0%", "%")
