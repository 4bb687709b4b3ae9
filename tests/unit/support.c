#include "support.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t state = 1;

/* SplitMix64. */
static uint64_t next(void)
{
    uint64_t value = state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

void test_seed(uint64_t seed)
{
    state = seed;
}

void test_random(void *out, size_t size)
{
    for (size_t done = 0; done < size; done += 8) {
        uint64_t value = next();
        memcpy((uint8_t *)out + done, &value, size - done < 8 ? size - done : 8);
    }
}

uint32_t test_below(uint32_t bound)
{
    return (uint32_t)(next() % bound);
}

size_t test_unhex(uint8_t *out, size_t capacity, const char *hex)
{
    size_t size = 0;

    assert_int_equal(sodium_hex2bin(out, capacity, hex, strlen(hex), NULL, &size, NULL), 0);
    return size;
}

json_t *test_vectors(const char *name)
{
    const char *shared = getenv("CASTSIGN_SHARED");
    char path[4096];

    if (!shared) {
        skip();
        return NULL;
    }
    snprintf(path, sizeof path, "%s/vectors/%s", shared, name);
    json_t *vectors = json_load_file(path, 0, NULL);
    assert_non_null(vectors);
    return vectors;
}
