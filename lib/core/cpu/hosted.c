#define OPENSSL_SUPPRESS_DEPRECATED /* EVP cannot start from a given state */
#include "core/cpu/hosted.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "core/cpu/x86.h"

static enum cs_hash_path chosen;

#ifdef __x86_64__
#include <cpuid.h>

/* Sixteen lanes cost about what six blocks do in SHA-NI, however few of them are full. */
enum {
    WIDE_LANES_MIN = 7
};

static enum cs_hash_path best_path(void)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_SHA))
        return CS_HASH_OPENSSL;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512bw") ? CS_HASH_AVX512 : CS_HASH_SHA_NI;
}

static void prepare(struct cs_lane_job *lane, const struct cs_hash_job *job)
{
    size_t size = job->prefix_size + job->size;

    /* In parts, which the compiler turns into plain stores. */
    for (size_t i = 0; i < sizeof lane->edges; i += CS_HASH_BLOCK)
        cs_wipe(lane->edges + i, CS_HASH_BLOCK);
    uint8_t *at = cs_put(lane->edges, job->prefix, job->prefix_size);
    lane->out = job->out;
    lane->blocks = (size + 8) / CS_HASH_BLOCK + 1;
    lane->middle_blocks = size < (size_t)2 * CS_HASH_BLOCK ? 0 : size / CS_HASH_BLOCK - 1;
    if (lane->middle_blocks) {
        size_t first = CS_HASH_BLOCK - job->prefix_size, last = size % CS_HASH_BLOCK;
        lane->middle = job->data + first;
        at = cs_put(cs_put(at, job->data, first), job->data + job->size - last, last);
    } else {
        at = cs_put(at, job->data, job->size);
    }
    *at = 0x80;
    uint64_t bits = __builtin_bswap64((uint64_t)size * 8);
    memcpy(lane->edges + (lane->blocks - lane->middle_blocks) * CS_HASH_BLOCK - 8, &bits, 8);
}

static void run_in_lanes(const struct cs_hash_job *jobs, size_t count)
{
    struct cs_lane_job lanes[CS_HASH_BATCH];

    for (size_t done = 0; done < count; done += CS_HASH_BATCH) {
        size_t batch = CS_MIN(count - done, CS_HASH_BATCH), total = 0, longest = 0;
        /* All copies first: a block that is read straight after it was pieced together stalls. */
        for (size_t i = 0; i < batch; i++) {
            prepare(&lanes[i], &jobs[done + i]);
            total += lanes[i].blocks;
            longest = CS_MAX(longest, lanes[i].blocks);
        }
        if (chosen == CS_HASH_AVX512 && total >= WIDE_LANES_MIN * longest)
            cs_avx512_run(lanes, batch);
        else
            cs_shani_run(lanes, batch);
    }
    explicit_bzero(lanes, CS_MIN(count, CS_HASH_BATCH) * sizeof *lanes);
}
#else
static enum cs_hash_path best_path(void)
{
    return CS_HASH_OPENSSL;
}
#endif

enum cs_hash_path cs_hash_path(void)
{
    return chosen;
}

const char *cs_hash_path_name(enum cs_hash_path path)
{
    return (const char *[]){"openssl", "sha-ni", "avx512"}[path];
}

void cs_hash_set_path(enum cs_hash_path path)
{
    static int best = -1; /* asking the CPU is slow in a virtual machine */

    if (best < 0)
        best = (int)best_path();
    chosen = CS_MIN((int)path, best);
}

__attribute__((constructor)) static void choose(void)
{
    const char *wanted = secure_getenv("CASTSIGN_HASH");
    enum cs_hash_path path = CS_HASH_OPENSSL;

    while (path < CS_HASH_AVX512 && !(wanted && strcmp(wanted, cs_hash_path_name(path)) == 0))
        path++;
    cs_hash_set_path(path);
}

void cs_sha256_compress(uint32_t state[8], const uint8_t *blocks, size_t count)
{
#ifdef __x86_64__
    if (chosen != CS_HASH_OPENSSL) {
        cs_shani_compress(state, blocks, count);
        return;
    }
#endif
    SHA256_CTX context = {0};
    memcpy(context.h, state, sizeof context.h);
    SHA256_Update(&context, blocks, count * CS_HASH_BLOCK);
    memcpy(state, context.h, sizeof context.h);
    cs_wipe(context.h, sizeof context.h);
}

void cs_hash_many(const struct cs_hash_job *jobs, size_t count)
{
#ifdef __x86_64__
    if (chosen != CS_HASH_OPENSSL) {
        run_in_lanes(jobs, count);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++)
        cs_hash_job_run(&jobs[i]);
}
