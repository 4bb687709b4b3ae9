/* Hash tags of the forward-secure log. */
#ifndef CS_SCHEME_LOG_TAGS_H
#define CS_SCHEME_LOG_TAGS_H

enum {
    /* CORE-Base. */
    CS_TAG_CORE_NEXT = 0x40,
    CS_TAG_CORE_Y = 0x41,
    CS_TAG_CORE_R = 0x42,
    CS_TAG_CORE_PUBLIC = 0x43,
    CS_TAG_CORE_RUN = 0x44,
    CS_TAG_CORE_CHALLENGE = 0x45,

    /* CORE-MMM. */
    CS_TAG_LOG_UPPER_SEED = 0x48,
    CS_TAG_LOG_UPPER_LEAF = 0x49,
    CS_TAG_LOG_CERTIFICATE = 0x4a,
    CS_TAG_LOG_BASE_SEED = 0x4b,
    CS_TAG_LOG_LOCK_SEED = 0x4c,
    CS_TAG_LOG_LOWER_LEAF = 0x4d,

    /* Logs. */
    CS_TAG_LOG_EPOCH = 0x50,
    CS_TAG_LOG_LINE = 0x51,
    CS_TAG_LOG_LINES = 0x52,
    CS_TAG_LOG_MESSAGE = 0x53,
};

#endif
