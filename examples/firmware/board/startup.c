#include <string.h>
#include <weft/bare_metal.h>

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK_COUNT REGISTER(0xE000E018)
#define FAULT_STATUS REGISTER(0xE000ED28)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)

enum { TICKS_PER_WRAP = 1 << 24, TICKS_PER_MICROSECOND = 32, FAULT_EXIT = 3, UNTOUCHED = 0x5AFE57AC };

/* From the linker script. */
extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_limit[], stack_top[];

int main(void);

static volatile uint32_t wraps;

static void count_wrap(void) { ++wraps; }

uint64_t weft_get_nanoseconds(void) {
    uint32_t high;
    uint32_t low;
    do {
        high = wraps;
        low = (TICKS_PER_WRAP - SYSTICK_COUNT) % TICKS_PER_WRAP;
    } while (high != wraps);
    return ((uint64_t)high * TICKS_PER_WRAP + low) * 1000 / TICKS_PER_MICROSECOND;
}

size_t board_stack_bytes(void) {
    const uint32_t* word = stack_limit;
    while (*word == UNTOUCHED) ++word;
    return (size_t)(stack_top - word) * sizeof *word;
}

__attribute__((used)) static void report_fault(void) {
    board_print("fault, with status ");
    board_print_number(FAULT_STATUS);
    board_print("\n");
    board_exit(FAULT_EXIT);
}

/* The fault may be that the stack is full. */
__attribute__((naked)) static void fault(void) { __asm__("ldr r0, =stack_top\n mov sp, r0\n b report_fault"); }

__attribute__((noinline)) static void start(void) {
    memcpy(data_start, data_image, (size_t)(data_end - data_start) * sizeof *data_start);
    memset(bss_start, 0, (size_t)(bss_end - bss_start) * sizeof *bss_start);
    uint32_t* stack;
    __asm__ volatile("msr msplim, %1\n mov %0, sp" : "=r"(stack) : "r"(stack_limit));
    for (volatile uint32_t* word = stack_limit; word < stack; ++word) *word = UNTOUCHED;
    SYSTICK_RELOAD = TICKS_PER_WRAP - 1;
    SYSTICK_COUNT = 0;
    SYSTICK_CONTROL = 7; /* On, with its interrupt, at the processor's clock. */
    board_exit(main());
}

void reset(void) {
    COPROCESSOR_ACCESS |= 0xFU << 20; /* Floats and Helium, before any code can use them. */
    __asm__ volatile("dsb\n isb" ::: "memory");
    start();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t* stack;
    void (*reset)(void);
    void (*faults[13])(void);
    void (*systick)(void);
} vectors = {stack_top, reset, {fault, fault, fault, fault, fault, fault}, count_wrap};
