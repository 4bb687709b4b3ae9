#include "filter.h"

#include <stdlib.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "core/bytes.h"
#include "scheme/error.h"

#ifdef __clang_analyzer__ /* which would find a leak in the generated code */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *s)
    __attribute__((ownership_takes(malloc, 1)));
#endif
#include "filter.skel.h"

#define PORT_COUNT 65536
/* Waking at this much keeps what the worker reads in the CPU's cache. */
#define CROWDED_SIZE ((size_t)512 << 10)

struct filter {
    struct filter_bpf *bpf;
    struct filter_program main, back;
};

struct entry {
    const struct cs_match *match;
    const struct rule_config *rule;
};

struct table {
    struct filter_bpf *bpf;
    const struct config *config;
    struct entry *entries;
    size_t count;
};

static struct match_key key_of(uint8_t kind, const uint8_t address[16], unsigned prefix_length,
                               uint16_t port_class)
{
    struct match_key key = {MATCH_KEY_BITS + prefix_length, port_class, kind, {0}};
    memcpy(key.address, address, sizeof key.address);
    return key;
}

static int add(const struct table *table, const struct entry *entry, uint16_t port_class,
               bool consume)
{
    const struct cs_match *match = entry->match;
    struct match_key key = key_of(match->kind, match->address, match->prefix_length, port_class);
    struct match_value value = {(uint16_t)(entry->rule - table->config->rules), consume};
    return bpf_map_update_elem(bpf_map__fd(table->bpf->maps.matches), &key, &value, BPF_ANY);
}

/* Starts a new class wherever some match's range begins or ends. */
static int classify_ports(const struct table *table)
{
    struct edge {
        int matches, guarded, watched;
        bool cut;
    } *edges = calloc(PORT_COUNT + 1, sizeof *edges), open = {0};
    if (!edges)
        return -ENOMEM;
    edges[PTP_EVENT_PORT].cut = edges[PTP_GENERAL_PORT + 1].cut = true;
    for (const struct entry *entry = table->entries; entry < table->entries + table->count;
         entry++) {
        const struct rule_config *rule = entry->rule;
        bool guard = rule->role == ROLE_VERIFY && rule->guard_port && match_has_port(entry->match);
        for (int step = 1; step >= -1 && entry->match->kind != CS_FLOW_ETHERNET; step -= 2) {
            struct edge *edge =
                &edges[step > 0 ? entry->match->first_port : entry->match->last_port + 1];
            edge->cut = true;
            edge->matches += step;
            *(rule->monitor ? &edge->watched : &edge->guarded) += guard ? step : 0;
        }
    }
    unsigned port_class = 0;
    for (size_t port = 0; port < PORT_COUNT; port++) {
        open.matches += edges[port].matches;
        open.guarded += edges[port].guarded;
        open.watched += edges[port].watched;
        port_class += open.matches && edges[port].cut;
        table->bpf->bss->ports[port] =
            (uint16_t)((open.matches ? port_class : 0) | (open.guarded ? PORT_GUARDED : 0) |
                       (open.watched ? PORT_WATCHED : 0));
    }
    free(edges);
    return port_class > PORT_CLASS ? -ENOSPC : 0;
}

/* The trie finds only the longest prefix, which must answer for the shorter ones too. */
static bool fragments_are_consumed(const struct table *table, const struct entry *entry)
{
    bool consumed = rule_consumes(entry->rule);
    for (size_t i = 0; i < table->count && !consumed; i++)
        consumed = rule_consumes(table->entries[i].rule) &&
                   match_contains(table->entries[i].match, entry->match);
    return consumed;
}

static int add_entry(const struct table *table, const struct entry *entry)
{
    const struct cs_match *match = entry->match;
    const uint16_t *ports = table->bpf->bss->ports;
    bool consume = rule_consumes(entry->rule);
    int result = add(table, entry, CLASS_ANY, fragments_are_consumed(table, entry));
    if (match->kind == CS_FLOW_ETHERNET)
        return result ? result : add(table, entry, match->first_port, consume);
    for (unsigned port_class = ports[match->first_port] & PORT_CLASS;
         !result && port_class <= (ports[match->last_port] & PORT_CLASS); port_class++)
        if (!consume || port_class != (ports[PTP_EVENT_PORT] & PORT_CLASS))
            result = add(table, entry, (uint16_t)port_class, consume);
    return result;
}

