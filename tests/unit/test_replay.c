/* Sessions, floors, clocks, trust and floods. */
#include "scheme/key.h"
#include "wire_rig.h"

enum {
    PAYLOAD = 42,
    HEADER = PAYLOAD + 4 + 3,
    BLOCK_NUMBER = HEADER + 27
};

static void replay_wire(struct rig *rig)
{
    for (size_t i = 0; i < rig->wire_count; i++)
        rig_receive(rig, rig->wire[i].data, rig->wire[i].size);
    rig_wait(rig, 250 * CS_MILLISECOND);
}

static void a_block_that_left_the_cache_stays_refused(void **state)
{
    struct rig *rig = *state;

    rig_send_letters(rig, "ab");
    replay_wire(rig);
    rig_wait(rig, 5 * CS_SECOND);
    rig_send_letters(rig, "c");
    replay_wire(rig);
    replay_wire(rig);
    assert_string_equal(rig->delivered, "abc");
    assert_int_equal(rig_count(rig, CS_REPLAYED), 5);
    assert_int_equal(rig_count(rig, CS_SIGNATURE_CHECKS), 2);
}

static void a_crash_replays_nothing_and_refuses_at_most_a_second(void **state)
{
    struct rig *rig = *state;

    rig_send_letters(rig, "a|b");
    replay_wire(rig);
    rig_restart_verifier(rig);
    replay_wire(rig);
    assert_int_equal(rig_count(rig, CS_REPLAYED), 2);
    rig_wait(rig, 500 * CS_MILLISECOND);
    rig_send_letters(rig, "c");
    replay_wire(rig);
    assert_string_equal(rig->delivered, "abc");
}

static void a_clean_stop_refuses_nothing_new(void **state)
{
    struct rig *rig = *state;

    rig_send_letters(rig, "a");
    replay_wire(rig);
    cs_verifier_finish(rig->verifier, rig->now);
    rig_restart_verifier(rig);
    rig_send_letters(rig, "b");
    replay_wire(rig);
    assert_string_equal(rig->delivered, "ab");
}

static void old_sessions_stay_refused(void **state)
{
    struct rig *rig = *state;

    for (const char *letter = "abcdefg"; *letter; letter++) {
        rig_restart_signer(rig);
        rig_send_letters(rig, (char[]){*letter, 0});
        replay_wire(rig);
        rig_wait(rig, 3 * CS_SECOND);
    }
    rig_restart_verifier(rig);
    replay_wire(rig);
    assert_string_equal(rig->delivered, "abcdefg");
}

static void a_clock_step_back_opens_a_session(void **state)
{
    struct rig *rig = *state;

    rig_send_letters(rig, "a");
    rig_carry(rig, 0);
    rig->now.utc -= 3600 * CS_SECOND;
    rig_restart_verifier(rig);
    rig_send_letters(rig, "b");
    rig_carry(rig, 0);
    assert_string_equal(rig->delivered, "ab");
}

static void keep_difference(void *user, const struct cs_flow_report *report)
{
    *(int64_t *)user = report->clock_difference / (int64_t)CS_SECOND;
}

static void stale_goes_both_ways_and_names_the_difference(void **state)
{
    struct rig *rig = *state;

    for (int64_t shift = -62, seen = 0; shift <= 62; shift += 124) {
        rig_send_letters(rig, "a");
        rig->now.utc += (uint64_t)shift * CS_SECOND;
        rig_carry(rig, 0);
        cs_verifier_each_flow(rig->verifier, keep_difference, &seen);
        assert_in_range(seen - shift + 1, 1, 2);
    }
    rig_wait(rig, CS_SECOND);
    assert_int_equal(rig_count(rig, CS_STALE), 2);
}

static void two_roots_for_one_number_raise_an_alarm(void **state)
{
    struct rig *rig = *state;

    rig_send_letters(rig, "a");
    rig->signer_options.session -= CS_SESSION_SPAN;
    rig_restart_signer(rig);
    rig_send(rig, "b", 1);
    rig_wait(rig, 10 * CS_MILLISECOND);
    rig_carry(rig, 0);
    assert_string_equal(rig->delivered, "a");
    assert_int_equal(rig->events[CS_EVENT_EQUIVOCATION], 1);
}

