"""Dicts and datasets to entries: scalars, plain arrays, and arrays that carry their labels."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hydedsl import limits
from hydedsl.data.entries import By, Key, Supply, counting_key, entry_of, labelled_key
from hydedsl.data.files import SUFFIXES, Document, is_records, read_file, records_table
from hydedsl.data.needs import Needs, axis_names, match_names, signature
from hydedsl.data.rows import Sheet
from hydedsl.data.table import Column, Items, Rows, Table, column_of, is_default, name_of, table_of
from hydedsl.errors import DataError, did_you_mean, listing
from hydedsl.evaluate.counting import run
from hydedsl.network.network import Node, Role
from hydedsl.network.rewriting import CASES
from hydedsl.suffixes import MODEL_SUFFIX


def is_xarray(value: object, kind: str) -> bool:
    """Nobody can pass an xarray object without having imported xarray, so this need not."""
    return isinstance(value, getattr(sys.modules.get("xarray"), kind, ()))


def names_file(node: Node, value: object) -> bool:
    """Whether a dict's value for the node is a path."""
    is_name = isinstance(value, str) and bool(node.axes) and value.lower().endswith((*SUFFIXES, MODEL_SUFFIX))
    return is_name or isinstance(value, os.PathLike)


@dataclass(frozen=True)
class Bundle:
    """Values by name. Keys that name nothing are mistakes in a dict, but not in a file or a dataset."""

    items: Mapping[Any, Any]
    source: str
    noun: str = "key"
    is_dict: bool = False


