/* The code is in the first bank of flash, and the store in the second. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x80000, LENGTH = 32K
    RAM (rw) : ORIGIN = 0x20070000, LENGTH = 64K
}
