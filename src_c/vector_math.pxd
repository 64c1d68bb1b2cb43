# Elementary functions on the ranges that probabilities need, shorter than xsimd's general ones.

from simd cimport as_bits, drop, fma, fnma, from_bits, splat, splat_bits, vec


cdef inline void exps_reduced(vec* r, int count) noexcept nogil:
    """Replace up to four vectors of |r| <= log(2) / 2 with exp(r), interleaving their steps.

    The polynomial is a Chebyshev fit of (exp(r) - 1 - r) / r^2, degree 9.
    """
    # Even and odd powers form two chains, which halves the latency.
    cdef vec r2[4]
    cdef vec odd[4]
    cdef vec even[4]
    cdef int i
    for i in range(count):
        r2[i] = r[i] * r[i]
    for i in range(count):
        odd[i] = fma(r2[i], splat(2.510038549551032e-08), splat(2.7557268459997064e-06))
        even[i] = fma(r2[i], splat(2.7620088445409746e-07), splat(2.4801521295954376e-05))
    for i in range(count):
        odd[i] = fma(r2[i], odd[i], splat(0.00019841269863053618))
        even[i] = fma(r2[i], even[i], splat(0.0013888888917213717))
    for i in range(count):
        odd[i] = fma(r2[i], odd[i], splat(0.008333333333330062))
        even[i] = fma(r2[i], even[i], splat(0.04166666666662413))
    for i in range(count):
        odd[i] = fma(r2[i], odd[i], splat(0.16666666666666669))
        even[i] = fma(r2[i], even[i], splat(0.5000000000000001))
    for i in range(count):
        r[i] = fma(r2[i], fma(r[i], odd[i], even[i]), r[i]) + splat(1.0)


cdef inline vec exp_reduced(vec r) noexcept nogil:
    exps_reduced(&r, 1)
    return r


cdef inline vec reduce_exponent(vec x, int power, vec* scale) noexcept nogil:
    """The small r, and the power of two, for which exp(x) * 2^power = exp(r) * scale."""
    # Adding 1.5 * 2^52 rounds x / log(2) to an integer n, and leaves the exponent in the low bits.
    cdef vec rounder = splat(6755399441055744.0 + 1023.0 + power)
    cdef vec biased = fma(x, splat(1.4426950408889634), rounder)
    cdef vec n = biased - rounder
    scale[0] = from_bits(as_bits(biased) << 52)
    # log(2) in two parts, the first short enough that n times it is exact.
    return fnma(n, splat(1.9082149292705877e-10), fnma(n, splat(0.6931471803691238), x))


cdef inline vec exp_normal_range(vec x) noexcept nogil:
    """exp(x) for -708 <= x <= 709, where the result is a normal number. NaN stays NaN."""
    cdef vec scale
    cdef vec r = reduce_exponent(x, 0, &scale)
    return exp_reduced(r) * scale


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    """exp(x) for x <= 0, and exactly 0 below -708, so no slow subnormal arises. NaN stays NaN."""
    return drop(x < splat(-708.0), exp_normal_range(x))


cdef inline vec log_normal_range(vec x) noexcept nogil:
    """log(x) for a positive, normal, finite x. Anything else, NaN too, gives a finite number."""
    # x = 2^n (1 + f), with 1 + f from sqrt(1 / 2) to sqrt(2).
    cdef vec low = splat(0.7071067811865476)
    cdef vec moved = from_bits(as_bits(x) + (as_bits(splat(1.0)) - as_bits(low)))
    cdef vec n = from_bits((as_bits(moved) >> 52) | as_bits(splat(4503599627370496.0)))
    n = n - splat(4503599627370496.0 + 1023.0)
    cdef vec f = from_bits((as_bits(moved) & splat_bits(0xFFFFFFFFFFFFF)) + as_bits(low))
    f = f - splat(1.0)
    # log(1 + f) = 2 atanh(s) = f - s (f - s^2 P(s^2)), with P a Chebyshev fit of degree 6.
    cdef vec s = f / (f + splat(2.0))
    cdef vec s2 = s * s
    cdef vec s4 = s2 * s2
    cdef vec even = fma(s4, splat(0.14617807153417325), splat(0.1818289243253687))
    cdef vec odd = fma(s4, splat(0.15331611722055008), splat(0.22222211089379496))
    even = fma(s4, fma(s4, even, splat(0.28571428626253836)), splat(0.666666666666667))
    odd = fma(s4, odd, splat(0.3999999999989889))
    return fma(n, splat(0.6931471805599453), fnma(s, fnma(s2, fma(s2, odd, even), f), f))
