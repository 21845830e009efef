"""Draws of the last steps alone. A forecast needs no more, however long the series before it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from hydedsl.evaluate.cells import compact, pad
from hydedsl.evaluate.choosers import AtRandom
from hydedsl.evaluate.forward import sites_in, values_at
from hydedsl.evaluate.order import components, in_order
from hydedsl.evaluate.pieces import Piece
from hydedsl.evaluate.reads import Read, reads
from hydedsl.inference.temporal.cloud import Cloud, CloudEvaluator
from hydedsl.inference.temporal.steps import at_step, time_axis
from hydedsl.inference.variational.beliefs import Belief
from hydedsl.network.laws import Draw
from hydedsl.plan import Plan
from hydedsl.plan.needs import Needs
from hydedsl.results.convergence import warn_of_lost_draws

type Masks = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Tail:
    """For the `wanted` cells. Its `pieces` follow from the `beliefs`, and read nothing unknown before its start."""

    plan: Plan
    wanted: Masks
    start: int
    beliefs: Mapping[str, Belief]
    pieces: list[Piece]

    @classmethod
    def of(cls, plan: Plan, beliefs: Mapping[str, Belief], cells: Masks) -> Tail | None:
        """For the nodes whose masks lie in the later half, if what they read does too and can be drawn by itself."""
        if not (time := plan.network.time):
            return None
        half = len(plan.frame.labels[time.name]) / 2
        wanted = {name: mask for name, mask in cells.items() if _start_of(plan, {name: mask}) >= half}
        if not wanted or (start := _start_of(plan, read := _read_for(plan, wanted))) < half:
            return None
        parts = {}
        for name in (name for name in beliefs if name in read):
            belief, axis = beliefs[name], time_axis(plan.network, plan.network.nodes[name])
            if axis is not None and not belief.unknown.is_cut_along(axis):
                return None
            parts[name] = belief if axis is None else belief.part(belief.unknown.whole._replace(start=start))
        others = (piece for piece in (*plan.computed, *plan.afterwards) if piece.node.name in read)
        pieces = [part for piece in others if (part := piece.within(read[piece.node.name]))]
        return cls(plan, wanted, start, parts, pieces)

    @property
    def numbers(self) -> int:
        """That one draw takes: its cells, and the most that one line reads. A sum may run over all the steps."""
        known = self.plan.known
        spans = (
            np.broadcast_shapes(*map(np.shape, (*read.codes(known)[0], *_padded_positions(read))))
            for piece in self.pieces
            for read in reads(known, piece.law, piece.site().scope)
        )
        return sum(map(prod, self._shapes.values())) + max(map(prod, spans), default=0)

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        names = (*self.beliefs, *(piece.node.name for piece in self.pieces))
        return {name: self.cut(name, self.plan.known.values[name]).shape for name in names}

    def cut(self, name: str, array: np.ndarray) -> np.ndarray:
        """One of a node's shape."""
        return array[at_step(time_axis(self.plan.network, self.plan.network.nodes[name]), slice(self.start, None))]

    def draws(self, total: int, size: int, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        """So many at a time. Known cells are NaN in them."""
        plan, blocks = self.plan, in_order(self.pieces, self.plan.known)
        choose = AtRandom(plan.frame, rng, plan.lacks_inputs)
        for count in (min(size, total - done) for done in range(0, total, size)):
            values = {name: np.full((count, *shape), np.nan) for name, shape in self._shapes.items()}
            for name, belief in self.beliefs.items():
                latent = belief.unknown.layout.latent
                np.copyto(values[name], belief.draws(count, rng), where=True if latent is None else latent)
            evaluator = CloudEvaluator(plan.known, Cloud(1, count, values, -self.start))
            for site in (site for block in blocks for site in sites_in(evaluator, block, count)):
                evaluator.write(site, values_at(evaluator, site, choose))
            yield values
        warn_of_lost_draws(choose.lost)


def _padded_positions(read: Read) -> list[np.ndarray]:
    return [pad(codes, read.scope.ndim + read.ref.indices.count(None)) for codes in read.scope.positions.values()]


def _read_for(plan: Plan, wanted: Masks) -> Masks:
    """These cells, and all that they read, as far back as the latent ones."""
    # With a law that reads nothing, a latent cell ends the search.
    ends = [replace(piece, law=Draw("Flat", (), span=piece.law.span)) for piece in plan.latent]
    groups = [names for names, _ in components(plan.network.graph)]
    reached = Needs(plan.known, plan.observations, groups, [*ends, *plan.computed, *plan.afterwards]).sources(wanted)
    unknown = {name: mask & np.isnan(plan.known.values[name]) for name, mask in reached.items()}
    return {name: mask for name, mask in unknown.items() if mask.any()}


def _start_of(plan: Plan, masks: Masks) -> int:
    """The first step with a masked cell; or the last but one, since a single row would pass for a level array."""
    assert plan.network.time
    first = len(plan.frame.labels[plan.network.time.name]) - 2
    for name, mask in masks.items():
        if (axis := time_axis(plan.network, node := plan.network.nodes[name])) is not None:
            whole = compact(np.broadcast_to(mask, plan.frame.shape(node)))
            first = min(first, int(whole.any(axis=tuple(set(range(whole.ndim)) - {axis})).argmax()))
    return first
