"""A workbook's sheets to plain tables.

The reader has a process of its own, since it aborts if it cannot have the memory that a sheet's extent asks for.
"""

import io
import pickle
import re
import subprocess
import sys
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hydedsl import limits, memory
from hydedsl.data.layout import HEAD_ROWS, count_names, find_header, lay_out
from hydedsl.data.ods import ods_extents
from hydedsl.data.table import Table, require_room
from hydedsl.errors import DataError

_SCRIPT = Path(__file__).with_name("sheets_process.py")
_OUT_OF_MEMORY = re.compile(r"memory allocation of \d+ bytes failed|^MemoryError", re.MULTILINE)
_OVER_THE_LIMIT = re.compile(r"Cell limit exceeded \((\d+) cells")
_BYTES_A_CELL = 32
_STRAY_CELLS = "clear any stray cells far from the table, and save it again as .xlsx or CSV"


class _Sheet(NamedTuple):
    """`columns` count from 0, and the `numbers` of the rows from 1."""

    columns: list[int]
    numbers: list[int]
    rows: list[list[Any]]


def unzipped_size(content: bytes) -> int:
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError):
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    return len(content)  # It is an .xls, or its reader will say what is wrong.


def read_workbook(content: bytes, source: str, names: Collection[str]) -> list[Table]:
    """Each visible sheet that has one of the names, or else the first that has anything."""
    for height, width in ods_extents(content):
        _require_few_cells(height * width, source)
    sheets = _sheets(content, source)
    heads = {name: [_with_blanks_as_text(row) for row in sheet.rows[:HEAD_ROWS]] for name, sheet in sheets.items()}
    headers = {name: row for name, head in heads.items() if (row := find_header(head, names)) is not None}
    if not headers:
        raise DataError("the workbook is empty", source)
    chosen = [name for name, row in headers.items() if _holds_data(heads[name][row:], names)] or list(headers)[:1]
    tables = []
    for name in chosen:
        (columns, numbers, rows), start = sheets[name], headers[name] + 1
        place = f"{source}, sheet {name}" if len(headers) > 1 else source
        require_room(len(rows) - start, len(columns), place)
        body = pd.DataFrame(rows[start:], pd.Index(numbers[start:], dtype=int), columns, dtype=object)
        tables.append(lay_out(place, heads[name][start - 1], body))
    return tables


def _sheets(content: bytes, source: str) -> dict[str, _Sheet]:
    command = [sys.executable, "-P", str(_SCRIPT), str(free := memory.free_bytes())]
    run = subprocess.run(command, input=content, capture_output=True)
    messages, sheets, name = io.BytesIO(run.stdout), {}, None
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            name = pickle.load(messages)
            columns, rows = pickle.load(messages)
            sheets[name] = _Sheet(columns, list(rows), list(rows.values()))
    if not run.returncode:
        return sheets
    place, cause = source if name is None else f"{source}, sheet {name}", run.stderr.decode(errors="replace").strip()
    if over := _OVER_THE_LIMIT.search(cause):
        _require_few_cells(int(over[1]), place)
    if _OUT_OF_MEMORY.search(cause):
        message = f"the cells from a sheet's first to its last would take over the {free / 1e9:,.1f} GB that is free"
        raise DataError(message, place, _STRAY_CELLS)
    hint = "open it, and save it again as .xlsx or CSV, without a password"
    reason = cause.rpartition("\n")[2].partition(": ")[2] or "its reader stopped"
    raise DataError(f"the file cannot be read as a workbook: {reason}", place, hint)


def _require_few_cells(count: int, place: str) -> None:
    cells = f"the {count:,} cells from a sheet's first to its last"
    if count > limits.SHEET_CELLS:
        raise DataError(f"{cells} are more than the limit of {limits.SHEET_CELLS:,}", place, _STRAY_CELLS)
    memory.require_memory(_BYTES_A_CELL * count, DataError, cells, place, _STRAY_CELLS)


def _with_blanks_as_text(row: list[Any]) -> list[Any]:
    return ["" if cell is None else cell for cell in row]


def _holds_data(rows: list[list[Any]], names: Collection[str]) -> bool:
    """A sheet that describes the columns has their names down its side, and not along its header."""
    down = count_names([cell for row in rows[1:] for cell in row[:2]], set(names) - {"", *map(str, rows[0])})
    return count_names(rows[0], names) > down
