"""A linear-Gaussian chain as the tables of the Kalman kernels."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from hydedsl.evaluate.cells import compact
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import Piece
from hydedsl.kernels.kalman_steps import HEADER, SD, VALUE, room_for
from hydedsl.network.arrays import Array, is_symbolic, shape_of
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.network import Node
from hydedsl.plan.equations import Equation, Layout, Unfit

_MOST_SLOTS, _MOST_CODES, _MOST_ROOM = 5000, 20_000_000, 200_000_000
_CONSTANTS = np.arange(2.0)
_GIVEN, _KEPT, _EQUATIONS = range(3)
"""What a cell follows: its known value; its value a step before, if it has no time; or an equation, from here on."""


class Tables(NamedTuple):
    """A kernel's settings, but for the last of the header; its inputs; and how many numbers it needs to work in.

    The first `smooth` inputs are symbolic.
    """

    settings: np.ndarray
    inputs: list[Array]
    smooth: int
    room: int

    def asking(self, *last: int) -> np.ndarray:
        settings = self.settings.copy()
        settings[HEADER - 4 : HEADER - 4 + len(last)] = last
        return settings


class Recurrence:
    """`carried` are the keys of the cells that one step hands to the next, by their lags as that one reads them.

    `places` says where each member lies among the `cells` that the smoother gives from `first_result` on.
    A draw takes `shocks` standard normals a step, and `normals` in all.
    """

    def __init__(self, layout: Layout, equations: Sequence[Equation], depths: Mapping[str, int], most: int) -> None:
        if layout.count > _MOST_SLOTS:
            raise Unfit(f"a step has {layout.count:,} linked cells")
        self.layout, self.equations = layout, equations
        members = [node for node in layout.nodes if node.name in layout.members]
        depth = np.zeros(layout.count, np.int64)
        for node in members:
            depth[layout.slots[node.name]] = depths.get(node.name, 0) if layout.time in node.axes else 1
        same_step = nx.empty_graph(layout.count, nx.DiGraph)
        for equation in equations:
            for entry, terms in equation.terms.items():
                for key, _, _ in terms:
                    lag, slot = divmod(key, layout.count)
                    depth[slot] = max(depth[slot], lag)
                    if not lag:
                        same_step.add_edge(slot, layout.slots[equation.piece.node.name][entry])
        count = int(depth.sum())
        if count > most or layout.steps * count**2 > _MOST_ROOM:
            raise Unfit(f"each step hands {count:,} hidden cells to the next")
        try:
            self._order = list(nx.lexicographical_topological_sort(same_step))
        except nx.NetworkXUnfeasible:
            raise Unfit("its cells do not have the same order in every step") from None
        self.carried = sorted(lag * layout.count + s for s, n in enumerate(depth.tolist()) for lag in range(1, n + 1))
        self._held = [slot for slot in self._order if depth[slot] or same_step.out_degree(slot)]
        self._rows = {key: row for row, key in enumerate([*self.carried, *self._held], count)}
        ends = np.cumsum([0, *(prod(layout.known.frame.shape(node)) for node in members)]).tolist()
        self.places = {node.name: slice(*ends[place : place + 2]) for place, node in enumerate(members)}
        self.cells: int = ends[-1]
        random = {e.piece.node.name for e in equations if e.piece.is_random}
        self.shocks = max(1, sum(len(layout.slots[name]) for name in random if name in layout.members))
        self.normals = prod(layout.series) * (layout.steps * self.shocks + count)
        self.first_result = 2 + prod(layout.series) * count * (count + 1)
        self._codes = {node.name: self._codes_of(node) for node in layout.nodes}
        self._runs = self._find_runs(trim=not depths)

    def knowing(self, known: Evaluator, alters: Callable[[Piece], bool]) -> "Recurrence | None":
        """For other numbers in the same cells, unless they give it more terms. `alters` says which laws read them."""
        other = copy(self)
        other.layout = replace(self.layout, known=known)
        found = [each.knowing(other.layout) if alters(each.source) else each for each in self.equations]
        other.equations = list(filter(None, found))
        return other if all(found) else None

    def _codes_of(self, node: Node) -> np.ndarray:
        """By series, step and entry: twice what the cell follows, plus 1 if it is observed."""
        codes = np.full(
            self.layout.known.frame.shape(node), 2 * _GIVEN, np.int16 if len(self.equations) < 2**13 else int
        )
        is_seen = ~np.isnan(self.layout.known.values[node.name])
        for number, equation in enumerate(self.equations, _EQUATIONS):
            if equation.piece.node.name == node.name:
                np.copyto(codes, is_seen + codes.dtype.type(2 * number), where=equation.piece.mask)
        return self.by_series(node, codes)

    def by_series(self, node: Node, array: np.ndarray) -> np.ndarray:
        """A node's array by series, step and entry. Without time, it has one step."""
        layout = self.layout
        order = [node.axes.index(name) for name in (*layout.panel, layout.time) if name in node.axes]
        array = array.transpose([*order, *layout.entry_axes(node)])
        return array.reshape(prod(layout.series), -1, len(layout.slots[node.name]))

    def _find_runs(self, trim: bool) -> np.ndarray:
        """The series, start and stop of each run of steps whose cells follow the same rules."""
        layout, frame = self.layout, self.layout.known.frame
        begins = np.zeros((prod(layout.series), layout.steps), bool)
        begins[:, 0] = True
        exists = np.zeros_like(begins)
        for node in layout.nodes:
            codes = self._codes[node.name]
            if layout.time not in node.axes:
                begins[:, 1:2] = True
            for entry in range(codes.shape[2]) if layout.time in node.axes else ():
                begins[:, 1:] |= codes[:, 1:, entry] != codes[:, :-1, entry]
            exists |= (
                self.by_series(node, frame.exists(node)).any(axis=2) if trim and frame.is_ragged(node.axes) else True
            )
        begins[:, 1:] |= exists[:, 1:] != exists[:, :-1]
        if np.count_nonzero(begins) * layout.count > _MOST_CODES:
            raise Unfit("its steps differ in too many ways")
        series, start = np.nonzero(begins)
        stop = np.append(start[1:], 0)
        runs = np.column_stack([series, start, np.where(stop > 0, stop, layout.steps)])
        # Steps between the series of one system must still be gone through.
        is_inside = np.logical_or.accumulate(exists, 1) & np.logical_or.accumulate(exists[:, ::-1], 1)[:, ::-1]
        return runs[is_inside[series, start]]

    def _values(self, name: str, finite: bool) -> np.ndarray:
        """A node's known cells, on the scale on which they are Gaussian, after a new first axis."""
        values = compact(self.layout.known.values[name])[None]
        values = FUNCTIONS["log"](values) if name in self.layout.logged else values
        return np.where(np.isnan(self.layout.known.values[name]), 0.0, values) if finite else values

    @property
    def is_scalar(self) -> bool:
        """Whether a step is one hidden cell, which reads its last value, and then one reading of it."""
        layout, state = self.layout, self._order[0]
        if layout.count != 2 or self._held != [state] or self.carried != [state + layout.count]:
            return False
        for equation in self.equations:
            name = equation.piece.node.name
            for entry, terms in equation.terms.items():
                if layout.slots[name][entry] == state:
                    if (self._codes[name][..., entry] % 2).any():
                        return False
                elif any(key != state for key, _, _ in terms):
                    return False
        return True

    def log_slope(self, first_step: int = 0) -> float:
        """What taking logarithms of observed cells adds to their log density."""
        total = 0.0
        for node in self.layout.nodes:
            if node.name in self.layout.logged:
                values = self.by_series(node, self.layout.known.values[node.name])[:, first_step:]
                total -= np.log(values[self._codes[node.name][:, first_step:] % 2 > 0]).sum()
        return float(total)

    def tables(
        self, evaluator: Evaluator | None = None, start: np.ndarray | None = None, like: Tables | None = None
    ) -> Tables:
        """With an `evaluator`, of its parameters. From a `start`, which is a belief, for the last step alone.

        Tables `like` them, for other numbers, lend their settings.
        """
        layout, count, runs = self.layout, len(self.carried), self._runs
        if start is None:
            # What lies before the first step is not known, but NaN would spoil the slope of a weight that is 0.
            before = np.zeros((*[1] * len(layout.panel), count, count + 1))
            before[..., 0] = 0 if evaluator else np.nan
        else:
            before = start.reshape((*layout.series, count, count + 1))
        found = [e.numbers(evaluator) if evaluator else e.known_numbers for e in self.equations]
        values = {node.name: self._values(node.name, finite=bool(evaluator)) for node in layout.nodes}
        arrays = (*(a for numbers in found for a in numbers if a is not None), *values.values(), _CONSTANTS, before)
        inputs = sorted({id(a): a for a in arrays}.values(), key=lambda a: not is_symbolic(a))
        if like and [a.shape for a in inputs] == [a.shape for a in like.inputs]:
            return like._replace(inputs=inputs)
        if start is not None:
            runs = np.column_stack(np.broadcast_arrays(np.arange(len(start)), layout.steps - 1, layout.steps))
        book = _Book(layout, inputs, before)
        codes, slots = np.zeros((len(runs), layout.count)), np.zeros((layout.count, 3))
        varies = np.zeros(len(runs), bool)
        for node in layout.nodes:
            if layout.time in node.axes:
                own = self._codes[node.name][runs[:, 0], runs[:, 1]]
            else:
                later = 2 * (_KEPT if node.name in layout.members else _GIVEN)
                own = np.where((runs[:, 1:2] == 0) & (start is None), self._codes[node.name][runs[:, 0], 0], later)
            for entry, slot in enumerate(layout.slots[node.name]):
                value, kinds = book.number(values[node.name], node, entry), own[:, entry] // 2
                rules, changing = np.zeros((2, _EQUATIONS + len(found)), np.int64)
                for kind in np.flatnonzero(np.bincount(kinds)).tolist():
                    numbers, is_random = [value if kind == _GIVEN else book.zero, book.zero, value], False
                    if kind == _KEPT:
                        numbers.append([self._rows[slot + layout.count], *book.one[1:]])
                    elif kind != _GIVEN:
                        offset, sd, *weights = found[kind - _EQUATIONS]
                        numbers[0], is_random = book.number(offset, node, entry), sd is not None
                        numbers[SD] = book.number(sd, node, entry) if is_random else book.zero
                        for key, is_sibling, place in self.equations[kind - _EQUATIONS].terms[entry]:
                            numbers.append(book.number(weights[is_sibling], node, entry, place, self._rows[key]))
                    rules[kind] = book.rule(numbers, is_random)
                    changing[kind] = any(number[2] for number in (numbers[SD], *numbers[VALUE + 1 :]))
                codes[:, slot] = 2 * rules[kinds] + own[:, entry] % 2
                varies |= changing[kinds] > 0
                slots[slot, 1:] = slot in self._rows, book.result(node, entry, self.places.get(node.name))
        slots = slots[self._order]
        slots[:, 0] = 2 * count + np.cumsum(slots[:, 1]) - slots[:, 1]
        sizes = [layout.steps, count, 2 * count + len(self._held), count + len(self._held), len(layout.panel)]
        sizes += [layout.count, len(book.rules), len(book.numbers), len(runs), book.zero[1]]
        sources = [self._rows[key - layout.count] for key in self.carried]
        parts: list[Any] = [
            sizes,
            np.zeros(HEADER - len(sizes)),
            layout.series,
            sources,
            range(count),
            slots,
            book.rules,
        ]
        parts += [book.numbers, np.column_stack([runs, varies, codes[:, self._order]])]
        settings = np.concatenate(parts, axis=None, dtype=np.float64)
        return Tables(settings, inputs, sum(map(is_symbolic, inputs)), room_for(settings))


