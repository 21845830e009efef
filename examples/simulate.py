"""Writes the simulated tables of the examples. The top of each model repeats its true values."""

from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

import hydedsl

SEED = 1


def numbered(count: int) -> np.ndarray:
    return np.arange(1, count + 1)


def yes_or_no(truths: np.ndarray) -> np.ndarray:
    return np.where(truths, "yes", "no")


def long_table(**columns: np.ndarray) -> pd.DataFrame:
    """A row for each cell of the columns, which are broadcast together."""
    return pd.DataFrame(dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)))


def mixture(rng: np.random.Generator, fish: int = 200) -> pd.DataFrame:
    typical = rng.choice([12, 20, 27], fish, p=[0.5, 0.3, 0.2])
    return long_table(fish=numbered(fish), length=rng.normal(typical, 1.5).round(1))


def occupancy(rng: np.random.Generator, ponds: int = 100, visits: int = 4) -> pd.DataFrame:
    shade = rng.normal(size=(ponds, 1)).round(2)
    occupied = rng.logistic(size=(ponds, 1)) < 0.8 - 1.2 * shade
    seen = occupied & (rng.random((ponds, visits)) < 0.45)
    return long_table(pond=numbered(ponds)[:, None], visit=numbered(visits), shade=shade, seen=yes_or_no(seen))


def slopes(rng: np.random.Generator, pupils: int = 40, weeks: int = 8) -> pd.DataFrame:
    first, second = rng.normal(size=(2, pupils, 1))
    correlation, week = -0.5, np.arange(weeks)
    start, gain = 50 + 8 * first, 2 + correlation * first + np.sqrt(1 - correlation**2) * second
    return long_table(pupil=numbered(pupils)[:, None], week=week, score=rng.normal(start + gain * week, 3).round(1))


def survival(rng: np.random.Generator, patients: int = 150) -> pd.DataFrame:
    treated = np.arange(patients) % 2
    relapse, leaving = 12 * np.exp(0.5 * treated) * rng.weibull(1.5, patients), rng.uniform(6, 36, patients)
    return long_table(
        patient=numbered(patients),
        treated=yes_or_no(treated),
        months=np.minimum(relapse, leaving).round(2),
        censored=yes_or_no(leaving < relapse),
    )


def bugs_pumps(rng: np.random.Generator, pumps: int = 30) -> pd.DataFrame:
    hours = rng.uniform(1, 100, pumps).round(1)
    return long_table(pump=numbered(pumps), hours=hours, failures=rng.poisson(rng.gamma(0.8, 1 / 1.2, pumps) * hours))


def bugs_rats(rng: np.random.Generator, rats: int = 30) -> pd.DataFrame:
    mid, growth, day = rng.normal(240, 14, (rats, 1)), rng.normal(6, 0.5, (rats, 1)), np.arange(8, 37, 7)
    weight = rng.normal(mid + growth * (day - 22), 6).round().astype(int)
    return long_table(rat=numbered(rats)[:, None], day=day, weight=weight)


def epidemic(rng: np.random.Generator, patients: int = 120, weeks: int = 12) -> pd.DataFrame:
    moves = np.array([[0.85, 0.15, 0, 0], [0, 0.95 * 0.7, 0.95 * 0.3, 0.05], [0, 0, 1, 0], [0, 0, 0, 1]])
    rows = []
    for patient in numbered(patients):
        state, joined = rng.choice(2, p=[0.9, 0.1]), rng.integers(1, 6)
        for week in range(joined, weeks + 1):
            is_positive = rng.random() < (0.9 if state == 1 else 0.03)
            test = "dead" if state == 3 else "" if rng.random() < 0.2 else "positive" if is_positive else "negative"
            rows.append((patient, week, test))
            if state == 3:
                break
            state = rng.choice(4, p=moves[state])
    return pd.DataFrame(rows, columns=["patient", "week", "test"])


def autoregression(memory: np.ndarray, shocks: np.ndarray) -> np.ndarray:
    return np.array(list(accumulate(shocks, lambda before, shock: np.dot(memory, before) + shock)))


def tracking(rng: np.random.Generator, seconds: int = 60) -> pd.DataFrame:
    push = (0.4 * np.sin(numbered(seconds) / 6)).round(2)
    reading = rng.normal(autoregression(np.array(0.9), rng.normal(push, 0.1)).cumsum(), 2).round(1)
    return long_table(second=numbered(seconds), push=push, reading=np.where(rng.random(seconds) < 0.2, np.nan, reading))


def var(rng: np.random.Generator, quarters: int = 160) -> pd.DataFrame:
    shocks = rng.multivariate_normal([0, 0], [[1, 0.2], [0.2, 0.25]], quarters)
    y = autoregression(np.array([[0.6, -0.3], [0.25, 0.7]]), shocks).round(2)
    y[rng.random(y.shape) < 0.05] = np.nan
    return long_table(quarter=pd.date_range("1985", periods=quarters, freq="QS"), growth=y[:, 0], inflation=y[:, 1])


def volatility(rng: np.random.Generator, days: int = 600) -> pd.DataFrame:
    h = autoregression(np.array(0.9), rng.normal(0, 0.5, days)) - 1
    return long_table(day=numbered(days), change=rng.normal(0, np.exp(h / 2)).round(3))


