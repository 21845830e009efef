"""Takes a cloud of particles through a question's steps: it draws them, weighs them by the data, and resamples."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import prod

import numpy as np
from scipy.special import logsumexp

from hydedsl.errors import DataError
from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.choosers import AtRandom
from hydedsl.evaluate.forward import sites_by_step, values_at
from hydedsl.evaluate.laws import resolve
from hydedsl.evaluate.order import Block, in_order
from hydedsl.evaluate.pieces import Piece, Site, sources_of
from hydedsl.inference.averaged.scoring import given_seen_entries, of_seen_entries, with_whole_vectors
from hydedsl.inference.memory import require_room
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.cloud import Cloud, CloudEvaluator, distinct, picked, systematic_picks
from hydedsl.inference.temporal.densities import compiled_density
from hydedsl.inference.temporal.reach import foresighted, independent_axes, longest_lags, refuse_foresight
from hydedsl.inference.temporal.steps import at_step, steps_of, time_axis
from hydedsl.plan.reach import far_reads
from hydedsl.results.convergence import warn_of_lost_draws

# Weights that are normalised within a group are biased by about 1 over the number of its particles that count.
_WORTH_OF_A_GROUP = 20
_ARRAYS_AT_ONCE = 8


class Sweep:
    """`given` has, for each of the cloud's groups, the cells that the question leaves to others. They may end early.

    The `lasting` nodes are those that the evidence or a later step reads; all others are drawn after the weighing.
    A cloud that will meet other data too names the nodes that may ever be `uncertain`.
    """

    def __init__(
        self,
        question: Question,
        cloud: Cloud,
        given: Mapping[str, np.ndarray],
        rng: np.random.Generator,
        is_weighed: bool = True,
        uncertain: Collection[str] | None = None,
    ) -> None:
        plan = self._plan = question.plan
        network, time = plan.network, plan.network.time
        self.cloud, self._given, self._rng = cloud, given, rng
        self._time = time.name if time and time.name in plan.frame.labels else None
        self.length = len(plan.frame.labels[self._time]) if self._time else 1
        self._observed = plan.observed if is_weighed else []
        self._blocks = in_order(
            with_whole_vectors(plan, question.unknown) if is_weighed else question.unknown, plan.known
        )
        self.pieces = [piece for block in self._blocks for piece in block.pieces]
        self._late, self._lags = foresighted(question), longest_lags(plan.known)
        self._far = {ref.node for node in network.nodes.values() for ref in far_reads(network, node, self._time or "")}
        self._far |= {piece.node.name for piece in self.pieces if self._spans_time(piece)}
        refuse_foresight(network, {p.node.name for p in self._observed if self._spans_time(p)}, "a particle filter")

        findings = {piece.node.name for piece in self._observed}
        stepping = {p for piece in self.pieces if self._is_stepped(piece) for p in piece.parents}
        static = {name for name in stepping if time_axis(network, network.nodes[name]) is None}
        pieces = [*self.pieces, *self._observed]
        self.lasting = (
            sources_of({*findings, *self._lags, *self._far, *static}, pieces)
            if uncertain is None
            else set(network.nodes)
        )
        timed = {name for name in self._late if time_axis(network, network.nodes[name]) is not None}
        refuse_foresight(network, timed & sources_of(findings, pieces), "a particle filter")

        informed = {piece.node.name for piece in question.informative}
        self._uncertain = self.lasting & ({*question.uncertain, *informed} if uncertain is None else set(uncertain))
        self.series = independent_axes(question.network, self._uncertain)
        self._series_shape = tuple(len(plan.frame.labels[name]) for name in self.series)
        self._make_room()
        self.evaluator = CloudEvaluator(plan.known, cloud)
        self._at_random = AtRandom(plan.frame, rng, plan.lacks_inputs)
        self._choose = given_seen_entries(self._at_random, plan)
        self.fewest, self.weakest_step = np.inf, 0
        self.on_resampling: Callable[[np.ndarray], None] = lambda picks: None

    def _spans_time(self, piece: Piece) -> bool:
        return time_axis(self._plan.network, piece.node) in piece.event_axes

    def _is_stepped(self, piece: Piece) -> bool:
        return time_axis(self._plan.network, piece.node) is not None and not self._spans_time(piece)

    def _make_room(self) -> None:
        plan, cloud, shapes = self._plan, self.cloud, {}
        for name in {*(piece.node.name for piece in self.pieces), *self._given} - cloud.values.keys():
            node = plan.network.nodes[name]
            ring = cloud.ring or (self.length if name in self._far else self._lags.get(name, 0) + 1)
            shapes[name] = [ring if axis == self._time else len(plan.frame.labels[axis]) for axis in node.axes]
        sizes = {name: prod(shape) for name, shape in shapes.items()}
        needed = cloud.size * (2 * sum(sizes.values()) + _ARRAYS_AT_ONCE * prod(self._series_shape))
        require_room(needed, sizes, "ask about fewer series at a time")
        cloud.values |= {name: np.full((cloud.size, *shape), np.nan) for name, shape in shapes.items()}
        drawn = [piece for piece in self.pieces if piece.is_random and piece.node.name in self._uncertain]
        if cloud.founders is None and not all(map(self._is_stepped, drawn)):
            cloud.founders = np.broadcast_to(np.arange(cloud.size), (*self._series_shape, cloud.size))

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.cloud.log_evidence) - np.log(np.size(self.cloud.log_evidence)))

    @property
    def lost_groups(self) -> int:
        """How many found the evidence impossible, and gave way to copies of others."""
        return int(np.isneginf(self.cloud.log_evidence).sum())

    @property
    def founders(self) -> float:
        """How many independent values are left of the latent nodes without time."""
        return np.inf if self.cloud.founders is None else distinct(self.cloud.founders)

    def needed_from(self, first_shown: int) -> int:
        """The step from which to draw: what no recursion hands on from before it cannot matter."""
        early = [b for b in self._blocks if b.recursive and any(self._within(b.pieces, 0, first_shown))]
        if early or self._observed or self._far:
            return 0
        return max(0, first_shown - sum(self._lags.values()))

    def steps(self, start: int = 0, first_shown: int = 0) -> Iterator[int]:
        """Each step, once the cloud holds it. Nodes that do not last are only drawn from `first_shown` on."""
        early = [piece for piece in self.pieces if piece.node.name not in self._late]
        lasting = [piece for piece in early if piece.node.name in self.lasting]
        passing = [piece for piece in early if piece.node.name not in self.lasting and self._is_stepped(piece)]
        observed = [piece for piece in self._observed if piece.node.name not in self._late]
        schedules = (
            self._sites(lasting, start),
            self._sites(observed, start),
            self._sites(passing, start, first_shown),
        )
        for step, drawn, seen, rest in zip(range(start, self.length), *schedules, strict=True):
            self._load(step, step == start)
            self._draw(drawn)
            self._weigh(seen, step)
            self._draw(rest)
            yield step

    def finish(self) -> None:
        """Draws the nodes without time that no step needs."""
        last, size = self.length - 1, self.cloud.size
        static = [piece for piece in self.pieces if not self._is_stepped(piece)]
        self._draw(piece.site(size) for piece in static if piece.node.name in self._late & self.lasting)
        self._weigh([piece.site(size) for piece in self._observed if piece.node.name in self._late], last)
        self._draw(piece.site(size) for piece in static if piece.node.name not in self.lasting)
        warn_of_lost_draws(self._at_random.lost)

    def _within(self, pieces: Iterable[Piece], start: int, stop: int) -> list[Piece]:
        ranges = ((piece, steps_of(self._plan.network, piece.node, self.length)) for piece in pieces)
        return [part for piece, step in ranges if (part := piece.within((start <= step) & (step < stop)))]

    def _sites(self, pieces: Sequence[Piece], start: int, first: int = 0) -> Iterator[list[Site]]:
        """For each step from `start`, in the pieces' order. Those that have no steps come with the first."""
        network, size = self._plan.network, self.cloud.size
        parts = {
            part: place
            for place, piece in enumerate(pieces)
            for part in (self._within([piece], max(start, first), self.length) if self._is_stepped(piece) else [piece])
        }
        stepped = [part for part in parts if self._is_stepped(part)]
        sites = sites_by_step(self._plan.known, Block(stepped), size) if stepped else iter(())
        by_step = groupby(sites, lambda site: site.codes[time_axis(network, site.piece.node) or 0].flat[0])
        pending, found = next(by_step, None), [part.site(size) for part in parts if part not in stepped]
        for step in range(start, self.length):
            if pending and pending[0] == step:
                found += pending[1]
                pending = next(by_step, None)
            yield sorted(found, key=lambda site: parts[site.piece])
            found = []

    def _load(self, step: int, is_first: bool) -> None:
        network, cloud = self._plan.network, self.cloud
        for name, array in self._given.items():
            axis = time_axis(network, network.nodes[name])
            if is_first if axis is None else step < array.shape[1 + axis]:
                values = array if axis is None else array[at_step(1 + axis, step)]
                values = values if cloud.rows is None else values[cloud.rows]
                self.evaluator.held(name, step)[...] = values.repeat(cloud.each, axis=0)

    def _draw(self, sites: Iterable[Site]) -> None:
        for site in sites:
            self.evaluator.write(site, values_at(self.evaluator, site, self._choose))

    def _chances(self, site: Site) -> np.ndarray:
        """By particle and cell. There is one particle if they are all alike."""
        piece = site.piece
        if piece.parents.isdisjoint(self.cloud.values):
            site = piece.site(1, site.cells)
        branches, value = resolve(self.evaluator, site), site.cells.read(self._plan.known.values[piece.node.name])[None]
        score = of_seen_entries if piece.event_axes and np.isnan(value).any() else log_chances
        logs = np.fmax(score(site, branches, value, density=compiled_density), -np.inf)
        return np.broadcast_to(logs, site.shape).reshape(site.shape[0], -1)

    def _weigh(self, sites: Sequence[Site], step: int) -> None:
        if not sites:
            return
        cloud = self.cloud
        logs, common = np.zeros((prod(self._series_shape), cloud.size)), np.zeros(cloud.groups)
        for site in sites:
            chances, node = self._chances(site), site.piece.node
            if node.name not in self._uncertain:
                common += chances[:: cloud.each].sum(axis=1)
            elif not self.series:
                logs[0] += chances.sum(axis=1)
            else:
                codes = [
                    np.broadcast_to(site.codes[node.axes.index(name)][0], site.cells.shape) for name in self.series
                ]
                members = np.ravel_multi_index(codes, self._series_shape).ravel()
                for member, column in zip(members.tolist(), chances.T, strict=True):
                    logs[member] += column
        self._resample(logs.reshape(len(logs), cloud.groups, cloud.each), common, sites, step)

    def _resample(self, logs: np.ndarray, common: np.ndarray, sites: Sequence[Site], step: int) -> None:
        """`logs` are by series, group and particle. `common` is what a group's particles have alike."""
        cloud, peaks = self.cloud, logs.max(axis=2)
        is_alive = np.isfinite(peaks).all(axis=0) & np.isfinite(common)
        if not is_alive.any():
            raise self._disagreement(sites)
        sources = np.arange(cloud.groups)
        if is_thinned := not is_alive.all():
            sources[~is_alive] = self._rng.choice(sources[is_alive], (~is_alive).sum())
            logs, peaks = logs[:, sources], peaks[:, sources]
            cloud.rows = sources if cloud.rows is None else cloud.rows[sources]
        weights = np.exp(np.subtract(logs, peaks[..., None], out=logs), out=logs)
        totals = weights.sum(axis=2)
        gains = common + (peaks + np.log(totals / cloud.each)).sum(axis=0)
        cloud.log_evidence = cloud.log_evidence + np.where(is_alive, gains, -np.inf)
        if not is_thinned and not any(site.piece.node.name in self._uncertain for site in sites):
            return
        effective = (totals**2 / np.einsum("sgp,sgp->sg", weights, weights)).mean(axis=1).min()
        if (effective := effective * min(cloud.groups, _WORTH_OF_A_GROUP)) < self.fewest:
            self.fewest, self.weakest_step = float(effective), step
        picks = systematic_picks(weights.reshape(-1, cloud.each), self._rng).reshape(weights.shape)
        picks = (picks + cloud.each * sources[:, None]).reshape(*self._series_shape, cloud.size)
        for name in cloud.values.keys() & (cloud.values if is_thinned else self._uncertain):
            cloud.values[name] = picked(cloud.values[name], self._plan.network.nodes[name].axes, self.series, picks)
        if cloud.founders is not None:
            cloud.founders = np.take_along_axis(cloud.founders, picks, axis=-1)
        self.on_resampling(picks)

    def _disagreement(self, sites: Sequence[Site]) -> DataError:
        """It names a cell that no particle can give, or else the first of those that none gives together."""
        hopeless = [(site, np.isneginf(self._chances(site)).all(axis=0)) for site in sites]
        site, cells = max(hopeless, key=lambda pair: pair[1].any())
        node, cell = site.piece.node, site.cell_at(cells.reshape(1, *site.cells.shape))[1]
        name = self._plan.frame.cell_name(node, cell)
        message = f"no particle agrees with {name}, which is impossible or very rare after what came before"
        hint = "check the data, or let the model allow for it"
        return DataError(message, self._plan.observations.place(node.name, cell), hint)
