/* cs_sha256_compress for AVR cores that have MUL. It takes the same time for any input, wipes its
 * memory, and is not reentrant.
 *
 * A word is four registers, low byte first, and is named by the number of the first. Rotating by
 * whole bytes is free: the macros only pick other registers. The bits that remain are shifted one
 * at a time (5 cycles each) or multiplied into place (8 cycles for any number). */
#include <avr/io.h>

#include "core/cpu/constants.h"

#define spare 26
#define zero 27

/* The 64 schedule words lie on the stack. */
#define SCHEDULE_SIZE 256

/* to = to OP (from rotated left by `bytes`), with `first` for the low byte. */
.macro combine first, rest, to, from, bytes=0
    \first \to, \from+((4-\bytes)&3)
    .irp i, 1, 2, 3
        \rest \to+\i, \from+((4+\i-\bytes)&3)
    .endr
.endm

.macro add32 to, from, bytes=0
    combine add, adc, \to, \from, \bytes
.endm

.macro xor32 to, from, bytes=0
    combine eor, eor, \to, \from, \bytes
.endm

.macro copy32 to, from
    movw \to, \from
    movw \to+2, \from+2
.endm

.macro load32 to, address
    .irp i, 0, 1, 2, 3
        lds \to+\i, \address+\i
    .endr
.endm

.macro store32 address, from
    .irp i, 0, 1, 2, 3
        sts \address+\i, \from+\i
    .endr
.endm

/* Adds the next word at a pointer, which `load` advances. */
.macro add_next to, load, pointer
    \load r0, \pointer
    add \to, r0
    .irp i, 1, 2, 3
        \load r0, \pointer
        adc \to+\i, r0
    .endr
.endm

.macro rotate_left word
    lsl \word
    rol \word+1
    rol \word+2
    rol \word+3
    adc \word, zero
.endm

/* `spare` starts as a copy of the low byte, and serves a series of these. */
.macro rotate_right word
    lsr spare
    ror \word+3
    ror \word+2
    ror \word+1
    ror \word
.endm

/* to ^= from rotated left by `bits`. */
.macro xor_rotated to, from, bits
    ldi spare, 1<<(\bits&7)
    .irp i, 0, 1, 2, 3
        mul \from+\i, spare
        eor \to+((\i+\bits/8)&3), r0
        eor \to+((\i+\bits/8+1)&3), r1
    .endr
.endm

/* Makes W[i] in `new` from W[i-2] in `old`, which it destroys. Y points at W[i-15], and r2 holds
 * W[i-16]. */
.macro schedule new, old
    mov spare, \old             ; sigma1 = ror 17 ^ shr 10 ^ ror 19
    rotate_right \old
    movw \new, \old+2
    movw \new+2, \old
    rotate_right \old
    eor \new, \old+1
    eor \new+1, \old+2
    mov r30, \old+3
    andi r30, 0x3f
    eor \new+2, r30
    rotate_right \old
    xor32 \new, \old, 2

    add32 \new, 2
    .irp i, 0, 1, 2, 3
        ld 2+\i, Y+
    .endr

    copy32 6, 2                 ; sigma0 = ror 7 ^ ror 18 ^ shr 3, kept a byte to the left
    rotate_left 6
    copy32 \old, 2
    mov spare, \old
    rotate_right \old
    rotate_right \old
    xor32 6, \old, 3
    lsr \old+3
    ror \old+2
    ror \old+1
    ror \old
    andi \old+3, 0x1f
    xor32 6, \old, 1
    add32 \new, 6, 3

    .irp i, 0, 1, 2, 3          ; W[i-7]
        ldd 6+\i, Y+28+\i
    .endr
    add32 \new, 6
    .irp i, 0, 1, 2, 3
        std Y+56+\i, \new+\i
    .endr
.endm

/* One round. The last four values of a and of e are in the rings, the oldest (d and h) at `slot`.
 * `bc` is b ^ c. Afterwards `sum` is a, `a` is b, `b` is b ^ c, `f` is e and `e` is f. */
