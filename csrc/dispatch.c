/* Finds the kernel tables that this machine can run. Compiled for the baseline CPU. */
#include "dissim.h"

#if defined DISSIM_HAS_avx2 || defined DISSIM_HAS_avx512
#include "simd/x86_cpu.h"
#endif

extern const dissim_kernels dissim_table_avx512_f32, dissim_table_avx512_f64;
extern const dissim_kernels dissim_table_avx2_f32, dissim_table_avx2_f64;
extern const dissim_kernels dissim_table_neon_f32, dissim_table_neon_f64;
extern const dissim_kernels dissim_table_portable_f32, dissim_table_portable_f64;

#define ISA(name) (dissim_isa){#name, &dissim_table_##name##_f32, &dissim_table_##name##_f64}

int dissim_usable_isas(dissim_isa found[DISSIM_MAX_ISAS]) {
    int count = 0;
#ifdef DISSIM_HAS_avx512
    if (can_run_avx512()) found[count++] = ISA(avx512);
#endif
#ifdef DISSIM_HAS_avx2
    if (can_run_avx2()) found[count++] = ISA(avx2);
#endif
#ifdef DISSIM_HAS_neon
    found[count++] = ISA(neon); /* part of every 64-bit Arm ABI */
#endif
    found[count++] = ISA(portable);
    return count;
}
