"""Linear algebra as machine code, against PyTensor's Python implementations and NumPy."""

from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.traversal import toposort
from pytensor.tensor.linalg import cholesky, det, inv, solve_triangular
from support import chequered

from hydedsl.native import jit
from hydedsl.native.compiled import Compiled, Density
from hydedsl.native.interpret import interpret
from hydedsl.native.patterns import operation_name
from hydedsl.native.stability import stabilised
from tests.native.test_operations import assert_same


def covariance(a, v):
    return a.T @ a / a.shape[0] + pt.diag(pt.exp(v))


def factored(a, v, n, m):
    factors = cholesky(covariance(a, v) + a[:, :, None] * a[:, None, :])
    return solve_triangular(factors, a, lower=True, b_ndim=1)


def shared_factor(a, v, n, m):
    upper = cholesky(covariance(a, v), lower=False)
    rows = solve_triangular(upper.T, a, lower=True, b_ndim=1) + solve_triangular(upper, v)
    return rows + solve_triangular(upper, a.T).T


def exchanged(a, v, m):
    # With zeros on the diagonal, elimination has to exchange rows.
    return (pt.tanh(a[:, :, None] * v) / 9 + 1) * np.eye(m)[::-1] + np.triu(np.ones((m, m)), 1) / (9 * m)


def products(a, v, n, m):
    square, stack = pt.sin(v[:, None] - 2 * v), a[:, :, None] * pt.cos(v)
    return (square @ a[:, :, None] + (a[:, None, :] @ square.T).mT + stack @ stack.mT + square @ stack) / m


GRAPHS = {
    "factored": factored,
    "shared factor": shared_factor,
    "inverted": lambda a, v, n, m: inv(exchanged(a, v, m)),
    "determinant": lambda a, v, n, m: det(exchanged(a, v, m)) + det(covariance(a, v) / 2),
    "products": products,
}


# Unrolled; tiled, with the stack shorter than the matrices, as long, and longer; and a tall stack unrolled.
@pytest.mark.parametrize(("name", "shape"), chequered(GRAPHS, [(1, 1), (3, 2), (2, 20), (9, 9), (21, 7), (40, 5)]))
def test_value_and_gradient(name, shape):
    assert_same(GRAPHS[name], shape)


@pytest.mark.parametrize("shape", [(60, 18), (2, 100), (1, 300)], ids=str)
def test_large_matrices(shape):
    assert_same(shared_factor, shape)


@pytest.mark.parametrize("size", [16, 33, 64, 300])
def test_large_inverses_and_determinants(size):
    x, matrix = pt.tensor(shape=(size, size)), np.random.default_rng(1).normal(size=(size, size)) / 9
    inverse, [determinant] = Compiled({x: matrix.shape}, [[inv(x)], [det(x)]])(matrix.ravel())
    assert np.allclose(inverse.reshape(matrix.shape) @ matrix, np.eye(size), rtol=0, atol=1e-10)
    assert determinant == pytest.approx(np.linalg.det(matrix), rel=1e-10, abs=0)


def test_stacks_that_broadcast_against_each_other():
    rng = np.random.default_rng(1)
    left, right = rng.normal(size=(2, 10, 1, 18, 18)) + 9 * np.eye(18), rng.normal(size=(2, 1, 11, 18, 3))
    a, b = pt.tensor(shape=left.shape), pt.tensor(shape=right.shape)
    outputs = [a @ b, solve_triangular(a, b, lower=True), solve_triangular(a / 9, b, unit_diagonal=True)]
    compiled = Compiled({a: left.shape, b: right.shape}, [[output] for output in outputs])
    product, solved, unit = compiled(np.concatenate([left, right], axis=None))
    assert product == pytest.approx((left @ right).ravel())
    assert solved == pytest.approx(np.linalg.solve(np.tril(left), right).ravel())
    assert unit == pytest.approx(np.linalg.solve(np.triu(left / 9, 1) + np.eye(18), right).ravel())


def test_a_matrix_that_changes_at_each_step_of_a_loop():
    def running(a, v, n, m):
        def step(row, old):
            return solve_triangular(
                cholesky(np.eye(m) + pt.outer(row, old + row)[::-1] ** 2 / 999), np.ones(m), lower=True
            )

        return pytensor.scan(step, [a], [v], return_updates=False)

    assert_same(running, (4, 10))


def normal_density(x, rows):
    size = x.type.shape[0]
    matrix = np.eye(size) + x[:, None] * x * (1 - np.eye(size))
    return pm.logp(pm.MvNormal.dist(np.zeros(size), matrix), np.ones((rows, size))).sum()


