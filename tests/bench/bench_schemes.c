/* The CPU time of signing, and of checking to each depth. Prints one JSON object of nanoseconds.
 *
 * The cases take turns, so that noise falls on all alike, and each reports its median turn. Every
 * turn goes through many signatures, so that the CPU cannot learn one. */
#include <jansson.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "scheme/uov/uov.h"

enum {
    SIGNATURES = 128,
    TURNS = 41,
    MESSAGE_SIZE = 96, /* a block's, with a ticket */
    CASES_MAX = 64,
};

struct subject {
    const char *name;
    struct cs_key_options options;
    unsigned step_bits; /* 0: no partial checks */
    bool portable;
    struct cs_key *key;
    void *receiver;
    uint8_t *signatures;
};

enum action {
    SIGN,
    CHECK,
    NEW_RECEIVER,
};

struct bench_case {
    struct subject *subject;
    enum action action;
    unsigned bits;
    char name[16];
    double turns[TURNS];
};

static uint8_t messages[SIGNATURES][MESSAGE_SIZE];

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench_schemes: %s\n", what);
        exit(1);
    }
}

static double cpu_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void sign(struct subject *subject, size_t i)
{
    require(cs_key_sign(subject->signatures + i * subject->key->signature_size, subject->key,
                        messages[i], MESSAGE_SIZE, randombytes_buf, NULL) == 0,
            "cannot sign");
}

static void check(struct subject *subject, size_t i, unsigned bits)
{
    struct cs_svk *svk = subject->receiver;
    struct cs_check_state state = {
        .scheme = subject->key->scheme,
        .key = subject->key,
        .receiver = svk,
        .message = messages[i],
        .message_size = MESSAGE_SIZE,
        .signature = subject->signatures + i * subject->key->signature_size,
        .signature_size = subject->key->signature_size,
    };

    /* As if earlier checks had been finished, so that these bits take the rows that they name. */
    if (svk)
        svk->unconfirmed = svk->shallow = 0;
    enum cs_step result = state.scheme->step(&state, bits);
    require(bits == CS_FULL_STRENGTH ? result == CS_STEP_VALID
                                     : result == CS_STEP_PARTLY && state.bits == bits,
            "a check gave the wrong answer");
}

static double run_turn(const struct bench_case *one)
{
    const struct cs_key *key = one->subject->key;
    size_t count = one->action == CHECK ? SIGNATURES : one->action == SIGN ? 16 : 1;
    double start = cpu_time();

    for (size_t i = 0; i < count; i++) {
        if (one->action == SIGN)
            sign(one->subject, i);
        else if (one->action == CHECK)
            check(one->subject, i, one->bits);
        else
            key->scheme->receiver_free(key->scheme->receiver_new(key, randombytes_buf));
    }
    return (cpu_time() - start) / (double)count;
}

static void prepare(struct subject *subject)
{
    subject->options.size = sizeof subject->options;
    struct cs_key *key = subject->key = cs_key_generate(&subject->options, randombytes_buf, NULL);
    require(key, "cannot make a key");
    subject->signatures = calloc(SIGNATURES, key->signature_size);
    require(subject->signatures, "out of memory");
    if (subject->portable) {
        struct cs_uov *uov = key->state;
        uov->kernel = &cs_uov_portable;
        uov->mv.apply = cs_uov_portable.apply;
    }
    if (key->scheme->receiver_new)
        subject->receiver = key->scheme->receiver_new(key, randombytes_buf);
    for (size_t i = 0; i < SIGNATURES; i++)
        sign(subject, i);
}

static struct bench_case *add_cases(struct bench_case *next, struct subject *subject)
{
    const struct cs_key *key = subject->key;
    unsigned step = subject->step_bits;

    *next++ = (struct bench_case){.subject = subject, .action = SIGN, .name = "sign"};
    for (unsigned bits = step; step && bits <= key->scheme->partial_bits(key); bits += step) {
        *next = (struct bench_case){.subject = subject, .action = CHECK, .bits = bits};
        snprintf(next->name, sizeof next->name, "%u", bits);
        next++;
    }
    *next++ = (struct bench_case){subject, CHECK, CS_FULL_STRENGTH, .name = "full"};
    if (subject->receiver)
        *next++ = (struct bench_case){.subject = subject, .action = NEW_RECEIVER, .name = "svk"};
    return next;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    static struct subject subjects[] = {
        {.name = "ed25519", .options = {.scheme = "ed25519"}},
        {.name = "effs-3072", .options = {.scheme = "effs"}},
        {.name = "effs-3072-table4", .options = {.scheme = "effs", .table = 4}},
        {.name = "effs-3072-table1", .options = {.scheme = "effs", .table = 1}},
        {.name = "effs-3072x2", .options = {.scheme = "effs", .levels = 2}, .step_bits = 64},
        {.name = "effs-2048x4",
         .options = {.scheme = "effs", .bits = 2048, .levels = 4},
         .step_bits = 32},
        {.name = "uov", .options = {.scheme = "uov"}, .step_bits = 32},
        {.name = "uov-portable", .options = {.scheme = "uov"}, .step_bits = 32, .portable = true},
    };
    static struct bench_case cases[CASES_MAX];
    struct bench_case *end = cases;
    json_t *report = json_object();

    require(sodium_init() >= 0, "cannot start libsodium");
    randombytes_buf(messages, sizeof messages);
    for (size_t i = 0; i < CS_COUNT(subjects); i++) {
        prepare(&subjects[i]);
        end = add_cases(end, &subjects[i]);
        json_object_set_new(report, subjects[i].name, json_object());
    }
    for (size_t turn = 0; turn < TURNS; turn++)
        for (struct bench_case *one = cases; one < end; one++)
            one->turns[turn] = run_turn(one);
    for (struct bench_case *one = cases; one < end; one++) {
        qsort(one->turns, TURNS, sizeof one->turns[0], compare);
        json_object_set_new(json_object_get(report, one->subject->name), one->name,
                            json_integer((json_int_t)one->turns[TURNS / 2]));
    }
    json_dumpf(report, stdout, 0);
    putchar('\n');
    json_decref(report);
    return 0;
}
