/* The store, on a board whose flash can be read as memory. flash.c has the store's three functions
 * of board.h, and the board has these. */
#ifndef CS_FIRMWARE_FLASH_H
#define CS_FIRMWARE_FLASH_H

#include "arm/cortex.h"

struct flash_layout {
    uint32_t store; /* its address */
    uint32_t write_size, erase_size;
};

extern const struct flash_layout flash_layout;

/* One operation each. A write of less than `write_size` bytes leaves the rest erased. */
void flash_write(uint32_t address, const uint8_t *data, size_t size);
void flash_erase(uint32_t address);

#endif
