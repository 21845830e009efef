"""Cells to labels: each column's distinct labels, and the code of each of its cells."""

import datetime
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hydedsl.data.dates import iso_dates, parse_dates
from hydedsl.data.numbers import TRUTHS, parse_numbers
from hydedsl.data.table import MISSING_WORDS, USUAL_WIDTH, Column, first_true, plain_text
from hydedsl.errors import DataError, did_you_mean, listing
from hydedsl.network.frame import codes_in, label_array
from hydedsl.network.labels import Label, as_label, label_text

BLANK = -1

_EXACT_IN_FLOAT = 2.0**53
_MOST_SUGGESTED = 1000
_HEAD, _MOST_WORDS = 50, 1000
_WORD = re.compile(r"(?!.*(?:[0-9]{4}|  |[.,;>]$))[A-Za-z]([ -~]*[!-~])?")
_UNTIDY = r"[.,;>]$|^\*|  |[^ -~]"
_PASTED = re.compile(r"[\u200b\u2060\xad]|\x1b\[[0-9;]*m|</?(?:b|i|em|strong)>|&nbsp;$")
_IN_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_STRAY_STOP = re.compile(r"(?:(?<=[^\W\d]{3})|(?<=^[Nn][Oo])) ?[.,;。]$")


@dataclass(frozen=True, eq=False)
class Coded:
    """Sorted or declared labels, and for each cell its position among them or `BLANK`."""

    labels: np.ndarray
    codes: np.ndarray

    def onto(self, positions: np.ndarray) -> np.ndarray:
        """Each cell's code, given a new position for each label."""
        return np.append(positions, BLANK).take(self.codes)

    def merged(self, usual: np.ndarray) -> "Coded":
        """Given for each label the one that stands for it."""
        kept, positions = np.unique(usual, return_inverse=True)
        return self if len(kept) == len(usual) else Coded(self.labels[kept], self.onto(positions))


def tidy(text: str) -> str:
    """Without slips: full-width letters, doubled or invisible spaces, a stop after a word, pasted emphasis."""
    if text.isascii() and text.isalnum():
        return text
    text = " ".join(_PASTED.sub("", text.translate(USUAL_WIDTH)).split())
    return _STRAY_STOP.sub("", bold[1] if (bold := _IN_BOLD.fullmatch(text)) else text)


def _without_slips(coded: Coded) -> Coded:
    """`negative.` is `negative`, if the column has that too."""
    if coded.labels.dtype != object:
        return coded
    untidy = np.flatnonzero(pd.Series(coded.labels).astype("str").str.contains(_UNTIDY))
    if not len(untidy):
        return coded
    meant = codes_in(np.array([tidy(str(label)) for label in coded.labels[untidy]], object), coded.labels)
    usual = np.arange(len(coded.labels))
    usual[untidy[meant >= 0]] = meant[meant >= 0]
    return coded.merged(usual)


def labels_in(column: Column, *, is_time: bool = False) -> Coded:
    """The labels of a column of which nothing is known beforehand."""
    cells = column.cells
    if not isinstance(cells, pd.Series):
        return _coded_numbers(cells)
    if (words := plain_words(cells)) is not None:
        return words
    numbers = parse_numbers(column, cells)
    if numbers is not None and not (abs(numbers) >= _EXACT_IN_FLOAT).any():
        return _coded_numbers(numbers)
    if (dates := iso_dates(cells)) is not None:
        return _coded_numbers(dates)
    spellings = _spellings(cells)
    text = _plain(spellings.labels)
    given = ~text.isin(MISSING_WORDS).to_numpy()
    distinct = _distinct(_interpreted(column, text[given], is_time))
    positions = np.full(len(text), BLANK)
    positions[given] = distinct.codes
    return _without_slips(Coded(distinct.labels, spellings.onto(positions)))


