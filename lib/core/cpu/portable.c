/* SHA-256 on a board: one lane, in C, except where avr.S does the compression. */
#include "core/cpu/constants.h"
#include "core/hash.h"

void cs_hash_many(const struct cs_hash_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cs_hash_job_run(&jobs[i]);
}

#ifndef __AVR__

static const uint32_t constants[64] = {CS_SHA256_CONSTANTS};

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static uint32_t next_word(const uint32_t words[16], unsigned round)
{
    uint32_t early = words[(round - 15) % 16], late = words[(round - 2) % 16];

    return words[round % 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
           words[(round - 7) % 16] + (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
}

static void compress(uint32_t state[8], const uint8_t *block)
{
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    uint32_t words[16];

    for (unsigned i = 0; i < 64; i++) {
        words[i % 16] = i < 16 ? cs_get32(block + (size_t)4 * i) : next_word(words, i);
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) +
                         constants[i] + words[i % 16];
        uint32_t second =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
    cs_wipe(words, sizeof words);
}

void cs_sha256_compress(uint32_t state[8], const uint8_t *blocks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        compress(state, blocks + i * CS_HASH_BLOCK);
}

#endif
