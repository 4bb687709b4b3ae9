/* The tc programs. One instance is loaded for each interface and direction; the rings are shared.
 *
 * Stack buffers are zeroed and packet pointers are never subtracted, so that loading needs no
 * CAP_PERFMON. Without it, though, the kernel puts a speculation barrier after most writes to the
 * stack, so the common paths keep to registers.
 *
 * Linux 6.1 also follows mispredicted branches, past the end of any loop. So loops are unrolled,
 * and the large functions are global, to be checked once. Try changes with tests/kernel/run. */
#include <linux/pkt_cls.h>
#include <linux/udp.h>

#include "parse.h"

#define PASS TC_ACT_UNSPEC /* on to other people's filters */

struct filter_settings settings;
struct filter_counters counters;
__u16 ports[65536];
/* Map keys that need no stack. */
const __u32 indices[WORKERS_MAX] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 18);
    __type(key, struct match_key);
    __type(value, struct match_value);
} matches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, WORKERS_MAX);
    __type(key, __u32);
    __type(value, struct ring_control);
} controls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, WORKERS_MAX);
    __type(key, __u32);
    __array(
        values, struct { __uint(type, BPF_MAP_TYPE_RINGBUF); });
} rings SEC(".maps");

/* In place of the stack, where Linux 6.1 refuses most narrow writes without CAP_PERFMON. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct packet);
} scratch SEC(".maps");

/* TC_ACT_SHOT would give a local sender ENOBUFS, and cost it the datagram's later fragments. */
static __always_inline int consume(void)
{
    return (int)bpf_redirect(0, 0);
}

static __always_inline void count(__u64 *counter, const struct __sk_buff *skb)
{
    __u32 segments = skb->gso_size ? skb->gso_segs : 1;
    __sync_fetch_and_add(counter, segments ? segments : 1);
}

/* The barrier keeps the mask, which is how the kernel's verifier learns the bound. */
static __always_inline __u16 port_entry(__u64 port)
{
    barrier_var(port);
    return ports[port & 0xffff];
}

/* What the record will say of a packet, and the worker that gets it. It fits one register. */
struct label {
    union {
        struct {
            __u64 rule : 10, flags : 5, worker : 4, network : 13, payload : 32;
        };
        __u64 bits;
    };
};

_Static_assert(RULES_MAX == 1 << 10 && WORKERS_MAX == 1 << 4, "a label holds just these");

/* By destination address alone: a flow, its fragments, its manifests and any replay of them from
 * another source must all meet the same engine. */
static __always_inline __u32 choose_worker(const struct match_key *key)
{
    if (settings.workers < 2)
        return 0;
    __u32 sum = 0;
#pragma unroll
    for (int i = 0; i < 16; i++)
        sum += key->address[i];
    return sum % settings.workers;
}

/* Linux 6.1 follows the two bounds only if they stay two comparisons, neither of them with 0. */
static __always_inline bool copy_bytes(void *out, struct __sk_buff *skb, __u32 offset, __u64 size,
                                       const __u32 capacity)
{
    barrier_var(size);
    if (size > capacity)
        return false;
    barrier_var(size);
    return size >= 2 && !bpf_skb_load_bytes(skb, offset, out, size);
}

static __always_inline bool copy_frame(struct record *record, struct __sk_buff *skb,
                                       const __u32 capacity)
{
    __u64 size = skb->len;
    record->size = size;
    if (!skb->vlan_present)
        return copy_bytes(record->frame, skb, 0, size, capacity);
    const __u32 tag_offset = 2 * ETH_ALEN;
    __be16 *tag = (__be16 *)(record->frame + tag_offset);
    tag[0] = (__be16)skb->vlan_proto;
    tag[1] = bpf_htons(skb->vlan_tci);
    record->size += VLAN_TAG_SIZE;
    record->network_offset += VLAN_TAG_SIZE;
    record->payload_offset += VLAN_TAG_SIZE;
    return copy_bytes(tag + 2, skb, tag_offset, size - tag_offset,
                      capacity - tag_offset - VLAN_TAG_SIZE) &&
           !bpf_skb_load_bytes(skb, 0, record->frame, tag_offset);
}

