/* Block N runs from the N-th start tag to the next. No entity is loaded or expanded into blocks. */
#include <expat.h>

#include "mtss/cutter.h"
#include "scheme/error.h"

enum {
    CHUNK_SIZE = 1 << 20
};

struct reader {
    XML_Parser parser;
    struct cs_cutter *cutter;
    unsigned depth;
    size_t last_tag; /* just inside the last start tag; 0 before the first */
};

static void cut_at_tag(struct reader *reader, size_t at)
{
    if (reader->last_tag)
        cs_cut(reader->cutter, at);
    reader->last_tag = at + 1;
}

static void on_start(void *context, const XML_Char *name, const XML_Char **attributes)
{
    struct reader *reader = context;

    cut_at_tag(reader, (size_t)XML_GetCurrentByteIndex(reader->parser));
    if (++reader->depth > CS_XML_DEPTH_MAX)
        XML_StopParser(reader->parser, XML_FALSE);
}

static void on_end(void *context, const XML_Char *name)
{
    ((struct reader *)context)->depth--;
}

/* Only the markup matters, so in an encoding that expat lacks, any byte past ASCII is a letter. */
static int on_encoding(void *context, const XML_Char *name, XML_Encoding *encoding)
{
    for (int byte = 0; byte < 256; byte++)
        encoding->map[byte] = byte < 0x80 ? byte : 0x4e00 + byte;
    return XML_STATUS_OK;
}

static int parse(struct reader *reader, struct cs_error *error)
{
    const struct cs_content *content = reader->cutter->content;
    XML_Parser parser = reader->parser;
    size_t at = 0, size;
    enum XML_Status status;

    XML_SetUserData(parser, reader);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetDefaultHandler(parser, NULL); /* turns the expansion of entities off */
    XML_SetUnknownEncodingHandler(parser, on_encoding, NULL);
    do {
        size = CS_MIN(content->size - at, CHUNK_SIZE);
        status = XML_Parse(parser, size ? (const char *)content->data + at : "", (int)size, !size);
        at += size;
    } while (size && status == XML_STATUS_OK);
    if (status == XML_STATUS_OK)
        return 0;
    if (XML_GetErrorCode(parser) == XML_ERROR_ABORTED)
        cs_error_set(error, "XML nested deeper than the limit of %d", CS_XML_DEPTH_MAX);
    else
        cs_error_set(error, "malformed XML: %s", XML_ErrorString(XML_GetErrorCode(parser)));
    cs_error_prefix(error, "line %lu, column %lu", (unsigned long)XML_GetCurrentLineNumber(parser),
                    (unsigned long)XML_GetCurrentColumnNumber(parser) + 1);
    return -EINVAL;
}

int cs_cut_xml(struct cs_cutter *cutter, struct cs_error *error)
{
    const struct cs_content *content = cutter->content;
    struct reader reader = {.parser = XML_ParserCreate(NULL), .cutter = cutter};
    int result = reader.parser ? parse(&reader, error) : cs_fail(error, ENOMEM, "out of memory");

    XML_ParserFree(reader.parser);
    /* Past a fault, cut at what looks like a start tag, so that the fault spoils only its block. */
    for (size_t at = reader.last_tag; result && cutter->visit && at + 1 < content->size; at++)
        if (content->data[at] == '<' && !strchr("/!?", content->data[at + 1]))
            cut_at_tag(&reader, at);
    return result;
}
