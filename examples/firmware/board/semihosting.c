#include <string.h>

#include "board.h"

enum { OPEN = 0x01, CLOSE = 0x02, WRITE_TEXT = 0x04, WRITE = 0x05, READ = 0x06, LENGTH = 0x0C, EXIT_EXTENDED = 0x20 };
enum { READ_BINARY = 1, WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026 };

static intptr_t ask_host(uintptr_t operation, const void* argument) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const void* r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return (intptr_t)r0;
}

void board_print(const char* text) { ask_host(WRITE_TEXT, text); }

void board_print_number(int64_t number) {
    char text[21] = {0};
    char* first = text + sizeof text - 1;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        *--first = (char)('0' + rest % 10);
    } while ((rest /= 10) != 0);
    if (number < 0) *--first = '-';
    board_print(first);
}

void board_exit(int status) {
    for (;;) ask_host(EXIT_EXTENDED, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)status});
}

static intptr_t open_file(const char* path, uintptr_t mode) {
    return ask_host(OPEN, (uintptr_t[]){(uintptr_t)path, mode, strlen(path)});
}

/* The host answers with the number of bytes that it did not move. */
static int moves_all(uintptr_t operation, intptr_t file, const void* bytes, size_t count) {
    return ask_host(operation, (uintptr_t[]){(uintptr_t)file, (uintptr_t)bytes, count}) == 0;
}

size_t board_read_file(const char* path, void* bytes, size_t capacity) {
    const intptr_t file = open_file(path, READ_BINARY);
    if (file < 0) return 0;
    const size_t length = (size_t)ask_host(LENGTH, &file);
    const int is_read = length <= capacity && moves_all(READ, file, bytes, length);
    ask_host(CLOSE, &file);
    return is_read ? length : 0;
}

int board_write_file(const char* path, const void* bytes, size_t count) {
    const intptr_t file = open_file(path, WRITE_BINARY);
    if (file < 0) return 0;
    const int is_written = moves_all(WRITE, file, bytes, count);
    return ask_host(CLOSE, &file) == 0 && is_written;
}
