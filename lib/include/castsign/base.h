/* Types that every part of libcastsign shares.
 *
 * Conventions: outputs come first. A function that can fail returns 0 or a negative errno (or
 * NULL), and explains itself in a `struct cs_error`, which may be NULL. A struct that starts with
 * `size` may grow: set that member to its sizeof, and zero what you do not use. Handles are not
 * thread-safe; use one per thread. Times are in nanoseconds. */
#ifndef CASTSIGN_BASE_H
#define CASTSIGN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define CS_API extern "C" __attribute__((visibility("default")))
#else
#define CS_API __attribute__((visibility("default")))
#endif

#define CS_MICROSECOND UINT64_C(1000)
#define CS_MILLISECOND UINT64_C(1000000)
#define CS_SECOND UINT64_C(1000000000)
#define CS_NEVER UINT64_MAX

#define CS_KEY_ID_SIZE 16
#define CS_DEVICE_NAME_MAX 32

/* One line, without a newline. It may quote the user's bytes: escape it before showing it. */
struct cs_error {
    char text[512];
};

/* The engines read no clock. `steady` never steps and drives every deadline; `utc` is what gets
 * signed and compared. For a capture file both are the packet's time stamp. */
struct cs_time {
    uint64_t steady;
    uint64_t utc;
};

/* One member of a fleet. Keys that stand alone have an empty name. */
struct cs_device {
    uint16_t generation;
    char name[CS_DEVICE_NAME_MAX + 1]; /* letters, digits and "._-"; zero-filled */
};

/* Fills `out` with secret random bytes. It cannot fail. */
typedef void cs_random_fn(void *out, size_t size);

CS_API const char *cs_version(void);

#endif
