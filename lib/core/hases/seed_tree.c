#include "core/hases/seed_tree.h"

#include "core/tags.h"

static const uint8_t sides[2][2] = {{CS_TAG_SEED_CHILD, 0}, {CS_TAG_SEED_CHILD, 1}};

static uint8_t *slot(const struct cs_seed_tree *tree, uint8_t level)
{
    return tree->seeds + (size_t)level * CS_SEED_SIZE;
}

static void move_seeds(uint8_t *to, uint8_t *from, size_t count)
{
    memcpy(to, from, count * CS_SEED_SIZE);
    cs_wipe(from, count * CS_SEED_SIZE);
}

struct cs_hash_job cs_seed_child_job(uint8_t child[CS_SEED_SIZE],
                                     const uint8_t parent[CS_SEED_SIZE], uint8_t side)
{
    return (struct cs_hash_job){child, sides[side], sizeof sides[side], parent, CS_SEED_SIZE};
}

/* Leaves the left child in the parent's place. */
static void split(uint8_t *seed, uint8_t *right)
{
    struct cs_hash_job jobs[] = {cs_seed_child_job(right, seed, 1),
                                 cs_seed_child_job(seed, seed, 0)};

    cs_hash_many(jobs, CS_COUNT(jobs));
}

void cs_seed_tree_plant(struct cs_seed_tree *tree, uint8_t root[CS_SEED_SIZE], uint8_t depth,
                        uint64_t first)
{
    tree->depth = depth;
    tree->next = first;
    tree->end = first + ((uint64_t)1 << depth);
    memset(tree->seeds, 0, CS_SEED_TREE_SIZE(depth));
    if (depth)
        split(root, slot(tree, depth - 1));
    move_seeds(slot(tree, depth), root, 1);
}

/* Moves out the root of the next subtree, cut down to at most `depth`, and returns its depth. */
static uint8_t take_subtree(uint8_t *seed, struct cs_seed_tree *tree, uint8_t depth)
{
    uint8_t level = 0;

    for (uint64_t left = tree->end - tree->next; !(left & 1); left >>= 1)
        level++;
    move_seeds(seed, slot(tree, level), 1);
    if (level && level == tree->depth)
        level--;
    while (level > depth)
        split(seed, slot(tree, --level));
    tree->next += (uint64_t)1 << level;
    return level;
}

bool cs_seed_tree_lease(struct cs_seed_tree *run, struct cs_seed_tree *tree, uint8_t depth)
{
    uint8_t root[CS_SEED_SIZE];
    uint64_t first = tree->next;

    if (first >= tree->end)
        return false;
    depth = CS_MIN(depth, tree->depth);
    uint64_t mask = ((uint64_t)1 << depth) - 1;
    if (first & mask) {
        tree->next = (first | mask) + 1;
        *run = (struct cs_seed_tree){run->seeds, first, tree->next, depth};
        move_seeds(run->seeds, tree->seeds, depth);
    } else {
        cs_seed_tree_plant(run, root, take_subtree(root, tree, depth), first);
    }
    return true;
}

void cs_seed_tree_return(struct cs_seed_tree *tree, struct cs_seed_tree *run)
{
    if (run->next < run->end && run->end - run->next < (uint64_t)1 << run->depth) {
        move_seeds(tree->seeds, run->seeds, run->depth);
        tree->next = run->next;
    }
    cs_wipe(run->seeds, CS_SEED_TREE_SIZE(run->depth));
    run->next = run->end;
}

bool cs_seed_tree_take(uint8_t key[CS_SEED_SIZE], struct cs_seed_tree *tree)
{
    if (tree->next >= tree->end)
        return false;
    take_subtree(key, tree, 0);
    return true;
}
