/* Shows checks going step by step, through castsign/check.h. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <castsign/check.h>

#include "scheme/key.h"

enum {
    STEPS_MAX = 8,
    REPEATS = 200, /* one check is too quick to time, so each step shows its best of these */
    BITS_PER_MARK = 8,
};

struct step {
    enum cs_check_result result;
    unsigned bits;
    uint64_t elapsed;
};

static const uint8_t message[] = {CS_TAG_SIGN_BLOCK, 'd', 'e', 'm', 'o'};

static void require(bool condition, const struct cs_error *error)
{
    if (!condition) {
        fprintf(stderr, "demo-progressive: %s\n", error->text);
        exit(2);
    }
}

static uint64_t steady_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * CS_SECOND + (uint64_t)now.tv_nsec;
}

/* Runs one check to its end, and returns how many steps that took. */
static size_t trace(struct step steps[STEPS_MAX], struct cs_checker *checker,
                    const struct cs_check_options *options)
{
    struct cs_error error;
    struct cs_check *check = cs_check_begin(checker, options, &error);
    size_t count = 0;

    require(check, &error);
    uint64_t start = steady_time();
    do {
        struct step *step = &steps[count];

        step->result = cs_check_step(check, start);
        step->bits = cs_check_bits(check);
        uint64_t elapsed = steady_time() - start;
        if (!step->elapsed || elapsed < step->elapsed)
            step->elapsed = elapsed;
    } while (steps[count++].result == CS_CHECK_PARTLY && count < STEPS_MAX);
    cs_check_free(check);
    return count;
}

static void show(const char *title, struct cs_checker *checker,
                 const struct cs_check_options *options)
{
    struct step steps[STEPS_MAX] = {0};
    size_t count = 0;

    for (int i = 0; i < REPEATS; i++)
        count = trace(steps, checker, options);
    printf("  %s\n", title);
    for (size_t i = 0; i < count; i++) {
        printf("    step %zu  %5.1f us  ", i + 1, (double)steps[i].elapsed / CS_MICROSECOND);
        if (steps[i].result == CS_CHECK_PARTLY)
            printf("%3u bits  %.*s\n", steps[i].bits, (int)(steps[i].bits / BITS_PER_MARK),
                   "################################");
        else
            puts(steps[i].result == CS_CHECK_VALID ? "valid" : "INVALID");
    }
}

static void demonstrate(const char *title, struct cs_key_options key_options)
{
    uint8_t signature[CS_SIGNATURE_MAX];
    struct cs_error error;

    key_options.size = sizeof key_options;
    struct cs_key *key = cs_key_generate(&key_options, randombytes_buf, &error);
    require(key && !cs_key_sign(signature, key, message, sizeof message, randombytes_buf, &error),
            &error);
    struct cs_checker *checker = cs_checker_new(key, randombytes_buf, &error);
    require(checker, &error);
    struct cs_check_options options = {
        .size = sizeof options,
        .message = message,
        .message_size = sizeof message,
        .signature = signature,
        .signature_size = key->signature_size,
    };

    printf("\n%s: %s\n", title,
           !cs_checker_partial_bits(checker)       ? "all or nothing"
           : cs_checker_bits_hold_offline(checker) ? "b bits cost a forger 2^b hashes, offline"
                                                   : "at b bits, one forgery in 2^b gets through");
    show("a genuine signature", checker, &options);
    options.message_size--;
    show("the same signature on another message", checker, &options);
    cs_checker_free(checker);
    cs_key_unref(key);
}

int main(void)
{
    demonstrate("ed25519", (struct cs_key_options){.scheme = "ed25519"});
    demonstrate("effs, 2048 bits, 4 levels",
                (struct cs_key_options){.scheme = "effs", .bits = 2048, .levels = 4});
    demonstrate("uov", (struct cs_key_options){.scheme = "uov"});
    return 0;
}
