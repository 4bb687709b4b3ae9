#include "engine.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/audit.h"
#include "host/keyfile.h"
#include "host/oracle_client.h"
#include "host/report.h"
#include "host/sensors.h"
#include "host/state.h"
#include "host/text.h"
#include "log.h"
#include "paths.h"
#include "scheme/error.h"

/* A rule's oracle keys, with their paths resolved. */
struct oracle_setting {
    struct cs_oracle_options options;
    const char *addresses[CONFIG_TEXTS_MAX];
    char *commitments[CONFIG_TEXTS_MAX], *key;
};

static struct engine *engine_new(struct daemon *daemon, struct rule *rule, const char *name,
                                 unsigned lane_count)
{
    struct engine *engine = rule->engine = calloc(1, sizeof *engine);
    if (!engine)
        return NULL;
    *engine = (struct engine){
        .daemon = daemon, .references = 1, .role = rule->config->role, .lane_count = lane_count};
    snprintf(engine->name, sizeof engine->name, "%s", name);
    for (unsigned i = 0; i < lane_count; i++)
        engine->lanes[i] = (struct lane){.engine = engine, .worker = &daemon->workers[i]};
    return engine;
}

/* Looks in the new setup, then in the running one. Returns the rule that it took the engine of. */
static const struct rule *share_engine(struct daemon *daemon, const struct setup *setup,
                                       struct rule *rule, const char *name,
                                       const struct cs_device *device)
{
    const struct setup *setups[] = {setup, daemon->setup};
    for (size_t s = 0; s < CS_COUNT(setups) && setups[s]; s++) {
        for (size_t i = 0; i < setups[s]->config.rule_count; i++) {
            const struct rule *other = &setups[s]->rules[i];
            struct engine *engine = other->engine;
            if (!engine || engine->role != rule->config->role || strcmp(engine->name, name) != 0)
                continue;
            const struct cs_key *key = engine->lanes[0].key;
            if (device && (strcmp(key->device.name, device->name) != 0 ||
                           key->device.generation != device->generation))
                continue;
            rule->engine = engine;
            engine->references++;
            return other;
        }
    }
    return NULL;
}

static void warn_of_fixed_keys(const struct rule_config *rule, const struct rule_config *first)
{
    if (rule->buffer != first->buffer || rule->max_flows != first->max_flows ||
        rule->tickets != first->tickets || rule->early_rate != first->early_rate)
        log_warning("[%s %s]: buffer, max_flows, tickets and early_rate stay as they were when its "
                    "%s was first used, until a restart",
                    role_name(rule->role), rule->name, rule->role == ROLE_SIGN ? "key" : "name");
}

static int open_signer_lane(struct lane *lane, const struct config *config,
                            const struct rule_config *rule, const char *path,
                            struct cs_error *error)
{
    struct cs_signer_options options = {
        .size = sizeof options,
        .key = lane->key = cs_key_load_secret(path, error),
        .random = cs_system_random,
        .output = lane_output,
        .event = lane_event,
        .user = lane,
        .max_flows = (uint32_t)rule->max_flows,
        .buffer = rule->buffer,
        .early_rate = (uint32_t)rule->early_rate,
        .no_tickets = !rule->tickets,
        .skip_checksums = true,
    };
    if (!lane->key || cs_session_reserve(&options.session, config->state.text, lane->key,
                                         cs_system_time().utc, error))
        return -EINVAL;
    lane->signer = cs_signer_new(&options, error);
    return lane->signer ? 0 : -EINVAL;
}

