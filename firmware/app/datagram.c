#include "datagram.h"

enum {
    IP_SIZE = 20,
    UDP_SIZE = 8,
    PROTOCOL_UDP = 17,
    DONT_FRAGMENT = 0x4000,
    TIME_TO_LIVE = 16,
};

static uint32_t add_words(uint32_t sum, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? data[i] : (uint32_t)data[i] << 8;
    return sum;
}

static uint16_t checksum(uint32_t sum)
{
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

static uint8_t *write_ethernet(uint8_t *out, const struct cs_settings *settings)
{
    const uint8_t *to = settings->destination;
    const uint8_t group[] = {0x01, 0x00, 0x5e, to[1] & 0x7f, to[2], to[3]};

    if (to[0] == 0xff)
        memset(out, 0xff, sizeof group);
    else
        memcpy(out, group, sizeof group);
    out = cs_put16(out + sizeof group, 0x02c5); /* locally administered */
    return cs_put16(cs_put(out, settings->source, 4), 0x0800);
}

void datagram_headers(uint8_t out[DATAGRAM_HEADERS_SIZE], const struct cs_settings *settings,
                      const uint8_t *payload, size_t size)
{
    uint8_t *ip = write_ethernet(out, settings), *udp = ip + IP_SIZE;
    uint16_t length = (uint16_t)(UDP_SIZE + size);

    out = cs_put16(cs_put16(ip, 0x4500), IP_SIZE + length);
    out = cs_put16(cs_put32(out, DONT_FRAGMENT), TIME_TO_LIVE << 8 | PROTOCOL_UDP);
    cs_put(cs_put(cs_put16(out, 0), settings->source, 4), settings->destination, 4);
    cs_put16(out, checksum(add_words(0, ip, IP_SIZE)));

    out = cs_put16(cs_put(cs_put(udp, settings->port, 2), settings->port, 2), length);
    cs_put16(out, 0);
    /* The two addresses end where the UDP header starts. */
    uint32_t sum = add_words(PROTOCOL_UDP + length, udp - 8, 8 + UDP_SIZE);
    uint16_t check = checksum(add_words(sum, payload, size));
    cs_put16(out, check ? check : 0xffff);
}
