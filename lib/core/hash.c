#include "core/hash.h"

const uint32_t cs_sha256_initial[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                       0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

void cs_hash_init(struct cs_hash *hash)
{
    memcpy(hash->state, cs_sha256_initial, sizeof hash->state);
    hash->size = 0;
}

void cs_hash_begin(struct cs_hash *hash, uint8_t tag)
{
    cs_hash_init(hash);
    hash->block[0] = tag;
    hash->size = 1;
}

void cs_hash_add(struct cs_hash *hash, const void *data, size_t size)
{
    const uint8_t *at = data;
    size_t used = hash->size % CS_HASH_BLOCK;

    hash->size += size;
    if (used) {
        size_t part = CS_MIN(size, CS_HASH_BLOCK - used);
        cs_put(hash->block + used, at, part);
        if (used + part < CS_HASH_BLOCK)
            return;
        cs_sha256_compress(hash->state, hash->block, 1);
        at += part;
        size -= part;
    }
    if (size >= CS_HASH_BLOCK) {
        cs_sha256_compress(hash->state, at, size / CS_HASH_BLOCK);
        at += size - size % CS_HASH_BLOCK;
    }
    cs_put(hash->block, at, size % CS_HASH_BLOCK);
}

void cs_hash_end(uint8_t out[CS_HASH_SIZE], struct cs_hash *hash)
{
    size_t used = hash->size % CS_HASH_BLOCK;

    hash->block[used++] = 0x80;
    memset(hash->block + used, 0, CS_HASH_BLOCK - used);
    if (used > CS_HASH_BLOCK - 8) {
        cs_sha256_compress(hash->state, hash->block, 1);
        memset(hash->block, 0, CS_HASH_BLOCK);
    }
    cs_put32(hash->block + CS_HASH_BLOCK - 8, (uint32_t)(hash->size >> 15 >> 14));
    cs_put32(hash->block + CS_HASH_BLOCK - 4, (uint32_t)hash->size << 3);
    cs_sha256_compress(hash->state, hash->block, 1);
    for (size_t i = 0; i < 8; i++)
        cs_put32(out + 4 * i, hash->state[i]);
    cs_wipe(hash, sizeof *hash);
}

void cs_hash_tagged(uint8_t out[CS_HASH_SIZE], uint8_t tag, const void *data, size_t size)
{
    cs_hash_many(&(struct cs_hash_job){out, &tag, 1, data, size}, 1);
}

void cs_hash_job_run(const struct cs_hash_job *job)
{
    struct cs_hash hash;

    cs_hash_init(&hash);
    cs_hash_add(&hash, job->prefix, job->prefix_size);
    cs_hash_add(&hash, job->data, job->size);
    cs_hash_end(job->out, &hash);
}
