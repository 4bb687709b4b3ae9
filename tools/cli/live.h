/* What the commands that run on live traffic share: addresses, and waiting until a signal. */
#ifndef CS_CLI_LIVE_H
#define CS_CLI_LIVE_H

#include <netinet/in.h>
#include <poll.h>

#include <castsign/frame.h>

#include "cli.h"

#define CLI_PAYLOAD_MAX 65507
#define CLI_HEADERS_MAX 48 /* that cs_frame_wrap puts before a payload */

union cli_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* These return an exit status, and have reported a failure. */
/* "ADDR:PORT" or "[ADDR]:PORT"; without `has_port`, "ADDR". */
int cli_address_parse(union cli_address *address, const char *text, bool has_port);
int cli_interface_index(unsigned *index, const char *name);

socklen_t cli_address_size(const union cli_address *address);
bool cli_address_is_group(const union cli_address *address);
uint16_t cli_address_port(const union cli_address *address);
union cli_address cli_address_with_port(union cli_address address, uint16_t port);
struct cs_flow cli_flow_between(const union cli_address *source,
                                const union cli_address *destination);

/* Makes SIGINT and SIGTERM ask for a stop, and a closed pipe an error. A second signal kills. */
void cli_catch_signals(void);
bool cli_stop_requested(void);
/* Polls until the steady time `deadline`, or until a stop is requested. */
void cli_wait(struct pollfd *fds, size_t count, uint64_t deadline);

#endif
