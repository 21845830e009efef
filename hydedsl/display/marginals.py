"""How to read an answer's tables."""

import pandas as pd

QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
QUANTILE_NAMES = [f"{100 * share:g}%" for share in QUANTILES]


def has_moments(found: pd.Series | pd.DataFrame) -> bool:
    """Whether it has a mean, an sd and quantiles, rather than chances."""
    return {"mean", "sd", "2.5%", "97.5%"} <= set(found.axes[-1][:10])


def percent(chance: float) -> str:
    """Only what is certain shows as 0% or 100%."""
    if 0 < chance < 0.0005:
        return "<0.1%"
    if 0.9995 <= chance < 1 - 1e-12:
        return ">99.9%"
    return "unknown" if chance != chance else f"{chance:.1%}".replace(".0%", "%")
