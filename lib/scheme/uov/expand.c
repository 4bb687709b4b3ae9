/* From UOV's seeds to its matrices. */
#include <stdlib.h>

#include "core/secret.h"
#include "scheme/uov/uov.h"

enum {
    V = CS_UOV_VINEGAR,
    M = CS_UOV_OIL,
};

bool cs_uov_hash(uint8_t *out, size_t size, const EVP_MD *shake, const struct cs_uov_part *parts,
                 size_t count)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done = context && EVP_DigestInit_ex2(context, shake, NULL);

    for (size_t i = 0; done && i < count; i++)
        done = EVP_DigestUpdate(context, parts[i].data, parts[i].size);
    done = done && EVP_DigestFinalXOF(context, out, size);
    EVP_MD_CTX_free(context);
    return done;
}

bool cs_uov_target(uint8_t out[CS_CELL_SIZE], const EVP_MD *shake, const uint8_t *message,
                   size_t size, const uint8_t salt[CS_UOV_SALT_SIZE])
{
    const struct cs_uov_part parts[] = {{message, size}, {salt, CS_UOV_SALT_SIZE}};

    return cs_uov_hash(out, CS_CELL_SIZE, shake, parts, CS_COUNT(parts));
}

void cs_uov_unpack(uint8_t *elements, const uint8_t *packed, size_t count)
{
    for (size_t i = 0; i < count; i++)
        elements[i] = cs_gf16_get(packed, i);
}

/* P1, then P2, are the AES-128-CTR stream of the public seed. */
static bool expand_seed(union cs_cell *p1, union cs_cell *p2, const uint8_t *seed)
{
    const int p1_size = CS_UOV_P1_CELLS * CS_CELL_SIZE, p2_size = CS_UOV_P2_CELLS * CS_CELL_SIZE;
    const uint8_t counter[16] = {0};
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int written;

    memset(p1, 0, p1_size);
    memset(p2, 0, p2_size);
    bool done = context && EVP_EncryptInit_ex2(context, EVP_aes_128_ctr(), seed, counter, NULL) &&
                EVP_EncryptUpdate(context, (uint8_t *)p1, &written, (uint8_t *)p1, p1_size) &&
                EVP_EncryptUpdate(context, (uint8_t *)p2, &written, (uint8_t *)p2, p2_size);
    EVP_CIPHER_CTX_free(context);
    return done;
}

bool cs_uov_expand(struct cs_uov_public *out, const uint8_t material[CS_UOV_PUBLIC_SIZE])
{
    memcpy(out->p3, material + CS_UOV_PUBLIC_SEED_SIZE, sizeof out->p3);
    return expand_seed(out->p1, out->p2, material);
}

static const union cs_cell *coefficient(const struct cs_uov_public *key, size_t i, size_t j)
{
    if (j < V)
        return &key->p1[cs_uov_triangle(V, i, j)];
    return i < V ? &key->p2[i * M + j - V] : &key->p3[cs_uov_triangle(M, i - V, j - V)];
}

void cs_uov_lay_out(uint32_t *matrix, const struct cs_uov_public *key)
{
    for (size_t i = 0; i < CS_UOV_VARIABLES; i++)
        for (size_t j = i - i % CS_UOV_STRIP_STEP; j < CS_UOV_VARIABLES; j++, matrix++)
            for (size_t chunk = 0; chunk < CS_MV_CHUNKS; chunk++)
                matrix[chunk * CS_UOV_COLUMNS] = j < i ? 0 : coefficient(key, i, j)->words[chunk];
}

/* s += P1 * O. `o` is by columns. */
static void add_p1_o(struct cs_uov_secret *secret, uint8_t o[M][V],
                     const struct cs_uov_kernel *kernel)
{
    for (size_t i = 0; i < V; i++)
        for (size_t j = 0; j < M; j++)
            kernel->add_products(&secret->s[i * M + j], &secret->p1[cs_uov_triangle(V, i, i)], 1,
                                 &o[j][i], V - i);
}

/* s += transpose(P1) * O. */
static void add_transposed_p1_o(struct cs_uov_secret *secret, uint8_t o[M][V],
                                const struct cs_uov_kernel *kernel)
{
    union cs_cell column[V];

    for (size_t i = 0; i < V; i++) {
        for (size_t row = 0; row <= i; row++)
            column[row] = secret->p1[cs_uov_triangle(V, row, i)];
        for (size_t j = 0; j < M; j++)
            kernel->add_products(&secret->s[i * M + j], column, 1, o[j], i + 1);
    }
}

/* transpose(O) * s, folded into an upper triangle. */
static void write_p3(uint8_t *out, const struct cs_uov_secret *secret, uint8_t o[M][V],
                     const struct cs_uov_kernel *kernel)
{
    for (size_t i = 0; i < M; i++) {
        for (size_t j = i; j < M; j++) {
            union cs_cell cell = {0};
            kernel->add_products(&cell, &secret->s[j], M, o[i], V);
            if (i != j)
                kernel->add_products(&cell, &secret->s[i], M, o[j], V);
            out = cs_put(out, cell.bytes, sizeof cell.bytes);
        }
    }
}

bool cs_uov_derive(uint8_t material[CS_UOV_PUBLIC_SIZE], struct cs_uov_secret *secret,
                   const EVP_MD *shake, const struct cs_uov_kernel *kernel)
{
    uint8_t drawn[CS_UOV_PUBLIC_SEED_SIZE + sizeof secret->o], o[M][V];
    const struct cs_uov_part seed = {secret->seed, sizeof secret->seed};

    if (!cs_uov_hash(drawn, sizeof drawn, shake, &seed, 1))
        return false;
    memcpy(material, drawn, CS_UOV_PUBLIC_SEED_SIZE);
    memcpy(secret->o, drawn + CS_UOV_PUBLIC_SEED_SIZE, sizeof secret->o);
    cs_wipe(drawn, sizeof drawn);
    cs_declassify(material, CS_UOV_PUBLIC_SEED_SIZE); /* the public seed */
    if (!expand_seed(secret->p1, secret->s, material))
        return false;

    /* `s` starts as P2, serves for P3 as P1 * O + P2, and ends as S. */
    for (size_t j = 0; j < M; j++)
        cs_uov_unpack(o[j], secret->o[j], V);
    add_p1_o(secret, o, kernel);
    write_p3(material + CS_UOV_PUBLIC_SEED_SIZE, secret, o, kernel);
    add_transposed_p1_o(secret, o, kernel);
    cs_wipe(o, sizeof o);
    cs_declassify(material, CS_UOV_PUBLIC_SIZE); /* the public key */
    return true;
}
