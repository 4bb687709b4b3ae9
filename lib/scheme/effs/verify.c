/* eFFS verification, a level at a time. Everything here is public. */
#include "core/tags.h"
#include "scheme/effs/effs.h"

enum {
    V_BITS = 16,
    FACTOR_LIMBS_MAX = CS_EFFS_CHALLENGE_BITS * V_BITS / GMP_LIMB_BITS + 1,
    LEVEL_COST_3072 = 3600, /* it grows with the square of the width */
};

void cs_effs_commitment(uint8_t a[CS_HASH_SIZE], const struct cs_effs *effs, unsigned level,
                        const mp_limb_t *x)
{
    uint8_t input[1 + CS_EFFS_SIZE_MAX];

    input[0] = (uint8_t)level;
    cs_limbs_write(input + 1, x, effs->limbs);
    cs_hash_tagged(a, CS_TAG_EFFS_COMMITMENT, input, 1 + effs->size);
}

void cs_effs_challenge(uint8_t c[CS_EFFS_CHALLENGE_SIZE], const struct cs_key *key,
                       const uint8_t *commitments, const uint8_t *message, size_t size)
{
    const struct cs_effs *effs = key->state;
    uint8_t shape[] = {(uint8_t)effs->shape.k, (uint8_t)effs->shape.t}, digest[CS_HASH_SIZE];
    struct cs_hash hash;

    cs_hash_begin(&hash, CS_TAG_EFFS_CHALLENGE);
    cs_hash_add(&hash, key->id, CS_KEY_ID_SIZE);
    cs_hash_add(&hash, shape, sizeof shape);
    cs_hash_add(&hash, commitments, (size_t)effs->shape.t * CS_HASH_SIZE);
    cs_hash_add(&hash, message, size);
    cs_hash_end(digest, &hash);
    memcpy(c, digest, CS_EFFS_CHALLENGE_SIZE);
}

/* The product of the v[j] that the row picks, gathered a limb at a time. Returns its limbs. */
static mp_size_t picked_product(mp_limb_t out[FACTOR_LIMBS_MAX], const struct cs_effs *effs,
                                const uint8_t *row)
{
    const unsigned per_limb = GMP_LIMB_BITS / V_BITS;
    mp_size_t limbs = 1;

    out[0] = 1;
    for (unsigned j = 0; j < effs->shape.k;) {
        mp_limb_t factor = 1;
        for (unsigned end = j + per_limb; j < end; j++)
            factor *= 1 + (effs->v[j] - 1U) * (row[j / 8] >> (7 - j % 8) & 1U);
        out[limbs] = mpn_mul_1(out, out, limbs, factor);
        limbs += out[limbs] != 0;
    }
    return limbs;
}

/* The commitment that a level's response implies. False if the response is out of range. */
static bool implied_commitment(uint8_t a[CS_HASH_SIZE], const struct cs_effs *effs,
                               const uint8_t *signature, const uint8_t *c, unsigned level)
{
    mp_limb_t z[CS_EFFS_LIMBS_MAX], factor[FACTOR_LIMBS_MAX];
    mp_limb_t wide[2 * CS_EFFS_LIMBS_MAX], quotient[CS_EFFS_LIMBS_MAX + 1];
    mp_size_t limbs = effs->limbs;

    cs_limbs_read(z, signature + cs_effs_response_at(effs, level), limbs);
    if (mpn_zero_p(z, limbs) || mpn_cmp(z, effs->y_max, limbs) > 0)
        return false;
    mpn_sqr(wide, z, limbs);
    mpn_tdiv_qr(quotient, z, 0, wide, 2 * limbs, effs->n, limbs);

    mp_size_t factor_limbs = picked_product(factor, effs, c + level * effs->shape.k / 8);
    mpn_mul(wide, z, limbs, factor, factor_limbs);
    mpn_tdiv_qr(quotient, z, 0, wide, limbs + factor_limbs, effs->n, limbs);
    cs_effs_commitment(a, effs, level, z);
    return true;
}

/* A lone level carries its challenge, and must lead back to it. */
static bool only_level_passes(const struct cs_check_state *check)
{
    uint8_t a[CS_HASH_SIZE], c[CS_EFFS_CHALLENGE_SIZE];

    if (!implied_commitment(a, check->key->state, check->signature, check->signature, 0))
        return false;
    cs_effs_challenge(c, check->key, a, check->message, check->message_size);
    return memcmp(c, check->signature, sizeof c) == 0;
}

/* The first level leaves the challenge in `progress` for the others. */
static bool level_passes(struct cs_check_state *check, unsigned level)
{
    uint8_t a[CS_HASH_SIZE], *c = (uint8_t *)check->progress;

    if (level == 0)
        cs_effs_challenge(c, check->key, check->signature, check->message, check->message_size);
    return implied_commitment(a, check->key->state, check->signature, c, level) &&
           memcmp(a, check->signature + (size_t)level * CS_HASH_SIZE, sizeof a) == 0;
}

enum cs_step cs_effs_step(struct cs_check_state *check, unsigned bits)
{
    const struct cs_effs *effs = check->key->state;
    const struct cs_effs_shape shape = effs->shape;

    if (check->signature_size != check->key->signature_size)
        return CS_STEP_INVALID;
    for (unsigned level = check->bits / shape.k; level < shape.t; level++) {
        check->cost += (uint64_t)LEVEL_COST_3072 * shape.bits / 3072 * shape.bits / 3072;
        if (!(shape.t == 1 ? only_level_passes(check) : level_passes(check, level)))
            return CS_STEP_INVALID;
        check->bits += shape.k;
        if (check->bits >= bits && level + 1 < shape.t)
            return CS_STEP_PARTLY;
    }
    return CS_STEP_VALID;
}
