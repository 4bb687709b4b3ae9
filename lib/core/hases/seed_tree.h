/* Forward-secure epoch keys: the leaves of a binary tree of seeds.
 *
 *              x                 x  split, and erased
 *         x         S            S  kept: seeds[level], at most one per level
 *       x   S     .   .          u  used
 *      u S . .   . . . .         child = H(tag, side, parent)
 *        ^ next
 *
 * The seeds that are kept cover exactly the epochs [next, end). A new tree holds its two halves,
 * never its root: the left half waits in the spare slot seeds[depth]. */
#ifndef CS_CORE_HASES_SEED_TREE_H
#define CS_CORE_HASES_SEED_TREE_H

#include "core/hash.h"

#define CS_SEED_SIZE 32
#define CS_SEED_DEPTH_MAX 40
#define CS_SEED_TREE_SIZE(depth) (((size_t)(depth) + 1) * CS_SEED_SIZE)

/* To store a whole tree, keep `depth`, `next` and the seeds: `end` is 2^depth. */
struct cs_seed_tree {
    uint8_t *seeds; /* the caller's, CS_SEED_TREE_SIZE(depth) bytes; unused slots are zero */
    uint64_t next, end;
    uint8_t depth;
};

/* `child` may be `parent`. */
struct cs_hash_job cs_seed_child_job(uint8_t child[CS_SEED_SIZE],
                                     const uint8_t parent[CS_SEED_SIZE], uint8_t side);

/* Fills in a tree whose `seeds` is set, for 2^depth epochs from `first`. Wipes `root`. */
void cs_seed_tree_plant(struct cs_seed_tree *tree, uint8_t root[CS_SEED_SIZE], uint8_t depth,
                        uint64_t first);

/* Moves the epochs up to the next multiple of 2^depth into `run`, but at most half of a new tree.
 * `run->seeds` has room for that depth and holds nothing. Store `tree` durably before using `run`.
 * Returns false if the tree is spent. */
bool cs_seed_tree_lease(struct cs_seed_tree *run, struct cs_seed_tree *tree, uint8_t depth);

/* Ends the last lease. What is left of a run that was begun goes back; a whole one is dropped. */
void cs_seed_tree_return(struct cs_seed_tree *tree, struct cs_seed_tree *run);

/* Moves the key of epoch `tree->next` out of the tree. Returns false if it is spent. */
bool cs_seed_tree_take(uint8_t key[CS_SEED_SIZE], struct cs_seed_tree *tree);

#endif
