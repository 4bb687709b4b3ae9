/* The tc programs. One instance is loaded for each interface and direction; the rings are shared.
 *
 * Stack buffers are zeroed and packet pointers are never subtracted, so that loading needs no
 * CAP_PERFMON. */
#include <linux/pkt_cls.h>

#include "parse.h"

#define PASS TC_ACT_UNSPEC /* on to other people's filters */

struct filter_settings settings;
struct filter_counters counters;
__u16 ports[65536];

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

static __always_inline struct match_value *find(struct packet *packet, __u16 port_class)
{
    packet->key.bits = MATCH_KEY_BITS + 128;
    packet->key.port_class = port_class;
    return bpf_map_lookup_elem(&matches, &packet->key);
}

/* By destination address alone: a flow, its fragments, its manifests and any replay of them from
 * another source must all meet the same engine. */
static __always_inline __u32 choose_worker(const struct packet *packet)
{
    if (settings.workers < 2)
        return 0;
    __u32 sum = 0;
    for (int i = 0; i < 16; i++)
        sum += packet->key.address[i];
    return sum % settings.workers;
}

static __always_inline bool copy_frame(struct record *record, struct __sk_buff *skb,
                                       const __u32 capacity)
{
    __u64 size = skb->len;
    if (!skb->vlan_present) {
        barrier_var(size);
        return size > 0 && size <= capacity && !bpf_skb_load_bytes(skb, 0, record->frame, size);
    }
    const __u32 tag_offset = 2 * ETH_ALEN;
    __be16 *tag = (__be16 *)(record->frame + tag_offset);
    tag[0] = (__be16)skb->vlan_proto;
    tag[1] = bpf_htons(skb->vlan_tci);
    size -= tag_offset;
    barrier_var(size);
    return size > 0 && size <= capacity - tag_offset - VLAN_TAG_SIZE &&
           !bpf_skb_load_bytes(skb, 0, record->frame, tag_offset) &&
           !bpf_skb_load_bytes(skb, tag_offset, tag + 2, size);
}

static __always_inline bool submit(void *ring, struct ring_control *control, struct __sk_buff *skb,
                                   const struct record *head, const __u32 capacity)
{
    struct record *record = bpf_ringbuf_reserve(ring, sizeof *record + capacity, 0);
    if (!record)
        return false;
    *record = *head;
    if (!copy_frame(record, skb, capacity)) {
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
        return false;
    }
    __u64 reason = head->flags & RECORD_MANIFEST ? WAKE_PROOF : WAKE_DATA;
    if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= control->full_size)
        reason |= WAKE_FULL;
    /* The atomic read is also the barrier that ring_sleep pairs with. */
    bool wake = __sync_fetch_and_or(&control->wake, 0) & reason;
    if (wake)
        control->wake = 0;
    bpf_ringbuf_submit(record, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return true;
}

/* A reservation's size must be a constant. */
static __always_inline bool submit_sized(void *ring, struct ring_control *control,
                                         struct __sk_buff *skb, const struct record *head)
{
    if (head->size <= 336)
        return submit(ring, control, skb, head, 336);
    if (head->size <= 1552)
        return submit(ring, control, skb, head, 1552);
    if (head->size <= 4096)
        return submit(ring, control, skb, head, 4096);
    if (head->size <= 11264)
        return submit(ring, control, skb, head, 11264);
    if (head->size <= 28672)
        return submit(ring, control, skb, head, 28672);
    return submit(ring, control, skb, head, FRAME_MAX);
}

static __always_inline int capture(struct __sk_buff *skb, const struct packet *packet,
                                   struct match_value match, __u16 flags)
{
    bool take = match.consume && !(flags & RECORD_MANIFEST);
    bool closed = take && !(flags & RECORD_EGRESS);
    __u32 worker = choose_worker(packet);
    struct ring_control *control = bpf_map_lookup_elem(&controls, &worker);
    void *ring = bpf_map_lookup_elem(&rings, &worker);
    __u32 tag = skb->vlan_present ? VLAN_TAG_SIZE : 0;
    struct record head;
    __builtin_memset(&head, 0, sizeof head);
    head.time = bpf_ktime_get_ns();
    head.ifindex = skb->ifindex;
    head.generation = settings.generation;
    head.size = skb->len + tag;
    head.segment_size = skb->gso_size;
    head.rule = match.rule;
    head.flags = flags | (take ? RECORD_CONSUMED : 0);
    head.network_offset = packet->network + tag;
    head.payload_offset = packet->at + tag;

    if (control && ring && (closed || head.time < control->alive_until) &&
        submit_sized(ring, control, skb, &head))
        return take ? consume() : PASS;
    if (!(flags & RECORD_MANIFEST) && !(packet->fragment && !packet->port))
        count(&counters.overrun[match.rule % RULES_MAX], skb);
    return closed ? consume() : PASS;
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

static __always_inline int filter(struct __sk_buff *skb, __u16 flags)
{
    struct packet packet;
    __builtin_memset(&packet, 0, sizeof packet);
    enum shape shape = parse(&packet, skb);
    if (shape == SHAPE_OTHER)
        return PASS;
    if (shape == SHAPE_UNPARSED) {
        count(&counters.unparsed, skb);
        return settings.enforcing ? consume() : PASS;
    }

    bool ethernet = shape == SHAPE_ETHERNET;
    __u16 port = shape == SHAPE_UDP ? ports[packet.port] : 0;
    __u16 port_class = ethernet ? packet.port : port & PORT_CLASS;
    if (packet.fragment) {
        flags |= RECORD_FRAGMENT;
        port_class = CLASS_ANY;
    } else if (packet.port == (ethernet ? MANIFEST_ETHERTYPE : MANIFEST_PORT)) {
        if (flags & RECORD_EGRESS)
            return PASS;
        flags |= RECORD_MANIFEST;
        port_class = CLASS_ANY;
    } else if (ethernet && port_class == CLASS_ANY) {
        return PASS;
    }
    const struct match_value *match = port_class ? find(&packet, port_class) : NULL;
    if (!match)
        return unmatched(skb, port);
    struct match_value value = *match;
    /* A monitor's address must not open a way round the guard: the daemon gets to decide. */
    if (packet.fragment && (port & PORT_GUARDED))
        value.consume = true;
    return capture(skb, &packet, value, flags);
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
