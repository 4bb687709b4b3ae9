/* Finds a frame's destination. Every walk is bounded, and what lies past a bound is UNPARSED. */
#ifndef CS_EBPF_PARSE_H
#define CS_EBPF_PARSE_H

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "shared.h"

#define VLAN_TAGS_MAX 8
#define VLAN_TAG_SIZE 4
#define EXTENSIONS_MAX 8
#define UDP_HEADER_SIZE 8

enum shape {
    SHAPE_OTHER, /* IP, but certainly not UDP */
    SHAPE_UNPARSED,
    SHAPE_ETHERNET,
    SHAPE_UDP,
    SHAPE_LATER_FRAGMENT,
};

struct packet {
    struct match_key key;
    __u32 network, at, end; /* offsets: the IP header, the next header, the IP packet's end */
    __u16 port;
    bool fragment;
};

static __always_inline bool load(void *out, struct __sk_buff *skb, __u32 at, const __u32 size)
{
    return bpf_skb_load_bytes(skb, at, out, size) == 0;
}

static __always_inline enum shape parse_udp(struct packet *packet, struct __sk_buff *skb)
{
    __be16 port = 0;
    if (packet->at + UDP_HEADER_SIZE > packet->end || !load(&port, skb, packet->at + 2, 2))
        return SHAPE_UNPARSED;
    packet->port = bpf_ntohs(port);
    packet->at += UDP_HEADER_SIZE;
    return SHAPE_UDP;
}

static __always_inline enum shape parse_ipv4(struct packet *packet, struct __sk_buff *skb)
{
    struct iphdr ip = {};
    if (!load(&ip, skb, packet->at, sizeof ip))
        return SHAPE_UNPARSED;
    if (ip.protocol != IPPROTO_UDP)
        return SHAPE_OTHER;
    if (ip.ihl < 5)
        return SHAPE_UNPARSED;
    packet->key.kind = KIND_IPV4;
    __builtin_memcpy(packet->key.address, &ip.daddr, sizeof ip.daddr);
    packet->end = packet->at + bpf_ntohs(ip.tot_len);
    packet->at += ip.ihl * 4;
    packet->fragment = ip.frag_off & bpf_htons(0x3fff);
    return ip.frag_off & bpf_htons(0x1fff) ? SHAPE_LATER_FRAGMENT : parse_udp(packet, skb);
}

static __always_inline bool is_extension(__u8 next)
{
    return next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_FRAGMENT ||
           next == IPPROTO_DSTOPTS || next == IPPROTO_AH;
}

static __always_inline enum shape parse_ipv6(struct packet *packet, struct __sk_buff *skb)
{
    struct ipv6hdr ip = {};
    if (!load(&ip, skb, packet->at, sizeof ip))
        return SHAPE_UNPARSED;
    packet->key.kind = KIND_IPV6;
    __builtin_memcpy(packet->key.address, &ip.daddr, sizeof ip.daddr);
    packet->at += sizeof ip;
    packet->end = ip.payload_len ? packet->at + bpf_ntohs(ip.payload_len) : skb->len;

    __u8 next = ip.nexthdr;
#pragma unroll
    for (int i = 0; i < EXTENSIONS_MAX && is_extension(next); i++) {
        struct {
            __u8 next, length;
            __be16 offset;
        } header = {};
        if (packet->at + 8 > packet->end || !load(&header, skb, packet->at, sizeof header))
            return SHAPE_UNPARSED;
        if (next == IPPROTO_FRAGMENT) {
            if (packet->fragment)
                return SHAPE_UNPARSED;
            packet->fragment = true;
            if (header.offset & bpf_htons(0xfff8))
                return header.next == IPPROTO_UDP || is_extension(header.next)
                           ? SHAPE_LATER_FRAGMENT
                           : SHAPE_OTHER;
            packet->at += 8;
        } else {
            packet->at += next == IPPROTO_AH ? (header.length + 2) * 4 : (header.length + 1) * 8;
        }
        next = header.next;
    }
    if (next == IPPROTO_UDP)
        return parse_udp(packet, skb);
    return is_extension(next) ? SHAPE_UNPARSED : SHAPE_OTHER;
}

static __always_inline bool is_vlan(__be16 type)
{
    return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD) ||
           type == bpf_htons(ETH_P_QINQ1);
}

static __always_inline enum shape parse(struct packet *packet, struct __sk_buff *skb)
{
    __be16 type = 0;
    packet->at = ETH_HLEN;
    if (!load(&type, skb, ETH_HLEN - 2, 2))
        return SHAPE_UNPARSED;
#pragma unroll
    for (int i = 0; i < VLAN_TAGS_MAX && is_vlan(type); i++) {
        if (!load(&type, skb, packet->at + 2, 2))
            return SHAPE_UNPARSED;
        packet->at += VLAN_TAG_SIZE;
    }
    packet->network = packet->at;
    if (type == bpf_htons(ETH_P_IP))
        return parse_ipv4(packet, skb);
    if (type == bpf_htons(ETH_P_IPV6))
        return parse_ipv6(packet, skb);
    if (is_vlan(type) || !load(packet->key.address, skb, 0, ETH_ALEN))
        return SHAPE_UNPARSED;
    packet->key.kind = KIND_ETHERNET;
    packet->port = bpf_ntohs(type);
    return SHAPE_ETHERNET;
}

#endif
