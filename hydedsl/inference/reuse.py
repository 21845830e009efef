"""Carries a fit over to a frame that may have other labels: which draws are kept, and which reductions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from hydedsl.data import Observations, observations_on
from hydedsl.errors import DataError, InferenceError, listing
from hydedsl.evaluate.cells import pad, ramp
from hydedsl.evaluate.expressions import Evaluator, Fixed, Scope
from hydedsl.evaluate.pieces import Piece, cells_in, line_pieces
from hydedsl.inference.question import default_targets
from hydedsl.network.expressions import Lag, Over, Position, Reduce, Ref, Term, children, references, walk
from hydedsl.network.frame import Frame, codes_in
from hydedsl.network.labels import label_text
from hydedsl.network.network import Network, reachable
from hydedsl.plan.needs import descendants
from hydedsl.plan.settling import settle
from hydedsl.results.stored import Fit


@dataclass(frozen=True)
class Reuse:
    """`inherited` are the dimensions of which the new data says nothing, so that they are the fit's own."""

    fit: Fit
    observations: Observations
    inherited: frozenset[str] = frozenset()
    _codes: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @cached_property
    def is_same_data(self) -> bool:
        """Whether the data is the fitted data, but for observed nodes that it leaves out."""
        old, new = self.fit, self.observations
        return all(
            np.array_equal(old.frame.labels.get(n, ()), labels) for n, labels in new.frame.labels.items()
        ) and all(
            name in old.values and np.array_equal(old.values[name], array, equal_nan=True)
            for name, array in new.values.items()
        )

    @cached_property
    def _rows(self) -> set[str]:
        """The counted dimensions along which other data brings other cases: an observed node's first, and its aliases.

        The rest, such as the columns of a matrix of predictors, are the fit's own if they are as long.
        """
        network, old, new = self.fit.network, self.fit.frame, self.observations.frame
        counted = old.counted | new.counted
        rows = {name for name in counted if len(old.labels.get(name, ())) != len(new.labels.get(name, ()))}
        for node in (network.nodes[name] for name in self.fit.values):
            for line in node.lines:
                plate = [axis for place, axis in enumerate(node.axes) if place not in line.vector_axes]
                rows.update([axis for axis in plate or node.axes if axis in counted][:1])
        roots = {name: network.dimensions[name].alias_of or name for name in counted}
        return {name for name, root in roots.items() if root in map(roots.get, rows)} - self.inherited

    def _old_codes(self, dimension: str) -> np.ndarray:
        """Each label's code in the fit, or -1 if it is new. Counted rows are told apart by nothing but their data."""
        old, new = self.fit.frame, self.observations.frame
        if dimension not in self._codes:
            is_new = dimension not in old.labels or (dimension in self._rows and not self.is_same_data)
            labels = new.labels[dimension]
            self._codes[dimension] = np.full(len(labels), -1) if is_new else codes_in(labels, old.labels[dimension])
        return self._codes[dimension]

    def refuse_late_start(self, afresh: Collection[str] = ()) -> None:
        """A fitted series that lost its early steps would begin again from its `first` line, not carry on."""
        network, old = self.fit.network, self.fit.frame
        for name, node in ((name, node) for name, node in network.nodes.items() if name not in afresh):
            lagged = {term.dimension for line in node.lines for term in walk(line.law) if isinstance(term, Lag)}
            for time in lagged.intersection(node.axes, old.labels) - old.counted - self.observations.frame.counted:
                first, fitted_first = self.observations.frame.labels[time][:1], old.labels[time][:1]
                is_fitted_series = all((self._old_codes(axis) >= 0).any() for axis in node.axes if axis != time)
                is_late = self._old_codes(time)[0] > 0 or (
                    first.dtype.kind in "iufM" and first.dtype.kind == fitted_first.dtype.kind and first > fitted_first
                )
                if is_late and is_fitted_series and name in reachable(network.graph, network.graph.successors(name)):
                    start, fitted_start = (label_text(labels.tolist()[0]) for labels in (first, fitted_first))
                    raise DataError(
                        f"`{name}` was fitted from `{time}` {fitted_start}, and would begin afresh at {start}",
                        hint="to carry the series on, give the fitted steps and then the new ones",
                    )

    def refuse_partial_pools(self) -> None:
        """`mean(a)` over some of the fitted groups is not what the parameters were fitted with."""
        old, new = self.fit.frame.labels, self.observations.frame.labels
        for name in sorted(pooled_dimensions(self.fit).intersection(old, new)):
            if len(lacking := old[name][codes_in(old[name], new[name]) < 0]):
                message = f"the model reads all labels of `{name}` together, but this data lacks some that were fitted"
                labels = listing(map(label_text, lacking.tolist()))
                raise DataError(f"{message}: {labels}", hint=f"declare them all in the model: `dim {name} = {{...}}`")

    def carried(self, array: np.ndarray, dimensions: Sequence[str], front: int = 0) -> np.ndarray:
        """An array of the fit on the new labels, with NaN at those that it lacks. They start at axis `front`."""
        for axis, codes in enumerate(map(self._old_codes, dimensions), front):
            if not np.array_equal(codes, np.arange(array.shape[axis])):
                array = np.where(pad(codes, array.ndim - axis) >= 0, array.take(codes, axis), np.nan)
        return array

    def affected_by(self, do: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Masks of the cells that are set by force, and of their descendants."""
        forced = {name: ~np.isnan(array) for name, array in do.items()}
        return descendants(self.fit.network, self.observations, forced) if do else {}

    def kept_cells(self, redrawn: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Masks of the cells that the fit sampled, that are random here too and not masked as `redrawn`."""
        kept = {}
        for name, sampled in self.fit.sampled.items():
            node = self.fit.network.nodes[name]
            if (mask := (self.carried(sampled, node.axes) > 0) & ~redrawn.get(name, np.array(False))).any():
                pieces = line_pieces(node, self.observations.lines[name]) if node.lines else ()
                kept[name] = mask & cells_in(piece for piece in pieces if piece.is_random)
        return {name: mask for name, mask in kept.items() if mask.any()}

    def kept_draws(self, redrawn: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The draws of those cells, with NaN in the others."""
        kept = Kept(self, self.kept_cells(redrawn))
        return {name: kept.draws(name, slice(None)) for name in kept.cells}

    def fixed_reductions(self) -> Fixed:
        if any(axis not in self.fit.frame.labels for axis in self.observations.frame.labels):
            return {}
        fitted = fitted_reductions(self.fit.network, self.fit.frame, self.fit.values)
        return {term: (free, self.carried(value, free)) for term, (free, value) in fitted.items()}


@dataclass(frozen=True)
class Kept:
    """The `cells` that keep their draws. A node's are read when they are first needed."""

    reuse: Reuse
    cells: Mapping[str, np.ndarray]
    only: Mapping[str, np.ndarray] = field(default_factory=dict)  # The codes that are left of some dimensions.
    _fitted: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def count(self) -> int:
        return prod(self.reuse.fit.layout)

    def draws(self, name: str, which: slice | np.ndarray) -> np.ndarray:
        """Some of a node's draws, on the new labels, with NaN in the cells that are not kept."""
        fit, mask = self.reuse.fit, self.cells[name]
        node = fit.network.nodes[name]
        if name not in self._fitted:
            self._fitted[name] = fit.draws(node, self.reuse.observations.frame)
        draws = at_codes(self.reuse.carried(self._fitted[name][which], node.axes, front=1), ("", *node.axes), self.only)
        return draws if mask.all() else np.where(mask, draws, np.nan)

    def at(self, dimension: str, codes: np.ndarray) -> "Kept":
        nodes, only = self.reuse.fit.network.nodes, self.only[dimension][codes] if dimension in self.only else codes
        cells = {name: at_codes(mask, nodes[name].axes, {dimension: codes}) for name, mask in self.cells.items()}
        return replace(self, cells=cells, only={**self.only, dimension: only})

    def whole_draws(self, name: str, which: np.ndarray) -> np.ndarray:
        """The same, where a kept cell that has no value cannot be drawn instead."""
        draws = self.draws(name, which)
        if (np.isnan(draws) & self.cells[name]).any():
            message = f"some of the posterior's draws of `{name}` are blank, or have labels that this data lacks"
            raise InferenceError(message, self.reuse.fit.network.nodes[name].span, "declare its labels in the model")
        return draws


def fitted_reductions(network: Network, frame: Frame, values: Mapping[str, np.ndarray]) -> Fixed:
    """The values of reductions of the data, such as `mean(x)`. A sum within each row is no such thing."""
    lines = [line for node in network.nodes.values() for line in node.lines]
    if not (reductions := [(term, free) for line in lines for term, free in _reductions(line.law)]):
        return {}
    settled = settle(network, observations_on(network, frame, values))
    observed = [network.nodes[name] for name in values if network.nodes[name].lines]
    rows = {axis for node in observed for axis in node.axes}
    constant = settled.nodes - {node.name for node in observed}
    return {
        term: (free, _evaluated(settled.known, term, free))
        for term, free in reductions
        if all(ref.node in constant for ref in references(term))
        and (rows.isdisjoint(free) or (not rows.isdisjoint(term.over) and _is_column_wise(frame, term, free)))
    }


def reductions_of(network: Network, observations: Observations) -> Fixed:
    """The values of the data's reductions over the time, such as `mean(x)`."""
    settled, time = settle(network, observations), network.time and network.time.name
    constant = settled.nodes - set(default_targets(network))
    return {
        term: (free, _evaluated(settled.known, term, free))
        for node in network.nodes.values()
        for term, free in _reductions(node)
        if time not in free and all(ref.node in constant for ref in references(term))
    }


def at_codes(array: np.ndarray, dimensions: Sequence[str], codes: Mapping[str, np.ndarray]) -> np.ndarray:
    for axis, dimension in enumerate(dimensions):
        array = array.take(codes[dimension], axis) if dimension in codes else array
    return array


def with_reduced_data(network: Network, observations: Observations, fixed: Fixed) -> dict[str, np.ndarray]:
    """The values, with a blank `y` if only `mean(observed(y))` reads it, which keeps its fitted value."""
    reduced = [network.nodes[ref.node] for term in fixed for ref in walk(term) if isinstance(ref, Ref) and ref.data]
    return {node.name: np.full(observations.frame.shape(node), np.nan) for node in reduced} | dict(observations.values)


def pooled_dimensions(fit: Fit) -> set[str]:
    """Those along which the fitted data reads all of a latent node at once, as in `a[county[i]] - mean(a)`."""
    nodes, graph, found = fit.network.nodes, fit.network.graph, set()
    latent = reachable(graph, fit.sampled.keys() - fit.values.keys()) - fit.values.keys()
    for node in map(nodes.__getitem__, reachable(graph.reverse(copy=False), fit.values)):
        for line in node.lines if node.name in latent else ():
            found |= {node.axes[axis] for axis in Piece(node, line.law, line.vector_axes, np.array(True)).event_axes}
        for term in walk(node):
            if isinstance(term, Ref) and term.node in latent:
                found |= {axis for axis, index in zip(nodes[term.node].axes, term.indices, strict=True) if not index}
            elif isinstance(term, Reduce | Over):
                axes = {axis for ref in references(term) if ref.node in latent for axis in nodes[ref.node].axes}
                found |= axes.intersection(term.over if isinstance(term, Reduce) else [term.dimension])
    return {name for name in found - fit.frame.counted if not fit.network.dimensions[name].is_time}


def _is_column_wise(frame: Frame, term: Reduce, free: Sequence[str]) -> bool:
    """In a table by rows and columns, whether a reduction runs down the longer side."""
    lengths = {name: len(labels) for name, labels in frame.labels.items()}
    return max(lengths[name] for name in term.over) > max(lengths[name] for name in free)


def _evaluated(known: Evaluator, term: Reduce, free: Sequence[str]) -> np.ndarray:
    shape = [len(known.frame.labels[name]) for name in free]
    value = known(term, Scope({name: ramp(shape[axis], axis, len(free)) for axis, name in enumerate(free)}, len(free)))
    return np.broadcast_to(value, (*shape, *value.shape[len(free) :]))


def _reductions(term: Term) -> Iterator[tuple[Reduce, tuple[str, ...]]]:
    if isinstance(term, Reduce):
        yield term, tuple(sorted(_free_dimensions(term)))
    for child in children(term):
        yield from _reductions(child)


def _free_dimensions(term: Term) -> set[str]:
    inner = set().union(*map(_free_dimensions, children(term)))
    match term:
        case Position(dimension) | Lag(dimension):
            return inner | {dimension}
        case Over(dimension):
            return inner - {dimension}
        case Reduce():
            return inner - set(term.over)
    return inner
