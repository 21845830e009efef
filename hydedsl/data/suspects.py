"""Tables that would bind without complaint but mean something else: totals, footers, rows that are not even steps."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from hydedsl.data.entries import By, Entry
from hydedsl.data.labels import BLANK, labels_in
from hydedsl.data.needs import Needs
from hydedsl.data.numbers import AmbiguousNumber
from hydedsl.data.steps import grid_of
from hydedsl.data.table import Column, Table, first_true
from hydedsl.errors import DataError

_TOTAL = re.compile(r"((grand |sub-?)?totals?( .*)?|sum|average|mean|gesamt|summe|totaal|totale|somme):?", re.I)
_NOTE = re.compile(r"[#*].*|[^\W\d].*: .*", re.DOTALL)
_FRACTION = r"[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*"
_SAMPLE = 100
_LAST_ROWS = 3
_FEWEST_SUMMED = 8


def refuse_footers(needs: Needs, table: Table) -> None:
    """A row of totals or a note at the foot of a file would otherwise be one more case, or one more label."""
    columns = [column for column in (table.index, *table.columns) if column is not None]
    for position in range(max(1, len(table) - _LAST_ROWS), len(table)):
        filled = [(column, text) for column in columns if (text := _text_at(column, position))]
        if len(filled) > 1 and filled[0][0] is table.index and filled[0][1].isdigit():
            del filled[0]
        if not filled or not isinstance(filled[0][0].cells, pd.Series):
            continue
        column, text = filled[0]
        stands_alone = len(filled) == 1 and len(columns) > 1 and column is columns[0] and text[0].isalpha()
        is_set_apart = table.rows.numbers[position] - 1 in table.gaps or _text_at(column, position - 1).isdigit()
        is_note = (stands_alone and is_set_apart and text != "NA") or (len(filled) == 1 and _NOTE.fullmatch(text))
        if (is_note or _TOTAL.fullmatch(text)) and (column.cells == text).sum() <= 1 and not _is_declared(needs, text):
            message = f"{column.shown(position)} looks like a footer or a row of totals, and not like data"
            raise DataError(message, column.place(position), "remove the row or, if it is data, declare this label")


def _text_at(column: Column, position: int) -> str:
    cell = column.cells.iloc[position] if isinstance(column.cells, pd.Series) else column.cells[position]
    return "" if pd.isna(cell) else str(cell).strip()


def _is_declared(needs: Needs, text: str) -> bool:
    sets = [node.labels for node in needs.network.nodes.values()]
    sets += [dimension.labels for dimension in needs.network.dimensions.values()]
    labels = (label for labels in sets if isinstance(labels, tuple) for label in labels)
    return any(isinstance(label, str) and label.casefold() == text.casefold() for label in labels)


def refuse_bare_totals(entries: Iterable[Entry]) -> None:
    """Where rows are counted, nothing but its values gives a row of totals away."""
    counted = [
        entry for entry in entries if entry.node.labels is None and any(key.by is By.COUNT for key in entry.keys)
    ]
    refuse_summed_row((entry.column, entry.values) for entry in counted)


def refuse_summed_row(numbers: Iterable[tuple[Column, np.ndarray]]) -> None:
    filled = [(column, values) for column, values in numbers if len(values) and not np.isnan(values[-1])]
    if filled and all(_ends_in_its_sum(values) for _, values in filled):
        column = filled[0][0]
        message = "the last row is the sum of the rows above it, so it looks like a row of totals"
        raise DataError(
            message, column.place(len(column) - 1), "remove it or, if it is data, label the rows in a column"
        )


def _ends_in_its_sum(values: np.ndarray) -> bool:
    above, last = np.nan_to_num(values[:-1]), values[-1]
    is_sum = np.isclose(above.sum(), last, rtol=1e-6, atol=0)
    return bool(is_sum and np.count_nonzero(above) >= _FEWEST_SUMMED and (abs(last) > abs(above).max() or last % 1))


def refuse_uneven_time(table: Table, unused: Iterable[Column], time: str, series: np.ndarray) -> None:
    """Rows that count the time must be consecutive steps, in order. `series` says which rows belong together."""
    if table.gaps:
        message = f"this row is empty, and the rows count `{time}`, so it may be a missing step"
        hint = f"remove the row, write NA in it, or add a column `{time}`"
        raise DataError(message, f"{table.rows.source}, row {table.gaps[0]}", hint)
    order = np.argsort(series, kind="stable")
    follows = np.diff(series[order]) == 0
    for column in unused:
        is_dataframe_index = column is table.index and not table.is_typed_in
        uneven = _uneven_steps(column, order, follows, only_dates=is_dataframe_index)
        if uneven is not None and uneven.any():
            position = order[1:][follows][first_true(uneven)]
            message = f"the rows count `{time}`, but this column looks like the time and does not rise evenly here"
            hint = f"name the column `{time}`; or remove it, if the rows are consecutive steps as they stand"
            raise DataError(message, column.place(position), hint)


def _uneven_steps(column: Column, order: np.ndarray, follows: np.ndarray, only_dates: bool) -> np.ndarray | None:
    """Which steps of a column are not the usual step forward; None if it does not look like the time."""
    head = pd.Series(column.cells[:_SAMPLE]).dropna().astype("str")
    if head.str.fullmatch(_FRACTION).any() or (len(head) == _SAMPLE and not head.str.contains("[0-9]").any()):
        return None
    try:
        coded = labels_in(column, is_time=True)
    except AmbiguousNumber:
        return None
    is_dates = coded.labels.dtype.kind == "M"
    if len(coded.labels) < 2 or not (is_dates or (coded.labels.dtype.kind == "i" and not only_dates)):
        return None
    grid = grid_of(coded.labels)
    positions = coded.labels.view(np.int64) if grid is None else grid.positions.astype(np.int64)
    steps = np.diff(np.where(coded.codes == BLANK, np.nan, positions[coded.codes])[order])[follows]
    known = steps[~np.isnan(steps)]
    moves = known[known != 0]
    is_ordered = len(known) >= 2 and 2 * len(moves) > len(known) and ((moves > 0).all() or (moves < 0).all())
    if not len(moves) or not (is_dates or is_ordered):
        return None
    return (steps != abs(moves).min()) & ~np.isnan(steps)