class Unpacker:
    """Adds the contents of one bundle to a supply."""

    def __init__(self, needs: Needs, bundle: Bundle, supply: Supply) -> None:
        self._needs, self._bundle, self._supply = needs, bundle, supply
        self._origin = Items(bundle.source, bundle.noun)
        headings, values = [name_of(key) for key in bundle.items], list(bundle.items.values())
        matches = match_names(headings, needs.names, bundle.source, bundle.noun)
        self._values = {name: values[position] for name, position in matches.items()}
        self._spare = [headings[position] for position in sorted(set(range(len(headings))) - set(matches.values()))]
        self._labels: dict[str, Key] = {}
        self._scalar_labels: set[str] = set()

    def unpack(self) -> None:
        needs = self._needs
        if self._spare and self._bundle.is_dict:
            hint = did_you_mean(self._spare[0], needs.names) or f"the model has {listing(needs.names)}"
            raise DataError(f"the model has no node, input or dimension `{self._spare[0]}`", self._bundle.source, hint)
        self._supply.unused += [(heading, self._origin.describe(heading)) for heading in self._spare]
        self._drop_shared_index()
        start = len(self._supply.entries)
        for name, value in self._values.items():
            if name in needs.axes:
                self._read_labels(name, value)
        self._read_rows()
        for name, value in self._values.items():
            if name in needs.network.nodes:
                self._read(needs.network.nodes[name], name, value, [])
        self._supply.row_keys += [[key] for name, key in self._labels.items() if name not in needs.network.nodes]
        _refuse_mixed_orders([key for entry in self._supply.entries[start:] for key in entry.keys])

    def _drop_shared_index(self) -> None:
        """Columns taken from one table, with a column of labels among them, do not need the table's row numbers."""
        nodes = self._needs.network.nodes
        indexes = {
            name: _row_numbers(value)
            for name, value in self._values.items()
            if name in self._needs.axes and not (name in nodes and isinstance(value, Mapping))
        }
        for name, value in self._values.items():
            axes = axis_names(nodes[name]) if name in nodes else [name]
            if any((index := indexes.get(axis)) is not None and index.equals(_row_numbers(value)) for axis in axes):
                self._values[name] = list(value.values()) if isinstance(value, Mapping) else value.array

    def _read_labels(self, axis: str, value: Any) -> None:
        node = self._needs.network.nodes.get(axis)
        if node and (self._is_table(node, value) or not (_is_plain(value) or isinstance(value, pd.Series))):
            return
        column, shape = self._flat(axis, value)
        if len(shape) > 1 and not node:
            raise DataError(f"the labels of `{axis}` must be a flat list", str(column))
        if len(shape) <= 1:
            self._labels[axis] = labelled_key(self._needs, self._needs.axes[axis], column, By.COLUMN)
        if not shape:
            self._scalar_labels.add(axis)

    def _read_rows(self) -> None:
        """Flat lists as long as a list of labels are columns of one table, if a node has more axes than one."""
        nodes = self._needs.network.nodes
        tables: dict[int, dict[str, Column]] = {}
        for name, value in list(self._values.items()):
            axes = axis_names(nodes[name]) if name in nodes else []
            listed = [axis for axis in axes if axis in self._labels and axis not in self._scalar_labels]
            if len(axes) < 2 or not listed or not _is_plain(value):
                continue
            column, shape = self._flat(name, value)
            if len(shape) == 1 and all(len(self._labels[axis].column) == len(column) for axis in listed):
                labels = {axis: self._repeated(axis, len(column)) for axis in axes if axis in self._labels}
                tables.setdefault(len(column), {}).update(labels | {name: column})
                del self._values[name]
        for length, columns in tables.items():
            rows = Rows(self._bundle.source, pd.RangeIndex(1, length + 1))
            Sheet(self._needs, Table(rows, tuple(columns.values()))).add_to(self._supply)

    def _repeated(self, axis: str, length: int) -> Column:
        column = self._labels[axis].column
        if axis not in self._scalar_labels:
            return column
        return column_of(axis, pd.Series(column.cells).repeat(length), replace(self._origin, shape=(length,)))

    def _read(self, node: Node, name: str, value: Any, outer: list[Key]) -> None:
        """`outer` has the labels of the first axes, from the dicts that lie around this value."""
        if _is_plain(value) and not self._is_table(node, value):
            self._read_plain(node, name, value, outer)
        elif isinstance(value, Mapping):
            self._read_by_label(node, name, value, outer)
        elif isinstance(value, pd.Series):
            self._read_series(node, name, value, outer)
        elif outer:
            raise DataError("a table or DataArray cannot lie inside a dict by label", self._origin.describe(name))
        elif is_xarray(value, "DataArray"):
            self._read_data_array(node, name, value)
        else:
            for table in self._tables(name, value):
                sheet = Sheet(self._needs, table)
                sheet.devote_to(node)
                sheet.add_to(self._supply)

    def _is_table(self, node: Node, value: Any) -> bool:
        return is_records(value) or (self._bundle.is_dict and names_file(node, value))

    def _tables(self, name: str, value: Any) -> Sequence[Table]:
        if isinstance(value, pd.DataFrame):
            return [table_of(value, f"the table for {name}")]
        if isinstance(value, list):
            return [records_table(value, self._origin.describe(name))]
        parts = read_file(value, self._needs.folded_names)
        if isinstance(parts[0], Document):
            raise DataError(
                "this is a JSON object and not a table", parts[0].source, "pass it beside the dict, in a list"
            )
        return [part for part in parts if isinstance(part, Table)]

    def _flat(self, name: str, value: Any) -> tuple[Column, tuple[int, ...]]:
        array = _as_array(value, self._origin.describe(name))
        if array.size > limits.CELLS:
            message = f"there are {array.size:,} values, and the most allowed is {limits.CELLS:,}"
            raise DataError(message, self._origin.describe(name))
        flat = array.ravel() if isinstance(array, np.ndarray) else array
        return column_of(name, flat, replace(self._origin, shape=array.shape)), array.shape

    def _read_plain(self, node: Node, name: str, value: Any, outer: list[Key]) -> None:
        if value is None and not outer:
            return
        column, shape = self._flat(name, value)
        axes = axis_names(node)[len(outer) :]
        fixed = [axis for axis in axes if axis in self._scalar_labels] if len(shape) < len(axes) else []
        free = [axis for axis in axes if axis not in fixed]
        if not node.axes:
            self._supply.entries.append(entry_of(self._needs, node, column, []))
            return
        is_spread = not shape and (
            self._needs.any_node or value is None or (free == [CASES] and node.role is Role.INPUT)
        )
        if len(shape) != len(free) and not is_spread:
            raise _wrong_rank(node, column, shape, free)
        lengths = dict(zip(free, shape, strict=False))
        keys = [
            self._labels[axis] if axis in fixed else self._key_along(axis, lengths.get(axis), column) for axis in axes
        ]
        self._add_grid(node, column, [*outer, *keys])

    def _add_grid(self, node: Node, column: Column, keys: list[Key]) -> None:
        grid = tuple(len(key.coded.codes) for key in keys)
        self._supply.entries.append(entry_of(self._needs, node, column, keys, grid))

    def _key_along(self, axis: str, length: int | None, column: Column) -> Key:
        """The key of one axis of a plain array: a list of labels beside it, or else its order."""
        dimension = self._needs.axes[axis]
        if length is None:
            return counting_key(self._needs, dimension, column, By.SPREAD, np.arange(1))
        if (key := self._labels.get(axis)) is not None:
            if len(key.column) == length:
                return key
            if axis in self._scalar_labels and key.coded.labels.tolist() == [length]:
                del self._labels[axis]  # As in Stan's data, it was the size of the dimension.
            elif axis not in self._needs.network.nodes:
                message = f"there are {length:,} values along `{axis}`, but the {key.column} has {len(key.column):,}"
                raise DataError(message, str(column), "give one for each label, with None where it is missing")
        return counting_key(self._needs, dimension, column, By.ORDER, run(0, length))

    def _index_key(self, axis: str, name: str, labels: Any) -> Key:
        column = column_of(name, labels, Items(self._bundle.source, f"labels of {self._bundle.noun}", (len(labels),)))
        return labelled_key(self._needs, self._needs.axes[axis], column, By.LABEL)

    def _read_by_label(self, node: Node, name: str, items: Mapping[Any, Any], outer: list[Key]) -> None:
        axes = axis_names(node)[len(outer) :]
        if not axes:
            hint = "give a single value" if outer else f"give a single value, or write `{node.name}[i]` in the model"
            raise DataError(f"{signature(node)} has no dimension for these labels", self._origin.describe(name), hint)
        if not items:
            return
        labels = pd.Index(list(items), dtype=object)
        if isinstance(labels, pd.MultiIndex) or len(axes) == 1:
            values = pd.Series(list(items.values()), labels, dtype=object)
            self._read_series(node, name, values, outer)
            return
        key = self._index_key(axes[0], name, labels)
        for code, (label, value) in zip(key.coded.codes[:, None], items.items(), strict=True):
            self._read(node, f"{name}[{label}]", value, [*outer, replace(key, coded=replace(key.coded, codes=code))])

    def _read_series(self, node: Node, name: str, series: pd.Series, outer: list[Key]) -> None:
        if is_default(series.index) or not node.axes:
            self._read_plain(node, name, series.array, outer)
            return
        axes = axis_names(node)[len(outer) :]
        column, _ = self._flat(name, series.array)
        levels = self._match_axes(node, axes, series.index.names, column)
        keys = [self._index_key(axis, name, series.index.get_level_values(levels[axis])) for axis in axes]
        self._supply.entries.append(entry_of(self._needs, node, column, [*outer, *keys]))

    def _read_data_array(self, node: Node, name: str, array: Any) -> None:
        axes = axis_names(node)
        if not axes or not array.dims:
            self._read_plain(node, name, _decoded(node, array), [])
            return
        array = array.expand_dims([axis for axis in axes if axis in array.coords and not array[axis].dims])
        order = self._match_axes(node, axes, array.dims, self._origin.describe(name))
        array = array.transpose(*(array.dims[order[axis]] for axis in axes))
        column, shape = self._flat(name, _decoded(node, array))
        keys = [
            self._index_key(axis, name, array[dim].values)
            if dim in array.coords
            else self._key_along(axis, size, column)
            for axis, dim, size in zip(axes, array.dims, shape, strict=True)
        ]
        self._add_grid(node, column, keys)

    def _match_axes(self, node: Node, axes: list[str], own: Sequence[Any], place: object) -> dict[str, int]:
        """For each axis, its position among an array's own: by name, and for the rest in order."""
        headings = ["" if heading is None else name_of(heading) for heading in own]
        matches = match_names(headings, self._needs.axes, str(place), "dimension")
        rest = [position for position in range(len(headings)) if position not in matches.values()]
        if len(headings) != len(axes) or not set(matches) <= set(axes):
            found = listing(heading or "(no name)" for heading in headings)
            raise DataError(f"these values run over {found}, which does not fit {signature(node)}", str(place))
        return matches | dict(zip([axis for axis in axes if axis not in matches], rest, strict=True))


