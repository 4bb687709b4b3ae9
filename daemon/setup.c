#include "setup.h"

#include <stdlib.h>
#include <time.h>

#include <systemd/sd-daemon.h>

#include <castsign/files.h>

#include "engine.h"
#include "host/log/audit.h"
#include "host/text.h"
#include "log.h"
#include "scheme/error.h"
#include "scheme/key.h"
#include "tc.h"

#define VERIFIER_LINGER (500 * CS_MICROSECOND)
#define SIGNER_LINGER (10 * CS_MILLISECOND)

static struct rule *rules_end(const struct setup *setup)
{
    return setup->rules + setup->config.rule_count;
}

static struct hook *find_hook(const struct setup *setup, const char *name, enum role role)
{
    for (size_t i = 0; setup && i < setup->hook_count; i++)
        if (setup->hooks[i].hook->role == role && !strcmp(setup->hooks[i].hook->name, name))
            return setup->hooks[i].hook;
    return NULL;
}

static struct rule *find_rule(const struct setup *setup, const struct rule_config *config)
{
    for (size_t i = 0; setup && i < setup->config.rule_count; i++)
        if (setup->config.rules[i].role == config->role &&
            !strcmp(setup->config.rules[i].name, config->name))
            return &setup->rules[i];
    return NULL;
}

static bool uses_engine(const struct rule *rules, size_t count, const struct engine *engine)
{
    for (size_t i = 0; i < count; i++)
        if (rules[i].engine == engine)
            return true;
    return false;
}

static int prepare_hook(struct daemon *daemon, struct setup *setup, struct rule *first,
                        struct cs_error *error)
{
    const struct rule_config *config = first->config;
    struct hook *hook = find_hook(daemon->setup, config->interface, config->role);
    if (hook)
        hook->references++;
    else if (!(hook = hook_new(daemon, config, error)))
        return -EIO;
    struct setup_hook *entry = &setup->hooks[setup->hook_count++];
    entry->hook = hook;

    struct filter_settings settings = {.generation = setup->generation, .workers = WORKERS_MAX};
    for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++) {
        if (rule_shares_hook(rule->config, config)) {
            rule->hook = hook;
            settings.workers = CS_MIN(settings.workers, rule->engine->lane_count);
        }
    }
    entry->filter = filter_load(&setup->config, config, &daemon->rings, settings, error);
    return entry->filter ? 0 : -EIO;
}

/* A signer counts its times from a packet's capture, so it need not see the packet before then. */
static uint64_t linger_for(const struct rule_config *rule)
{
    if (rule->role != ROLE_SIGN)
        return rule->role == ROLE_VERIFY ? VERIFIER_LINGER : CS_NEVER;
    return CS_MIN(rule->period ? rule->period : SIGNER_LINGER, rule->idle ? rule->idle : CS_NEVER);
}

/* A large configuration, or a slow name server, may take longer than systemd's watchdog. */
static void show_progress(const struct daemon *daemon)
{
    if (daemon && daemon->setup && workers_alive(daemon, cs_system_time().steady))
        sd_notify(0, "WATCHDOG=1");
}

static int prepare(struct daemon *daemon, struct setup *setup, struct cs_error *error)
{
    for (size_t i = 0; i < setup->config.rule_count; i++) {
        show_progress(daemon);
        setup->rules[i].config = &setup->config.rules[i];
        if (engine_prepare(daemon, setup, &setup->rules[i], error))
            return -EINVAL;
    }
    if (!daemon)
        return 0;
    for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++) {
        show_progress(daemon);
        const struct rule *before = find_rule(daemon->setup, rule->config);
        rule->signing.id = before ? before->signing.id : ++daemon->last_rule_id;
        setup->linger = CS_MIN(setup->linger, linger_for(rule->config));
        if (!rule->hook && rule->config->role != ROLE_SENSORS &&
            prepare_hook(daemon, setup, rule, error))
            return -EIO;
    }
    return 0;
}

struct setup *setup_prepare(struct daemon *daemon, struct config *config, struct cs_error *error)
{
    struct setup *setup = calloc(1, sizeof *setup);
    struct rule *rules = calloc(config->rule_count + 1, sizeof *rules);
    if (!setup || !rules) {
        free(setup);
        free(rules);
        config_free(config);
        cs_error_set(error, "out of memory");
        return NULL;
    }
    setup->config = *config;
    setup->rules = rules;
    setup->linger = SIGNER_LINGER;
    *config = (struct config){0};
    cs_system_random(&setup->generation, sizeof setup->generation);
    setup->generation |= 1;
    if (prepare(daemon, setup, error) == 0)
        return setup;
    setup_free(setup);
    return NULL;
}

void setup_free(struct setup *setup)
{
    if (!setup)
        return;
    for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++)
        engine_release(rule);
    for (size_t i = 0; i < setup->hook_count; i++) {
        filter_free(setup->hooks[i].filter);
        hook_unref(setup->hooks[i].hook);
    }
    config_free(&setup->config);
    free(setup->rules);
    free(setup);
}

