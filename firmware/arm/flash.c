#include "arm/flash.h"

void board_store_read(void *out, uint32_t offset, size_t size)
{
    memcpy(out, (const void *)(flash_layout.store + offset), size);
}

void board_store_write(uint32_t offset, const uint8_t *data, size_t size)
{
    const size_t step = flash_layout.write_size;

    for (size_t i = 0; i < size; i += step)
        flash_write(flash_layout.store + offset + i, data + i, CS_MIN(size - i, step));
}

void board_store_erase(uint32_t offset, size_t size)
{
    for (size_t i = 0; i < size; i += flash_layout.erase_size)
        flash_erase(flash_layout.store + offset + i);
}
