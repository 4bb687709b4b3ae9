/* SHA-256 in x86 vector lanes. hosted.c chooses among these by what the CPU has. */
#ifndef CS_CORE_CPU_X86_H
#define CS_CORE_CPU_X86_H

#include "core/hash.h"

/* A job as whole blocks: the first and the last ones are copies, and the middle stays in place. */
struct cs_lane_job {
    uint8_t edges[3 * CS_HASH_BLOCK];
    const uint8_t *middle;
    size_t middle_blocks, blocks;
    uint8_t *out;
};

static inline const uint8_t *cs_lane_block(const struct cs_lane_job *job, size_t index)
{
    if (index - 1 < job->middle_blocks)
        return job->middle + (index - 1) * CS_HASH_BLOCK;
    return job->edges + (index ? index - job->middle_blocks : 0) * CS_HASH_BLOCK;
}

void cs_shani_compress(uint32_t state[8], const uint8_t *blocks, size_t count);
/* Two at a time. */
void cs_shani_run(const struct cs_lane_job *jobs, size_t count);
/* Up to sixteen at once, in the time of the longest. */
void cs_avx512_run(const struct cs_lane_job *jobs, size_t count);

#endif
