/* Replay floors in memory. The calls fail only for lack of it. */
#ifndef CS_HOST_STATE_FLOOR_TABLE_H
#define CS_HOST_STATE_FLOOR_TABLE_H

#include <castsign/verifier.h>

struct cs_floors {
    struct cs_floor *items;
    size_t count, capacity;
};

bool cs_floors_insert(struct cs_floors *floors, size_t at, const struct cs_floor *floor);
/* Keeps the table sorted, with each signer's highest sessions. Sets the mark that was kept. */
bool cs_floors_remember(struct cs_floors *table, struct cs_floor *floor, bool never_lower);

#endif
