/* SHA-256 on x86's SHA extensions. Call these only if cs_hash_is_tuned(). */
#ifndef CS_CORE_CPU_SHANI_H
#define CS_CORE_CPU_SHANI_H

#include "core/hash.h"

/* Whether this CPU has the extensions, and CASTSIGN_PLAIN_HASH is not set. */
bool cs_hash_is_tuned(void);

void cs_shani_compress(uint32_t state[8], const uint8_t *blocks, size_t count);
void cs_shani_many(const struct cs_hash_job *jobs, size_t count);

#endif
