"""Adds up the messages to a node, window by window."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from hydedsl.inference.variational.beliefs import Messages, Unknown
from hydedsl.inference.variational.factors import Factor, Part
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.windows import Window

type Emphasis = Mapping[Factor, float]
"""For a bound in which these factors count so many times."""


class Teller(NamedTuple):
    """A part, with the node's rows that it reads."""

    window: Window
    part: Part
    factor: Factor
    weight: float


@dataclass(frozen=True, eq=False)
class Telling:
    """A `Told`."""

    unknown: Unknown
    tellers: list[Teller]
    beliefs: Beliefs
    only_pairs: bool = False

    @classmethod
    def of(cls, unknown: Unknown, factors: Iterable[Factor], beliefs: Beliefs, emphasis: Emphasis) -> Telling:
        tellers = [
            Teller(part.windows.get(unknown.name, unknown.whole), part, factor, emphasis.get(factor, 1))
            for factor in factors
            for part in factor.parts
            if unknown.name in part.nodes
        ]
        return cls(unknown, sorted(tellers, key=lambda each: (each.window.start, each.part.start)), beliefs)

    def __iter__(self) -> Iterator[tuple[Window, Messages]]:
        waiting, started = self.tellers[::-1], list[tuple[Window, Messages]]()
        for window in self.unknown.windows:
            sums = defaultdict[Window, Messages](Messages, started)
            while waiting and waiting[-1].window.start < window.stop:
                self._tell(teller := waiting.pop(), sums[teller.window])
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
        name, parts = self.unknown.name, (each.part for each in self.tellers)
        return {other for part in parts for other in part.read_for(name, self.only_pairs)} - {name}

    def again(self) -> Callable[[Window], Messages]:
        beliefs = {name: self.beliefs[name] for name in self.read} if self.unknown.is_recalled else {}
        return partial(replace(self, beliefs=beliefs)._at, {})

    def _at(self, level: dict[tuple[Factor, Window], Messages], window: Window) -> Messages:
        """A factor's messages are kept if they are `level`, as those from a chain's own steps mostly are."""
        total, met = Messages(), defaultdict[Factor, list[Teller]](list)
        for teller in (each for each in self.tellers if each.window.meets(window)):
            met[teller.factor].append(teller)
        for factor, tellers in met.items():
            if not (messages := level.get((factor, window))):
                messages = Messages()
                for teller in tellers:
                    self._tell(teller, theirs := Messages())
                    messages.take_in(teller.window, theirs, window)
                if messages.level_out(window):
                    level[factor, window] = messages
            total.take_in(window, messages, window)
        return total

    def _tell(self, teller: Teller, messages: Messages) -> None:
        teller.part.tell(self.unknown.name, messages, self.beliefs, teller.weight, self.only_pairs)
