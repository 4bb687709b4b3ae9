#include "scheme/uov/kernel.h"

#ifdef __x86_64__
#define VECTOR_SIZE 32
#define TARGET __attribute__((target("avx2")))
#include "scheme/uov/kernel_body.h"

static const struct cs_uov_kernel avx2 = {"avx2", add_products, apply};
#endif

const struct cs_uov_kernel *cs_uov_fastest(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return &avx2;
#endif
    return &cs_uov_portable;
}
