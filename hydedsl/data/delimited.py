"""Text to a table, whatever separates its fields."""

import csv
import io
import itertools
import re
import string
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from hydedsl.data.layout import HEAD_ROWS, count_names, count_numbers, extent, find_header, lay_out
from hydedsl.data.table import WORTH_PACKING, Table, repeats_words, require_room
from hydedsl.errors import DataError, counted, shown

# Where several fit equally well the first wins: a comma or a space is the likeliest to be part of a cell.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_DECLARED_SEPARATOR = re.compile(r'"?sep=([ -~\t])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_HEAD_CHARACTERS = 2**22
_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class _Shape:
    """The first rows of a file under one separator. The header ends at character `end`."""

    separator: str
    header: list[str]
    header_row: int
    end: int
    body: list[list[str]]

    def fits(self, row: list[str]) -> bool:
        return extent(row) <= len(self.header) and len(row) >= extent(self.header)

    def merit(self, names: Collection[str]) -> tuple[int, bool, float]:
        fitting = sum(map(self.fits, self.body)) / max(len(self.body), 1)
        # Spaces find `catch` in the heading `catch (kt)`, which shows nothing unless they part the rows too.
        named = count_names(self.header, names) if self.separator != " " or fitting > 0.5 else 0
        is_split_number = self.header_row > 1 and extent(self.header) == count_numbers(self.header) == 2
        return named, extent(self.header) > 1 and fitting > 0.5 and not is_split_number, fitting


def read_delimited(text: str, source: str, names: Collection[str]) -> Table:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n")  # What writing CRLF through a text file on Windows gives.
    if text.startswith("```") and text.rstrip().endswith("\n```"):  # It was copied from a chat or a README.
        text = text.rstrip().lstrip("`").lstrip(string.ascii_letters).removesuffix("```")
    separators = list(_SEPARATORS)
    if declared := _DECLARED_SEPARATOR.match(text):
        text, separators = text[declared.end() :], [declared[1]]
    shapes = [shape for separator in separators if (shape := _shape(text, separator, names))]
    if not shapes:
        raise DataError("the file is empty", source, "it needs a row of column names, and rows of values below it")
    shape = max(shapes, key=lambda shape: shape.merit(names))
    # A step at a time, since a large file's copies would take more room than its table.
    text = _unpadded(text[shape.end :], shape.separator)
    text += "\n\n"
    content = text.encode()
    del text
    body = _read_body(content, shape, source)
    return lay_out(source, shape.header, body, shape.separator if len(shape.header) > 1 else "")


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _shape(text: str, separator: str, names: Collection[str]) -> _Shape | None:
    lines = list(itertools.islice(io.StringIO(text[:_HEAD_CHARACTERS], newline=""), HEAD_ROWS))
    reader = _reader((_unpadded(line, separator) for line in lines), separator)
    try:
        records = [(row, reader.line_num) for row in reader]
    except csv.Error:
        return None
    found = find_header([row for row, _ in records], names)
    if found is None:
        return None
    header, line_count = records[found]
    body = [row for row, _ in records[found + 1 :] if extent(row)]
    if _has_row_names(header, body, lines[line_count - 1 : line_count + 1], separator):
        header = ["", *header]
    return _Shape(separator, header, found + 1, sum(map(len, lines[:line_count])), body)


def _has_row_names(header: list[str], body: list[list[str]], first_lines: list[str], separator: str) -> bool:
    """R's `write.table` and a printed data frame give the first column no place in the header."""
    is_marked = all(line[0] == '"' for line in first_lines) or first_lines[0][0] == separator == " "
    is_one_wider = {extent(row) for row in body} == {len(header) + 1}
    return is_marked and is_one_wider and len({row[0] for row in body}) == len(body)


