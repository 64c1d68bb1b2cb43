# vector_math.pxd for single precision.

from simd32 cimport as_bits, fma, fnma, from_bits, splat, vec


cdef inline vec exp_reduced(vec r) noexcept nogil:
    """exp(r) for |r| <= log(2) / 2: a Chebyshev fit of (exp(r) - 1 - r) / r^2, degree 4."""
    cdef vec r2 = r * r
    cdef vec odd = fma(r2, splat(<float>0.008363233), splat(<float>0.16666576))
    cdef vec even = fma(r2, splat(<float>0.001392625), splat(<float>0.041666552))
    even = fma(r2, even, splat(<float>0.5))
    return fma(r2, fma(r, odd, even), r) + splat(<float>1.0)


cdef inline vec exp_scaled(vec x, int power) noexcept nogil:
    """exp(x) * 2^power, where that is a normal number. NaN stays NaN."""
    cdef vec rounder = splat(<float>(12582912.0 + 127.0 + power))
    cdef vec biased = fma(x, splat(<float>1.442695), rounder)
    cdef vec n = biased - rounder
    cdef vec r = fnma(n, splat(<float>-0.00021219444), fnma(n, splat(<float>0.693359375), x))
    return exp_reduced(r) * from_bits(as_bits(biased) << 23)
