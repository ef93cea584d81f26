// What cupyx.jit's output needs in order to compile with g++. It includes no system header, for speed.
#pragma once
#include "runtime.h"
#include "tuple.h"

namespace STD = std;
typedef long long ptrdiff_t;  // `long` in NVRTC, which has already rejected any call that this would make valid

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n)
#define __builtin_assume(condition)
#define threadIdx emulator_thread
#define blockIdx emulator_block
#define blockDim emulator_block_dim
#define gridDim emulator_grid_dim
#define warpSize 32
#define NAN __builtin_nanf("")
#define CUDART_INF __builtin_inf()
#define CUDART_INF_F __builtin_inff()
#define nan(tag) __builtin_nan(tag)
#define nanf(tag) __builtin_nanf(tag)

#define UNARY(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name, builtin) \
    inline float name(float x, float y) { return __builtin_##builtin##f(x, y); } \
    inline double name(double x, double y) { return __builtin_##builtin(x, y); }
#define PREDICATE(f) inline bool f(double x) { return __builtin_##f(x); }
UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(sqrt)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(fabs)
BINARY(pow, pow) BINARY(fmod, fmod) BINARY(copysign, copysign) BINARY(min, fmin) BINARY(max, fmax)
BINARY(fmin, fmin) BINARY(fmax, fmax)
PREDICATE(isnan) PREDICATE(isinf) PREDICATE(isfinite) PREDICATE(signbit)

// Dividing by 0 or -1 can trap on the host, and never does on the device.
#define INTEGER(T) \
    inline T min(T x, T y) { return x < y ? x : y; } \
    inline T max(T x, T y) { return x < y ? y : x; } \
    inline T _floor_divide(T x, T y) { \
        if (y == 0 || (y < 0 && y + 1 == 0)) return x * y; \
        T remainder = x % y; \
        return x / y - (remainder != 0 && (remainder < 0) != (y < 0)); \
    }
INTEGER(int) INTEGER(unsigned) INTEGER(long long) INTEGER(unsigned long long)
inline float _floor_divide(float x, float y) { return floor(x / y); }
inline double _floor_divide(double x, double y) { return floor(x / y); }

#undef UNARY
#undef BINARY
#undef PREDICATE
#undef INTEGER

#include "intrinsics.h"
#include "memory.h"
#include "extensions.h"

namespace emulator {
template <class... P> struct Caller {
    template <int... K> static void call(void (*kernel)(P...), void** values) { kernel(*(P*)values[K]...); }
};
template <class... P> void call(void (*kernel)(P...), void** values) {
    Caller<P...>::template call<__integer_pack(int(sizeof...(P)))...>(kernel, values);
}
}
