"""The evidence lower bound of a model's blocks, and the update of one node's belief."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.inference.variational.beliefs import Belief, Unknown
from hydedsl.inference.variational.cut_gaussian import CutGaussian
from hydedsl.inference.variational.cutting import Cutter
from hydedsl.inference.variational.factors import Factor
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.sizes import for_pairs, when_kept
from hydedsl.inference.variational.structure import Structure
from hydedsl.inference.variational.telling import Emphasis, Telling

_MOST_HALVINGS, _HALVINGS_TO_RISE, _ROUNDING = 8, 32, 1e-12
_NEARLY_ALL = 0.95  # Of a node's rows, which a part that picks them here and there reads.
_SHARE_KEPT = 1.0  # Of what a recalled node saves, for the beliefs that it then keeps.


class Bound:
    def __init__(self, structure: Structure) -> None:
        self.cutter = cutter = Cutter(structure)
        self.structure, self.unknowns = structure, cutter.unknowns
        self.factors = [Factor(density, cutter) for density in structure.densities]
        self.around = {name: [factor for factor in self.factors if name in factor.nodes] for name in self.unknowns}
        self.cells = max(1, sum(density.size for density in structure.densities))
        # Row by row, so that those which read the same rows share their moments.
        self._parts = sorted((part for factor in self.factors for part in factor.parts), key=lambda part: part.start)
        self.unknowns = self.unknowns | {each.name: replace(each, is_recalled=True) for each in self._recalled()}

    def _recalled(self) -> Iterator[Unknown]:
        """The beliefs that one keeps to that end must be small beside it, and must keep none themselves."""
        chosen, kept = set[str](), set[str]()
        for unknown in sorted(self.unknowns.values(), key=when_kept, reverse=True):
            if unknown.is_cut and unknown.layout.own_axes and for_pairs(unknown) and unknown.name not in kept:
                told = self.told(unknown.name, {})
                read = (told if unknown.family is Markov else told.of_pairs).read
                is_in_order = all(own.window.length < _NEARLY_ALL * unknown.whole.length for own in told.tellers)
                is_worth_it = sum(when_kept(self.unknowns[name]) for name in read) < _SHARE_KEPT * for_pairs(unknown)
                if is_in_order and is_worth_it and chosen.isdisjoint(read):
                    chosen, kept = chosen | {unknown.name}, kept | read
                    yield unknown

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
        self, name: str, beliefs: Beliefs, factors: Iterable[Factor] | None = None, emphasis: Emphasis | None = None
    ) -> Telling:
        """By these factors, or by all that read the node."""
        factors = self.around[name] if factors is None else factors
        return Telling.of(self.unknowns[name], factors, beliefs, emphasis or {})

    def updated(self, name: str, beliefs: Beliefs, emphasis: Emphasis | None = None) -> Belief:
        unknown, old, told = self.unknowns[name], beliefs[name], self.told(name, beliefs, emphasis=emphasis)
        try:
            if isinstance(old, CutGaussian) and unknown.steps_on_trust:
                new: Belief = _backed_off(old, told)
            else:
                new = _shortened(old, told) if unknown.is_coupled else old.improved(told)
        except np.linalg.LinAlgError:
            span = self.structure.plan.network.nodes[name].span
            raise InferenceError(f"nothing determines some cells of `{name}`", span, "give it a proper prior") from None
        old.forget()
        return new


def _height(told: Telling, belief: Belief) -> float:
    """Of the terms that this belief changes."""
    tried = {**told.beliefs, told.unknown.name: belief}
    total = belief.entropy + sum(each.weight * each.part.value(tried) for each in told.tellers)
    belief.forget()
    return total if total < np.inf else -np.inf


def _shortened(old: Belief, told: Telling) -> Belief:
    """Each cell of a coupled node has moved as if the others stood still, which may be too far."""
    floor, new = _height(told, old), old.improved(told)
    best, point = _height(told, new), np.require(new.point, requirements="W")
    for _ in range(_HALVINGS_TO_RISE if best < floor else _MOST_HALVINGS):
        point += old.point
        point /= 2
        if (reached := _height(told, new.moved(point))) <= best and best >= floor:
            point *= 2
            point -= old.point
            break
        best = reached
    return new.moved(point) if best >= floor else old


def _backed_off(old: CutGaussian, told: Telling) -> Belief:
    floor = _height(told, old)
    for halvings in range(_HALVINGS_TO_RISE):
        if _height(told, new := old.improved(told, 0.5**halvings)) >= floor - _ROUNDING * abs(floor):
            return new
        del new
    return old
