"""Tables to entries: which columns label the rows, which hold a node, and which together fill a wide one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np
import pandas as pd

from hydedsl.data.entries import By, Key, Supply, counting_key, entry_of, labelled_key
from hydedsl.data.labels import label_texts
from hydedsl.data.needs import Needs, axis_names, match_names, signature
from hydedsl.data.suspects import refuse_bare_totals, refuse_footers, refuse_uneven_time
from hydedsl.data.table import Column, Items, Table
from hydedsl.errors import DataError, listing
from hydedsl.network.labels import as_label, label_text
from hydedsl.network.network import Node, Role
from hydedsl.network.rewriting import CASES


@dataclass(frozen=True)
class _Fill:
    """The columns that hold a node: one, or in a wide table one for each label of the axis `across`."""

    node: Node
    columns: Sequence[Column]
    across: str | None = None

    @property
    def row_axes(self) -> list[str]:
        return [axis for axis in axis_names(self.node) if axis != self.across]


class Sheet:
    """A table whose columns have been matched with a model's names."""

    def __init__(self, needs: Needs, table: Table) -> None:
        self._needs, self._table = needs, table
        if not len(table):
            raise DataError("the table has no rows of data", table.rows.source)
        if table.is_typed_in:
            refuse_footers(needs, table)
        matches = match_names([column.name for column in table.columns], needs.names, table.rows.source)
        self._named = {name: table.columns[position] for name, position in matches.items()}
        self._spare = _without(table.columns, self._named.values())
        self._labelling = {name: column for name, column in self._named.items() if name in needs.axes}
        nodes = [needs.network.nodes[name] for name in self._named if name in needs.network.nodes]
        self._fills = [_Fill(node, [self._named[node.name]]) for node in nodes if self._holds(node, nodes)]

    @property
    def nodes(self) -> list[str]:
        return [fill.node.name for fill in self._fills]

    @property
    def length(self) -> int:
        return len(self._table)

    def _holds(self, node: Node, nodes: list[Node]) -> bool:
        """A column `county` is the input `county[home]` in a table of homes, but not in a table of counties."""
        if node.name not in self._labelling:
            return True
        others = {axis for other in nodes if other is not node for axis in other.axes}
        is_about_own_axes = not set(node.axes).isdisjoint(others | set(self._labelling))
        return is_about_own_axes or node.name not in others

    def claim_wide(self, supplied: set[str]) -> None:
        """Gives each full set of columns that are named after labels to the one node that fits it."""
        for dimension in dict.fromkeys(map(self._needs.root, self._needs.network.dimensions)):
            if not (columns := self._columns_for_labels(dimension)):
                continue
            open_nodes = [node for node in self._needs.network.nodes.values() if node.name not in supplied]
            fitting = [fill for node in open_nodes if (fill := self._wide_fill(node, dimension, columns))]
            inputs = [fill for fill in fitting if fill.node.role is Role.INPUT]
            chosen = inputs or [fill for fill in fitting if self._needs.is_childless_random(fill.node)]
            if len(chosen) > 1:
                names = [fill.node.name for fill in chosen]
                message = f"the columns named after the labels of `{dimension}` could fill any of {listing(names)}"
                raise DataError(message, self._table.rows.source, f'choose one, as in {{"{names[0]}": table}}')
            for fill in chosen:
                self._take(fill)
                supplied.add(fill.node.name)

    def _columns_for_labels(self, dimension: str) -> list[Column]:
        """The spare columns that are named after the labels of a dimension, if every label has one."""
        labels = self._needs.known(dimension)
        if labels is None or len(labels) > len(self._spare):
            return []
        headings = [label_text(as_label(column.name)) for column in self._spare]
        matches = match_names(headings, label_texts(labels), self._table.rows.source)
        return [self._spare[position] for position in matches.values()] if len(matches) == len(labels) else []

    def _lacking(self, node: Node) -> list[str]:
        return [axis for axis in axis_names(node) if axis not in self._labelling]

    def _wide_fill(self, node: Node, dimension: str, columns: list[Column]) -> _Fill | None:
        lacking = self._lacking(node)
        across = [axis for axis in lacking if self._needs.root(self._needs.axes[axis]) == dimension]
        return _Fill(node, columns, across[-1]) if across and len(node.axes) > 1 and len(lacking) <= 2 else None

    def _take(self, fill: _Fill) -> None:
        self._fills.append(fill)
        self._spare = _without(self._spare, fill.columns)

    def devote_to(self, node: Node) -> None:
        """Reads the table as `{"y": table}` does: for this node alone, whatever its columns are called."""
        own = [fill for fill in self._fills if fill.node is node]
        self._labelling = {axis: column for axis, column in self._labelling.items() if axis in axis_names(node)}
        self._spare = _without(self._table.columns, self._labelling.values())
        self._fills = []
        self._take(fill := own[0] if own else self._unnamed_fill(node))
        lacking = [axis for axis in fill.row_axes if axis not in self._labelling]
        index = self._table.index
        if lacking and not own and index is not None and not _is_positions(index):
            self._labelling[lacking[0]] = index

    def _unnamed_fill(self, node: Node) -> _Fill:
        lacking = self._lacking(node)
        for axis in [self._table.across] if self._table.across in lacking else lacking[::-1]:
            if columns := self._columns_for_labels(self._needs.axes[axis]):
                return _Fill(node, columns, axis)
            if axis == self._table.across:
                return _Fill(node, self._spare, axis)
        if len(self._spare) == 1 and len(lacking) <= 1:
            return _Fill(node, self._spare)
        if self._spare and lacking and len(node.axes) > 1:
            return _Fill(node, self._spare, lacking[-1])
        message = f"no column is named `{node.name}`, so it is not clear which holds {signature(node)}"
        raise DataError(message, self._table.rows.source, f"name it `{node.name}`")

    def add_to(self, supply: Supply, earlier_cases: int = 0) -> None:
        needs = self._needs
        keys = {
            axis: labelled_key(needs, needs.axes[axis], column, By.COLUMN) for axis, column in self._labelling.items()
        }
        keys |= self._keys_from_inputs()
        keys |= self._counting_keys(keys)
        if earlier_cases and (key := keys.get(CASES)) and key.by is By.COUNT:
            keys[CASES] = counting_key(needs, CASES, key.column, By.COUNT, key.coded.codes + earlier_cases)
        entries = []
        for fill in self._fills:
            headings = self._heading_keys(fill)
            for column, heading in zip(fill.columns, headings, strict=True):
                node_keys = [heading.get(axis) or keys[axis] for axis in axis_names(fill.node)]
                entries.append(entry_of(needs, fill.node, column, node_keys))
        if self._table.is_typed_in:
            refuse_bare_totals(entries)
        supply.entries += entries
        supply.row_keys.append(list(keys.values()))
        supply.unused += [(column.name, str(column)) for column in self._spare]

    def _heading_keys(self, fill: _Fill) -> list[dict[str, Key]]:
        """For each column of a wide node, a key with the one label that is its heading."""
        if fill.across is None:
            return [{}]
        names = pd.Series([column.name for column in fill.columns], dtype="str")
        header = Column("row", names, Items(self._table.rows.source, "header", names.shape))
        key = labelled_key(self._needs, self._needs.axes[fill.across], header, By.LABEL)
        codes = key.coded.codes[:, None]
        return [{fill.across: replace(key, coded=replace(key.coded, codes=code))} for code in codes]

    def _keys_from_inputs(self) -> dict[str, Key]:
        """With `input group[i] in county`, the column `group` says which county a row is about."""
        keys = {}
        for axis in sorted({axis for fill in self._fills for axis in fill.row_axes} - set(self._labelling)):
            inputs = [fill for fill in self._fills if fill.node.role is Role.INPUT and fill.node.labels == axis]
            if len(inputs) == 1 and inputs[0].across is None and axis not in inputs[0].node.axes:
                keys[axis] = labelled_key(self._needs, axis, inputs[0].columns[0], By.LABEL)
        return keys

    def _counting_keys(self, keys: dict[str, Key]) -> dict[str, Key]:
        """A dimension without a column counts rows, and in one way for all the nodes of the table."""
        counting: dict[str, list[_Fill]] = {}
        for fill in self._fills:
            lacking = [axis for axis in fill.row_axes if axis not in keys]
            if len(lacking) > 1:
                missing = " and ".join(f"`{axis}`" for axis in lacking)
                message = f"{signature(fill.node)} needs columns that label its rows, but there are none for {missing}"
                raise DataError(message, self._table.rows.source, "add them; only one dimension can count the rows")
            for axis in lacking:
                counting.setdefault(axis, []).append(fill)
        return {axis: self._count(axis, fills, keys) for axis, fills in counting.items()}

    def _count(self, axis: str, fills: list[_Fill], keys: dict[str, Key]) -> Key:
        table, dimension = self._table, self._needs.axes[axis]
        within = {other for fill in fills for other in fill.row_axes if other != axis}
        groups = _groups([keys[other] for other in within], len(table))
        if self._needs.is_time(dimension):
            unused = list(self._spare)
            if table.index is not None and table.index not in self._labelling.values():
                unused.append(table.index)
            refuse_uneven_time(table, unused, axis, groups)
        codes = pd.Series(groups).groupby(groups, sort=False).cumcount() if within else np.arange(len(table))
        return counting_key(self._needs, dimension, fills[0].columns[0], By.COUNT, np.asarray(codes))


def _without(columns: Iterable[Column], taken: Iterable[Column]) -> list[Column]:
    return list(filterfalse(set(taken).__contains__, columns))


def _groups(keys: list[Key], length: int) -> np.ndarray:
    """A number for each row, the same where all these keys are."""
    groups = np.zeros(length, dtype=np.int64)
    for key in keys:
        groups = groups * (len(key.coded.labels) + 1) + key.coded.codes + 1
    return groups


def _is_positions(index: Column) -> bool:
    """Whether an unnamed index is the 0, 1, 2 of pandas, which a saved file cannot tell from labels."""
    return bool((pd.Series(index.cells).astype("str") == pd.Series(range(len(index))).astype("str")).all())
