/* The first byte of everything that is hashed or signed. Each use has its own; none is reused. */
#ifndef CS_CORE_TAGS_H
#define CS_CORE_TAGS_H

enum cs_tag {
    /* Blocks. The first two are RFC 9162's. */
    CS_TAG_LEAF = 0x00,
    CS_TAG_NODE = 0x01,
    CS_TAG_DIGEST = 0x02,
    CS_TAG_DESCRIPTOR = 0x03,
    CS_TAG_TICKET = 0x04,
    CS_TAG_KEY_ID = 0x05,
    CS_TAG_SIGNATURE_COPY = 0x06,

    /* What a signature is for. */
    CS_TAG_SIGN_BLOCK = 0x08,
    CS_TAG_SIGN_FILE = 0x09,
    CS_TAG_SIGN_LOG = 0x0a,
    CS_TAG_SIGN_CERTIFICATE = 0x0b,
    CS_TAG_SIGN_COMMITMENTS = 0x0c,

    /* Checksums of stored files. */
    CS_TAG_KEY_FILE = 0x0e,
    CS_TAG_STATE_FILE = 0x0f,
};

#endif
