"""Adds up the messages to a node, window by window."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from hydedsl.inference.variational.beliefs import Messages, Unknown
from hydedsl.inference.variational.factors import Factor, Part
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.windows import Window

type Emphasis = Mapping[Factor, float]
"""For a bound in which these factors count so many times."""


@dataclass(frozen=True, eq=False)
class Telling:
    """A `Told`. Each of its `parts` comes with the node's rows that it reads, and its weight."""

    unknown: Unknown
    parts: list[tuple[Window, Part, float]]
    beliefs: Beliefs
    only_pairs: bool = False

    @classmethod
    def of(cls, unknown: Unknown, factors: Iterable[Factor], beliefs: Beliefs, emphasis: Emphasis) -> Telling:
        parts = [
            (part.windows.get(unknown.name, unknown.whole), part, emphasis.get(factor, 1))
            for factor in factors
            for part in factor.parts
            if unknown.name in part.nodes
        ]
        return cls(unknown, sorted(parts, key=lambda each: (each[0].start, each[1].start)), beliefs)

    def __iter__(self) -> Iterator[tuple[Window, Messages]]:
        waiting, started = self.parts[::-1], list[tuple[Window, Messages]]()
        for window in self.unknown.windows:
            sums = defaultdict[Window, Messages](Messages, started)
            while waiting and waiting[-1][0].start < window.stop:
                own, part, weight = waiting.pop()
                part.tell(self.unknown.name, sums[own], self.beliefs, weight, self.only_pairs)
            messages = sums.pop(window, Messages())
            started = [each for each in sums.items() if each[0].stop > window.stop]
            while sums:
                messages.take_in(*sums.popitem(), window)
            yield window, messages

    @cached_property
    def of_pairs(self) -> Telling:
        return replace(self, only_pairs=True)

    @property
    def read(self) -> set[str]:
        """The other nodes on which the messages depend."""
        name = self.unknown.name
        return {other for _, part, _ in self.parts for other in part.read_for(name, self.only_pairs)} - {name}

    def again(self) -> Callable[[Window], Messages]:
        beliefs = {name: self.beliefs[name] for name in self.read} if self.unknown.is_recalled else {}
        return replace(self, beliefs=beliefs)._at

    def _at(self, window: Window) -> Messages:
        messages = Messages()
        for own, part, weight in (each for each in self.parts if each[0].meets(window)):
            part.tell(self.unknown.name, theirs := Messages(), self.beliefs, weight, self.only_pairs)
            messages.take_in(own, theirs, window)
        return messages
