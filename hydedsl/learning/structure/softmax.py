"""Softmax regressions of a column of labels on some others."""

from collections.abc import Sequence

import numpy as np

from hydedsl.learning.structure.cases import Cases


def fit_softmax(cases: Cases, child: int, parents: Sequence[int], ridge: float = 1e-4) -> tuple[np.ndarray, float]:
    """The coefficients by label after the first and by term, and the log-likelihood less the ridge's penalty."""
    from hydedsl.learning.regressions import Batch, maximise, softmax

    terms, codes, size = cases.terms(parents), cases.columns[child], cases.sizes[child]
    counts = np.bincount(codes, minlength=size) + 0.5
    start = np.zeros((size - 1, len(terms)))
    start[:, 0] = np.log(counts[1:] / counts[0])
    batch = Batch(terms.T, codes, np.ones(len(codes)))
    peak = maximise(lambda: [batch], softmax, start, np.ones(start.shape, bool), np.full(start.shape, ridge))
    return peak.coefficients, peak.value
