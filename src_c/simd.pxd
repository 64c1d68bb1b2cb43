# Vectors of LANES doubles: 2 at baseline, 4 with AVX2, 8 with AVX-512.
#
# `maximum` and `minimum` treat NaN differently on each instruction set: never rely on them for it.

from libc.stdint cimport uint64_t


cdef extern from "simd.h" namespace "simd" nogil:
    const Py_ssize_t LANES

    cdef cppclass mask:
        mask operator&(mask)
        mask operator|(mask)
        mask operator~()

    cdef cppclass vec:
        vec operator+(vec)
        vec operator-(vec)
        vec operator*(vec)
        vec operator/(vec)
        vec operator-()
        mask operator<(vec)
        mask operator<=(vec)
        mask operator>(vec)
        mask operator>=(vec)
        mask operator==(vec)
        mask operator!=(vec)

    cdef cppclass bits:
        bits operator+(bits)
        bits operator-(bits)
        bits operator&(bits)
        bits operator|(bits)
        bits operator<<(int)
        bits operator>>(int)

    vec splat "simd::vec"(double)
    bits splat_bits "simd::bits"(uint64_t)
    vec load(const double*)
    void store(double*, vec)
    bits as_bits(vec)
    vec from_bits(bits)
    vec keep(mask, vec)
    vec drop(mask, vec)
    vec vector_log(vec)
    vec in_register(vec)
    void prefetch(const void*)
    void transpose_4x4(const double*, Py_ssize_t, double*, Py_ssize_t)
    void transpose_8x4(const double*, Py_ssize_t, double*, Py_ssize_t)
    vec look_up(const double*, bits)


cdef extern from "simd.h" namespace "xsimd" nogil:
    vec fma(vec, vec, vec)                      # a * b + c
    vec fnma(vec, vec, vec)                     # c - a * b
    vec maximum "xsimd::max"(vec, vec)
    vec minimum "xsimd::min"(vec, vec)
    vec absolute "xsimd::abs"(vec)
    vec square_root "xsimd::sqrt"(vec)
    vec round_down "xsimd::floor"(vec)
    vec vector_exp "xsimd::exp"(vec)
    vec vector_log1p "xsimd::log1p"(vec)
    vec select(mask, vec, vec)
    bint any_lane "xsimd::any"(mask)
    bint all_lanes "xsimd::all"(mask)
    double sum_lanes "xsimd::reduce_add"(vec)
    vec sums_of_each "xsimd::haddp"(const vec*)  # LANES vectors, to a lane each
    double max_lane "xsimd::reduce_max"(vec)
