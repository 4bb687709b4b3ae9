/* A SHA-256 round instruction must wait for the one before it, so one message leaves the unit half
 * idle. Two messages, interleaved, fill it. */
#include "core/cpu/x86.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "core/cpu/constants.h"

#define TARGET __attribute__((target("sha,sse4.1")))
#define INLINE static inline __attribute__((always_inline)) TARGET

static const uint32_t constants[64] __attribute__((aligned(16))) = {CS_SHA256_CONSTANTS};

/* The state, in the order that the instructions want. */
struct lane {
    __m128i abef, cdgh;
};

INLINE __m128i load(const void *at)
{
    return _mm_loadu_si128(at);
}

INLINE __m128i swap_bytes(__m128i words)
{
    return _mm_shuffle_epi8(words, _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203));
}

INLINE struct lane lane_from(const uint32_t state[8])
{
    __m128i dcba = _mm_shuffle_epi32(load(state), 0x1b);
    __m128i hgfe = _mm_shuffle_epi32(load(state + 4), 0x1b);

    return (struct lane){_mm_unpackhi_epi64(hgfe, dcba), _mm_unpacklo_epi64(hgfe, dcba)};
}

INLINE void lane_store(void *out, struct lane lane, bool big_endian)
{
    __m128i abcd = _mm_shuffle_epi32(_mm_unpackhi_epi64(lane.cdgh, lane.abef), 0x1b);
    __m128i efgh = _mm_shuffle_epi32(_mm_unpacklo_epi64(lane.cdgh, lane.abef), 0x1b);

    _mm_storeu_si128(out, big_endian ? swap_bytes(abcd) : abcd);
    _mm_storeu_si128((__m128i *)out + 1, big_endian ? swap_bytes(efgh) : efgh);
}

/* Rounds 4i to 4i + 3. `words` keeps the last sixteen words of the schedule. */
INLINE void four_rounds(struct lane *lane, __m128i words[4], const uint8_t *block, size_t i)
{
    __m128i *next = &words[i % 4];

    if (i < 4) {
        *next = swap_bytes(load(block + 16 * i));
    } else {
        __m128i last = words[(i + 3) % 4];
        __m128i sum = _mm_add_epi32(_mm_sha256msg1_epu32(*next, words[(i + 1) % 4]),
                                    _mm_alignr_epi8(last, words[(i + 2) % 4], 4));
        *next = _mm_sha256msg2_epu32(sum, last);
    }
    __m128i input = _mm_add_epi32(*next, load(constants + 4 * i));
    lane->cdgh = _mm_sha256rnds2_epu32(lane->cdgh, lane->abef, input);
    lane->abef = _mm_sha256rnds2_epu32(lane->abef, lane->cdgh, _mm_shuffle_epi32(input, 0x0e));
}

INLINE struct lane add(struct lane one, struct lane other)
{
    return (struct lane){_mm_add_epi32(one.abef, other.abef), _mm_add_epi32(one.cdgh, other.cdgh)};
}

INLINE void compress_one(struct lane *lane, const uint8_t *block)
{
    struct lane work = *lane;
    __m128i words[4];

#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        four_rounds(&work, words, block, i);
    *lane = add(*lane, work);
}

INLINE void compress_two(struct lane lanes[2], const uint8_t *first, const uint8_t *second)
{
    struct lane work[2] = {lanes[0], lanes[1]};
    __m128i words[2][4];

#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        four_rounds(&work[0], words[0], first, i);
        four_rounds(&work[1], words[1], second, i);
    }
    lanes[0] = add(lanes[0], work[0]);
    lanes[1] = add(lanes[1], work[1]);
}

TARGET void cs_shani_compress(uint32_t state[8], const uint8_t *blocks, size_t count)
{
    struct lane lane = lane_from(state);

    for (size_t i = 0; i < count; i++)
        compress_one(&lane, blocks + i * CS_HASH_BLOCK);
    lane_store(state, lane, false);
}

INLINE void finish(struct lane lane, const struct cs_lane_job *job, size_t done)
{
    for (; done < job->blocks; done++)
        compress_one(&lane, cs_lane_block(job, done));
    lane_store(job->out, lane, true);
}

TARGET void cs_shani_run(const struct cs_lane_job *jobs, size_t count)
{
    const struct lane start = lane_from(cs_sha256_initial);

    for (; count >= 2; jobs += 2, count -= 2) {
        struct lane lanes[2] = {start, start};
        size_t shared = CS_MIN(jobs[0].blocks, jobs[1].blocks);
        for (size_t i = 0; i < shared; i++)
            compress_two(lanes, cs_lane_block(&jobs[0], i), cs_lane_block(&jobs[1], i));
        finish(lanes[0], &jobs[0], shared);
        finish(lanes[1], &jobs[1], shared);
    }
    if (count)
        finish(start, jobs, 0);
}
#endif
