/* What all files in the state folder share: a lock beside each, and a heading with the version. */
#ifndef CS_HOST_STATE_FOLDER_H
#define CS_HOST_STATE_FOLDER_H

#include <limits.h>

#include <castsign/base.h>

/* Sets `path` to FOLDER/NAME.SUFFIX, and returns a descriptor that holds its lock. `how` is
 * flock's. */
int cs_state_lock(char path[PATH_MAX], const char *folder, const char *name, const char *suffix,
                  int how, struct cs_error *error);
/* Sets `body` to what follows the heading, or to NULL if there is no file. Free `data` even if
 * this fails. */
int cs_state_read(uint8_t **data, char **body, const char *path, const char *heading,
                  struct cs_error *error);

#endif
