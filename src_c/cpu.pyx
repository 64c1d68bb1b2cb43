"""Which instruction sets this processor runs. Built for the baseline only."""

cdef extern from "simd.h":
    cdef cppclass Support "xsimd::detail::supported_arch":
        unsigned fma3_avx2, avx512f, avx512cd, avx512dq, avx512bw

    Support available_architectures "xsimd::available_architectures"()


def supported_levels():
    """Their names, narrowest first. xsimd asks the operating system as well as the processor."""
    cdef Support cpu = available_architectures()
    levels = ["baseline"]
    if cpu.fma3_avx2:
        levels.append("avx2")
        if cpu.avx512f and cpu.avx512cd and cpu.avx512dq and cpu.avx512bw:
            levels.append("avx512")
    return levels