static __always_inline bool must_wake(struct label label)
{
    struct ring_control *control = bpf_map_lookup_elem(&controls, &indices[label.worker]);
    if (!control)
        return false;
    /* The atomic read is also the barrier that ring_sleep pairs with. */
    __u64 wanted = __sync_fetch_and_or(&control->wake, 0);
    if (!(wanted & (label.flags & RECORD_CROWDED ? WAKE_CROWDED : WAKE_ANY)))
        return false;
    control->wake = 0;
    return true;
}

static __always_inline bool submit(struct __sk_buff *skb, void *ring, struct label label,
                                   __u64 time, const __u32 capacity)
{
    struct record *record = bpf_ringbuf_reserve(ring, sizeof *record + capacity, 0);
    if (!record)
        return false;
    record->time = time;
    record->ifindex = skb->ifindex;
    record->generation = settings.generation;
    record->segment_size = skb->gso_size;
    record->rule = label.rule;
    record->flags = label.flags;
    record->network_offset = label.network;
    record->payload_offset = label.payload;
    __u64 wake = must_wake(label) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    if (!copy_frame(record, skb, capacity)) {
        bpf_ringbuf_discard(record, wake);
        return false;
    }
    bpf_ringbuf_submit(record, wake);
    return true;
}

static __always_inline bool fails_closed(struct label label)
{
    return (label.flags & (RECORD_CONSUMED | RECORD_EGRESS)) == RECORD_CONSUMED;
}

__noinline int enqueue(struct __sk_buff *skb, __u64 label_bits)
{
    struct label label = {.bits = label_bits};
    __u64 time = bpf_ktime_get_ns();
    const struct ring_control *control = bpf_map_lookup_elem(&controls, &indices[label.worker]);
    if (!control || (time >= control->alive_until && !fails_closed(label)))
        return false;
    void *ring = bpf_map_lookup_elem(&rings, &indices[label.worker]);
    if (!ring)
        return false;
    if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= settings.crowded_size)
        label.flags |= RECORD_CROWDED;

    /* A reservation's size must be a constant. */
    __u32 size = skb->len + VLAN_TAG_SIZE;
    if (size <= 336)
        return submit(skb, ring, label, time, 336);
    if (size <= 1552)
        return submit(skb, ring, label, time, 1552);
    if (size <= 4096)
        return submit(skb, ring, label, time, 4096);
    if (size <= 11264)
        return submit(skb, ring, label, time, 11264);
    if (size <= 28672)
        return submit(skb, ring, label, time, 28672);
    return submit(skb, ring, label, time, FRAME_MAX);
}

static __always_inline int unmatched(struct __sk_buff *skb, __u16 port)
{
    if (port & PORT_GUARDED) {
        count(&counters.guarded, skb);
        return consume();
    }
    if (port & PORT_WATCHED)
        count(&counters.unguarded, skb);
    return PASS;
}

/* `port` is the packet's entry in `ports`, or 0. */
static __always_inline int decide(struct __sk_buff *skb, const struct match_key *key, __u16 port,
                                  struct label label, bool counts)
{
    const struct match_value *match = key->port_class ? bpf_map_lookup_elem(&matches, key) : NULL;
    if (!match)
        return unmatched(skb, port);
    label.rule = match->rule;
    label.worker = choose_worker(key);
    /* A monitor's address must not take a fragment round the guard: the daemon gets to decide. */
    if ((match->consume && !(label.flags & RECORD_MANIFEST)) ||
        (label.flags & RECORD_FRAGMENT && port & PORT_GUARDED))
        label.flags |= RECORD_CONSUMED;
    if (enqueue(skb, label.bits))
        return label.flags & RECORD_CONSUMED ? consume() : PASS;
    if (counts)
        count(&counters.overrun[label.rule], skb);
    return fails_closed(label) ? consume() : PASS;
}

