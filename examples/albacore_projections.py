"""The albacore stock in ten years under several catches, from one fit."""

from pathlib import Path

import pandas as pd

import hydedsl

YEARS, CATCHES = 10, (10, 15, 20, 25)
HERE = Path(__file__).parent


def projections() -> pd.DataFrame:
    """For each yearly catch, the final biomass, and the chance that it is above B_MSP half way and in the end."""
    model, data = hydedsl.load(HERE / "albacore.hyde"), HERE / "albacore.csv"
    fit, rows = model.sample(data, seed=1), {}
    for catch in CATCHES:
        paths = model.forecast(data, YEARS, inputs={"catch": [catch] * YEARS}, posterior=fit, seed=1).draws
        above = paths["B"] > paths["B_MSP"]
        figures = paths["B"].isel(year=-1).median(), *(above.isel(year=at).mean() for at in (YEARS // 2 - 1, -1))
        rows[catch] = dict(zip(("median B", "above half way", "above in the end"), map(float, figures), strict=True))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("catch")


if __name__ == "__main__":
    print(projections().round(2))
