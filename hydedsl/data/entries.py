"""The one form that every source is brought to: a node's values, and for each of its axes where they belong."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from hydedsl.data.labels import BLANK, Coded, labels_among, labels_in
from hydedsl.data.needs import Needs
from hydedsl.data.numbers import numbers_in
from hydedsl.data.table import Column, first_true
from hydedsl.errors import DataError
from hydedsl.evaluate.counting import as_run, run
from hydedsl.network.frame import label_array
from hydedsl.network.network import Node, Role


class By(Enum):
    """How a source says where values belong along a dimension."""

    COLUMN = auto()  # By a column that has the dimension's name.
    LABEL = auto()  # By other labels: the keys of a dict, an index, the headings of a wide table.
    STATE = auto()  # It does not: these are the values of a node that is `in` the dimension.
    COUNT = auto()  # By counting rows from 1.
    ORDER = auto()  # By the order of a plain array.
    SPREAD = auto()  # One value goes everywhere.


@dataclass(frozen=True, eq=False)
class Key:
    """`dimension` is never an alias. `column` holds the labels or, if there are none, the values."""

    dimension: str
    by: By
    coded: Coded
    column: Column


@dataclass(frozen=True, eq=False)
class Entry:
    """Values from one column or array, and a key for each axis of their node.

    Rows have flat values and keys that run along them. A grid has an axis for each key.
    A node that is `in` a dimension has its `states`, and its values are codes among their labels.
    """

    node: Node
    column: Column
    values: np.ndarray
    keys: tuple[Key, ...]
    is_grid: bool = False
    states: Key | None = None

    def aligned(self, codes: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        """Codes for each key, shaped to broadcast against the values."""
        return np.ix_(*codes) if self.is_grid else tuple(codes)


@dataclass
class Supply:
    """All that the sources give. `row_keys` has the keys of each table's rows, whether or not a node uses them."""

    entries: list[Entry] = field(default_factory=list)
    row_keys: list[list[Key]] = field(default_factory=list)
    unused: list[tuple[str, str]] = field(default_factory=list)  # A heading, and its description.

    def keys(self) -> list[Key]:
        of_entries = [key for entry in self.entries for key in (*entry.keys, entry.states) if key is not None]
        return list(dict.fromkeys([*(key for keys in self.row_keys for key in keys), *of_entries]))


def labelled_key(needs: Needs, dimension: str, column: Column, by: By) -> Key:
    known = needs.known(dimension)
    if known is None:
        return Key(needs.root(dimension), by, labels_in(column, is_time=needs.is_time(dimension)), column)
    return Key(needs.root(dimension), by, labels_among(column, known, dimension), column)


def counting_key(needs: Needs, dimension: str, column: Column, by: By, codes: np.ndarray) -> Key:
    count = found.stop if (found := as_run(codes)) else int(codes.max(initial=BLANK)) + 1
    return Key(needs.root(dimension), by, Coded(run(1, count + 1), codes), column)


def entry_of(needs: Needs, node: Node, column: Column, keys: list[Key], grid: tuple[int, ...] | None = None) -> Entry:
    """Reads a column as the values of a node. `grid` is their shape, unless they are rows."""
    if not needs.reads_values:
        return Entry(node, column, np.broadcast_to(np.nan, grid or len(column)), tuple(keys), bool(grid))
    states = None
    if node.labels is None:
        values = numbers_in(column, is_condition=node.is_condition)
    else:
        if isinstance(node.labels, str):
            states = labelled_key(needs, node.labels, column, By.STATE)
            codes = states.coded.codes
        else:
            codes = labels_among(column, label_array(node.labels), node.name).codes
        values = codes.astype(needs.code_type)
        values[codes == BLANK] = np.nan
    is_computed = node.role in (Role.DETERMINISTIC, Role.UTILITY)
    is_continuous = not (node.finite or node.is_condition or node.labels is not None)
    given = ~np.isnan(values) if is_computed and is_continuous and not needs.any_node else np.array(False)
    if given.any() and not needs.is_computed_from_counts(node):
        message = f"`{node.name}` is computed by the model, so the data cannot give it a value"
        hint = f"rename or remove this; or if it is a measurement, write `{node.name} ~ ...` with its error"
        raise DataError(message, column.place(first_true(given)), hint)
    return Entry(node, column, values.reshape(grid or -1), tuple(keys), bool(grid), states)
