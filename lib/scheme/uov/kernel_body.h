/* The kernel, in the compiler's generic vectors. Define VECTOR_SIZE (16 or 32 bytes) and TARGET
 * (function attributes), then include this. */
#include "scheme/uov/kernel.h"

typedef uint32_t vector __attribute__((vector_size(VECTOR_SIZE), may_alias));

enum {
    LANES = VECTOR_SIZE / sizeof(uint32_t),
    PER_CELL = CS_CELL_SIZE / VECTOR_SIZE,
    PER_STRIP = CS_UOV_VARIABLES / LANES,
};

/* A product by an element is split by the element's bits: this is the sum of x^b * parts[b]. */
TARGET static inline vector join(const vector parts[4])
{
    vector sum = parts[3];

    sum = CS_GF16_TIMES_X(sum) ^ parts[2];
    sum = CS_GF16_TIMES_X(sum) ^ parts[1];
    return CS_GF16_TIMES_X(sum) ^ parts[0];
}

/* Adds each lane of `value`, times that lane's scalar, to the parts. */
TARGET static inline void add_scaled(vector parts[4], vector value, vector scalars)
{
    parts[0] ^= value & -(scalars & 1);
    parts[1] ^= value & -(scalars >> 1 & 1);
    parts[2] ^= value & -(scalars >> 2 & 1);
    parts[3] ^= value & -(scalars >> 3);
}

TARGET static void add_products(union cs_cell *sum, const union cs_cell *cells, size_t stride,
                                const uint8_t *scalars, size_t count)
{
    for (size_t v = 0; v < PER_CELL; v++) {
        vector parts[4] = {{0}};

        for (size_t i = 0; i < count; i++) {
            vector scalar = (vector){0} + scalars[i];
            add_scaled(parts, ((const vector *)&cells[i * stride])[v], scalar);
        }
        ((vector *)sum)[v] ^= join(parts);
    }
}

/* The sum of a * buckets[a] at one place, which it clears. Folding the upper half onto the lower
 * yields the part for one bit of a. */
TARGET static inline vector drain(vector (*buckets)[PER_STRIP], size_t place)
{
    vector sums[16], parts[4] = {{0}};

#pragma GCC unroll 16
    for (size_t a = 0; a < 16; a++) {
        sums[a] = buckets[a][place];
        buckets[a][place] = (vector){0};
    }
#pragma GCC unroll 4
    for (int bit = 3; bit >= 0; bit--) {
        const int half = 1 << bit;
#pragma GCC unroll 8
        for (int a = 0; a < half; a++) {
            parts[bit] ^= sums[a + half];
            sums[a] ^= sums[a + half];
        }
    }
    return join(parts);
}

/* The signature is public, so it may choose addresses. Each strip is added, unmultiplied, to the
 * bucket for its s[i]: that leaves only 16 strips to multiply instead of 160. */
TARGET static uint32_t apply(const uint32_t *chunk, void *context)
{
    struct cs_uov_input *input = context;
    vector(*buckets)[PER_STRIP] = (vector(*)[PER_STRIP])input->buckets;
    const vector *next = (const vector *)chunk;
    vector parts[4] = {{0}};
    uint32_t product = 0;

    for (size_t first = 0; first < CS_UOV_VARIABLES; first += CS_UOV_STRIP_STEP) {
        for (size_t i = first; i < first + CS_UOV_STRIP_STEP; i++) {
            vector *bucket = buckets[input->s[i]];
#pragma GCC unroll 4
            for (size_t place = first / LANES; place < PER_STRIP; place++)
                bucket[place] ^= *next++;
        }
    }
    for (size_t place = 0; place < PER_STRIP; place++)
        add_scaled(parts, drain(buckets, place), ((const vector *)input->s)[place]);
    vector lanes = join(parts);
    for (size_t lane = 0; lane < LANES; lane++)
        product ^= lanes[lane];
    return product;
}