def plain_words(cells: pd.Series) -> Coded | None:
    """The quick way, for the usual column of a few words that need no tidying, and spell no number or date."""
    head = {cell for cell in cells.array[:_HEAD].tolist() if isinstance(cell, str)}.difference(MISSING_WORDS)
    if not head or not all(map(_WORD.fullmatch, head)) or len((spellings := _spellings(cells)).labels) > _MOST_WORDS:
        return None
    words = spellings.labels.tolist()
    given = sorted(set(words).difference(MISSING_WORDS))
    if not all(map(_WORD.fullmatch, given)):
        return None
    if all(word.lower() in ("true", "false") for word in given):
        distinct = _coded_numbers(np.array([word.lower() == "true" for word in given], np.int64))
    else:
        distinct = Coded(np.array(given, object), np.arange(len(given)))
    codes = dict(zip(given, distinct.codes.tolist(), strict=True))
    return Coded(distinct.labels, spellings.onto(np.array([codes.get(word, BLANK) for word in words])))


def labels_among(column: Column, known: np.ndarray, owner: str) -> Coded:
    """The codes of a column whose labels must be among those of `owner`, a node or a dimension."""
    if isinstance(column.cells, pd.Series) or column.cells.dtype == bool:
        if known.dtype == object:
            found, positions, unknown = _match_text(column, known)
        else:
            found = labels_in(column, is_time=known.dtype.kind == "M")
            positions = _match_truths(found.labels, known)
            unknown = positions < 0
    else:
        found = labels_in(column)
        positions = find(found.labels, known)
        unknown = positions < 0
    if unknown.any():
        raise unknown_label(column, first_true(np.append(unknown, False)[found.codes]), known, owner)
    return Coded(known, found.onto(positions))


def unknown_label(column: Column, position: int, known: np.ndarray, owner: str) -> DataError:
    shown, valid = column.shown(position), label_texts(known[:_MOST_SUGGESTED])
    hint = did_you_mean(shown.strip("`"), valid) if known.dtype == object else None
    return DataError(f"{shown} is not a label of `{owner}`, which has {summary(known)}", column.place(position), hint)


def label_texts(labels: np.ndarray) -> list[str]:
    return [label_text(as_label(label)) for label in labels.tolist()]


def summary(labels: np.ndarray) -> str:
    if len(labels) <= 8:
        return listing(label_texts(labels))
    return f"{listing(label_texts(labels[:3]))}, ..., {label_texts(labels[-1:])[0]}"


