"""Each target's marginal from the chances of a trellis' states, made when it is asked for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import Cells
from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.faults import invalid_cells, parameter_faults
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.temporal.markov_system import Layout
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import Draw, Point, Truncated, base_draw, leaves
from hydedsl.plan.trellis import Member, Trellis
from hydedsl.plan.windows import Window
from hydedsl.results.answer import MOMENTS, MOST_STATES, Marginal, cell_index, known_states, marginal, state_index
from hydedsl.results.mixtures import summary

_ENTRIES_AT_ONCE, _MOST_COUNTS, _NEGLIGIBLE = 2**21, 2**22, 1e-11

type Parts = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The weights, means and sds of a mixture of Normals and point masses, each by cell and part."""


def require_summaries(layout: Layout, names: Collection[str]) -> None:
    for name in (name for name in names if name not in layout.trellis.states):
        for leaf in (leaf for piece in layout.unknown.get(name, ()) for leaf in leaves(piece.law)):
            family = FAMILIES[draw.family] if (draw := base_draw(leaf)) else None
            is_count = family and family.discrete and not family.rank and isinstance(leaf, Draw | Truncated)
            if not (isinstance(leaf, Point) or is_count or (isinstance(leaf, Draw) and leaf.family == "Normal")):
                raise OutOfReach(f"the blank cells of `{name}` are neither discrete nor Normal", name)


def in_node_order(trellis: Trellis, name: str, array: np.ndarray) -> np.ndarray:
    """From series, step, the node's other axes and any more; to the node's axes and those."""
    array = array if trellis.links.is_timed(name) else array[:, -1]
    array, order = array.reshape((*trellis.panel, *array.shape[1:])), trellis.order(name)
    return array.transpose([*np.argsort(order), *range(len(order), array.ndim)])


