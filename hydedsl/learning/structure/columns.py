"""From data to the columns that become nodes. Those that no network could use are left out, with the reason."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.data.arrays import is_xarray
from hydedsl.data.files import Document, read_file
from hydedsl.data.kinds import MOST_WHOLE_LABELS, labels_or_numbers
from hydedsl.data.labels import Coded, labels_in
from hydedsl.data.needs import Needs
from hydedsl.data.suspects import refuse_footers, refuse_summed_row
from hydedsl.data.table import Column, Rows, Table, cells_of, table_of
from hydedsl.errors import DataError
from hydedsl.learning.structure.cases import Cases, cases_of
from hydedsl.network.labels import Label, as_label
from hydedsl.network.network import Network

MOST_COLUMNS = 2000
MOST_LABELS = 1000

_FEWEST_IDS = 20
_NAME_OF_AN_ID = re.compile(r"(?i:index|row|key|nr|(.*[\W_])?u?id|id[\W_].*)|.*[a-z]I[Dd]")
_NOT_IN_A_NAME = re.compile("[`\n\r\0]|^$")
_LEAVE_OUT = "or leave the column out with `ignore`"


@dataclass(frozen=True)
class Variables:
    """They are numbered in the order of their `names`, so that the order of the columns changes nothing.

    `as_given` has their numbers in the data's order. `declared` has the labels that a file of the same cells would
    not give again.
    """

    names: list[str]
    cases: Cases
    as_given: list[int]
    declared: dict[str, tuple[Label, ...]]
    left_out: dict[str, str]


def columns_in(data: Any) -> list[Column]:
    """As for `fit`, a table that has a column again has further rows, and one with other columns the same rows."""
    parts: dict[str, list[tuple[int, Column]]] = defaultdict(list)
    for table in _tables(data):
        if not len(table):
            raise DataError("the table has no rows of data", table.rows.source)
        if table.is_typed_in:
            refuse_footers(Needs(Network({}, {})), table)
        for name, count in Counter(column.name for column in table.columns).items():
            if count > 1:
                raise DataError(f"{count} columns are named `{name}`", table.rows.source, "keep one of them")
        start = max((_end(parts[column.name]) for column in table.columns), default=0)
        for column in table.columns:
            parts[column.name].append((start, column))
    if not parts:
        raise DataError("there is no data to learn from", hint="pass a table, with a column for each node")
    rows = Rows("the tables together", pd.RangeIndex(1, max(map(_end, parts.values())) + 1))
    return [own[0][1] if len(own[0][1]) == len(rows.numbers) else _stacked(own, rows) for own in parts.values()]


def _end(parts: list[tuple[int, Column]]) -> int:
    return parts[-1][0] + len(parts[-1][1]) if parts else 0


def _stacked(parts: list[tuple[int, Column]], rows: Rows) -> Column:
    pieces = [pd.Series(column.cells).set_axis(rows.numbers[start : start + len(column)]) for start, column in parts]
    cells, first = cells_of(pd.concat(pieces).reindex(rows.numbers), rows.source), parts[0][1]
    is_alike = all(column.categories == first.categories for _, column in parts)
    return replace(first, cells=cells, origin=rows, categories=first.categories if is_alike else None)


def _tables(data: Any) -> Iterator[Table]:
    if isinstance(data, str | os.PathLike):
        for part in read_file(data):
            yield _of_arrays(part.items, part.source) if isinstance(part, Document) else part
    elif isinstance(data, pd.DataFrame):
        yield table_of(data, "the DataFrame")
    elif is_xarray(data, "Dataset") or is_xarray(data, "DataTree"):
        if len({array.dims for array in data.data_vars.values()}) > 1:
            raise DataError("its variables differ in their dimensions", "the Dataset", "select those that are alike")
        yield _of_arrays({name: array.values.ravel() for name, array in data.data_vars.items()}, "the Dataset")
    elif isinstance(data, Mapping):
        yield _of_arrays(data, "the dict")
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _tables(item)
    elif data is not None:
        message = f"data must be a file, a DataFrame, a Dataset, a dict or a list of these, not {type(data).__name__}"
        raise DataError(message, hint="give the columns names, as in pandas.DataFrame(array, columns=[...])")


def _of_arrays(arrays: Mapping[Any, Any], source: str) -> Table:
    try:
        frame = pd.DataFrame(dict(arrays))
    except (ValueError, TypeError):
        raise DataError(
            "its values are not flat lists of one length", source, "give each a value for every row"
        ) from None
    return table_of(frame, source)


def variables_of(columns: Sequence[Column], wanted: Collection[str], labelled: Collection[str]) -> Variables:
    """The call names the `wanted` columns, so they stay if they can. The `labelled` hold labels, whatever they are."""
    if len(columns) > MOST_COLUMNS:
        message = f"the data has {len(columns):,} columns, and the limit is {MOST_COLUMNS:,}"
        raise DataError(message, hint="choose some with `columns`")
    kept: dict[str, Coded | np.ndarray] = {}
    declared, left_out, numeric = {}, {}, []
    for column in columns:
        is_declared = column.name in labelled and column.categories is None
        values = labels_in(column) if is_declared else _values(column)
        if reason := _obstacle(values) or (column.name not in wanted and _doubt(column, values)):
            if column.name in wanted:
                raise DataError(f"`{column.name}` cannot be a node: {reason}", str(column))
            left_out[column.name] = reason
            continue
        _require_spellings(column, values)
        if is_constant := not isinstance(values, Coded) and np.nanmin(values) == np.nanmax(values):
            values = labels_in(column)
        if not isinstance(values, Coded):
            numeric.append((column, values))
            kept[column.name] = values
            continue
        if is_constant or is_declared or column.categories is not None:
            declared[column.name] = tuple(map(as_label, values.labels.tolist()))
        kept[column.name] = Coded(values.labels, values.codes.astype(np.int16))
    if not kept:
        name, reason = next(iter(left_out.items()))
        raise DataError(f"no column can be a node. Of `{name}`, for one: {reason}", str(columns[0]))
    refuse_summed_row((column, values) for column, values in numeric if column.separator)
    names = sorted(kept)
    in_order, numbers = [kept[name] for name in names], {name: at for at, name in enumerate(names)}
    sizes = [len(each.labels) if isinstance(each, Coded) else 0 for each in in_order]
    cases = cases_of([each.codes if isinstance(each, Coded) else each for each in in_order], sizes)
    return Variables(names, cases, [numbers[name] for name in kept], declared, left_out)


def holds_codes(column: Column) -> bool:
    """Whether it has whole numbers, and too many to be taken for labels unasked."""
    values = _values(column)
    return not isinstance(values, Coded) and np.array_equal(values, np.rint(values), equal_nan=True)


def _values(column: Column) -> Coded | np.ndarray:
    try:
        return labels_or_numbers(column)
    except DataError as error:
        # Among notes or codes, some are bound to be numbers or to differ only in case.
        coded = labels_in(column)
        is_text = np.array([isinstance(label, str) for label in coded.labels.tolist()], bool)
        if _is_mostly_unique(count := int(is_text.sum()), coded) and 2 * count > len(is_text):
            return coded
        [mistake] = error.diagnostics
        hint = (mistake.hint or "").partition(";")[0]
        raise DataError(
            mistake.message, mistake.place, f"{hint}; name a column of labels in `labels`, {_LEAVE_OUT}"
        ) from None


def _is_mostly_unique(count: int, coded: Coded) -> bool:
    return count > MOST_LABELS or count >= max(_FEWEST_IDS, np.count_nonzero(coded.codes >= 0) / 2)


def _obstacle(values: Coded | np.ndarray) -> str | None:
    if not isinstance(values, Coded):
        return None
    if values.codes.max() < 0:
        return "it is blank in every row"
    return f"it has {len(values.labels):,} labels" if len(values.labels) > MOST_LABELS else None


def _doubt(column: Column, values: Coded | np.ndarray) -> str | None:
    """Why a column seems to tell the rows apart, rather than to measure anything."""
    if isinstance(values, Coded):
        count, rows = len(values.labels), np.count_nonzero(values.codes >= 0)
        if values.labels.dtype.kind == "M" and count > MOST_WHOLE_LABELS:
            return "it holds dates"
        is_unique = _is_mostly_unique(count, values) or count == rows > MOST_WHOLE_LABELS
        return f"it has {count:,} labels in {rows:,} rows" if is_unique else None
    if not np.array_equal(values, np.rint(values), equal_nan=True):
        return None
    if _NAME_OF_AN_ID.fullmatch(column.name):
        return "it holds ids"
    is_run = values.min() in (0, 1) and values.max() - values.min() == len(values) - 1 >= _FEWEST_IDS
    return "it numbers the rows" if is_run and len(pd.unique(values)) == len(values) else None


def _require_spellings(column: Column, values: Coded | np.ndarray) -> None:
    if _NOT_IN_A_NAME.search(column.name):
        message = f"a name is not empty and has no backtick or line break, unlike {column.name[:60]!r}"
        raise DataError(message, column.origin.source, f"rename it, {_LEAVE_OUT}")
    for label in values.labels.tolist() if isinstance(values, Coded) else ():
        if isinstance(label, str) and {"\n", "\r"} & set(label):
            raise DataError(f"a label has no line break, unlike {label!r}", str(column), f"remove it, {_LEAVE_OUT}")
