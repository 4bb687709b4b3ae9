#include "core/hases/sign.h"

#include "core/tags.h"

/* Secrets hashed at once: enough to fill a large CPU's lanes, and little of a board's stack. */
#define BATCH (SIZE_MAX > UINT32_MAX ? CS_PQ_GROUPS : 1)

enum {
    BOUND_SIZE = CS_HASES_EPOCH_SIZE + CS_HASES_SALT_SIZE + CS_HASH_SIZE,
    SALT_DIGEST_SIZE = 22, /* what fits in one compression beside a tag and a key */
};

/* The first 16 bytes of H(tag, first, second). */
static void hash_short(uint8_t *out, uint8_t tag, const uint8_t *first, size_t first_size,
                       const uint8_t *second, size_t second_size)
{
    uint8_t prefix[1 + CS_SEED_SIZE], hash[CS_HASH_SIZE];

    prefix[0] = tag;
    memcpy(prefix + 1, first, first_size);
    cs_hash_many(&(struct cs_hash_job){hash, prefix, 1 + first_size, second, second_size}, 1);
    memcpy(out, hash, CS_HASH_SIZE / 2);
    cs_wipe(prefix, sizeof prefix);
}

/* H(tag, 0, data) and H(tag, 1, data), as one little-endian number, modulo q. */
static void hash_to_scalar(uint8_t *out, uint8_t tag, const uint8_t *data, size_t size)
{
    uint8_t wide[2 * CS_HASH_SIZE], prefixes[2][2] = {{tag, 0}, {tag, 1}};
    struct cs_hash_job jobs[] = {{wide, prefixes[0], 2, data, size},
                                 {wide + CS_HASH_SIZE, prefixes[1], 2, data, size}};

    cs_hash_many(jobs, CS_COUNT(jobs));
    cs_scalar_reduce(out, wide);
    cs_wipe(wide, sizeof wide);
}

/* What both kinds of challenge depend on. The digest brings in the tweak, and so the device. */
static void bind_challenge(uint8_t out[BOUND_SIZE], const uint8_t *epoch, const uint8_t *salt,
                           const uint8_t *digest)
{
    out = cs_put(out, epoch, CS_HASES_EPOCH_SIZE);
    cs_put(cs_put(out, salt, CS_HASES_SALT_SIZE), digest, CS_HASH_SIZE);
}

size_t cs_hases_signature_size(uint8_t scheme)
{
    return CS_HASES_HEAD_SIZE + (cs_hases_has_la(scheme) ? CS_LA_PART_SIZE : 0) +
           (cs_hases_has_pq(scheme) ? CS_PQ_PART_SIZE : 0);
}

uint8_t *cs_hases_id_write(uint8_t *out, const struct cs_hases_id *id)
{
    size_t name_size = strlen(id->device.name);

    *out++ = id->scheme;
    *out++ = id->depth;
    out = cs_put16(out, id->device.generation);
    *out++ = (uint8_t)name_size;
    return cs_put(out, id->device.name, name_size);
}

uint8_t *cs_hases_epoch_write(uint8_t *out, uint64_t epoch)
{
    *out = (uint8_t)(epoch >> 32);
    return cs_put32(out + 1, (uint32_t)epoch);
}

void cs_hases_tweak(uint8_t tweak[CS_HASES_TWEAK_SIZE], const uint8_t fleet_id[CS_KEY_ID_SIZE],
                    const struct cs_hases_id *id)
{
    uint8_t bytes[CS_HASES_ID_MAX];
    size_t size = (size_t)(cs_hases_id_write(bytes, id) - bytes);

    hash_short(tweak, CS_TAG_HASES_TWEAK, fleet_id, CS_KEY_ID_SIZE, bytes, size);
}

void cs_hases_digest(uint8_t digest[CS_HASH_SIZE], const uint8_t tweak[CS_HASES_TWEAK_SIZE],
                     const uint8_t *message, size_t size)
{
    uint8_t prefix[1 + CS_HASES_TWEAK_SIZE] = {CS_TAG_HASES_MESSAGE};

    memcpy(prefix + 1, tweak, CS_HASES_TWEAK_SIZE);
    cs_hash_many(&(struct cs_hash_job){digest, prefix, sizeof prefix, message, size}, 1);
}

void cs_hases_nest(uint8_t digest[CS_HASH_SIZE], const uint8_t la_part[CS_LA_PART_SIZE])
{
    uint8_t prefix[1 + CS_HASH_SIZE] = {CS_TAG_HASES_NESTED};

    memcpy(prefix + 1, digest, CS_HASH_SIZE);
    cs_hash_many(&(struct cs_hash_job){digest, prefix, sizeof prefix, la_part, CS_LA_PART_SIZE}, 1);
}

void cs_la_secret(uint8_t out[CS_SCALAR_SIZE], uint8_t tag, const uint8_t key[CS_SEED_SIZE])
{
    hash_to_scalar(out, tag, key, CS_SEED_SIZE);
}