def _is_plain(value: Any) -> bool:
    if isinstance(value, pd.Series):
        return is_default(value.index)
    return not (isinstance(value, Mapping | pd.DataFrame) or is_xarray(value, "DataArray"))


def _row_numbers(value: Any) -> pd.Index | None:
    """The unnamed index of a Series, or the keys that `DataFrame.to_json` gives a column."""
    if isinstance(value, pd.Series) and value.index.names == [None]:
        return value.index
    return pd.Index(list(value)) if isinstance(value, Mapping) else None


def _as_array(value: Any, place: str) -> Any:
    if isinstance(value, pd.Series | pd.Index) and not isinstance(value, pd.MultiIndex):
        value = value.array
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return value.to_numpy() if isinstance(value, pd.arrays.NumpyExtensionArray) else value
    if isinstance(value, np.ma.MaskedArray):
        is_numeric = value.dtype.kind in "biuf"
        return np.where(np.ma.getmaskarray(value), np.nan, value.data if is_numeric else value.data.astype(object))
    if isinstance(value, range):
        return pd.RangeIndex(value)
    if hasattr(value, "__array__"):
        return np.asarray(value)
    hint = "give a value, an array, nested lists of equal lengths with None for what is missing, or a dict by label"
    try:
        array = np.array(value, dtype=object)
    except ValueError:
        raise DataError("the inner arrays differ in shape", place, hint) from None
    for kind in set(map(type, array.ravel())):
        if issubclass(kind, list | tuple | np.ndarray) and not issubclass(kind, type(np.ma.masked)):
            raise DataError("the inner lists differ in length", place, hint)
        if hasattr(kind, "__iter__") and not issubclass(kind, str | bytes | np.ndarray):
            raise DataError(f"a {kind.__name__} cannot be read as values", place, hint)
    return array


