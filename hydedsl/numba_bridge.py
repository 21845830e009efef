"""All that hydedsl knows of numba's lower levels is in this module. Importing it imports numba."""

from types import SimpleNamespace
from typing import Any

from numba.core import cgutils, compiler, imputils, types
from numba.core.codegen import JITCodeLibrary
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import populate_array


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
