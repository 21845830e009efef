"""Whether a column of which no model says anything holds labels or numbers."""

from collections import defaultdict

import numpy as np
import pandas as pd

from hydedsl.data.labels import BLANK, Coded, labels_among, labels_in, plain_words, tidy
from hydedsl.data.needs import SHORTEST_CASELESS
from hydedsl.data.numbers import TRUTHS, numbers_in, parse_numbers
from hydedsl.data.table import Column, first_true, name_of
from hydedsl.errors import DataError, listing
from hydedsl.network.frame import label_array
from hydedsl.network.labels import as_label

MOST_WHOLE_LABELS = 8


def labels_or_numbers(column: Column) -> Coded | np.ndarray:
    """Labels for text, booleans, a Categorical or a few whole numbers; else float64, with NaN for blanks."""
    if column.categories is not None:
        return labels_among(column, label_array([as_label(name_of(each)) for each in column.categories]), column.name)
    cells = column.cells
    if isinstance(cells, pd.Series) and (words := plain_words(cells)) is not None:
        return _one_spelling_each(column, words)
    if isinstance(cells, pd.Series) and parse_numbers(column, cells) is None:
        return _one_spelling_each(column, _unmixed(column, labels_in(column)))
    if not isinstance(cells, pd.Series) and cells.dtype.kind in "bM":
        return labels_in(column)
    numbers = numbers_in(column)
    given = numbers[~np.isnan(numbers)]
    is_few = (given == np.rint(given)).all() and len(pd.unique(given)) <= MOST_WHOLE_LABELS
    return labels_in(column) if is_few else numbers


def _unmixed(column: Column, coded: Coded) -> Coded:
    """A stray `?` or `<5` must not turn a measurement into hundreds of labels."""
    is_text = np.array([isinstance(label, str) for label in coded.labels.tolist()], dtype=bool)
    if is_text.any() and not is_text.all():
        in_text, in_numbers = (np.append(flags, False)[coded.codes] for flags in (is_text, ~is_text))
        odd, usual = sorted((in_text, in_numbers), key=np.count_nonzero)
        shown = listing(column.shown(first_true(cells)) for cells in (odd, usual))
        hint = f"a missing value is a blank or NA; if these are all labels, declare them: `{column.name} in {{...}}`"
        raise DataError(f"`{column.name}` mixes numbers and text: {shown}", column.place(first_true(odd)), hint)
    return coded


def _one_spelling_each(column: Column, coded: Coded) -> Coded:
    """`Male`, `male` and `MALE` are one label, in its most usual spelling. `Aa` and `aa` may well be two."""
    alike = defaultdict(list)
    for code, label in enumerate(coded.labels.tolist()):
        alike[tidy(label).casefold() if isinstance(label, str) else label].append(code)
    if len(alike) == len(coded.labels):
        return coded
    counts = np.bincount(coded.codes[coded.codes != BLANK], minlength=len(coded.labels))
    usual = np.arange(len(coded.labels))
    for word, codes in alike.items():
        if len(codes) == 1:
            continue
        spellings = coded.labels[codes].tolist()
        cased = {tidy(str(each)) for each in spellings}
        is_plain = cased <= {word, word.upper(), word.capitalize(), word.title()}
        if len(cased) > 1 and not (is_plain and (len(word) >= SHORTEST_CASELESS or word in TRUTHS)):
            message = f"{listing(f'`{each}`' for each in spellings)} differ only in letter case"
            hint = "spell them alike; or if they are different labels, list them after `in`, or pass a Categorical"
            raise DataError(message, column.place(first_true(coded.codes == min(codes, key=counts.item))), hint)
        usual[codes] = max(codes, key=counts.item)
    return coded.merged(usual)


def holds_truths(column: Column, coded: Coded) -> bool:
    """Whether its labels 0 and 1 are written as false and true."""
    is_binary = coded.labels.dtype.kind == "i" and len(coded.labels) and set(coded.labels.tolist()) <= {0, 1}
    return bool(is_binary) and column.shown(first_true(coded.codes != BLANK)).lower() in ("`true`", "`false`")
