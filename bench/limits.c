/* Two loops that do nothing but what bounds a kernel: multiply-adds, and reading memory.
 * Built for the machine at hand, at the widest vectors it has. */
#include <stdint.h>
#include <string.h>

#if defined __AVX512F__
#define BYTES 64
#elif defined __AVX__
#define BYTES 32
#else
#define BYTES 16
#endif
#ifdef __aarch64__
#define CHAINS 24
#else
#define CHAINS 12
#endif

typedef double doubles __attribute__((vector_size(BYTES)));
typedef uint64_t words __attribute__((vector_size(BYTES)));

/* About `count` multiply-adds in float64, in enough independent chains to fill every pipe. */
double multiply_add(int64_t count, double factor) {
    doubles sums[CHAINS], step = factor - (doubles){0};
    for (int c = 0; c < CHAINS; c++) sums[c] = step + c;
    for (int64_t done = 0; done < count; done += CHAINS * BYTES / 8)
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * step + step;
    for (int c = 1; c < CHAINS; c++) sums[0] += sums[c];
    double total = 0;
    for (int lane = 0; lane < BYTES / 8; lane++) total += sums[0][lane];
    return total;
}

/* Reads four streams at once, which keeps more cache misses in flight than one does. */
uint64_t read_all(const char *memory, int64_t bytes) {
    words seen = {0}, next;
    int64_t quarter = bytes / 4;
    for (int64_t at = 0; at + BYTES <= quarter; at += BYTES)
        for (int stream = 0; stream < 4; stream++) {
            memcpy(&next, memory + stream * quarter + at, BYTES);
            seen |= next;
        }
    uint64_t total = 0;
    for (int lane = 0; lane < BYTES / 8; lane++) total |= seen[lane];
    return total;
}
