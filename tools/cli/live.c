#include "live.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <signal.h>

#include <castsign/files.h>

#include "core/bytes.h"
#include "host/text.h"

static volatile sig_atomic_t stop_requested;

static bool parse_host(union cli_address *address, const char *text, size_t size, bool brackets)
{
    char host[INET6_ADDRSTRLEN] = "";

    if (size >= 2 && text[0] == '[' && text[size - 1] == ']') {
        text++;
        size -= 2;
    } else if (brackets && memchr(text, ':', size)) {
        return false;
    }
    if (size >= sizeof host)
        return false;
    memcpy(host, text, size);
    memset(address, 0, sizeof *address);
    address->any.sa_family = strchr(host, ':') ? AF_INET6 : AF_INET;
    if (address->any.sa_family == AF_INET)
        return inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
    return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1 &&
           !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr);
}

int cli_address_parse(union cli_address *address, const char *text, bool has_port)
{
    const char *end = has_port ? strrchr(text, ':') : text + strlen(text);
    uint64_t port = 0;

    if (!end || !parse_host(address, text, (size_t)(end - text), has_port) ||
        (has_port && cs_parse_number(&port, end + 1, 1, UINT16_MAX, NULL)))
        return cli_fail("\"%s\" is not %s", text,
                        has_port ? "an address and port, such as 239.1.1.1:5000 or [ff15::1]:5000"
                                 : "an IPv4 or IPv6 address");
    if (port == CS_MANIFEST_PORT)
        return cli_fail("\"%s\": port %d carries manifests", text, CS_MANIFEST_PORT);
    *address = cli_address_with_port(*address, (uint16_t)port);
    return CLI_OK;
}

int cli_interface_index(unsigned *index, const char *name)
{
    *index = if_nametoindex(name);
    return *index ? CLI_OK : cli_fail("there is no interface \"%s\"", name);
}

socklen_t cli_address_size(const union cli_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

bool cli_address_is_group(const union cli_address *address)
{
    if (address->any.sa_family == AF_INET)
        return IN_MULTICAST(ntohl(address->v4.sin_addr.s_addr));
    return IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr);
}

uint16_t cli_address_port(const union cli_address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

union cli_address cli_address_with_port(union cli_address address, uint16_t port)
{
    if (address.any.sa_family == AF_INET)
        address.v4.sin_port = htons(port);
    else
        address.v6.sin6_port = htons(port);
    return address;
}

struct cs_flow cli_flow_between(const union cli_address *source,
                                const union cli_address *destination)
{
    struct cs_flow flow = {
        .kind = destination->any.sa_family == AF_INET ? CS_FLOW_IPV4 : CS_FLOW_IPV6,
        .source_port = cli_address_port(source),
        .destination_port = cli_address_port(destination),
    };

    if (flow.kind == CS_FLOW_IPV4) {
        memcpy(flow.source, &source->v4.sin_addr, 4);
        memcpy(flow.destination, &destination->v4.sin_addr, 4);
    } else {
        memcpy(flow.source, &source->v6.sin6_addr, 16);
        memcpy(flow.destination, &destination->v6.sin6_addr, 16);
    }
    return flow;
}

static void request_stop(int number)
{
    stop_requested = 1;
}

void cli_catch_signals(void)
{
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESETHAND | SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool cli_stop_requested(void)
{
    return stop_requested;
}

void cli_wait(struct pollfd *fds, size_t count, uint64_t deadline)
{
    uint64_t now = cs_system_time().steady, wait = deadline - CS_MIN(deadline, now);
    struct timespec timeout = {(time_t)(wait / CS_SECOND), (long)(wait % CS_SECOND)};
    sigset_t stops, usual;

    for (size_t i = 0; i < count; i++)
        fds[i].revents = 0;
    /* Blocked until ppoll, so that a signal cannot slip in after the check. */
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, &usual);
    if (!stop_requested)
        ppoll(fds, count, deadline == CS_NEVER ? NULL : &timeout, &usual);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}
