"""A Numba type for SIMD registers, with NumPy's operators. LLVM maps it to the instructions of any processor.

A vector has the shape (n_columns, n_lanes). One column broadcasts to several, and a scalar operand takes the vector's
dtype. Results keep that dtype, where Numba would widen them. Parameters that give a shape must be constants.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .intrinsics import CACHE_LINE_BYTES, intrinsic

type Vector = Any  # a value of `VectorType`, inside a kernel
type Columns = list[ir.Value]  # an LLVM vector per column

INDEX_TYPE = ir.IntType(32)
COMPARISONS = {operator.eq: "==", operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
INSTRUCTIONS = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
}


class VectorType(types.Type):
    def __init__(self, dtype: types.Type, n_columns: int, n_lanes: int) -> None:
        self.dtype = dtype
        self.n_columns = n_columns
        self.n_lanes = n_lanes
        super().__init__(f"vector({dtype}, {n_columns}, {n_lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        column_type = ir.VectorType(manager.lookup(vector_type.dtype).get_value_type(), vector_type.n_lanes)
        super().__init__(manager, vector_type, ir.ArrayType(column_type, vector_type.n_columns))


class _VolatileLoad(ir.LoadInstr):
    """llvmlite has no option for this."""

    def descr(self, buffer: list[str]) -> None:
        super().descr(buffer)
        buffer[-1] = buffer[-1].replace("load", "load volatile", 1)


def load_volatile(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """Emit an unaligned load that LLVM neither merges with others nor evaluates at compile time."""
    load = builder.load(pointer, align=1)
    load.__class__ = _VolatileLoad
    return load


def shuffle_lanes(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, indices: Any) -> ir.Value:
    """Return the lanes at `indices` in the concatenation of two LLVM vectors."""
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX_TYPE, len(indices))(list(indices)))


def broadcast_scalar(builder: ir.IRBuilder, scalar: ir.Value, n_lanes: int) -> ir.Value:
    single_lane = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INDEX_TYPE(0))
    return shuffle_lanes(builder, single_lane, single_lane, [0] * n_lanes)


def _broadcast(context: Any, builder: ir.IRBuilder, value: ir.Value, source: Any, destination: VectorType) -> Columns:
    if isinstance(source, VectorType):
        return [builder.extract_value(value, index % source.n_columns) for index in range(destination.n_columns)]
    scalar = context.cast(builder, value, source, destination.dtype)
    return [broadcast_scalar(builder, scalar, destination.n_lanes)] * destination.n_columns


def _compare(builder: ir.IRBuilder, dtype: Any, symbol: str, left: ir.Value, right: ir.Value) -> ir.Value:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)


def _convert(builder: ir.IRBuilder, column: ir.Value, source: Any, destination: Any, column_type: ir.Type) -> ir.Value:
    is_signed = getattr(source, "signed", False)
    if isinstance(source, types.Float):
        instruction = "fpext" if destination.bitwidth > source.bitwidth else "fptrunc"
    elif isinstance(destination, types.Float):
        instruction = "sitofp" if is_signed else "uitofp"
    elif destination.bitwidth < source.bitwidth:
        instruction = "trunc"
    else:
        instruction = "sext" if is_signed else "zext"
    return getattr(builder, instruction)(column, column_type)  # a cast to the same type returns its argument


def _call_llvm(builder: ir.IRBuilder, name: str, return_type: ir.Type, *arguments: ir.Value, **options: Any) -> Any:
    """Call an LLVM intrinsic that is overloaded on its last argument, a vector."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    column_type = arguments[-1].type
    full_name = f"llvm.{name}.v{column_type.count}{column_type.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, full_name), arguments, **options)


def _register_operator(function: Callable[..., Any]) -> None:
    def get_operand_type(left: Any, right: Any) -> VectorType | None:
        if not isinstance(left, VectorType):
            return None
        if not isinstance(right, VectorType):
            return left
        is_compatible = (left.dtype, left.n_lanes) == (right.dtype, right.n_lanes)
        return max(left, right, key=lambda operand: operand.n_columns) if is_compatible else None

    def get_result_type(left: Any, right: Any) -> VectorType | None:
        operand = get_operand_type(left, right)
        if operand is not None and function in COMPARISONS:
            return VectorType(types.boolean, operand.n_columns, operand.n_lanes)
        return operand

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        operand: Any = get_operand_type(*signature.args)
        if function in COMPARISONS:
            emit = partial(_compare, builder, operand.dtype, COMPARISONS[function])
        else:
            emit = getattr(builder, "f" * isinstance(operand.dtype, types.Float) + INSTRUCTIONS[function])
        left, right = (
            _broadcast(context, builder, *pair, operand) for pair in zip(arguments, signature.args, strict=True)
        )
        return cgutils.pack_array(builder, list(map(emit, left, right)))

    type_callable(function)(lambda context: get_result_type)
    lower_builtin(function, VectorType, VectorType)(generate)
    lower_builtin(function, VectorType, types.Number)(generate)


