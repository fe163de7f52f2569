/* Arm's MPS3 board with the AN547 image, as QEMU has it. Its start-up code calls `main`, whose result becomes QEMU's
 * exit status. It also defines `weft_get_nanoseconds`. There is no heap. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/* For arrays that the 512 KiB beside the processor cannot hold. They start undefined. */
#define BOARD_SRAM __attribute__((section(".sram"), aligned(64)))

/* These reach the host through semihosting. */
void board_print(const char* text);
void board_print_number(int64_t number);
__attribute__((noreturn)) void board_exit(int status);
/* Gives the file's length, or 0 if it is absent or longer than `capacity`. */
size_t board_read_file(const char* path, void* bytes, size_t capacity);
/* Gives 0 if it failed. */
int board_write_file(const char* path, const void* bytes, size_t count);

/* The deepest that the stack has been. */
size_t board_stack_bytes(void);

#endif
