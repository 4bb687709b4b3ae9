/* The part of the library that touches the system: key files, the clock and randomness. */
#ifndef CASTSIGN_FILES_H
#define CASTSIGN_FILES_H

#include "key.h"

CS_API void cs_system_random(void *out, size_t size);
CS_API struct cs_time cs_system_time(void);

/* Reads NAME.key or NAME.pub. A stateful secret key stays locked until its last reference goes,
 * and renews its lease of epochs in that file as it signs. */
CS_API struct cs_key *cs_key_load_secret(const char *path, struct cs_error *error);
CS_API struct cs_key *cs_key_load_public(const char *path, struct cs_error *error);

/* Adds NAME.pub and any NAME.revoked beside it, or a folder's .pub and .revoked files. */
CS_API int cs_trust_load(struct cs_trust *trust, const char *path, struct cs_error *error);

#endif
