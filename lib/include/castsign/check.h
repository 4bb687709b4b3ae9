/* A signature check that can stop and go on, for every scheme. docs/progressive.md has the costs.
 *
 *   cs_check_begin -> cs_check_step, cs_check_resume -> CS_CHECK_VALID or CS_CHECK_INVALID
 *                       ^     |-> CS_CHECK_PARTLY: see cs_check_bits
 *                       |     `-> CS_CHECK_NEEDS_ORACLE: cs_check_query, cs_check_answer
 *                       `-------------------'
 *
 * eFFS takes a step per level, UOV one per 8 rows, and the other schemes a single one. Wherever a
 * check is stopped, going on ends in the verdict of plain verification. */
#ifndef CASTSIGN_CHECK_H
#define CASTSIGN_CHECK_H

#include "key.h"

#define CS_CHECK_IN_FULL (~0U)

enum cs_check_result {
    CS_CHECK_INVALID,
    CS_CHECK_VALID,
    CS_CHECK_PARTLY,
    CS_CHECK_NEEDS_ORACLE,
};

/* One receiver's state for one key. For UOV it holds a secret, on which partial checks rest: keep
 * it for many signatures, and do not carry it across a fork. It and its checks share one thread. */
struct cs_checker;
struct cs_check;

/* Takes a reference to the key. */
CS_API struct cs_checker *cs_checker_new(struct cs_key *key, cs_random_fn *random,
                                         struct cs_error *error);
/* Free its checks first. */
CS_API void cs_checker_free(struct cs_checker *checker);
/* The most bits that an unfinished check can report; 0 if the key has no partial checks. */
CS_API unsigned cs_checker_partial_bits(const struct cs_checker *checker);
/* True if b bits cost a forger 2^b work, done offline and unseen (eFFS). False if each forgery
 * that is sent to this checker passes with probability 2^-b (UOV). */
CS_API bool cs_checker_bits_hold_offline(const struct cs_checker *checker);

struct cs_check_options {
    size_t size;
    const uint8_t *message; /* all that was signed, from its purpose's tag on */
    size_t message_size;
    const uint8_t *signature;
    size_t signature_size;
    const char *scheme;             /* with a fleet's key: the device's scheme */
    const struct cs_device *device; /* with a fleet's key: the signer */
};

/* Copies the message and the signature, and checks nothing yet. */
CS_API struct cs_check *cs_check_begin(struct cs_checker *checker,
                                       const struct cs_check_options *options,
                                       struct cs_error *error);
CS_API void cs_check_free(struct cs_check *check);

/* Takes one step. `now` is steady time; it limits how often the checker's secret is replaced. A
 * final result is simply repeated. */
CS_API enum cs_check_result cs_check_step(struct cs_check *check, uint64_t now);
/* Takes steps until the result is final, the confidence reaches `bits`, an oracle is needed, or
 * the check is interrupted. */
CS_API enum cs_check_result cs_check_resume(struct cs_check *check, unsigned bits, uint64_t now);
/* Makes the running cs_check_resume, or else the next, return before another step. This alone may
 * be called from another thread or a signal handler. */
CS_API void cs_check_interrupt(struct cs_check *check);
/* The confidence so far: 0 once invalid, CS_CHECK_IN_FULL once valid. */
CS_API unsigned cs_check_bits(const struct cs_check *check);

/* What to ask the oracle, or NULL if the check is not waiting for it. */
CS_API const uint8_t *cs_check_query(const struct cs_check *check, size_t *size);
/* Copies the oracle's answer for the next step. */
CS_API int cs_check_answer(struct cs_check *check, const uint8_t *answer, size_t size);

#endif
