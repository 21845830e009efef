"""The extents of an OpenDocument workbook's sheets. Its reader takes memory bit by bit as it repeats rows and cells."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress

_SHEET, _ROW, _FILLED = b"<table:table ", b"<table:table-row", b"office:value-type"
_CELL = re.compile(rb"<table:(?:covered-)?table-cell")
_ROW_REPEATS, _CELL_REPEATS = (
    re.compile(rb"""table:number-%b-repeated=["']([0-9]{1,18})""" % kind) for kind in (b"rows", b"columns")
)


def ods_extents(content: bytes) -> list[tuple[int, int]]:
    """The rows and columns from each sheet's first value to its last. A workbook of another kind has none."""
    with suppress(zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError, OSError):
        sheets = zipfile.ZipFile(io.BytesIO(content)).read("content.xml").split(_SHEET)[1:]
        boxes = [list(zip(*_filled_rows(sheet), strict=True)) for sheet in sheets]
        return [(ends[-1] - tops[0], max(rights) - min(lefts)) for tops, ends, lefts, rights in filter(None, boxes)]
    return []


def _filled_rows(sheet: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Where each row with a value starts and ends: down the sheet, and then across."""
    end = 0
    for row in sheet.split(_ROW)[1:]:
        repeats = _ROW_REPEATS.search(row)
        top, end = end, end + (int(repeats[1]) if repeats else 1)
        if _FILLED in row:
            first, last = (row.rfind(b"<", 0, at) for at in (row.find(_FILLED), row.rfind(_FILLED)))
            yield top, end, _width(row[:first]), _width(row[: row.find(b">", last)])


def _width(cells: bytes) -> int:
    return len(_CELL.findall(cells)) + sum(int(count) - 1 for count in _CELL_REPEATS.findall(cells))
