/* SHA-256 on a machine with an operating system: our own lanes, or else OpenSSL. */
#define OPENSSL_SUPPRESS_DEPRECATED /* EVP cannot start from a given state */
#include <openssl/sha.h>
#include <stdlib.h>

#include "core/cpu/shani.h"

static void plain_compress(uint32_t state[8], const uint8_t *blocks, size_t count)
{
    SHA256_CTX context = {0};

    memcpy(context.h, state, sizeof context.h);
    SHA256_Update(&context, blocks, count * CS_HASH_BLOCK);
    memcpy(state, context.h, sizeof context.h);
    cs_wipe(context.h, sizeof context.h);
}

static void plain_many(const struct cs_hash_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cs_hash_job_run(&jobs[i]);
}

static void (*compress)(uint32_t[8], const uint8_t *, size_t) = plain_compress;
static void (*many)(const struct cs_hash_job *, size_t) = plain_many;

#ifdef __x86_64__
#include <cpuid.h>

__attribute__((constructor)) static void choose(void)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

    if (!secure_getenv("CASTSIGN_PLAIN_HASH") && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
        (ebx & bit_SHA)) {
        compress = cs_shani_compress;
        many = cs_shani_many;
    }
}
#endif

bool cs_hash_is_tuned(void)
{
    return many != plain_many;
}

void cs_sha256_compress(uint32_t state[8], const uint8_t *blocks, size_t count)
{
    compress(state, blocks, count);
}

void cs_hash_many(const struct cs_hash_job *jobs, size_t count)
{
    many(jobs, count);
}
