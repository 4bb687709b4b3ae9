/* Arithmetic modulo a secret prime, on fixed-width numbers.
 *
 * R is 2 to the power of the width. Operands are below the prime, and outputs may be inputs. Once
 * a prime is set up, no branch or address depends on it or on an operand. */
#ifndef CS_SCHEME_EFFS_MODULAR_H
#define CS_SCHEME_EFFS_MODULAR_H

#include <gmp.h>

#include "core/bytes.h"

#define CS_EFFS_BITS_MAX 4096
#define CS_EFFS_LIMBS_MAX (CS_EFFS_BITS_MAX / GMP_LIMB_BITS)
#define CS_PRIME_LIMBS_MAX (CS_EFFS_LIMBS_MAX / 2)

struct cs_prime {
    mp_size_t limbs;
    mp_limb_t value[CS_PRIME_LIMBS_MAX];
    mp_limb_t r_squared[CS_PRIME_LIMBS_MAX];
    mp_limb_t negated_inverse; /* of the lowest limb */
};

/* Between limbs and big-endian bytes. */
void cs_limbs_read(mp_limb_t *out, const uint8_t *bytes, mp_size_t limbs);
void cs_limbs_write(uint8_t *out, const mp_limb_t *number, mp_size_t limbs);
/* The whole product, of twice the width. `out` is not an input. */
void cs_limbs_multiply(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b, mp_size_t limbs);
/* Returns the borrow. */
mp_limb_t cs_limbs_subtract(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b,
                            mp_size_t limbs);

/* The number must be odd and have its top bit set. */
void cs_prime_init(struct cs_prime *prime, const uint8_t *bytes, mp_size_t limbs);

/* out = wide / R. `wide` has twice the width, is below R times the prime, and is wiped. */
void cs_modular_reduce(mp_limb_t *out, mp_limb_t *wide, const struct cs_prime *prime);
/* out = a * b / R: Montgomery's product. */
void cs_modular_multiply(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b,
                         const struct cs_prime *prime);
void cs_modular_subtract(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b,
                         const struct cs_prime *prime);
/* out = base^exponent * R. False if out of memory. */
bool cs_modular_power(mp_limb_t *out, const mp_limb_t *base, const mp_limb_t *exponent,
                      const struct cs_prime *prime);

#endif
