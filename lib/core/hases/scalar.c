/* Montgomery arithmetic with R = 2^256. Small CPUs get 16-bit limbs: their 64-bit products are
 * slow, and on a Cortex-M0 or M3 take a time that depends on the operands. */
#include "core/hases/scalar.h"

#if SIZE_MAX > UINT32_MAX && !defined(CS_SCALAR_NARROW)
typedef uint32_t limb;
typedef uint64_t double_limb;
#define WORD(value) value
#else
typedef uint16_t limb;
typedef uint32_t double_limb;
#define WORD(value) (limb)(value), (limb)((uint32_t)(value) >> 16)
#endif

#define LIMB_BITS (8 * sizeof(limb))
#define LIMBS (CS_SCALAR_SIZE / sizeof(limb))
#define MINUS_INVERSE ((limb)0x12547e1b) /* -1/q, modulo a limb */

static const limb order[LIMBS] = {WORD(0x5cf5d3ed), WORD(0x5812631a), WORD(0xa2f79cd6),
                                  WORD(0x14def9de), WORD(0x00000000), WORD(0x00000000),
                                  WORD(0x00000000), WORD(0x10000000)};
static const limb radix[LIMBS] = {WORD(0x8d98951d), WORD(0xd6ec3174), WORD(0x737dcf70),
                                  WORD(0xc6ef5bf4), WORD(0xfffffffe), WORD(0xffffffff),
                                  WORD(0xffffffff), WORD(0x0fffffff)}; /* R mod q */
static const limb radix_squared[LIMBS] = {WORD(0x449c0f01), WORD(0xa40611e3), WORD(0x68859347),
                                          WORD(0xd00e1ba7), WORD(0x17f5be65), WORD(0xceec73d2),
                                          WORD(0x7c309a3d), WORD(0x0399411b)};

static void load(limb *out, const uint8_t *bytes)
{
    for (size_t i = 0; i < LIMBS; i++) {
        limb value = 0;
        for (size_t j = sizeof(limb); j-- > 0;)
            value = (limb)(value << 8 | bytes[i * sizeof(limb) + j]);
        out[i] = value;
    }
}

static void store(uint8_t *bytes, const limb *value)
{
    for (size_t i = 0; i < CS_SCALAR_SIZE; i++)
        bytes[i] = (uint8_t)(value[i / sizeof(limb)] >> 8 * (i % sizeof(limb)));
}

/* a += b & mask */
static void add(limb *a, const limb *b, limb mask)
{
    double_limb sum = 0;

    for (size_t i = 0; i < LIMBS; i++) {
        sum += (double_limb)a[i] + (b[i] & mask);
        a[i] = (limb)sum;
        sum >>= LIMB_BITS;
    }
}

/* a -= b. Returns all ones if that wrapped, else 0. */
static limb subtract(limb *a, const limb *b)
{
    limb borrow = 0;

    for (size_t i = 0; i < LIMBS; i++) {
        double_limb difference = (double_limb)a[i] - b[i] - (borrow & 1);
        a[i] = (limb)difference;
        borrow = (limb)(difference >> LIMB_BITS);
    }
    return borrow;
}

/* a -= b, and q is added back if that wrapped. With b = q, it reduces any a below 2q. */
static void subtract_modular(limb *a, const limb *b)
{
    add(a, order, subtract(a, b));
}

/* a = a * b / R mod q, for any a and for b below q. */
static void multiply(limb *a, const limb *b)
{
    limb sum[LIMBS] = {0};

    for (size_t i = 0; i < LIMBS; i++) {
        limb digit = a[i];
        double_limb product = (double_limb)digit * b[0] + sum[0];
        limb factor = (limb)((double_limb)(limb)product * MINUS_INVERSE);
        double_limb reduced = (double_limb)factor * order[0] + (limb)product;
        for (size_t j = 1; j < LIMBS; j++) {
            product = (double_limb)digit * b[j] + sum[j] + (product >> LIMB_BITS);
            reduced = (double_limb)factor * order[j] + (limb)product + (reduced >> LIMB_BITS);
            sum[j - 1] = (limb)reduced;
        }
        sum[LIMBS - 1] = (limb)((product >> LIMB_BITS) + (reduced >> LIMB_BITS));
    }
    subtract_modular(sum, order);
    memcpy(a, sum, sizeof sum);
    cs_wipe(sum, sizeof sum);
}

void cs_scalar_reduce(uint8_t out[CS_SCALAR_SIZE], const uint8_t wide[2 * CS_SCALAR_SIZE])
{
    limb low[LIMBS], high[LIMBS];

    load(low, wide);
    load(high, wide + CS_SCALAR_SIZE);
    multiply(low, radix);
    multiply(high, radix_squared);
    add(low, high, (limb)-1);
    subtract_modular(low, order);
    store(out, low);
    cs_wipe(low, sizeof low);
    cs_wipe(high, sizeof high);
}

void cs_scalar_sub_product(uint8_t out[CS_SCALAR_SIZE], const uint8_t r[CS_SCALAR_SIZE],
                           const uint8_t e[CS_SCALAR_SIZE], const uint8_t y[CS_SCALAR_SIZE])
{
    limb product[LIMBS], other[LIMBS];

    load(product, e);
    multiply(product, radix_squared);
    load(other, y);
    multiply(product, other);
    load(other, r);
    subtract_modular(other, product);
    store(out, other);
    cs_wipe(product, sizeof product);
    cs_wipe(other, sizeof other);
}

bool cs_scalar_canonical(const uint8_t scalar[CS_SCALAR_SIZE])
{
    limb value[LIMBS];

    load(value, scalar);
    return subtract(value, order) != 0;
}