def find(wanted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`codes_in`, but quick in the usual case of a column that has every label."""
    if wanted.dtype == labels.dtype and np.array_equal(wanted, labels):
        return np.arange(len(labels))
    return codes_in(wanted, labels)


def union(sets: Sequence[np.ndarray]) -> np.ndarray:
    """The labels of several sorted sets, sorted."""
    if all(labels is sets[0] or np.array_equal(labels, sets[0]) for labels in sets):
        return sets[0]
    kinds = {labels.dtype.kind for labels in sets}
    if kinds <= {"i", "f"} or kinds == {"M"}:
        return _coded_numbers(np.concatenate(sets)).labels
    return _distinct(label_array([as_label(label) for labels in sets for label in labels.tolist()])).labels


def _coded_numbers(cells: np.ndarray) -> Coded:
    """Numbers or dates, sorted without a sort where they are in order or close together."""
    if cells.dtype.kind in "fM" and (blank := np.isnan(cells)).any():
        given = _coded_numbers(cells[~blank])
        codes = np.full(len(cells), BLANK)
        codes[~blank] = given.codes
        return Coded(given.labels, codes)
    if cells.dtype.kind != "M":
        is_whole = cells.dtype.kind != "f" or bool((cells == np.rint(cells)).all())
        fits = not len(cells) or max(-float(cells.min()), float(cells.max())) < 2.0**63
        cells = cells.astype(np.int64 if is_whole and fits else np.float64, copy=False)
    if (cells[1:] > cells[:-1]).all():
        return Coded(cells.copy(), np.arange(len(cells)))
    if cells.dtype.kind == "i" and int(cells.max()) - int(least := cells.min()) < 4 * len(cells):
        offsets = cells - least
        present = np.zeros(offsets.max() + 1, dtype=bool)
        present[offsets] = True
        return Coded(np.flatnonzero(present) + least, offsets if present.all() else (present.cumsum() - 1)[offsets])
    codes, labels = pd.factorize(cells, sort=True)
    return Coded(labels, codes)


def _distinct(labels: np.ndarray) -> Coded:
    if labels.dtype != object:
        return _coded_numbers(labels)
    if pd.api.types.infer_dtype(labels) == "string":
        codes, text = pd.factorize(pd.Series(labels, dtype="str"), sort=True)
        return Coded(text.to_numpy(object), codes)
    ordered = np.array(sorted(set(labels), key=_numbers_dates_text), dtype=object)
    return Coded(ordered, codes_in(labels, ordered))


def _numbers_dates_text(label: Label) -> tuple[bool, bool, Label]:
    return isinstance(label, str), isinstance(label, datetime.datetime), label


def _spellings(cells: np.ndarray | pd.Series) -> Coded:
    if isinstance(cells, pd.Series) and cells.dtype == "category":
        codes = cells.array.codes
        if np.bincount(codes.astype(np.intp) + 1, minlength=len(cells.array.categories) + 1)[1:].all():
            return Coded(cells.array.categories.array, codes)
    codes, distinct = pd.factorize(cells)
    is_text = isinstance(distinct, pd.Index) and distinct.dtype == "str"
    return Coded((distinct if is_text else pd.Series(distinct).astype("str")).array, codes)


def _plain(spellings: np.ndarray) -> pd.Series:
    text = pd.Series(spellings, dtype="str").str.strip()
    foreign = ~text.str.isascii()
    return text.mask(foreign, text[foreign].map(plain_text)) if foreign.any() else text


def _interpreted(column: Column, text: pd.Series, is_time: bool) -> np.ndarray:
    """The label that each piece of text spells."""
    if (dates := parse_dates(column, text, periods=is_time)) is not None:
        return dates
    if (words := text.str.lower()).isin(("true", "false")).all():
        return (words == "true").to_numpy(np.int64)
    labels = text.to_numpy(object, copy=True)
    numeric = text.str.match("[-+.]?[0-9.]").to_numpy()
    if not numeric.any():
        return labels
    labels[numeric] = [as_label(spelling) for spelling in labels[numeric]]
    return label_array(labels.tolist())


def _match_truths(found: np.ndarray, known: np.ndarray) -> np.ndarray:
    if found.dtype == object and set(known.tolist()) == {0, 1}:
        found = np.array([TRUTHS.get(str(label).lower(), label) for label in found], dtype=object)
    return find(found, known)


def _match_text(column: Column, known: np.ndarray) -> tuple[Coded, np.ndarray, np.ndarray]:
    """A column's spellings, the code of each among labels that include text, and which are unknown."""
    spellings = _spellings(column.cells)
    texts = [tidy(plain_text(label)).casefold() for label in label_texts(known)]
    shared = Counter(texts)
    loosely = {text: code for code, text in enumerate(texts) if shared[text] == 1}
    if set(texts) == {"yes", "no"}:
        loosely |= {"true": loosely.get("yes", BLANK), "false": loosely.get("no", BLANK)}
    exactly = {label: code for code, label in enumerate(known.tolist())}

    def code_of(spelling: str, plain: str) -> int:
        return exactly.get(spelling, exactly.get(as_label(plain), loosely.get(tidy(plain).casefold(), BLANK)))

    written = [spelling if isinstance(spelling, str) else "" for spelling in spellings.labels.tolist()]
    plain = list(map(plain_text, written))
    positions = np.array(list(map(code_of, written, plain)), dtype=np.int64)
    return spellings, positions, (positions < 0) & np.array([text not in MISSING_WORDS for text in plain], bool)