static int fill(struct filter_bpf *bpf, const struct config *config,
                const struct rule_config *first)
{
    struct table table = {bpf, config, calloc(CONFIG_MATCHES_MAX, sizeof *table.entries), 0};
    if (!table.entries)
        return -ENOMEM;
    for (const struct rule_config *rule = first; rule < config->rules + config->rule_count;
         rule++) {
        if (!rule_shares_hook(rule, first))
            continue;
        bpf->bss->settings.enforcing |= rule->role == ROLE_VERIFY && !rule->monitor;
        for (size_t i = 0; i < rule->matches.count; i++)
            table.entries[table.count++] = (struct entry){&rule->matches.items[i], rule};
    }
    int result = classify_ports(&table);
    for (size_t i = 0; !result && i < table.count; i++)
        result = add_entry(&table, &table.entries[i]);
    free(table.entries);
    return result;
}

static struct filter_program describe(const struct bpf_program *program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof info;
    int fd = bpf_program__fd(program);
    bpf_obj_get_info_by_fd(fd, &info, &size);
    return (struct filter_program){fd, info.id};
}

static int load(struct filter *filter, const struct rings *rings, bool signs)
{
    struct filter_bpf *bpf = filter->bpf = filter_bpf__open();
    if (!bpf)
        return -ENOMEM;
    bpf_program__set_autoload(bpf->progs.castsign_sign, signs);
    bpf_program__set_autoload(bpf->progs.castsign_verify, !signs);
    bpf_program__set_autoload(bpf->progs.castsign_return, !signs);
    int result = bpf_map__reuse_fd(bpf->maps.rings, rings->rings_fd);
    if (!result)
        result = bpf_map__reuse_fd(bpf->maps.controls, rings->controls_fd);
    if (!result)
        result = filter_bpf__load(bpf);
    if (result)
        return result;
    filter->main = describe(signs ? bpf->progs.castsign_sign : bpf->progs.castsign_verify);
    if (!signs)
        filter->back = describe(bpf->progs.castsign_return);
    return 0;
}

struct filter *filter_load(const struct config *config, const struct rule_config *first,
                           const struct rings *rings, struct filter_settings settings,
                           struct cs_error *error)
{
    struct filter *filter = calloc(1, sizeof *filter);
    int result = filter ? load(filter, rings, first->role == ROLE_SIGN) : -ENOMEM;
    if (result) {
        cs_error_set(error, "cannot load the tc program: %s; %s", strerror(-result),
                     result == -EPERM ? "that needs CAP_BPF and CAP_NET_ADMIN"
                                      : "--verbose shows what the kernel said");
    } else {
        settings.crowded_size = (uint32_t)CS_MIN(rings->ring[0].size / 4, CROWDED_SIZE);
        filter->bpf->bss->settings = settings;
        result = fill(filter->bpf, config, first);
        if (!result)
            return filter;
        cs_error_set(error, "cannot store the matches of %s: %s", first->interface,
                     result == -ENOSPC ? "too many different port ranges" : strerror(-result));
    }
    filter_free(filter);
    return NULL;
}

void filter_free(struct filter *filter)
{
    if (filter)
        filter_bpf__destroy(filter->bpf);
    free(filter);
}

struct filter_program filter_main(const struct filter *filter)
{
    return filter->main;
}

struct filter_program filter_return(const struct filter *filter)
{
    return filter->back;
}

struct filter_counters *filter_counters(const struct filter *filter)
{
    return &filter->bpf->bss->counters;
}

unsigned filter_port_flags(const struct filter *filter, uint16_t port)
{
    return filter->bpf->bss->ports[port] & ~(unsigned)PORT_CLASS;
}

int filter_find(const struct filter *filter, const struct cs_flow *flow)
{
    uint16_t port = flow->destination_port;
    uint16_t port_class =
        flow->kind == CS_FLOW_ETHERNET ? port : filter->bpf->bss->ports[port] & PORT_CLASS;
    struct match_key key = key_of(flow->kind, flow->destination, 128, port_class);
    struct match_value value;
    if (!port_class || bpf_map_lookup_elem(bpf_map__fd(filter->bpf->maps.matches), &key, &value))
        return -1;
    return value.rule;
}
