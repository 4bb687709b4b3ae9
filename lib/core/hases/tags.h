/* HASES's part of the table of tags. */
#ifndef CS_CORE_HASES_TAGS_H
#define CS_CORE_HASES_TAGS_H

enum {
    /* 0x20 and 0x30 stay free: what a key signs in TLS 1.3 and in X.509 starts with them. */
    CS_TAG_SEED_CHILD = 0x21,
    CS_TAG_HASES_ROOT = 0x22,
    CS_TAG_HASES_TWEAK = 0x23,
    CS_TAG_HASES_MESSAGE = 0x24,
    CS_TAG_HASES_NESTED = 0x25,
    CS_TAG_PQ_SECRET = 0x26,
    CS_TAG_PQ_COMMITMENT = 0x27,
    CS_TAG_PQ_SALT = 0x28,
    CS_TAG_PQ_CHOICE = 0x29,
    CS_TAG_LA_KEY = 0x2a,
    CS_TAG_LA_NONCE = 0x2b,
    CS_TAG_LA_SALT = 0x2c,
    CS_TAG_LA_CHALLENGE = 0x2d,
    CS_TAG_FLEET_IDENTITY = 0x2e,
    CS_TAG_SIGN_ORACLE_HELLO = 0x2f,
    CS_TAG_EXPORT_LEAF = 0x31,
};

#endif
