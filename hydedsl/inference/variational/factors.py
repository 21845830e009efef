"""The expectation of a density, and its slopes: the messages."""

from collections.abc import Iterator

import numpy as np

from hydedsl.inference.variational.beliefs import Messages
from hydedsl.inference.variational.cutting import Cutter
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.expectations import Expectation
from hydedsl.inference.variational.monomials import Beliefs, total_of
from hydedsl.inference.variational.products import nodes_in
from hydedsl.inference.variational.sizes import has_a_dear_residual
from hydedsl.inference.variational.statistics import IMPOSSIBLE
from hydedsl.inference.variational.tensors import Tensor
from hydedsl.inference.variational.windows import Window

_WORTH_SHORT_CUTS = 20_000


class Factor:
    """It is the sum of its `parts`, which have a few rows each."""

    def __init__(self, density: Density, cutter: Cutter) -> None:
        self.density, self.nodes, self.parts = density, density.nodes, list[Part]()
        parts, nodes, by_terms = cutter.parts(density), cutter.unknowns, _has_short_cuts(density)
        keeps, last, lengths = len(parts) == 1 or has_a_dear_residual(density, nodes), None, None
        for start, part, windows in parts:
            lengths, before = {name: window.length for name, window in windows.items()}, lengths
            if not (last and lengths == before and (own := last.with_data_of(part))):
                unknowns = {n: nodes[n].part(windows[n]) if n in windows else nodes[n] for n in self.nodes}
                own = last = Expectation.of(part, unknowns, by_terms)
            self.parts.append(Part(start, own, windows, keeps))


class Part:
    """It keeps its value, and perhaps its residual, until a belief that they read changes."""

    def __init__(self, start: int, expectation: Expectation, windows: dict[str, Window], keeps: bool) -> None:
        density = expectation.density
        self.start, self.node, self.nodes, self.windows = start, density.node, density.nodes, windows
        self._sums, self._in_residual, self._keeps = expectation, sorted(nodes_in(density.residual)), keeps
        self._residual: tuple[list[int], Tensor] | None = None
        self._value: tuple[list[int], float] | None = None

    def _seen(self, beliefs: Beliefs) -> Beliefs:
        if not self.windows:
            return beliefs
        names = (name for name in self.nodes if name in beliefs)
        return {n: beliefs[n].part(self.windows[n]) if n in self.windows else beliefs[n] for n in names}

    def _stamps(self, beliefs: Beliefs) -> list[int]:
        return [beliefs[name].stamp for name in self._in_residual]

    def _residual_at(self, beliefs: Beliefs) -> Tensor:
        if not self._residual or self._residual[0] != self._stamps(beliefs):
            self.forget()  # The old one makes room.
            residual = total_of(self._sums.terms, self._seen(beliefs), self._sums.density.axes)
            self._residual = self._stamps(beliefs), residual
        return self._residual[1]

    def value(self, beliefs: Beliefs) -> float:
        stamps = [beliefs[name].stamp for name in self.nodes]
        if not self._value or self._value[0] != stamps:
            seen = self._seen(beliefs)
            squares = [weight.value(seen, *[self._residual_at(beliefs)] * 2) for weight in self._sums.weights]
            self._value = stamps, sum((*squares, *(each.value(seen) for each in self._sums.others)))
            if not self._keeps:
                self.forget()
        return self._value[1]

    def read_for(self, name: str, only_pairs: bool) -> Iterator[str]:
        """The nodes on which the messages to this one depend."""
        for monomial, power in self._sums.reading(name, only_pairs):
            yield from (*(slot.node for slot in monomial.slots), *(self._in_residual if power else ()))

    def tell(self, name: str, messages: Messages, beliefs: Beliefs, emphasis: float, only_pairs: bool) -> None:
        extra, seen = Tensor(np.array(emphasis)), self._seen(beliefs)
        for monomial, power in self._sums.reading(name, only_pairs):
            monomial.tell(name, messages, seen, extra, *(self._residual_at(beliefs) for _ in range(power)))
        if not self._keeps:
            self.forget()

    def meets_a_zero(self, beliefs: Beliefs) -> bool:
        """Whether the beliefs give weight to what has a chance of 0."""
        has_zeros = (each for each in self._sums.others if any((own.array == IMPOSSIBLE).any() for own in each.data))
        return any(each.value(self._seen(beliefs)) < IMPOSSIBLE / 1e3 for each in has_zeros)

    def forget(self) -> None:
        self._residual = None

    def carry_over(self, old: Beliefs, new: Beliefs) -> None:
        """To beliefs that are known to give the same residual."""
        if self._residual and self._residual[0] == self._stamps(old):
            self._residual = self._stamps(new), self._residual[1]


def _has_short_cuts(density: Density) -> bool:
    """Whether slopes are quicker term by term: a sum over sources need then never be worked out for each cell."""
    has_sources = any(term.own and len(term.atoms) > 1 for term in density.residual)
    return density.size > _WORTH_SHORT_CUTS and len(density.residual) <= 3 and density.is_level and has_sources
