/* Sixteen messages at once, one in each 32-bit lane of an AVX-512 register. */
#include "core/cpu/x86.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "core/cpu/constants.h"

#define TARGET __attribute__((target("avx512f,avx512bw")))
#define INLINE static inline __attribute__((always_inline)) TARGET

enum {
    LANES = 16
};

/* The compiler makes rotations and three-input logic out of the plain operators. */
typedef uint32_t words __attribute__((vector_size(64)));

static const uint32_t constants[64] = {CS_SHA256_CONSTANTS};

INLINE words rotate(words value, int bits)
{
    return value >> bits | value << (32 - bits);
}

INLINE __m512i swap_bytes(__m512i value)
{
    return _mm512_shuffle_epi8(value,
                               _mm512_set4_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203));
}

/* Each pass moves one bit of the row number into the column number, and one back. */
INLINE void transpose(__m512i rows[LANES])
{
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));

#pragma GCC unroll 4
    for (int pass = 0; pass < 4; pass++) {
        __m512i next[LANES];
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES / 2; i++) {
            next[2 * i] = _mm512_permutex2var_epi32(rows[i], low, rows[i + 8]);
            next[2 * i + 1] = _mm512_permutex2var_epi32(rows[i], high, rows[i + 8]);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++)
            rows[i] = next[i];
    }
}

INLINE words next_word(const __m512i schedule[16], unsigned round)
{
    words early = (words)schedule[(round - 15) % 16], late = (words)schedule[(round - 2) % 16];

    return (words)schedule[round % 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
           (words)schedule[(round - 7) % 16] + (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
}

/* Keeps the compiler from re-ordering a sum, which would lengthen the chain from round to round. */
INLINE words settled(words value)
{
    __asm__("" : "+v"(value));
    return value;
}

INLINE void compress(__m512i state[8], __m512i schedule[16], __mmask16 active)
{
    words a = (words)state[0], b = (words)state[1], c = (words)state[2], d = (words)state[3];
    words e = (words)state[4], f = (words)state[5], g = (words)state[6], h = (words)state[7];

#pragma GCC unroll 64
    for (unsigned i = 0; i < 64; i++) {
        if (i >= 16)
            schedule[i % 16] = (__m512i)next_word(schedule, i);
        words choice = (words)_mm512_ternarylogic_epi32((__m512i)e, (__m512i)f, (__m512i)g, 0xca);
        words majority = (words)_mm512_ternarylogic_epi32((__m512i)a, (__m512i)b, (__m512i)c, 0xe8);
        words early = settled(settled(h + constants[i] + (words)schedule[i % 16]) + choice);
        words sum_e = rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25);
        words sum_a = rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22);
        h = g, g = f, f = e, e = settled(d + early) + sum_e;
        d = c, c = b, b = a, a = settled(early + sum_e) + settled(sum_a + majority);
    }
    const words result[8] = {a, b, c, d, e, f, g, h};
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        state[i] = _mm512_mask_add_epi32(state[i], active, state[i], (__m512i)result[i]);
}

TARGET void cs_avx512_run(const struct cs_lane_job *jobs, size_t count)
{
    __m512i state[LANES];
    size_t longest = 0;

    for (size_t i = 0; i < count; i++)
        longest = CS_MAX(longest, jobs[i].blocks);
    for (size_t i = 0; i < LANES; i++)
        state[i] = _mm512_set1_epi32((int)cs_sha256_initial[i % 8]);
    for (size_t block = 0; block < longest; block++) {
        __m512i schedule[LANES];
        __mmask16 active = 0;
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++) {
            bool busy = i < count && block < jobs[i].blocks;
            active |= (__mmask16)(busy << i);
            schedule[i] =
                swap_bytes(_mm512_loadu_si512(busy ? cs_lane_block(&jobs[i], block) : jobs->edges));
        }
        transpose(schedule);
        compress(state, schedule, active);
    }
    transpose(state);
    for (size_t i = 0; i < count; i++)
        _mm256_storeu_si256((__m256i *)jobs[i].out, _mm512_castsi512_si256(swap_bytes(state[i])));
    cs_wipe(state, sizeof state);
}
#endif
