/* Starting, reloading and stopping. Whatever can fail is done first, while the old setup runs on;
 * the workers pause only for the swap. */
#ifndef CS_DAEMON_SETUP_H
#define CS_DAEMON_SETUP_H

#include "daemon.h"

/* Takes `config` over, also when it fails. With no `daemon`, it only checks the rules' files. */
struct setup *setup_prepare(struct daemon *daemon, struct config *config, struct cs_error *error);
/* Takes NULL. */
void setup_free(struct setup *setup);
/* Makes it the running setup, attaches its filters, and frees the one before. */
void setup_commit(struct daemon *daemon, struct setup *setup);
/* A failure changes nothing. */
int setup_reload(struct daemon *daemon, struct cs_error *error);

enum filters_kept {
    KEEP_NONE,
    KEEP_ENFORCING,
    KEEP_ALL,
};

/* Before a restart: lifts the filters that the file no longer has a rule for, since the next
 * process would keep them alive without serving them. False if the file is faulty. */
bool setup_lift_unnamed(struct daemon *daemon);
/* Sends what is left, once the workers have stopped. */
void setup_stop(struct daemon *daemon, enum filters_kept kept);

void setup_reconcile(const struct setup *setup);
/* Moves the kernel's counters into the hooks and rules. */
void setup_collect(struct setup *setup);

#endif
