"""Between rows of numbers and their text."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hydedsl.errors import ModelError, Span, shown
from hydedsl.formats.problems import Place, RowPlace

_NOT_A_NUMBER = re.compile(r"(?<!\S)(?![+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?!\S))\S+")


def parse_rows(rows: Sequence[str], width: int, node: str, place_of: RowPlace) -> np.ndarray:
    """Each text holds `width` numbers, with white space between them."""
    if rows[0].strip():  # NumPy would warn of a text without numbers.
        with suppress(ValueError):
            numbers = np.loadtxt([row.replace("\n", " ") for row in rows], comments=None, ndmin=2)
            if numbers.shape == (len(rows), width):
                return numbers
    for at, row in enumerate(rows):
        if word := _NOT_A_NUMBER.search(row):
            raise ModelError(f"{shown(word[0])} is not a number", _narrowed(place_of(at), word[0]))
        if (count := len(row.split())) != width:
            raise ModelError(f"{shown(node)} needs {width:,} numbers here, but has {count:,}", place_of(at))
    return parse_rows([" ".join(row.split()) for row in rows], width, node, place_of)  # NumPy stops at a lone return.


def parse_numbers(text: str, count: int, node: str, place: Place) -> np.ndarray:
    return parse_rows([text], count, node, lambda _: place)[0]


def _narrowed(place: Place, word: str) -> Place:
    if isinstance(place, Span) and (found := re.search(rf"(?<![\w.]){re.escape(word[:100])}(?![\w.])", place.text)):
        return Span(place.source, place.start + found.start(), place.start + found.end())
    return place


def row_texts(probabilities: np.ndarray, separator: str = " ") -> list[str]:
    """The last parent varies fastest. Each number has the fewest digits that give it back exactly."""
    rows = probabilities.reshape(-1, probabilities.shape[-1]).astype(float).tolist()
    return [separator.join(map(repr, row)) for row in rows]