void setup_reconcile(const struct setup *setup)
{
    for (size_t i = 0; i < setup->hook_count; i++)
        hook_reconcile(setup->hooks[i].hook);
}

void setup_collect(struct setup *setup)
{
    for (size_t i = 0; i < setup->hook_count; i++) {
        struct hook *hook = setup->hooks[i].hook;
        struct filter_counters *counters = filter_counters(setup->hooks[i].filter);
        uint64_t guarded = filter_take(&counters->guarded);
        uint64_t unguarded = filter_take(&counters->unguarded);
        if (guarded && !hook->counts.guarded)
            log_warning(
                "%s: guard_port is dropping UDP to a matched port at addresses that no rule "
                "matches",
                hook->name);
        if (unguarded && !hook->counts.unguarded)
            log_warning("%s: UDP reaches a monitored port at addresses that no rule matches; under "
                        "action = enforce, guard_port will drop it",
                        hook->name);
        hook->counts.guarded += guarded;
        hook->counts.unguarded += unguarded;
        hook->counts.unparsed += filter_take(&counters->unparsed);
        for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++)
            rule->counts.overrun += filter_take(&counters->overrun[rule - setup->rules]);
    }
}

static void audit_rule(struct cs_audit *audit, const struct rule *rule)
{
    const struct rule_config *config = rule->config;
    char text[CS_ENDPOINT_TEXT_SIZE], prefix[64];
    const struct cs_key *key;
    snprintf(prefix, sizeof prefix, "rule [%s %s]", role_name(config->role), config->name);
    if (config->role == ROLE_SIGN)
        cs_audit_add(audit, "%s interface=%s carry=%s key=%s", prefix, config->interface,
                     config->carry_inline ? "inline" : "manifest", rule->engine->name);
    else if (config->role == ROLE_VERIFY)
        cs_audit_add(audit, "%s interface=%s action=%s", prefix, config->interface,
                     config->monitor ? "monitor" : "enforce");
    for (size_t i = 0; i < config->matches.count; i++) {
        cs_match_format(text, &config->matches.items[i]);
        cs_audit_add(audit, "%s match=%s", prefix, text);
    }
    for (size_t i = 0; rule->trust && (key = cs_trust_at(rule->trust, i)); i++)
        cs_audit_add(audit, "%s %s key=%s", prefix,
                     cs_trust_find(rule->trust, key->id, NULL, NULL, 0) ? "trusts" : "revokes",
                     cs_format_key_id(text, key->id));
}

/* While paused. A signer's last manifests may need a hook that is going. */
static void wind_down(struct daemon *daemon, const struct setup *old, const struct setup *next)
{
    for (unsigned i = 0; i < daemon->worker_count; i++)
        worker_catch_up(&daemon->workers[i]);
    for (struct rule *rule = old->rules; rule < rules_end(old); rule++) {
        if (!next || !uses_engine(next->rules, next->config.rule_count, rule->engine)) {
            if (!uses_engine(old->rules, (size_t)(rule - old->rules), rule->engine))
                engine_retire(rule->engine);
        } else if (rule->config->role == ROLE_SIGN &&
                   !find_hook(next, rule->hook->name, ROLE_SIGN)) {
            engine_finish(rule->engine);
        }
    }
    for (unsigned i = 0; i < daemon->worker_count; i++)
        worker_flush(&daemon->workers[i]);
}

static void drop_return(const struct hook *hook)
{
    struct tc_view view;
    int ifindex = hook->route.ifindex;
    if (hook->role == ROLE_VERIFY && ifindex && !tc_look(&view, tc_filter_place(ifindex, false)) &&
        !view.castsign)
        tc_detach(tc_return_place(ifindex));
}

static void add_unsigned(void *total, const struct cs_flow_report *report)
{
    *(uint64_t *)total += report->counters->count[CS_UNSIGNED];
}

/* While paused. setup_commit adds the overruns, once the old filter is out. */
static void inherit_counts(struct rule *rule, const struct rule *before)
{
    rule->counts = before->counts;
    rule->counts.overrun = 0;
    if (rule->config->role != ROLE_SIGN || rule->engine == before->engine)
        return;
    for (unsigned i = 0; i < before->engine->lane_count; i++)
        cs_signer_each_flow(before->engine->lanes[i].signer, before->signing.id, add_unsigned,
                            &rule->counts.unsigned_before);
}

static void lift_unnamed(struct hook *hook)
{
    if (hook->attached_program)
        log_warning("%s: no %s rule names it any more; its filter is lifted", hook->name,
                    role_name(hook->role));
    hook_detach(hook);
}

