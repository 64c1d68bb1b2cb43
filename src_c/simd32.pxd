# simd.pxd for single precision, under the same names: vectors of 4, 8 or 16 floats.

from libc.stdint cimport uint32_t


cdef extern from "simd32.h" namespace "simd32" nogil:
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
        mask operator<(vec)
        mask operator<=(vec)
        mask operator>(vec)
        mask operator>=(vec)
        mask operator==(vec)

    cdef cppclass bits:
        bits operator+(bits)
        bits operator-(bits)
        bits operator&(bits)
        bits operator|(bits)
        bits operator<<(int)
        bits operator>>(int)

    vec splat "simd32::vec"(float)
    bits splat_bits "simd32::bits"(uint32_t)
    vec load(const float*)
    void store(float*, vec)
    bits as_bits(vec)
    vec from_bits(bits)
    vec keep(mask, vec)
    vec drop(mask, vec)
    void transpose_4x4(const float*, Py_ssize_t, float*, Py_ssize_t)
    void transpose_8x4(const float*, Py_ssize_t, float*, Py_ssize_t)


cdef extern from "simd32.h" namespace "xsimd" nogil:
    vec fma(vec, vec, vec)                      # a * b + c
    vec fnma(vec, vec, vec)                     # c - a * b
    vec maximum "xsimd::max"(vec, vec)
    vec absolute "xsimd::abs"(vec)
    vec select(mask, vec, vec)
    bint any_lane "xsimd::any"(mask)
    float sum_lanes "xsimd::reduce_add"(vec)
    float max_lane "xsimd::reduce_max"(vec)
