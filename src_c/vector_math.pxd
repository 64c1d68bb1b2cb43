# Elementary functions on the ranges that probabilities need, shorter than xsimd's general ones.

from simd cimport LANES, as_bits, drop, fma, fnma, from_bits, look_up, splat, splat_bits, vec

cdef extern from * nogil:
    """
    static const double SIXTEENTH_ROOTS[16] = {  // 2^(j / 16)
        1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927,
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
    };
    """
    const double* SIXTEENTH_ROOTS


cdef inline void exps(vec* x, int count, int power) noexcept nogil:
    """Replace up to four vectors with exp(x) * 2^power, where that is a normal number.

    NaN stays NaN. The vectors' steps are interleaved, to hide their latency.
    """
    # exp(x) = 2^n exp(r). Adding `rounder` rounds x / log(2) to n, and leaves n in the low bits.
    # Where a vector can look up 16 numbers at once, n is in sixteenths and r is that much smaller.
    cdef vec rounder = splat(6755399441055744.0 / 16 + power if LANES == 8 else
                             6755399441055744.0 + 1023 + power)
    cdef vec[4] scales
    cdef vec biased, n
    cdef int i
    for i in range(count):
        biased = fma(x[i], splat(1.4426950408889634), rounder)
        n = biased - rounder
        if LANES == 8:
            scales[i] = look_up(SIXTEENTH_ROOTS, as_bits(biased))
            scales[i] = from_bits(as_bits(scales[i]) + (as_bits(biased) >> 4 << 52))
        else:
            scales[i] = from_bits(as_bits(biased) << 52)
        # log(2) in two parts, the first short enough that n times it is exact.
        x[i] = fnma(n, splat(1.9082149292705877e-10), fnma(n, splat(0.6931471803691238), x[i]))
    if LANES == 8:
        short_series(x, count)
    else:
        long_series(x, count)
    for i in range(count):
        x[i] = fma(scales[i], x[i], scales[i]) if LANES == 8 else (x[i] + splat(1.0)) * scales[i]


cdef inline void short_series(vec* r, int count) noexcept nogil:
    """exp(r) - 1 for |r| <= log(2) / 32, by a minimax fit."""
    cdef vec[4] higher
    cdef int i
    for i in range(count):
        higher[i] = fma(r[i], splat(0.0013889129314090516), splat(0.008333472204988621))
    for i in range(count):
        higher[i] = fma(r[i], higher[i], splat(0.04166666665963787))
    for i in range(count):
        higher[i] = fma(r[i], higher[i], splat(0.1666666666440865))
    for i in range(count):
        higher[i] = fma(r[i], higher[i], splat(0.5000000000000006))
    for i in range(count):
        r[i] = fma(r[i] * r[i], higher[i], r[i])


cdef inline void long_series(vec* r, int count) noexcept nogil:
    """exp(r) - 1 for |r| <= log(2) / 2, by a Chebyshev fit in two chains: even and odd powers."""
    cdef vec[4] r2, odd, even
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
        r[i] = fma(r2[i], fma(r[i], odd[i], even[i]), r[i])


cdef inline vec exp_normal_range(vec x) noexcept nogil:
    """exp(x) for -708 <= x <= 709. NaN stays NaN."""
    exps(&x, 1, 0)
    return x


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
