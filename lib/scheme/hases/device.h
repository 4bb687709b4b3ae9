/* A device's key. Its public material is its fleet's; its secret material is
 *
 *   id, as cs_hases_id_write has it | next epoch (8) | seeds (32 * (depth + 1)) */
#ifndef CS_SCHEME_HASES_DEVICE_H
#define CS_SCHEME_HASES_DEVICE_H

#include "core/hases/sign.h"
#include "scheme/key.h"

#define CS_HASES_DEPTH_DEFAULT CS_SEED_DEPTH_MAX

/* Derives a device's key from the fleet's master key. The caller sees to it that no device and
 * generation are issued twice. */
struct cs_key *cs_device_key_issue(const struct cs_key *master, const struct cs_hases_id *id,
                                   struct cs_error *error);

/* The rest take secret keys only. */
const struct cs_hases_id *cs_device_key_id(const struct cs_key *key);
/* The epochs that are not leased. The seeds lie in the key's secret material. */
const struct cs_seed_tree *cs_device_key_tree(const struct cs_key *key);

/* The last lease could not be made durable: it signs nothing, and is the next lease again. */
void cs_device_key_withhold(struct cs_key *key);
/* Ends the lease. Returns whether that put unused epochs back into the secret material. */
bool cs_device_key_end_lease(struct cs_key *key);
/* Erases every epoch. */
void cs_device_key_exhaust(struct cs_key *key);

#endif
