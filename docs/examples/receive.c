/* Joins an IPv4 group, and writes the payloads that KEY signed to stdout.
 * cc receive.c $(pkg-config --cflags --libs castsign) -o receive && ./receive KEY GROUP PORT */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <castsign/files.h>
#include <castsign/verifier.h>

static void put(void *user, const struct cs_output *output)
{
    (void)user;
    if (output->kind == CS_OUTPUT_DATA && output->payload)
        fwrite(output->payload, 1, output->payload_size, stdout);
}

int main(int argc, char **argv)
{
    struct cs_error error = {"usage: receive KEY.pub GROUP PORT"};
    struct ip_mreq join = {0};
    struct cs_verifier_options options = {
        .size = sizeof options, .trust = cs_trust_new(), .random = cs_system_random, .output = put};
    struct cs_verifier *verifier;
    if (argc != 4 || !inet_aton(argv[2], &join.imr_multiaddr) ||
        cs_trust_load(options.trust, argv[1], &error) ||
        !(verifier = cs_verifier_new(&options, &error)))
        errx(2, "%s", error.text);

    uint16_t ports[] = {(uint16_t)strtoul(argv[3], NULL, 10), CS_MANIFEST_PORT};
    struct pollfd in[2];
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in to = {AF_INET, htons(ports[i]), join.imr_multiaddr, {0}};
        in[i] = (struct pollfd){socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), POLLIN, 0};
        if (bind(in[i].fd, (struct sockaddr *)&to, sizeof to) ||
            setsockopt(in[i].fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &join, sizeof join))
            err(2, "cannot join %s", argv[2]);
    }
    while (fflush(stdout) == 0 && poll(in, 2, 10) >= 0) {
        for (int i = 0; i < 2; i++) {
            static uint8_t payload[65536], packet[65536];
            struct sockaddr_in from = {0};
            ssize_t size = recvfrom(in[i].fd, payload, sizeof payload, 0, (struct sockaddr *)&from,
                                    &(socklen_t){sizeof from});
            if (size < 0)
                continue;
            struct cs_flow flow = {CS_FLOW_IPV4, 0, ntohs(from.sin_port), ports[i], {0}, {0}};
            memcpy(flow.source, &from.sin_addr, 4);
            memcpy(flow.destination, &join.imr_multiaddr, 4);
            struct cs_frame frame = {.data = packet, .link_type = CS_LINK_RAW};
            frame.size = cs_frame_wrap(packet, sizeof packet, &flow, payload, size);
            cs_verifier_push(verifier, &frame, 1, cs_system_time());
        }
        cs_verifier_tick(verifier, cs_system_time());
    }
}
