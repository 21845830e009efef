"""All that hydedsl knows of numba's lower levels is in this module. Importing it imports numba."""

import inspect
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba.core import cgutils, compiler, imputils, types
from numba.core.codegen import JITCodeLibrary
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from hydedsl import lanes


class _Unfinished(JITCodeLibrary):
    """Code that is only linked into its callers, and has no address."""

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class HelperCompiler(compiler.Compiler):
    """numba would optimise each helper and make machine code for it, again at every level of calls up to the kernel."""

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unfinished(target.codegen(), "helper"), *others)


def keep_in_registers(function: Any) -> None:
    """Gives `jit.in_registers` its meaning in machine code."""
    type_callable(function)(lambda context: lambda like, room: room)

    @lower_builtin(function, types.Any, types.Array)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        like, kind = signature.args
        if not isinstance(like, types.UniTuple):
            return imputils.impl_ret_borrowed(context, builder, kind, arguments[1])
        # Nothing else can point into the stack, so LLVM need not store what it reads again.
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), len(like))
        length, size = (context.get_constant(types.intp, each) for each in (len(like), 8))
        array = context.make_array(kind)(context, builder)
        return populate_array(array, data, [length], [size], size, None)._getvalue()


class _Lanes(types.Type):
    pass


_LANES, _VECTOR = _Lanes("lanes"), ir.VectorType(ir.DoubleType(), lanes.LANES)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lower_as(function: Callable, result: Any, kinds: tuple, emit: Callable[..., Any]) -> None:
    """`emit` takes LLVM's builder and the arguments: a number as the one of its `kinds`, an array as its pointer."""

    def argument(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
        if wanted is types.Array:
            return context.make_array(given)(context, builder, value).data
        return context.cast(builder, value, given, wanted)

    def typer(*given: Any) -> Any:
        return (
            result
            if all(kind is not _LANES or each is _LANES for kind, each in zip(kinds, given, strict=True))
            else None
        )

    typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)

    @lower_builtin(function, *(kind if kind is _LANES else types.Any for kind in kinds))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = zip(values, signature.args, kinds, strict=True)
        found = emit(builder, *(argument(context, builder, *triple) for triple in triples))
        return context.get_dummy_value() if result is types.none else found


def _place(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _in_each_lane(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes.LANES)(None))


_lower_as(lanes.lanes_at, _LANES, (types.Array, types.intp), lambda b, *at: b.load(_place(b, *at), align=8))
_lower_as(
    lanes.set_lanes,
    types.none,
    (types.Array, types.intp, _LANES),
    lambda b, data, start, values: b.store(values, _place(b, data, start), align=8),
)
_lower_as(lanes.in_each_lane, _LANES, (types.float64,), _in_each_lane)
_lower_as(
    lanes.where_greater,
    _LANES,
    (_LANES,) * 4,
    lambda b, left, right, yes, no: b.select(b.fcmp_ordered(">", left, right), yes, no),
)
_lower_as(operator.add, _LANES, (_LANES, _LANES), ir.IRBuilder.fadd)
_lower_as(operator.mul, _LANES, (_LANES, _LANES), ir.IRBuilder.fmul)