.macro round slot, a, b, bc, sum, e, f
    load32 \sum, ring_e+4*\slot
    add_next \sum, lpm, Z+
    add_next \sum, ld, Y+

    .irp i, 0, 1, 2, 3          ; Ch = g ^ (e & (f ^ g))
        lds r0, ring_e+4*((\slot+1)&3)+\i
        eor \f+\i, r0
        and \f+\i, \e+\i
        eor \f+\i, r0
    .endr
    add32 \sum, \f

    copy32 \f, \e               ; Sigma1, kept a byte to the right
    mov spare, \f
    rotate_right \f
    xor_rotated \f, \e, 18
    xor_rotated \f, \e, 13
    add32 \sum, \f, 1

    copy32 \f, \b               ; Maj = b ^ ((a ^ b) & (b ^ c))
    xor32 \b, \a
    combine and, and, \bc, \b
    xor32 \bc, \f

    copy32 \f, \a               ; Sigma0, kept two bytes to the right
    rotate_left \f
    xor32 \f, \a, 3
    rotate_left \f
    rotate_left \f
    xor_rotated \f, \a, 14
    add32 \bc, \f, 2

    load32 \f, ring_a+4*\slot
    add32 \f, \sum
    store32 ring_e+4*\slot, \f
    add32 \sum, \bc
    store32 ring_a+4*\slot, \sum
.endm

/* Points the stack at Y. The write after SREG's still comes before any interrupt. */
.macro set_stack
    in r0, _SFR_IO_ADDR(SREG)
    cli
    out _SFR_IO_ADDR(SPH), r29
    out _SFR_IO_ADDR(SREG), r0
    out _SFR_IO_ADDR(SPL), r28
.endm

    .section .bss.cs_sha256_rings, "aw", @nobits
ring_a: .skip 16                ; d, c, b, a
ring_e: .skip 16                ; h, g, f, e

    .section .progmem.cs_sha256_constants, "a", @progbits
constants: .long CS_SHA256_CONSTANTS

    .section .text.cs_sha256_compress, "ax", @progbits

/* Compresses the block at r22 into the state at r24. Keeps only the arguments. */
compress_block:
    .irp r, 20, 21, 22, 23, 24, 25
        push \r
    .endr
    in r28, _SFR_IO_ADDR(SPL)
    in r29, _SFR_IO_ADDR(SPH)
    subi r29, hi8(SCHEDULE_SIZE)
    set_stack
    adiw r28, 1
    clr zero

    movw r30, r24
    .irp offset, ring_a+12, ring_a+8, ring_a+4, ring_a, ring_e+12, ring_e+8, ring_e+4, ring_e
        .irp i, 0, 1, 2, 3
            ld r0, Z+
            sts \offset+\i, r0
        .endr
    .endr

    movw r30, r22               ; W[0] to W[15]; the last two stay in r14 and r18
    ldi spare, 8
1:  .irp r, 17, 16, 15, 14, 21, 20, 19, 18
        ld \r, Z+
    .endr
    .irp r, 14, 15, 16, 17, 18, 19, 20, 21
        st Y+, \r
    .endr
    dec spare
    brne 1b

    subi r28, 64
    sbci r29, 0
    .irp r, 2, 3, 4, 5
        ld \r, Y+
    .endr
    ldi r31, 48/3
2:  schedule 22, 14
    schedule 14, 18
    schedule 18, 22
    dec r31
    breq 3f
    rjmp 2b

3:  subi r28, 4*49              ; back to W[0]
    sbci r29, 0
    ldi r30, lo8(constants)
    ldi r31, hi8(constants)
    load32 2, ring_a+12
    load32 6, ring_a+8
    load32 10, ring_a+4
    xor32 10, 6
    load32 18, ring_e+12
    load32 22, ring_e+8
4:  round 0, 2, 6, 10, 14, 18, 22
    round 1, 14, 2, 6, 10, 22, 18
    round 2, 10, 14, 2, 6, 18, 22
    round 3, 6, 10, 14, 2, 22, 18
    cpi r30, lo8(constants+4*64)
    breq 5f
    rjmp 4b

5:  movw r30, r28               ; wipe the schedule
    ldi spare, SCHEDULE_SIZE/32
6:  .rept 32
        st -Z, zero
    .endr
    dec spare
    brne 6b
    sbiw r28, 1
    set_stack
    .irp r, 25, 24, 23, 22, 21, 20
        pop \r
    .endr

    movw r30, r24
    .irp offset, ring_a+12, ring_a+8, ring_a+4, ring_a, ring_e+12, ring_e+8, ring_e+4, ring_e
        load32 2, \offset
        clc
        .irp i, 0, 1, 2, 3
            sts \offset+\i, zero
            ld r0, Z
            adc r0, 2+\i
            st Z+, r0
        .endr
    .endr
    ret

    .global cs_sha256_compress
    .type cs_sha256_compress, @function
cs_sha256_compress:
    .irp r, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 28, 29
        push \r
    .endr
    rjmp 2f
1:  call compress_block
    subi r22, lo8(-64)
    sbci r23, hi8(-64)
2:  subi r20, 1
    sbci r21, 0
    brcc 1b
    .irp r, 29, 28, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2
        pop \r
    .endr
    clr r1
    ret
    .size cs_sha256_compress, .-cs_sha256_compress
