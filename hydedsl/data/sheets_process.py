"""A script: a workbook on standard input, and for each visible sheet its name and then its cells, as pickles.

Its argument is the most memory that it may take. The reader lays a sheet out as one block, from its first cell to its
last, and cannot be asked for that size beforehand. Under the cap, a block that is too large is never taken.
"""

import io
import operator
import pickle
import sys
from itertools import compress, repeat
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum


def main(most_bytes: str) -> None:
    _cap_memory(int(most_bytes))
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    for name in [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]:
        _send(name)
        _send(_cells(book.get_sheet_by_name(name, load_merged_cells=False)))


def _cap_memory(most_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        cap = most_bytes + int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (cap if hard == resource.RLIM_INFINITY else min(cap, hard), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _send(message: object) -> None:
    pickler = pickle.Pickler(sys.stdout.buffer)
    pickler.fast = True  # Nothing is shared, and the record of what was sent would outweigh the cells.
    pickler.dump(message)
    sys.stdout.buffer.flush()


def _cells(sheet: Any) -> tuple[list[int], dict[int, list[Any]]]:
    """The columns that hold anything, from 0, and the rows by number. Of a run of empty rows, only the ends."""
    if sheet.start is None:
        return [], {}
    is_used = [False] * sheet.width
    for row in sheet.iter_rows():
        if row.count("") < len(row) and all(is_used := _with_filled(is_used, row)):
            break
    rows, empty, was_empty = dict[int, list[Any]](), [None] * sum(is_used), False
    for number, row in enumerate(sheet.iter_rows(), 1):
        is_empty = row.count("") == len(row)
        if was_empty and not is_empty:
            rows[number - 1] = empty
        if not (is_empty and was_empty):
            rows[number] = empty if is_empty else list(map(_as_shown, compress(row, is_used)))
        was_empty = is_empty
    return [sheet.start[1] + column for column in compress(range(sheet.width), is_used)], rows


def _with_filled(is_used: list[bool], row: list[Any]) -> list[bool]:
    known = list(compress(row, is_used))
    if len(known) - known.count("") == len(row) - row.count(""):
        return is_used
    return list(map(operator.or_, is_used, map(operator.ne, row, repeat(""))))


def _as_shown(cell: object) -> object:
    """A whole number has no decimal point, which would clash with the decimal commas of text cells beside it."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else None if cell == "" else cell


if __name__ == "__main__":
    main(*sys.argv[1:])
