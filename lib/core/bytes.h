/* Big-endian integers, and a bounded cursor for reading them. */
#ifndef CS_CORE_BYTES_H
#define CS_CORE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CS_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline uint16_t cs_get16(const uint8_t *at)
{
    return (uint16_t)((uint16_t)at[0] << 8 | at[1]);
}

static inline uint32_t cs_get32(const uint8_t *at)
{
    return (uint32_t)cs_get16(at) << 16 | cs_get16(at + 2);
}

static inline uint64_t cs_get64(const uint8_t *at)
{
    return (uint64_t)cs_get32(at) << 32 | cs_get32(at + 4);
}

/* The writers return the place after what they wrote. */
static inline uint8_t *cs_put16(uint8_t *at, uint16_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
    return at + 2;
}

static inline uint8_t *cs_put32(uint8_t *at, uint32_t value)
{
    return cs_put16(cs_put16(at, (uint16_t)(value >> 16)), (uint16_t)value);
}

static inline uint8_t *cs_put64(uint8_t *at, uint64_t value)
{
    return cs_put32(cs_put32(at, (uint32_t)(value >> 32)), (uint32_t)value);
}

static inline uint8_t *cs_put(uint8_t *at, const void *data, size_t size)
{
    if (size)
        memcpy(at, data, size);
    return at + size;
}

/* Reading past the end sets `failed` and yields NULL or 0, so a parser checks once, at its end. */
struct cs_cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline const uint8_t *cs_take(struct cs_cursor *cursor, size_t size)
{
    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        return NULL;
    }
    const uint8_t *at = cursor->at;
    cursor->at += size;
    cursor->left -= size;
    return at;
}

static inline void cs_take_into(void *out, struct cs_cursor *cursor, size_t size)
{
    const uint8_t *at = cs_take(cursor, size);
    if (at)
        memcpy(out, at, size);
}

static inline uint8_t cs_take8(struct cs_cursor *cursor)
{
    const uint8_t *at = cs_take(cursor, 1);
    return at ? *at : 0;
}

static inline uint16_t cs_take16(struct cs_cursor *cursor)
{
    const uint8_t *at = cs_take(cursor, 2);
    return at ? cs_get16(at) : 0;
}

static inline uint32_t cs_take32(struct cs_cursor *cursor)
{
    const uint8_t *at = cs_take(cursor, 4);
    return at ? cs_get32(at) : 0;
}

static inline uint64_t cs_take64(struct cs_cursor *cursor)
{
    const uint8_t *at = cs_take(cursor, 8);
    return at ? cs_get64(at) : 0;
}

/* Zeroes a secret, in a way that the compiler must keep. */
static inline void cs_wipe(void *secret, size_t size)
{
    memset(secret, 0, size);
    __asm__ volatile("" : : "r"(secret) : "memory");
}

#endif