for _function in (*COMPARISONS, *INSTRUCTIONS):
    _register_operator(_function)


def _map_columns(result_type: VectorType, vector_type: VectorType, function: Callable[..., Columns]) -> Any:
    """Define an intrinsic of one vector from `function(builder, columns)`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return cgutils.pack_array(builder, function(builder, cgutils.unpack_tuple(builder, arguments[0])))

    return result_type(vector_type), generate


@type_callable(np.floor)
def _type_floor(context: Any) -> Any:
    return lambda vector: vector if isinstance(vector, VectorType) else None


@lower_builtin(np.floor, VectorType)
def _generate_floor(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    columns = cgutils.unpack_tuple(builder, arguments[0])
    return cgutils.pack_array(builder, [_call_llvm(builder, "floor", column.type, column) for column in columns])


@intrinsic
def align_stack(typing_context: Any) -> Any:
    """Make LLVM align the vectors that a kernel spills. One that spans two pages can triple the time of a loop."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        slot = cgutils.alloca_once(builder, ir.IntType(8))
        slot.align = CACHE_LINE_BYTES
        load_volatile(builder, slot)
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def make_zeros(typing_context: Any, dtype: Any, n_columns: Any, n_lanes: Any) -> Any:
    result_type = VectorType(dtype.instance_type, n_columns.literal_value, n_lanes.literal_value)
    zero = -0.0 if isinstance(result_type.dtype, types.Float) else 0  # LLVM may drop an addition of -0.0, not of 0.0
    zeros = [[zero] * result_type.n_lanes] * result_type.n_columns
    return result_type(dtype, n_columns, n_lanes), lambda context, *_: context.get_value_type(result_type)(zeros)


@intrinsic
def make_lane_indices(typing_context: Any, n_lanes: Any) -> Any:
    result_type = VectorType(types.int8, 1, n_lanes.literal_value)
    indices = [list(range(result_type.n_lanes))]
    return result_type(n_lanes), lambda context, *_: context.get_value_type(result_type)(indices)


@intrinsic
def make_bit_mask(typing_context: Any, array: Any, first_lane: Any, n_lanes: Any) -> Any:
    """Return integers as wide as the items of `array`: zero below `first_lane` <= `n_lanes`, and all ones from it on.

    The load is volatile to hide the value from LLVM, which would turn a mask into Booleans and repack them at each use.
    """
    result_type = VectorType(types.Integer.from_bitwidth(array.dtype.bitwidth, signed=False), 1, n_lanes.literal_value)
    size = result_type.n_lanes

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        column_type = context.get_value_type(result_type).element
        table_value = ir.ArrayType(column_type.element, 2 * size)([0] * size + [-1] * size)
        table = context.insert_unique_const(builder.module, f"masks_{size}_{column_type.element}", table_value)
        pointer = builder.gep(table, [INDEX_TYPE(0), builder.sub(arguments[1].type(size), arguments[1])])
        mask = load_volatile(builder, builder.bitcast(pointer, column_type.as_pointer()))
        return cgutils.pack_array(builder, [mask])

    return result_type(array, types.int64, n_lanes), generate


@intrinsic
def convert(typing_context: Any, vector: Any, dtype: Any) -> Any:
    """`astype`, except from floats to integers."""
    result_type = VectorType(dtype.instance_type, vector.n_columns, vector.n_lanes)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        column_type = context.get_value_type(result_type).element
        columns = cgutils.unpack_tuple(builder, arguments[0])
        converted = [_convert(builder, column, vector.dtype, result_type.dtype, column_type) for column in columns]
        return cgutils.pack_array(builder, converted)

    return result_type(vector, dtype), generate


