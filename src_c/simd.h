// The few things about xsimd's batches that Cython cannot say. The loops are in Cython.
#pragma once
#include <cstddef>
#include <cstdint>

#include <xsimd/xsimd.hpp>

namespace simd {

#if XSIMD_WITH_EMULATED
using arch = xsimd::emulated<512>;
#else
using arch = xsimd::default_arch;
#endif

using vec = xsimd::batch<double, arch>;
using mask = xsimd::batch_bool<double, arch>;
using bits = xsimd::batch<std::uint64_t, arch>;

constexpr std::ptrdiff_t LANES = vec::size;

XSIMD_INLINE vec load(const double* source) { return vec::load_unaligned(source); }
XSIMD_INLINE void store(double* target, vec value) { value.store_unaligned(target); }

XSIMD_INLINE bits as_bits(vec value) { return xsimd::bitwise_cast<std::uint64_t>(value); }
XSIMD_INLINE vec from_bits(bits value) { return xsimd::bitwise_cast<double>(value); }

// `value` where the mask holds and 0 elsewhere; then the reverse. Cheaper than a select.
XSIMD_INLINE vec keep(mask where, vec value) {
#if XSIMD_WITH_AVX512F || XSIMD_WITH_EMULATED
    return xsimd::select(where, value, vec(0.0));
#elif XSIMD_WITH_SSE2
    return vec(where.data) & value;  // xsimd's cast would test the mask a second time.
#else
    return xsimd::bitwise_cast(where) & value;
#endif
}

XSIMD_INLINE vec drop(mask where, vec value) {
#if XSIMD_WITH_AVX512F || XSIMD_WITH_EMULATED
    return xsimd::select(where, vec(0.0), value);
#elif XSIMD_WITH_SSE2
    return xsimd::bitwise_andnot(value, vec(where.data));
#else
    return xsimd::bitwise_andnot(value, xsimd::bitwise_cast(where));
#endif
}

// xsimd's own log is out by up to 37 on subnormal numbers, so those are first scaled by 2^54.
XSIMD_INLINE vec vector_log(vec value) {
    mask tiny = value < vec(0x1p-1022);
    vec scaled = xsimd::select(tiny, value * vec(0x1p54), value);
    return xsimd::log(scaled) - keep(tiny, vec(54 * 0.6931471805599453));
}

// Stops GCC from reading a value from memory again at each use.
XSIMD_INLINE vec in_register(vec value) {
#if defined(__GNUC__) && XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
    __asm__("" : "+v"(value.data));
#endif
    return value;
}

XSIMD_INLINE void prefetch(const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
#elif XSIMD_WITH_SSE2
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

// target[j * target_step + i] = source[i * source_step + j] for i and j below 4.
XSIMD_INLINE void transpose_4x4(const double* source, std::ptrdiff_t source_step, double* target,
                                std::ptrdiff_t target_step) {
#if XSIMD_WITH_AVX
    for (int j = 0; j < 4; j += 2) {
        const double* pair = source + j;
        __m256d even = _mm256_loadu2_m128d(pair + 2 * source_step, pair);
        __m256d odd = _mm256_loadu2_m128d(pair + 3 * source_step, pair + source_step);
        _mm256_storeu_pd(target + j * target_step, _mm256_unpacklo_pd(even, odd));
        _mm256_storeu_pd(target + (j + 1) * target_step, _mm256_unpackhi_pd(even, odd));
    }
#else
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) target[j * target_step + i] = source[i * source_step + j];
#endif
}

// The same for i below 8.
XSIMD_INLINE void transpose_8x4(const double* source, std::ptrdiff_t source_step, double* target,
                                std::ptrdiff_t target_step) {
#if XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
    __m512d rows[4];  // Rows 0 and 2, 1 and 3, 4 and 6, 5 and 7.
    for (int i = 0; i < 4; i++) {
        const double* row = source + (i + (i & 2)) * source_step;
        rows[i] = _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd(row)),
                                     _mm256_loadu_pd(row + 2 * source_step), 1);
    }
    for (int j = 0; j < 2; j++) {
        __m512d upper = j ? _mm512_unpackhi_pd(rows[0], rows[1]) : _mm512_unpacklo_pd(rows[0], rows[1]);
        __m512d lower = j ? _mm512_unpackhi_pd(rows[2], rows[3]) : _mm512_unpacklo_pd(rows[2], rows[3]);
        _mm512_storeu_pd(target + j * target_step, _mm512_shuffle_f64x2(upper, lower, 0x88));
        _mm512_storeu_pd(target + (j + 2) * target_step, _mm512_shuffle_f64x2(upper, lower, 0xdd));
    }
#else
    transpose_4x4(source, source_step, target, target_step);
    transpose_4x4(source + 4 * source_step, source_step, target + 4, target_step);
#endif
}

// table[index % 16] in each lane. It is one instruction with AVX-512, and slow without.
XSIMD_INLINE vec look_up(const double* table, bits index) {
#if XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
    return _mm512_permutex2var_pd(load(table), index, load(table + 8));
#else
    double found[LANES];
    for (int lane = 0; lane < LANES; lane++) found[lane] = table[index.get(lane) % 16];
    return load(found);
#endif
}

}  // namespace simd
