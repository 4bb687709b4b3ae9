/* Marks for the constant-time tests, which run signing under valgrind with every secret marked
 * undefined: valgrind then reports each branch or address that depends on one.
 *
 * Outside valgrind a mark is a few instructions that do nothing, so the code tested is the code
 * shipped. On a board, or without valgrind's header, it is nothing at all. */
#ifndef CS_CORE_SECRET_H
#define CS_CORE_SECRET_H

#include <stdbool.h>
#include <stddef.h>

#if __STDC_HOSTED__ && defined(__linux__) && __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#define CS_SECRET_MARKS 1
#else
#define CS_SECRET_MARKS 0
#endif

/* For tests: these bytes are secret. */
static inline void cs_classify(const void *data, size_t size)
{
#if CS_SECRET_MARKS
    (void)VALGRIND_MAKE_MEM_UNDEFINED(data, size);
#endif
}

/* These bytes came from secrets, but are public from here on. Say why at each use. */
static inline void cs_declassify(const void *data, size_t size)
{
#if CS_SECRET_MARKS
    (void)VALGRIND_MAKE_MEM_DEFINED(data, size);
#endif
}

/* The same for a verdict that is about to steer a branch. */
static inline bool cs_declassified(bool verdict)
{
    cs_declassify(&verdict, sizeof verdict);
    return verdict;
}

#endif
