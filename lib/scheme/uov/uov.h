/* UOV-Is, from round 2 of NIST's additional signatures. The names are its specification's.
 *
 * Each entry of a matrix is a cell: that entry in all 64 equations. Matrices are stored by rows,
 * and triangular ones from the diagonal on. */
#ifndef CS_SCHEME_UOV_UOV_H
#define CS_SCHEME_UOV_UOV_H

#include <openssl/evp.h>

#include "scheme/key.h"
#include "scheme/mv/mv.h"
#include "scheme/uov/kernel.h"

enum {
    CS_UOV_VINEGAR = 96,
    CS_UOV_OIL = 64,
    CS_UOV_P1_CELLS = CS_UOV_VINEGAR * (CS_UOV_VINEGAR + 1) / 2,
    CS_UOV_P2_CELLS = CS_UOV_VINEGAR * CS_UOV_OIL,
    CS_UOV_P3_CELLS = CS_UOV_OIL * (CS_UOV_OIL + 1) / 2,
    CS_UOV_SECRET_SEED_SIZE = 32,
    CS_UOV_PUBLIC_SEED_SIZE = 16,
    CS_UOV_PUBLIC_SIZE = CS_UOV_PUBLIC_SEED_SIZE + CS_UOV_P3_CELLS * CS_CELL_SIZE,
    CS_UOV_SALT_AT = CS_UOV_VARIABLES / 2,
    CS_UOV_SALT_SIZE = 16,
    CS_UOV_SIGNATURE_SIZE = CS_UOV_SALT_AT + CS_UOV_SALT_SIZE,
};

/* The specification's expanded keys, byte for byte. */
struct cs_uov_public {
    union cs_cell p1[CS_UOV_P1_CELLS], p2[CS_UOV_P2_CELLS], p3[CS_UOV_P3_CELLS];
};

struct cs_uov_secret {
    uint8_t seed[CS_UOV_SECRET_SEED_SIZE];
    uint8_t o[CS_UOV_OIL][CS_UOV_VINEGAR / 2]; /* by columns, packed */
    union cs_cell p1[CS_UOV_P1_CELLS], s[CS_UOV_P2_CELLS];
};

/* A key's `state`. */
struct cs_uov {
    const struct cs_uov_kernel *kernel;
    EVP_MD *shake;
    struct cs_uov_secret *secret; /* NULL in a public key */
    struct cs_mv mv;
    _Alignas(64) uint32_t matrix[CS_MV_CHUNKS * CS_UOV_COLUMNS];
};

/* Where (i, j) lies in an upper triangle of this size. */
static inline size_t cs_uov_triangle(size_t size, size_t i, size_t j)
{
    return size * i - i * (i + 1) / 2 + j;
}

struct cs_uov_part {
    const void *data;
    size_t size;
};

/* The functions that return bool fail only if OpenSSL or the heap does. */

/* SHAKE256 of the parts, one after another. */
bool cs_uov_hash(uint8_t *out, size_t size, const EVP_MD *shake, const struct cs_uov_part *parts,
                 size_t count);
bool cs_uov_target(uint8_t out[CS_CELL_SIZE], const EVP_MD *shake, const uint8_t *message,
                   size_t size, const uint8_t salt[CS_UOV_SALT_SIZE]);
void cs_uov_unpack(uint8_t *elements, const uint8_t *packed, size_t count);

/* From the secret's seed, fills in the rest of it, and the public material. */
bool cs_uov_derive(uint8_t material[CS_UOV_PUBLIC_SIZE], struct cs_uov_secret *secret,
                   const EVP_MD *shake, const struct cs_uov_kernel *kernel);
bool cs_uov_expand(struct cs_uov_public *out, const uint8_t material[CS_UOV_PUBLIC_SIZE]);
/* Rearranges the public key into chunks, as kernel.h describes. */
void cs_uov_lay_out(uint32_t *matrix, const struct cs_uov_public *key);

int cs_uov_sign(uint8_t *signature, struct cs_key *key, const uint8_t *message, size_t size,
                cs_random_fn *random, struct cs_error *error);

#endif
