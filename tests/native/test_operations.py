"""Tensor operations as machine code, against PyTensor's Python implementations."""

from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from support import chequered

from hydedsl.native import jit
from hydedsl.native.compiled import Compiled, Density
from hydedsl.native.program import unpack

PYTHON = pytensor.Mode("py", None)
# Unrolled, one vector with a tail, equal lengths, and two vectors at a time.
SHAPES = [(1, 1), (3, 2), (2, 13), (21, 4), (11, 11), (9, 140), (128, 10)]


def places(length, count):
    return np.random.default_rng(length).integers(-length, length, count)


def running(a, v):
    def step(row, older, old, scale):
        return pt.tanh(row + 0.3 * older * scale) + 0.5 * old + 0.01 * old.sum()

    start = {"initial": pt.stack([v, 2 * v]), "taps": [-2, -1]}
    return pytensor.scan(step, [a], [start], [v], return_updates=False)


def coupled(a, v):
    def step(x, first, second):
        return 0.5 * second + x, pt.sin(first) - x, first * second

    return pt.add(*pytensor.scan(step, [a[:, 0]], [v[0], v[-1], None], return_updates=False))


GRAPHS = {
    "broadcast": lambda a, v, n, m: a * v + a.sum(1, keepdims=True) - v.mean(),
    "transpose": lambda a, v, n, m: a.T[:, :, None] * a[None, 0, :],
    "outer": lambda a, v, n, m: v[:, None] * pt.exp(v)[None, :],
    "extremes": lambda a, v, n, m: a.max(0) + a.min(1).sum() + a.max() + pt.minimum(v, 0.1),
    "product": lambda a, v, n, m: pt.prod(1 + a / 9, axis=0) + pt.prod(v),
    "truths": lambda a, v, n, m: pt.switch((a > 0).any(0) & ~(a > -9).all(0) | (v > 0), v, -2 * v),
    "slices": lambda a, v, n, m: a[::-1, ::2].sum(0) * v[::2] + a[-1, 0] + v[1:].sum() + a[n // 2 :, : m // 2].sum(),
    "gather": lambda a, v, n, m: pt.exp(v)[places(m, 150)] * a[places(n, 150), places(m, 150)],
    "sorted gather": lambda a, v, n, m: pt.exp(v)[np.sort(places(m, 90 * m + 1) % m)] * a[0, 0],
    "rows": lambda a, v, n, m: a[places(n, 3)][:, places(m, 17)],
    "mask": lambda a, v, n, m: a[np.arange(n * m).reshape(n, m) % 3 == 0],
    "computed index": lambda a, v, n, m: v[(abs(a) * 100).astype("int64") % m] * a,
    "set": lambda a, v, n, m: (a**2)[0].set(v)[:, -1].set(3.0)[::2, ::3].inc(v[0]),
    "add at": lambda a, v, n, m: v[places(m, n)].inc(a[:, 0]),
    "join": lambda a, v, n, m: pt.concatenate([a, v[None], pt.ones((2, m)), a[:1] ** 2]),
    "stack": lambda a, v, n, m: pt.stack([v, -v, v**3], axis=-1) * pt.stack([v[0], a[0, 0], 1.0]),
    "reshape": lambda a, v, n, m: pt.exp(a).reshape((m, n)).T * a + a.ravel()[::-1].reshape((n, -1)),
    "matrix": lambda a, v, n, m: (a.T @ a) @ v + (a @ v) @ a,
    "batched matrix": lambda a, v, n, m: pt.stack([a, a**2]) @ v[:, None],
    "diagonal": lambda a, v, n, m: pt.diagonal(a).sum() + pt.diag(v) @ v,
    "cumulative": lambda a, v, n, m: pt.cumsum(a, 0) * pt.cumsum(a, 1) + pt.cumprod(1 + v / 9),
    "softmax": lambda a, v, n, m: pt.special.softmax(a, axis=1) + pt.logsumexp(a, axis=0),
    "best": lambda a, v, n, m: pt.take_along_axis(a * v, pt.argmin(a, 0, keepdims=True), 0) + v[a.argmax(1)].sum(),
    "loop": lambda a, v, n, m: running(a, v),
    "coupled loops": lambda a, v, n, m: coupled(a, v),
}


def assert_same(graph, shape):
    rng = np.random.default_rng(1)
    inputs = {pt.tensor(shape=shape): shape, pt.tensor(shape=shape[1:]): shape[1:]}
    values = [rng.normal(size=each) for each in inputs.values()]
    output = graph(*inputs, *shape)
    cost = pt.sin(output).sum()
    outputs = [output, cost, *pt.grad(cost, list(inputs), disconnected_inputs="ignore")]
    array, height, *slopes = pytensor.function(list(inputs), outputs, mode=PYTHON, on_unused_input="ignore")(*values)
    point = np.concatenate(values, axis=None)
    plain, density = Compiled(inputs, [[output]]), Density(cost, inputs)
    assert (plain.obstacle, density.obstacle) == (None, None)
    assert plain(point)[0] == pytest.approx(array.ravel(), rel=1e-11, abs=1e-11)
    assert density(point)[1][0] == pytest.approx(height, abs=1e-8)
    assert density(point)[0] == pytest.approx(np.concatenate(slopes, axis=None), rel=1e-8, abs=1e-8)


@pytest.mark.parametrize(("name", "shape"), chequered(GRAPHS, SHAPES))
def test_value_and_gradient(name, shape):
    assert_same(GRAPHS[name], shape)


@pytest.mark.parametrize("name", ["gather", "softmax", "slices", "loop"])
def test_a_processor_without_wide_vectors(name, monkeypatch):
    jit.host()
    monkeypatch.setattr(jit, "host", lambda: ("", llvm.FeatureMap()))
    assert_same(GRAPHS[name], (9, 140))


def test_many_short_axes_become_loops():
    x = pt.tensor(shape=(5, 6, 7, 3))
    value = np.random.default_rng(1).normal(size=x.type.shape)
    [result] = Compiled({x: value.shape}, [[(x * x.sum((0, 2), keepdims=True)).transpose(3, 1, 0, 2)]])(value.ravel())
    assert result == pytest.approx((value * value.sum((0, 2), keepdims=True)).transpose(3, 1, 0, 2).ravel())


@pytest.mark.parametrize("length", [3, 50])
def test_an_untaken_branch_adds_nothing_to_the_gradient(length):
    x, value = pt.tensor(shape=(length,)), np.resize([4.0, -1.0, 0.0], length)
    root, order = pt.sqrt(x), np.arange(length)[::-1] * 7 % length
    for cost in (pt.switch(x > 0, root, 0).sum(), pt.switch(x[order] > 0, root[order], 0).sum()):
        assert list(Density(cost, {x: (length,)})(value)[0]) == list(np.where(value > 0, 0.25, 0))


def test_a_term_of_no_weight_adds_nothing_to_the_gradient():
    p = pt.dscalar()
    cost = pt.logsumexp(pt.log(np.array([0.0, 1.0]) * p))
    assert np.concatenate(Density(cost, {p: ()})(np.array([0.5]))) == pytest.approx([2, np.log(0.5)])


@pytest.mark.parametrize("length", [20, 20_000, 200_000])
def test_threads_share_the_code(length):
    x = pt.tensor(shape=(length,))
    density = Density(pt.sin(pt.cumsum(x) - x.mean()).sum(), {x: (length,)})
    points = np.random.default_rng(1).normal(size=(6, 400_000 // length, length))
    alone = [density(each)[0] for each in points]
    with ThreadPoolExecutor(6) as pool:
        assert all(map(np.array_equal, alone, pool.map(lambda each: density(each)[0], points)))


def test_an_operation_without_a_translation_is_named():
    x = pt.tensor(shape=(3, 3))
    assert "Sort" in Compiled({x: (3, 3)}, [[pt.sort(x)]]).obstacle


def test_unpack_gives_each_array():
    assert [part.tolist() for part in unpack(np.arange(5), [(), (2, 2)])] == [0, [[1, 2], [3, 4]]]
