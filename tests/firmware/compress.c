/* For the Mega 2560: compresses the same blocks in assembly and in C, each with the LED lit, and
 * sends both states. */
#include "app/board.h"

void plain_compress(uint32_t state[8], const uint8_t *blocks, size_t count);

static struct {
    uint32_t assembly[8], plain[8];
    uint8_t blocks[2 * CS_HASH_BLOCK];
} packet;

int main(void)
{
    uint32_t noise = 1;

    board_init();
    for (unsigned round = 0;; round++) {
        size_t count = round % 3;
        for (size_t i = 0; i < sizeof packet.blocks; i++) {
            noise = noise * 1664525 + 1013904223;
            packet.blocks[i] = round < 3 ? 0 : round < 6 ? 0xff : (uint8_t)(noise >> 24);
        }
        board_busy(true);
        cs_sha256_compress(packet.assembly, packet.blocks, count);
        board_busy(false);
        board_busy(true);
        plain_compress(packet.plain, packet.blocks, count);
        board_busy(false);
        board_send((const uint8_t *)&packet, sizeof packet - sizeof packet.blocks);
    }
}
