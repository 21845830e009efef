"""A PyTensor graph as tensors of values. What depends on no input is worked out here, by NumPy."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from math import prod
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.basic import ScalarOp
from pytensor.scan.op import Scan
from pytensor.tensor import basic, elemwise, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from hydedsl.native import indexing, matrices
from hydedsl.native.foreign import KernelCall, call_kernel
from hydedsl.native.indexing import along, put, take
from hydedsl.native.interpret import failure_value, perform
from hydedsl.native.ir import Kind, Recurrence, Unsupported, Value
from hydedsl.native.patterns import operation_name
from hydedsl.native.recursion import State, recur
from hydedsl.native.scalars import translate_scalar
from hydedsl.native.tensors import Operand, Tensor, Tensors


@dataclass(frozen=True)
class Call:
    """One node of a graph, with its translated arguments. `adjoints` says which carry a gradient backwards."""

    tensors: Tensors
    scope: Recurrence | None
    node: Any
    args: list[Operand]
    adjoints: list[bool]

    @property
    def op(self) -> Any:
        return _core(self.node.op)

    def known(self, operand: Operand) -> Any:
        """A shape, an axis or a bound, as Python's numbers."""
        if isinstance(operand, Tensor):
            raise Unsupported(f"{self.op} with a shape that depends on values")
        return operand.tolist()

    def inner(self, graph: Any, args: Sequence[Operand], adjoints: Sequence[bool], scope: Any) -> list[Operand]:
        marked = [variable for variable, flag in zip(graph.inputs, adjoints, strict=True) if flag]
        return translate(self.tensors, graph.outputs, dict(zip(graph.inputs, args, strict=True)), marked, scope)


type Rule = Callable[[Call], Operand | Sequence[Operand]]

_RULES: dict[type, Rule] = {}
_EVEN_ON_CONSTANTS: set[Rule] = set()


def translate(
    tensors: Tensors,
    outputs: Sequence[Any],
    inputs: Mapping[Any, Operand],
    adjoints: Collection[Any] = (),
    scope: Recurrence | None = None,
) -> list[Operand]:
    """The outputs, given the inputs. `adjoints` are the inputs from which a gradient flows."""
    operands, adjoints = dict(inputs), set(adjoints)
    folded: dict[tuple, Sequence[Operand]] = {}

    def operand_of(variable: Any) -> Operand:
        if variable not in operands:
            if not isinstance(variable, Constant):
                raise Unsupported(f"the free variable {variable}")
            operands[variable] = np.asarray(variable.data)
        return operands[variable]

    for node in toposort(outputs, blockers=inputs):
        args = [operand_of(variable) for variable in node.inputs]
        flags = [variable in adjoints for variable in node.inputs]
        rule = _rule_for(_core(node.op).__class__)
        results: Operand | Sequence[Operand]
        if rule not in _EVEN_ON_CONSTANTS and not any(isinstance(arg, Tensor) for arg in args):
            key = (node.op, *map(id, args))
            results = folded[key] = folded.get(key) or _folded(node, args, flags)
        elif rule:
            results = rule(Call(tensors, scope, node, args, flags))
        else:
            raise Unsupported(str(node.op))
        operands.update(zip(node.outputs, results if isinstance(results, list | tuple) else [results], strict=True))
        if any(flags[1:] if _is_fill(node.op) else flags):
            adjoints.update(output for output in node.outputs if output.dtype.startswith("float"))
    return [operand_of(variable) for variable in outputs]


def _folded(node: Any, args: Sequence[Any], adjoints: Sequence[bool]) -> list[Operand]:
    results = perform(node, args)
    if any(adjoints) and operation_name(node.op) in ("Mul", "TrueDiv"):
        # As in `scale`, a product of the chain rule is 0 wherever its adjoint is.
        results = [np.where(args[adjoints.index(True)] == 0, 0.0, results[0])]
    return list(map(np.asarray, results))


def _rule(*ops: type, on_constants: bool = False) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        if on_constants:
            _EVEN_ON_CONSTANTS.add(rule)
        return rule

    return register


@cache
def _rule_for(op: type) -> Rule | None:
    return next((_RULES[kind] for kind in op.__mro__ if kind in _RULES), None)


def _core(op: Any) -> Any:
    """Rules for matrices take any axes in front, so they also serve a `Blockwise` of their operation."""
    core = getattr(op, "core_op", None)
    return core if core and isinstance(core, Dot | Cholesky | SolveTriangular | MatrixInverse | Det) else op


def _is_fill(op: Any) -> bool:
    return operation_name(op) == "Second"


def _broadcast(call: Call, operand: Operand, lengths: tuple[int, ...]) -> Operand:
    return (
        call.tensors.broadcast(operand, lengths) if isinstance(operand, Tensor) else np.broadcast_to(operand, lengths)
    )


