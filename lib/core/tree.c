#include "core/tree.h"

static bool lacks_left(struct cs_range range)
{
    return range.first % 2 == 1;
}

static bool lacks_right(struct cs_range range)
{
    uint32_t end = range.first + range.count;
    return end % 2 == 1 && end < range.width;
}

static struct cs_range parents(struct cs_range range)
{
    uint32_t first = range.first / 2, last = (range.first + range.count - 1) / 2;
    return (struct cs_range){range.width - range.width / 2, first, last - first + 1};
}

bool cs_range_valid(struct cs_range range)
{
    return range.count > 0 && range.first < range.width && range.count <= range.width - range.first;
}

size_t cs_range_proof_nodes(struct cs_range range)
{
    size_t nodes = 0;

    for (; range.width > 1; range = parents(range))
        nodes += (size_t)lacks_left(range) + (size_t)lacks_right(range);
    return nodes;
}

/* `out` may be `in`, or lie before it. */
static void hash_pairs(uint8_t *out, const uint8_t *in, size_t pairs)
{
    static const uint8_t tag = CS_TAG_NODE;
    const size_t pair_size = (size_t)2 * CS_HASH_SIZE;
    struct cs_hash_job jobs[CS_HASH_BATCH];

    for (size_t done = 0; done < pairs; done += CS_HASH_BATCH) {
        size_t count = CS_MIN(pairs - done, CS_HASH_BATCH);
        for (size_t i = 0; i < count; i++)
            jobs[i] = (struct cs_hash_job){out + (done + i) * CS_HASH_SIZE, &tag, 1,
                                           in + (done + i) * pair_size, pair_size};
        cs_hash_many(jobs, count);
    }
}

static void hash_two(uint8_t *out, const uint8_t *left, const uint8_t *right)
{
    uint8_t pair[2 * CS_HASH_SIZE];

    cs_put(cs_put(pair, left, CS_HASH_SIZE), right, CS_HASH_SIZE);
    hash_pairs(out, pair, 1);
}

const uint8_t *cs_tree_build(uint8_t *nodes, uint32_t leaves)
{
    for (size_t width = leaves; width > 1; width -= width / 2) {
        uint8_t *above = nodes + width * CS_HASH_SIZE;
        hash_pairs(above, nodes, width / 2);
        if (width % 2)
            memcpy(above + width / 2 * CS_HASH_SIZE, above - CS_HASH_SIZE, CS_HASH_SIZE);
        nodes = above;
    }
    return nodes;
}

uint8_t *cs_tree_prove(uint8_t *out, const uint8_t *nodes, struct cs_range range)
{
    for (; range.width > 1; range = parents(range)) {
        const uint8_t *first = nodes + (size_t)range.first * CS_HASH_SIZE;
        if (lacks_left(range))
            out = cs_put(out, first - CS_HASH_SIZE, CS_HASH_SIZE);
        if (lacks_right(range))
            out = cs_put(out, first + (size_t)range.count * CS_HASH_SIZE, CS_HASH_SIZE);
        nodes += (size_t)range.width * CS_HASH_SIZE;
    }
    return out;
}

void cs_range_climb(uint8_t *nodes, struct cs_range *range, const uint8_t **proof)
{
    size_t left = lacks_left(*range), rest = range->count - left;
    uint8_t *inner = nodes + left * CS_HASH_SIZE;

    if (left) {
        hash_two(nodes, *proof, nodes);
        *proof += CS_HASH_SIZE;
    }
    hash_pairs(inner, inner, rest / 2);
    if (rest % 2) {
        uint8_t *out = inner + rest / 2 * CS_HASH_SIZE;
        const uint8_t *last = inner + (rest - 1) * CS_HASH_SIZE;
        if (lacks_right(*range)) {
            hash_two(out, last, *proof);
            *proof += CS_HASH_SIZE;
        } else {
            memmove(out, last, CS_HASH_SIZE);
        }
    }
    *range = parents(*range);
}

void cs_range_root(uint8_t *nodes, struct cs_range range, const uint8_t *proof)
{
    while (range.width > 1)
        cs_range_climb(nodes, &range, &proof);
}
