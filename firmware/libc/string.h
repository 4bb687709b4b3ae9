/* All of the C library that the sensor needs, for toolchains that come without one. */
#ifndef CS_FIRMWARE_STRING_H
#define CS_FIRMWARE_STRING_H

#include <stddef.h>

void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int value, size_t size);
int memcmp(const void *first, const void *second, size_t size);
size_t strlen(const char *text);

#endif