@_rule(elemwise.Elemwise, ScalarOp)
def _elementwise(call: Call) -> Sequence[Operand]:
    args, op = list(call.args), getattr(call.op, "scalar_op", call.op)
    if _is_fill(op):
        return [_broadcast(call, args[1], np.broadcast_shapes(args[0].shape, args[1].shape))]
    if operation_name(op) == "Switch":
        args[0] = call.tensors.lift(args[0], Kind.BOOL)
    outputs: dict[tuple[Value, ...], list[Value]] = {}

    def output(place: int, *values: Value) -> Value:
        if values not in outputs:
            outputs[values] = translate_scalar(call.tensors.math, op, call.node, values, call.adjoints)
        return outputs[values][place]

    return [call.tensors.map(partial(output, place), *args) for place in range(len(call.node.outputs))]


@_rule(ViewOp, DeepCopyOp, SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar, on_constants=True)
def _identity(call: Call) -> Operand:
    return call.args[0]


@_rule(CheckAndRaise, on_constants=True)
def _check(call: Call) -> Operand:
    value, *conditions = call.args
    for condition in conditions:
        if isinstance(condition, Tensor) or not condition:
            value = call.tensors.map(call.tensors.math.select, condition, value, np.array(failure_value(call.op)))
    return value


@_rule(elemwise.DimShuffle)
def _shuffle(call: Call) -> Operand:
    return call.tensors.shuffle(call.args[0], [None if axis == "x" else axis for axis in call.op.new_order])


@_rule(elemwise.CAReduce)
def _reduction(call: Call) -> Operand:
    tensors, math = call.tensors, call.tensors.math
    axes = range(len(call.args[0].shape)) if call.op.axis is None else call.op.axis
    # Each is a sum, product or maximum, with something done before and after.
    recipes: dict[str, tuple[Callable, str, Callable]] = {
        "Add": (math.real, "add", math.real),
        "Mul": (math.real, "mul", math.real),
        "MulWithoutZeros": (lambda x: math.select(x, x, 1.0), "mul", math.real),
        "Maximum": (math.real, "max", math.real),
        "Minimum": (math.neg, "max", math.neg),
        "OR": (math.truth, "add", math.truth),
        "AND": (lambda x: math.negation(math.truth(x)), "add", lambda x: math.negation(math.truth(x))),
    }
    if operation_name(call.op) not in recipes:
        raise Unsupported(str(call.op))
    before, how, after = recipes[operation_name(call.op)]
    return tensors.map(after, tensors.reduce(how, tensors.map(before, call.args[0]), axes))


@_rule(Argmax)
def _first_greatest(call: Call) -> Operand:
    """As in NumPy, NaN is the greatest."""
    tensors, math, source = call.tensors, call.tensors.math, call.tensors.lift(call.args[0])
    rank = len(source.shape)
    axes = range(rank) if call.op.axis is None else call.op.axis
    kept = iter(range(rank))
    greatest = tensors.shuffle(
        tensors.reduce("max", source, axes), [None if axis in axes else next(kept) for axis in range(rank)]
    )
    lengths = [length if axis in axes else 1 for axis, length in enumerate(source.shape)]

    def earliness(entry: Value, top: Value, place: Value) -> Value:
        is_top = math.either(math.compare("eq", entry, top), math.negation(math.compare("eq", entry, entry)))
        return math.select(is_top, math.neg(place), -np.inf)

    places = np.arange(prod(lengths)).reshape(lengths)
    return tensors.map(math.neg, tensors.reduce("max", tensors.map(earliness, source, greatest, places), axes))


@_rule(Dot)
def _matrix_product(call: Call) -> Operand:
    return matrices.product(call.tensors, call.args[0], call.args[1], call.adjoints)


@_rule(KernelCall)
def _kernel(call: Call) -> Operand:
    return call_kernel(call.tensors, call.op, call.args)


@_rule(Cholesky)
def _cholesky(call: Call) -> Operand:
    return matrices.cholesky(call.tensors, call.args[0], call.op.lower)


@_rule(SolveTriangular)
def _substitution(call: Call) -> Operand:
    tensors, op, (matrix, right) = call.tensors, call.op, call.args
    axes = range(len(right.shape))
    columns = tensors.shuffle(right, [*axes, None]) if op.b_ndim == 1 else right
    solved = matrices.substitution(tensors, matrix, columns, op.lower, op.unit_diagonal, call.adjoints[1])
    return tensors.shuffle(solved, axes)


@_rule(MatrixInverse)
def _inverse(call: Call) -> Operand:
    return matrices.inverse(call.tensors, call.args[0])


@_rule(Det)
def _determinant(call: Call) -> Operand:
    return matrices.determinant(call.tensors, call.args[0])


@_rule(Shape, Shape_i, on_constants=True)
def _shape(call: Call) -> Operand:
    lengths = np.array(call.args[0].shape, dtype=np.int64)
    return lengths[call.op.i, ...] if isinstance(call.op, Shape_i) else lengths


@_rule(basic.Alloc, on_constants=True)
def _alloc(call: Call) -> Operand:
    return _broadcast(call, call.args[0], tuple(map(call.known, call.args[1:])))


