"""Entries to arrays in their nodes' full shapes, and the way back from a cell to where it was given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hydedsl.data.dimensions import codes_of
from hydedsl.data.entries import By, Entry, Key
from hydedsl.data.labels import BLANK
from hydedsl.data.needs import Needs
from hydedsl.data.table import Column, first_true
from hydedsl.errors import DataError
from hydedsl.evaluate.cells import ramp
from hydedsl.evaluate.counting import as_run
from hydedsl.network.frame import Frame
from hydedsl.network.network import Node


@dataclass(frozen=True, eq=False)
class Placed:
    """A column's values, and for each axis of their node codes that broadcast against them."""

    column: Column
    values: np.ndarray
    codes: tuple[np.ndarray, ...]

    def positions(self, cell: Sequence[int]) -> np.ndarray:
        """Where in the column a cell is given."""
        hits = np.ones(self.values.shape, dtype=bool)
        for codes, code in zip(self.codes, cell, strict=True):
            hits = hits & (codes == code)
        return np.broadcast_to(np.arange(self.values.size).reshape(self.values.shape), hits.shape)[hits]


def mentions(parts: Sequence[Placed], cell: Sequence[int]) -> list[tuple[Column, int, float]]:
    """Each column and position that gives a cell another value, first to last, and then one that leaves it blank."""
    found = []
    for part in parts:
        positions = part.positions(cell)
        values, firsts = np.unique(part.values.ravel()[positions], return_index=True)
        found += [(part.column, int(positions[firsts[at]]), float(values[at])) for at in np.argsort(firsts)]
    return sorted(found, key=lambda mention: np.isnan(mention[2]))


def place_entries(needs: Needs, frame: Frame, entries: Sequence[Entry]) -> dict[str, list[Placed]]:
    codes: dict[Key, np.ndarray] = {}

    def final(key: Key) -> np.ndarray:
        if key not in codes:
            codes[key] = codes_of(needs, key, frame.labels[key.dimension])
        return codes[key]

    placed: dict[str, list[Placed]] = {}
    for entry in entries:
        values = entry.values
        if entry.states is not None:
            values = np.where(np.isnan(values), np.nan, final(entry.states).reshape(values.shape))
        part = Placed(entry.column, values, entry.aligned([final(key) for key in entry.keys]))
        _refuse_blank_labels(entry, part)
        if needs.frame is not None:
            _refuse_outside_series(frame, entry, part)
        placed.setdefault(entry.node.name, []).append(part)
    return placed


def _refuse_blank_labels(entry: Entry, part: Placed) -> None:
    for axis, key, codes in zip(entry.node.axes, entry.keys, part.codes, strict=True):
        if (
            not as_run(codes)
            and codes.min(initial=0) == BLANK
            and (lost := (codes == BLANK) & ~np.isnan(part.values)).any()
        ):
            position = np.broadcast_to(np.arange(codes.size).reshape(codes.shape), lost.shape)[lost][0]
            shown = key.column.shown(position)
            hint = "fill it in on every row" if shown == "a blank" else f"if {shown} is a label, declare the labels"
            message = f"there is a value for `{entry.node.name}`, but its `{axis}` is missing"
            raise DataError(message, key.column.place(position), hint)


def _refuse_outside_series(frame: Frame, entry: Entry, part: Placed) -> None:
    """Only a frame that was fixed beforehand can have series that end before the data does."""
    if frame.is_ragged(entry.node.axes) and all(key.by is not By.SPREAD for key in entry.keys):
        outside = ~frame.exists(entry.node)[part.codes] & ~np.isnan(part.values)
        if outside.any():
            position = first_true(outside)
            cell = [np.broadcast_to(codes, outside.shape).flat[position] for codes in part.codes]
            raise DataError(
                f"`{frame.cell_name(entry.node, cell)}` lies outside its series", part.column.place(position)
            )


def fill(frame: Frame, node: Node, parts: Sequence[Placed]) -> np.ndarray:
    shape = frame.shape(node)
    if len(parts) == 1 and _is_in_order(parts[0], shape):
        values, cells = parts[0].values, parts[0].column.cells
        is_own = values.flags.writeable and not (isinstance(cells, np.ndarray) and np.may_share_memory(values, cells))
        return values if is_own else values.copy()
    cells = np.full(int(np.prod(shape)), np.nan)
    for part in parts:
        flat = np.zeros((), dtype=np.int64)
        for codes, length in zip(part.codes, shape, strict=True):
            flat = flat * length + codes
        flat, values = np.broadcast_arrays(flat, part.values)
        if (blank := np.isnan(values)).any():
            flat, values = flat[~blank], values[~blank]
        before = cells[flat] if part is not parts[0] else values
        cells[flat] = values
        if (clash := (cells[flat] != values) | ((before != values) & ~np.isnan(before))).any():
            raise _disagreement(frame, node, parts, np.unravel_index(flat[clash][0], shape))
    array = cells.reshape(shape)
    return np.where(frame.exists(node), array, np.nan) if frame.is_ragged(node.axes) else array


def _is_in_order(part: Placed, shape: tuple[int, ...]) -> bool:
    """Whether the values are already the node's array, as those of most large data are."""
    wanted = (ramp(length, axis, len(shape)) for axis, length in enumerate(shape))
    return part.values.shape == shape and all(
        codes.shape == each.shape and (as_run(codes) == range(each.size) or np.array_equal(codes, each))
        for codes, each in zip(part.codes, wanted, strict=True)
    )


def _disagreement(frame: Frame, node: Node, parts: Sequence[Placed], cell: Sequence[int]) -> DataError:
    (column, position, value), *others = mentions(parts, cell)
    other, at = next((other, at) for other, at, other_value in others if other_value != value)
    earlier = f"{column.shown(position)} at {column.place(position)}"
    message = f"`{frame.cell_name(node, cell)}` is {other.shown(at)} here, but {earlier}"
    repeated = f"{node.name}[{', '.join((*node.axes, 'i' if 'i' not in node.axes else 'j'))}]"
    hint = f"a cell has one value; if these are separate observations, give them a dimension: `{repeated}`"
    return DataError(message, other.place(at), hint if other is column else "sources must agree where they overlap")
