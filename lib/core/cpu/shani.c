/* A SHA-256 round instruction must wait for the one before it, so one message leaves the unit half
 * idle. Two messages, interleaved, fill it. */
#include "core/cpu/shani.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "core/cpu/constants.h"

#define TARGET __attribute__((target("sha,sse4.1")))
#define INLINE static inline __attribute__((always_inline)) TARGET

enum {
    BATCH = 8
};

static const uint32_t constants[64] __attribute__((aligned(16))) = {CS_SHA256_CONSTANTS};

/* The state, in the order that the instructions want. */
struct lane {
    __m128i abef, cdgh;
};

/* A job as whole blocks: the first and the last ones are copies, and the middle stays in place. */
struct message {
    uint8_t edges[3 * CS_HASH_BLOCK];
    const uint8_t *middle;
    size_t middle_blocks, blocks;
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

INLINE void clear(struct message *message)
{
#pragma GCC unroll 12
    for (size_t i = 0; i < sizeof message->edges; i += 16)
        _mm_storeu_si128((__m128i *)(message->edges + i), _mm_setzero_si128());
    __asm__ volatile("" : : "r"(message) : "memory");
}

/* `message` has been cleared. */
INLINE void prepare(struct message *message, const struct cs_hash_job *job)
{
    size_t size = job->prefix_size + job->size;
    uint8_t *at = cs_put(message->edges, job->prefix, job->prefix_size);

    message->blocks = (size + 8) / CS_HASH_BLOCK + 1;
    message->middle_blocks = size < (size_t)2 * CS_HASH_BLOCK ? 0 : size / CS_HASH_BLOCK - 1;
    if (message->middle_blocks) {
        size_t first = CS_HASH_BLOCK - job->prefix_size, last = size % CS_HASH_BLOCK;
        message->middle = job->data + first;
        at = cs_put(cs_put(at, job->data, first), job->data + job->size - last, last);
    } else {
        at = cs_put(at, job->data, job->size);
    }
    *at = 0x80;
    uint64_t bits = __builtin_bswap64((uint64_t)size * 8);
    memcpy(message->edges + (message->blocks - message->middle_blocks) * CS_HASH_BLOCK - 8, &bits,
           8);
}

INLINE const uint8_t *block_of(const struct message *message, size_t index)
{
    if (index - 1 < message->middle_blocks)
        return message->middle + (index - 1) * CS_HASH_BLOCK;
    return message->edges + (index ? index - message->middle_blocks : 0) * CS_HASH_BLOCK;
}

TARGET static void finish(uint8_t *out, struct lane lane, const struct message *message,
                          size_t done)
{
    for (; done < message->blocks; done++)
        compress_one(&lane, block_of(message, done));
    lane_store(out, lane, true);
}

TARGET void cs_shani_many(const struct cs_hash_job *jobs, size_t count)
{
    const struct lane start = lane_from(cs_sha256_initial);
    struct message messages[BATCH];

    for (size_t i = 0; i < CS_MIN(count, BATCH); i++)
        clear(&messages[i]);
    while (count) {
        size_t batch = CS_MIN(count, BATCH);
        /* All copies first: a block that is read straight after it was pieced together stalls. */
        for (size_t i = 0; i < batch; i++)
            prepare(&messages[i], &jobs[i]);
        for (size_t i = 0; i + 1 < batch; i += 2) {
            const struct message *pair = &messages[i];
            struct lane lanes[2] = {start, start};
            size_t shared = CS_MIN(pair[0].blocks, pair[1].blocks);
            for (size_t j = 0; j < shared; j++)
                compress_two(lanes, block_of(&pair[0], j), block_of(&pair[1], j));
            finish(jobs[i].out, lanes[0], &pair[0], shared);
            finish(jobs[i + 1].out, lanes[1], &pair[1], shared);
        }
        if (batch % 2)
            finish(jobs[batch - 1].out, start, &messages[batch - 1], 0);
        for (size_t i = 0; i < batch; i++)
            clear(&messages[i]); /* which also wipes any secret */
        jobs += batch;
        count -= batch;
    }
}
#endif
