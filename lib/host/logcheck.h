/* Verifies a log on disk, with the files that were rotated out of it. */
#ifndef CS_HOST_LOGCHECK_H
#define CS_HOST_LOGCHECK_H

#include <castsign/key.h>

#include "log/verifier.h"

#define CS_LOG_CHECKPOINT_TEXT_SIZE 200

struct cs_log_check_options {
    char *const *paths; /* in any order; a proof file's name stands for its log */
    size_t path_count;
    const struct cs_trust *trust;               /* NULL: take the log's word for its key */
    const struct cs_log_checkpoint *checkpoint; /* optional */
    bool partial;          /* look for no rotated files, and allow the first to start late */
    bool strict;           /* an open tail is a finding */
    uint64_t sealed_since; /* UTC; an older last seal is a finding */
    void (*report)(void *user, const struct cs_log_finding *finding);
    void *user;
};

struct cs_log_check {
    struct cs_log_summary summary; /* with the key id in `last` */
    bool has_key;
    bool complete;      /* no fault stopped the check */
    bool being_written; /* a writer has the last file open */
};

/* Fails only if something cannot be read. What is wrong with the log goes to `report`. */
int cs_log_check(struct cs_log_check *check, const struct cs_log_check_options *options,
                 struct cs_error *error);

/* One line, without its newline. Returns `out`. */
char *cs_log_checkpoint_format(char out[CS_LOG_CHECKPOINT_TEXT_SIZE],
                               const struct cs_log_checkpoint *checkpoint);
/* Takes the last checkpoint in the text, which may have anything around it, as in a mail. */
int cs_log_checkpoint_parse(struct cs_log_checkpoint *checkpoint, const char *text,
                            struct cs_error *error);

#endif
