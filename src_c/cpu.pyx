"""Which instruction sets this processor runs. Built for the baseline only.

xsimd 13.0's own check is not enough: it does not ask whether the operating system saves the wide
registers, nor about the other instructions that x86-64-v3 and v4 let a compiler use.
"""

cdef extern from "cpu.h":
    void cpuid(unsigned leaf, unsigned* answer)
    unsigned saved_registers()

cdef enum:
    EAX, EBX, ECX, EDX


cdef bint reports(unsigned leaf, int place, tuple bits):
    cdef unsigned[4] answer
    cpuid(leaf & 0x80000000U, answer)
    if answer[EAX] < leaf:
        return False
    cpuid(leaf, answer)
    for bit in bits:
        if not answer[place] >> bit & 1:
            return False
    return True


def supported_levels():
    """Their names, narrowest first."""
    if not (
        reports(1, ECX, (12, 22, 27, 28, 29))       # FMA, MOVBE, OSXSAVE, AVX, F16C
        and reports(7, EBX, (3, 5, 8))              # BMI1, AVX2, BMI2
        and reports(0x80000001U, ECX, (5,))         # LZCNT
        and saved_registers() & 0x06 == 0x06        # XMM, YMM
    ):
        return ["baseline"]
    if not (
        reports(7, EBX, (16, 17, 28, 30, 31))       # AVX-512 F, DQ, CD, BW, VL
        and saved_registers() & 0xE0 == 0xE0        # masks, and both parts of ZMM
    ):
        return ["baseline", "avx2"]
    return ["baseline", "avx2", "avx512"]
