/* What a verifier asks the oracle, and the check that uses the answer.
 *
 *   query    id | epoch (5) | choices (16, if there is a PQ half)
 *   answer   Y and R (64, if there is an LA half) | 16 commitments (256, if there is a PQ half) */
#ifndef CS_SCHEME_HASES_QUERY_H
#define CS_SCHEME_HASES_QUERY_H

#include "core/hases/sign.h"
#include "scheme/key.h"

#define CS_POINT_SIZE 32
#define CS_PQ_CHOICES 256
#define CS_PQ_COMMITMENT_SIZE 16
#define CS_LA_ANSWER_SIZE (2 * CS_POINT_SIZE)
#define CS_PQ_ANSWER_SIZE (CS_PQ_GROUPS * CS_PQ_COMMITMENT_SIZE)
#define CS_ANSWER_MAX (CS_LA_ANSWER_SIZE + CS_PQ_ANSWER_SIZE)

struct cs_query {
    struct cs_hases_id id;
    uint64_t epoch;
    uint8_t choices[CS_PQ_GROUPS];
};

bool cs_hases_id_valid(const struct cs_hases_id *id);
bool cs_hases_id_read(struct cs_hases_id *id, struct cs_cursor *in);
uint64_t cs_hases_epoch_read(struct cs_cursor *in);

uint8_t *cs_query_write(uint8_t *out, const struct cs_query *query);
/* Refuses anything but one whole query about an epoch that exists. */
bool cs_query_read(struct cs_query *query, const uint8_t *data, size_t size);
size_t cs_answer_size(uint8_t scheme);

/* The commitments to the secrets that the query chooses. */
void cs_pq_commit(uint8_t *commitments, const uint8_t tweak[CS_HASES_TWEAK_SIZE],
                  const struct cs_query *query, const uint8_t *secrets);

/* The `step` of all three schemes. */
enum cs_step cs_hases_step(struct cs_check_state *check, unsigned bits);

#endif
