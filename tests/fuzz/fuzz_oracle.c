/* Both directions of the oracle's protocol. The first byte sets how the stream is cut up. */
#include <stdlib.h>

#include "host/oracle/protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fixed_bytes(void *out, size_t size)
{
    memset(out, 7, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t nonce[CS_HELLO_NONCE_SIZE];
    static struct cs_buffer in, out;
    static struct cs_key *master;
    struct cs_cursor stream = {data, size, false};
    size_t piece = 1 + (size_t)cs_take8(&stream) * 64;
    uint8_t fleet[CS_FLEET_PUBLIC_SIZE];
    bool greeted = false;
    int result = 0;

    if (!master)
        master = cs_fleet_generate(fixed_bytes, NULL);
    in.size = CS_MIN(stream.left, sizeof in.data);
    cs_put(in.data, stream.at, in.size);
    cs_hello_read(fleet, &in, nonce);

    for (in.size = 0; result > 0 || (result == 0 && stream.left);) {
        size_t part = CS_MIN(CS_MIN(piece, stream.left), cs_buffer_room(&in));
        if (result == 0 && part == 0)
            abort(); /* it asks for more, but has no room for it */
        cs_take_into(in.data + in.size, &stream, part);
        in.size += part;
        out.size = 0;
        result = cs_oracle_reply(&out, &in, &greeted, master);
    }
    return 0;
}
