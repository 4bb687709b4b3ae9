/* SHA-256. The platform supplies the last two functions: see cpu/. */
#ifndef CS_CORE_HASH_H
#define CS_CORE_HASH_H

#include "core/bytes.h"
#include "core/tags.h"

#define CS_HASH_SIZE 32
#define CS_HASH_BLOCK 64
/* How many jobs are worth giving to cs_hash_many at once. */
#define CS_HASH_BATCH (__STDC_HOSTED__ ? 16U : 1U)

struct cs_hash {
    uint32_t state[8];
    size_t size; /* so a board hashes less than 64 KiB at once */
    uint8_t block[CS_HASH_BLOCK];
};

extern const uint32_t cs_sha256_initial[8];

void cs_hash_init(struct cs_hash *hash);
/* Init, then the tag byte. */
void cs_hash_begin(struct cs_hash *hash, uint8_t tag);
void cs_hash_add(struct cs_hash *hash, const void *data, size_t size);
/* Wipes `hash`. */
void cs_hash_end(uint8_t out[CS_HASH_SIZE], struct cs_hash *hash);
/* H(tag, data). */
void cs_hash_tagged(uint8_t out[CS_HASH_SIZE], uint8_t tag, const void *data, size_t size);

/* out = SHA-256(prefix, data). The prefix is shorter than a block. `out` may overlap the input of
 * its own job or an earlier one. */
struct cs_hash_job {
    uint8_t *out;
    const uint8_t *prefix;
    size_t prefix_size;
    const uint8_t *data;
    size_t size;
};

void cs_hash_job_run(const struct cs_hash_job *job);

/* As cs_hash_job_run on each. Neighbours of like size share the CPU's lanes. */
void cs_hash_many(const struct cs_hash_job *jobs, size_t count);
void cs_sha256_compress(uint32_t state[8], const uint8_t *blocks, size_t count);

#endif
