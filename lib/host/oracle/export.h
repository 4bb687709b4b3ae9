/* One device's commitments for a range of epochs, under a Merkle root that its fleet has signed.
 * docs/hases.md is the specification. */
#ifndef CS_HOST_ORACLE_EXPORT_H
#define CS_HOST_ORACLE_EXPORT_H

#include <stdio.h>

#include "scheme/hases/fleet.h"

#define CS_EXPORT_EPOCHS_MAX (UINT32_C(1) << 20)

struct cs_export_range {
    struct cs_hases_id id;
    uint64_t first;
    uint32_t count;
};

/* `progress` may be NULL. */
int cs_export_write(FILE *out, const struct cs_key *master, const struct cs_export_range *range,
                    void (*progress)(const char *label, uint64_t done, uint64_t total),
                    struct cs_error *error);

struct cs_export;

/* Checks the signature and the leaves. A record is checked when it is used. */
struct cs_export *cs_export_open(const char *path, struct cs_error *error);
void cs_export_close(struct cs_export *file);

/* Returns 1 with the answer, 0 if the file does not cover the query, or a failure. */
int cs_export_answer(uint8_t *answer, struct cs_export *file,
                     const uint8_t fleet[CS_FLEET_PUBLIC_SIZE], const struct cs_query *query,
                     struct cs_error *error);

#endif
