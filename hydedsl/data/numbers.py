"""Cells to numbers, however a country writes them. What could be two numbers is an error, never a guess."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from hydedsl.data.table import MISSING_WORDS, USUAL_WIDTH, Column, Context, first_true
from hydedsl.errors import DataError

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}

_SPACES = " '’\xa0\u2009\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_UNGROUPED = re.compile(r"[+-]?[0-9]+([.,][0-9]*)?([eE][+-]?[0-9]+)?")
_WITH_EITHER_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DOUBTFUL_OR_WHOLE = f"(?:{_WITH_EITHER_MARK.pattern}|[0-9]+)"
_NO_TRUTH = "is none of 0, 1, true, false, yes and no"
_SAMPLE = 50


def _notation(mark: str) -> str:
    """The numbers that have this decimal mark, with or without groups of thousands."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}][0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


class AmbiguousNumber(DataError):
    """Text is a number, but which one depends on a decimal mark that is in doubt."""


def numbers_in(column: Column, *, is_condition: bool = False) -> np.ndarray:
    """A column as float64, NaN where it is blank. The result may share the column's memory."""
    cells = column.cells
    if isinstance(cells, pd.Series):
        numbers = parse_numbers(column, cells)
        if numbers is None:
            numbers = _with_truths(column, cells, is_condition)
    elif cells.dtype.kind == "M":
        _refuse(column, ~np.isnat(cells), "is a date, where a number is needed", "a spreadsheet may have changed it")
        numbers = np.full(len(cells), np.nan)
    else:
        numbers = cells.astype(np.float64, copy=False)
    _refuse(column, np.isinf(numbers), "is not a finite number", "leave the cell blank if its value is unknown")
    if is_condition:
        _refuse(column, (numbers != 0) & (numbers != 1) & ~np.isnan(numbers), _NO_TRUTH, None)
    return numbers


def _refuse(
    column: Column, wrong: np.ndarray | pd.Series, complaint: str, hint: str | None, error: type[DataError] = DataError
) -> None:
    if wrong.any():
        position = first_true(wrong)
        raise error(f"{column.shown(position)} {complaint}", column.place(position), hint)


def _with_truths(column: Column, cells: pd.Series, is_condition: bool) -> np.ndarray:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    distinct = distinct.astype("str")
    words = pd.Series(distinct).str.strip().str.lower()
    spelled = pd.Series(distinct).mask(words.isin(TRUTHS), words.map(TRUTHS).astype("Int64").astype("str"))
    spelled = _tidied(spelled).take(codes).reset_index(drop=True)
    numbers = parse_numbers(column, spelled)
    if numbers is not None:
        return numbers
    position = first_true(spelled.notna() & ~_is_number(spelled))
    complaint = _NO_TRUTH if is_condition else "is not a number"
    hint = "a missing value is a blank or NA; text needs a node with labels, as in `x[i] in {a, b}`"
    if position in (0, len(cells) - 1) and len(cells) > 2 and _is_number(spelled[1:-1]).any():
        hint = "if this row holds units, totals or notes, remove it; a missing value is a blank or NA"
    raise DataError(f"{column.shown(position)} {complaint}", column.place(position), hint)


def _is_number(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_notation('.')}|{_notation(',')})")


def parse_numbers(column: Column, text: pd.Series) -> np.ndarray | None:
    """The numbers that a column's text spells, or None if some of it spells none."""
    if text.dtype == "category" and not _starts_with_numbers(text):
        return None
    if (numbers := _plain_numbers(text := text.astype("str"))) is not None:
        return numbers
    if not _starts_with_numbers(text):
        return None
    text = _tidied(text)
    if not (_is_number(text) | text.isna()).all():
        return None
    mark = _decimal_mark(column, text)
    return _cast(text.str.replace(f"[{_OTHER_MARK[mark]}{_SPACES}]", "", regex=True).str.replace(",", "."))


def _starts_with_numbers(text: pd.Series) -> bool:
    return bool(_is_number(_tidied(text.iloc[:_SAMPLE]).dropna()).all())


def _plain_numbers(text: pd.Series) -> np.ndarray | None:
    """The quick way, for the usual column: it has no mark, or only the one that its head shows to be decimal."""
    head = [cell for cell in text.iloc[:_SAMPLE].tolist() if isinstance(cell, str)]
    spelled = [cell for cell in head if cell not in MISSING_WORDS]
    if not all(map(_UNGROUPED.fullmatch, spelled)):
        return None
    marks = {mark for cell in spelled for mark in ".," if mark in cell and not _WITH_EITHER_MARK.fullmatch(cell)}
    if "." not in marks and text.str.contains(".", regex=False).any():
        return None
    if marks == {","}:
        text = text.str.replace(",", ".")
    numbers = _cast(text) if spelled == head else None
    return _cast(text.mask(text.isin(MISSING_WORDS))) if numbers is None else numbers


def _tidied(text: pd.Series) -> pd.Series:
    text = text.astype("str").str.strip().str.replace("−", "-").str.replace("–", "-")
    if (is_wide := text.str.contains("[！-～]")).any():
        text = text.mask(is_wide, text[is_wide].str.translate(USUAL_WIDTH))
    return text.mask(text.isin(MISSING_WORDS))


def _cast(text: pd.Series) -> np.ndarray | None:
    """Arrow gives the nearest float to each decimal, so that saved numbers come back bit for bit."""
    try:
        return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _only_with(text: pd.Series, mark: str) -> pd.Series:
    """The cells that are numbers only if this is the decimal mark."""
    return text.str.fullmatch(_notation(mark)) & ~text.str.fullmatch(_notation(_OTHER_MARK[mark]))


def _marks_in(context: Context) -> frozenset[str]:
    def shows(mark: str, text: pd.Series) -> bool:
        text = text.astype("str")
        others = text[~text.str.fullmatch(_DOUBTFUL_OR_WHOLE)]
        return bool(len(others)) and _only_with(_tidied(others), mark).any()

    if context.marks is None:
        context.marks = frozenset(mark for mark in ".," if any(shows(mark, text) for text in context.texts))
    return context.marks


def _decimal_mark(column: Column, text: pd.Series) -> str:
    """The column's own cells decide or, where they cannot, the rest of its file."""
    proofs = {mark: proof for mark in ".," if (proof := _only_with(text, mark)).any()}
    if len(proofs) == 2:
        usual, odd = sorted(proofs.values(), key=lambda proof: -proof.sum())
        hint = "write all the column's numbers with the same decimal mark"
        _refuse(
            column, odd, f"does not have the decimal mark of {column.shown(first_true(usual))}", hint, AmbiguousNumber
        )
    doubtful = text.str.fullmatch(_WITH_EITHER_MARK.pattern)
    if not doubtful.any():
        return next(iter(proofs), ".")
    marks = set(proofs or _marks_in(column.context))
    if not marks and column.separator != ";":  # Files have semicolons because their commas are taken.
        marks = {"."}
    if len(marks) == 1:
        doubtful &= ~text.str.contains(next(iter(marks)), regex=False)
    complaint = "is ambiguous: its mark may be a decimal mark or a thousands separator"
    hint = "save the numbers without thousands separators or, if these are decimals, with one more digit"
    _refuse(column, doubtful, complaint, hint, AmbiguousNumber)
    return marks.pop()
