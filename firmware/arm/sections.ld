/* The board's memory.ld names the regions CODE and RAM. */
ENTRY(cortex_start)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > CODE
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > CODE
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}

data_load = LOADADDR(.data);
stack_top = ORIGIN(RAM) + LENGTH(RAM);