static void trust_ends_with_revocation_dates_and_scope(void **state)
{
    struct rig *rig = *state;
    struct cs_scope scope = {.has_destination = true};

    rig->rule.carry = CS_CARRY_INLINE;
    rig_send_letters(rig, "abcde");
    rig_receive(rig, rig->wire[0].data, rig->wire[0].size);

    rig->key->not_after = rig->now.utc - 1;
    rig_receive(rig, rig->wire[1].data, rig->wire[1].size);
    rig->key->not_after = 0;

    assert_int_equal(cs_match_parse(&scope.destination, "239.1.1.2", NULL), 0);
    rig->key->scopes = &scope;
    rig->key->scope_count = 1;
    rig_receive(rig, rig->wire[2].data, rig->wire[2].size);
    rig->key->scopes = NULL;
    rig->key->scope_count = 0;

    rig_receive(rig, rig->wire[4].data, rig->wire[4].size); /* proved, but waits at the gap */
    assert_int_equal(cs_trust_revoke(rig->options.trust, rig->key->id, NULL), 0);
    rig_receive(rig, rig->wire[3].data, rig->wire[3].size);
    rig_wait(rig, CS_SECOND);
    assert_string_equal(rig->delivered, "a");
    assert_int_equal(rig_count(rig, CS_UNKNOWN_KEY), 4);
}

/* The junk copies the last genuine proof, ticket and all, under the next block's number. */
static uint64_t delivered_under_junk_manifests(struct rig *rig, int blocks)
{
    uint8_t junk[400] = {0};
    size_t size = 0;

    for (int block = 0; block < blocks; block++) {
        for (int i = 0; size && block > blocks - 100 && i < 50; i++) {
            test_random(junk + size - 8, 8);
            rig_receive(rig, junk, size);
        }
        rig_send(rig, &block, sizeof block);
        rig_wait(rig, 10 * CS_MILLISECOND);
        size = rig->wire[rig->wire_count - 1].size;
        cs_put64((uint8_t *)memcpy(junk, rig->wire[rig->wire_count - 1].data, size) + BLOCK_NUMBER,
                 (uint64_t)block + 1);
        for (int i = 0; block > blocks - 100 && i < 20; i++) {
            test_random(junk + size - 8, 8);
            rig_receive(rig, junk, size);
        }
        rig_carry(rig, 0);
    }
    rig_wait(rig, CS_SECOND);
    assert_true(rig_count(rig, CS_SKIPPED_PROOFS) > 1000);
    return rig_count(rig, CS_VERIFIED);
}

static void tickets_carry_a_session_through_a_flood_and_into_the_next_chain(void **state)
{
    assert_int_equal(delivered_under_junk_manifests(*state, 1060), 1060);
}

static void without_tickets_the_flood_starves_it(void **state)
{
    struct rig *rig = *state;

    rig->signer_options.no_tickets = true;
    rig_restart_signer(rig);
    assert_true(delivered_under_junk_manifests(rig, 101) < 50);
}

static void full_tables_drop_the_oldest_junk(void **state)
{
    struct rig *rig = *state;
    uint8_t payload[1300], frame[1400];

    rig->options.buffer = 1 << 20;
    rig->options.max_flows = 64;
    rig_restart_verifier(rig);
    for (int block = 0; block < 20; block++) {
        rig->flow.source_port = 4000;
        rig_send(rig, "a", 1);
        rig_carry(rig, 0);
        for (int i = 0; i < 300; i++) {
            test_random(payload, sizeof payload);
            rig->flow.source_port =
                (uint16_t)(4000 + (block ? test_below(2) * test_below(200) : 0));
            rig_receive(rig, frame, rig_frame(rig, frame, payload, sizeof payload));
        }
        rig_wait(rig, 10 * CS_MILLISECOND);
        rig_carry(rig, 0);
        assert_int_equal(rig->delivered_count, block + 1);
    }
    assert_true(rig_count(rig, CS_OVERRUN) > 4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_block_that_left_the_cache_stays_refused),
        RIG_TEST(a_crash_replays_nothing_and_refuses_at_most_a_second),
        RIG_TEST(a_clean_stop_refuses_nothing_new),
        RIG_TEST(old_sessions_stay_refused),
        RIG_TEST(a_clock_step_back_opens_a_session),
        RIG_TEST(stale_goes_both_ways_and_names_the_difference),
        RIG_TEST(two_roots_for_one_number_raise_an_alarm),
        RIG_TEST(trust_ends_with_revocation_dates_and_scope),
        RIG_TEST(tickets_carry_a_session_through_a_flood_and_into_the_next_chain),
        RIG_TEST(without_tickets_the_flood_starves_it),
        RIG_TEST(full_tables_drop_the_oldest_junk),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
