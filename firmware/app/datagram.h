/* Sending UDP from a board that has an Ethernet controller and no IP stack. */
#ifndef CS_FIRMWARE_DATAGRAM_H
#define CS_FIRMWARE_DATAGRAM_H

#include "board.h"

#define DATAGRAM_HEADERS_SIZE (14 + 20 + 8)

/* Writes the Ethernet, IPv4 and UDP headers for a payload. The destination is a multicast group or
 * the broadcast address, so no ARP is needed. */
void datagram_headers(uint8_t out[DATAGRAM_HEADERS_SIZE], const struct cs_settings *settings,
                      const uint8_t *payload, size_t size);

#endif
