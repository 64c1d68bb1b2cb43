# Elementary functions on the ranges that probabilities need, shorter than xsimd's general ones.

from simd cimport as_bits, drop, fma, fnma, from_bits, splat, vec


cdef inline vec exp_reduced(vec r) noexcept nogil:
    """exp(r) for |r| <= log(2) / 2: a Chebyshev fit of (exp(r) - 1 - r) / r^2, degree 9."""
    cdef vec r2 = r * r
    # Even and odd powers form two chains, which halves the latency.
    cdef vec odd = fma(r2, splat(2.510038549551032e-08), splat(2.7557268459997064e-06))
    cdef vec even = fma(r2, splat(2.7620088445409746e-07), splat(2.4801521295954376e-05))
    odd = fma(r2, odd, splat(0.00019841269863053618))
    even = fma(r2, even, splat(0.0013888888917213717))
    odd = fma(r2, odd, splat(0.008333333333330062))
    even = fma(r2, even, splat(0.04166666666662413))
    odd = fma(r2, odd, splat(0.16666666666666669))
    even = fma(r2, even, splat(0.5000000000000001))
    return fma(r2, fma(r, odd, even), r) + splat(1.0)


cdef inline vec exp_scaled(vec x, int power) noexcept nogil:
    """exp(x) * 2^power, where that is a normal number. NaN stays NaN."""
    # Adding 1.5 * 2^52 rounds x / log(2) to an integer n, and leaves the exponent in the low bits.
    cdef vec rounder = splat(6755399441055744.0 + 1023.0 + power)
    cdef vec biased = fma(x, splat(1.4426950408889634), rounder)
    cdef vec n = biased - rounder
    # log(2) in two parts, the first short enough that n times it is exact.
    cdef vec r = fnma(n, splat(1.9082149292705877e-10), fnma(n, splat(0.6931471803691238), x))
    return exp_reduced(r) * from_bits(as_bits(biased) << 52)


cdef inline vec exp_normal_range(vec x) noexcept nogil:
    """exp(x) for -708 <= x <= 709, where the result is a normal number. NaN stays NaN."""
    return exp_scaled(x, 0)


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    """exp(x) for x <= 0, and exactly 0 below -708, so no slow subnormal arises. NaN stays NaN."""
    return drop(x < splat(-708.0), exp_normal_range(x))
