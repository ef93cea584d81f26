"""What the forest kernels need from Numba beyond plain Python."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ...core.types import Array, Scalar
from .intrinsics import emit_prefetch, intrinsic, prefetch


def _make_load(number_type: Any) -> Any:
    """Return `load(address, index)`. Reading by address lets one kernel call, without the GIL, cover many trees."""

    @intrinsic
    def load(typing_context: Any, address: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_data_type(number_type).as_pointer())
            return builder.load(builder.gep(pointer, [arguments[1]]))

        return number_type(types.int64, types.int64), generate

    return load


load_int64 = _make_load(types.int64)
load_float64 = _make_load(types.float64)
load_uint8 = _make_load(types.uint8)


@intrinsic
def prefetch_address(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))
        return context.get_dummy_value()

    return types.void(types.int64), generate


def get_float_bits(value: Scalar) -> Scalar:
    return np.float32(value).view(np.int32)


def exceeds_threshold(value: Scalar, key: Scalar) -> Scalar:
    return np.float32(value) > np.int32(key).view(np.float32)


def add_to_element(array: Array, index: Scalar, value: Scalar) -> None:
    array[np.uint64(index)] += value


FOREST_PRIMITIVES = {
    "get_float_bits": get_float_bits,
    "exceeds_threshold": exceeds_threshold,
    "prefetch_elements": prefetch,
    "add_to_element": add_to_element,
    "HAS_PARTS": False,
}
