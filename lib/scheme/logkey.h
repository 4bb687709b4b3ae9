/* The key of a forward-secure log: the upper tree of CORE-MMM, and the seeds of all epochs.
 *
 * The public material is the root over 64 one-time Ed25519 keys. Key i comes from the seed of epoch
 * 2^i - 1, the first of lower tree i, and so is erased with it. The secret material starts with a
 * `cs_logkey`; what follows that, once the key is in use, belongs to log/signer.h. */
#ifndef CS_SCHEME_LOGKEY_H
#define CS_SCHEME_LOGKEY_H

#include "core/hases/seed_tree.h"
#include "scheme/scheme.h"

#define CS_LOGKEY_TREES 64
#define CS_LOGKEY_UPPER_DEPTH 6
#define CS_LOGKEY_SEED_DEPTH 63
#define CS_LOGKEY_EPOCHS ((uint64_t)1 << 61) /* keeps every epoch that is looked at in the tree */
#define CS_LOGKEY_SIZE                                                                             \
    (1 + 8 + CS_SEED_TREE_SIZE(CS_LOGKEY_SEED_DEPTH) + (size_t)CS_LOGKEY_TREES * CS_HASH_SIZE)

#define CS_ONCE_PUBLIC_SIZE 32
#define CS_ONCE_SIGNATURE_SIZE 64

struct cs_logkey {
    uint64_t next; /* the first epoch that has not begun */
    uint8_t seeds[CS_SEED_TREE_SIZE(CS_LOGKEY_SEED_DEPTH)];
    uint8_t upper[CS_LOGKEY_TREES * CS_HASH_SIZE]; /* the upper tree's leaves */
};

extern const struct cs_scheme cs_scheme_core;

bool cs_logkey_read(struct cs_logkey *key, struct cs_cursor *in);
uint8_t *cs_logkey_write(uint8_t *out, const struct cs_logkey *key);

/* The seed of an epoch that has not begun. */
void cs_logkey_peek(uint8_t seed[CS_SEED_SIZE], const struct cs_logkey *key, uint64_t epoch);
/* Moves the next epoch's seed out of the key. */
void cs_logkey_take(uint8_t seed[CS_SEED_SIZE], struct cs_logkey *key);

/* A one-time Ed25519 key, from its seed. It signs a tag and a hash. */
void cs_once_public_key(uint8_t public_key[CS_ONCE_PUBLIC_SIZE], const uint8_t seed[CS_SEED_SIZE]);
void cs_once_sign(uint8_t signature[CS_ONCE_SIGNATURE_SIZE], const uint8_t seed[CS_SEED_SIZE],
                  uint8_t tag, const uint8_t hash[CS_HASH_SIZE]);
bool cs_once_verify(const uint8_t signature[CS_ONCE_SIGNATURE_SIZE],
                    const uint8_t public_key[CS_ONCE_PUBLIC_SIZE], uint8_t tag,
                    const uint8_t hash[CS_HASH_SIZE]);

#endif
