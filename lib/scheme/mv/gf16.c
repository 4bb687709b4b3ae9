#include "scheme/mv/gf16.h"

#include "core/secret.h"

uint32_t cs_gf16_scale(uint32_t word, uint8_t scalar)
{
    uint32_t product = 0;

    for (unsigned bit = 0; bit < 4; bit++, word = CS_GF16_TIMES_X(word))
        product ^= word & cs_gf16_mask(scalar, bit);
    return product;
}

void cs_cell_multiples(union cs_cell out[16], const union cs_cell *cell)
{
    for (uint8_t a = 0; a < 16; a++)
        for (size_t i = 0; i < CS_COUNT(cell->words); i++)
            out[a].words[i] = cs_gf16_scale(cell->words[i], a);
}

/* a^14, which is 0 for 0. */
static uint8_t invert(uint8_t a)
{
    uint8_t inverse = 1;

    for (int i = 0; i < 3; i++) {
        a = (uint8_t)cs_gf16_scale(a, a);
        inverse = (uint8_t)cs_gf16_scale(inverse, a);
    }
    return inverse;
}

static uint32_t mask_if_zero(uint8_t element)
{
    return cs_gf16_mask(element - 1U, 31);
}

/* One equation. */
struct equation {
    union cs_cell row;
    uint8_t right;
};

/* Adds later equations to this column's own for as long as its pivot is zero, then scales it to 1.
 * The four results are that equation times 1, x, x^2 and x^3. */
static void make_pivot(struct equation pivot[4], const uint8_t *right, const union cs_cell *rows,
                       size_t column)
{
    pivot[0] = (struct equation){rows[column], right[column]};
    for (size_t r = column + 1; r < CS_CELL_ELEMENTS; r++) {
        uint32_t wanted = mask_if_zero(cs_gf16_get(pivot[0].row.bytes, column));
        for (size_t i = 0; i < CS_COUNT(rows->words); i++)
            pivot[0].row.words[i] ^= rows[r].words[i] & wanted;
        pivot[0].right ^= right[r] & wanted;
    }

    uint8_t inverse = invert(cs_gf16_get(pivot[0].row.bytes, column));
    for (size_t i = 0; i < CS_COUNT(rows->words); i++)
        pivot[0].row.words[i] = cs_gf16_scale(pivot[0].row.words[i], inverse);
    pivot[0].right = (uint8_t)cs_gf16_scale(pivot[0].right, inverse);
    for (unsigned bit = 1; bit < 4; bit++) {
        for (size_t i = 0; i < CS_COUNT(rows->words); i++)
            pivot[bit].row.words[i] = CS_GF16_TIMES_X(pivot[bit - 1].row.words[i]);
        pivot[bit].right = (uint8_t)CS_GF16_TIMES_X(pivot[bit - 1].right);
    }
}

bool cs_gf16_solve(uint8_t right[CS_CELL_ELEMENTS], union cs_cell rows[CS_CELL_ELEMENTS])
{
    struct equation pivot[4];
    uint32_t singular = 0;

    for (size_t column = 0; column < CS_CELL_ELEMENTS; column++) {
        make_pivot(pivot, right, rows, column);
        singular |= mask_if_zero(cs_gf16_get(pivot[0].row.bytes, column));
        for (size_t r = 0; r < CS_CELL_ELEMENTS; r++) {
            uint8_t factor = cs_gf16_get(rows[r].bytes, column);
            for (unsigned bit = 0; bit < 4; bit++) {
                uint32_t mask = cs_gf16_mask(factor, bit);
                for (size_t i = 0; i < CS_COUNT(rows->words); i++)
                    rows[r].words[i] ^= pivot[bit].row.words[i] & mask;
                right[r] ^= pivot[bit].right & mask;
            }
        }
        rows[column] = pivot[0].row;
        right[column] = pivot[0].right;
    }
    cs_wipe(pivot, sizeof pivot);
    return cs_declassified(singular == 0); /* the caller then draws another matrix */
}
