"""Files to plain tables, or for a JSON object to its keys and values."""

import io
import json
import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from hydedsl import limits
from hydedsl.data.delimited import read_delimited
from hydedsl.data.layout import HEAD_ROWS, count_names, find_header, lay_out
from hydedsl.data.table import Table, table_of
from hydedsl.errors import DataError
from hydedsl.files import Reader, text_of
from hydedsl.network.labels import as_label

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".json", *_PARQUET, *_WORKBOOKS)


@dataclass(frozen=True)
class Document:
    """A JSON object."""

    source: str
    items: dict[str, Any]


@dataclass(frozen=True)
class ReadFile:
    """A path that carries its file's contents, for where the file cannot be reached."""

    path: str
    parts: list[Table] | list[Document]

    def __fspath__(self) -> str:
        return self.path


def read_file(path: str | os.PathLike[str], names: Collection[str] = ()) -> list[Table] | list[Document]:
    """The tables of a file. Case-folded `names` that its columns may have help to find the header and the sheets."""
    if isinstance(path, ReadFile):
        return path.parts
    path = Path(path)
    source, suffix = path.name, path.suffix.lower()
    if suffix in _WORKBOOKS:
        return _read_workbook(_bytes_of(path), source, names)
    if suffix in _PARQUET:
        return [_read_parquet(_bytes_of(path), source)]
    if suffix == ".json":
        return _read_json(_text_of(path), source)
    return [read_delimited(_text_of(path), source, names)]


def _bytes_of(path: Path) -> bytes:
    return Reader(
        DataError,
        limits.DATA_BYTES,
        SUFFIXES,
        if_too_large="load the columns that the model needs, and pass the DataFrame",
        if_not_a_file="name a CSV, TSV, Parquet, Excel or JSON file",
        takes_pipes=False,
    ).read(path)


def _text_of(path: Path) -> str:
    if (text := text_of(_bytes_of(path))) is None:
        hint = "save it as CSV in UTF-8; a workbook's name must end in .xlsx, and a Parquet file's in .parquet"
        raise DataError(
            "the file is not text in UTF-8, UTF-16 or Windows-1252, or holds NUL characters", path.name, hint
        )
    return text


def _read_parquet(content: bytes, source: str) -> Table:
    try:
        frame = pd.read_parquet(pa.BufferReader(content))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"the file cannot be read as Parquet: {error}", source) from None
    return _numbered(frame, source)


def _numbered(frame: pd.DataFrame, source: str) -> Table:
    return table_of(frame, source, pd.RangeIndex(1, len(frame) + 1))


def _read_workbook(content: bytes, source: str, names: Collection[str]) -> list[Table]:
    """Each visible sheet that has one of the names, or else the first that has anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in visible
        }
    except CalamineError as error:
        raise DataError(f"the file cannot be read as a workbook: {error}", source, "save it again as .xlsx") from None
    headers = {name: row for name, rows in sheets.items() if (row := find_header(rows[:HEAD_ROWS], names)) is not None}
    if not headers:
        raise DataError("the workbook is empty", source)
    chosen = [name for name, row in headers.items() if _holds_data(sheets[name][row:], names)] or list(headers)[:1]
    tables = []
    for name in chosen:
        header, *rows = sheets[name][headers[name] :]
        numbers = pd.RangeIndex(len(rows)) + headers[name] + 2
        body = pd.DataFrame([list(map(_as_shown, row)) for row in rows], numbers, range(len(header)), dtype=object)
        tables.append(lay_out(f"{source}, sheet {name}" if len(headers) > 1 else source, header, body))
    return tables


def _as_shown(cell: object) -> object:
    """A whole number has no decimal point, which would clash with the decimal commas of text cells beside it."""
    return as_label(cell) if isinstance(cell, float) else None if cell == "" else cell


def _holds_data(rows: list[list[Any]], names: Collection[str]) -> bool:
    """A sheet that describes the columns has their names down its side, and not along its header."""
    down = count_names([cell for row in rows[1:HEAD_ROWS] for cell in row[:2]], set(names) - {"", *map(str, rows[0])})
    return count_names(rows[0], names) > down


def _read_json(text: str, source: str) -> list[Table] | list[Document]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(items := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise DataError(f"the key `{key}` occurs twice in one object", source, "keep one of them")
        return items

    try:
        content = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"{source}, line {error.lineno}, column {error.colno}"
        raise DataError(f"this is not valid JSON: {error.msg.lower()}", place) from None
    except (RecursionError, ValueError):
        raise DataError("the JSON is nested too deeply, or has a number that is too long", source) from None
    if isinstance(content, dict):
        return [Document(source, content)]
    if is_records(content):
        return [records_table(content, source)]
    hint = 'write {"y": [1, 2]}, or [{"y": 1}, {"y": 2}]'
    raise DataError("the JSON is neither an object nor a list of objects", source, hint)


def is_records(content: object) -> bool:
    return isinstance(content, list) and bool(content) and all(isinstance(row, dict) for row in content)


def records_table(records: list[dict[str, Any]], source: str) -> Table:
    return _numbered(pd.DataFrame(records, dtype=object), source)
