// The widest instruction set that this CPU and its operating system can run.
#pragma once

#include "dispatch.h"

#if defined(_M_X64)
#include <intrin.h>
#endif

namespace simdlearn {

inline Isa best_isa() {
#if defined(_M_X64)
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    auto has = [](int bits, unsigned wanted) { return (unsigned(bits) & wanted) == wanted; };
    const unsigned fma_osxsave = 1u << 12 | 1u << 27, avx2_bmi2 = 1u << 5 | 1u << 8;
    const unsigned f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    if (!has(basic[2], fma_osxsave) || !has(extended[1], avx2_bmi2)) return Isa::baseline;
    const int saved_registers = int(_xgetbv(0));
    if (has(saved_registers, 0xe6) && has(extended[1], f_dq_bw_vl)) return Isa::avx512;
    return has(saved_registers, 0x06) ? Isa::avx2 : Isa::baseline;
#elif defined(__x86_64__)
    if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
          __builtin_cpu_supports("bmi2")))
        return Isa::baseline;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return avx512 ? Isa::avx512 : Isa::avx2;
#else
    return Isa::baseline;
#endif
}

}  // namespace simdlearn