@_rule(basic.AllocEmpty, on_constants=True)
def _empty(call: Call) -> Operand:
    return np.broadcast_to(np.zeros((), call.op.dtype), tuple(map(call.known, call.args)))


@_rule(basic.MakeVector)
def _vector(call: Call) -> Operand:
    return indexing.join(call.tensors, [call.tensors.shuffle(arg, [None]) for arg in call.args], 0)


@_rule(basic.Join)
def _join(call: Call) -> Operand:
    return indexing.join(call.tensors, call.args, call.op.axis)


@_rule(basic.Split)
def _split(call: Call) -> Sequence[Operand]:
    ends = np.cumsum([0, *call.known(call.args[1])]).tolist()
    parts = map(slice, ends, ends[1:])
    return [take(call.tensors, call.args[0], along(call.op.axis, part)) for part in parts]


@_rule(Reshape)
def _reshape(call: Call) -> Operand:
    source, lengths = call.args[0], call.known(call.args[1])
    rest = prod(source.shape) // max(1, -prod(lengths))
    return indexing.reshape(call.tensors, source, tuple(rest if length == -1 else length for length in lengths))


def _indices(call: Call, variables: Sequence[Operand]) -> list[indexing.Index]:
    def bound(place: int | None) -> int | None:
        return None if place is None else call.known(variables[place])

    return [
        slice(bound(entry.start), bound(entry.stop), bound(entry.step))
        if isinstance(entry, slice)
        else variables[entry]
        for entry in call.op.idx_list
    ]


@_rule(subtensor.Subtensor, subtensor.AdvancedSubtensor)
def _take(call: Call) -> Operand:
    return take(call.tensors, call.args[0], _indices(call, call.args[1:]))


@_rule(subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
def _put(call: Call) -> Operand:
    how = "set" if call.op.set_instead_of_inc else "add"
    return put(call.tensors, call.args[0], _indices(call, call.args[2:]), call.args[1], how)


@_rule(basic.ExtractDiag)
def _diagonal(call: Call) -> Operand:
    return indexing.diagonal(call.tensors, call.args[0], (call.op.axis1, call.op.axis2), call.op.offset)


@_rule(Blockwise)
def _diagonal_matrices(call: Call) -> Operand:
    core, (vectors, *_) = call.op.core_op, call.args
    if not isinstance(core, basic.AllocDiag) or core.offset or len(call.op.inputs_sig[0]) != 1:
        raise Unsupported(str(call.op))
    columns = call.tensors.shuffle(vectors, [*range(len(vectors.shape)), None])
    return call.tensors.map(call.tensors.math.select, np.eye(vectors.shape[-1], dtype=bool), columns, np.zeros(()))


@_rule(extra_ops.CumOp)
def _running(call: Call) -> Operand:
    tensors, axis = call.tensors, call.op.axis
    rank = len(call.args[0].shape)
    source = tensors.shuffle(call.args[0], [axis, *(other for other in range(rank) if other != axis)])
    advance = partial(tensors.map, partial(tensors.math.combine, call.op.mode))
    if tensors.axis_loops(source.shape)[0]:
        rest, state = take(tensors, source, [slice(1, None)]), State(source, (0,), (1,))
        [running] = recur(tensors, rest.shape[0], call.scope, [rest], [state], lambda _, rows: [advance(*rows)])
    else:

        def extend(so_far: Tensor, row: int) -> Tensor:
            before, here = (take(tensors, so_far, [np.array(place)]) for place in (row - 1, row))
            return put(tensors, so_far, [np.array(row)], advance(before, here))

        running = reduce(extend, range(1, source.shape[0]), source)
    return tensors.shuffle(running, [*range(1, axis + 1), 0, *range(axis + 1, rank)])


@_rule(OpFromGraph, on_constants=True)
def _subgraph(call: Call) -> Sequence[Operand]:
    return call.inner(call.op.fgraph, call.args, call.adjoints, call.scope)


@_rule(Scan, on_constants=True)
def _scan(call: Call) -> Sequence[Operand]:
    op, info, args = call.op, call.op.info, call.args
    if info.as_while or info.n_untraced_sit_sot:
        raise Unsupported("a loop that may stop early")
    reads = [tuple(tap - min(0, *taps) for tap in taps) for taps in info.tap_array]
    writes = [*info.normalized_mit_mot_out_slices, *((-min(taps),) for taps in info.tap_array[info.n_mit_mot :])]
    states = list(map(State, args[1 + info.n_seqs :], reads, writes))
    # A loop that is given any adjoint runs a gradient backwards, and all its states are adjoints.
    adjoints = [*op.outer_seqs(call.adjoints), *[any(call.adjoints)] * sum(map(len, reads))]
    adjoints += op.outer_non_seqs(call.adjoints)

    def body(recurrence: Recurrence, rows: list[Tensor]) -> list[Operand]:
        return call.inner(op.fgraph, [*rows, *op.outer_non_seqs(args)], adjoints, recurrence)

    return recur(call.tensors, call.known(args[0]), call.scope, op.outer_seqs(args), states, body)
