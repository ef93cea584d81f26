"""Extensions of cupyx.jit: register arrays, vector loads, structures of integers and a few CUDA instructions."""

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any

import numpy as np
from cupyx import jit
from cupyx.jit._cuda_types import Ptr, Scalar, TypeBase, void
from cupyx.jit._internal_types import BuiltinFunc, Constant, Data

_LOAD_VECTOR = """
template <int N, class T, class Array> __device__ void load_vector(T* items, const Array& source, long long index) {
  constexpr int n_bytes = N * sizeof(T);
  struct alignas(n_bytes % 16 ? n_bytes & -n_bytes : 16) Vector { T items[N]; };
  const Vector vector = *reinterpret_cast<const Vector*>(&source[index]);
  for (int k = 0; k < N; k++) items[k] = vector.items[k];
}"""
_APPROXIMATE_RECIPROCAL = """
__device__ double approximate_reciprocal(double value) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(value));
  return value;
}"""
_ADD_BYTE_PRODUCTS = """
__device__ unsigned add_byte_products(unsigned first, unsigned second, unsigned total) {
#if __CUDA_ARCH__ >= 610
  return __dp4a(first, second, total);
#else
  for (int shift = 0; shift < 32; shift += 8) total += (first >> shift & 255) * (second >> shift & 255);
  return total;
#endif
}"""


class StructType(TypeBase):
    """The device type of a `NamedTuple` of integers, which a kernel receives by value and reads by field name."""

    def __init__(self, tuple_type: Any) -> None:
        self._name = tuple_type.__name__
        self.definition = f"struct {self._name} {{ long long {', '.join(tuple_type._fields)}; }};\n"
        for field in tuple_type._fields:
            setattr(self, field, MethodType(_read_field, field))

    def __str__(self) -> str:
        return self._name


def _read_field(field: str, instance: Any) -> Any:
    return Data(f"{instance.code}.{field}", Scalar(np.int64))


get_struct_type = cache(StructType)


class _LocalArrayType(TypeBase):
    def __init__(self, item_type: Any, size: int) -> None:
        self._item_type = item_type
        self._size = size

    def declvar(self, name: str, init: Any) -> str:
        return f"{self._item_type} {name}[{self._size}]"


class _Intrinsic(BuiltinFunc):
    """A function whose calls `generate(environment, *arguments)` translates to CUDA."""

    def __init__(self, generate: Callable[..., Any]) -> None:
        self.call = generate
        self.__doc__ = generate.__doc__


def _define_intrinsic(generate: Callable[..., Any]) -> Any:
    return _Intrinsic(generate)


def _format_call(environment: Any, definition: str, function_name: str, *arguments: Any) -> str:
    if definition:
        environment.generated.add_code(f"#ifdef __CUDA_ARCH__{definition}\n#endif")
    return f"{function_name}({', '.join(Data.init(argument, environment).code for argument in arguments)})"


def _get_item_type(prototype: Any) -> Any:
    return Scalar(prototype.obj) if isinstance(prototype, Constant) else prototype.ctype.child_type


@_define_intrinsic
def make_local_array(environment: Any, prototype: Any, size: Any) -> Any:
    """Return an uninitialized array of a dtype, or of an array's dtype. Constant indices keep it in registers."""
    name = environment.get_fresh_variable_name(prefix="_local")
    item_type = _get_item_type(prototype)
    environment.decls[name] = Data(name, _LocalArrayType(item_type, size.obj))
    return Data(name, Ptr(item_type))


@_define_intrinsic
def get_item_type(environment: Any, array: Any) -> Any:
    """Return the NumPy scalar type of an array's items."""
    return Constant(_get_item_type(array).dtype.type)


@_define_intrinsic
def make_range(environment: Any, *bounds: Any, dtype: Any, unroll: Any = None) -> Any:
    """Return `range(*bounds)` with a counter of `dtype`. The loop is unrolled `unroll` times, by default not at all."""
    loop_range = jit.range.call(environment, *bounds)
    loop_range.ctype = Scalar(dtype.obj)
    loop_range.unroll = 1 if unroll is None else unroll.obj
    return loop_range


@_define_intrinsic
def load_vector(environment: Any, destination: Any, size: Any, source: Any, index: Any) -> Any:
    """Fill `size` items of a local array with the bytes from `source[index]` on, in loads of up to 16 bytes.

    The address must be a multiple of `get_vector_alignment` of the number of bytes.
    """
    return Data(_format_call(environment, _LOAD_VECTOR, f"load_vector<{size.obj}>", destination, source, index), void)


def get_vector_alignment(n_bytes: int) -> int:
    return min(16, n_bytes & -n_bytes)


@_define_intrinsic
def approximate_reciprocal(environment: Any, value: Any) -> Any:
    """Return the reciprocal of a float64 to about 20 bits."""
    return Data(_format_call(environment, _APPROXIMATE_RECIPROCAL, "approximate_reciprocal", value), Scalar(np.float64))


@_define_intrinsic
def fused_multiply_add(environment: Any, *operands: Any) -> Any:
    """Return `first * second + third` for three float64, with a single rounding."""
    return Data(_format_call(environment, "", "__fma_rn", *operands), Scalar(np.float64))


@_define_intrinsic
def add_byte_products(environment: Any, first: Any, second: Any, total: Any) -> Any:
    """Return `total` plus the dot product of the bytes of `first` and `second`. All are uint32."""
    return Data(
        _format_call(environment, _ADD_BYTE_PRODUCTS, "add_byte_products", first, second, total), Scalar(np.uint32)
    )


@_define_intrinsic
def fence_memory(environment: Any) -> Any:
    """Order this thread's earlier memory accesses before its later ones, as every other block observes them."""
    return Data("__threadfence()", void)
