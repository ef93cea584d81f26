// CUDA's barriers, warp collectives, atomics and integer intrinsics.
#pragma once

namespace emulator {
template <class To, class From> To bit_cast(From value) {
    To result = 0;
    __builtin_memcpy(&result, &value, sizeof value < sizeof result ? sizeof value : sizeof result);
    return result;
}

inline int get_lane() { return emulator_state.rank & 31; }

template <class T> T shuffle(int line, unsigned mask, T value, int source_lane) {
    return bit_cast<T>(emulator_gather(line, mask, bit_cast<unsigned long long>(value))[source_lane]);
}

// Each returns the source lane; a lane with no partner in its group of `width` reads itself.
inline int lane_at(int lane, int k, int width) { return (lane & -width) | (k & (width - 1)); }
inline int lane_up(int lane, int k, int width) { return lane % width >= (k & 31) ? lane - (k & 31) : lane; }
inline int lane_down(int lane, int k, int width) {
    return lane % width + (k & 31) < width ? lane + (k & 31) : lane;
}
inline int lane_xor(int lane, int k, int width) {
    int other = lane ^ (k & 31);
    return other / width > lane / width ? lane : other;
}

// Returns the mask of the lanes whose value is `expected`.
inline unsigned match_lanes(int line, unsigned mask, unsigned long long value, unsigned long long expected) {
    const unsigned long long* values = emulator_gather(line, mask, value);
    unsigned matches = 0;
    for (int k = 0; k < 32; k++) matches |= unsigned(values[k] == expected) << k;
    return matches;
}
}

// Unary plus reads an array element out of its reference type.
#define SHUFFLE(name, get_source_lane) \
    template <class T> auto name(unsigned mask, T value, int k, int width = 32, int line = __builtin_LINE()) { \
        return emulator::shuffle(line, mask, +value, emulator::get_source_lane(emulator::get_lane(), k, width)); \
    }
SHUFFLE(__shfl_sync, lane_at) SHUFFLE(__shfl_up_sync, lane_up)
SHUFFLE(__shfl_down_sync, lane_down) SHUFFLE(__shfl_xor_sync, lane_xor)

#define REDUCE(name, update) \
    template <class T> auto name(unsigned mask, T value, int line = __builtin_LINE()) { \
        const unsigned long long* values = emulator_gather(line, mask, +value); \
        decltype(+value) result = values[0], x; \
        for (int k = 1; k < 32; k++) x = values[k], result = update; \
        return result; \
    }
REDUCE(__reduce_add_sync, result + x) REDUCE(__reduce_or_sync, result | x) REDUCE(__reduce_and_sync, result & x)
REDUCE(__reduce_min_sync, min(result, x)) REDUCE(__reduce_max_sync, max(result, x))

inline unsigned __ballot_sync(unsigned mask, bool predicate, int line = __builtin_LINE()) {
    return emulator::match_lanes(line, mask, predicate, true);
}
inline int __any_sync(unsigned mask, bool predicate, int line = __builtin_LINE()) {
    return __ballot_sync(mask, predicate, line) != 0;
}
inline int __all_sync(unsigned mask, bool predicate, int line = __builtin_LINE()) {
    return __ballot_sync(mask, predicate, line) == ~0u;
}
template <class T> unsigned __match_any_sync(unsigned mask, T value, int line = __builtin_LINE()) {
    auto bits = emulator::bit_cast<unsigned long long>(+value);
    return emulator::match_lanes(line, mask, bits, bits);
}
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { emulator_sync_warp(line, mask); }
inline void __syncthreads(int line = __builtin_LINE()) { emulator_sync_block(line); }

// One thread runs at a time, so every store is visible at once and every update is atomic.
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
#define ATOMIC(name, update) \
    template <class T, class U> auto name(T* element, U value) { \
        auto old = +*element; \
        decltype(old) x = value; \
        *element = update; \
        return old; \
    }
ATOMIC(atomicAdd, old + x) ATOMIC(atomicSub, old - x) ATOMIC(atomicExch, x)
ATOMIC(atomicMin, min(old, x)) ATOMIC(atomicMax, max(old, x))
ATOMIC(atomicAnd, old & x) ATOMIC(atomicOr, old | x) ATOMIC(atomicXor, old ^ x)
ATOMIC(atomicInc, old >= x ? 0 : old + 1) ATOMIC(atomicDec, old == 0 || old > x ? x : old - 1)
template <class T, class U, class V> T atomicCAS(T* element, U expected, V value) {
    T old = *element;
    if (old == T(expected)) *element = value;
    return old;
}
template <class T> T __ldg(const T* element) { return *element; }
template <class T> T __ldcg(const T* element) { return *element; }
template <class T> T __ldcs(const T* element) { return *element; }

// __builtin_popcount would need libgcc, which kernels are not linked with.
inline int __popcll(unsigned long long x) {
    int n_bits = 0;
    for (; x; x &= x - 1) n_bits++;
    return n_bits;
}
inline int __popc(unsigned x) { return __popcll(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (__uint128_t)x * y >> 64; }
inline double __fma_rn(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline int __float_as_int(float x) { return emulator::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::bit_cast<double>(x); }

#undef SHUFFLE
#undef REDUCE
#undef ATOMIC
