/* Efficient and progressive verification, for any scheme whose check is M * u = h over GF(16).
 *
 * M is the public matrix of 64 rows, u comes from the signature, and h from the message. A receiver
 * draws a secret invertible C, and keeps Z = C * M: its secret verification key, or svk. A bad
 * signature passes each row of Z * u = C * h with probability 1/16, and cannot be tried offline.
 *
 *   efficient    check a fixed number of rows       cs_mv_step, once
 *   progressive  check more rows when time allows   cs_mv_step, again; all 64 rows are exact
 *   both         one svk for many signatures        the rules in docs/progressive.md
 *
 * A matrix is stored in chunks of 8 rows, and a chunk is one word per column. The scheme chooses
 * the order of the columns and never has to write u down: it supplies the product with a chunk. */
#ifndef CS_SCHEME_MV_MV_H
#define CS_SCHEME_MV_MV_H

#include "scheme/mv/gf16.h"
#include "scheme/scheme.h"

#define CS_MV_CHUNKS 8
#define CS_MV_CHUNK_BITS 32
#define CS_MV_PARTIAL_BITS ((CS_MV_CHUNKS - 1) * CS_MV_CHUNK_BITS)
#define CS_SVK_FAILURES_MAX (1U << (CS_MV_CHUNK_BITS - 20))
#define CS_SVK_RENEW_DELAY CS_SECOND

struct cs_mv {
    const uint32_t *matrix; /* M, chunk after chunk */
    size_t columns;
    /* chunk * u. Nothing in the chunk may steer a branch or an address, or stay in `input`. */
    uint32_t (*apply)(const uint32_t *chunk, void *input);
    uint64_t chunk_cost;
};

/* One receiver's svk, in one secret allocation. */
struct cs_svk {
    const struct cs_mv *mv;
    cs_random_fn *random;
    uint64_t id; /* new with each C, so that a parked check notices the change */
    bool retired;
    uint64_t retired_at;
    uint64_t unconfirmed;                  /* checks that began and have not passed every row */
    uint64_t shallow;                      /* those of them that have not passed 16 rows */
    union cs_cell c[CS_CELL_ELEMENTS][16]; /* every multiple of each column of C */
    _Alignas(64) uint32_t z[];
};

/* `mv` must outlive the svk. Free it with cs_secret_free. NULL if out of memory. */
struct cs_svk *cs_svk_new(const struct cs_mv *mv, cs_random_fn *random);
/* C * vector, for a public vector. */
void cs_svk_project(union cs_cell *out, const struct cs_svk *svk, const union cs_cell *vector);

/* Where the scheme writes h before a check's first step. */
static inline uint8_t *cs_mv_target(struct cs_check_state *check)
{
    return (uint8_t *)check->progress;
}

/* A scheme's `step`, with the svk in check->receiver. Without one, or if a new check asks for full
 * strength, it checks M itself to the end. */
enum cs_step cs_mv_step(struct cs_check_state *check, unsigned bits, const struct cs_mv *mv,
                        void *input);

#endif
