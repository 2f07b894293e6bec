"""Numba compilation of inner loops: serial, cached on disk, and releasing the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    # Sums may be reordered, but NaN and infinity must still come through to be reported.
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**options)(function))


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        # For reading, into every level of the data cache.
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *flags])

    return numba.void(array, index), generate


# In a kernel, prefetch(array, index) starts to load that entry's cache line, and does not wait.
# Only compiled code can call an intrinsic, so with the compiler switched off it does nothing.
prefetch: Callable[[Any, Any], None] = (
    (lambda array, index: None) if numba.config.DISABLE_JIT else intrinsic(_prefetch)
)
