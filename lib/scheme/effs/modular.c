#include "scheme/effs/modular.h"

#include <assert.h>
#include <openssl/bn.h>

static_assert(GMP_NAIL_BITS == 0, "limbs are whole words");

void cs_limbs_read(mp_limb_t *out, const uint8_t *bytes, mp_size_t limbs)
{
    for (mp_size_t i = limbs; i--; bytes += sizeof *out)
        out[i] = (mp_limb_t)(sizeof *out == 8 ? cs_get64(bytes) : cs_get32(bytes));
}

void cs_limbs_write(uint8_t *out, const mp_limb_t *number, mp_size_t limbs)
{
    for (mp_size_t i = limbs; i--; out += sizeof *number) {
        if (sizeof *number == 8)
            cs_put64(out, number[i]);
        else
            cs_put32(out, (uint32_t)number[i]);
    }
}

void cs_limbs_multiply(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b, mp_size_t limbs)
{
    mp_limb_t unused;

    assert(mpn_sec_mul_itch(limbs, limbs) == 0);
    mpn_sec_mul(out, a, limbs, b, limbs, &unused);
}

/* Valgrind loses track of GMP's own borrow, and would miss a branch on it. It follows this one. */
mp_limb_t cs_limbs_subtract(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b, mp_size_t limbs)
{
    mp_limb_t a_top = a[limbs - 1], b_top = b[limbs - 1];

    mpn_sub_n(out, a, b, limbs);
    return ((~a_top & b_top) | (~(a_top ^ b_top) & out[limbs - 1])) >> (GMP_LIMB_BITS - 1);
}

/* Brings a number below twice the prime, with this carry above it, below the prime. */
static void normalize(mp_limb_t *number, mp_limb_t carry, const struct cs_prime *prime)
{
    mp_limb_t borrow = cs_limbs_subtract(number, number, prime->value, prime->limbs);

    mpn_cnd_add_n(borrow ^ carry, number, number, prime->value, prime->limbs);
}

void cs_prime_init(struct cs_prime *prime, const uint8_t *bytes, mp_size_t limbs)
{
    prime->limbs = limbs;
    cs_limbs_read(prime->value, bytes, limbs);

    /* Newton's iteration doubles the correct bits, and an odd number starts with three. */
    mp_limb_t inverse = prime->value[0];
    for (int bits = 3; bits < GMP_LIMB_BITS; bits *= 2)
        inverse *= 2 - prime->value[0] * inverse;
    prime->negated_inverse = -inverse;

    mpn_zero(prime->r_squared, limbs);
    prime->r_squared[0] = 1;
    for (mp_size_t i = 0; i < 2 * limbs * GMP_LIMB_BITS; i++)
        normalize(prime->r_squared, mpn_lshift(prime->r_squared, prime->r_squared, limbs, 1),
                  prime);
}

void cs_modular_reduce(mp_limb_t *out, mp_limb_t *wide, const struct cs_prime *prime)
{
    mp_size_t limbs = prime->limbs;

    /* Each pass clears one low limb, which then keeps that pass's carry. */
    for (mp_size_t i = 0; i < limbs; i++)
        wide[i] = mpn_addmul_1(wide + i, prime->value, limbs, wide[i] * prime->negated_inverse);
    normalize(out, mpn_add_n(out, wide + limbs, wide, limbs), prime);
    cs_wipe(wide, 2 * (size_t)limbs * sizeof *wide);
}

void cs_modular_multiply(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b,
                         const struct cs_prime *prime)
{
    mp_limb_t wide[CS_EFFS_LIMBS_MAX];

    cs_limbs_multiply(wide, a, b, prime->limbs);
    cs_modular_reduce(out, wide, prime);
}

void cs_modular_subtract(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b,
                         const struct cs_prime *prime)
{
    mpn_cnd_add_n(cs_limbs_subtract(out, a, b, prime->limbs), out, out, prime->value, prime->limbs);
}

static BIGNUM *to_bignum(BN_CTX *context, const mp_limb_t *number, mp_size_t limbs)
{
    uint8_t bytes[CS_PRIME_LIMBS_MAX * sizeof *number];
    BIGNUM *out = BN_CTX_get(context);

    cs_limbs_write(bytes, number, limbs);
    out = out ? BN_bin2bn(bytes, (int)(limbs * (mp_size_t)sizeof *number), out) : NULL;
    if (out)
        BN_set_flags(out, BN_FLG_CONSTTIME);
    cs_wipe(bytes, sizeof bytes);
    return out;
}

bool cs_modular_power(mp_limb_t *out, const mp_limb_t *base, const mp_limb_t *exponent,
                      const struct cs_prime *prime)
{
    uint8_t bytes[CS_PRIME_LIMBS_MAX * sizeof *out];
    mp_size_t limbs = prime->limbs;
    BN_CTX *context = BN_CTX_secure_new();

    if (!context)
        return false;
    BN_CTX_start(context);
    BIGNUM *a = to_bignum(context, base, limbs), *e = to_bignum(context, exponent, limbs);
    BIGNUM *p = to_bignum(context, prime->value, limbs), *power = BN_CTX_get(context);
    bool done = a && e && p && power && BN_mod_exp_mont_consttime(power, a, e, p, context, NULL) &&
                BN_bn2binpad(power, bytes, (int)(limbs * (mp_size_t)sizeof *out)) > 0;
    if (done) {
        cs_limbs_read(out, bytes, limbs);
        cs_modular_multiply(out, out, prime->r_squared, prime);
    }
    cs_wipe(bytes, sizeof bytes);
    BN_CTX_end(context);
    BN_CTX_free(context);
    return done;
}
