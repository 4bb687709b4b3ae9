#include "service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include <castsign/files.h>

#include "control.h"
#include "core/bytes.h"
#include "engine.h"
#include "handover.h"
#include "host/log/audit.h"
#include "host/report.h"
#include "log.h"
#include "paths.h"
#include "scheme/error.h"
#include "server.h"
#include "setup.h"
#include "status.h"

#define HOUSEKEEPING (2 * CS_SECOND)
#define RECONCILE_GAP (10 * CS_MILLISECOND) /* against a storm of netlink events */

struct service {
    struct daemon daemon;
    int signal_fd, netlink_fd;
    struct server *control, *metrics;
    struct sockaddr_un control_address;
    struct handover handover;
    bool privileged;
    int stop_signal;
    uint64_t reconcile_at, reconciled_at, housekeeping_at, housekeeping_interval;
};

static int reload(struct daemon *daemon)
{
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, cs_system_time().steady / CS_MICROSECOND);
    int result = setup_reload(daemon, &daemon->reload_error);
    if (result) {
        daemon->reload_failures++;
        log_error("reload failed: %s; the old configuration stays", daemon->reload_error.text);
        cs_audit_add(daemon->audit, "reload failed: %s", daemon->reload_error.text);
    } else {
        daemon->reloads++;
        daemon->reload_error.text[0] = '\0';
        log_info("reloaded %s", daemon->config_path);
        cs_audit_add(daemon->audit, "reloaded %s", daemon->config_path);
    }
    sd_notify(0, "READY=1");
    return result;
}

static void answer_control(void *user, FILE *reply, const char *request)
{
    struct daemon *daemon = user;
    json_t *answer = json_object();
    if (strcmp(request, "status\n") == 0) {
        status_write(reply, daemon);
    } else {
        if (strcmp(request, "reload\n") != 0)
            json_object_set_new(answer, "error", json_string("expected status or reload"));
        else if (reload(daemon))
            json_object_set_new(answer, "error", cs_report_text(daemon->reload_error.text));
        cs_report_dump(reply, answer);
    }
    json_decref(answer);
}

static void take_signals(void *user)
{
    struct service *service = user;
    struct signalfd_siginfo info;
    while (read(service->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo != SIGHUP)
            service->stop_signal = (int)info.ssi_signo;
        else if (!service->stop_signal)
            reload(&service->daemon);
    }
}

static void take_netlink(void *user)
{
    struct service *service = user;
    hook_watch_drain(service->netlink_fd);
    service->reconcile_at = service->reconciled_at + RECONCILE_GAP;
}

static int watch_events(struct service *service, struct cs_error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    service->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (service->signal_fd < 0)
        return cs_fail(error, EIO, "cannot watch signals: %s", strerror(errno));
    service->netlink_fd = hook_watch_open(error);
    if (service->netlink_fd < 0 || loop_open(&service->daemon.loop, error))
        return -EIO;
    loop_watch(&service->daemon.loop, service->signal_fd, POLLIN, take_signals, service);
    loop_watch(&service->daemon.loop, service->netlink_fd, POLLIN, take_netlink, service);
    return 0;
}

/* The socket itself cannot tell: io_uring keeps a killed process's open for a moment. The lock is
 * held until the process ends. */
