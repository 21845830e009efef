"""The frame that a supply gives a network: the labels of each dimension, and the steps of each series."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hydedsl import limits
from hydedsl.data.entries import By, Key, Supply
from hydedsl.data.labels import BLANK, find, label_texts, summary, union, unknown_label
from hydedsl.data.needs import Needs, signature
from hydedsl.data.order import dimensions_used, ordered_uses
from hydedsl.data.steps import Grid, first_off_grid, grid_of
from hydedsl.data.table import first_true
from hydedsl.errors import DataError, Span
from hydedsl.memory import require_memory
from hydedsl.network.frame import Frame, Series
from hydedsl.network.network import Dimension, Network
from hydedsl.network.rewriting import CASES

_BYTES_A_CELL = 16
_COUNTING = (By.COUNT, By.ORDER)
_SERIAL_DATES = range(20_000, 60_000)  # How spreadsheets number the days from 1954 to 2064.


def frame_of(needs: Needs, supply: Supply) -> Frame:
    network, keys = needs.network, supply.keys()
    used = {needs.root(name) for name in dimensions_used(network)}
    labels, counted, sparse = {}, set(), None
    for name, dimension in network.dimensions.items():
        own = [key for key in keys if key.dimension == name and key.by is not By.SPREAD and len(key.coded.labels)]
        if (known := needs.known(name)) is not None:
            labels[name] = known
        elif own:
            labels[name] = _labels_from(own)
            if all(key.by in _COUNTING for key in own):
                counted.add(name)
            elif dimension.is_time:
                labels[name], sparse = _steps(dimension, labels[name], own)
            if len(labels[name]) > limits.LABELS:
                message = f"`{name}` has {len(labels[name]):,} labels, and the most allowed is {limits.LABELS:,}"
                raise DataError(message, str(own[0].column))
        elif name in used:
            raise _unlabelled(dimension, keys)
    aliases = {name: root for name in network.dimensions if (root := needs.root(name)) in labels}
    labels = {name: labels[root] for name, root in aliases.items()}
    refuse_too_many_cells(network, labels)
    refuse_unordered(needs, labels)
    series = _series(needs, supply, labels, sparse)
    return Frame(labels, frozenset(name for name, root in aliases.items() if root in counted), series)


def _unlabelled(dimension: Dimension, keys: list[Key]) -> DataError:
    name, keyword = dimension.name, "time" if dimension.is_time else "dim"
    if name == CASES:
        message = "the rows give no node of the model"
        return DataError(message, hint="pass a table, with a column named after each node that is known")
    blank = next((key.column for key in keys if key.dimension == name and key.by is not By.SPREAD), None)
    message = f"nothing says what the labels of `{name}` are" + ("" if blank is None else f": the {blank} is empty")
    hint = f"give data with a column `{name}` or values over it, or declare them: `{keyword} {name} = 10`"
    return DataError(message, dimension.span, hint)


def _labels_from(keys: list[Key]) -> np.ndarray:
    """The labels that keys bring. Rows and arrays that only count bring 1, 2, ... unless that contradicts the rest."""
    has_column = any(key.by is By.COLUMN for key in keys)
    named = [key for key in keys if key.by not in _COUNTING and not (has_column and key.by is By.STATE)]
    counts = max((key.coded.labels for key in keys if key.by in _COUNTING), key=len, default=np.arange(0))
    labels = union([key.coded.labels for key in named]) if named else counts
    if labels.dtype.kind == "i" and labels[0] >= 1 and labels[-1] <= len(counts):
        return counts
    return labels


def codes_of(needs: Needs, key: Key, labels: np.ndarray) -> np.ndarray:
    """Where a key's values belong among its dimension's final labels."""
    name, own = key.dimension, key.coded.labels
    if key.by is By.SPREAD:
        return np.arange(len(labels))
    if key.by is By.ORDER:
        if len(own) != len(labels):
            message = (
                f"there are {len(own):,} values along `{name}`, which has {len(labels):,} labels: {summary(labels)}"
            )
            raise DataError(message, str(key.column), "give one for each label, with None where it is missing")
        if not _is_ordered(needs, name, labels):
            raise _unordered(name, labels, "an array without labels", str(key.column))
        return key.coded.codes
    if own is labels:
        return key.coded.codes
    positions = find(own, labels)
    if (positions < 0).any():
        if key.by is By.COUNT:
            message = (
                f"with no column `{name}` the rows count from 1 to {len(own):,}, but `{name}` has {summary(labels)}"
            )
            raise DataError(message, str(key.column), f"add a column `{name}` that gives each row's label")
        raise unknown_label(key.column, first_true(np.append(positions < 0, False)[key.coded.codes]), labels, name)
    return key.coded.onto(positions)


def _is_ordered(needs: Needs, dimension: str, labels: np.ndarray) -> bool:
    is_declared = needs.network.dimensions[needs.root(dimension)].labels is not None
    return is_declared or labels.dtype != object or len(labels) == 1


def _unordered(dimension: str, labels: np.ndarray, words: str, place: Span | str | None) -> DataError:
    message = f"{words} depends on the order of the labels of `{dimension}`, but the data gives them as text"
    hint = f"declare them in their order: `dim {dimension} = {{{summary(labels)}}}`"
    return DataError(message, place, hint)


def refuse_unordered(needs: Needs, labels: Mapping[str, np.ndarray]) -> None:
    if all(needs.known(name) is not None for name in labels):
        return
    for use in ordered_uses(needs.network):
        own = labels[use.dimension]
        if not _is_ordered(needs, use.dimension, own):
            raise _unordered(use.dimension, own, use.words, use.span)
        if use.length not in (None, len(own)):
            message = (
                f"this has {use.length} entries along `{use.dimension}`, to which the data gives {len(own):,} labels"
            )
            raise DataError(message, use.span, f"they are {summary(own)}; declare them if the data lacks some")


def refuse_too_many_cells(network: Network, labels: Mapping[str, np.ndarray]) -> None:
    for node in network.nodes.values():
        shape = [len(labels[axis]) for axis in node.axes]
        if (cells := math.prod(shape)) > limits.CELLS:
            size = " by ".join(f"{length:,}" for length in shape)
            message = f"{signature(node)} would have {size} cells, and the most allowed is {limits.CELLS:,}"
            hint = "if few of the combinations occur, give each row a cell and make its labels inputs: `input site[i]`"
            raise DataError(message, node.span, hint)
        require_memory(_BYTES_A_CELL * cells, DataError, f"the {cells:,} cells of `{node.name}`", node.span)


def _place_of(label: np.ndarray, keys: list[Key]) -> str | None:
    """The first cell that has a label, which is given as an array of one."""
    for key in keys:
        if key.by not in _COUNTING and (code := find(label, key.coded.labels)[0]) >= 0:
            return key.column.place(first_true(key.coded.codes == code))
    return None


def _steps(time: Dimension, labels: np.ndarray, keys: list[Key]) -> tuple[np.ndarray, DataError | None]:
    """Every step of the time. If most are absent, also the error to raise unless the series excuse it."""

    def error(position: int, complaint: str, hint: str) -> DataError:
        label = labels[position : position + 1]
        return DataError(f"`{label_texts(label)[0]}` {complaint}", _place_of(label, keys), hint)

    by_row = f"write `time {time.name} by row` to take the labels as consecutive steps"
    if labels.dtype == object:
        odd = max(range(len(labels)), key=lambda at: (isinstance(labels[at], str), str(labels[at])[0].isalpha()))
        hint = "write dates in one way, with four digits for the year; other labels need declaring, in their order"
        raise error(odd, f"cannot be a step of `{time.name}`, whose labels must be all numbers or all dates", hint)
    if "date" in time.name.lower() and labels.dtype.kind == "i" and np.isin(labels, _SERIAL_DATES).all():
        raise error(0, "looks like a spreadsheet's serial number for a date", "format the column as dates, and save it")
    if time.by_row:
        return labels, None
    if (grid := grid_of(labels)) is None:
        complaint = f"is off the grid of `{time.name}`, which runs in whole numbers or in calendar steps from hours up"
        raise error(first_off_grid(labels), complaint, f"{by_row}, or declare the steps")
    if grid.length <= 2 * len(labels):
        return grid.labels(), None
    after_gap = int(np.diff(grid.positions).argmax()) + 1
    sparse = error(after_gap, _absence(time, grid), f"{by_row}, or declare a range: `time {time.name} = {{1..100}}`")
    if time.per is None or grid.length > limits.LABELS:
        raise sparse
    return grid.labels(), sparse


def _absence(time: Dimension, grid: Grid) -> str:
    absent = grid.length - len(grid.times)
    return (
        f"comes after a long gap: `{time.name}` would run over {grid.length:,} {grid.unit}, {absent:,} of them absent"
    )


def _series(needs: Needs, supply: Supply, labels: Mapping[str, np.ndarray], sparse: DataError | None) -> Series | None:
    time = needs.network.time
    if time is None or time.per is None or time.name not in labels or time.per not in labels:
        return None
    length, members = len(labels[time.name]), len(labels[time.per])
    first, last = np.full(members, length), np.full(members, -1)
    visits = [np.zeros(0, dtype=np.int64)]
    for step, member in _visits(needs, supply, labels, time.name, needs.root(time.per)):
        np.minimum.at(first, member, step)
        np.maximum.at(last, member, step)
        visits.append(member * length + step)
    seen = last >= 0
    if sparse and not 0 < (last - first + 1)[seen].sum() <= 2 * len(np.unique(np.concatenate(visits))):
        raise sparse
    return Series(time.name, time.per, np.where(seen, first, 0), np.where(seen, last, length - 1))


def _visits(
    needs: Needs, supply: Supply, labels: Mapping[str, np.ndarray], time: str, per: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The steps at which each member has a row, even a blank one, or in an array or a wide table a value."""

    def pair(keys: list[Key] | tuple[Key, ...]) -> list[Key]:
        found = {key.dimension: key for key in reversed(keys) if key.by is not By.SPREAD}
        return [found[time], found[per]] if time in found and per in found else []

    def present(step: np.ndarray, member: np.ndarray, given: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray]:
        step, member, given = np.broadcast_arrays(step, member, given & (step != BLANK) & (member != BLANK))
        return step[given], member[given]

    row_pairs = list(filter(None, map(pair, supply.row_keys)))
    for step, member in row_pairs:
        yield present(codes_of(needs, step, labels[time]), codes_of(needs, member, labels[per]), True)
    for entry in supply.entries:
        if (keys := pair(entry.keys)) and keys not in row_pairs:
            codes = entry.aligned([codes_of(needs, key, labels[key.dimension]) for key in entry.keys])
            yield present(codes[entry.keys.index(keys[0])], codes[entry.keys.index(keys[1])], ~np.isnan(entry.values))
