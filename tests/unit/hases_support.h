/* What the tests of HASES share. */
#ifndef CS_TEST_HASES_SUPPORT_H
#define CS_TEST_HASES_SUPPORT_H

#include "scheme/hases/device.h"
#include "scheme/hases/fleet.h"
#include "support.h"

static inline struct cs_hases_id test_device_id(uint8_t scheme, uint8_t depth, const char *name)
{
    struct cs_hases_id id = {.scheme = scheme, .depth = depth, .device.generation = 1};

    memcpy(id.device.name, name, strlen(name));
    return id;
}

static inline int test_renew_in_memory(struct cs_key *key, struct cs_error *error)
{
    return key->scheme->lease(key, 8, error);
}

static inline struct cs_key *test_device(const struct cs_key *master, uint8_t scheme, uint8_t depth,
                                         const char *name)
{
    struct cs_hases_id id = test_device_id(scheme, depth, name);
    struct cs_key *key = cs_device_key_issue(master, &id, NULL);

    assert_non_null(key);
    key->renew = test_renew_in_memory;
    return key;
}

/* The seed `levels` steps below the root, on the way to an epoch. */
static inline void test_ancestor(uint8_t seed[CS_SEED_SIZE], const uint8_t root[CS_SEED_SIZE],
                                 unsigned depth, uint64_t epoch, unsigned levels)
{
    memcpy(seed, root, CS_SEED_SIZE);
    for (unsigned i = 1; i <= levels; i++) {
        struct cs_hash_job job = cs_seed_child_job(seed, seed, epoch >> (depth - i) & 1);
        cs_hash_job_run(&job);
    }
}

static inline uint64_t test_epoch_of(const uint8_t *signature)
{
    return cs_hases_epoch_read(&(struct cs_cursor){signature + 1, CS_HASES_EPOCH_SIZE, false});
}

#endif