static int lock_control(const char *path, struct cs_error *error)
{
    char name[sizeof(struct sockaddr_un) + sizeof ".lock"];
    snprintf(name, sizeof name, "%s.lock", path);
    int fd = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return cs_fail(error, EIO, "control: %s: %s", name, strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    close(fd);
    return cs_fail(error, EBUSY, "control: another castsignd is listening on %s", path);
}

static int open_control(struct service *service, const char *path, struct cs_error *error)
{
    struct sockaddr_un *address = &service->control_address;
    struct stat status;
    if (control_address(address, path, error))
        return -EINVAL;
    struct sockaddr_un folder = *address;
    mkdir(dirname(folder.sun_path), 0755);
    if (lock_control(path, error))
        return -EBUSY;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    mode_t mask = umask(0117);
    service->control = server_open(&service->daemon.loop, (struct sockaddr *)address,
                                   sizeof *address, "\n", answer_control, &service->daemon, error);
    umask(mask);
    if (!service->control)
        cs_error_prefix(error, "control: %s", path);
    return service->control ? 0 : -EIO;
}

static void warn_of_audit(void *user, const char *text)
{
    log_limited(LOG_ERR, "audit: %s", text);
}

static void audit_alarm(void *user, const char *text)
{
    cs_audit_add(user, "alarm: %s", text);
}

static int open_audit(struct daemon *daemon, const struct config *config, struct cs_error *error)
{
    char *path = path_beside_config(config, config->audit.text);
    char *key = path_of_secret(config, config->audit_key.text);
    struct cs_audit_options options = {path, key, config->audit_rotate, warn_of_audit, NULL};
    daemon->audit = cs_audit_open(&options, error);
    free(path);
    free(key);
    if (!daemon->audit)
        return config_blame(error, config, config->audit.line);
    log_listen(audit_alarm, daemon->audit);
    cs_audit_add(daemon->audit, "started castsignd %s with %s", cs_version(), config->path);
    return 0;
}

static int open_data_path(struct service *service, const struct config *config,
                          struct cs_error *error)
{
    struct daemon *daemon = &service->daemon;
    unsigned count = (unsigned)config->workers;
    handover_receive(&service->handover, count, config->ring);
    int result = rings_open(&daemon->rings, count, config->ring,
                            service->handover.complete ? &service->handover.rings : NULL, error);
    return result ? result : workers_open(daemon, error);
}

static int start(struct service *service, struct config *config, struct cs_error *error)
{
    struct daemon *daemon = &service->daemon;
    if (watch_events(service, error))
        return -EIO;
    if (open_control(service, config->control.text, error))
        return config_blame(error, config, config->control.line);
    if (config->metrics.any.sa_family != AF_UNSPEC) {
        service->metrics = server_open(&daemon->loop, &config->metrics.any, sizeof config->metrics,
                                       "\r\n\r\n", metrics_answer, daemon, error);
        if (!service->metrics) {
            cs_error_prefix(error, "metrics");
            return config_blame(error, config, 0);
        }
    }
    if ((config->audit.text && open_audit(daemon, config, error)) ||
        (service->privileged && open_data_path(service, config, error)))
        return -EIO;
    struct setup *setup = setup_prepare(daemon, config, error);
    if (!setup)
        return -EINVAL;
    for (unsigned i = 0; i < daemon->worker_count; i++)
        ring_set_alive(daemon->workers[i].ring, cs_system_time().steady + HEARTBEAT_LEASE);
    setup_commit(daemon, setup);
    handover_resume(&service->handover, daemon);
    return workers_start(daemon, error);
}

static void keep_house(struct service *service, uint64_t now)
{
    struct setup *setup = service->daemon.setup;
    service->housekeeping_at = now + service->housekeeping_interval;
    if (workers_alive(&service->daemon, now))
        sd_notify(0, "WATCHDOG=1");
    setup_collect(setup);
    for (size_t i = 0; i < setup->config.rule_count; i++)
        engine_check_health(setup->rules[i].engine);
    for (size_t i = 0; i < setup->hook_count; i++)
        if (setup->hooks[i].hook->state == HOOK_FAILED)
            service->reconcile_at = now;
}

static uint64_t run_gateways(struct setup *setup)
{
    uint64_t deadline = CS_NEVER;
    for (size_t i = 0; i < setup->config.rule_count; i++) {
        struct rule *rule = &setup->rules[i];
        uint64_t next = rule->hook ? CS_NEVER : sensors_run(&setup->config, rule);
        deadline = CS_MIN(deadline, next);
    }
    return deadline;
}

static void serve(struct service *service)
{
    struct daemon *daemon = &service->daemon;
    uint64_t watchdog;
    service->housekeeping_interval = HOUSEKEEPING;
    if (sd_watchdog_enabled(0, &watchdog) > 0)
        service->housekeeping_interval = CS_MIN(HOUSEKEEPING, watchdog * CS_MICROSECOND / 3);
    if (!daemon->setup->config.rule_count)
        log_warning("%s has no rules", daemon->config_path);
    log_info("ready");
    sd_notify(0, "READY=1");

    while (!service->stop_signal) {
        uint64_t now = cs_system_time().steady;
        if (now >= service->housekeeping_at)
            keep_house(service, now);
        if (now >= service->reconcile_at) {
            service->reconcile_at = CS_NEVER;
            service->reconciled_at = now;
            setup_reconcile(daemon->setup);
        }
        uint64_t deadline = CS_MIN(service->housekeeping_at, service->reconcile_at);
        uint64_t gateways = run_gateways(daemon->setup);
        loop_wait(&daemon->loop, CS_MIN(deadline, gateways));
    }
    sd_notify(0, "STOPPING=1");
}

int service_run(const char *config_path, struct config *config, bool privileged,
                struct cs_error *error)
{
    static struct service service = {.signal_fd = -1, .netlink_fd = -1, .reconcile_at = CS_NEVER};
    struct daemon *daemon = &service.daemon;
    service.privileged = privileged;
    daemon->config_path = config_path;
    daemon->started = cs_system_time().steady;
    int result = start(&service, config, error);
    if (!result)
        serve(&service);

    workers_stop(daemon);
    bool restarts =
        service.stop_signal == SIGUSR2 && setup_lift_unnamed(daemon) && handover_begin(daemon);
    setup_stop(daemon, restarts                        ? KEEP_ALL
                       : service.stop_signal == SIGINT ? KEEP_NONE
                                                       : KEEP_ENFORCING);
    setup_free(daemon->setup);
    if (restarts)
        handover_send(daemon);
    cs_audit_add(daemon->audit, "stopped");
    log_listen(NULL, NULL);
    cs_audit_close(daemon->audit);
    workers_close(daemon);
    rings_close(&daemon->rings);
    if (service.control)
        unlink(service.control_address.sun_path);
    server_close(service.control);
    server_close(service.metrics);
    loop_close(&daemon->loop);
    return result;
}
