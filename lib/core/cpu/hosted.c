/* SHA-256 on a machine with an operating system. */
#define OPENSSL_SUPPRESS_DEPRECATED /* EVP cannot start from a given state */
#include <openssl/sha.h>

#include "core/hash.h"

void cs_sha256_compress(uint32_t state[8], const uint8_t *blocks, size_t count)
{
    SHA256_CTX context = {0};

    memcpy(context.h, state, sizeof context.h);
    SHA256_Update(&context, blocks, count * CS_HASH_BLOCK);
    memcpy(state, context.h, sizeof context.h);
    cs_wipe(context.h, sizeof context.h);
}

void cs_hash_many(const struct cs_hash_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cs_hash_job_run(&jobs[i]);
}
