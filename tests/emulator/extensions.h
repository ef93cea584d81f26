// Host versions of the functions that are defined in gpuoob/backends/cuda/intrinsics.py.
#pragma once

template <int N, class T, class Source, bool IsContiguous, bool Has32BitIndices>
void load_vector(
    emulator::Pointer<T> destination, const CArray<Source, 1, IsContiguous, Has32BitIndices>& source, emulator::Index i
) {
    constexpr int n_bytes = N * sizeof(T), alignment = n_bytes % 16 ? n_bytes & -n_bytes : 16;
    char* address = source.data + source.get_offset(i.value, 0, i.line);
    emulator::check_index(i.value + (n_bytes - 1) / sizeof(Source), source.sizes[0], 0, i.line);
    emulator::check_index(destination.offset, destination.size, 0, i.line);
    emulator::check_index(destination.offset + N - 1, destination.size, 0, i.line);
    if ((unsigned long long)address % alignment)
        emulator_fail(i.line, "the vector at index %lld is not aligned to %d bytes", i.value, alignment);
    // A wide vector takes several instructions, each of which is a request.
    for (int offset = 0; emulator_access_totals && offset < n_bytes; offset += alignment)
        emulator_record_access(i.line, source.argument_index, address + offset, alignment);
    __builtin_memcpy(destination.elements + destination.offset, address, n_bytes);
}

// rcp.approx.ftz.f64 reads and writes the high 32 bits only.
inline double approximate_reciprocal(double value) {
    auto truncate = [](double x) { return __longlong_as_double(__double_as_longlong(x) & ~0xffffffffll); };
    return truncate(1 / truncate(value));
}

inline unsigned add_byte_products(unsigned first, unsigned second, unsigned total) {
    for (int shift = 0; shift < 32; shift += 8) total += (first >> shift & 255) * (second >> shift & 255);
    return total;
}
