"""Generated discrete chains, and their answers by listing every path in plain Python."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp

HIDDEN = ("kind", "a", "b")


@dataclass
class Generated:
    """For each series: a class `kind`; a chain `a` of labels; a switch `b`; and readings `y`, which look back."""

    labels: int
    lag: int
    has_kind: bool
    has_switch: bool
    has_zeros: bool
    has_input: bool
    spread: float
    weights: np.ndarray
    data: dict[str, np.ndarray]

    @property
    def names(self):
        return [name for name, has in zip(HIDDEN, (self.has_kind, True, self.has_switch), strict=True) if has]

    def source(self, theta="theta = 0.4"):
        w, kind, switch = self.weights, "kind[s]" if self.has_kind else "0", "b[s, {}]" if self.has_switch else "0"
        pull = f"{w[0]} * a[s, t - 1] + {w[1]} * a[s, t - {self.lag}] + {w[2]} * {kind} + theta"
        pull += f" + {w[3]} * {switch.format('t - 1')}" + " + u[t]" * self.has_input
        allowed = "(k >= a[s, t - 1])" if self.has_zeros else "1"
        lines = [
            f"dim s\ntime t\ndim k = {self.labels}\ninput u[t]\n{theta}",
            "kind[s] ~ Bernoulli(invlogit(theta))" * self.has_kind,
            f"a[s, first .. first + {self.lag - 1}] in k ~ Categorical(softmax([0.3 * k for k]))",
            f"odds[s, t, :k] = [{allowed} * exp(k * ({pull})) for k]",
            "a[s, t] in k ~ Categorical(odds[s, t, :] / sum(odds[s, t, :]))",
            f"b[s, t] ~ Bernoulli(invlogit({w[4]} * a[s, t]))" * self.has_switch,
            f"centre[s, t] = theta * a[s, t] + {w[5]} * {switch.format('t')}",
            f"y[s, first] ~ Normal(centre[s, first], {self.spread})",
            f"y[s, t] ~ Normal(centre[s, t] + {w[6]} * a[s, t - 1], {self.spread})",
        ]
        return "\n".join(lines)

    def paths(self, series, theta=0.4, seen=None):
        """Each path's values by name, and its log weight with the data of the first `seen` steps."""
        w, steps = self.weights, len(self.data["u"])
        a_seen, y, u = self.data["a"][series].copy(), self.data["y"][series].copy(), self.data["u"] * self.has_input
        a_seen[seen:], y[seen:] = (np.nan, np.nan) if seen is not None else (a_seen, y)
        labels = range(1, self.labels + 1)
        chains = product(*(labels if np.isnan(value) else [int(value)] for value in a_seen))
        found = []
        for kind, a, b in product(range(1 + self.has_kind), chains, product(range(1 + self.has_switch), repeat=steps)):
            log, means = _bernoulli(kind, theta) * self.has_kind, []
            for t in range(steps):
                odds = [math.exp(0.3 * k) for k in labels]
                if t >= self.lag:
                    pull = w[0] * a[t - 1] + w[1] * a[t - self.lag] + w[2] * kind + theta + w[3] * b[t - 1] + u[t]
                    odds = [(k >= a[t - 1] or not self.has_zeros) * math.exp(k * pull) for k in labels]
                log += math.log(odds[a[t] - 1] / sum(odds)) if odds[a[t] - 1] else -math.inf
                log += _bernoulli(b[t], w[4] * a[t]) * self.has_switch
                means.append(theta * a[t] + w[5] * b[t] + (w[6] * a[t - 1] if t else 0))
                if not math.isnan(y[t]):
                    log -= ((y[t] - means[t]) / self.spread) ** 2 / 2 + math.log(self.spread * math.sqrt(2 * math.pi))
            found.append((kind, a, b, means, log))
        *values, logs = map(np.array, zip(*found, strict=True))
        return dict(zip((*HIDDEN, "mean"), values, strict=True)), logs

    def log_evidence(self, theta=0.4, seen=None):
        return sum(logsumexp(self.paths(series, theta, seen)[1]) for series in range(len(self.data["y"])))

    def chances(self, name, seen=None):
        """By series, step if the node has any, and state."""
        states, found = np.arange(1, self.labels + 1) if name == "a" else np.arange(2), []
        for values, logs in (self.paths(series, seen=seen) for series in range(len(self.data["y"]))):
            found.append(np.tensordot(np.exp(logs - logsumexp(logs)), values[name][..., None] == states, 1))
        return np.array(found)


def _bernoulli(value, log_odds):
    return -math.log1p(math.exp(-log_odds if value else log_odds))


@st.composite
def chains(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    lag, labels, series = (int(rng.integers(low, high)) for low, high in ((1, 3), (2, 4), (1, 3)))
    shape, flags = (series, int(rng.integers(lag + 1, 5))), (rng.random(4) < 0.5).tolist()
    a = np.where(rng.random(shape) < rng.choice([0, 0.3]), np.sort(rng.integers(1, labels + 1, shape)), np.nan)
    y = np.where(rng.random(shape) < rng.choice([0, 0.3]), np.nan, rng.normal(1, 1, shape))
    y[:, -1] = rng.normal(size=series)
    # With the narrow spread, most states' likelihoods underflow.
    spread, weights = float(rng.choice([1, 1, 0.01])), rng.normal(0, 0.6, 7).round(3)
    return Generated(labels, lag, *flags, spread, weights, {"u": rng.normal(size=shape[1]), "a": a, "y": y})
