/* The store follows the code. */
MEMORY
{
    CODE (rx) : ORIGIN = 0, LENGTH = 32K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}
