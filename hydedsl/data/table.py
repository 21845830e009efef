"""Plain columns and tables, which know where their cells came from and nothing of any model."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hydedsl import limits
from hydedsl.errors import DataError, counted, shown
from hydedsl.memory import require_memory
from hydedsl.network.labels import as_label, label_text

type Cells = np.ndarray | pd.Series
"""A flat NumPy array of numbers, booleans or dates, or a Series of text, which may be packed as a Categorical."""

MISSING_WORDS = ("", "NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null")

USUAL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
"""For `translate`: East Asian keyboards type full-width letters, digits and signs."""

WORTH_PACKING = 200_000
"""In a table with this many rows, a column that repeats a few words keeps each only once."""

IF_TOO_LARGE = "load the columns that the model needs, and pass the DataFrame"

_BYTES_A_ROW, _BYTES_A_CELL = 32, 8
_NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "integer-na", "decimal", "empty")
_SAVED_INDEX = re.compile(r"(Unnamed: 0)?")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a table, and the number by which its owner knows each."""

    source: str
    numbers: pd.Index

    def place(self, name: str, position: int) -> str:
        return f"{self.source}, row {self.numbers[position]}, column {name}"

    def describe(self, name: str) -> str:
        return f"column {name} of {self.source}"


@dataclass(frozen=True)
class Items:
    """The entries of an array. `noun` is what its source calls the array: a key, a variable."""

    source: str
    noun: str
    shape: tuple[int, ...] = ()

    def place(self, name: str, position: int) -> str:
        entry = ", ".join(str(index + 1) for index in np.unravel_index(position, self.shape))
        return f"{self.source}, {self.noun} {name}" + (f", entry {entry}" if entry else "")

    def describe(self, name: str) -> str:
        return f"{self.noun} {name} of {self.source}"


@dataclass(eq=False)
class Context:
    """All the text of a file. `marks` are the decimal marks that it shows, once a column has needed to know."""

    texts: Sequence[pd.Series] = ()
    marks: frozenset[str] | None = None


@dataclass(frozen=True, eq=False)
class Column:
    """Its file's `context`, and the `separator` that parted it, both show how it writes numbers.

    A pandas Categorical has `categories`, in their order, whether or not they occur.
    """

    name: str
    cells: Cells
    origin: Rows | Items
    context: Context = field(default_factory=Context, repr=False)
    separator: str = ""
    categories: tuple | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def __str__(self) -> str:
        return self.origin.describe(self.name)

    def place(self, position: int) -> str:
        return self.origin.place(self.name, position)

    def shown(self, position: int) -> str:
        """A cell as a message quotes it."""
        cell = pd.Series(self.cells).iloc[position : position + 1].tolist()[0]
        text = "" if pd.isna(cell) else cell.strip() if isinstance(cell, str) else label_text(as_label(cell))
        return shown(text) if text else "a blank"


@dataclass(frozen=True, eq=False)
class Table:
    """`index` is a first column without a name, and `across` a name that the column names have together.

    A file's empty rows are not among the rows: `gaps` has the numbers of those that lay between two others.
    """

    rows: Rows
    columns: tuple[Column, ...]
    index: Column | None = None
    across: str | None = None
    gaps: tuple[int, ...] = ()
    is_typed_in: bool = False  # It was a sheet or a text file, which may end in totals or notes.

    def __len__(self) -> int:
        return len(self.rows.numbers)


def require_room(rows: int, columns: int, source: str) -> None:
    """For a table that has yet to be read."""
    size = f"{rows:,} rows of {counted(columns, 'column')}"
    if columns > limits.COLUMNS:
        raise DataError(f"there are {columns:,} columns, and the limit is {limits.COLUMNS:,}", source, IF_TOO_LARGE)
    if rows * columns > limits.TABLE_CELLS:
        raise DataError(f"there are {size}, and the limit is {limits.TABLE_CELLS:,} cells", source, IF_TOO_LARGE)
    require_memory(rows * (_BYTES_A_ROW + _BYTES_A_CELL * columns), DataError, size, source, IF_TOO_LARGE)


def first_true(mask: Any) -> int:
    return int(np.argmax(mask))