void cs_la_challenge(uint8_t out[CS_SCALAR_SIZE], const uint8_t epoch[CS_HASES_EPOCH_SIZE],
                     const uint8_t salt[CS_HASES_SALT_SIZE], const uint8_t digest[CS_HASH_SIZE])
{
    uint8_t bound[BOUND_SIZE];

    bind_challenge(bound, epoch, salt, digest);
    hash_to_scalar(out, CS_TAG_LA_CHALLENGE, bound, sizeof bound);
}

void cs_pq_choose(uint8_t choices[CS_PQ_GROUPS], uint8_t scheme,
                  const uint8_t epoch[CS_HASES_EPOCH_SIZE], const uint8_t salt[CS_HASES_SALT_SIZE],
                  const uint8_t digest[CS_HASH_SIZE])
{
    uint8_t bound[BOUND_SIZE];

    bind_challenge(bound, epoch, salt, digest);
    hash_short(choices, CS_TAG_PQ_CHOICE, &scheme, 1, bound, sizeof bound);
}

void cs_pq_secrets(uint8_t *secrets, const uint8_t key[CS_SEED_SIZE],
                   const uint8_t choices[CS_PQ_GROUPS])
{
    uint8_t prefix[1 + CS_SEED_SIZE], indices[BATCH][2], hashes[BATCH][CS_HASH_SIZE];
    struct cs_hash_job jobs[BATCH];

    prefix[0] = CS_TAG_PQ_SECRET;
    memcpy(prefix + 1, key, CS_SEED_SIZE);
    for (size_t first = 0; first < CS_PQ_GROUPS; first += BATCH) {
        for (size_t i = 0; i < BATCH; i++) {
            indices[i][0] = (uint8_t)(first + i);
            indices[i][1] = choices[first + i];
            jobs[i] = (struct cs_hash_job){hashes[i], prefix, sizeof prefix, indices[i], 2};
        }
        cs_hash_many(jobs, BATCH);
        for (size_t i = 0; i < BATCH; i++)
            secrets = cs_put(secrets, hashes[i], CS_PQ_SECRET_SIZE);
    }
    cs_wipe(prefix, sizeof prefix);
    cs_wipe(hashes, sizeof hashes);
}

static void sign_la(uint8_t *part, const uint8_t *key, const uint8_t *epoch, const uint8_t *digest)
{
    uint8_t y[CS_SCALAR_SIZE], r[CS_SCALAR_SIZE], *s = part + CS_HASES_SALT_SIZE;

    hash_short(part, CS_TAG_LA_SALT, key, CS_SEED_SIZE, key, 0);
    cs_la_challenge(s, epoch, part, digest);
    cs_la_secret(y, CS_TAG_LA_KEY, key);
    cs_la_secret(r, CS_TAG_LA_NONCE, key);
    cs_scalar_sub_product(s, r, s, y);
    cs_wipe(y, sizeof y);
    cs_wipe(r, sizeof r);
}

static void sign_pq(uint8_t *part, uint8_t scheme, const uint8_t *key, const uint8_t *epoch,
                    const uint8_t *digest)
{
    uint8_t choices[CS_PQ_GROUPS];

    hash_short(part, CS_TAG_PQ_SALT, key, CS_SEED_SIZE, digest, SALT_DIGEST_SIZE);
    cs_pq_choose(choices, scheme, epoch, part, digest);
    cs_pq_secrets(part + CS_HASES_SALT_SIZE, key, choices);
}

void cs_hases_signer_init(struct cs_hases_signer *signer, const uint8_t fleet_id[CS_KEY_ID_SIZE],
                          const struct cs_hases_id *id)
{
    signer->scheme = id->scheme;
    signer->depth = id->depth;
    cs_hases_tweak(signer->tweak, fleet_id, id);
}

size_t cs_hases_sign(uint8_t *signature, void *signer, const uint8_t *message, size_t size)
{
    struct cs_hases_signer *self = signer;
    uint8_t key[CS_SEED_SIZE], digest[CS_HASH_SIZE];
    uint8_t *epoch = signature + 1, *part = signature + CS_HASES_HEAD_SIZE;

    if (!cs_seed_tree_take(key, &self->run))
        return 0;
    signature[0] = self->depth;
    cs_hases_epoch_write(epoch, self->run.next - 1);
    cs_hases_digest(digest, self->tweak, message, size);
    if (cs_hases_has_la(self->scheme))
        sign_la(part, key, epoch, digest);
    if (self->scheme == CS_SCHEME_HY_HASES) {
        cs_hases_nest(digest, part);
        part += CS_LA_PART_SIZE;
    }
    if (cs_hases_has_pq(self->scheme))
        sign_pq(part, self->scheme, key, epoch, digest);
    cs_wipe(key, sizeof key);
    return cs_hases_signature_size(self->scheme);
}
