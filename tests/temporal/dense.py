"""A joint Gaussian written out in full, in floats or in exact fractions, and generated chains to hold against it."""

from fractions import Fraction
from math import log, pi

import numpy as np
import pytest

import hydedsl
from hydedsl.inference.question import ask
from hydedsl.inference.temporal.kalman import KalmanEngine


def engine(source, data=None, targets=None):
    return KalmanEngine(ask(hydedsl.parse(source).network, targets, data))


def log_normal(values, covariance):
    _, log_size = np.linalg.slogdet(2 * pi * covariance)
    return -(log_size + values @ np.linalg.solve(covariance, values)) / 2


class Dense:
    """A cell is a vector: its mean, and its loadings on independent standard normals. Its key is (node, step, ...)."""

    def __init__(self, size=200, exact=False):
        self.number = Fraction if exact else float
        self._zero = np.array([self.number(0)] * size)
        self._used, self.cells, self.seen = 0, {}, {}

    def constant(self, value):
        cell = self._zero.copy()
        cell[0] = self.number(value)
        return cell

    def noise(self, sd=1):
        self._used += 1
        cell = self._zero.copy()
        cell[self._used] = self.number(sd)
        return cell

    def add(self, key, cell, value=np.nan):
        self.cells[key] = cell
        if not np.isnan(value):
            self.seen[key] = self.number(value)
        return cell

    def given(self, last=np.inf):
        """The means, the covariances and the log density, given the data up to a step."""
        cells, keys = np.array(list(self.cells.values()))[:, : self._used + 1], list(self.cells)
        mean, covariance, total = cells[:, 0], cells[:, 1:] @ cells[:, 1:].T, 0.0
        for key, value in self.seen.items():
            if key[1] <= last:
                column = covariance[:, (place := keys.index(key))]
                variance, surprise = column[place], value - mean[place]
                total -= (log(2 * pi * variance) + surprise**2 / variance) / 2
                mean, covariance = mean + column * surprise / variance, covariance - np.outer(column, column) / variance
        return mean.astype(float), covariance.astype(float), float(total)

    def moments(self, last=np.inf):
        mean, covariance, _ = self.given(last)
        return dict(zip(self.cells, zip(mean, np.diag(covariance).clip(0) ** 0.5, strict=True), strict=True))

    def filtered(self):
        steps = {step: self.moments(step) for step in {key[1] for key in self.cells}}
        return {key: steps[key[1]][key] for key in self.cells}


def assert_agrees(answer, moments, rel=1e-8, slack=2e-6):
    """Each node's cells must have been added in the order of its table."""
    for name in {key[0] for key in moments}:
        expected = np.array([pair for key, pair in moments.items() if key[0] == name])
        found = np.atleast_2d(answer[name][["mean", "sd"]].to_numpy())
        assert found == pytest.approx(expected, rel=rel, abs=slack), name


class Generated:
    """Up to four scalar nodes that read each other at lags up to 2, with an input `u` and parameters `p` and `s`."""

    def __init__(self, seed, steps):
        rng, self.steps = np.random.default_rng(seed), steps
        self.names = list("abcd"[: rng.integers(1, 5)])
        self.laws, self.data = {}, {"u": rng.uniform(0.5, 1.2, steps).round(2)}
        factors = ["1", "p", "1", "p", *["u[t]"] * (rng.random() < 0.3)]
        for place, name in enumerate(self.names):
            reads = [(other, lag) for at, other in enumerate(self.names) for lag in range(at >= place, 3)]
            chosen = [each for each in reads if rng.random() < 0.35 or each in ((name, 1)[: 2 * (not place)], ("a", 0))]
            terms = [(round(rng.uniform(-1, 1) / len(chosen), 2), rng.choice(factors), *each) for each in chosen]
            sd = rng.choice([*factors, "s", "s"]) if not place or rng.random() < 0.7 else None
            self.laws[name] = rng.choice(["1", "p", "u[t]"]), terms, sd
            share = 0 if sd is None else rng.choice([0, 0.6, 1, 1] if place else [0, 0, 0.6])
            self.data[name] = np.where(rng.random(steps) < share, rng.normal(size=steps), np.nan)
        self.data["a"][0], self.data["a"][-1] = np.nan, 0.3

    def source(self, parameters="p = 0.8\ns = 0.6"):
        lines = ["time t", "input u[t]", parameters]
        for name, (offset, terms, sd) in self.laws.items():
            mean = " + ".join([offset, *(f"{w} * {f} * {n}[t{f' - {lag}' * bool(lag)}]" for w, f, n, lag in terms)])
            lines.append(f"{name}[first .. first + 1] ~ Normal(p, 2 * s)")
            lines.append(f"{name}[t] = {mean}" if sd is None else f"{name}[t] ~ Normal({mean}, {sd})")
        return "\n".join(lines)

    def dense(self, p=0.8, s=0.6):
        joint = Dense(2 + self.steps * len(self.names))
        for step in range(self.steps):
            number = {"1": 1, "p": p, "s": s, "u[t]": self.data["u"][step], None: 0}
            for name, (offset, terms, sd) in self.laws.items():
                cell = joint.constant(number[offset] if step > 1 else p) + joint.noise(
                    number[sd] if step > 1 else 2 * s
                )
                for weight, factor, other, lag in terms if step > 1 else ():
                    cell = cell + weight * number[factor] * joint.cells[other, step - lag]
                joint.add((name, step), cell, self.data[name][step])
        return joint