def plain_text(text: str) -> str:
    """Text without the differences that nobody can see: outer spaces, kinds of space, ways to store an accent."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\ufeff", "").strip()


def name_of(heading: object) -> str:
    if type(heading) is str and heading.isascii():
        return heading.strip()
    if isinstance(heading, pd.Period):
        heading = heading.to_timestamp()
    if isinstance(heading, np.generic):
        heading = pd.Series([heading]).tolist()[0]
    return plain_text(heading) if isinstance(heading, str) else label_text(as_label(heading))  # type: ignore[arg-type]


def cells_of(values: Any, place: str) -> Cells:
    """Any flat array, Series or Index in one of the few types that the rest of the package reads."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if isinstance(values, pd.Series) and values.dtype == "str" and len(values) < WORTH_PACKING:
        return values.reset_index(drop=True)
    if values.dtype.kind in "cmV":
        found = {"c": "complex numbers", "m": "durations", "V": "records"}[values.dtype.kind]
        raise DataError(f"these are {found}", place, "give plain numbers, dates or text")
    try:
        return _typed(pd.Series(values, copy=False).reset_index(drop=True))
    except UnicodeError:
        raise DataError("this is not readable text", place, "decode it to valid strings first") from None


def repeats_words(head: Sequence[str]) -> bool:
    words = set(head) - set(MISSING_WORDS)
    return 4 * len(words) <= len(head) and any(isinstance(as_label(word), str) and word[0].isalpha() for word in words)


def _typed(series: pd.Series, may_pack: bool = True) -> Cells:
    if isinstance(series.dtype, pd.CategoricalDtype):
        distinct = pd.Series(_typed(pd.Series(series.cat.categories.to_flat_index()), may_pack=False))
        if distinct.dtype == "str" and distinct.is_unique:
            return series.cat.rename_categories(pd.Index(distinct))
        return _typed(distinct.reindex(series.cat.codes.to_numpy()).reset_index(drop=True))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy()
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if (
        may_pack
        and kind == "string"
        and len(series) >= WORTH_PACKING
        and repeats_words(series.iloc[:100].dropna().tolist())
    ):
        codes, words = pd.factorize(series)
        return pd.Series(pd.Categorical.from_codes(codes, words.astype("str"), validate=False))
    try:
        if kind == "integer" and not series.hasnans:
            return series.to_numpy(np.int64)
        if kind in _NUMBER_KINDS:
            return series.to_numpy(np.float64, na_value=np.nan)
        if kind == "period":
            return _naive_dates(pd.PeriodIndex(series).to_timestamp())
        if kind in ("datetime64", "datetime", "date"):
            return _naive_dates(pd.DatetimeIndex(series))
    except (ValueError, TypeError, OverflowError):
        pass  # As text, the cell that is out of range or of another kind is named by whatever reads it.
    return series.astype("str")


def _naive_dates(dates: pd.DatetimeIndex) -> np.ndarray:
    """Days keep their local date. Times of day become UTC, in which a change of the clocks skips no hour."""
    local = dates.tz_localize(None)
    if dates.tz is not None and (local != local.normalize())[local.notna()].any():
        local = dates.tz_convert(None)
    return local.to_numpy("datetime64[us]")


def column_of(heading: object, values: Any, origin: Rows | Items) -> Column:
    name = name_of(heading)
    categories = tuple(values.dtype.categories) if isinstance(values.dtype, pd.CategoricalDtype) else None
    return Column(name, cells_of(values, origin.describe(name)), origin, categories=categories)


def is_default(index: pd.Index) -> bool:
    """Whether an index is only the positions that pandas gives where there are no labels."""
    return isinstance(index, pd.RangeIndex) and index.name is None and (index.start, index.step) == (0, 1)


def table_of(frame: pd.DataFrame, source: str, numbers: pd.Index | None = None) -> Table:
    """A DataFrame's columns, and the levels of its index that have names."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError("the columns have several levels of names", source, "flatten them, or use `stack`")
    rows = Rows(source, frame.index if numbers is None else numbers)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    named = [(level.name, level) for level in levels if level.name is not None and level.name not in frame.columns]
    columns = [_lenient_column(heading, values, rows) for heading, values in (*named, *frame.items())]
    index = None
    if columns and _SAVED_INDEX.fullmatch(columns[0].name):
        index = Column("index", columns.pop(0).cells, rows)
    elif len(levels) == 1 and frame.index.name is None and not is_default(frame.index):
        index = _lenient_column("index", levels[0], rows)
    return Table(rows, tuple(columns), index, None if frame.columns.name is None else name_of(frame.columns.name))


def _lenient_column(heading: object, values: pd.Series | pd.Index, rows: Rows) -> Column:
    """A column that no model could read must not stop those that do not try."""
    return column_of(heading, values.astype("str") if values.dtype.kind in "cm" else values, rows)