def _unpadded(text: str, separator: str) -> str:
    """Without the spaces that align columns, or that would hide a field's opening quote from the parser."""
    if separator == " ":
        if "  " in text:
            text = re.sub(r'("[^"]*")|( ) +', r"\1\2", text)
        for ending in "\r\n":
            text = text.replace(f" {ending}", ending).replace(f"{ending} ", ending)
        return text.strip(" ")
    if '"' not in text or ' "' not in text:
        return text
    opening = rf"(?<![^\r\n{re.escape(separator)}])"
    return re.sub(rf'{opening} *("(?:[^"]|"")*")', r"\1", text)


def _read_body(content: bytes, shape: _Shape, source: str) -> pd.DataFrame:
    """Every row as text, under its number in the file. Arrow reads those of the usual width. The last is empty."""
    from pyarrow import csv as arrow_csv

    named = len(shape.header)
    width = max(len(shape.body[0]), 1) if shape.body and shape.fits(shape.body[0]) else named
    require_room(lines := content.count(b"\n") - 2, width, source)
    columns = [str(position) for position in range(width)]
    odd: dict[int, str] = {}
    types = dict.fromkeys(columns, pa.large_string())
    if named > 1 and lines >= WORTH_PACKING:
        heads = zip(columns[:named], zip(*shape.body, strict=False), strict=False)
        types |= {name: pa.dictionary(pa.int32(), pa.string()) for name, head in heads if repeats_words(head)}

    def set_aside(row: Any) -> str:
        odd[shape.header_row + row.number] = row.text
        return "skip"

    unclosed = "a quote opens a cell and is never closed", 'close it, or write a quote inside a quoted cell as ""'
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=columns, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=shape.separator,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=named > 1,
            ),
        )
    except pa.ArrowInvalid:
        raise DataError(unclosed[0], source, unclosed[1]) from None
    numbers = pd.RangeIndex(table.num_rows + len(odd)) + shape.header_row + 1
    body = table.to_pandas().set_axis(range(width), axis=1).set_axis(numbers.drop(list(odd)) if odd else numbers)
    if numbers[-1] in odd or body.iloc[-1].notna().any():  # The empty line added above was swallowed.
        raise DataError(unclosed[0], f"{source}, row {numbers[-1]}", unclosed[1])

    for position in range(named, width):
        overflowing = body.index[body[position].fillna("").str.strip() != ""]
        if len(overflowing):
            raise _ragged(shape, source, overflowing[0], body.loc[overflowing[0]].fillna("").tolist())
    body = body.reindex(columns=range(named)).astype(dict.fromkeys(range(width, named), "str"))
    if named == 1:
        body = body.replace("", "NaN")  # pandas marks a blank in a single column as "", which is no empty row.
    return pd.concat([body, _odd_rows(odd, shape, source)]).sort_index() if odd else body


def _odd_rows(lines: dict[int, str], shape: _Shape, source: str) -> pd.DataFrame:
    """Rows may differ in the empty cells after their last named column, and in nothing else."""
    rows = {}
    for number, line in lines.items():
        row = next(_reader([line[: csv.field_size_limit()]], shape.separator))
        if extent(row) and not shape.fits(row):
            raise _ragged(shape, source, number, row)
        rows[number] = (row + [""] * len(shape.header))[: len(shape.header)]
    return pd.DataFrame.from_dict(rows, orient="index", dtype="str")


def _ragged(shape: _Shape, source: str, number: int, row: list[str]) -> DataError:
    named, separators = extent(shape.header), _SEPARATORS.get(shape.separator, f"`{shape.separator}`")
    if len(row) < named:
        hint = "if it is a note or a footer, remove it; otherwise write NA for each missing value"
    elif shape.separator == ",":
        hint = "a cell that holds a comma, such as a decimal comma or a thousands separator, needs quotes"
    else:
        hint = "give every column a name, and put quotes around a cell that holds the separator"
    cells = counted(len(row), "cell")
    message = f"{shown(shape.separator.join(row))} has {cells} between {separators}, but the header has {named}"
    return DataError(message, f"{source}, row {number}", hint)
