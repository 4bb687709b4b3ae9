/* The extended Feige-Fiat-Shamir scheme. docs/schemes.md is the specification, and has the names.
 *
 *   effs.c      the table row, and which parameters are allowed
 *   generate.c  new material      load.c    material into the structs below
 *   sign.c      constant-time     verify.c  one level a step */
#ifndef CS_SCHEME_EFFS_EFFS_H
#define CS_SCHEME_EFFS_EFFS_H

#include "scheme/effs/modular.h"
#include "scheme/key.h"

#define CS_EFFS_CHALLENGE_SIZE 16
#define CS_EFFS_CHALLENGE_BITS 128
#define CS_EFFS_LEVELS_MAX 4
#define CS_EFFS_SIZE_MAX (CS_EFFS_BITS_MAX / 8)
#define CS_EFFS_PUBLIC_HEAD 4

struct cs_effs_shape {
    unsigned bits; /* of n */
    unsigned k;    /* challenge bits per level; a multiple of 8 */
    unsigned t;    /* levels */
};

/* The signer's state modulo p, or modulo q. */
struct cs_effs_half {
    struct cs_prime prime;
    mp_limb_t *products; /* times R: see cs_effs_product */
};

/* One secret allocation. */
struct cs_effs_secret {
    struct cs_effs_half p, q;
    mp_limb_t q_inverse[CS_PRIME_LIMBS_MAX]; /* modulo p, times R */
    unsigned group;                          /* secrets per group */
    size_t half_limbs;                       /* of each half's products */
    mp_limb_t products[];
};

/* A key's `state`. */
struct cs_effs {
    struct cs_effs_shape shape;
    size_t size; /* of n, in bytes */
    mp_size_t limbs;
    mp_limb_t n[CS_EFFS_LIMBS_MAX], y_max[CS_EFFS_LIMBS_MAX];
    uint16_t v[CS_EFFS_CHALLENGE_BITS];
    struct cs_effs_secret *secret; /* NULL in a public key */
};

/* The product of a subset, not empty, of a group. The group's first secret is the highest bit. */
static inline mp_limb_t *cs_effs_product(const struct cs_effs_half *half, unsigned group_size,
                                         size_t group, unsigned subset)
{
    return half->products + (group * ((1U << group_size) - 1) + subset - 1) * half->prime.limbs;
}

/* Where y[level] lies in a signature; for level t, the signature's size. */
static inline size_t cs_effs_response_at(const struct cs_effs *effs, unsigned level)
{
    size_t head = effs->shape.t == 1 ? CS_EFFS_CHALLENGE_SIZE : effs->shape.t * CS_HASH_SIZE;

    return head + level * effs->size;
}

static inline bool cs_effs_group_allowed(unsigned group)
{
    return group == 1 || group == 4 || group == 8;
}

bool cs_effs_small_prime(unsigned number);

/* These two take any shape that fits the structs, however weak: effs.c guards them. */
int cs_effs_generate(struct cs_key *key, struct cs_effs_shape shape, unsigned group,
                     cs_random_fn *random, struct cs_error *error);
int cs_effs_load(struct cs_key *key, struct cs_effs_shape shape, struct cs_error *error);
void cs_effs_close(struct cs_key *key);

int cs_effs_sign(uint8_t *signature, struct cs_key *key, const uint8_t *message, size_t size,
                 cs_random_fn *random, struct cs_error *error);

void cs_effs_commitment(uint8_t a[CS_HASH_SIZE], const struct cs_effs *effs, unsigned level,
                        const mp_limb_t *x);
void cs_effs_challenge(uint8_t c[CS_EFFS_CHALLENGE_SIZE], const struct cs_key *key,
                       const uint8_t *commitments, const uint8_t *message, size_t size);
enum cs_step cs_effs_step(struct cs_check_state *check, unsigned bits);

#endif
