/* One non-blocking connection between a verifier and an oracle, plain or under TLS 1.3. */
#ifndef CS_HOST_ORACLE_CHANNEL_H
#define CS_HOST_ORACLE_CHANNEL_H

#include <sys/socket.h>

#include "host/oracle/tls.h"

#define CS_CHANNEL_BUFFER 16384
#define CS_ADDRESS_CHOICES 4

/* A host name may stand for several addresses. */
struct cs_oracle_address {
    struct sockaddr_storage choices[CS_ADDRESS_CHOICES];
    socklen_t sizes[CS_ADDRESS_CHOICES];
    size_t count;
    bool tls;
};

/* HOST:PORT if it has a colon and no slash, else a socket's path. May block on a name. */
int cs_oracle_address_parse(struct cs_oracle_address *address, const char *text,
                            struct cs_error *error);

struct cs_buffer {
    size_t size;
    uint8_t data[CS_CHANNEL_BUFFER];
};

static inline size_t cs_buffer_room(const struct cs_buffer *buffer)
{
    return sizeof buffer->data - buffer->size;
}

void cs_buffer_consume(struct cs_buffer *buffer, size_t size);

struct cs_channel {
    int fd, poller;
    void *owner; /* the data of its epoll events */
    SSL *session;
    uint32_t events;
    bool blocked;        /* on the socket taking more output */
    const char *failure; /* why a call failed */
    struct cs_buffer in, out;
};

/* Takes `fd` whatever the result, and adds it to the epoll set `poller`. `tls` may be NULL. */
bool cs_channel_open(struct cs_channel *channel, int fd, int poller, void *owner,
                     const struct cs_tls *tls, bool server);
void cs_channel_close(struct cs_channel *channel);

/* Adds to `in` what has arrived. Returns the number of bytes, or -1 once the connection is over. */
ssize_t cs_channel_receive(struct cs_channel *channel);
/* Sends what it can of `out`, and asks for the next event. With `again` that comes as soon as there
 * is room to send, so that the caller can give others a turn. */
bool cs_channel_send(struct cs_channel *channel, bool again);

#endif