__noinline int filter_any(struct __sk_buff *skb, __u16 flags)
{
    struct packet *packet = bpf_map_lookup_elem(&scratch, &indices[0]);
    if (!packet)
        return consume();
    __builtin_memset(packet, 0, sizeof *packet);
    enum shape shape = parse(packet, skb);
    if (shape == SHAPE_OTHER)
        return PASS;
    if (shape == SHAPE_UNPARSED) {
        count(&counters.unparsed, skb);
        return settings.enforcing ? consume() : PASS;
    }

    bool ethernet = shape == SHAPE_ETHERNET;
    __u16 port = shape == SHAPE_UDP ? port_entry(packet->port) : 0;
    packet->key.bits = MATCH_KEY_BITS + 128;
    packet->key.port_class = ethernet ? packet->port : port & PORT_CLASS;
    if (packet->fragment) {
        flags |= RECORD_FRAGMENT;
        packet->key.port_class = CLASS_ANY;
    } else if (packet->port == (ethernet ? MANIFEST_ETHERTYPE : MANIFEST_PORT)) {
        if (flags & RECORD_EGRESS)
            return PASS;
        flags |= RECORD_MANIFEST;
        packet->key.port_class = CLASS_ANY;
    } else if (packet->key.port_class == CLASS_ANY) {
        return PASS;
    }
    struct label label = {.flags = flags, .network = packet->network, .payload = packet->at};
    return decide(skb, &packet->key, port, label,
                  shape != SHAPE_LATER_FRAGMENT && !(flags & RECORD_MANIFEST));
}

/* Settles plain IPv4 and IPv6 as filter_any would, but touches the stack only once the port
 * matches. */
static __always_inline int filter(struct __sk_buff *skb, const __u16 flags)
{
    const struct ethhdr *ethernet = (const void *)(long)skb->data;
    const void *end = (const void *)(long)skb->data_end;
    const struct iphdr *ipv4 = (const void *)(ethernet + 1);
    const struct ipv6hdr *ipv6 = (const void *)(ethernet + 1);
    const struct udphdr *udp4 = (const void *)(ipv4 + 1), *udp6 = (const void *)(ipv6 + 1);
    struct label label = {.flags = flags, .network = ETH_HLEN};
    struct match_key *key;
    __u16 port;

    if ((const void *)(udp4 + 1) <= end && ethernet->h_proto == bpf_htons(ETH_P_IP)) {
        if (ipv4->protocol != IPPROTO_UDP)
            return PASS;
        if (ipv4->ihl != 5 || ipv4->frag_off & bpf_htons(0x3fff) ||
            udp4->dest == bpf_htons(MANIFEST_PORT))
            return filter_any(skb, flags);
        if (!(port = port_entry(bpf_ntohs(udp4->dest))))
            return PASS;
        if (!(key = bpf_map_lookup_elem(&scratch, &indices[0])))
            return consume();
        *key = (struct match_key){MATCH_KEY_BITS + 32, port & PORT_CLASS, KIND_IPV4, {0}};
        *(__u32 *)key->address = ipv4->daddr;
        label.payload = ETH_HLEN + sizeof *ipv4 + sizeof *udp4;
    } else if ((const void *)(udp6 + 1) <= end && ethernet->h_proto == bpf_htons(ETH_P_IPV6)) {
        if (ipv6->nexthdr != IPPROTO_UDP && !is_extension(ipv6->nexthdr))
            return PASS;
        if (ipv6->nexthdr != IPPROTO_UDP || udp6->dest == bpf_htons(MANIFEST_PORT))
            return filter_any(skb, flags);
        if (!(port = port_entry(bpf_ntohs(udp6->dest))))
            return PASS;
        if (!(key = bpf_map_lookup_elem(&scratch, &indices[0])))
            return consume();
        *key = (struct match_key){MATCH_KEY_BITS + 128, port & PORT_CLASS, KIND_IPV6, {0}};
        *(struct in6_addr *)key->address = ipv6->daddr;
        label.payload = ETH_HLEN + sizeof *ipv6 + sizeof *udp6;
    } else {
        return filter_any(skb, flags);
    }
    return decide(skb, key, port, label, true);
}

SEC("tc")
int castsign_sign(struct __sk_buff *skb)
{
    if ((skb->mark & ~MARK_INDEX) != MARK_BASE)
        return filter(skb, RECORD_EGRESS);
    if (skb->mark == MARK_BASE)
        skb->mark = 0;
    return PASS;
}

SEC("tc")
int castsign_verify(struct __sk_buff *skb)
{
    if (skb->mark != (MARK_BASE | skb->ifindex))
        return filter(skb, 0);
    skb->mark = 0;
    return PASS;
}

/* On lo's egress: hands a verified packet back to the interface that it came in on. */
SEC("tc")
int castsign_return(struct __sk_buff *skb)
{
    __u32 ifindex = skb->mark ^ MARK_BASE;
    if (ifindex == 0 || ifindex > MARK_INDEX)
        return PASS;
    return (int)bpf_redirect(ifindex, BPF_F_INGRESS);
}

char program_license[] SEC("license") = "Dual MIT/GPL";
