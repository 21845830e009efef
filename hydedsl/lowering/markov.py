"""A discrete chain's density and draws, as calls of its kernels."""

from math import prod

import numpy as np
import pytensor.tensor as pt

from hydedsl.evaluate.cells import broadcast, pad, ramp, take, with_shape
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.kernels import circuit
from hydedsl.kernels.markov import DRAW, SLOPES
from hydedsl.kernels.markov_graph import in_graph, packed
from hydedsl.lowering.integrals import Integral
from hydedsl.lowering.tables import table_of
from hydedsl.native.foreign import KernelCall
from hydedsl.network.arrays import Array, shape_of
from hydedsl.plan.markov import MarkovChain, Table
from hydedsl.plan.trellis import Trellis
from hydedsl.plan.windows import Window


def integral(evaluator: Evaluator, chain: MarkovChain) -> Integral:
    trellis = chain.trellis
    tables = [chain.pins] * bool(chain.pins.size) + [_logs(evaluator, trellis, table) for table in chain.tables]
    size, cells = sum(prod(shape_of(table)) for table in tables), len(chain.kinds.of_row) * trellis.steps
    uniforms = pt.tensor("uniforms", shape=(cells,))

    def call(task: int, *noise: Array) -> Array:
        settings, fixed, room = packed(task, size, chain.wiring, trellis.start, chain.kinds.counts)
        return KernelCall(in_graph(trellis.sources), settings, room, smooth=len(tables) * (task == SLOPES))(
            *tables, *noise, fixed
        )

    paths = with_shape(call(DRAW, uniforms)[1 : 1 + cells], (cells,))
    if chain.circuit:
        settings, fixed, room = chain.circuit.packed(size)
        density = KernelCall(circuit.total, settings, room, smooth=len(tables))(*tables, fixed)[0]
    else:
        density = call(SLOPES)[0]
    return Integral(density, {name: _drawn(chain, name, paths) for name in chain.names}, {uniforms: "random"})


def _logs(evaluator: Evaluator, trellis: Trellis, table: Table) -> Array:
    window = Window(evaluator, trellis, table.piece, table.cells)
    logs = table_of(window.branches(), window.own_value(), table.cells.event)
    return broadcast(logs, (window.site.shape[0], *table.shape))


def _drawn(chain: MarkovChain, name: str, paths: Array) -> Array:
    """The paths come kind by kind."""
    trellis, known = chain.trellis, chain.trellis.links.known
    axes, shape = known.network.nodes[name].axes, known.values[name].shape
    codes = {axis: ramp(length, at, len(axes)) for at, (axis, length) in enumerate(zip(axes, shape, strict=True))}
    turns = np.argsort(np.argsort(chain.kinds.of_row, kind="stable")).reshape(trellis.panel)
    places = turns[tuple(codes[axis] for axis in trellis.links.series)] * trellis.steps + codes.get(
        trellis.links.time, 0
    )
    states = take(paths, [pad(np.asarray(places), len(axes))], len(axes)).astype("int64")
    entries = [codes[axes[axis]] for axis in trellis.entry_axes(name)]
    return broadcast(take(trellis.values((name, 0), trellis.held), [states, *entries], len(axes)), shape)
