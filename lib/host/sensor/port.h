/* Where the sensor gateway reads and writes: serial ports, UDP sockets and files. */
#ifndef CS_HOST_SENSOR_PORT_H
#define CS_HOST_SENSOR_PORT_H

#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <termios.h>

#include <castsign/base.h>

struct cs_udp_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
    char interface[IF_NAMESIZE]; /* empty: as the routes say */
};

/* "ADDR:PORT[@INTERFACE]". */
int cs_udp_parse(struct cs_udp_address *address, const char *text, struct cs_error *error);

struct cs_port {
    bool udp;
    struct cs_udp_address address;
    char path[PATH_MAX];
    speed_t speed;
};

/* The spellings are in sensors.h. */
int cs_port_parse_input(struct cs_port *port, const char *text, struct cs_error *error);
int cs_port_parse_output(struct cs_port *port, const char *text, struct cs_error *error);

/* These return a descriptor, which but for stdout's does not block, or a negative errno. */
int cs_port_open_input(const struct cs_port *port, struct cs_error *error);
int cs_port_open_output(const struct cs_port *port, struct cs_error *error);

/* How many datagrams a socket has had no room for. It wraps. */
uint32_t cs_port_dropped(int fd);

/* Whether the output's file has been renamed or removed, as by log rotation. */
bool cs_port_moved(const struct cs_port *port, int fd);
/* Writes one whole line, or returns a negative errno. */
int cs_port_write(const struct cs_port *port, int fd, const char *line, size_t size);

#endif