static int find_signer(struct daemon *daemon, struct setup *setup, struct rule *rule,
                       const struct cs_key *key, const char *path, struct cs_error *error)
{
    char id[CS_VALUE_TEXT_SIZE];
    const struct rule *other =
        share_engine(daemon, setup, rule, cs_format_key_id(id, key->id), &key->device);
    if (other) {
        warn_of_fixed_keys(rule->config, other->config);
        return 0;
    }
    /* Each lane is a session. A stateful key has one state, and receivers follow only so many. */
    unsigned lanes = key->scheme->lease ? 1 : CS_MIN(daemon->worker_count, CS_LIVE_SESSIONS);
    if (!engine_new(daemon, rule, id, lanes))
        return cs_fail(error, ENOMEM, "out of memory");
    int result = 0;
    for (unsigned i = 0; i < lanes && !result; i++)
        result =
            open_signer_lane(&rule->engine->lanes[i], &setup->config, rule->config, path, error);
    return result;
}

static void warn_of_key(const struct cs_key *key, const char *path)
{
    struct stat status;
    uint64_t now = cs_system_time().utc;
    if (stat(path, &status) == 0 && status.st_mode & S_IROTH)
        log_warning("%s: anyone can read this secret key; chmod 600 it", path);
    if (now < key->not_before || (key->not_after && now > key->not_after))
        log_warning("%s: the key is outside its dates, so receivers will refuse it", path);
}

static int prepare_signer(struct daemon *daemon, struct setup *setup, struct rule *rule,
                          struct cs_error *error)
{
    const struct rule_config *config = rule->config;
    uint32_t mtu;
    rule->signing = (struct cs_sign_rule){
        .size = sizeof rule->signing,
        .matches = config->matches.items,
        .match_count = config->matches.count,
        .carry = config->carry_inline ? CS_CARRY_INLINE : CS_CARRY_MANIFEST,
        .period = config->period,
        .idle = config->idle,
        .repeat = (uint32_t)config->repeat,
        .nat = config->nat,
    };
    if (hook_check_interface(&mtu, config->interface, error))
        return config_blame(error, &setup->config, config->line);

    /* This first reading takes no lock, which the running engine may hold. */
    char *path = path_of_secret(&setup->config, config->key.text);
    struct cs_key *key = cs_keyfile_load(path, CS_KEY_SECRET, error);
    int result = key ? cs_signer_check_rule(key, &rule->signing, mtu, error) : -EINVAL;
    if (!result)
        warn_of_key(key, path);
    if (!result && daemon)
        result = find_signer(daemon, setup, rule, key, path, error);
    cs_key_unref(key);
    free(path);
    return result ? config_blame(error, &setup->config, config->key.line) : 0;
}

static int load_trust(struct rule *rule, const struct config *config, struct cs_error *error)
{
    const struct config_texts *paths = &rule->config->trust;
    rule->trust = cs_trust_new();
    if (!rule->trust)
        return cs_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < paths->count; i++) {
        char *path = path_beside_config(config, paths->items[i].text);
        int result = cs_trust_load(rule->trust, path, error);
        free(path);
        if (result)
            return config_blame(error, config, paths->items[i].line);
    }
    return 0;
}

static void log_engine(void *user, const char *text)
{
    const struct engine *engine = user;
    log_limited(LOG_WARNING, "[%s %s]: %s", role_name(engine->role), engine->name, text);
}

static void oracle_setting_fill(struct oracle_setting *setting, const struct config *config,
                                const struct rule *rule)
{
    const struct rule_config *keys = rule->config;
    for (size_t i = 0; i < keys->oracles.count; i++)
        setting->addresses[i] = keys->oracles.items[i].text;
    for (size_t i = 0; i < keys->commitments.count; i++)
        setting->commitments[i] = path_beside_config(config, keys->commitments.items[i].text);
    setting->key = keys->oracle_key.text ? path_of_secret(config, keys->oracle_key.text) : NULL;
    setting->options = (struct cs_oracle_options){
        .addresses = setting->addresses,
        .address_count = keys->oracles.count,
        .commitments = (const char *const *)setting->commitments,
        .commitment_count = keys->commitments.count,
        .key = setting->key,
        .warn = rule->engine ? log_engine : NULL,
        .user = rule->engine,
    };
}

static void oracle_setting_free(struct oracle_setting *setting)
{
    for (size_t i = 0; i < setting->options.commitment_count; i++)
        free(setting->commitments[i]);
    free(setting->key);
}

