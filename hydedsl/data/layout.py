"""Where the table lies in a sheet or a text file: below any titles, and without empty rows and repeated headers."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hydedsl.data.table import Column, Context, Rows, Table, cells_of, name_of
from hydedsl.network.labels import as_label

HEAD_ROWS = 100
"""The header is among this many first rows."""


def count_names(row: Sequence[object], names: Collection[str]) -> int:
    """How many of these case-folded names a row has."""
    return len({name for cell in row if (name := name_of(cell).casefold()) in names}) if names else 0


def extent(row: Sequence[object]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if name_of(cell)), 0)


def count_numbers(row: Sequence[object]) -> int:
    return sum(not isinstance(as_label(name_of(cell)), str) for cell in row)


def find_header(head: Sequence[Sequence[object]], names: Collection[str]) -> int | None:
    """The row with most of the expected names; among equals, the first that is as wide as the table."""
    extents = [extent(row) for row in head]
    if not any(extents):
        return None
    usual = max(statistics.multimode(filter(None, extents)))

    def merit(row: int) -> tuple[bool, int, int, int]:
        named = count_names(head[row], names)
        # A row of data may have labels that are also the model's names, but then it tends to have numbers too.
        is_all_words = named > 0 and extents[row] >= usual and not count_numbers(head[row])
        return is_all_words, named, min(extents[row], usual), -row

    return max(range(len(head)), key=merit)


def lay_out(source: str, header: Sequence[object], body: pd.DataFrame, separator: str = "") -> Table:
    """`body` has a column for each cell of the header, under its position, and the file's row numbers as its index."""
    headings = dict(zip(body.columns, map(name_of, header), strict=True))
    kept = [position for position, name in headings.items() if name or not _reads(body[position], "").all()]
    body, names = body[kept], [headings[position] for position in kept]
    # One pass over the first column leaves few rows to look at.
    suspects = body[_reads(body[kept[0]], names[0], "")]
    empty = _rows_that_read(suspects, [""] * len(names))
    body = _without(body, _rows_that_read(suspects, names))
    body = _without(body, empty)
    gaps = empty[(empty > body.index[0]) & (empty < body.index[-1])] if len(body) else empty[:0]

    rows = Rows(source, body.index)
    cells = [cells_of(body[position], source) for position in kept]
    context = Context([text for text in cells if isinstance(text, pd.Series)])
    columns = [
        Column(name or f"{position + 1} (no name)", values, rows, context, separator)
        for name, position, values in zip(names, kept, cells, strict=True)
    ]
    index = None if names[0] else replace(columns.pop(0), name="index")
    return Table(rows, tuple(columns), index, gaps=tuple(gaps), is_typed_in=True)


def _reads(cells: pd.Series, *texts: str) -> np.ndarray:
    """Which cells are one of these texts. Where files were joined, a repeated header has a byte-order mark."""
    text = cells.astype("str").str.strip()
    matches = [text == spelling for spelling in (*texts, *(f"\ufeff{text}" for text in texts if text))]
    return np.logical_or.reduce([*matches, text.isna()] if "" in texts else matches)


def _rows_that_read(body: pd.DataFrame, row: Sequence[str]) -> pd.Index:
    cells = np.char.strip(body.to_numpy(object, na_value="").astype(np.dtypes.StringDType()))
    return body.index[(np.char.lstrip(cells, "\ufeff") == row).all(axis=1)]


def _without(body: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """Slices where it can, since most files have nothing to drop but their last, empty line."""
    length = len(body) - len(rows)
    return body.iloc[:length] if np.array_equal(body.index[length:], rows) else body.drop(index=rows)
