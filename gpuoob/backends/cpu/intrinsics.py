"""Scalar operations that the CPU's kernels need and Numba lacks."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, compiler

CACHE_LINE_BYTES = 64


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a Numba intrinsic that sees the values of constant arguments. Callers omit `typing_context`."""
    return extending.intrinsic(prefer_literal=True)(definition)


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, all levels, data
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), *flags])


@intrinsic
def prefetch(typing_context: Any, array: Any, start: Any, n_items: Any) -> Any:
    """Start loading `array[start : start + n_items]` into the cache. The range may be out of bounds."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        first_index, count = arguments[1:]
        items_per_line = count.type(CACHE_LINE_BYTES * 8 // array.dtype.bitwidth)
        with cgutils.for_range_slice(builder, count.type(0), count, items_per_line) as (offset, _):
            emit_prefetch(builder, builder.gep(data, [builder.add(first_index, offset)]))
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), generate


@intrinsic
def select_or_zero(typing_context: Any, condition: Any, value: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments, arguments[1].type(0))

    return types.float64(types.boolean, types.float64), generate


@intrinsic
def fmax(typing_context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        flags = ("nnan", "nsz")
        return builder.select(builder.fcmp_ordered(">", *arguments, flags=flags), *arguments, flags=flags)

    return types.float64(types.float64, types.float64), generate


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """`bits` must not be zero."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


class DistinctArrays(compiler.Compiler):
    """Declares to LLVM that an array which a kernel writes overlaps no other argument, so values stay in registers."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()