@pytest.mark.parametrize(("size", "rows"), [(3, 1), (6, 40), (20, 1), (20, 40)])
def test_a_matrix_that_is_not_positive_definite(size, rows):
    x = pt.tensor(shape=(size,))
    density = Density(normal_density(x, rows), {x: (size,)})
    points = np.array([0.5, 2, 1, np.nan, np.inf, 0.5])[:, None] * np.ones(size)
    heights = density(points)[1][:, 0]
    assert np.isfinite(heights[0])
    assert heights[1:].tolist() == [-np.inf] * 4 + [heights[0]]
    untaken = Density(pt.switch(x[0] < 1, normal_density(x, rows), x.sum()), {x: (size,)})
    assert untaken(points[1])[0].tolist() == [1] * size


@pytest.mark.parametrize("size", [3, 20])
def test_a_singular_matrix_leaves_the_others_be(size):
    x = pt.tensor(shape=(2, size, size))
    matrices = np.stack([np.ones((size, size)), 2 * np.eye(size)])
    inverses, determinants = Compiled({x: matrices.shape}, [[inv(x)], [det(x)]])(matrices.ravel())
    singular, regular = inverses.reshape(matrices.shape)
    assert not np.isfinite(singular).any()
    assert (regular == np.eye(size) / 2).all()
    assert determinants.tolist() == [0, 2**size]


def test_threads_share_the_code():
    x = pt.tensor(shape=(60,))
    density = Density(normal_density(x, 40), {x: (60,)})
    points = np.random.default_rng(1).uniform(-0.9, 0.9, size=(6, 50, 60))
    alone = [density(each)[0] for each in points]
    with ThreadPoolExecutor(6) as pool:
        assert all(map(np.array_equal, alone, pool.map(lambda each: density(each)[0], points)))


@pytest.mark.parametrize("name", ["factored", "inverted"])
def test_a_processor_without_wide_vectors(name, monkeypatch):
    jit.host()
    monkeypatch.setattr(jit, "host", lambda: ("", llvm.FeatureMap()))
    assert_same(GRAPHS[name], (2, 13))


SIZE = 4
FIXED = np.eye(SIZE) + 0.3


def gram(a):
    return a @ a.mT


def symmetric(matrix):
    return (matrix + matrix.mT) / 2


def diagonal(v):
    return v[..., None] * np.eye(SIZE)


# Each with the shapes that are left to factor. `lower` is triangular, and like `v` has entries of both signs.
MATRICES = {
    "product": (lambda a, lower, v: gram(lower), []),
    "scaled": (lambda a, lower, v: symmetric(diagonal(v) @ gram(lower) @ diagonal(v)), []),
    "scaled entry by entry": (lambda a, lower, v: v[:, None] * gram(lower) * v, []),
    "scaled for each row": (lambda a, lower, v: diagonal(a) @ gram(lower)[None] @ diagonal(a), []),
    "factor of a factor": (lambda a, lower, v: gram(diagonal(v) @ cholesky(gram(lower))), []),
    "multiple": (lambda a, lower, v: symmetric(v[0] ** 2 * FIXED), []),
    "inverse of a multiple": (lambda a, lower, v: 2 * inv(symmetric(v[0] ** 2 * FIXED)), []),
    "picked": (lambda a, lower, v: symmetric(inv(pt.stack([gram(a), FIXED])[[0, 1, 1, 0, 1]])), [(2, SIZE, SIZE)]),
    "full": (lambda a, lower, v: gram(a), [(SIZE, SIZE)]),
    "upper": (lambda a, lower, v: gram(lower.T), [(SIZE, SIZE)]),
    "lower and a number": (lambda a, lower, v: gram(lower + v[0]), [(SIZE, SIZE)]),
    "sum": (lambda a, lower, v: gram(lower) + gram(lower * v), [(SIZE, SIZE)]),
    "scaled on one side": (lambda a, lower, v: diagonal(1 + v / 99) @ (gram(lower) * FIXED), [(SIZE, SIZE)]),
    "scaled unevenly": (lambda a, lower, v: v[:, None] * FIXED * (v + v**3 / 99), [(SIZE, SIZE)]),
}


@pytest.mark.parametrize("name", MATRICES)
def test_factors_are_read_off_the_graph(name):
    make, left_to_factor = MATRICES[name]
    inputs = {pt.tensor(shape=(SIZE, SIZE)): (SIZE, SIZE), pt.tensor(shape=(SIZE,)): (SIZE,)}
    a, v = inputs
    values = {a: np.random.default_rng(1).normal(size=(SIZE, SIZE)), v: np.array([0.5, -2, 1, -0.7])}
    cost = pt.sin(cholesky(make(a, a * np.tri(SIZE), v))).sum()
    stable = stabilised(cost)
    factors = [node.outputs[0] for node in toposort([stable]) if operation_name(node.op) == "Cholesky"]
    assert [factor.type.shape for factor in factors] == left_to_factor
    point = np.concatenate(list(values.values()), axis=None)
    gradient, [height] = Density(stable, inputs)(point)
    assert height == pytest.approx(interpret([cost], values)[0], rel=1e-9)
    assert gradient == pytest.approx(Density(cost, inputs)(point)[0], rel=1e-7, abs=1e-7)
