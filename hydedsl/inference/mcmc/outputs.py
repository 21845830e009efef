"""Works out the nodes to be stored from a sampler's draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Protocol

import networkx as nx
import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.evaluate.choosers import AtRandom
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import in_order
from hydedsl.inference.options import Options
from hydedsl.network.network import reachable
from hydedsl.plan import Plan
from hydedsl.plan.coupling import latent_masks
from hydedsl.results.convergence import warn_of_lost_draws

if TYPE_CHECKING:
    from hydedsl.inference.mcmc.target import Target

REMEDY = "name the nodes that you need with `keep=`, or ask for fewer `draws`"
_NUMBERS_AT_ONCE = 2**25


class Source(Protocol):
    def reader(self, names: Sequence[str]) -> Callable[[np.ndarray, np.random.Generator], dict[str, np.ndarray]]:
        """A function that gives these nodes for rows of points."""


class Outputs:
    """`kept` are the nodes of `shown` to store, and `read` those, needed for them, that the sampler's draws give."""

    def __init__(self, plan: Plan, shown: Sequence[str], keep: Sequence[str] | None) -> None:
        self._plan = plan
        self.cells = {name: prod(plan.frame.shape(plan.network.nodes[name])) for name in plan.unsettled}
        self.kept = [name for name in shown if keep is None or name in keep]
        if not self.kept:
            hint = "`keep` must name a node that is not fully observed or constant" if shown else None
            raise InferenceError("there is nothing to sample: every node is observed or constant", hint=hint)
        later = nx.DiGraph((piece.node.name, parent) for piece in plan.afterwards for parent in piece.parents)
        later.add_nodes_from(self.kept)
        self._computed = reachable(later, self.kept) - plan.settled
        self.read = list(dict.fromkeys(piece.node.name for piece in plan.needed if piece.node.name in self._computed))

    def numbers(self, options: Options) -> float:
        """How many numbers the result takes, with some room for working."""
        return 1.25 * options.chains * options.draws * sum(self.cells[name] for name in self.kept)

    def draws(self, source: Source | None, points: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The kept nodes, by chain and draw. Others are held for a few draws at a time."""
        layout, others = points.shape[:2], sum(self.cells[name] for name in self._computed - set(self.kept))
        size = max(1, _NUMBERS_AT_ONCE // max(1, others))
        first, *rest = self.parts(source, points.reshape(prod(layout), -1), rng, size)
        whole = (
            {name: np.concatenate([first[name], *(part[name] for part in rest)]) for name in first} if rest else first
        )
        return {name: array.reshape((*layout, *array.shape[1:])) for name, array in whole.items()}

    def parts(
        self, source: Source | None, points: np.ndarray, rng: np.random.Generator, size: int
    ) -> Iterator[dict[str, np.ndarray]]:
        """The kept nodes, for so many of the points at a time."""
        plan, read = self._plan, source.reader(self.read) if source else None
        blocks = in_order([piece for piece in plan.afterwards if piece.node.name in self._computed], plan.known)
        choose = AtRandom(plan.frame, rng, plan.lacks_inputs)
        for rows in np.split(points, range(size, len(points), size)):
            values = read(rows, rng) if read else {}
            for name, array in values.items():
                if not plan.is_needed(name).all():
                    np.copyto(array, plan.known.values[name], where=~plan.is_needed(name))
            evaluator = plan.known.given(values)
            fill(evaluator, blocks, len(rows), choose)
            yield {name: evaluator.values[name] for name in self.kept}
        warn_of_lost_draws(choose.lost)

    def latent_cells(
        self,
        target: "Target",
        points: np.ndarray,
        names: Sequence[str],
        kept: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        """These nodes' latent cells alone, by chain, draw and cell. One blank in a long series is one number a draw."""
        masks, layout = latent_masks(self._plan, names), points.shape[:2]
        others = [name for name in names if name not in kept]
        read = target.reader(others, masks=masks)(points.reshape(prod(layout), -1), rng) if others else {}
        picks = {name: slice(None) if name in read or mask.all() else mask.ravel() for name, mask in masks.items()}
        return {name: {**kept, **read}[name].reshape(*layout, -1)[..., pick] for name, pick in picks.items()}