def ringing(rng: np.random.Generator, birds: int = 150, years: int = 8) -> pd.DataFrame:
    year, ringed = np.arange(2001, 2001 + years), rng.integers(2001, 2000 + years, (birds, 1))
    alive = ((rng.random((birds, years)) < 0.7) | (year <= ringed)).cumprod(axis=1)
    seen = alive * (rng.random((birds, years)) < 0.5) | (year == ringed)
    return long_table(bird=numbered(birds)[:, None], year=year, seen=yes_or_no(seen))[(year >= ringed).ravel()]


def embolism(rng: np.random.Generator, patients: int = 600) -> pd.DataFrame:
    truth = hydedsl.load(Path(__file__).with_name("embolism_truth.hyde"))
    prior = hydedsl.with_labels(truth.simulate(draws=patients, seed=int(rng.integers(2**32)))).prior
    table = long_table(**{name: prior[name].values for name in truth.graph}).round(1)
    return table.mask(rng.random(table.shape) < 0.05)


def beans(rng: np.random.Generator, beans: int = 240) -> pd.DataFrame:
    variety = rng.integers(3, size=beans)
    return long_table(
        variety=np.where(rng.random(beans) < 1 / 3, "", np.take(["black", "kidney", "navy"], variety)),
        length=rng.normal(np.take([10, 15, 8], variety), 1.2).round(1),
        glossy=rng.random(beans) < np.take([0.3, 0.9, 0.6], variety),
        spots=rng.poisson(np.take([3, 1, 0.5], variety)),
    )


def wide_table(values: np.ndarray, columns: list | str) -> pd.DataFrame:
    return pd.DataFrame(values.round(2), columns=list(columns))


def factors(rng: np.random.Generator, cases: int = 200) -> pd.DataFrame:
    return wide_table(rng.normal(rng.normal(size=(cases, 3)) @ rng.normal(size=(3, 8)), 0.5), "abcdefgh")


def variances(rng: np.random.Generator, steps: int = 300) -> pd.DataFrame:
    v = rng.normal(2 * np.sin(numbered(steps)[:, None] / 25) * np.linspace(0.5, 1.5, 4), 0.5)
    return wide_table(rng.normal(0, np.exp(-v / 2)), "abcd")


def spectra(rng: np.random.Generator, samples: int = 100) -> pd.DataFrame:
    peaks = 2 * np.exp(-((numbered(10) - np.array([[3], [8]])) ** 2) / 4)
    return wide_table(rng.normal(abs(rng.normal(size=(samples, 2))) @ peaks, 0.1), list(numbered(10)))


def curve(rng: np.random.Generator, points: int = 100) -> pd.DataFrame:
    s = rng.normal(size=points)
    return wide_table(rng.normal(np.column_stack([s, np.sin(2 * s), np.cos(s)]), 0.1), "abc")


def kicks(rng: np.random.Generator, steps: int = 300) -> pd.DataFrame:
    s = accumulate(rng.normal(0, 0.4, steps), lambda before, shock: 0.6 * before + 2 * np.exp(-(before**2)) + shock)
    return long_table(t=numbered(steps), y=rng.normal(list(s), 0.2).round(2))


def orchard(rng: np.random.Generator, trees: int = 400) -> str:
    """For learning.ipynb, as a spreadsheet might save it."""
    is_clay = rng.random(trees) < 0.5
    is_sprayed = rng.random(trees) < np.where(is_clay, 0.8, 0.25)
    has_scab = rng.random(trees) < np.where(is_clay, 0.8, 0.3) * np.where(is_sprayed, 0.35, 1)
    words = long_table(Soil=np.where(is_clay, "clay", "sand"), Sprayed=yes_or_no(is_sprayed), Scab=yes_or_no(has_scab))
    table = words.map(lambda word: rng.choice([word, word.title(), word.upper(), f"{word} "], p=[0.7, 0.1, 0.1, 0.1]))
    table["Crop"] = rng.normal(40 - 6 * ~is_clay - 12 * has_scab, 4).round(1)
    table = table.mask(rng.random(table.shape) < 0.06).set_axis(numbered(trees)).rename_axis("Tree")
    lines = table.to_csv(sep=";", decimal=",", lineterminator="\n").splitlines(keepends=True)
    return "".join(["Orchard survey (simulated data);;;;\n", *lines[:6], ";;;;\n", *lines[6:]])


if __name__ == "__main__":
    for simulate in (
        mixture,
        occupancy,
        slopes,
        survival,
        bugs_pumps,
        bugs_rats,
        epidemic,
        tracking,
        var,
        volatility,
        ringing,
        embolism,
        beans,
        factors,
        variances,
        spectra,
        curve,
        kicks,
    ):
        name, table = simulate.__name__, simulate(np.random.default_rng(SEED))
        text = f"Simulated data: {name}.hyde gives the true values\n" + table.to_csv(index=False, lineterminator="\n")
        Path(__file__).with_name(f"{name}.csv").write_text(text, encoding="utf-8")
    Path(__file__).with_name("orchard.csv").write_text(orchard(np.random.default_rng(SEED)), encoding="utf-8-sig")
