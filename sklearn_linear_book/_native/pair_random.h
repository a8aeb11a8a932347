/* Knuth's linear congruential generator, which is random enough to order a sweep. */
#include <stddef.h>
#include <stdint.h>

/* A number from 0 to n - 1. The high bits of the state are the random ones. */
static inline ptrdiff_t random_below(uint64_t *state, ptrdiff_t n) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (ptrdiff_t)(((*state >> 32) * (uint64_t)n) >> 32);
}
