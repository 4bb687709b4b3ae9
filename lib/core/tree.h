/* Merkle trees in RFC 9162's shape, and proofs for a contiguous range of leaves.
 *
 *   level 3            root            Neighbours pair up; an odd last node moves up unchanged.
 *   level 2      .            e        The proof of a range lists, from the bottom level up, the
 *   level 1   .     .         e        missing left neighbour and then the missing right one.
 *   level 0  a b   c d        e        For one leaf that is the RFC's audit path.
 */
#ifndef CS_CORE_TREE_H
#define CS_CORE_TREE_H

#include "core/hash.h"

/* Leaves [first, first + count) of a level that has `width` nodes. */
struct cs_range {
    uint32_t width, first, count;
};

/* Room for all levels of a tree, in nodes. */
#define CS_TREE_NODES(leaves) (2 * (size_t)(leaves) + 32)

bool cs_range_valid(struct cs_range range);
/* How many nodes the range's proof has. */
size_t cs_range_proof_nodes(struct cs_range range);

/* `nodes` starts with the leaves; the levels above are appended. Returns the root, inside it. */
const uint8_t *cs_tree_build(uint8_t *nodes, uint32_t leaves);
/* Copies the range's proof out of a built tree, and returns the place after it. */
uint8_t *cs_tree_prove(uint8_t *out, const uint8_t *nodes, struct cs_range range);

/* Replaces the range's nodes by their parents, in place, and `range` by theirs. `proof` moves past
 * the neighbours used; the caller has checked its length with cs_range_proof_nodes. */
void cs_range_climb(uint8_t *nodes, struct cs_range *range, const uint8_t **proof);
/* Climbs to the top, which leaves the root at the start of `nodes`. */
void cs_range_root(uint8_t *nodes, struct cs_range range, const uint8_t *proof);

#endif
