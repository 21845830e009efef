"""Many draws of a problem, in which any turn can be played again with other choices and the same luck."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from zlib import crc32

import numpy as np

from hydedsl.decisions.problem import undefined_utility
from hydedsl.decisions.simulated.layout import Layout, Stage
from hydedsl.decisions.simulated.learning import Learned
from hydedsl.decisions.simulated.luck import Luck
from hydedsl.decisions.simulated.past import Past
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import batches, sites_in, values_at
from hydedsl.evaluate.pieces import Site
from hydedsl.inference.memory import require_room

_ARRAYS_A_CELL = 5  # Its values, its luck in two forms, and what is computed on the way.


def cells_held(layout: Layout) -> dict[str, int]:
    return {name: ids.size for name, ids in layout.ids.items()}


class World:
    """`parts` has each stage's share of the utility, by draw. Worlds with one seed share their luck, cell by cell."""

    def __init__(self, layout: Layout, past: Past, count: int, seed: Sequence[int]) -> None:
        self.layout, self.count, self._seed = layout, count, seed
        require_room(
            _ARRAYS_A_CELL * count * sum(cells_held(layout).values()), cells_held(layout), "give fewer `draws`"
        )
        drawn, values = past.draws(count, np.random.default_rng(seed)), {}
        for name, ids in layout.ids.items():
            values[name] = np.empty((count, *ids.shape), order="F")
            values[name][...] = layout.known.values[name]
            if name in layout.past:
                np.copyto(values[name], drawn[name], where=layout.past[name])
        self._evaluator, self.parts = layout.known.given(values), np.zeros((len(layout.stages), count))
        self._steps = [[], *(list(self._steps_of(stage)) for stage in layout.stages[1:])]
        self._terms = [list(self._terms_of(stage)) for stage in layout.stages]
        self._play(0, self._steps_of(layout.stages[0]))

    def column(self, variable: int) -> np.ndarray:
        """A view of its value in each draw."""
        return self.layout.cells[variable].in_each_draw(self._evaluator.values)

    def choose(self, turn: int, codes: np.ndarray | int) -> None:
        """Makes the choice, and plays on up to the next turn."""
        self.column(self.layout.agenda.decisions[turn])[:] = codes
        self._play(turn + 1, self._steps[turn + 1])

    def choices(self, rule: Learned) -> np.ndarray:
        return rule.chooser(list(map(self.column, rule.clues)))

    def follow(self, rules: Sequence[Learned], turns: Iterable[int]) -> None:
        for turn in turns:
            self.choose(turn, self.choices(rules[turn]))

    def utilities(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            values = self.parts.sum(axis=0) + self.layout.constant
        self.layout.problem.require_defined(values)
        return values

    def _steps_of(self, stage: Stage) -> Iterator[tuple[Evaluator, Site, Luck]]:
        for block in stage.blocks:
            for batch, (part, count) in enumerate(batches(self._evaluator, block.pieces, self.count, block.recursive)):
                for site in sites_in(part, block, count):
                    # Which cell comes first tells a node's sites apart.
                    first = [int(index.flat[0]) for index in site.cells.indices]
                    name = crc32(site.piece.node.name.encode(errors="replace"))
                    yield part, site, Luck(part.frame, site.shape, [*self._seed, name, batch, *first, 1])

    def _terms_of(self, stage: Stage) -> Iterator[tuple[Evaluator, Site, slice]]:
        for term in stage.terms:
            start = 0
            for part, count in batches(self._evaluator, [term], self.count):
                yield part, term.site(count), slice(start, start := start + (count or 0))

    def _play(self, stage: int, steps: Iterable[tuple[Evaluator, Site, Luck]]) -> None:
        with np.errstate(all="ignore"):
            for part, site, luck in steps:
                part.values[site.piece.node.name][(slice(None), *site.cells.key)] = values_at(part, site, luck)
            self.parts[stage] = 0
            for part, site, rows in self._terms[stage]:
                values = np.broadcast_to(values_at(part, site, None), site.shape)
                total = values.sum(axis=tuple(range(1, values.ndim))) if prod(site.shape[1:]) > 1 else values.ravel()
                if np.isnan(total).any():
                    raise undefined_utility([site.piece.node])
                self.parts[stage, rows] += total
