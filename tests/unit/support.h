/* What the unit tests share. */
#ifndef CS_TEST_SUPPORT_H
#define CS_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>

/* Seeded randomness; test_random is a cs_random_fn. */
void test_seed(uint64_t seed);
void test_random(void *out, size_t size);
uint32_t test_below(uint32_t bound);

/* Returns the number of bytes. */
size_t test_unhex(uint8_t *out, size_t capacity, const char *hex);
/* Loads $CASTSIGN_SHARED/vectors/NAME, and skips the test if that variable is not set. */
json_t *test_vectors(const char *name);

#endif
