// Global and local arrays with bounds checks, and shared arrays with bounds and race checks.
#pragma once

template <int N> struct Dim {};

namespace emulator {
// -ftz=true, applied as a float32 is loaded. The processor's own mode would flush float64 as well.
struct FlushedFloat {
    float stored;
    operator float() const { return fabs(stored) < __FLT_MIN__ ? copysign(0.0f, stored) : stored; }
    void operator=(float x) { stored = x; }
};
template <class T> struct Storage { typedef T type; };
template <> struct Storage<float> { typedef FlushedFloat type; };

// operator[] takes no default argument, so the conversion to this type is what captures the line.
struct Index {
    long long value;
    int line;
    template <class T> Index(const T& value, int line = __builtin_LINE()) : value(value), line(line) {}
};

inline void check_index(long long index, long long size, int axis, int line) {
    if (__builtin_expect((unsigned long long)index >= (unsigned long long)size, 0))
        emulator_fail(line, "index %lld is outside axis %d of size %lld", index, axis, size);
}

struct AccessHistory { ThreadState writer, first_reader, last_reader; };

// As CUDA specifies, only syncthreads and syncwarp order memory accesses; a shuffle does not.
inline bool is_concurrent(const ThreadState& earlier) {
    const ThreadState& now = emulator_state;
    if (earlier.block_epoch != now.block_epoch || earlier.rank == now.rank) return false;
    return earlier.rank / 32 != now.rank / 32 || earlier.warp_epoch == now.warp_epoch;
}

inline void check_race(const ThreadState& earlier, const char* access, int line) {
    if (is_concurrent(earlier))
        emulator_fail(line, "shared-memory race: no barrier follows the %s by thread %d", access, earlier.rank);
}

[[gnu::noinline]] inline void record_load(AccessHistory* history, int line) {
    check_race(history->writer, "store", line);
    if (!is_concurrent(history->first_reader)) history->first_reader = history->last_reader;
    history->last_reader = emulator_state;
}

[[gnu::noinline]] inline void record_store(AccessHistory* history, bool is_unchanged, int line) {
    if (is_unchanged && is_concurrent(history->writer)) return;  // several threads may set one flag
    check_race(history->writer, "store", line);
    check_race(history->first_reader, "load", line);
    check_race(history->last_reader, "load", line);
    history->writer = emulator_state;
}

template <class T> struct Reference {
    typename Storage<T>::type* element;
    AccessHistory* history;  // null in a local array
    int line;

    operator T() const {
        if (history) record_load(history, line);
        return *element;
    }
    void operator=(T value) const {
        if (history) record_store(history, value == T(*element), line);
        *element = value;
    }
    void operator=(const Reference& other) const { *this = T(other); }
    auto operator&() const { return element; }  // for atomics, which do not race
};

// Replaces T*, which points into a shared or a local array.
template <class T> struct Pointer {
    typename Storage<T>::type* elements;
    AccessHistory* histories;
    long long size, offset;

    Reference<T> operator[](Index i) const {
        long long index = offset + i.value;
        check_index(index, size, 0, i.line);
        return {elements + index, histories ? histories + index : nullptr, i.line};
    }
    Pointer operator+(long long n) const { return {elements, histories, size, offset + n}; }
    Pointer operator-(long long n) const { return *this + -n; }
    friend Pointer operator+(long long n, Pointer pointer) { return pointer + n; }
};

// Uninitialized memory is poisoned, as it is by `cupy.empty`.
template <class T> void poison(T* elements, long long n_bytes) {
    __builtin_memset(elements, __is_same(T, bool) ? 1 : 0x7B, n_bytes);
}

template <class T, int N> struct LocalArray {
    typename Storage<T>::type elements[N];

    Pointer<T> get_pointer() {
        poison(elements, sizeof elements);
        return {elements, nullptr, N, 0};
    }
};

template <class T, int N> struct SharedArray {
    typename Storage<T>::type elements[N];
    AccessHistory histories[N];
    unsigned long long block_serial;

    Pointer<T> get_pointer(long long size = N) {
        if (block_serial != emulator_state.block_serial) poison(elements, sizeof elements);
        block_serial = emulator_state.block_serial;
        return {elements, histories, size, 0};
    }
};
}

template <class T, int N, bool IsContiguous, bool Has32BitIndices> struct CArray {
    typedef typename emulator::Storage<T>::type Element;
    char* data;
    ptrdiff_t argument_index, sizes[N], byte_strides[N];

    const ptrdiff_t* shape() const { return sizes; }
    auto get_shape() const { return to_tuple<__integer_pack(N)...>(sizes); }
    auto get_strides() const { return to_tuple<__integer_pack(N)...>(byte_strides); }
    ptrdiff_t size() const {
        ptrdiff_t n_elements = 1;
        for (int k = 0; k < N; k++) n_elements *= sizes[k];
        return n_elements;
    }

    Element& operator[](emulator::Index i) const {
        if constexpr (N == 0) return get_element(data, i.line);
        else return get_element(data + get_offset(i.value, 0, i.line), i.line);
    }
    template <class... I> Element& _indexing(const std::tuple<I...>& index, int line = __builtin_LINE()) const {
        return get_element(get_address<0>(index, line), line);
    }
    template <int K, class Tuple> auto _slicing(const Tuple& index, Dim<K>, int line = __builtin_LINE()) const {
        CArray<T, N - K, IsContiguous, Has32BitIndices> view{get_address<0>(index, line), argument_index};
        for (int k = K; k < N; k++) view.sizes[k - K] = sizes[k], view.byte_strides[k - K] = byte_strides[k];
        return view;
    }
    auto _slicing(emulator::Index i) const { return _slicing(std::make_tuple(i.value), Dim<1>(), i.line); }

    template <int... K> static auto to_tuple(const ptrdiff_t* values) { return std::make_tuple(values[K]...); }
    Element& get_element(char* address, int line) const {
        if (__builtin_expect(emulator_access_totals != nullptr, 0))
            emulator_record_access(line, argument_index, address, sizeof(T));
        return *(Element*)address;
    }
    ptrdiff_t get_offset(long long i, int axis, int line) const {
        emulator::check_index(i, sizes[axis], axis, line);
        return i * byte_strides[axis];
    }
    template <int K, class... I> char* get_address(const std::tuple<I...>& index, int line) const {
        if constexpr (sizeof...(I) == 0) return data;
        else return get_address<K + 1>(index.tail, line) + get_offset(index.head, K, line);
    }
};
