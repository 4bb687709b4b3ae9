/* The second boot stage. The boot ROM runs it from the top of RAM; it maps the flash with the plain
 * read command that every chip knows, copies the code to RAM and starts it. */
    .syntax unified
    .thumb
    .section .boot, "ax"

    movs r3, #0x14              @ the ROM's table of functions, and its look-up
    ldrh r0, [r3]
    ldrh r2, [r3, #4]
    ldr r1, ='C' | 'X' << 8     @ flash_enter_cmd_xip
    blx r2
    blx r0

    ldr r0, =0x10000100
    ldr r1, =0x20000000
    ldr r2, =0x20004000
1:  ldmia r0!, {r3-r6}
    stmia r1!, {r3-r6}
    cmp r1, r2
    bne 1b

    ldr r0, =0x20000000
    ldr r1, =0xe000ed08         @ VTOR
    str r0, [r1]
    ldmia r0, {r0, r1}
    msr msp, r0
    bx r1
    .ltorg
