// The two x86 instructions that say what a processor, and its operating system, can run.
#pragma once

#if defined(_M_X64) && !defined(_M_ARM64EC)
#include <intrin.h>
inline void cpuid(unsigned leaf, unsigned* answer) { __cpuidex((int*)answer, leaf, 0); }
inline unsigned saved_registers() { return (unsigned)_xgetbv(0); }
#elif defined(__x86_64__)
#include <cpuid.h>
inline void cpuid(unsigned leaf, unsigned* answer) {
    __cpuid_count(leaf, 0, answer[0], answer[1], answer[2], answer[3]);
}
inline unsigned saved_registers() {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#else
inline void cpuid(unsigned, unsigned* answer) { answer[0] = answer[1] = answer[2] = answer[3] = 0; }
inline unsigned saved_registers() { return 0; }
#endif