@intrinsic
def where(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`. One of `if_true` and `if_false` may be a scalar."""
    dtype = (if_true if isinstance(if_true, VectorType) else if_false).dtype
    result_type = VectorType(dtype, condition.n_columns, condition.n_lanes)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        operands = (
            _broadcast(context, builder, *pair, result_type) for pair in zip(arguments, signature.args, strict=True)
        )
        return cgutils.pack_array(builder, list(map(builder.select, *operands)))

    return result_type(condition, if_true, if_false), generate


@intrinsic
def apply_bit_mask(typing_context: Any, vector: Any, bit_mask: Any) -> Any:
    """Return the vector where `bit_mask` is all ones, and zero elsewhere, even in place of NaN."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        columns = cgutils.unpack_tuple(builder, arguments[0])
        bits = builder.sext(
            builder.extract_value(arguments[1], 0), ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.n_lanes)
        )
        masked = [builder.and_(builder.bitcast(column, bits.type), bits) for column in columns]
        return cgutils.pack_array(builder, [builder.bitcast(column, columns[0].type) for column in masked])

    return vector(vector, bit_mask), generate


@intrinsic
def concatenate_columns(typing_context: Any, first: Any, second: Any) -> Any:
    result_type = VectorType(first.dtype, first.n_columns + second.n_columns, first.n_lanes)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        columns = [column for vector in arguments for column in cgutils.unpack_tuple(builder, vector)]
        return cgutils.pack_array(builder, columns)

    return result_type(first, second), generate


@intrinsic
def sum_columns(typing_context: Any, vector: Any) -> Any:
    result_type = VectorType(vector.dtype, 1, vector.n_lanes)
    return _map_columns(result_type, vector, lambda builder, columns: [reduce(builder.fadd, columns)])


@intrinsic
def mark_first_maximum(typing_context: Any, vector: Any) -> Any:
    """Return a mask of each lane's first largest column."""

    def mark(builder: ir.IRBuilder, columns: Columns) -> Columns:
        maximum = columns[0]
        marks = [ir.VectorType(ir.IntType(1), vector.n_lanes)(1)]
        for column in columns[1:]:
            is_larger = _compare(builder, vector.dtype, ">", column, maximum)
            maximum = builder.select(is_larger, column, maximum)
            marks = [*(builder.and_(previous, builder.not_(is_larger)) for previous in marks), is_larger]
        return marks

    return _map_columns(VectorType(types.boolean, vector.n_columns, vector.n_lanes), vector, mark)


def _define_extremum(symbol: str) -> Any:
    @intrinsic
    def reduce_columns(typing_context: Any, vector: Any) -> Any:
        """Return each lane's extreme column. The result is unspecified if a column is NaN, unless there is only one."""

        def select_extremum(builder: ir.IRBuilder, columns: Columns) -> Columns:
            return [
                reduce(
                    lambda left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right), columns
                )
            ]

        return _map_columns(VectorType(vector.dtype, 1, vector.n_lanes), vector, select_extremum)

    return reduce_columns


min_columns = _define_extremum("<")
max_columns = _define_extremum(">")


@intrinsic
def is_zero(typing_context: Any, bit_mask: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        column = builder.extract_value(arguments[0], 0)
        bits = _call_llvm(builder, "vector.reduce.or", column.type.element, column)
        return builder.icmp_unsigned("==", bits, bits.type(0))

    return types.boolean(bit_mask), generate


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return a tuple of each column's sum, as float64 or int64."""
    is_float = isinstance(vector.dtype, types.Float)
    total_type = types.float64 if is_float else types.int64

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        totals = []
        for column in cgutils.unpack_tuple(builder, arguments[0]):
            if is_float:
                zero = column.type.element(-0.0)
                total = _call_llvm(builder, "vector.reduce.fadd", zero.type, zero, column, fastmath=("reassoc",))
            else:  # the lanes are not negative, and their sum fits in 32 bits unless they are wider
                lane_type = ir.IntType(max(32, vector.dtype.bitwidth))
                widened = builder.zext(column, ir.VectorType(lane_type, vector.n_lanes))
                total = builder.zext(_call_llvm(builder, "vector.reduce.add", lane_type, widened), ir.IntType(64))
            totals.append(total)
        return cgutils.pack_array(builder, totals)

    return types.UniTuple(total_type, vector.n_columns)(vector), generate
