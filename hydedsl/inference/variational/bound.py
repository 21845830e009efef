"""The evidence lower bound of a model's blocks, and the update of one node's belief."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.inference.variational.beliefs import Belief, Messages
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.monomials import Beliefs, Unknowns, mean_of, total_of, variance_of
from hydedsl.inference.variational.products import nodes_in, scaled
from hydedsl.inference.variational.statistics import IMPOSSIBLE
from hydedsl.inference.variational.structure import Structure
from hydedsl.inference.variational.tensors import Tensor

_MOST_HALVINGS = 8
_WORTH_SHORT_CUTS = 20_000


class Factor:
    """A density's expectation. It keeps its value and its residual until a belief that they read changes."""

    def __init__(self, density: Density, unknowns: Unknowns) -> None:
        self.density, axes = density, density.axes
        self._in_residual = sorted(nodes_in(density.residual))
        self.nodes = sorted(nodes_in([*density.plain, *density.precision, *density.residual]))
        self._weights = [mean_of(term, axes, unknowns) for term in scaled(-0.5, density.precision)]
        self._terms = [mean_of(term, axes, unknowns) for term in density.residual]
        plain = [mean_of(term, axes, unknowns) for term in density.plain]
        self._constant = sum(each.value({}) for each in plain if not each.slots)
        variances = list(variance_of(density.residual, axes, unknowns))
        self._others = [each for each in plain if each.slots] + [w * each for w in self._weights for each in variances]
        # A term is pulled by the residual: as one array, or by each of its terms in turn.
        pulling = [mean_of(term, axes, unknowns) for term in scaled(-1, density.precision)]
        if by_terms := _has_short_cuts(density):
            others = [mean_of(term.with_new_axes(), axes, unknowns) for term in density.residual]
            pulling = [weight * other for weight in pulling for other in others]
        self._pulls = [replace(each * term, fixed=len(each.slots)) for each in pulling for term in self._terms]
        self._powers = (0, int(not by_terms), 2)
        self._residual: tuple[list[int], Tensor] | None = None
        self._value: tuple[list[int], float] | None = None

    def residual(self, beliefs: Beliefs) -> Tensor:
        stamps = [beliefs[name].stamp for name in self._in_residual]
        if not self._residual or self._residual[0] != stamps:
            self._residual = None  # The old one makes room.
            self._residual = stamps, total_of(self._terms, beliefs, self.density.axes)
        return self._residual[1]

    def value(self, beliefs: Beliefs) -> float:
        stamps = [beliefs[name].stamp for name in self.nodes]
        if not self._value or self._value[0] != stamps:
            squares = [weight.value(beliefs, *[self.residual(beliefs)] * 2) for weight in self._weights]
            parts = (*squares, *(each.value(beliefs) for each in self._others))
            self._value = stamps, self._constant + sum(parts)
        return self._value[1]

    def meets_a_zero(self, beliefs: Beliefs) -> bool:
        """Whether the beliefs give weight to what has a chance of 0."""
        has_zeros = (each for each in self._others if any((own.array == IMPOSSIBLE).any() for own in each.data))
        return any(each.value(beliefs) < IMPOSSIBLE / 1e3 for each in has_zeros)

    def forget(self, name: str | None = None) -> None:
        """Its residual; or only if that reads this node."""
        if name is None or name in self._in_residual:
            self._residual = None

    def tell(self, name: str, messages: Messages, beliefs: Beliefs, emphasis: float = 1) -> None:
        extra = Tensor(np.array(emphasis))
        for monomials, power in zip((self._others, self._pulls, self._weights), self._powers, strict=True):
            for monomial in (each for each in monomials if each.reads(name)):
                monomial.tell(name, messages, beliefs, extra, *(self.residual(beliefs) for _ in range(power)))

    def carry_over(self, old: Beliefs, new: Beliefs) -> None:
        """To beliefs that are known to give the same residual."""
        if self._residual and self._residual[0] == [old[name].stamp for name in self._in_residual]:
            self._residual = [new[name].stamp for name in self._in_residual], self._residual[1]


def _has_short_cuts(density: Density) -> bool:
    """Whether slopes are quicker term by term: a sum over sources need then never be worked out for each cell."""
    terms, size = density.residual, prod(axis.length for axis in density.axes)
    is_level = all(own.array.size < size for term in density.precision for own in term.data)
    return size > _WORTH_SHORT_CUTS and len(terms) <= 3 and is_level and any(t.own and len(t.atoms) > 1 for t in terms)


class Bound:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.unknowns = structure, structure.unknowns
        self.factors = [Factor(density, self.unknowns) for density in structure.densities]
        self.around = {name: [factor for factor in self.factors if name in factor.nodes] for name in self.unknowns}
        self.cells = max(1, sum(prod(axis.length for axis in density.axes) for density in structure.densities))

    def shares(self, beliefs: Beliefs) -> dict[str, float]:
        """By node: the expected log density of its cells, plus the entropy of those that are latent."""
        shares = defaultdict(float, self.structure.constants)
        for factor in self.factors:
            shares[factor.density.node] += factor.value(beliefs)
        for name, belief in beliefs.items():
            shares[name] += belief.entropy
        return dict(shares)

    def __call__(self, beliefs: Beliefs) -> float:
        return sum(self.shares(beliefs).values())

    def messages(
        self, name: str, beliefs: Beliefs, factors: Iterable[Factor], emphasis: Mapping[Factor, float] | None = None
    ) -> Messages:
        messages = Messages()
        for factor in factors:
            factor.tell(name, messages, beliefs, (emphasis or {}).get(factor, 1))
        return messages

    def updated(self, name: str, beliefs: Beliefs, emphasis: Mapping[Factor, float] | None = None) -> Belief:
        """With `emphasis`, for a bound in which those factors count so many times."""
        messages = self.messages(name, beliefs, self.around[name], emphasis)
        if not self.unknowns[name].is_coupled:
            beliefs[name].forget()
            for factor in self.around[name]:
                factor.forget(name)
        try:
            new = beliefs[name].improved(messages)
        except np.linalg.LinAlgError:
            span = self.structure.plan.network.nodes[name].span
            raise InferenceError(f"nothing determines some cells of `{name}`", span, "give it a proper prior") from None
        return self._shortened(beliefs, new, emphasis or {}) if self.unknowns[name].is_coupled else new

    def _shortened(self, beliefs: Beliefs, new: Belief, emphasis: Mapping[Factor, float]) -> Belief:
        """Each cell of a coupled node has moved as if the others stood still, which may be too far."""
        old, name = beliefs[new.unknown.name], new.unknown.name

        def height(belief: Belief) -> float:
            tried = {**beliefs, name: belief}
            total = belief.entropy + sum(emphasis.get(each, 1) * each.value(tried) for each in self.around[name])
            return total if total < np.inf else -np.inf

        floor, best = height(old), (height(new), new)
        for halvings in range(1, _MOST_HALVINGS + 1 + 24 * (best[0] < floor)):
            shorter = new.moved(old.point + (new.point - old.point) / 2**halvings)
            if (reached := height(shorter)) <= best[0] and best[0] >= floor:
                break
            best = reached, shorter
        return best[1] if best[0] >= floor else old
