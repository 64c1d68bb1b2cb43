// simd.h for single precision.
#pragma once
#include "simd.h"

namespace simd32 {

using vec = xsimd::batch<float, simd::arch>;
using mask = xsimd::batch_bool<float, simd::arch>;
using bits = xsimd::batch<std::uint32_t, simd::arch>;

constexpr std::ptrdiff_t LANES = vec::size;

XSIMD_INLINE vec load(const float* source) { return vec::load_unaligned(source); }
XSIMD_INLINE void store(float* target, vec value) { value.store_unaligned(target); }

XSIMD_INLINE bits as_bits(vec value) { return xsimd::bitwise_cast<std::uint32_t>(value); }
XSIMD_INLINE vec from_bits(bits value) { return xsimd::bitwise_cast<float>(value); }

#if XSIMD_WITH_SSE2 && !XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
XSIMD_INLINE vec keep(mask where, vec value) { return vec(where.data) & value; }
XSIMD_INLINE vec drop(mask where, vec value) {
    return xsimd::bitwise_andnot(value, vec(where.data));
}
#else
XSIMD_INLINE vec keep(mask where, vec value) { return xsimd::select(where, value, vec(0.0f)); }
XSIMD_INLINE vec drop(mask where, vec value) { return xsimd::select(where, vec(0.0f), value); }
#endif

XSIMD_INLINE void transpose_4x4(const float* source, std::ptrdiff_t source_step, float* target,
                                std::ptrdiff_t target_step) {
#if XSIMD_WITH_SSE2
    __m128 rows[4];
    for (int i = 0; i < 4; i++) rows[i] = _mm_loadu_ps(source + i * source_step);
    _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
    for (int j = 0; j < 4; j++) _mm_storeu_ps(target + j * target_step, rows[j]);
#else
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) target[j * target_step + i] = source[i * source_step + j];
#endif
}

XSIMD_INLINE void transpose_8x4(const float* source, std::ptrdiff_t source_step, float* target,
                                std::ptrdiff_t target_step) {
    transpose_4x4(source, source_step, target, target_step);
    transpose_4x4(source + 4 * source_step, source_step, target + 4, target_step);
}

}  // namespace simd32
