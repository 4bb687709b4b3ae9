/* Arithmetic modulo the order of ristretto255, q = 2^252 + 27742317777372353535851937790883648493.
 * Scalars are 32 bytes, little-endian, as in libsodium. No branch or address depends on a value. */
#ifndef CS_CORE_HASES_SCALAR_H
#define CS_CORE_HASES_SCALAR_H

#include "core/bytes.h"

#define CS_SCALAR_SIZE 32

void cs_scalar_reduce(uint8_t out[CS_SCALAR_SIZE], const uint8_t wide[2 * CS_SCALAR_SIZE]);
/* out = r - e * y, for inputs below q. `out` may be any of them. */
void cs_scalar_sub_product(uint8_t out[CS_SCALAR_SIZE], const uint8_t r[CS_SCALAR_SIZE],
                           const uint8_t e[CS_SCALAR_SIZE], const uint8_t y[CS_SCALAR_SIZE]);
bool cs_scalar_canonical(const uint8_t scalar[CS_SCALAR_SIZE]);

#endif
