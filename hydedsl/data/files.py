"""Files to plain tables, or for a JSON object to its keys and values."""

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
from hydedsl.data.table import IF_TOO_LARGE, Table, require_room, table_of
from hydedsl.data.workbooks import read_workbook, unzipped_size
from hydedsl.errors import DataError
from hydedsl.files import Reader, text_of
from hydedsl.suffixes import (
    DATA_SUFFIXES,
    FIT_SUFFIX,
    MODEL_SUFFIX,
    NETWORK_FORMATS,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    suffix_of,
)

SUFFIXES = (*DATA_SUFFIXES, ".txt", ".dat", ".gz")
_KINDS = "a CSV, TSV, Parquet, Excel or JSON file"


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
    source, suffix = path.name, suffix_of(path)
    if suffix == MODEL_SUFFIX or suffix in NETWORK_FORMATS:
        raise DataError("this is a model's file, where data is needed", str(path), f"name {_KINDS}")
    if suffix == FIT_SUFFIX:
        hint = "a saved fit is passed as the posterior; read other netCDF with `xarray.load_dataset`"
        raise DataError("this is a netCDF file, where data is needed", str(path), hint)
    reader = Reader(
        DataError,
        limits.DATA_BYTES,
        SUFFIXES,
        if_too_large=IF_TOO_LARGE,
        if_not_a_file=f"name {_KINDS}",
        takes_pipes=False,
    )
    if suffix in WORKBOOK_SUFFIXES:
        reader.require_room(unzipped_size(content := reader.read(path)), path)
        return read_workbook(content, source, names)
    if suffix in PARQUET_SUFFIXES:
        return [_read_parquet(reader.read(path), source)]
    if suffix == ".json":
        return _read_json(_text_of(reader.read(path), source), source)
    return [read_delimited(_text_of(reader.read(path), source), source, names)]


def _text_of(content: bytes, source: str) -> str:
    if (text := text_of(content)) is None:
        hint = "save it as CSV in UTF-8; a workbook's name must end in .xlsx, and a Parquet file's in .parquet"
        raise DataError("the file is not text in UTF-8, UTF-16 or Windows-1252, or holds NUL characters", source, hint)
    return text


def _read_parquet(content: bytes, source: str) -> Table:
    from pyarrow import parquet

    try:
        metadata = parquet.read_metadata(pa.BufferReader(content))
        require_room(metadata.num_rows, metadata.num_columns, source)
        frame = pd.read_parquet(pa.BufferReader(content))
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"the file cannot be read as Parquet: {error}", source) from None
    return _numbered(frame, source)


def _numbered(frame: pd.DataFrame, source: str) -> Table:
    return table_of(frame, source, pd.RangeIndex(1, len(frame) + 1))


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
    require_room(len(records), len(set().union(*records)), source)
    return _numbered(pd.DataFrame(records, dtype=object), source)