class Marginals:
    """`chances` is by series, step and state. With `last_only` it has one step, and the marginals have no time."""

    def __init__(self, layout: Layout, names: Collection[str], chances: np.ndarray, last_only: bool = False) -> None:
        self._layout, self._trellis, self._known = layout, layout.trellis, layout.trellis.links.known
        self._names, self._last_only = names, last_only
        self._chances = np.broadcast_to(chances, (len(chances), self._trellis.steps, chances.shape[2]))
        self._found: dict[str, Marginal] = {}

    def __call__(self, name: str) -> Marginal:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._found:
            self._found[name] = self._marginal(name)
        return self._found[name].copy(deep=False)

    def _marginal(self, name: str) -> Marginal:
        node, frame, time = self._known.network.nodes[name], self._known.frame, self._trellis.links.time
        states, table = self._of_hidden(name) if name in self._trellis.states else self._of_other(name)
        if time in node.axes and self._last_only:
            table = table.take(-1, axis=node.axes.index(time))
            node = replace(node, axes=tuple(axis for axis in node.axes if axis != time))
        if states is not None and known_states(node, frame) is None and self._trellis.links.is_timed(name):
            occurs = (table[frame.exists(node)] > 0).reshape(-1, len(states)).any(axis=0)
            states, table = states[occurs], table[..., occurs]
        columns = MOMENTS if states is None else state_index(node, frame, states)
        if not node.axes or frame.is_ragged(node.axes):
            return marginal(node, frame, columns, np.array(table))
        return pd.DataFrame(table.reshape(-1, len(columns)), cell_index(node, frame), columns, copy=False)

    def _of_members(self, members: Sequence[Member]) -> np.ndarray:
        """By series, step and combination."""
        trellis, (series, steps, _) = self._trellis, self._chances.shape
        if list(members) == trellis.held:
            return self._chances
        sizes, order = [trellis.size([member]) for member in trellis.held], [trellis.held.index(m) for m in members]
        table = np.moveaxis(
            self._chances.reshape(series * steps, *sizes), [1 + at for at in order], range(1, 1 + len(order))
        )
        return table.sum(axis=tuple(range(1 + len(order), table.ndim))).reshape(series, steps, -1)

    def _of_hidden(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        trellis, states, table = self._trellis, self._trellis.states[name], self._of_members([(name, 0)])
        if entries := trellis.entries(name):
            picks = trellis.values((name, 0), [(name, 0)])[..., None] == states
            table = (table @ picks.reshape(len(picks), -1)).reshape((*table.shape[:2], *entries, len(states)))
        return states, in_node_order(trellis, name, table)

    def _of_other(self, name: str) -> tuple[np.ndarray | None, np.ndarray]:
        """The states and their chances, or None and the moments."""
        node, values = self._known.network.nodes[name], self._known.values[name]
        pieces, flat = self._layout.unknown.get(name, ()), values.reshape(-1)
        given = np.flatnonzero(~np.isnan(flat))
        found = [(given, (np.ones((len(given), 1)), flat[given, None], np.zeros((len(given), 1))))]
        found += [each for piece in pieces for each in self._mixtures(piece)]
        states = known_states(node, self._known.frame)
        if states is None and (node.finite or (pieces and not any(piece.is_random for piece in pieces))):
            states = np.unique(np.concatenate([means[weights > 0] for _, (weights, means, _) in found]))
            states = states[~np.isnan(states)] if len(states) <= MOST_STATES else None
        table = np.full((values.size, len(MOMENTS if states is None else states)), np.nan)
        for cells, parts in found:
            table[cells] = summary(*parts) if states is None else _by_state(states, *parts[:2])
        return states, table.reshape((*values.shape, table.shape[1]))

    def _mixtures(self, piece: Piece) -> Iterator[tuple[np.ndarray, Parts]]:
        """A few cells at a time, as places in the node's flattened array."""
        trellis, links, axes = self._trellis, self._trellis.links, piece.node.axes
        members, count = links.members.get(piece, []), prod(piece.cells.shape)
        chances = self._of_members(members).reshape((*trellis.panel, trellis.steps, -1)) if members else None
        size = max(1, _ENTRIES_AT_ONCE // (16 * trellis.size(members)))
        for start in range(0, count, size):
            cells = piece.cells.at(np.arange(start, min(count, start + size)))
            codes = [np.broadcast_to(index, cells.shape) for index in cells.indices]
            home = [codes[axes.index(axis)] if axis in axes else -1 for axis in (*links.series, links.time)]
            weights = np.broadcast_to(
                1.0 if chances is None else chances[tuple(home)], (*cells.shape, trellis.size(members))
            )
            places = np.ravel_multi_index(codes, piece.mask.shape) if codes else np.zeros(1, np.intp)
            yield places, self._parts(piece, cells, weights)

    def _parts(self, piece: Piece, cells: Cells, weights: np.ndarray) -> Parts:
        window, parts = Window(self._known, self._trellis, piece, cells), []
        site = window.site
        for place, branch in enumerate(window.branches()):
            law, taken = branch.outcome, np.broadcast_to(1.0 if branch.taken is None else branch.taken, site.shape).T
            share = weights * (taken != 0)
            if not isinstance(law, Distribution):
                parts.append((share, np.broadcast_to(law, site.shape).T + 0 * taken, np.zeros(share.shape)))
                continue
            if (undefined := (invalid_cells(site, law).T | np.isnan(taken)) & (share > 0)).any():
                for fault in parameter_faults(site, Branch(law, undefined.T), np.isnan):
                    cell = self._known.frame.cell_name(piece.node, fault.cell)
                    raise InferenceError(
                        f"{cell} is undefined for some values of its parents: {fault.words}", piece.law.span
                    )
                # It lacks an input.
                parts.append((share * undefined, np.full(share.shape, np.nan), np.zeros(share.shape)))
                if not (share := share * ~undefined).any():
                    continue
            if law.family.discrete:
                parts.append(self._counts(piece, cells, place, law, share))
            else:
                standard = law.family.standard_form(law.parameters)
                mu, sigma = (np.broadcast_to(standard[key], site.shape).T for key in ("mu", "sigma"))
                parts.append((share, mu, sigma))
        shares, means, sds = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        return shares, means, sds

    def _counts(self, piece: Piece, cells: Cells, place: int, law: Distribution, weights: np.ndarray) -> Parts:
        """Over all the values of a discrete branch, or so many that the others are negligible."""
        lower, upper = law.bounds()
        least, most = np.ceil(np.nanmin(lower)), np.floor(np.nanmax(upper))
        if (states := known_states(piece.node, self._known.frame)) is not None:
            least, most = 0, len(states) - 1
        found: list[np.ndarray] = []
        done, left = 0, weights.sum(axis=1)
        while least + done <= most and (most < np.inf or left.max() > _NEGLIGIBLE):
            if done * len(weights) > 16 * _MOST_COUNTS or done > _MOST_COUNTS:
                hint = 'leave it out of the targets, or use `method="particles"`'
                raise InferenceError(f"`{piece.node.name}` has too many values to list", piece.law.span, hint)
            count = int(min(most - least + 1 - done, max(64, done), max(1, _ENTRIES_AT_ONCE // weights.size)))
            window = Window(self._known, self._trellis, piece, cells, repeats=count)
            values = np.tile(least + done + np.arange(count), weights.shape[1])[:, None]
            logs = log_chances(window.site, [replace(window.branches()[place], taken=None)], values)
            chances = np.nan_to_num(np.exp(np.broadcast_to(logs, window.site.shape)))
            found.append(np.einsum("ic,cvi->iv", weights, chances.reshape(-1, count, len(weights))))
            done, left = done + count, left - found[-1].sum(axis=1)
        shares = np.concatenate([np.zeros((len(weights), 0)), *found], axis=1)
        return shares, np.broadcast_to(least + np.arange(done), shares.shape), np.zeros(shares.shape)


def _by_state(states: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    rows = np.arange(len(weights))[:, None] * len(states)
    places = rows + np.searchsorted(states, values).clip(max=len(states) - 1)
    table = np.bincount(places.ravel(), weights.ravel(), rows.size * len(states)).reshape(-1, len(states))
    return np.where((np.isnan(values) & (weights > 0)).any(axis=1, keepdims=True), np.nan, table)