static void swap(struct daemon *daemon, struct setup *old, struct setup *setup)
{
    workers_pause(daemon);
    if (old)
        wind_down(daemon, old, setup);
    /* An engine that moves to another interface may still hold frames from the last. */
    for (size_t i = 0; old && i < old->hook_count; i++)
        if (old->hooks[i].hook->references == 1)
            daemon->hooks[old->hooks[i].hook->slot] = NULL;
    daemon->setup = setup;
    for (size_t i = 0; i < setup->hook_count; i++)
        setup->hooks[i].hook->filter = setup->hooks[i].filter;
    for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++) {
        const struct rule *before = find_rule(old, rule->config);
        if (before)
            inherit_counts(rule, before);
        engine_commit(rule);
    }
    workers_resume(daemon);
    workers_nudge(daemon);
}

void setup_commit(struct daemon *daemon, struct setup *setup)
{
    struct setup *old = daemon->setup;
    for (size_t i = 0; old && i < old->hook_count; i++)
        if (old->hooks[i].hook->references == 1)
            lift_unnamed(old->hooks[i].hook);
    swap(daemon, old, setup);
    setup_reconcile(setup);
    if (daemon->audit)
        for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++)
            audit_rule(daemon->audit, rule);
    if (!old)
        return;
    setup_collect(old);
    for (struct rule *rule = old->rules; rule < rules_end(old); rule++) {
        struct rule *after = find_rule(setup, rule->config);
        *(after ? &after->counts.overrun : &daemon->retired_overrun) += rule->counts.overrun;
    }
    for (size_t i = 0; i < old->hook_count; i++)
        if (old->hooks[i].hook->references == 1)
            drop_return(old->hooks[i].hook);
    setup_free(old);
}

static const char *fixed_key_changed(const struct config *a, const struct config *b)
{
    if (config_text_differs(&a->state, &b->state))
        return "state";
    if (config_text_differs(&a->control, &b->control))
        return "control";
    if (config_text_differs(&a->audit, &b->audit) || a->audit_rotate != b->audit_rotate ||
        config_text_differs(&a->audit_key, &b->audit_key))
        return "audit";
    if (memcmp(&a->metrics.v6, &b->metrics.v6, sizeof a->metrics.v6) != 0)
        return "metrics";
    return a->ring != b->ring ? "ring" : a->workers != b->workers ? "workers" : NULL;
}

int setup_reload(struct daemon *daemon, struct cs_error *error)
{
    struct config config;
    int result = config_load(&config, daemon->config_path, error);
    const char *fixed = result ? NULL : fixed_key_changed(&config, &daemon->setup->config);
    if (fixed) {
        cs_error_set(error, "a change of %s in [daemon] takes a restart", fixed);
        result = config_blame(error, &config, 0);
    }
    if (result) {
        config_free(&config);
        return result;
    }
    struct setup *setup = setup_prepare(daemon, &config, error);
    if (!setup)
        return -EINVAL;
    setup_commit(daemon, setup);
    return 0;
}

static bool names_hook(const struct config *config, const struct hook *hook)
{
    for (size_t i = 0; i < config->rule_count; i++)
        if (config->rules[i].role == hook->role && !strcmp(config->rules[i].interface, hook->name))
            return true;
    return false;
}

bool setup_lift_unnamed(struct daemon *daemon)
{
    struct config next;
    struct cs_error error;
    bool valid = config_load(&next, daemon->config_path, &error) == 0;
    for (size_t i = 0; valid && i < daemon->setup->hook_count; i++)
        if (!names_hook(&next, daemon->setup->hooks[i].hook))
            lift_unnamed(daemon->setup->hooks[i].hook);
    config_free(&next);
    return valid;
}

static bool enforces(const struct setup *setup, const struct hook *hook)
{
    for (struct rule *rule = setup->rules; rule < rules_end(setup); rule++)
        if (rule->hook == hook && hook->role == ROLE_VERIFY && !rule->config->monitor)
            return true;
    return false;
}

/* A slow qdisc may still have some of our packets to take. */
static void flush_patiently(struct daemon *daemon)
{
    uint64_t limit = cs_system_time().steady + CS_SECOND;
    for (unsigned i = 0; i < daemon->worker_count; i++)
        while (worker_flush(&daemon->workers[i]) < limit)
            nanosleep(&(struct timespec){.tv_nsec = CS_MILLISECOND}, NULL);
}

void setup_stop(struct daemon *daemon, enum filters_kept kept)
{
    struct setup *setup = daemon->setup;
    if (!setup)
        return;
    for (size_t i = 0; kept != KEEP_ALL && i < setup->hook_count; i++) {
        struct hook *hook = setup->hooks[i].hook;
        if (kept == KEEP_NONE || !enforces(setup, hook))
            hook_detach(hook);
        else if (hook->attached_program)
            log_warning("%s stays closed to matched traffic until castsignd is back; to open it, "
                        "run: castsign detach %s",
                        hook->name, hook->name);
    }
    wind_down(daemon, setup, NULL);
    flush_patiently(daemon);
    for (size_t i = 0; i < setup->hook_count; i++)
        drop_return(setup->hooks[i].hook);
}
