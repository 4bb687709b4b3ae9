/* Hash tags of file signatures. */
#ifndef CS_MTSS_TAGS_H
#define CS_MTSS_TAGS_H

enum {
    CS_TAG_FILE_HEADER = 0x60,
    CS_TAG_FILE_BLOCK = 0x61,
    CS_TAG_FILE_ROW = 0x62,
    CS_TAG_FILE_DIGEST = 0x63,
    CS_TAG_FILE_PARITY = 0x64,
    CS_TAG_FILE_BODY = 0x65,
    CS_TAG_PEM_KEY_ID = 0x66,
};

#endif
