"""Starting points for the modes that discrete nodes make: from clusters in the data, or from a shared node's states.

From the priors alone, most chains of a mixture end where one component covers two clusters and another covers none.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.evaluate.choosers import ForStart
from hydedsl.inference.mcmc.newton import peak_near
from hydedsl.inference.mcmc.start import Start
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.guess import guess, variable_values
from hydedsl.lowering.lower import lower
from hydedsl.native.interpret import interpret
from hydedsl.network.expressions import references
from hydedsl.network.laws import Ordered, base_draw, leaves
from hydedsl.network.network import reachable
from hydedsl.plan import Plan
from hydedsl.plan.coupling import Coupling, Entangled, latent_masks
from hydedsl.plan.passes import Passes
from hydedsl.plan.planner import is_discrete
from hydedsl.plan.summing import summable

_TRIES, _KEPT, _SAME = 12, 4, 0.95
_SHARED_TRIES, _FEW_SHARED = 24, 3
_FEWEST_CELLS, _MOST_FEATURES, _MOST_CLUSTERED = 10, 64, 2000


class Seeds:
    """It has nothing to offer unless some node labels rows and is never observed, or has very few cells."""

    def __init__(self, target: Target) -> None:
        self._target, self._plan = target, target.lowered.passes.plan
        self._features = {name: found for name in self._plan.discrete if (found := _features(self._plan, name))}
        masks = latent_masks(self._plan, list(states := summable(self._plan)))
        self._shared = {
            name: (masks[name], each)
            for name, each in states.items()
            if not each.may_move and masks[name].sum() <= _FEW_SHARED
        }
        self._as_written, self._held = None, _shapers(self._plan)
        if (self._features or self._shared) and target.smooth_size:
            # Given the labels, an order only gets in the way. Fits that break it are thrown out afterwards.
            loose = [replace(p, law=p.law.base) if isinstance(p.law, Ordered) else p for p in self._plan.needed]
            self._as_written = Target(lower(Passes(replace(self._plan, needed=loose))))
            assert self._as_written.density.address  # Compiled here, and not on the sampler's clock.

    def points(self, start: Start, rng: np.random.Generator) -> list[np.ndarray]:
        """The highest few."""
        if not self._as_written or not self._as_written.smooth_size:
            return []
        points = [start.given(values) for labels in self._labellings(rng) if (values := self._fitted(labels, rng))]
        heights = np.array(list(map(self._target.height, points)))
        return [points[place] for place in np.argsort(-heights)[:_KEPT] if heights[place] > -np.inf]

    def _spread_states(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """By attempt and cell, states that cover each shared cell's evenly."""
        spread = {}
        for name, (mask, states) in self._shared.items():
            evenly = states.least + np.linspace(0, states.count, _SHARED_TRIES, endpoint=False).astype(int)
            spread[name] = np.where(mask, rng.permuted(np.add.outer(evenly, np.zeros(mask.shape)), axis=0), np.nan)
        return spread

    def _labellings(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        """Different ones, with the clusters in rising order, falling, or any."""
        tried: list[np.ndarray] = []
        spread = self._spread_states(rng)
        for attempt in range(_TRIES if self._features else _SHARED_TRIES):
            values = {name: states[attempt] for name, states in spread.items()}
            for name, (mask, features, states) in self._features.items():
                order = {1: np.arange(states)[::-1], 2: rng.permutation(states)}.get(attempt % 6, np.arange(states))
                values[name] = np.full(mask.shape, np.nan)
                values[name][mask] = order[_clusters(features, states, rng)]
            labels = np.nan_to_num(np.concatenate(list(values.values()), axis=None))
            if all((labels == other).mean() < _SAME for other in tried):
                tried.append(labels)
                yield values

    def _fitted(self, labels: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The sampled nodes' best values given these labels, if they are possible."""
        assert self._as_written
        target, lowered = self._as_written, self._as_written.lowered
        point = target.flatten(variable_values(lowered, guess(lowered.passes.plan, ForStart(rng), labels)))
        if target.height(point) == -np.inf:
            return {}
        pairs = zip(target.free, target.spans, strict=True)
        spans = [span for free, span in pairs if not free.is_discrete and free.piece.node.name not in self._held]
        point = peak_near(target, point, spans)
        # NUTS cannot start where a slope is exactly 0.
        point[: target.smooth_size] += rng.normal(0, 1e-9, target.smooth_size) * (
            abs(point[: target.smooth_size]) + 1e-9
        )
        values = zip(lowered.free, target.variables_at(point), strict=True)
        nodes = {free.piece.node.name: lowered.values[free.piece.node.name] for free in lowered.free}
        return dict(zip(nodes, interpret(list(nodes.values()), {f.variable: v for f, v in values}), strict=True))


def _shapers(plan: Plan) -> set[str]:
    """The nodes that set the spread of continuous latent ones. Let loose, they would shrink to the neck of a funnel."""
    draws = [base_draw(leaf) for piece in plan.latent if not is_discrete(piece) for leaf in leaves(piece.law)]
    spreads = [expr for draw in draws if draw for name, expr in draw.parameters if name != "mu"]
    return reachable(plan.network.graph.reverse(copy=False), {ref.node for each in spreads for ref in references(each)})


def _features(plan: Plan, name: str) -> tuple[np.ndarray, np.ndarray, int] | None:
    """A node's latent cells, the observed values that hang on each, and its number of states."""
    node, [mask] = plan.network.nodes[name], latent_masks(plan, [name]).values()
    states = len(plan.frame.labels_of(node.labels)) if node.labels is not None else 2 * node.is_condition
    if not 1 < states <= mask.sum() // 2 or mask.sum() < _FEWEST_CELLS or name in plan.observations.values:
        return None
    try:
        factors = [factor for factor in Coupling(plan, {name: mask}).factors() if factor.piece in plan.observed]
    except Entangled:
        return None
    columns = []
    for piece, links in ((factor.piece, factor.links.T) for factor in factors):
        cells = piece.cells
        values = np.nan_to_num(cells.read(plan.known.values[piece.node.name])).reshape(prod(cells.shape), -1)
        # Measures that a row has several of are kept apart, if they are few.
        others = [at for at, axis in enumerate(piece.node.axes) if axis not in node.axes and at not in piece.event_axes]
        slots = sum(piece.site().codes[at] * prod(piece.mask.shape[a] for a in others if a > at) for at in others)
        slots = np.broadcast_to(slots if np.max(slots) < _MOST_FEATURES else 0, cells.shape).reshape(-1, 1)
        for within in (slots == slot for slot in np.unique(slots)):
            counts = links @ within.astype(float)
            columns.append(np.where(counts, links @ (values * within) / counts.clip(1), values.mean(axis=0)))
    features = np.concatenate([np.empty((mask.sum(), 0)), *columns], axis=1)
    features = features[:, features.std(axis=0) > 0]
    # A switch over yes-or-no data, as in occupancy, has no clusters to speak of.
    if not features.size or (node.labels is None and np.isin(features, (0, 1)).all()):
        return None
    return mask, features / features.std(axis=0), states


def _clusters(features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """By k-means, numbered in the order of the first feature."""
    from scipy.cluster.vq import kmeans2, vq

    sample = features[rng.permutation(len(features))[:_MOST_CLUSTERED]]
    with warnings.catch_warnings(action="ignore"):  # Of empty clusters.
        centres, _ = kmeans2(sample + rng.normal(0, 1e-6, sample.shape), count, minit="++", rng=rng)
    return vq(features, centres[np.argsort(centres[:, 0])])[0]