class _Book:
    """Lays arrays end to end, and lists the numbers in them that rules use."""

    def __init__(self, layout: Layout, inputs: Sequence[Array], before: np.ndarray) -> None:
        self._layout = layout
        starts = np.cumsum([0, *(prod(shape_of(array)) for array in inputs)]).tolist()
        self._starts = dict(zip(map(id, inputs), starts, strict=False))
        still = [0] * len(layout.panel)
        self.zero, self.one = ([0, self._starts[id(_CONSTANTS)] + place, 0, *still] for place in range(2))
        self.numbers = [[0, self._starts[id(before)], 0, *_strides(before.shape)[:-2]]]
        self.rules: list[list[int]] = []

    def number(self, array: Array, node: Node, entry: int, place: int = 0, row: int = 0) -> list[int]:
        """The row that it weights, its address and its strides. The array has one axis before the node's."""
        first, *strides = _strides(shape_of(array))
        return [row, *self._path(node, entry, self._starts[id(array)] + first * place, strides)]

    def _path(self, node: Node, entry: int, address: int, strides: Sequence[int]) -> list[int]:
        layout = self._layout
        for axis, length in zip(layout.entry_axes(node)[::-1], layout.entry_shape(node)[::-1], strict=True):
            entry, code = divmod(entry, length)
            address += code * strides[axis]
        along = dict(zip(node.axes, strides, strict=True))
        return [address, *(along.get(name, 0) for name in (layout.time, *layout.panel))]

    def rule(self, numbers: list[list[int]], is_random: bool) -> int:
        self.rules.append([len(self.numbers), len(self.numbers) + len(numbers), is_random])
        self.numbers += numbers
        return len(self.rules) - 1

    def result(self, node: Node, entry: int, place: slice | None) -> int:
        """The number that says where a slot's results go, if it has any."""
        if place is None:
            return -1
        self.numbers.append([0, *self._path(node, entry, place.start, _strides(self._layout.known.frame.shape(node)))])
        return len(self.numbers) - 1


def _strides(shape: Sequence[int]) -> list[int]:
    """0 along an axis that is broadcast."""
    return [prod(shape[axis + 1 :]) * (length > 1) for axis, length in enumerate(shape)]
