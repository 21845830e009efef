"""A kernel within machine code."""

import numpy as np
import pytensor.tensor as pt
import pytest

from hydedsl.jit import Kernel, jitable
from hydedsl.native.compiled import Density
from hydedsl.native.foreign import KernelCall
from hydedsl.native.interpret import interpret
from hydedsl.native.stability import stabilised


@jitable
def _squares(settings, given, results):
    count = int(settings[0])
    results[0] = 0
    for place in range(count):
        results[0] += given[count + place] * given[place] ** 2
        results[1 + place] = 2 * given[count + place] * given[place]


SQUARES = Kernel(_squares)


@pytest.mark.parametrize("shape", [(), (2, 3), (20, 3)])
def test_a_kernel_gives_its_own_slopes(shape):
    point, weights = np.random.default_rng(0).normal(size=(2, *shape))
    x = pt.tensor(shape=shape)
    value = 3 * KernelCall(SQUARES, [point.size], 1 + point.size, smooth=1)(pt.sin(x), weights)[0]
    density = Density(stabilised(value), {x: shape})
    slopes, [height] = density(point.reshape(-1))
    assert density.obstacle is None
    assert [height, interpret([value], {x: point})[0]] == pytest.approx([3 * (weights * np.sin(point) ** 2).sum()] * 2)
    assert slopes == pytest.approx(np.ravel(3 * weights * np.sin(2 * point)))
