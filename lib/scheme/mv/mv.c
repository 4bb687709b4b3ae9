#include "scheme/mv/mv.h"

#include "core/secret.h"
#include "scheme/key.h"

/* Indices into a check's `progress`, after h. */
enum {
    SVK_ID = CS_CELL_SIZE / sizeof(uint64_t),
    CHUNKS_PASSED,
    PENALTY,
};

enum {
    DRAW_COST_PER_COLUMN = 60
};

void cs_svk_project(union cs_cell *out, const struct cs_svk *svk, const union cs_cell *vector)
{
    union cs_cell sum = {0};

    for (size_t i = 0; i < CS_CELL_SIZE; i++) {
        cs_cell_add(&sum, &svk->c[2 * i][vector->bytes[i] & 15]);
        cs_cell_add(&sum, &svk->c[2 * i + 1][vector->bytes[i] >> 4]);
    }
    *out = sum;
}

/* The paper's offVer. */
static void draw(struct cs_svk *svk)
{
    const struct cs_mv *mv = svk->mv;
    union cs_cell columns[CS_CELL_ELEMENTS], column, projected;
    uint8_t unused[CS_CELL_ELEMENTS] = {0};

    do {
        svk->random(columns, sizeof columns);
        for (size_t i = 0; i < CS_CELL_ELEMENTS; i++)
            cs_cell_multiples(svk->c[i], &columns[i]);
    } while (!cs_gf16_solve(unused, columns));

    for (size_t j = 0; j < mv->columns; j++) {
        for (size_t chunk = 0; chunk < CS_MV_CHUNKS; chunk++)
            column.words[chunk] = mv->matrix[chunk * mv->columns + j];
        cs_svk_project(&projected, svk, &column);
        for (size_t chunk = 0; chunk < CS_MV_CHUNKS; chunk++)
            svk->z[chunk * mv->columns + j] = projected.words[chunk];
    }
    cs_wipe(columns, sizeof columns);
    cs_wipe(&projected, sizeof projected);

    svk->random(&svk->id, sizeof svk->id);
    cs_declassify(&svk->id, sizeof svk->id); /* only a label */
    svk->retired = false;
    svk->unconfirmed = svk->shallow = 0;
}

struct cs_svk *cs_svk_new(const struct cs_mv *mv, cs_random_fn *random)
{
    struct cs_svk *svk = cs_secret_alloc(sizeof *svk + CS_MV_CHUNKS * mv->columns * sizeof *svk->z);

    if (svk) {
        svk->mv = mv;
        svk->random = random;
        draw(svk);
    }
    return svk;
}

static void retire(struct cs_svk *svk, uint64_t now)
{
    svk->retired = true;
    svk->retired_at = now;
}

/* Starts a check under the svk, unless that is retired and may not be replaced yet. The delay keeps
 * a flood of junk from turning into a flood of new keys. */
static bool enter(struct cs_check_state *check, struct cs_svk *svk)
{
    if (!svk->retired && svk->shallow >= CS_SVK_FAILURES_MAX)
        retire(svk, check->now);
    if (svk->retired) {
        if (check->now < svk->retired_at || check->now - svk->retired_at < CS_SVK_RENEW_DELAY)
            return false;
        draw(svk);
        check->cost += DRAW_COST_PER_COLUMN * svk->mv->columns;
    }
    check->progress[SVK_ID] = svk->id;
    /* log2(F + 1), rounded up. */
    check->progress[PENALTY] = svk->unconfirmed ? 64 - __builtin_clzll(svk->unconfirmed) : 0;
    svk->unconfirmed++;
    svk->shallow++;
    return true;
}

static void note_pass(struct cs_check_state *check, struct cs_svk *svk)
{
    uint64_t passed = ++check->progress[CHUNKS_PASSED], bits = passed * CS_MV_CHUNK_BITS;

    check->bits = (unsigned)(bits - CS_MIN(bits, check->progress[PENALTY]));
    if (passed == 2 && svk->shallow)
        svk->shallow--;
    if (passed == CS_MV_CHUNKS && svk->unconfirmed)
        svk->unconfirmed--;
}

/* The paper's onVer, a chunk at a time. */
static enum cs_step check_secretly(struct cs_check_state *check, unsigned bits, struct cs_svk *svk,
                                   const union cs_cell *target, void *input)
{
    const struct cs_mv *mv = svk->mv;
    enum cs_step result = CS_STEP_VALID;
    union cs_cell expected;

    cs_svk_project(&expected, svk, target);
    for (size_t chunk = check->progress[CHUNKS_PASSED]; chunk < CS_MV_CHUNKS; chunk++) {
        uint32_t product = mv->apply(svk->z + chunk * mv->columns, input);

        check->cost += mv->chunk_cost;
        /* A whole chunk's verdict may be seen; a single row's would give that row away. */
        if (cs_declassified(product != expected.words[chunk])) {
            if (chunk > 0) /* its sender now knows something that the earlier chunks accept */
                retire(svk, check->now);
            result = CS_STEP_INVALID;
            break;
        }
        note_pass(check, svk);
        if (check->bits >= bits && chunk + 1 < CS_MV_CHUNKS) {
            result = CS_STEP_PARTLY;
            break;
        }
    }
    cs_wipe(&expected, sizeof expected);
    return result;
}

/* Anyone can pass some of M's own rows by offline work, so there is no stopping part of the way. */
static enum cs_step check_plainly(struct cs_check_state *check, const struct cs_mv *mv,
                                  const union cs_cell *target, void *input)
{
    for (size_t chunk = 0; chunk < CS_MV_CHUNKS; chunk++) {
        check->cost += mv->chunk_cost;
        if (mv->apply(mv->matrix + chunk * mv->columns, input) != target->words[chunk])
            return CS_STEP_INVALID;
    }
    return CS_STEP_VALID;
}

enum cs_step cs_mv_step(struct cs_check_state *check, unsigned bits, const struct cs_mv *mv,
                        void *input)
{
    struct cs_svk *svk = check->receiver;
    union cs_cell target;
    bool secretly;

    memcpy(target.bytes, cs_mv_target(check), sizeof target.bytes);
    if (check->progress[CHUNKS_PASSED])
        secretly = svk && !svk->retired && svk->id == check->progress[SVK_ID];
    else
        secretly = svk && bits <= CS_MV_PARTIAL_BITS && enter(check, svk);
    return secretly ? check_secretly(check, bits, svk, &target, input)
                    : check_plainly(check, mv, &target, input);
}
