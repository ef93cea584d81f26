"""Loads and stores of vectors. Offsets and strides count items of a flat array, and bounds are not checked."""

from itertools import product, zip_longest
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .intrinsics import intrinsic
from .vector import VectorType, broadcast_scalar, shuffle_lanes

TRANSPOSE_SIDE = 16


def _get_pointer(context: Any, builder: ir.IRBuilder, array_type: Any, array: Any, offset: Any, n_items: int) -> Any:
    """Return a pointer to `n_items` items at `offset`, as an LLVM vector."""
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), n_items)
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _get_strided_pointers(
    context: Any, builder: ir.IRBuilder, array_type: Any, arguments: Any, n_pointers: int, n_items: int
) -> list[Any]:
    array, offset, stride = arguments[:3]
    offsets = [builder.add(offset, builder.mul(stride, stride.type(index))) for index in range(n_pointers)]
    return [_get_pointer(context, builder, array_type, array, start, n_items) for start in offsets]


@intrinsic
def load_planar(typing_context: Any, array: Any, offset: Any, stride: Any, n_columns: Any, n_lanes: Any) -> Any:
    """Load `array[offset + column * stride + lane]`."""
    result_type = VectorType(array.dtype, n_columns.literal_value, n_lanes.literal_value)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pointers = _get_strided_pointers(context, builder, array, arguments, result_type.n_columns, result_type.n_lanes)
        return cgutils.pack_array(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return result_type(array, types.int64, types.int64, n_columns, n_lanes), generate


@intrinsic
def store_planar(typing_context: Any, array: Any, offset: Any, stride: Any, vector: Any) -> Any:
    """Store to `array[offset + column * stride + lane]`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        pointers = _get_strided_pointers(context, builder, array, arguments, vector.n_columns, vector.n_lanes)
        for pointer, column in zip(pointers, cgutils.unpack_tuple(builder, arguments[3]), strict=True):
            builder.store(column, pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, vector), generate


@intrinsic
def load_interleaved(typing_context: Any, array: Any, offset: Any, n_columns: Any, n_lanes: Any) -> Any:
    """Load `array[offset + lane * n_columns + column]`."""
    result_type = VectorType(array.dtype, n_columns.literal_value, n_lanes.literal_value)
    width = result_type.n_columns
    n_items = width * result_type.n_lanes

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        items = builder.load(_get_pointer(context, builder, array, arguments[0], arguments[1], n_items), align=1)
        columns = [shuffle_lanes(builder, items, items, range(column, n_items, width)) for column in range(width)]
        return cgutils.pack_array(builder, columns)

    return result_type(array, types.int64, n_columns, n_lanes), generate


@intrinsic
def store_interleaved(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store to `array[offset + lane * n_columns + column]`."""
    indices = [column * vector.n_lanes + lane for lane in range(vector.n_lanes) for column in range(vector.n_columns)]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, arguments[2])
        while len(parts) > 1:  # concatenate in pairs, since the operands of a shuffle must be equally long
            pairs = zip_longest(parts[::2], parts[1::2], fillvalue=parts[-1])
            parts = [shuffle_lanes(builder, first, second, range(2 * first.type.count)) for first, second in pairs]
        pointer = _get_pointer(context, builder, array, arguments[0], arguments[1], len(indices))
        builder.store(shuffle_lanes(builder, parts[0], parts[0], indices), pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, vector), generate


@intrinsic
def load_broadcast(typing_context: Any, array: Any, offset: Any, n_columns: Any, n_lanes: Any) -> Any:
    """Load `array[offset + column]` into every lane."""
    result_type = VectorType(array.dtype, n_columns.literal_value, n_lanes.literal_value)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        items = builder.load(
            _get_pointer(context, builder, array, arguments[0], arguments[1], result_type.n_columns), align=1
        )
        scalars = [builder.extract_element(items, ir.IntType(32)(column)) for column in range(result_type.n_columns)]
        return cgutils.pack_array(builder, [broadcast_scalar(builder, item, result_type.n_lanes) for item in scalars])

    return result_type(array, types.int64, n_columns, n_lanes), generate


@intrinsic
def transpose_square(
    typing_context: Any, source: Any, offset: Any, stride: Any, destination: Any, new_offset: Any, new_stride: Any
) -> Any:
    """Transpose TRANSPOSE_SIDE rows and columns of `source` into `destination`."""
    side = max(4, 128 // source.dtype.bitwidth)  # of a square that is transposed in registers
    half_zips = [[half + index // 2 + index % 2 * side for index in range(side)] for half in (0, side // 2)]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def get_row_pointers(array_type: Any, matrix: Any, row: int, column: int) -> list[Any]:
            array, start, step = matrix
            corner = builder.add(builder.add(start, start.type(column)), builder.mul(step, step.type(row)))
            return _get_strided_pointers(context, builder, array_type, (array, corner, step), side, side)

        for column, row in product(range(0, TRANSPOSE_SIDE, side), repeat=2):
            rows = [builder.load(pointer, align=1) for pointer in get_row_pointers(source, arguments[:3], row, column)]
            for _ in range(side.bit_length() - 1):  # interleaving the two halves log2(side) times transposes them
                pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
                rows = [shuffle_lanes(builder, *pair, indices) for pair in pairs for indices in half_zips]
            for value, pointer in zip(rows, get_row_pointers(destination, arguments[3:], column, row), strict=True):
                builder.store(value, pointer, align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, types.int64, destination, types.int64, types.int64), generate
