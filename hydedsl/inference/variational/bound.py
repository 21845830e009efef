"""The evidence lower bound of a model's blocks, and the update of one node's belief."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from math import prod

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.inference.variational.beliefs import Belief, Messages
from hydedsl.inference.variational.cutting import Cutter
from hydedsl.inference.variational.factors import Factor
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.structure import Structure
from hydedsl.inference.variational.windows import Window

_MOST_HALVINGS, _HALVINGS_TO_RISE, _ROUNDING = 8, 32, 1e-12

type Emphasis = Mapping[Factor, float]
"""For a bound in which these factors count so many times."""


class Bound:
    def __init__(self, structure: Structure) -> None:
        data = sum(values.size for values in structure.plan.observations.values.values())
        cutter = Cutter(structure.densities, structure.unknowns, data)
        self.structure, self.unknowns = structure, cutter.unknowns
        self.factors = [Factor(density, cutter) for density in structure.densities]
        self.around = {name: [factor for factor in self.factors if name in factor.nodes] for name in self.unknowns}
        self.cells = max(1, sum(density.size for density in structure.densities))
        # Row by row, so that those which read the same rows share their moments.
        self._parts = sorted((part for factor in self.factors for part in factor.parts), key=lambda part: part.start)

    @cached_property
    def renewable(self) -> str | None:
        """The largest node, if it is large and its update goes straight to the best belief given the others."""
        largest = max(self.unknowns.values(), key=lambda each: prod(each.layout.shape), default=None)
        return largest.name if largest and largest.is_cut and not largest.is_coupled else None

    def update(self, name: str, beliefs: dict[str, Belief], emphasis: Emphasis | None = None) -> None:
        if name == self.renewable:
            beliefs[name] = beliefs[name].lightened()
        beliefs[name] = self.updated(name, beliefs, emphasis)

    def shares(self, beliefs: Beliefs) -> dict[str, float]:
        """By node: the expected log density of its cells, plus the entropy of those that are latent."""
        shares = defaultdict(float, self.structure.constants)
        for part in self._parts:
            shares[part.node] += part.value(beliefs)
        for name, belief in beliefs.items():
            shares[name] += belief.entropy
        return dict(shares)

    def __call__(self, beliefs: Beliefs) -> float:
        return sum(self.shares(beliefs).values())

    def told(
        self, name: str, beliefs: Beliefs, factors: Iterable[Factor], emphasis: Emphasis | None = None
    ) -> Iterator[tuple[Window, Messages]]:
        """The messages for each of a node's windows, which are worked out when its turn comes."""
        unknown = self.unknowns[name]
        parts = [
            (part.windows.get(name, unknown.whole), part, (emphasis or {}).get(factor, 1))
            for factor in factors
            for part in factor.parts
            if name in part.nodes
        ]
        parts.sort(key=lambda each: (each[0].start, each[1].start))
        waiting, started = parts[::-1], list[tuple[Window, Messages]]()
        for window in unknown.windows:
            sums = defaultdict[Window, Messages](Messages, started)
            while waiting and waiting[-1][0].start < window.stop:
                own, part, weight = waiting.pop()
                part.tell(name, sums[own], beliefs, weight)
            messages, started = (
                sums.pop(window, Messages()),
                [each for each in sums.items() if each[0].stop > window.stop],
            )
            for own, others in sums.items():
                messages.take_in(others, own, window)
            yield window, messages

    def updated(self, name: str, beliefs: Beliefs, emphasis: Emphasis | None = None) -> Belief:
        unknown, old = self.unknowns[name], beliefs[name]
        try:
            new = old.improved(self.told(name, beliefs, self.around[name], emphasis))
        except np.linalg.LinAlgError:
            span = self.structure.plan.network.nodes[name].span
            raise InferenceError(f"nothing determines some cells of `{name}`", span, "give it a proper prior") from None
        height = partial(self._height, beliefs, emphasis or {})
        if unknown.is_cut and unknown.has_curves and unknown.layout.lags:
            new = _backed_off(old, new, height)
        elif unknown.is_coupled:
            new = _shortened(old, new, height)
        old.forget()
        return new

    def _height(self, beliefs: Beliefs, emphasis: Emphasis, belief: Belief) -> float:
        """Of the terms that this belief changes."""
        tried, factors = {**beliefs, belief.unknown.name: belief}, self.around[belief.unknown.name]
        total = belief.entropy + sum(emphasis.get(each, 1) * each.value(tried) for each in factors)
        return total if total < np.inf else -np.inf


def _shortened(old: Belief, new: Belief, height: Callable[[Belief], float]) -> Belief:
    """Each cell of a coupled node has moved as if the others stood still, which may be too far."""
    floor, best = height(old), (height(new), new)
    for _ in range(_HALVINGS_TO_RISE if best[0] < floor else _MOST_HALVINGS):
        point = np.asarray(best[1].point + old.point)
        point /= 2
        if (reached := height(shorter := new.moved(point))) <= best[0] and best[0] >= floor:
            break
        best = reached, shorter
    return best[1] if best[0] >= floor else old


def _backed_off(old: Belief, new: Belief, height: Callable[[Belief], float]) -> Belief:
    """A long chain has taken a step on trust."""
    assert isinstance(old, Gaussian)
    assert isinstance(new, Gaussian)
    floor = height(old)
    for _ in range(_HALVINGS_TO_RISE):
        if height(new) >= floor - _ROUNDING * abs(floor):
            return new
        new = new.halfway_back(old)
    return old