static bool oracles_differ(const struct rule_config *a, const struct rule_config *b)
{
    return config_texts_differ(&a->oracles, &b->oracles) ||
           config_texts_differ(&a->commitments, &b->commitments) ||
           config_text_differs(&a->oracle_key, &b->oracle_key);
}

static bool wants_oracle(const struct rule *rule)
{
    const struct cs_key *key;
    for (size_t i = 0; (key = cs_trust_at(rule->trust, i)); i++)
        if (key->scheme == &cs_scheme_fleet)
            return true;
    return rule->config->oracles.count || rule->config->commitments.count;
}

static int prepare_oracles(struct rule *rule, const struct config *config, unsigned count,
                           struct cs_error *error)
{
    struct oracle_setting setting;
    int result = 0;
    oracle_setting_fill(&setting, config, rule);
    for (unsigned i = 0; i < count && !result && wants_oracle(rule); i++) {
        rule->oracles[i] = cs_oracle_client_new(&setting.options, error);
        result = rule->oracles[i] ? 0 : -EINVAL;
    }
    oracle_setting_free(&setting);
    return result;
}

static int open_floors(struct engine *engine, const struct config *config, struct cs_error *error)
{
    char name[CS_STATE_NAME_MAX + 1];
    snprintf(name, sizeof name, "%s-%s", role_name(engine->role), engine->name);
    engine->floors = cs_floor_file_open(config->state.text, name, error);
    if (engine->floors && engine->lane_count > 1)
        cs_floor_file_share(engine->floors);
    return engine->floors ? 0 : -EINVAL;
}

static struct cs_verifier_options verifier_options(const struct rule *rule, struct lane *lane)
{
    const struct rule_config *config = rule->config;
    struct cs_verifier_options options = {
        .size = sizeof options,
        .trust = rule->trust,
        .matches = config->matches.items,
        .match_count = config->matches.count,
        .random = cs_system_random,
        .output = lane_output,
        .event = lane_event,
        .user = lane,
        .hold = config->hold,
        .max_age = config->max_age,
        .pace = config->pace,
        .buffer = config->buffer,
        .max_flows = (uint32_t)config->max_flows,
        .junk_budget = (uint32_t)config->junk_budget,
        .verify_budget = (uint32_t)config->verify_budget,
        .min_bits = (uint32_t)config->min_bits,
        .no_finish = !config->finish,
        .nat = config->nat,
        .ordered = config->ordered,
        .keep_trailers = config->keep_trailers,
        .skip_checksums = true,
    };
    if (lane)
        options.floors = cs_floor_file_store(lane->engine->floors);
    if (lane && lane->oracle)
        options.oracle = cs_oracle_client_link(lane->oracle);
    return options;
}

static int open_verifier(struct daemon *daemon, const struct config *config, struct rule *rule,
                         struct cs_error *error)
{
    struct engine *engine = engine_new(daemon, rule, rule->config->name, daemon->worker_count);
    if (!engine)
        return cs_fail(error, ENOMEM, "out of memory");
    int result = open_floors(engine, config, error);
    for (struct lane *lane = engine->lanes; !result && lane < engine->lanes + engine->lane_count;
         lane++) {
        struct cs_verifier_options options = verifier_options(rule, lane);
        lane->verifier = cs_verifier_new(&options, error);
        if (!lane->verifier)
            return -EINVAL;
        if (cs_floor_file_restore(engine->floors, lane->verifier))
            return cs_fail(error, EINVAL, "cannot restore the replay floors");
    }
    return result;
}

