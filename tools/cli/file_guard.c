#include "file_guard.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "host/file.h"

int cli_guard_add(struct cli_guard *guard, const char *input)
{
    for (size_t i = 0; i < guard->count && strcmp(input, "-") == 0; i++)
        if (strcmp(guard->inputs[i], "-") == 0)
            return cli_fail("only one input can come from stdin");

    const char **inputs = reallocarray(guard->inputs, guard->count + 1, sizeof *inputs);
    if (!inputs)
        return cli_fail("out of memory");
    inputs[guard->count++] = input;
    guard->inputs = inputs;
    return CLI_OK;
}

/* --trust finds such files by itself, in a folder or beside a key. */
static bool is_trust_name(const char *path)
{
    return fnmatch("*.pub", path, FNM_CASEFOLD) == 0 ||
           fnmatch("*.revoked", path, FNM_CASEFOLD) == 0;
}

int cli_guard_check(const struct cli_guard *guard, const char *output)
{
    for (size_t i = 0; i < guard->count; i++)
        if (cs_file_is_same(guard->inputs[i], output))
            return cli_fail("%s is also an input; write somewhere else", output);

    char *existing = realpath(output, NULL);
    bool refused = existing && (is_trust_name(output) || is_trust_name(existing));
    free(existing);
    return refused ? cli_fail("%s may be a key or a revocation; write somewhere else", output)
                   : CLI_OK;
}