def _decoded(node: Node, array: Any) -> np.ndarray:
    """A result stores text labels as codes into its `labels` attribute."""
    values = np.asarray(array.values)
    if node.labels is None or "labels" not in array.attrs or values.dtype.kind not in "iuf":
        return values
    labels = pd.Series(np.atleast_1d(array.attrs["labels"]), dtype=object)
    known = np.isin(values, labels.index)
    return np.where(known, labels.to_numpy()[np.where(known, values, 0).astype(int)], values)


def _wrong_rank(node: Node, column: Column, shape: tuple[int, ...], axes: list[str]) -> DataError:
    found = f"an array of shape {shape}" if shape else "a single value"
    wanted = f"an array over {listing(axes)}" if axes else "a single value here"
    hint = "give a value for each cell, a dict by label, or a table with a column for each dimension"
    return DataError(f"{signature(node)} needs {wanted}, but this is {found}", str(column), hint)


def _refuse_mixed_orders(keys: list[Key]) -> None:
    """Beside a shuffled Series, a plain array may follow the Series' rows or the sorted labels."""
    plain = {key.dimension: key for key in keys if key.by is By.ORDER}
    for key in keys:
        is_as_long = key.dimension in plain and len(key.coded.codes) == len(plain[key.dimension].coded.codes)
        if (
            key.by is By.LABEL
            and is_as_long
            and key.coded.labels.dtype != object
            and (np.diff(key.coded.codes) < 0).any()
        ):
            message = f"this array has no labels, and the {key.column} are out of order, so its own order is unclear"
            raise DataError(message, str(plain[key.dimension].column), "give labels to both, or to neither")