static int prepare_verifier(struct daemon *daemon, struct setup *setup, struct rule *rule,
                            struct cs_error *error)
{
    const struct rule_config *config = rule->config;
    if (load_trust(rule, &setup->config, error))
        return -EINVAL;
    uint32_t mtu;
    struct cs_verifier_options options = verifier_options(rule, NULL);
    int result = hook_check_interface(&mtu, config->interface, error);
    if (!result)
        result = cs_verifier_check_options(&options, error);
    if (!result && daemon) {
        const struct rule *other = share_engine(daemon, setup, rule, config->name, NULL);
        if (other) {
            warn_of_fixed_keys(config, other->config);
            rule->keeps_oracles = config->oracles.count && !oracles_differ(config, other->config);
        } else {
            result = open_verifier(daemon, &setup->config, rule, error);
        }
    }
    if (!result && !rule->keeps_oracles)
        result = prepare_oracles(rule, &setup->config, daemon ? daemon->worker_count : 1, error);
    return result ? config_blame(error, &setup->config, config->line) : 0;
}

int engine_prepare(struct daemon *daemon, struct setup *setup, struct rule *rule,
                   struct cs_error *error)
{
    if (rule->config->role == ROLE_SIGN)
        return prepare_signer(daemon, setup, rule, error);
    if (rule->config->role == ROLE_VERIFY)
        return prepare_verifier(daemon, setup, rule, error);
    return cs_fail(error, EINVAL, "[sensors] is not built yet");
}

static void watch_oracle(struct lane *lane, int operation)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = lane};
    if (lane->oracle)
        epoll_ctl(lane->worker->oracles_fd, operation, cs_oracle_client_fd(lane->oracle), &event);
}

void engine_commit(struct rule *rule)
{
    struct engine *engine = rule->engine;
    struct cs_error error;
    for (unsigned i = 0; engine->role == ROLE_VERIFY && i < engine->lane_count; i++) {
        struct lane *lane = &engine->lanes[i];
        if (!rule->keeps_oracles) {
            struct cs_oracle_client *old = lane->oracle;
            watch_oracle(lane, EPOLL_CTL_DEL);
            lane->oracle = rule->oracles[i];
            rule->oracles[i] = old;
            watch_oracle(lane, EPOLL_CTL_ADD);
        }
        struct cs_verifier_options options = verifier_options(rule, lane);
        if (cs_verifier_configure(lane->verifier, &options, &error)) {
            /* It would go on with keys that may be revoked, and an oracle that is freed. */
            log_error("[verify %s]: %s", engine->name, error.text);
            abort();
        }
        worker_add_busy(lane->worker, lane);
    }
}

void engine_finish(struct engine *engine)
{
    for (struct lane *lane = engine->lanes; lane < engine->lanes + engine->lane_count; lane++) {
        struct cs_time now = cs_system_time();
        lane->clock = now.steady;
        if (lane->signer)
            cs_signer_finish(lane->signer, now);
        else
            cs_verifier_finish(lane->verifier, now);
        worker_remove_busy(lane->worker, lane);
    }
}

void engine_retire(struct engine *engine)
{
    engine_finish(engine);
    for (struct lane *lane = engine->lanes; lane < engine->lanes + engine->lane_count; lane++) {
        watch_oracle(lane, EPOLL_CTL_DEL);
        cs_counters_add(&engine->daemon->retired, lane_totals(lane));
    }
}

void engine_release(struct rule *rule)
{
    struct engine *engine = rule->engine;
    for (size_t i = 0; i < WORKERS_MAX; i++)
        cs_oracle_client_free(rule->oracles[i]);
    cs_trust_unref(rule->trust);
    if (!engine || --engine->references)
        return;
    for (struct lane *lane = engine->lanes; lane < engine->lanes + engine->lane_count; lane++) {
        cs_signer_free(lane->signer);
        cs_key_unref(lane->key);
        cs_verifier_free(lane->verifier);
        cs_oracle_client_free(lane->oracle);
    }
    cs_floor_file_close(engine->floors);
    free(engine);
}

void engine_check_health(struct engine *engine)
{
    struct cs_error error;
    bool failing = engine->floors && cs_floor_file_health(engine->floors, &error);
    if (failing && !engine->floors_failing)
        log_alarm("%s; after a crash, only max_age would stop replays", error.text);
    engine->floors_failing = failing;
}
