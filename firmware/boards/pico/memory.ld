/* boot.S copies the code to RAM, so nothing runs from flash while that is written. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x20000000, LENGTH = 16K
    RAM (rw) : ORIGIN = 0x20004000, LENGTH = 16K
}

/* Not loaded: uf2.py puts it before the code. */
SECTIONS
{
    .boot 0 (INFO) : { KEEP(*(.boot)) }
}
