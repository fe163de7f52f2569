// Runs one function of a CPU image, with each array against an unmapped page so that a stray access is fatal.
// It reads the job that harness.cpp writes, and writes what the kernel printed, a zero byte, and the arrays.
#include <inttypes.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { kPage = 65536, kMostArguments = 128, kSharedMargin = 64 };

/// As bundle/cpu_launch.h has it.
struct Launch {
    void** buffers;
    uint64_t* scalars;
    void (*print)(void* context, const char* format, uint32_t count, const uint8_t* types, const uint64_t* values);
    void* print_context;
    int32_t grid[3];
    const uint32_t* interrupt;
};

static void require(int succeeded) {
    if (!succeeded) abort();
}

static void read_bytes(void* bytes, size_t size) { require(fread(bytes, 1, size, stdin) == size); }

static uint64_t read_word(void) {
    uint64_t word = 0;
    read_bytes(&word, sizeof word);
    return word;
}

static size_t whole_pages(size_t size) { return (size + kPage - 1) / kPage * kPage; }

static char* fenced(size_t size, int ends_at_fence) {
    char* pages = mmap(NULL, whole_pages(size) + kPage + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED);
    require(size == 0 || mprotect(pages + kPage, whole_pages(size), PROT_READ | PROT_WRITE) == 0);
    return pages + kPage + (ends_at_fence ? whole_pages(size) - size : 0);
}

static void print(void* context, const char* format, uint32_t count, const uint8_t* types, const uint64_t* values) {
    fputs(format, context);
    for (uint32_t i = 0; i < count; ++i) fprintf(context, " %d:%" PRIx64, types[i], values[i]);
    fputc('\n', context);
}

/// Places the image at the least alignment that it is promised.
static char* read_image(void) {
    const size_t size = read_word();
    char* pages = fenced(size + 64, 0);
    read_bytes(pages + 64, size);
    require(mprotect(pages, whole_pages(size + 64), PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(pages, pages + 64 + size);
    return pages + 64;
}

int main(void) {
    void (*function)(const struct Launch*, int32_t, int32_t, int32_t, void*) = NULL;
    const char* entry = read_image();
    entry += read_word();
    memcpy((void*)&function, (const void*)&entry, sizeof function);

    void* buffers[kMostArguments];
    size_t sizes[kMostArguments];
    uint64_t scalars[kMostArguments];
    const uint32_t interrupt = 0;
    struct Launch launch = {buffers, scalars, print, stdout, {0}, &interrupt};
    for (int axis = 0; axis < 3; ++axis) launch.grid[axis] = (int32_t)read_word();
    const int ends_at_fence = (int)read_word();
    const size_t shared_size = read_word() + kSharedMargin + kSharedMargin;
    char* shared = memset(fenced(shared_size, ends_at_fence), 0xA5, shared_size);
    const size_t scalar_count = read_word();
    const size_t buffer_count = read_word();
    require(scalar_count <= kMostArguments && buffer_count <= kMostArguments);
    read_bytes(scalars, scalar_count * sizeof scalars[0]);
    for (size_t i = 0; i < buffer_count; ++i) {
        sizes[i] = read_word();
        buffers[i] = fenced(sizes[i], ends_at_fence);
        read_bytes(buffers[i], sizes[i]);
    }

    for (int32_t z = 0; z < launch.grid[2]; ++z) {
        for (int32_t y = 0; y < launch.grid[1]; ++y) {
            for (int32_t x = 0; x < launch.grid[0]; ++x) function(&launch, x, y, z, shared + kSharedMargin);
        }
    }
    fputc(0, stdout);
    for (size_t i = 0; i < buffer_count; ++i) fwrite(buffers[i], 1, sizes[i], stdout);
    return 0;
}
