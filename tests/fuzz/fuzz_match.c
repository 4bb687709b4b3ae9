/* Whatever parses as a match must read back as itself. */
#include <stdlib.h>
#include <string.h>

#include <castsign/frame.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), again[CS_ENDPOINT_TEXT_SIZE];
    struct cs_match match, twin;
    struct cs_error error;

    if (text && cs_match_parse(&match, text, &error) == 0) {
        cs_match_format(again, &match);
        if (cs_match_parse(&twin, again, NULL) || memcmp(&match, &twin, sizeof match) != 0)
            abort();
    }
    free(text);
    return 0;
}
