/* The files that a command reads: its output must replace none, and only one can be stdin. */
#ifndef CS_CLI_FILE_GUARD_H
#define CS_CLI_FILE_GUARD_H

#include <stddef.h>

/* Zero it first, and free `inputs`. */
struct cli_guard {
    const char **inputs;
    size_t count;
};

/* These return an exit status, and have reported a failure. */
int cli_guard_add(struct cli_guard *guard, const char *input);
int cli_guard_check(const struct cli_guard *guard, const char *output);

#endif
