/* Runs the only entry of program.wfb on the host's files, with no memory beside any array. For each parameter it reads
 * NAME.shape (a weft_shape) and NAME.data, and writes them for each one that is written. */
#include <string.h>
#include <weft/bare_metal.h>

#include "board.h"

#define MPU ((volatile struct { uint32_t type, control, number, base, limit, unused[7], attributes; }*)0xE000ED90)

enum { MAX_PARAMETERS = 32, PAGE = 4096, MIB = 1 << 20, REFUSED = 1, BROKEN = 2 };
enum { BUNDLE = 0x60000000, ARENA = BUNDLE + 16 * MIB, ARRAYS = BUNDLE + 256 * MIB };

static weft_error error;
static weft_parameter_info parameters[MAX_PARAMETERS];
static weft_shape shapes[MAX_PARAMETERS];
static uint32_t parameter_count;

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    board_print(error.message);
    board_exit(REFUSED);
}

static void require(int condition, const char* otherwise) {
    if (condition) return;
    board_print(otherwise);
    board_exit(BROKEN);
}

static void print_line(void* context, const char* line) {
    if (*(const int*)context) return;
    board_print(line);
    board_print("\n");
}

static const char* path_of(uint32_t parameter, const char* extension) {
    static char path[256];
    return strcat(strcpy(path, parameters[parameter].name), extension);
}

static size_t bytes_of(const weft_shape* shape) {
    size_t bytes = weft_type_size(shape->type);
    for (uint32_t axis = 0; axis < shape->rank; ++axis) bytes *= (size_t)shape->extents[axis];
    return bytes;
}

/* The last region has to serve all arrays that are left. */
static void allow(uint32_t region, uintptr_t start, uintptr_t end, int read_only) {
    const uint32_t last = (MPU->type >> 8 & 0xFF) - 1;
    if (region > last) return;
    MPU->number = region;
    MPU->base = start | (read_only && region < last ? 6 : 2);
    MPU->limit = ((region < last ? end : ARRAYS + (uintptr_t)256 * MIB) - 32) | (start != end || region == last);
}

/* Each array touches the end of its pages, or else their start. */
static void place_arrays(char** places, int at_end) {
    MPU->control = 0;
    MPU->attributes = 0x44; /* Normal memory, which takes unaligned accesses. */
    allow(0, 0, ARRAYS - PAGE, 0);
    uintptr_t start = ARRAYS;
    for (uint32_t i = 0, region = 1; i < parameter_count; ++i) {
        if (parameters[i].role == WEFT_SCALAR) continue;
        const size_t bytes = bytes_of(&shapes[i]);
        const uintptr_t end = start + (bytes + PAGE - 1) / PAGE * PAGE;
        places[i] = (char*)(at_end ? end - bytes : start);
        memset(places[i], 0, bytes);
        if (parameters[i].role != WEFT_OUTPUT) board_read_file(path_of(i, ".data"), places[i], bytes);
        allow(region++, start, end, parameters[i].role == WEFT_INPUT);
        start = end + PAGE;
    }
    MPU->control = 1;
    __asm__ volatile("dsb\n isb" ::: "memory");
}

static void set_argument(weft_device* device, weft_invocation* invocation, uint32_t i, char* place) {
    const weft_shape* shape = &shapes[i];
    if (parameters[i].role == WEFT_SCALAR) {
        check(weft_invocation_set_scalar(invocation, i, shape->type, shape->value, &error));
        return;
    }
    const weft_buffer_desc memory = {.size = sizeof memory, .bytes = bytes_of(shape), .pointer = place};
    const weft_view_desc array = {sizeof array, shape->type, shape->rank, .extents = shape->extents};
    weft_buffer* buffer;
    weft_view* view;
    check(weft_buffer_wrap(device, &memory, &buffer, &error));
    check(weft_view_create(buffer, &array, &view, &error));
    check(weft_invocation_set_view(invocation, i, view, &error));
    weft_view_release(view);
    weft_buffer_release(buffer);
}

static void read_shapes(const weft_bundle* bundle) {
    weft_entry_info entry = {.size = sizeof entry};
    check(weft_bundle_get_entry(bundle, 0, &entry));
    parameter_count = entry.parameter_count;
    require(parameter_count <= MAX_PARAMETERS, "there are too many parameters");
    for (uint32_t i = 0; i < parameter_count; ++i) {
        parameters[i].size = sizeof parameters[i];
        check(weft_bundle_get_parameter(bundle, 0, i, &parameters[i]));
        if (parameters[i].role == WEFT_OUTPUT) continue;
        require(board_read_file(path_of(i, ".shape"), &shapes[i], sizeof *shapes) != 0, "an input is missing");
    }
    check(weft_bundle_infer_shapes(bundle, 0, NULL, shapes, &error));
}

int main(void) {
    int is_rehearsal = 1;
    weft_instance_desc setting = {.size = sizeof setting};
    const weft_device_desc cpu = {sizeof cpu, .name = "cpu", .hooks = {&is_rehearsal, .print = print_line}};
    weft_instance* instance;
    weft_device* device;
    weft_bundle* bundle;
    weft_program* program;
    weft_invocation* invocation;
    const size_t bundle_bytes = board_read_file("program.wfb", (void*)BUNDLE, ARENA - BUNDLE);
    check(weft_arena_create((void*)ARENA, ARRAYS - PAGE - ARENA, &setting.allocator, &error));
    check(weft_instance_create(&setting, &instance, &error));
    check(weft_device_open(instance, &cpu, &device, &error));
    check(weft_bundle_create(instance, (void*)BUNDLE, bundle_bytes, WEFT_BUNDLE_BORROW, &bundle, &error));
    check(weft_program_create(device, bundle, NULL, &program, &error));
    check(weft_invocation_create(program, 0, NULL, &invocation, &error));
    read_shapes(bundle);

    char* places[MAX_PARAMETERS] = {0};
    uint64_t figures[3]; /* Nanoseconds, and the bytes of the stack and of the arena. */
    for (; is_rehearsal >= 0; --is_rehearsal) {
        place_arrays(places, is_rehearsal);
        for (uint32_t i = 0; i < parameter_count; ++i) set_argument(device, invocation, i, places[i]);
        check(weft_invocation_time(invocation, 1, &figures[0], &error));
    }
    for (uint32_t i = 0; i < parameter_count; ++i) {
        if (parameters[i].role == WEFT_SCALAR || parameters[i].role == WEFT_INPUT) continue;
        require(board_write_file(path_of(i, ".shape"), &shapes[i], sizeof *shapes) &&
                    board_write_file(path_of(i, ".result"), places[i], bytes_of(&shapes[i])),
                "cannot write an output");
    }

    weft_instance_release(instance);
    weft_device_release(device);
    weft_bundle_release(bundle);
    weft_program_release(program);
    weft_invocation_release(invocation);
    weft_arena_info arena = {.size = sizeof arena};
    weft_arena_get_info(&setting.allocator, &arena);
    require(arena.used_bytes == 0, "the runtime leaked memory");
    figures[1] = board_stack_bytes();
    figures[2] = arena.needed_bytes;
    return board_write_file("figures", figures, sizeof figures) ? 0 : BROKEN;
}
