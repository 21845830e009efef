"""The log likelihood of any family's regression, with its slopes: PyMC's density of the family's form, compiled."""

from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad

from hydedsl import language
from hydedsl.data import bind
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import resolve
from hydedsl.evaluate.pieces import line_pieces
from hydedsl.learning.regressions import Shape
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised
from hydedsl.network.learnable import CUTPOINTS, FORMS, PREDICTOR, SKEW

_STEP = 1e-6


@cache
def _compiled(family: str, count: int) -> Compiled:
    """From rows of `count` predictors and a value. After the first come the extras: by logarithm, if positive."""
    form, value = FORMS[family], pt.dscalar()
    first, *others = inputs = [pt.dscalar() for _ in range(count)]
    if CUTPOINTS in form.extras:
        # The first is 0, since the predictor has an intercept.
        given = {CUTPOINTS: pt.cumsum(pt.stack([pt.constant(0.0, dtype="float64"), *map(pt.exp, others)]))}
        text = f"dim cut = {count}\n{CUTPOINTS}[cut] ~ Flat()\ny in {{0..{count}}} ~ {form.law}"
    else:
        given = {name: each if name == SKEW else pt.exp(each) for name, each in zip(form.extras, others, strict=True)}
        text = "".join(f"{name} ~ Flat()\n" for name in given) + f"y ~ {form.law}"
    network = language.check(language.parse_program(f"{PREDICTOR} ~ Flat()\n{text}"))
    observations = bind(network, None)
    [piece] = line_pieces(network.nodes["y"], observations.lines["y"])
    evaluator = Evaluator(network, observations.frame, {PREDICTOR: first, **given}, {})
    density = stabilised(log_density(resolve(evaluator, piece.site()), value, ()))
    return Compiled(dict.fromkeys([*inputs, value], ()), [[density, *grad(density, inputs)]])


def evaluated(family: str, predictors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The log density in each row, and then its slope by each predictor."""
    return _compiled(family, len(predictors))(np.column_stack([*predictors, values]))[0].T


def likelihood(family: str, centre: np.ndarray, scale: np.ndarray, reach: np.ndarray, *row: np.ndarray) -> Shape:
    """For predictors in units of `scale` from `centre`, which stop at `reach`. `row` is those, and the values."""
    predictors, values = row

    def at(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = evaluated(family, centre + scale * points.clip(-reach, reach), values)
        return found[0], found[1:] * scale * (abs(points) < reach)

    logs, slopes = at(predictors)

    @cache
    def bends(which: int) -> np.ndarray:
        return (slopes - at(predictors + _STEP * (np.arange(len(predictors)) == which)[:, None])[1]) / _STEP

    return Shape(logs, slopes, lambda a, b: bends(b)[a])
