/* UOV's two inner loops, once for each instruction set. kernel_body.h has the code. */
#ifndef CS_SCHEME_UOV_KERNEL_H
#define CS_SCHEME_UOV_KERNEL_H

#include "scheme/mv/gf16.h"

#define CS_UOV_VARIABLES 160

/* In a chunk of the public matrix, the columns for s[i] * s[j] lie together for each i, with j
 * rising. Each such strip starts at a multiple of 8, with zeros for the j below i. */
#define CS_UOV_STRIP_STEP 8
#define CS_UOV_COLUMNS (CS_UOV_VARIABLES * (CS_UOV_VARIABLES + CS_UOV_STRIP_STEP) / 2)

/* A signature's elements, and room to work. The buckets are zero between calls. */
struct cs_uov_input {
    _Alignas(64) uint32_t s[CS_UOV_VARIABLES];
    uint32_t buckets[16][CS_UOV_VARIABLES];
};

struct cs_uov_kernel {
    const char *name;
    /* Adds each scalars[i] * cells[i * stride] to the sum, in constant time. */
    void (*add_products)(union cs_cell *sum, const union cs_cell *cells, size_t stride,
                         const uint8_t *scalars, size_t count);
    /* A cs_mv's `apply`, on a struct cs_uov_input. */
    uint32_t (*apply)(const uint32_t *chunk, void *input);
};

extern const struct cs_uov_kernel cs_uov_portable;
/* The best that this CPU can run. */
const struct cs_uov_kernel *cs_uov_fastest(void);

#endif
