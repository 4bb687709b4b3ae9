#include "host/state/floor_table.h"

#include <stdlib.h>

#include "core/bytes.h"

static int compare_signers(const struct cs_floor *a, const struct cs_floor *b)
{
    int order = memcmp(a->key_id, b->key_id, CS_KEY_ID_SIZE);
    if (!order)
        order = strcmp(a->device.name, b->device.name);
    return order ? order : a->device.generation - b->device.generation;
}

bool cs_floors_insert(struct cs_floors *floors, size_t at, const struct cs_floor *floor)
{
    if (floors->count == floors->capacity) {
        size_t capacity = 2 * floors->capacity + 16;
        struct cs_floor *items = reallocarray(floors->items, capacity, sizeof *items);
        if (!items)
            return false;
        floors->items = items;
        floors->capacity = capacity;
    }
    memmove(floors->items + at + 1, floors->items + at, (floors->count++ - at) * sizeof *floor);
    floors->items[at] = *floor;
    return true;
}

bool cs_floors_remember(struct cs_floors *table, struct cs_floor *floor, bool never_lower)
{
    size_t first = 0;
    for (size_t end = table->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (compare_signers(&table->items[middle], floor) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    size_t at = first, end = first;
    for (; end < table->count && !compare_signers(&table->items[end], floor); end++) {
        struct cs_floor *known = &table->items[end];
        if (known->session == floor->session) {
            floor->mark = known->mark = CS_MAX(floor->mark, never_lower ? known->mark : 0);
            return true;
        }
        at += known->session < floor->session;
    }
    if (end - first < CS_LIVE_SESSIONS)
        return cs_floors_insert(table, at, floor);
    if (at > first) {
        memmove(table->items + first, table->items + first + 1, (at - first - 1) * sizeof *floor);
        table->items[at - 1] = *floor;
    }
    return true;
}
