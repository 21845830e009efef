"""Checks a fit against a likelihood that the test writes out, through the numbers in the fitted text."""

import re

import numpy as np
import pytest
from scipy.optimize import minimize

import hydedsl


def fit(source, data, **options):
    return hydedsl.parse(source).fit(data, **{"pseudocount": 0, **options})


def numbers(fitted, *nodes):
    """Those with a decimal point, in the order of the text: in the lines of these nodes, or of all."""
    statements = re.split(r"\n(?=[^\s}\])])", str(fitted))
    own = [text for text in statements if text[0] != "#" and (not nodes or re.split(r"[ \[]", text)[0] in nodes)]
    found = re.findall(r"(?:-\s*)?\d+(?:\.\d+(?:e[-+]\d+)?|e-\d+)", "\n".join(own))
    return np.array([float("".join(each.split())) for each in found])


def assert_is_peak(fitted, log_likelihood, *nodes, tolerance=1e-5):
    """The summary has its height, no step of EM went down, and SciPy finds nothing higher nearby."""
    point, summary = numbers(fitted, *nodes), fitted.fit_summary
    assert log_likelihood(*point) == pytest.approx(summary.log_likelihood, abs=tolerance)
    assert (np.diff(summary.trace) >= 0).all()
    with np.errstate(all="ignore"):
        found = minimize(lambda at: np.nan_to_num(-log_likelihood(*at), nan=1e9), point, options={"maxiter": 5})
    assert -found.fun < summary.log_likelihood + 10 * tolerance


def with_blanks(rows, share, rng):
    return rows.mask(rng.uniform(size=rows.shape) < share)


def shares(*weights):
    return np.array(weights) / np.sum(weights)
