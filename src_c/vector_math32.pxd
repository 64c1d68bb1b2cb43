# vector_math.pxd for single precision.

from simd32 cimport as_bits, fma, fnma, from_bits, splat, splat_bits, vec


cdef inline void exps(vec* x, int count, int power) noexcept nogil:
    cdef vec rounder = splat(<float>(12582912 + 127 + power))
    cdef vec[4] scales, higher
    cdef vec biased, n
    cdef int i
    for i in range(count):
        biased = fma(x[i], splat(1.442695), rounder)
        n = biased - rounder
        scales[i] = from_bits(as_bits(biased) << 23)
        x[i] = fnma(n, splat(-0.00021219444), fnma(n, splat(0.693359375), x[i]))
    for i in range(count):
        higher[i] = fma(x[i], splat(0.001392625), splat(0.008363233))
    for i in range(count):
        higher[i] = fma(x[i], fma(x[i], higher[i], splat(0.041666552)), splat(0.16666576))
    for i in range(count):
        higher[i] = fma(x[i], fma(x[i], higher[i], splat(0.5)), splat(1))
    for i in range(count):
        x[i] = fma(x[i], higher[i], splat(1)) * scales[i]


cdef inline vec log_normal_range(vec x) noexcept nogil:
    cdef vec low = splat(0.70710678)
    cdef vec moved = from_bits(as_bits(x) + (as_bits(splat(1)) - as_bits(low)))
    cdef vec n = from_bits((as_bits(moved) >> 23) | as_bits(splat(8388608))) - splat(8388608 + 127)
    cdef vec f = from_bits((as_bits(moved) & splat_bits(0x7FFFFF)) + as_bits(low)) - splat(1)
    cdef vec s = f / (f + splat(2))
    cdef vec s2 = s * s
    cdef vec fit = fma(s2, fma(s2, splat(0.29580986), splat(0.39988758)), splat(0.66666685))
    return fma(n, splat(0.69314718), fnma(s, fnma(s2, fit, f), f))
