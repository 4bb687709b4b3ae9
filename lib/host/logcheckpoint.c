/* A checkpoint as a line of text. */
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "host/logcheck.h"
#include "host/text.h"
#include "scheme/error.h"

#define MARKER "castsign-checkpoint"

char *cs_log_checkpoint_format(char out[CS_LOG_CHECKPOINT_TEXT_SIZE],
                               const struct cs_log_checkpoint *checkpoint)
{
    char id[2 * CS_KEY_ID_SIZE + 1], hash[2 * CS_HASH_SIZE + 1], time[CS_VALUE_TEXT_SIZE];

    snprintf(out, CS_LOG_CHECKPOINT_TEXT_SIZE, MARKER " 1 key=%s epoch=%" PRIu64 " hash=%s time=%s",
             sodium_bin2hex(id, sizeof id, checkpoint->key_id, CS_KEY_ID_SIZE), checkpoint->epoch,
             sodium_bin2hex(hash, sizeof hash, checkpoint->hash, CS_HASH_SIZE),
             cs_format_time(time, checkpoint->time));
    return out;
}

static bool unhex(uint8_t *out, size_t size, const char *text)
{
    return strlen(text) == 2 * size &&
           sodium_hex2bin(out, size, text, 2 * size, NULL, NULL, NULL) == 0;
}

/* The time is for people, and is not read. */
int cs_log_checkpoint_parse(struct cs_log_checkpoint *checkpoint, const char *text,
                            struct cs_error *error)
{
    char id[40], epoch[24], hash[72];
    const char *last = NULL;

    for (const char *at = text; (at = strstr(at, MARKER " ")); at++)
        last = at;
    if (!last)
        return cs_fail(error, EINVAL, "no checkpoint here; one starts with \"" MARKER "\"");
    *checkpoint = (struct cs_log_checkpoint){0};
    if (sscanf(last, MARKER " 1 key=%39s epoch=%23s hash=%71s", id, epoch, hash) != 3 ||
        !unhex(checkpoint->key_id, CS_KEY_ID_SIZE, id) ||
        !unhex(checkpoint->hash, CS_HASH_SIZE, hash) ||
        cs_parse_number(&checkpoint->epoch, epoch, 0, CS_LOGKEY_EPOCHS, NULL))
        return cs_fail(error, EINVAL,
                       "\"%.*s\" is damaged; expected \"" MARKER
                       " 1 key=32 hex digits epoch=NUMBER hash=64 hex digits\"",
                       (int)CS_MIN(strcspn(last, "\r\n"), CS_LOG_CHECKPOINT_TEXT_SIZE), last);
    return 0;
}
