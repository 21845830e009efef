"""A workbook's sheets to plain tables."""

import io
import zipfile
from collections.abc import Collection
from typing import Any

import pandas as pd

from hydedsl.data.layout import HEAD_ROWS, count_names, find_header, lay_out
from hydedsl.data.table import Table, require_room
from hydedsl.errors import DataError
from hydedsl.network.labels import as_label


def unzipped_size(content: bytes) -> int:
    try:
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    except (
        zipfile.BadZipFile,
        NotImplementedError,
        ValueError,
    ):  # It is an .xls, or its reader will say what is wrong.
        return len(content)


def read_workbook(content: bytes, source: str, names: Collection[str]) -> list[Table]:
    """Each visible sheet that has one of the names, or else the first that has anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        numbered = {name: _rows(book.get_sheet_by_name(name, load_merged_cells=False), source) for name in visible}
    except CalamineError as error:
        hint = "clear any stray cells far from the table, and save it again as .xlsx"
        raise DataError(f"the file cannot be read as a workbook: {error}", source, hint) from None
    sheets = {name: list(rows.values()) for name, rows in numbered.items()}
    headers = {name: row for name, rows in sheets.items() if (row := find_header(rows[:HEAD_ROWS], names)) is not None}
    if not headers:
        raise DataError("the workbook is empty", source)
    chosen = [name for name, row in headers.items() if _holds_data(sheets[name][row:], names)] or list(headers)[:1]
    tables = []
    for name in chosen:
        header, *rows = sheets[name][headers[name] :]
        numbers = pd.Index(list(numbered[name])[headers[name] + 1 :], dtype=int)
        body = pd.DataFrame([list(map(_as_shown, row)) for row in rows], numbers, range(len(header)), dtype=object)
        tables.append(lay_out(f"{source}, sheet {name}" if len(headers) > 1 else source, header, body))
    return tables


def _rows(sheet: Any, source: str) -> dict[int, list[Any]]:
    """By number. One stray cell can add a million empty rows, so past the head only the ends of a run are kept."""
    if sheet.start is None:
        return {}
    require_room(sheet.height, sheet.width, source)
    rows, margin, was_empty = {}, [""] * sheet.start[1], False
    for number, row in enumerate(sheet.iter_rows(), 1):
        is_empty = row.count("") == len(row)
        if was_empty and not is_empty:
            rows[number - 1] = margin + [""] * len(row)
        if not (is_empty and was_empty and number > HEAD_ROWS):
            rows[number] = margin + row
        was_empty = is_empty
    return rows


def _as_shown(cell: object) -> object:
    """A whole number has no decimal point, which would clash with the decimal commas of text cells beside it."""
    return as_label(cell) if isinstance(cell, float) else None if cell == "" else cell


def _holds_data(rows: list[list[Any]], names: Collection[str]) -> bool:
    """A sheet that describes the columns has their names down its side, and not along its header."""
    down = count_names([cell for row in rows[1:HEAD_ROWS] for cell in row[:2]], set(names) - {"", *map(str, rows[0])})
    return count_names(rows[0], names) > down
