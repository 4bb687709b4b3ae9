/* 128-bit vectors: SSE2, NEON, or plain words where the CPU has neither. */
#define VECTOR_SIZE 16
#define TARGET
#include "scheme/uov/kernel_body.h"

const struct cs_uov_kernel cs_uov_portable = {"portable", add_products, apply};
